//! The process that the user started. It passes signals to the agent, and waits for it.
//!
//! A process can be killed without warning, and the kernel ends only its children for it. So each of
//! the two watches the other, and the survivor kills whatever is left of the job.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::thread;
use std::time::Duration;

use mio::unix::{SourceFd, pipe};
use mio::{Interest, Registry, Token};
use rankwire_sys::process::{self, Delivery, Pid, Signal, Signals};

use crate::error::Error;
use crate::input::Readers;
use crate::job::{Assignment, Terms};
use crate::mpir::{self, Roster};

/// The ranks get these signals, and then the job ends.
pub const ENDING_SIGNALS: [Signal; 4] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM];
/// The ranks get these too, and the job goes on.
const USER_SIGNALS: [Signal; 2] = [Signal::USR1, Signal::USR2];

/// Other notices start with a signal's number.
const DEBUGGER_IS_READY: [u8; 2] = [0, 0];

const INPUT_RETRY: Duration = Duration::from_millis(100);

/// What the front does for ranks that our terminal does not reach.
#[derive(Clone, Copy)]
pub struct Duties {
    passes_suspension: bool,
    passes_input: bool,
    /// Only mpiexec itself tells debuggers of the ranks.
    lists_ranks: bool,
    checkpoint_signal: Option<Signal>,
}

impl Duties {
    pub fn of_mpiexec(assignment: &Assignment) -> Duties {
        let terms = assignment.job.checkpoints.as_ref();
        let has_it_itself = assignment.job.readers == Readers::First && assignment.has_rank_zero();
        Duties {
            passes_suspension: !assignment.below.is_empty() || terms.is_some(),
            passes_input: terms
                .map_or(!has_it_itself && assignment.has_readers(), |terms| !terms.has_input_file()),
            // With checkpoints, the ranks' numbers are those of a namespace.
            lists_ranks: terms.is_none(),
            ..Duties::of_agent(assignment)
        }
    }

    pub fn of_agent(assignment: &Assignment) -> Duties {
        let checkpoint_signal = assignment.job.checkpoints.as_ref().and_then(Terms::signal);
        Duties { passes_suspension: false, passes_input: false, lists_ranks: false, checkpoint_signal }
    }
}

/// Runs `agent` in a new process. Both processes return, with the same status.
pub fn run(duties: Duties, agent: impl FnOnce(Front) -> Result<u8, Error>) -> Result<u8, Error> {
    let suspension = duties.passes_suspension.then_some(Signal::TSTP);
    let chosen = [suspension.as_slice(), duties.checkpoint_signal.as_slice()].concat();
    let signals = Signals::capture(&[&ENDING_SIGNALS[..], &USER_SIGNALS, &chosen].concat())?;
    let process = std::process::id();
    let (reader, writer) = io::pipe()?;
    let (input, input_writer) = duties.passes_input.then(io::pipe).transpose()?.unzip();
    let (rosters, rosters_writer) = duties.lists_ranks.then(io::pipe).transpose()?.unzip();
    // A shell may leave us children that are not the job's, such as the `tee` of `> >(tee log)`.
    let may_sweep = !process::has_children();
    process::adopt_orphans()?;
    let Some(pid) = process::fork()? else {
        drop((writer, input_writer, rosters));
        process::adopt_orphans()?;
        // Schedulers send it to every process of the job.
        duties.checkpoint_signal.into_iter().for_each(process::ignore);
        return agent(Front {
            process,
            notices: OwnedFd::from(reader).into(),
            input: input.map(OwnedFd::from),
            rosters: rosters_writer,
        });
    };
    drop((reader, input, rosters_writer));
    if let Some((pipe, link)) = rosters.zip(writer.try_clone().ok()) {
        // Without the thread, the job runs all the same.
        let _ = process::start_thread("mpir", || list_ranks(pipe, link));
    }
    if let Some(pipe) = input_writer {
        process::start_thread("input", || pass_input(pipe))?;
    }
    let status = wait(pid, signals, writer, duties.checkpoint_signal);
    // An agent that succeeds has dealt with its descendants, and may have let some go on.
    if may_sweep && !matches!(status, Ok(0)) {
        process::kill_descendants();
    }
    status
}

fn list_ranks(mut pipe: PipeReader, mut link: PipeWriter) -> io::Result<()> {
    let mut bytes = Vec::new();
    pipe.read_to_end(&mut bytes)?;
    mpir::publish(postcard::from_bytes(&bytes).map_err(io::Error::other)?);
    if mpir::is_being_debugged() { link.write_all(&DEBUGGER_IS_READY) } else { Ok(()) }
}

/// The agent cannot do this: outside the terminal's session, it would take input that is meant for the shell.
fn pass_input(mut pipe: PipeWriter) -> io::Result<()> {
    let (mut input, mut bytes) = (File::from(io::stdin().as_fd().try_clone_to_owned()?), vec![0; 64 << 10]);
    loop {
        match input.read(&mut bytes) {
            Ok(0) => return Ok(()),
            Ok(count) => pipe.write_all(&bytes[..count])?,
            // A terminal refuses a job in the background, but with signals blocked it does not stop it.
            Err(error) if input.is_terminal() || error.kind() == io::ErrorKind::WouldBlock => {
                thread::sleep(INPUT_RETRY);
            }
            Err(error) => return Err(error),
        }
    }
}

fn wait(
    agent: Pid,
    mut signals: Signals,
    mut link: PipeWriter,
    checkpoint_signal: Option<Signal>,
) -> Result<u8, Error> {
    let mut interruption = None;
    let status = loop {
        let Delivery { signal, from_terminal } = signals.wait()?;
        if signal != Signal::CHILD {
            let interrupts = ENDING_SIGNALS.contains(&signal) && Some(signal) != checkpoint_signal;
            interruption = interruption.or(interrupts.then_some(signal));
            // If the agent has just ended, SIGCHLD is about to say so.
            let _ = link.write_all(&[signal.as_raw() as u8, from_terminal.into()]);
            if signal == Signal::TSTP {
                process::suspend();
                let _ = link.write_all(&[Signal::CONT.as_raw() as u8, 0]);
            }
        } else if let Some((_, status)) = std::iter::from_fn(process::reap).find(|&(pid, _)| pid == agent) {
            break status;
        }
    };
    match (status.signal(), interruption) {
        (Some(signal), _) => {
            crate::say(format_args!("the job's agent was killed by signal {signal}"));
            Ok(128 + signal as u8)
        }
        // Dying by SIGQUIT would leave a useless core file.
        (None, Some(signal)) if signal != Signal::QUIT => process::die_by(signal),
        (None, _) => Ok(status.code().map_or(1, |code| code as u8)),
    }
}

/// The agent's ends of the pipes from the front.
pub struct Front {
    pub process: u32,
    notices: pipe::Receiver,
    /// Standard input, unless rank 0 alone reads it and can have our own.
    pub input: Option<OwnedFd>,
    rosters: Option<PipeWriter>,
}

/// What the agent hears from the front.
pub enum Notice {
    Signal(Delivery),
    DebuggerIsReady,
    FrontDied,
}

impl AsFd for Front {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.notices.as_fd()
    }
}

impl Front {
    pub fn register(&self, registry: &Registry, token: Token) -> io::Result<()> {
        self.notices.set_nonblocking(true)?;
        registry.register(&mut SourceFd(&self.notices.as_raw_fd()), token, Interest::READABLE)
    }

    /// Passes on those of all hosts. A thread does it, since a front that is stopped reads nothing.
    pub fn list_ranks(&mut self, rosters: Vec<Roster>) {
        if let Some(pipe) = self.rosters.take() {
            let _ = process::start_thread("mpir", move || {
                postcard::to_io(&rosters, io::BufWriter::new(pipe)).is_ok()
            });
        }
    }

    /// The next notice, if there is one by now.
    pub fn receive(&mut self) -> Option<Notice> {
        let mut bytes = [0; 2];
        match self.notices.read_exact(&mut bytes) {
            Ok(()) if bytes == DEBUGGER_IS_READY => Some(Notice::DebuggerIsReady),
            Ok(()) => {
                let signal = Signal::from_named_raw(bytes[0].into())?;
                Some(Notice::Signal(Delivery { signal, from_terminal: bytes[1] != 0 }))
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
            Err(_) => Some(Notice::FrontDied),
        }
    }
}
