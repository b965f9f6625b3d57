//! Stopping a tree of processes, or all threads of a process but one.

mod diversion;
mod sample;
mod tracer;

use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::time::{Duration, Instant};
use std::{fs, io, ptr};

pub use diversion::{Diverted, divert, lead_back};
use rustix::process::{Pid, Signal, kill_process};
pub use sample::Sample;
pub use tracer::{Change, Crash, Stop, Tracer, spawn_errand};

/// A thread that takes longer to stop is stuck in the kernel.
const PATIENCE: Duration = Duration::from_secs(20);
/// A process that has not begun to stop by then has been continued.
const STOP_AGAIN: Duration = Duration::from_millis(100);

pub fn threads_of(process: i32) -> Vec<i32> {
    let tasks = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    tasks.filter_map(|task| task.file_name().to_str()?.parse().ok()).collect()
}

fn children_of(process: i32) -> Vec<i32> {
    let children = |thread| fs::read_to_string(format!("/proc/{process}/task/{thread}/children")).ok();
    let children: String = threads_of(process).into_iter().filter_map(children).collect();
    children.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

/// The process and its descendants, each before its children.
pub fn family_of(process: i32) -> Vec<i32> {
    [process].into_iter().chain(children_of(process).into_iter().flat_map(family_of)).collect()
}

fn send(signal: Signal, process: i32) {
    let _ = Pid::from_raw(process).map(|pid| kill_process(pid, signal));
}

fn until(mut holds: impl FnMut() -> io::Result<bool>) -> io::Result<()> {
    let start = Instant::now();
    while !holds()? {
        if start.elapsed() > PATIENCE {
            return Err(io::Error::other("one of its threads does not stop"));
        }
        std::thread::sleep(Duration::from_micros(200));
    }
    Ok(())
}

/// Returns once the process and its descendants have all stopped.
pub fn freeze(process: i32) -> io::Result<()> {
    let mut signalled = HashMap::new();
    until(|| {
        let family = family_of(process);
        // A second SIGSTOP would stay pending, and trip CRIU up.
        for &member in &family {
            let runs = || !threads_of(member).into_iter().any(|thread| super::is_stopped(thread as u32));
            if signalled.get(&member).is_none_or(|last: &Instant| last.elapsed() > STOP_AGAIN && runs()) {
                send(Signal::STOP, member);
                signalled.insert(member, Instant::now());
            }
        }
        let is_still = family.iter().flat_map(|&member| threads_of(member)).all(super::state::is_still);
        Ok(is_still && family == family_of(process))
    })
}

pub fn thaw(process: i32) {
    family_of(process).into_iter().for_each(|member| send(Signal::CONT, member));
}

/// A program may have a handler for SIGCONT, so it gets none without need.
pub fn thaw_if_stopped(process: i32) {
    if super::is_stopped(process as u32) {
        thaw(process);
    }
}

/// Threads that this one traces. They run no code of their own until it is dropped, whatever signals come.
struct Parked(Vec<i32>);

/// # Safety
/// `data` is what the request needs.
unsafe fn trace(request: libc::c_uint, thread: i32, data: *mut libc::c_void) -> io::Result<()> {
    // SAFETY: passed on from the caller.
    unsafe { trace_at(request, thread, 0, data) }
}

/// # Safety
/// `address` and `data` are what the request needs.
unsafe fn trace_at(
    request: libc::c_uint,
    thread: i32,
    address: usize,
    data: *mut libc::c_void,
) -> io::Result<()> {
    // SAFETY: passed on from the caller.
    match unsafe { libc::ptrace(request, thread, address, data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Why a traced thread has stopped. It fails while the thread runs.
fn signal_info(thread: i32) -> io::Result<libc::siginfo_t> {
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    // SAFETY: it writes one such structure, for which all zeroes is valid too.
    unsafe {
        trace(libc::PTRACE_GETSIGINFO, thread, info.as_mut_ptr().cast())?;
        Ok(info.assume_init())
    }
}

/// The signal that it was about to take, or zero.
fn held_signal(thread: i32) -> io::Result<i32> {
    signal_info(thread)
        .map(|info| if info.si_code >> 8 == libc::PTRACE_EVENT_STOP { 0 } else { info.si_signo })
}

impl Parked {
    /// A thread that dies meanwhile cannot be reaped before the calling thread has ended.
    fn all_but(process: i32, spared: i32) -> io::Result<Parked> {
        let mut parked = Parked(Vec::new());
        until(|| {
            // Only once all have stopped can none start another.
            let has_stopped = |&thread: &i32| held_signal(thread).is_ok() || super::state::has_ended(thread);
            let mut is_complete = parked.0.iter().all(has_stopped);
            for thread in threads_of(process).into_iter().filter(|&thread| thread != spared) {
                if parked.0.contains(&thread) || super::state::has_ended(thread) {
                    continue;
                }
                is_complete = false;
                // SAFETY: neither request reads or writes our memory.
                match unsafe {
                    trace(libc::PTRACE_SEIZE, thread, ptr::null_mut())
                        .and_then(|()| trace(libc::PTRACE_INTERRUPT, thread, ptr::null_mut()))
                } {
                    Ok(()) => parked.0.push(thread),
                    Err(_) if super::state::has_ended(thread) => {}
                    Err(cause) => {
                        return Err(io::Error::other(format!("its threads cannot be traced: {cause}")));
                    }
                }
            }
            Ok(is_complete)
        })?;
        Ok(parked)
    }
}

impl Drop for Parked {
    fn drop(&mut self) {
        for &thread in &self.0 {
            let signal = ptr::without_provenance_mut(held_signal(thread).unwrap_or(0) as usize);
            // SAFETY: this request takes a signal's number in place of an address.
            let _ = unsafe { trace(libc::PTRACE_DETACH, thread, signal) };
        }
    }
}
