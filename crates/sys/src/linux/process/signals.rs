//! Signals as things to read, with no handlers.

use std::fs::File;
use std::io::{self, Read};
use std::mem::{self, offset_of};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::ptr;
use std::thread::{self, JoinHandle};

use rustix::process::{Signal, getpid, kill_process};

/// A signal that arrived.
#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    pub signal: Signal,
    /// A terminal sends a key's signal to every process of the foreground group.
    pub from_terminal: bool,
}

/// Signals that wait to be read instead of taking effect. After a fork, each process reads its own.
pub struct Signals(File);

impl Signals {
    /// Holds back SIGCHLD and `others`, but for any that we were told to ignore, as by `nohup`.
    /// Call it before starting threads, which inherit the mask.
    pub fn capture(others: &[Signal]) -> io::Result<Self> {
        // Were SIGCHLD ignored, the kernel would discard our children's statuses.
        restore(Signal::CHILD);
        let set = set_of(others.iter().copied().filter(|&signal| !is_ignored(signal)).chain([Signal::CHILD]));
        // SAFETY: `set` is initialised, and the old mask is not asked for.
        let fd = unsafe {
            libc::sigprocmask(libc::SIG_BLOCK, &set, ptr::null_mut());
            libc::signalfd(-1, &set, libc::SFD_CLOEXEC)
        };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and ours alone.
        Ok(Self(unsafe { File::from_raw_fd(fd) }))
    }

    /// Takes the next signal, waiting for one if need be.
    pub fn wait(&mut self) -> io::Result<Delivery> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        self.0.read_exact(&mut record)?;
        let field = |offset: usize| i32::from_ne_bytes(std::array::from_fn(|byte| record[offset + byte]));
        let signal = Signal::from_named_raw(field(offset_of!(libc::signalfd_siginfo, ssi_signo)));
        let signal = signal.ok_or(io::ErrorKind::InvalidData)?;
        let from_kernel = field(offset_of!(libc::signalfd_siginfo, ssi_code)) == libc::SI_KERNEL;
        let has_key = matches!(signal, Signal::INT | Signal::QUIT | Signal::TSTP);
        Ok(Delivery { signal, from_terminal: from_kernel && has_key })
    }
}

impl AsRawFd for Signals {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// Blocks all signals during `act`. A thread that it starts inherits that, and takes none of the program's.
pub fn without_signals<R>(act: impl FnOnce() -> R) -> R {
    let (mut all, mut before) = (set_of([]), set_of([]));
    // SAFETY: both sets are initialised.
    unsafe {
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
    }
    let result = act();
    // SAFETY: the set is initialised, and the old mask is not asked for.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    result
}

/// Starts a thread that takes none of the program's signals.
pub fn start_thread<R: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> R + Send + 'static,
) -> io::Result<JoinHandle<R>> {
    without_signals(|| thread::Builder::new().name(name.into()).spawn(work))
}

/// Ends this process by `signal`, which is how a shell learns that it should stop too.
pub fn die_by(signal: Signal) -> ! {
    restore(signal);
    let _ = kill_process(getpid(), signal);
    block_only(None);
    // The first process of a container is immune.
    std::process::exit(128 + signal.as_raw())
}

/// Stops this process as a captured SIGTSTP would have, and returns when it is continued.
pub fn suspend() {
    let set = set_of([Signal::TSTP]);
    let _ = kill_process(getpid(), Signal::TSTP);
    // SAFETY: the set is initialised, and the old mask is not asked for.
    unsafe {
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, ptr::null_mut());
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
    }
}

/// The usual name of a signal that can end a process.
pub fn signal_name(number: i32) -> Option<&'static str> {
    macro_rules! names {
        ($($name:ident)+) => {
            match number {
                $(libc::$name => Some(stringify!($name)),)+
                _ => None,
            }
        };
    }
    names!(SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2
        SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGIO SIGPWR SIGSYS)
}

pub(super) fn restore(signal: Signal) {
    // SAFETY: the default action runs none of our code.
    unsafe { libc::signal(signal.as_raw(), libc::SIG_DFL) };
}

pub(super) fn block_only(signal: Option<Signal>) {
    // SAFETY: the set is initialised, and the old mask is not asked for.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &set_of(signal), ptr::null_mut()) };
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal.as_raw(), ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn set_of(signals: impl IntoIterator<Item = Signal>) -> libc::sigset_t {
    // SAFETY: on Linux, all zeroes is the empty set.
    let mut set = unsafe { mem::zeroed() };
    for signal in signals {
        // SAFETY: `set` is initialised.
        unsafe { libc::sigaddset(&mut set, signal.as_raw()) };
    }
    set
}

/// Makes a write to a pipe that has no reader an error, and no signal.
pub fn ignore_broken_pipes() {
    ignore(Signal::PIPE);
}

/// The programs that we start inherit that.
pub fn ignore(signal: Signal) {
    // SAFETY: it installs no handler.
    unsafe { libc::signal(signal.as_raw(), libc::SIG_IGN) };
}

/// Runs `act`, and takes back the signal handlers that it installs: some providers catch SIGSEGV and
/// SIGTERM as soon as they are loaded. Threads that it starts take no signals.
pub fn keeping_signals<R>(act: impl FnOnce() -> R) -> R {
    let action_of = |signal| {
        // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only reads.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action
        }
    };
    without_signals(|| {
        let before = Vec::from_iter((1..=libc::SIGSYS).map(|signal| (signal, action_of(signal))));
        let result = act();
        for (signal, action) in before {
            if action_of(signal).sa_sigaction != action.sa_sigaction {
                // SAFETY: it is the action that the program had.
                unsafe { libc::sigaction(signal, &action, std::ptr::null_mut()) };
            }
        }
        result
    })
}
