//! An agent's place among the others. Reports go up the tree, and orders come down.
//!
//! On one host there is neither parent nor branch, and all of this does nothing.

use std::mem;
use std::time::Instant;

use mio::Token;
use rankwire_sys::process::Pid;

use super::branch::Branch;
use super::failure::Failure;
use super::message::{Message, News, Order, Progress, Put, Report};
use super::neighbour::Neighbour;
use crate::launcher::Step;
use crate::pulse::Pulse;
use crate::universe::message::Answer;

/// The tokens above this are the branches.
pub const PARENT: Token = Token(usize::MAX / 2);

pub fn branch_token(index: usize) -> Token {
    Token(PARENT.0 + 1 + index)
}

pub struct Tree {
    host: String,
    parent: Option<Neighbour>,
    branches: Vec<Branch>,
    /// The root's, under Slurm.
    step: Option<Step>,
    pulse: Pulse,
    /// Those of the present barrier, on their way up or down.
    puts: Vec<Put>,
    awaits_release: bool,
    reported: Progress,
}

impl Tree {
    pub fn new(
        host: String,
        parent: Option<Neighbour>,
        branches: Vec<Branch>,
        step: Option<Step>,
        pulse: Pulse,
    ) -> Self {
        let (puts, reported) = Default::default();
        Self { host, parent, branches, step, pulse, puts, awaits_release: false, reported }
    }

    pub fn is_root(&self) -> bool {
        self.parent.is_none()
    }

    pub fn next_tick(&self) -> Option<Instant> {
        self.pulse.next_tick()
    }

    /// Our children that are no part of the job.
    pub fn carriers(&self) -> Vec<Pid> {
        self.branches
            .iter()
            .filter_map(|branch| branch.carrier)
            .chain(self.step.as_ref().map(|step| step.srun))
            .collect()
    }

    /// Call it after an event until it has no more.
    pub fn hear(&mut self, token: Token) -> Option<News> {
        if token != PARENT {
            let index = token.0 - branch_token(0).0;
            return self.branches[index].hear(index, &mut self.puts);
        }
        let parent = self.parent.as_mut()?;
        loop {
            match parent.receive().transpose()? {
                Ok(Message::Puts(more)) => self.puts.extend(more),
                Ok(Message::Order(order)) => return Some(News::Order(order)),
                Ok(Message::Answer(answer)) => return Some(News::Answer(answer)),
                _ => {
                    parent.close();
                    return Some(News::Failure(Failure::Abandoned));
                }
            }
        }
    }

    /// Sends beats if it is time, and gives up on those that have been silent for too long.
    pub fn tick(&mut self) -> Vec<Failure> {
        let mut failures = Vec::new();
        if !self.pulse.ticks() {
            return failures;
        }
        if let Some(parent) = &mut self.parent
            && parent.tick(&self.pulse).is_err()
        {
            parent.close();
            failures.push(Failure::Abandoned);
        }
        for branch in &mut self.branches {
            failures.extend(branch.agent.tick(&self.pulse).err().map(|broken| branch.lose(broken)));
        }
        failures
    }

    pub fn flush(&mut self) {
        self.branches
            .iter_mut()
            .map(|branch| &mut branch.agent)
            .chain(&mut self.parent)
            .for_each(Neighbour::flush);
    }

    pub fn pass_down(&mut self, order: &Order) {
        for branch in &mut self.branches {
            if matches!(order, Order::End(_)) && branch.agent.awaits_greeting() {
                branch.close();
            }
            branch.agent.send(&Message::Order(order.clone()));
            branch.agent.flush();
        }
    }

    pub fn answer(&mut self, branch: usize, answer: Answer) {
        self.branches[branch].agent.send(&Message::Answer(answer));
    }

    pub fn report(&mut self, report: Report) {
        if let Some(parent) = &mut self.parent {
            parent.send(&Message::Report(report));
        }
    }

    pub fn report_failure(&mut self, failure: &Failure) {
        self.report(Report::Failed(failure.as_seen_from_afar(&self.host)));
    }

    /// That of this host and all below it, as last reported.
    pub fn progress(&self) -> &Progress {
        &self.reported
    }

    pub fn report_progress(&mut self, own: Progress) {
        let progress = self.branches.iter().fold(own, |all, branch| all.with(&branch.progress));
        if progress != self.reported {
            self.reported = progress.clone();
            self.report(Report::Progress(progress));
        }
    }

    /// Whether the barrier lacks nothing but our own ranks.
    pub fn awaits_our_ranks(&self) -> bool {
        !self.awaits_release && self.branches.iter().all(|branch| branch.in_barrier)
    }

    pub fn enter_barrier(&mut self, puts: Vec<Put>) {
        self.awaits_release = true;
        self.puts.extend(puts);
        if let Some(parent) = &mut self.parent {
            parent.send_puts(&mem::take(&mut self.puts));
        }
        self.report(Report::InBarrier);
    }

    /// Hands down the whole job's puts, and returns them.
    pub fn leave_barrier(&mut self) -> Vec<Put> {
        self.awaits_release = false;
        for branch in &mut self.branches {
            branch.in_barrier = false;
            branch.agent.send_puts(&self.puts);
        }
        mem::take(&mut self.puts)
    }

    pub fn branches_are_done(&self) -> bool {
        self.branches.iter().all(Branch::is_done)
    }

    pub fn close_branches(&mut self) {
        self.branches.iter_mut().for_each(Branch::close);
        self.step.iter_mut().for_each(Step::dismiss);
    }

    /// Whether the parent has been sent all our output and every report.
    pub fn owes_nothing(&self) -> bool {
        self.parent.as_ref().is_none_or(|parent| parent.streams.all_sent() && parent.is_flushed())
    }
}
