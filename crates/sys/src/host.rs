//! Small services of the machine and the C runtime.

use std::hash::{BuildHasher, RandomState};

use rustix::time::{ClockId, Timespec, clock_getres};

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// 64 bits that differ between calls and between processes.
pub fn random() -> u64 {
    RandomState::new().hash_one(())
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// Seconds on a clock that all processes of the machine share and nobody sets.
pub fn clock() -> f64 {
    seconds(rustix::time::clock_gettime(ClockId::Monotonic))
}

pub fn clock_resolution() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}

/// Flushes C's `stdout` and `stderr`. Flushing all streams would wait for a thread that reads `stdin`.
pub fn flush_c_output() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
        static stderr: *mut libc::FILE;
    }
    // SAFETY: the C library keeps these two objects for the life of the process.
    unsafe {
        libc::fflush(stdout);
        libc::fflush(stderr);
    }
}

/// Ends the process without exit handlers, which might call MPI and wait for ranks that are gone.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: it has no precondition.
    unsafe { libc::_exit(status) }
}
