//! What the kernel says of a process.

use std::fmt::Display;
use std::mem::MaybeUninit;
use std::str::FromStr;

/// A field of a process's status. `self` is this process.
pub(super) fn field(process: impl Display, name: &str) -> Option<String> {
    Status::of(process).field(name).map(String::from)
}

/// For several fields at once. It has none if the process is gone.
pub(super) struct Status(String);

impl Status {
    pub fn of(process: impl Display) -> Status {
        Status(
            String::from_utf8_lossy(&std::fs::read(format!("/proc/{process}/status")).unwrap_or_default())
                .into(),
        )
    }

    fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }

    /// A bit for each signal. The lowest is signal 1.
    pub fn signals(&self, name: &str) -> u64 {
        self.field(name).and_then(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or(0)
    }

    pub fn kibibytes(&self, name: &str) -> u64 {
        self.field(name).and_then(|size| size.split(' ').next()?.parse().ok()).unwrap_or(0)
    }
}

/// That of the threads with which an agent watches its ranks for crashes.
pub(super) const TRACER_NAME: &str = "rankwire-tracer";

/// The signals that this process handles.
pub(super) fn caught_signals() -> u64 {
    Status::of("self").signals("SigCgt")
}

pub(super) fn tracer_of(thread: impl Display) -> Option<i32> {
    field(thread, "TracerPid")?.parse().ok()
}

/// Whether a debugger or the like is attached to that process.
pub fn has_debugger(process: impl Display) -> bool {
    tracer_of(process)
        .is_some_and(|tracer| tracer != 0 && field(tracer, "Name").is_none_or(|name| name != TRACER_NAME))
}

/// Whether a signal or a debugger has stopped that process.
pub fn is_stopped(pid: u32) -> bool {
    field(pid, "State").is_some_and(|state| state.starts_with(['T', 't']))
}

pub(super) fn has_ended(thread: i32) -> bool {
    field(thread, "State").is_none_or(|state| state.starts_with(['Z', 'X']))
}

pub(super) fn is_still(thread: i32) -> bool {
    is_stopped(thread as u32) || has_ended(thread)
}

/// The memory of a process that no file holds.
pub fn private_bytes(process: i32) -> u64 {
    let status = Status::of(process);
    (status.kibibytes("RssAnon") + status.kibibytes("VmSwap")) << 10
}

/// The field of `/proc/PID/stat` with that number in proc(5), from 3 on. Before those comes a name, which may hold anything.
pub(super) fn stat_field<T: FromStr>(process: impl Display, number: usize) -> Option<T> {
    let stat = std::fs::read(format!("/proc/{process}/stat")).ok()?;
    let fields = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    fields.split_whitespace().nth(number - 3)?.parse().ok()
}

/// Whether it has a controlling terminal.
pub fn has_terminal(process: impl Display) -> bool {
    const TTY_NR: usize = 7;
    stat_field::<i64>(process, TTY_NR).is_some_and(|number| number != 0)
}

pub fn this_thread() -> i32 {
    rustix::thread::gettid().as_raw_nonzero().get()
}

/// Whether a timer is going to run a signal handler of this process.
pub fn awaits_alarm() -> bool {
    let mut timer = MaybeUninit::<libc::itimerval>::zeroed();
    // SAFETY: it writes one such structure, for which all zeroes is valid too.
    let left = unsafe {
        libc::syscall(libc::SYS_getitimer, libc::ITIMER_REAL, timer.as_mut_ptr());
        timer.assume_init().it_value
    };
    caught_signals() >> (libc::SIGALRM - 1) & 1 != 0 && (left.tv_sec, left.tv_usec) != (0, 0)
        || std::fs::read("/proc/self/timers").is_ok_and(|timers| !timers.is_empty())
}
