//! The parent of a host's ranks: starts them, serves them and ends them.
//!
//! Every host has one, and they form a tree. mpiexec's own is the root, and decides when the job ends.

mod branch;
pub mod caller;
mod crashes;
mod debuggers;
mod diagnosis;
mod errands;
mod failure;
mod locator;
mod losses;
mod message;
mod muster;
mod neighbour;
mod oversight;
mod ranks;
mod recording;
pub mod remote;
mod setup;
mod stacks;
mod start;
mod streams;
mod table;
mod tree;
mod unwinder;
mod watch;
mod waves;

use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use mio::{Events, Poll, Token};
use rankwire_job::bulletin::{End, Question};
use rankwire_job::control::Control;
use rankwire_sys::process::{self, Change, Delivery, Pid, Signal, Signals};

use self::crashes::Crashes;
use self::debuggers::Debugging;
use self::diagnosis::Diagnosis;
use self::failure::Failure;
use self::losses::Survivors;
use self::message::{Absentee, Departure, Ending, News, Order, Progress, Report};
use self::ranks::Ranks;
use self::tree::Tree;
use self::watch::Watch;
use self::waves::Waves;
use crate::checkpoint::crew::Crew;
use crate::error::Error;
use crate::front::{ENDING_SIGNALS, Front, Notice};
use crate::job::Assignment;
use crate::link::Link;
use crate::output::Relays;
use crate::placement::Placement;
use crate::plan::Plan;
use crate::profile::Recording;
use crate::status::Desk;
use crate::universe::exchange::Exchange;

/// How long the ranks of a failed job get to flush their output.
const FLUSH_PATIENCE: Duration = Duration::from_millis(200);
/// How long ranks get to act on a signal that ends the job.
const SIGNAL_GRACE: Duration = Duration::from_secs(2);
/// Ctrl-C reaches the ranks directly, and one may die of it this long before the front tells us.
const ECHO_DELAY: Duration = Duration::from_millis(100);
/// How long what a failed job leaves behind gets to finish: a rank's `tee`, or the output of a job cut short.
const LINGER: Duration = Duration::from_millis(500);
/// After how long we say what a job that has succeeded is waiting for.
const LEFTOVER_NOTICE: Duration = Duration::from_secs(10);
/// How long other hosts get to end their ranks, when we are in a hurry.
const BRANCH_PATIENCE: Duration = Duration::from_secs(1);
/// How long ssh and srun get to leave after a success. Slurm records the step of a killed srun as cancelled.
const CARRIER_PATIENCE: Duration = Duration::from_secs(3);

// The tokens below these are the tree's, and below those the ranks'.
const CHILDREN: Token = Token(usize::MAX - 1);
const FRONT: Token = Token(usize::MAX - 2);
const RELAYS: Token = Token(usize::MAX - 3);
const WAVES: Token = Token(usize::MAX - 4);
const DESK: Token = Token(usize::MAX - 8);
const EXCHANGE: Token = Token(usize::MAX - 9);

/// Runs a host's part of the job. Without a parent, it returns mpiexec's exit status.
pub fn run(assignment: &Assignment, plan: &Plan, front: Front, parent: Option<Link>) -> Result<u8, Error> {
    let terms = assignment.job.checkpoints.as_ref().filter(|_| assignment.share.len() > 0);
    let status = terms.map(|terms| Crew::new(assignment, terms)).transpose().and_then(|crew| {
        // The crew may have set the clock.
        let limit = assignment.job.timeout.filter(|_| parent.is_none());
        let deadline = limit.and_then(|limit| Some((Instant::now().checked_add(limit)?, limit)));
        let mut agent = Agent::start(assignment, plan, front, parent, crew)?;
        agent.supervise(deadline)?;
        Ok(agent.end()?)
    });
    status.inspect_err(|_| process::kill_descendants()).map_err(|error| assignment.locate(error))
}

struct Agent {
    poll: Poll,
    events: Events,
    front: Front,
    child_signals: Signals,
    ranks: Ranks,
    tree: Tree,
    relays: Relays,
    recording: Option<Recording>,
    control: Option<Control>,
    /// Held for its claims on CPUs.
    _placement: Placement,
    /// The first failure, and then the one that ended the job if the first did not.
    failures: Vec<Failure>,
    in_a_hurry: bool,
    /// Set by the order to end.
    ending: Option<Ending>,
    watch: Watch,
    crashes: Crashes,
    waves: Option<Waves>,
    exchange: Option<Exchange>,
    /// These six serve only the root. The first leads to the job's standard error.
    voice: Option<mio::unix::pipe::Sender>,
    diagnosis: Diagnosis,
    debugging: Debugging,
    desk: Option<Desk>,
    status: Option<String>,
    survivors: Survivors,
    survives_deaths: bool,
    is_watched: bool,
    prints_exit_codes: bool,
    has_deaths: bool,
    /// The first status other than 0 of a rank whose end the job has survived.
    status_of_the_departed: u8,
}

impl Agent {
    /// Returns when it is time to end the ranks.
    fn supervise(&mut self, deadline: Option<(Instant, Duration)>) -> io::Result<()> {
        if !self.tree.is_root() {
            return self.serve_until(None, |agent| agent.ending.is_some() || agent.in_a_hurry);
        }
        let all_ended = |agent: &Self| agent.tree.progress().all_ended;
        let is_over = |agent: &Self| {
            let has_leftovers = agent.is_successful() && agent.tree.progress().leftover.is_some();
            all_ended(agent) && !has_leftovers || agent.fatal_failure().is_some()
        };
        let time = deadline.map(|(time, _)| time);
        self.serve_until(time, |agent| all_ended(agent) || is_over(agent))?;
        let notice = Instant::now() + LEFTOVER_NOTICE;
        self.serve_until(time.into_iter().chain([notice]).min(), is_over)?;
        if let Some(leftover) =
            self.tree.progress().leftover.clone().filter(|_| all_ended(self) && !is_over(self))
        {
            self.speak(&format!(
                "the ranks have ended; waiting for {leftover}, which one of them has started"
            ));
        }
        self.serve_until(time, is_over)?;
        if let Some((_, limit)) = deadline.filter(|_| !is_over(self)) {
            let table = if self.tree.progress().uses_mpi { self.fetch_status()? } else { None };
            self.fail(Failure::TimedOut(limit, table));
        } else if self.fatal_failure().is_some_and(Failure::may_echo_an_interrupt) {
            self.serve_for(ECHO_DELAY, |agent| agent.in_a_hurry)?;
        }
        match self.fatal_failure() {
            None if self.is_successful() => self.obey(Order::End(Ending::Success)),
            None => self.obey(Order::End(Ending::Linger)),
            Some(Failure::Interrupted(_)) => self.serve_for(SIGNAL_GRACE, all_ended)?,
            // What a saved rank has yet to flush is in its image.
            Some(Failure::Saved(_)) => self.obey(Order::End(Ending::Saved)),
            Some(Failure::Abandoned | Failure::Output(_) | Failure::ReaderLeft) => {}
            Some(_) => self.obey(Order::End(Ending::Flush)),
        }
        Ok(())
    }

    fn end(mut self) -> io::Result<u8> {
        let carriers = self.tree.carriers();
        // From here on we block, and a traced rank would wait for us.
        self.crashes.let_go();
        self.pass_backtraces();
        match (self.ending, &self.control) {
            (Some(Ending::Linger), _) => {
                self.serve_for(LINGER, |_| process::child_besides(&carriers).is_none())?
            }
            (Some(Ending::Flush), Some(control)) => control.flush_ranks(FLUSH_PATIENCE),
            (Some(Ending::Saved), _) => self.relays.withhold_saved_lines(),
            (Some(_), _) => {}
            (None, _) => self.obey(Order::End(Ending::Now)),
        }
        self.ranks.kill();
        let sweeps = !matches!(self.ending, Some(Ending::Success));
        sweeps.then(|| process::kill_descendants_besides(&carriers));
        self.finish_waves();
        self.stop_recording()?;

        self.serve_patiently(BRANCH_PATIENCE, |agent| agent.tree.branches_are_done())?;
        self.tree.close_branches();
        let patience = if self.fatal_failure().is_none() { CARRIER_PATIENCE } else { LINGER };
        let running = || carriers.iter().copied().filter(|&carrier| process::is_child(carrier));
        self.serve_for(patience, |_| running().next().is_none())?;
        running().for_each(|carrier| process::signal_child(carrier, Signal::KILL));
        sweeps.then(process::kill_descendants);

        let epilogue = self.finish_recording()?;
        let (told, last_words) = (self.failures.len(), self.untold(0).map(crate::line).collect::<String>());
        let exit_codes = self.prints_exit_codes.then(|| self.ranks.exit_codes()).flatten().map(crate::line);
        self.relays.finish(epilogue.text + &exit_codes.unwrap_or_default() + &last_words)?;
        self.serve_patiently(LINGER, |agent| agent.relays.are_done() && agent.tree.owes_nothing())?;
        if self.relays.are_done() {
            // The last of the output may have failed to be written.
            self.untold(told).for_each(crate::say);
        }
        self.tree.report(Report::Done);
        self.serve_patiently(LINGER, |agent| agent.tree.owes_nothing())?;
        // ssh and srun would add their own words to another host's status.
        let status = self
            .failures
            .first()
            .map_or(self.status_of_the_departed.max(epilogue.has_failed.into()), Failure::status);
        Ok(if self.tree.is_root() { status } else { 0 })
    }

    fn untold(&self, told: usize) -> impl Iterator<Item = &Failure> {
        self.failures.iter().skip(told).filter(|failure| self.tree.is_root() && failure.needs_telling())
    }

    fn is_successful(&self) -> bool {
        self.failures.is_empty() && self.status_of_the_departed == 0
    }

    /// A process that has outlived this host's ranks, and that a successful job waits for. One that has let go
    /// of their output can finish without us, unless it lives in the namespace of checkpoints, which ends with us.
    fn leftover(&self) -> Option<String> {
        let depends_on_us = self.ranks.are_apart || self.relays.has_open_streams();
        let is_due = depends_on_us && self.ending.is_none() && self.ranks.running_places().next().is_none();
        let name = is_due.then(|| process::child_besides(&self.tree.carriers()))??;
        Some(format!("{name:?} on {}", self.ranks.host))
    }

    fn fatal_failure(&self) -> Option<&Failure> {
        self.failures.last().filter(|failure| failure.is_fatal())
    }

    /// Once a job has failed, further failures are mostly echoes of that one.
    fn fail(&mut self, failure: Failure) {
        self.in_a_hurry |= failure.is_urgent();
        if self.failures.is_empty() || failure.is_fatal() && self.fatal_failure().is_none() {
            self.tree.report_failure(&failure);
            self.failures.push(failure);
        }
    }

    /// Carries out an order, and has the hosts below do the same.
    fn obey(&mut self, order: Order) {
        // Whoever reads a table may go on with a debugger.
        if matches!(order, Order::Signal { .. })
            || matches!(order, Order::Ask(it) if Question(it).wants_scenes())
        {
            self.crashes.let_go();
        }
        match order {
            Order::LeaveBarrier => {
                if let Err(failure) = self.ranks.leave_barrier(self.tree.leave_barrier()) {
                    self.fail(failure);
                }
            }
            Order::Signal { number, to_group } => match Signal::from_named_raw(number) {
                // A wave stops and continues the ranks itself.
                Some(Signal::TSTP | Signal::CONT) if self.is_in_wave() => {}
                Some(signal) if to_group => self.ranks.signal_group(signal),
                Some(signal) => self.ranks.signal(signal),
                None => {}
            },
            Order::Ask(question) => self.watch.ask(Question(question), self.control.as_ref()),
            Order::MakeWay => self.make_way(),
            Order::Mourn(Departure { rank, has_failed, status }) => {
                self.control.iter().for_each(|control| control.bulletin().tell_end(End { rank, has_failed }));
                self.has_deaths |= has_failed;
                if self.status_of_the_departed == 0 {
                    self.status_of_the_departed = status;
                }
            }
            Order::Take(step) => {
                if let Err(cause) = self.take_step(step) {
                    self.fail(Failure::Checkpoint(format!(
                        "the job cannot go on after a checkpoint: {cause}"
                    )));
                }
            }
            Order::End(ending) => self.ending = Some(ending),
        }
        self.tree.pass_down(&order);
    }

    fn serve_for(&mut self, time: Duration, is_done: impl Fn(&Self) -> bool) -> io::Result<()> {
        self.serve_until(Some(Instant::now() + time), is_done)
    }

    /// Waits as long as it takes, or for `time` once we are in a hurry.
    fn serve_patiently(&mut self, time: Duration, is_done: impl Fn(&Self) -> bool) -> io::Result<()> {
        self.serve_until(None, |agent| is_done(agent) || agent.in_a_hurry)?;
        self.serve_for(time, is_done)
    }

    fn serve_until(&mut self, deadline: Option<Instant>, is_done: impl Fn(&Self) -> bool) -> io::Result<()> {
        self.tree.flush();
        while !is_done(self) && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let wake =
                deadline.into_iter().chain(self.tree.next_tick()).chain([self.watch.next_look()]).min();
            let timeout = wake.map(|wake| wake.saturating_duration_since(Instant::now()));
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
            self.take_stock();
            self.tree.flush();
        }
        Ok(())
    }

    /// Draws the conclusions that no single event brings.
    fn take_stock(&mut self) {
        self.tree.tick().into_iter().for_each(|failure| self.hear_failure(failure));
        self.run_errands();
        if self.watch.tick(self.control.as_ref(), &self.ranks) {
            self.look_for_debugger();
        }
        let own = self.ranks.progress(self.watch.is_quiet && !self.is_in_wave());
        self.tree.report_progress(Progress { leftover: self.leftover(), ..own });
        let progress = self.tree.progress();
        if let Some(Absentee { rank, programs }) =
            progress.absentee.clone().filter(|it| it.programs < progress.programs)
        {
            self.fail(if programs == 0 {
                Failure::SkippedInit { rank }
            } else {
                Failure::SkippedSequel { rank }
            });
        }
        let renew = || {
            self.control.iter().try_for_each(|control| {
                control.renew().map(|()| control.bulletin().set_terms(self.survives_deaths, self.is_watched))
            })
        };
        if let Err(failure) = self.ranks.admit_sequel(renew) {
            self.fail(failure);
        }
        if self.tree.awaits_our_ranks()
            && let Some(puts) = self.ranks.enter_barrier()
        {
            self.tree.enter_barrier(puts);
            if self.tree.is_root() {
                self.obey(Order::LeaveBarrier);
            }
        }
        self.oversee();
    }

    fn handle(&mut self, token: Token) -> io::Result<()> {
        match token {
            FRONT => self.hear_front(),
            DESK => self.serve_desk(),
            EXCHANGE => self.exchange.iter_mut().for_each(|it| it.serve(self.poll.registry(), EXCHANGE)),
            WAVES => self.serve_waves(),
            RELAYS => {
                while let Some(error) = self.relays.next_error() {
                    self.fail(Failure::of_output(error));
                }
            }
            CHILDREN => {
                // SIGCHLD does not queue, so one read clears it.
                self.child_signals.wait()?;
                self.reap();
            }
            token if token >= tree::PARENT => {
                while let Some(news) = self.tree.hear(token) {
                    match news {
                        News::Order(order) => self.obey(order),
                        News::Roster(roster) => self.hear_roster(roster),
                        News::Backtrace(backtrace) => self.hear_backtrace(backtrace),
                        News::Failure(failure) => self.hear_failure(failure),
                        News::Replies(question, replies) => self.hear_replies(Question(question), replies),
                        News::Departure(departure) => self.announce(departure),
                        News::Outcome(outcome) => self.pass_outcome(*outcome),
                        News::Errand(branch, errand) => self.pass_errand(branch, errand),
                        News::Answer(answer) => self.pass_answer(answer),
                    }
                }
            }
            Token(place) => self.serve_rank(place),
        }
        Ok(())
    }

    fn reap(&mut self) {
        // A wave's thread waits for its own children.
        let next: fn() -> _ = match self.waves {
            Some(_) => || process::reap().map(|(pid, status)| Change::Ended(pid, status)),
            None => Change::next,
        };
        while let Some(change) = next() {
            match (change, self.waves.as_mut().and_then(|waves| waves.unjudged.as_mut())) {
                (Change::Stopped(stop), _) => self.crashes.resume(stop),
                // If a restore fails, CRIU kills what it has made, and has the better explanation.
                (Change::Ended(pid, status), Some(ends)) => ends.push((pid, status)),
                (Change::Ended(pid, status), None) => self.judge_end(pid, status),
            }
        }
    }

    fn judge_end(&mut self, pid: Pid, status: ExitStatus) {
        self.crashes.note_end(pid);
        self.pass_backtraces();
        if let Some((place, failure)) = self.ranks.ended(pid, status) {
            self.note_end(place, failure);
        }
    }

    fn hear_front(&mut self) {
        while let Some(notice) = self.front.receive() {
            let Delivery { signal, from_terminal } = match notice {
                Notice::Signal(delivery) => delivery,
                Notice::DebuggerIsReady => {
                    self.obey(Order::MakeWay);
                    continue;
                }
                Notice::FrontDied => return self.fail(Failure::Abandoned),
            };
            if self.waves.as_ref().is_some_and(|waves| waves.takes_signal(signal)) {
                continue;
            }
            // The ranks may ignore it, and then must not be traced.
            self.crashes.let_go();
            let to_group = from_terminal || signal == Signal::TSTP || signal == Signal::CONT;
            let order = Order::Signal { number: signal.as_raw(), to_group };
            if self.ranks.are_apart {
                self.obey(order);
            } else {
                if !from_terminal {
                    self.ranks.signal(signal);
                }
                self.tree.pass_down(&order);
            }
            if ENDING_SIGNALS.contains(&signal) {
                self.failures.retain(|failure| !failure.may_echo_an_interrupt());
                self.fail(Failure::Interrupted(signal.as_raw()));
            }
        }
    }
}
