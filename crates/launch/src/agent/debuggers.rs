//! What an agent does for those who debug: it passes on backtraces, lists the ranks, and makes way for a debugger.

use rankwire_sys::process;

use super::Agent;
use super::message::{Order, Report};
use crate::mpir::Roster;

/// The root's part.
#[derive(Default)]
pub struct Debugging {
    rosters: Vec<Roster>,
    /// The ranks that are in none of them yet.
    unlisted: usize,
    has_told_a_crash: bool,
    has_made_way: bool,
}

impl Debugging {
    pub fn new(size: usize) -> Debugging {
        Debugging { unlisted: size, ..Debugging::default() }
    }
}

impl Agent {
    /// Answers a rank's requests. The first is the moment to attach.
    pub(super) fn serve_rank(&mut self, place: usize) {
        let outcome = self
            .ranks
            .serve(place, |rank, process, welcome| self.crashes.watch(place, rank.clone(), process, welcome));
        outcome.unwrap_or_else(|failure| self.fail(failure));
    }

    pub(super) fn pass_backtraces(&mut self) {
        while let Some(backtrace) = self.crashes.next_backtrace() {
            self.hear_backtrace(backtrace);
        }
    }

    pub(super) fn hear_backtrace(&mut self, backtrace: String) {
        if !self.tree.is_root() {
            self.tree.report(Report::Crashed(backtrace));
        } else if !std::mem::replace(&mut self.debugging.has_told_a_crash, true) || self.survives_deaths {
            self.speak(&backtrace);
        }
    }

    pub(super) fn hear_roster(&mut self, roster: Roster) {
        if !self.tree.is_root() {
            return self.tree.report(Report::Started(roster));
        }
        let Debugging { rosters, unlisted, .. } = &mut self.debugging;
        *unlisted = unlisted.saturating_sub(roster.ranks.len());
        rosters.push(roster);
        if *unlisted == 0 {
            self.front.list_ranks(std::mem::take(rosters));
        }
    }

    /// One that attaches to mpiexec is about to do so to the ranks. One that has started it says when it is ready.
    pub(super) fn look_for_debugger(&mut self) {
        let is_due = self.tree.is_root() && !self.ranks.are_held && !self.debugging.has_made_way;
        if is_due && process::has_debugger(self.front.process) {
            self.obey(Order::MakeWay);
        }
    }

    pub(super) fn make_way(&mut self) {
        self.debugging.has_made_way = true;
        self.crashes.let_go();
        self.ranks.are_held = false;
        Vec::from_iter(self.ranks.running_places()).into_iter().for_each(|place| self.serve_rank(place));
    }
}
