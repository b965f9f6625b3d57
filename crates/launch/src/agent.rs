//! The parent of a machine's ranks: starts them, serves them and ends the job.

mod failure;
mod ranks;
mod start;

use std::io;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token, Waker};
use rankwire_sys::control::Control;
use rankwire_sys::process::{self, Delivery, Signals};

use self::failure::Failure;
use self::ranks::Ranks;
use self::start::Started;
use crate::error::Error;
use crate::front::{ENDING_SIGNALS, Link, Notice};
use crate::output::Relays;
use crate::placement::Placement;
use crate::plan::Plan;

/// How long the ranks of a failed job get to flush their output.
const FLUSH_PATIENCE: Duration = Duration::from_millis(200);
/// How long ranks get to act on a signal that ends the job.
const SIGNAL_GRACE: Duration = Duration::from_secs(2);
/// Ctrl-C reaches the ranks directly, and one may die of it this long before the front tells us.
const ECHO_DELAY: Duration = Duration::from_millis(100);
/// How long what is left behind gets to finish: a rank's `tee`, or the output of a job cut short.
const LINGER: Duration = Duration::from_millis(500);

// The tokens below these are ranks.
const CHILDREN: Token = Token(usize::MAX - 1);
const FRONT: Token = Token(usize::MAX - 2);
const RELAYS: Token = Token(usize::MAX - 3);

/// Runs the job, and returns mpiexec's exit status.
pub fn run(plan: &Plan, link: Link) -> Result<u8, Error> {
    let deadline = plan.timeout.map(|limit| (Instant::now() + limit, limit));
    let status = Agent::start(plan, link).and_then(|agent| Ok(agent.supervise(deadline)?));
    process::kill_descendants();
    status
}

struct Agent {
    poll: Poll,
    events: Events,
    link: Link,
    child_signals: Signals,
    ranks: Ranks,
    relays: Relays,
    control: Control,
    /// Held for its claims on CPUs.
    _placement: Placement,
    /// The first failure, and then the one that ended the job if the first did not.
    failures: Vec<Failure>,
    /// Someone wants the job gone, so a reader who takes no output must not keep it.
    in_a_hurry: bool,
}

impl Agent {
    fn start(plan: &Plan, link: Link) -> Result<Self, Error> {
        let poll = Poll::new()?;
        let child_signals = Signals::capture(&[])?;
        poll.registry().register(&mut SourceFd(&child_signals.as_raw_fd()), CHILDREN, Interest::READABLE)?;
        link.register(poll.registry(), FRONT)?;
        let Started { ranks, output, control, placement } = start::start(plan, poll.registry())?;
        // The ranks stay in the user's process group, where the terminal and job control reach them.
        process::stand_apart(c"rankwire-agent")?;
        // Threads come last: with them, growing the table of descriptors takes milliseconds.
        let relays = output.relay(Waker::new(poll.registry(), RELAYS)?)?;
        Ok(Self {
            poll,
            events: Events::with_capacity(256),
            link,
            child_signals,
            ranks,
            relays,
            control,
            _placement: placement,
            failures: Vec::new(),
            in_a_hurry: false,
        })
    }

    fn supervise(mut self, deadline: Option<(Instant, Duration)>) -> io::Result<u8> {
        let is_over = |agent: &Self| agent.ranks.all_ended() || agent.fatal_failure().is_some();
        self.serve_until(deadline.map(|(time, _)| time), is_over)?;
        if let Some((_, limit)) = deadline.filter(|_| !is_over(&self)) {
            self.fail(Failure::TimedOut(limit));
        } else if self.fatal_failure().is_some_and(Failure::may_echo_an_interrupt) {
            self.serve_for(ECHO_DELAY, |agent| agent.in_a_hurry)?;
        }

        match self.fatal_failure() {
            None => self.serve_for(LINGER, |_| !process::has_children())?,
            Some(Failure::Interrupted(_)) => self.serve_for(SIGNAL_GRACE, |agent| agent.ranks.all_ended())?,
            Some(Failure::Abandoned | Failure::Output(_)) => {}
            Some(_) => self.control.flush_ranks(FLUSH_PATIENCE),
        }
        self.ranks.kill();
        process::kill_descendants();

        let told = self.failures.len();
        self.relays.finish(
            self.failures.iter().filter(|failure| failure.needs_telling()).map(crate::line).collect(),
        )?;
        self.serve_until(None, |agent| agent.relays.are_done() || agent.in_a_hurry)?;
        self.serve_for(LINGER, |agent| agent.relays.are_done())?;
        if self.relays.are_done() {
            // The last of the output may have failed to be written.
            self.failures.iter().skip(told).filter(|failure| failure.needs_telling()).for_each(crate::say);
        }
        Ok(self.failures.first().map_or(0, Failure::status))
    }

    fn fatal_failure(&self) -> Option<&Failure> {
        self.failures.last().filter(|failure| failure.is_fatal())
    }

    /// Once a job has failed, further failures are mostly echoes of that one.
    fn fail(&mut self, failure: Failure) {
        self.in_a_hurry |=
            matches!(failure, Failure::TimedOut(_) | Failure::Interrupted(_) | Failure::Abandoned);
        if self.failures.is_empty() || failure.is_fatal() && self.fatal_failure().is_none() {
            self.failures.push(failure);
        }
    }

    fn serve_for(&mut self, time: Duration, is_done: impl Fn(&Self) -> bool) -> io::Result<()> {
        self.serve_until(Some(Instant::now() + time), is_done)
    }

    fn serve_until(&mut self, deadline: Option<Instant>, is_done: impl Fn(&Self) -> bool) -> io::Result<()> {
        while !is_done(self) && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            match self.poll.poll(&mut self.events, timeout) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                other => other?,
            }
            let mut tokens: Vec<_> = self.events.iter().map(|event| event.token()).collect();
            // Causes before effects: ranks die of a signal or of a closed output, and speak before they exit.
            tokens.sort_by_key(|&token| (token == CHILDREN, token != FRONT && token != RELAYS));
            for token in tokens {
                self.handle(token)?;
            }
        }
        Ok(())
    }

    fn handle(&mut self, token: Token) -> io::Result<()> {
        match token {
            FRONT => self.hear_front(),
            RELAYS => {
                while let Some(error) = self.relays.next_error() {
                    self.fail(Failure::Output(error));
                }
            }
            CHILDREN => {
                // SIGCHLD does not queue, so one read clears it.
                self.child_signals.wait()?;
                while let Some((pid, status)) = process::reap() {
                    if let Err(failure) = self.ranks.ended(pid, status) {
                        self.fail(failure);
                    }
                }
            }
            Token(rank) => {
                if let Err(failure) = self.ranks.serve(rank) {
                    self.fail(failure);
                }
            }
        }
        Ok(())
    }

    fn hear_front(&mut self) {
        while let Some(notice) = self.link.receive() {
            let Notice::Signal(Delivery { signal, from_terminal }) = notice else {
                return self.fail(Failure::Abandoned);
            };
            if !from_terminal {
                self.ranks.signal(signal);
            }
            if ENDING_SIGNALS.contains(&signal) {
                self.failures.retain(|failure| !failure.may_echo_an_interrupt());
                self.fail(Failure::Interrupted(signal));
            }
        }
    }
}
