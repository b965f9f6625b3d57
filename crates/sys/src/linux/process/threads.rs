//! What this process's threads are doing, as far as it shows whether they can wake by themselves.

use std::cell::LazyCell;
use std::ffi::{c_int, c_long};
use std::fs;

use super::maps::Maps;
use super::state::{caught_signals, field, this_thread};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Occupation {
    /// Only another thread of this process can wake it. It has not run between two looks that give the same number.
    Asleep(u64),
    /// It waits with no time limit for something outside the process, such as a descriptor.
    Waiting,
    /// It runs, or a timer is going to wake it.
    Busy,
}

/// The threads besides the `known` ones, in the order of their numbers. `None` if they cannot be told for sure.
pub fn threads_besides(known: &[i32]) -> Option<Vec<(i32, Occupation)>> {
    let count = || field("self", "Threads")?.parse::<usize>().ok();
    if count()? <= known.len() {
        return Some(Vec::new());
    }
    // A /proc of another PID namespace numbers them differently.
    fs::read_link("/proc/thread-self").ok().filter(|path| path.ends_with(this_thread().to_string()))?;
    let tasks = fs::read_dir("/proc/self/task").ok()?.flatten();
    let all: std::collections::BTreeSet<i32> =
        tasks.filter_map(|task| task.file_name().to_str()?.parse().ok()).collect();
    let (maps, others) = (LazyCell::new(Maps::read), all.iter().filter(|thread| !known.contains(thread)));
    let is_private = |address| maps.find(address).is_some_and(|mapped| !mapped.is_shared);
    let others: Vec<_> = others.map(|&thread| (thread, occupation(thread, is_private))).collect();
    // A listing can miss a thread that starts meanwhile.
    (count()? == all.len()).then_some(others)
}

/// Whether there are several threads besides Rankwire's, which have names of their own.
pub fn has_several_threads() -> bool {
    let tasks = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    let names = tasks.filter_map(|task| fs::read(task.path().join("comm")).ok());
    names.filter(|name| !name.starts_with(b"rankwire-")).count() > 1
}

/// Whether the program handles a signal that is meant to set work going, and not to end it or to report a crash.
/// Such a handler may post a semaphore.
pub fn expects_signals() -> bool {
    let named = [libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM, libc::SIGCHLD, libc::SIGIO];
    let caught = caught_signals();
    named.into_iter().chain(libc::SIGRTMIN()..=libc::SIGRTMAX()).any(|signal| caught >> (signal - 1) & 1 != 0)
}

fn occupation(thread: i32, is_private: impl Fn(u64) -> bool) -> Occupation {
    let task = format!("self/task/{thread}");
    let look = || {
        // The first thread stays listed after its end.
        if field(&task, "State")?.starts_with('Z') {
            return Some(Occupation::Asleep(0));
        }
        let call = fs::read_to_string(format!("/proc/{task}/syscall")).ok()?;
        if call.starts_with("running") {
            return Some(Occupation::Busy);
        }
        let mut words = call.split_whitespace();
        let number = words.next()?.parse().ok()?;
        let arguments: Vec<u64> =
            words.filter_map(|word| u64::from_str_radix(word.get(2..)?, 16).ok()).collect();
        // A thread that is blocked outside any call, as by a page fault, has no arguments.
        let Some(&arguments) = arguments.first_chunk() else { return Some(Occupation::Busy) };
        Some(match sleep_in(number, arguments, is_private) {
            // Counted after the call was read, so that a sleep which has begun since then shows.
            Occupation::Asleep(_) => {
                Occupation::Asleep(field(&task, "voluntary_ctxt_switches")?.parse().ok()?)
            }
            other => other,
        })
    };
    look().unwrap_or(Occupation::Waiting)
}

/// What it means to be blocked in that system call.
fn sleep_in(call: c_long, arguments: [u64; 6], is_private: impl Fn(u64) -> bool) -> Occupation {
    let is_given = |argument: usize| arguments[argument] != 0;
    let is_milliseconds = |argument: usize| arguments[argument] as c_int >= 0;
    let has_timer = match call {
        libc::SYS_futex if !is_given(3) => {
            let (address, operation) = (arguments[0], arguments[1] as c_int);
            let is_wait =
                matches!(operation & libc::FUTEX_CMD_MASK, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET);
            // `pthread_join` waits without the flag, in memory that no other process has.
            if is_wait && (operation & libc::FUTEX_PRIVATE_FLAG != 0 || is_private(address)) {
                return Occupation::Asleep(0);
            }
            false
        }
        libc::SYS_futex | libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_restart_syscall => true,
        libc::SYS_ppoll | libc::SYS_rt_sigtimedwait => is_given(2),
        libc::SYS_pselect6 => is_given(4),
        libc::SYS_epoll_pwait => is_milliseconds(3),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_poll => is_milliseconds(2),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_select => is_given(4),
        #[cfg(target_arch = "x86_64")]
        libc::SYS_epoll_wait => is_milliseconds(3),
        _ => false,
    };
    if has_timer { Occupation::Busy } else { Occupation::Waiting }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::io::Read;
    use std::sync::mpsc;
    use std::thread::{self, JoinHandle};
    use std::time::{Duration, Instant};

    use super::*;
    use crate::memory::{Mapping, PAGE_ALIGNMENT, anonymous_file};

    fn start(work: impl FnOnce() + Send + 'static) -> (i32, JoinHandle<()>) {
        let (tell, told) = mpsc::channel();
        let handle = thread::spawn(move || tell.send(this_thread()).map_or((), |()| work()));
        (told.recv().unwrap(), handle)
    }

    /// Returns the first occupation that `is_it` twice in a row.
    #[track_caller]
    fn settles(thread: i32, is_it: impl Fn(Occupation) -> bool) -> Occupation {
        let look = || occupation(thread, |address| !Maps::read().find(address).unwrap().is_shared);
        let start = Instant::now();
        loop {
            let first = look();
            thread::sleep(Duration::from_millis(5));
            if is_it(first) && look() == first {
                return first;
            }
            assert!(start.elapsed() < Duration::from_secs(60), "it is {first:?}");
        }
    }

    #[test]
    fn a_thread_is_asleep_only_if_nothing_outside_can_wake_it() {
        let is_asleep = |occupation| matches!(occupation, Occupation::Asleep(_));
        let (parked, handle) = start(|| {
            loop {
                thread::park()
            }
        });
        let before = settles(parked, is_asleep);
        handle.thread().unpark();
        settles(parked, |now| is_asleep(now) && now != before);
        settles(start(|| drop(handle.join())).0, is_asleep);

        settles(start(|| thread::park_timeout(Duration::from_secs(999))).0, |now| now == Occupation::Busy);
        let (mut reader, _writer) = std::io::pipe().unwrap();
        settles(start(move || drop(reader.read(&mut [0]))).0, |now| now == Occupation::Waiting);
        let file = anonymous_file(PAGE_ALIGNMENT).unwrap();
        let shared = Mapping::new(std::os::fd::AsFd::as_fd(&file), 0, PAGE_ALIGNMENT).unwrap();
        let doorbell = shared.view::<crate::doorbell::Doorbell>(0);
        let sleep = move || doorbell.sleep_until(false, || false);
        settles(start(sleep).0, |now| now == Occupation::Waiting);
    }
}
