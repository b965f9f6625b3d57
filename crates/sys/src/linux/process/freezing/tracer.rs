//! Tracing a process to see its threads at the moment of a crash, which otherwise takes a signal handler in it.
//!
//! Only the thread that has attached may steer a tracee. Its end lets the tracee go without stopping it, which a detach
//! would, so that some system calls failed. So each process gets a thread, and whoever waits for children passes it the stops.
//!
//! The kernel wakes a tracee even for a signal that it ignores, which cuts some system calls short. So a process is traced
//! only while neither a child nor a terminal can send it one.

use std::ffi::CStr;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::{io, ptr};

use rustix::process::{Pid, WaitOptions, wait};

use super::{Sample, children_of, signal_info, threads_of, trace, until};
use crate::process::state::{self, Status, TRACER_NAME};
use crate::process::{start_thread, this_thread};

/// Each costs the process some tens of microseconds. One that keeps taking signals or starting threads is let go.
const MOST_STOPS: u32 = 1000;

/// A process with this much address space has a sanitiser, which traces it to find leaks.
const SANITISERS_KIBIBYTES: u64 = 1 << 31;

/// glibc keeps these for itself, and `posix_spawn` leaves them ignored.
const LIBCS_SIGNALS: [i32; 2] = [32, 33];

const FAULTS: [i32; 7] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGABRT, libc::SIGSYS, libc::SIGTRAP];

/// The name of a thread while it starts an errand, and so of the child until that runs its program.
const ERRAND: &CStr = c"rankwire-errand";

/// Starts a child for which the tracer does not let this process go. The child must not end before this call has, and
/// this thread must then wait for it. Otherwise the kernel may give the SIGCHLD to another thread, and cut its call short.
pub fn spawn_errand(command: &mut Command) -> io::Result<Child> {
    let name = rustix::thread::name()?;
    rustix::thread::set_name(ERRAND)?;
    let child = command.spawn();
    // It is the name that the thread has just had.
    let _ = rustix::thread::set_name(&name);
    child
}

fn is_errand(thread: i32) -> bool {
    state::field(thread, "Name").is_some_and(|name| name.as_bytes() == ERRAND.to_bytes())
}

/// What has become of a child or a tracee, of any of our threads.
pub enum Change {
    Ended(Pid, ExitStatus),
    Stopped(Stop),
}

impl Change {
    pub fn next() -> Option<Change> {
        let options = WaitOptions::NOHANG | WaitOptions::from_bits_retain(libc::__WALL as u32);
        let (pid, status) = wait(options).ok()??;
        Some(match status.stopping_signal() {
            Some(signal) => Change::Stopped(Stop {
                thread: pid.as_raw_nonzero().get(),
                signal,
                event: status.as_raw() >> 16,
            }),
            None => Change::Ended(pid, ExitStatus::from_raw(status.as_raw())),
        })
    }
}

/// A thread that waits for its tracer.
#[derive(Clone, Copy)]
pub struct Stop {
    thread: i32,
    signal: i32,
    /// Zero if it is about to take the signal.
    event: i32,
}

impl Stop {
    /// The [`Tracer::id`] that it is for, if the kernel tells.
    pub fn tracer(self) -> Option<i32> {
        state::tracer_of(self.thread)
    }

    /// A process that stops may be waiting for a debugger, and can have only one tracer. A child brings SIGCHLD.
    fn makes_way(self) -> bool {
        let stops = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU].contains(&self.signal);
        let forks = [libc::PTRACE_EVENT_FORK, libc::PTRACE_EVENT_VFORK].contains(&self.event);
        stops || forks && !is_errand(self.thread) || self.event == libc::PTRACE_EVENT_EXEC
    }
}

/// A thread that a signal is about to kill. It stays as it is while this is looked at.
pub struct Crash {
    pub thread: i32,
    pub signal: i32,
    /// What it has failed to reach.
    pub address: Option<u64>,
    pub sample: Sample,
}

/// Dropping it lets the process go.
pub struct Tracer {
    pub process: i32,
    /// That of its thread, once that runs.
    id: Arc<OnceLock<i32>>,
    stops_left: u32,
    worker: Option<(Sender<Stop>, JoinHandle<()>)>,
}

impl Tracer {
    /// It returns at once, and drops `until_attached` when it has attached or given up. It gives up if the process might
    /// notice, or has a debugger, or the kernel does not allow it.
    pub fn attach(
        process: i32,
        until_attached: impl Send + 'static,
        on_crash: impl FnMut(Crash) + Send + 'static,
    ) -> Option<Tracer> {
        let ((stops, arriving), id) = (mpsc::channel(), Arc::new(OnceLock::new()));
        let own_id = id.clone();
        let work = move || {
            own_id.get_or_init(this_thread);
            if !might_notice(process) && seize(process).is_ok() {
                drop(until_attached);
                serve(process, arriving, on_crash);
            }
        };
        let worker = Some((stops, start_thread(TRACER_NAME, work).ok()?));
        Some(Tracer { process, id, stops_left: MOST_STOPS, worker })
    }

    pub fn id(&self) -> Option<i32> {
        self.id.get().copied()
    }

    /// The process has ended, so there is nothing to wait for.
    pub fn retire(&mut self) {
        self.worker = None;
    }

    /// Lets the thread go on. Returns whether to keep tracing.
    pub fn resume(&mut self, stop: Stop) -> bool {
        self.stops_left = self.stops_left.saturating_sub(1);
        // Once it goes on, the thread may change its name.
        let makes_way = stop.makes_way();
        let is_passed = self.worker.as_ref().is_some_and(|(stops, _)| stops.send(stop).is_ok());
        is_passed && self.stops_left > 0 && !makes_way
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        // Until the thread has gone, a stop that we collect would lose its signal.
        if let Some((stops, thread)) = self.worker.take() {
            drop(stops);
            let _ = thread.join();
            // The kernel lets the tracees go only after a join has returned.
            let _ = until(|| Ok(self.id().is_none_or(state::has_ended)));
        }
    }
}

fn might_notice(process: i32) -> bool {
    let set = |signals: &[i32]| signals.iter().map(|signal| 1u64 << (signal - 1)).sum::<u64>();
    let status = Status::of(process);
    let [ignored, caught, blocked] = ["SigIgn", "SigCgt", "SigBlk"].map(|name| status.signals(name));
    // A process brings the first two on itself. The others are what `nohup` and shells ignore.
    let (own, of_terminal) = (
        set(&[libc::SIGPIPE, libc::SIGXFSZ]),
        set(&[libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU]),
    );
    let minds_terminal = ignored & of_terminal != 0 || (caught | blocked) & set(&[libc::SIGWINCH]) == 0;
    ignored & !(own | of_terminal | set(&LIBCS_SIGNALS)) != 0
        || minds_terminal && state::has_terminal(process)
        || !children_of(process).is_empty()
        || status.kibibytes("VmSize") >= SANITISERS_KIBIBYTES
}

fn seize(process: i32) -> io::Result<()> {
    let events = libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACEEXEC;
    let options = ptr::without_provenance_mut(events as usize);
    // SAFETY: this request takes flags in place of an address.
    let seize = |thread| unsafe { trace(libc::PTRACE_SEIZE, thread, options) };
    seize(process)?;
    // If the process numbers in /proc are not ours, these would be strangers.
    if state::tracer_of(process) != Some(this_thread()) {
        return Err(io::ErrorKind::NotFound.into());
    }
    threads_of(process).into_iter().for_each(|thread| _ = seize(thread));
    Ok(())
}

fn serve(process: i32, stops: Receiver<Stop>, mut on_crash: impl FnMut(Crash)) {
    // A handler such as gfortran's raises the signal again or aborts, and the first stack is the one of interest.
    let mut handled: Option<Crash> = None;
    for Stop { thread, signal, event } in stops {
        let signal = if event == 0 { signal } else { 0 };
        if FAULTS.contains(&signal)
            && let (Ok(info), Ok(sample)) = (signal_info(thread), Sample::of_stopped(thread))
        {
            let is_sent = info.si_code <= 0;
            let has_address = matches!(signal, libc::SIGSEGV | libc::SIGBUS) && !is_sent;
            // SAFETY: the kernel fills in that member for these signals.
            let address =
                (has_address && info.si_code != libc::SI_KERNEL).then(|| unsafe { info.si_addr() } as u64);
            let crash = Crash { thread, signal, address, sample };
            let status = Status::of(thread);
            let has = |name, signal: i32| status.signals(name) >> (signal - 1) & 1 != 0;
            if has("SigCgt", signal) || has("SigIgn", signal) {
                handled = Some(crash);
            } else {
                // A handler runs with its signal blocked, unless it has asked otherwise.
                let is_in_handler = |it: &Crash| it.signal == signal || has("SigBlk", it.signal);
                on_crash(
                    handled
                        .take_if(|it| is_sent && it.thread == thread && is_in_handler(it))
                        .unwrap_or(crash),
                );
            }
        }
        // The kernel has us trace a new child too, and stops it before its first instruction.
        let is_new_errand =
            event == libc::PTRACE_EVENT_STOP && is_errand(thread) && !threads_of(process).contains(&thread);
        let request = if is_new_errand { libc::PTRACE_DETACH } else { libc::PTRACE_CONT };
        // SAFETY: these requests take a signal's number in place of an address.
        let _ = unsafe { trace(request, thread, ptr::without_provenance_mut(signal as usize)) };
    }
}
