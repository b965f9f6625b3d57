//! Small services of the machine and the C runtime.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::time::{ClockId, Timespec, clock_getres};

pub fn name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// The same number in all processes that can reach each other's Unix sockets: those of one network
/// namespace, since one boot of one machine.
pub fn neighbourhood() -> u64 {
    let mut hasher = DefaultHasher::new();
    std::fs::read("/proc/sys/kernel/random/boot_id").ok().hash(&mut hasher);
    std::fs::read_link("/proc/self/ns/net").ok().hash(&mut hasher);
    hasher.finish()
}

pub fn user() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// The file that this code was loaded from.
pub fn own_library() -> Option<PathBuf> {
    let mut found = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: it fills the structure if it succeeds, and the name lasts as long as this code.
    let name = unsafe {
        (libc::dladdr(own_library as *const c_void, found.as_mut_ptr()) != 0)
            .then(|| CStr::from_ptr(found.assume_init().dli_fname))
    };
    std::fs::canonicalize(OsStr::from_bytes(name?.to_bytes())).ok()
}

/// A program of the tree that [`own_library`] is in: in its `lib`, or in a folder of that.
pub fn own_tool(name: &str) -> Option<PathBuf> {
    own_library()?
        .ancestors()
        .skip(2)
        .take(2)
        .map(|prefix| prefix.join("bin").join(name))
        .find(|it| it.exists())
}

/// Has `exit` call the function with the status.
pub fn on_exit(function: extern "C" fn(c_int, *mut c_void)) {
    unsafe extern "C" {
        fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    }
    // SAFETY: the function stays loaded, for the library is never unloaded.
    unsafe { on_exit(function, std::ptr::null_mut()) };
}

/// Changes the status from within a function of [`on_exit`]. The remaining handlers still run.
pub fn exit_again(status: i32) -> ! {
    // SAFETY: glibc defines a nested call: it goes on with the next handler, and the last status counts.
    unsafe { libc::exit(status) }
}

/// 64 bits that nobody can guess. They come from the kernel each time, so a forked or restored copy of this
/// process draws others.
pub fn random() -> u64 {
    getrandom::u64().unwrap_or_else(|cause| die(format_args!("the kernel gives no random numbers: {cause}")))
}

fn seconds(time: Timespec) -> f64 {
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// Seconds on a clock that all processes of the machine share and nobody sets.
pub fn clock() -> f64 {
    seconds(rustix::time::clock_gettime(ClockId::Monotonic))
}

/// The bits of the seconds by which the program's clock is ahead of [`clock`].
static LEAD: AtomicU64 = AtomicU64::new(0);

/// Seconds on a clock that goes on from a checkpoint, whatever machine resumes it.
pub fn program_clock() -> f64 {
    let time = rustix::time::clock_gettime(ClockId::Monotonic);
    // The next reading of the clock waits for this sum, so the lead is added while the nanoseconds are scaled.
    (time.tv_sec as f64 + f64::from_bits(LEAD.load(Relaxed))) + time.tv_nsec as f64 * 1e-9
}

/// No other thread runs meanwhile.
pub fn set_program_clock(seconds: f64) {
    LEAD.store((seconds - clock()).to_bits(), Relaxed);
}

/// [`clock`] in whole nanoseconds.
pub fn nanoseconds() -> u64 {
    let time = rustix::time::clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn clock_resolution() -> f64 {
    seconds(clock_getres(ClockId::Monotonic))
}

/// The date and the time of day in this machine's zone, as `2030-01-31 23:59:59.999`.
pub fn local_time() -> String {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    let seconds = now.as_secs() as _;
    // SAFETY: all zeros are a valid `tm`, and both pointers are to live values.
    let libc::tm { tm_year, tm_mon, tm_mday, tm_hour, tm_min, tm_sec, .. } = unsafe {
        let mut parts = std::mem::zeroed();
        libc::localtime_r(&seconds, &mut parts);
        parts
    };
    let (year, month, milliseconds) = (tm_year + 1900, tm_mon + 1, now.subsec_millis());
    format!("{year}-{month:02}-{tm_mday:02} {tm_hour:02}:{tm_min:02}:{tm_sec:02}.{milliseconds:03}")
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

/// Says so on standard error.
pub fn warn(reason: std::fmt::Arguments) {
    // One write, so that the lines of several ranks do not mix. There is nowhere to report its failure.
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("rankwire: {reason}\n").as_bytes());
}

/// Says why, and ends the process as a failure.
pub fn die(reason: std::fmt::Arguments) -> ! {
    flush_c_output();
    warn(reason);
    exit_now(1)
}

/// Ends the process without exit handlers, which might call MPI and wait for ranks that are gone.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: it has no precondition.
    unsafe { libc::_exit(status) }
}
