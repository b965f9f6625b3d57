//! How an agent keeps the job from hanging: it surveys the ranks, and tells the survivors of deaths.

use std::io::{self, Write};
use std::time::Duration;

use rankwire_job::bulletin::Question;
use rankwire_job::control::Control;

use super::diagnosis::{Finding, explain};
use super::failure::Failure;
use super::message::{Departure, Order, Reply, Report};
use super::watch::LONGEST_INQUIRY;
use super::{Agent, DESK};

/// How long a job that has timed out gets to say how it stands. One slow rank must not cost the whole table.
const STATUS_PATIENCE: Duration = LONGEST_INQUIRY.saturating_add(Duration::from_secs(1));

impl Agent {
    pub(super) fn oversee(&mut self) {
        if let Some((question, replies)) = self.watch.collect(self.control.as_ref(), &self.ranks) {
            self.hear_replies(question, replies);
        }
        let progress = self.tree.progress();
        let may_ask = self.tree.is_root() && self.ending.is_none() && self.fatal_failure().is_none();
        if may_ask
            && let Some(question) = self.diagnosis.next_question(progress.is_quiet && !progress.all_ended)
        {
            self.obey(Order::Ask(question.0));
        }
        // Start-up's barriers cannot complete without every rank.
        if self.has_deaths && self.ranks.any_in_barrier() {
            self.fail(Failure::DiedInInit);
        }
        // A rank that cannot use our shared memory looks for the others through PMI. In a wave all ranks do that.
        let any_waits = |control: &Control| control.pages().iter().any(|page| page.stalls().0 > 0);
        if !self.ranks.are_apart
            && self.ranks.any_in_barrier()
            && self.control.as_ref().is_some_and(any_waits)
        {
            self.fail(Failure::Strangers);
        }
    }

    pub(super) fn hear_replies(&mut self, question: Question, replies: Vec<Reply>) {
        if !self.tree.is_root() {
            return self.tree.report(Report::Replies(question.0, replies));
        }
        match self.diagnosis.hear(question, replies) {
            Some(Finding::Deadlock(table)) => self.fail(Failure::Deadlock(table)),
            Some(Finding::Suspicion(doubt, table)) => {
                self.speak(&format!(
                    "warning: this may be a deadlock: every rank waits, but {}\n{table}",
                    explain(doubt)
                ));
            }
            Some(Finding::Status(table)) => {
                self.desk.iter_mut().for_each(|desk| desk.answer(&table));
                self.status = Some(table);
            }
            None => {}
        }
    }

    /// Adds to the job's standard error, unless nobody has read that for a long time.
    pub(super) fn speak(&mut self, text: &str) {
        self.voice.iter_mut().for_each(|voice| _ = voice.write(crate::line(text).as_bytes()));
    }

    pub(super) fn serve_desk(&mut self) {
        if self.desk.as_mut().is_some_and(|desk| desk.serve(self.poll.registry(), DESK)) {
            self.diagnosis.want_status();
        }
    }

    /// The table of `rankwire status`, if it can be had soon.
    pub(super) fn fetch_status(&mut self) -> io::Result<Option<String>> {
        self.status = None;
        self.diagnosis.want_status();
        self.oversee();
        self.serve_for(STATUS_PATIENCE, |agent| agent.status.is_some() || agent.fatal_failure().is_some())?;
        Ok(self.status.take())
    }

    /// A rank of this host has ended, with that failure if any.
    pub(super) fn note_end(&mut self, place: usize, failure: Option<Failure>) {
        match failure {
            Some(failure) if !self.survives_deaths || !failure.is_only_a_death() => self.fail(failure),
            _ if !self.survives_deaths => {}
            failure => {
                let has_failed = failure.as_ref().is_some_and(Failure::is_fatal);
                // The survivors are about to take back the memory that they have lent it.
                self.control.iter().filter(|_| has_failed).for_each(|control| control.pages()[place].kill());
                let (rank, status) =
                    (self.ranks.number_of(place) as u32, failure.map_or(0, |it| it.status()));
                self.announce(Departure { rank, has_failed, status })
            }
        }
    }

    /// The root puts all departures in one order.
    pub(super) fn announce(&mut self, departure: Departure) {
        if self.tree.is_root() {
            if self.survivors.depart(departure.rank) {
                self.obey(Order::Mourn(departure));
            }
        } else {
            self.tree.report(Report::Departed(departure));
        }
    }
}
