//! A job that survives deaths takes a lost host for the deaths of its ranks.
//!
//! Its tree is flat, so only the root loses hosts. On the far side of a break, the agent kills the ranks.

use std::collections::HashSet;

use super::Agent;
use super::failure::Failure;
use super::message::Departure;
use crate::hosts::layout::Share;
use crate::job::Assignment;
use crate::universe::exchange::Source;

/// The root's list of who is left.
pub struct Survivors {
    /// In the order of the branches. Each has ranks until it is lost.
    hosts: Vec<Share>,
    departed: HashSet<u32>,
}

impl Survivors {
    pub fn new(assignment: &Assignment) -> Survivors {
        let hosts = if assignment.job.survives_deaths { assignment.below.clone() } else { Vec::new() };
        Survivors { hosts, departed: HashSet::new() }
    }

    /// Whether it is news. An agent that was taken for lost may still report.
    pub fn depart(&mut self, rank: u32) -> bool {
        self.departed.insert(rank)
    }
}

impl Agent {
    /// For a failure that a link has brought.
    pub(super) fn hear_failure(&mut self, failure: Failure) {
        let Failure::Lost { host, .. } = &failure else { return self.fail(failure) };
        let Some(branch) = self.survivors.hosts.iter().position(|share| share.host == *host) else {
            return self.fail(failure);
        };
        let runs = std::mem::take(&mut self.survivors.hosts[branch].runs);
        let share = Share { host: host.clone(), runs };
        if let Some(exchange) = &mut self.exchange {
            exchange.forget(Source::Branch(branch));
            exchange.lose(host);
        }
        let ranks = share.ranks().map(|(rank, _)| rank as u32);
        let living: Vec<_> = ranks.filter(|rank| !self.survivors.departed.contains(rank)).collect();
        self.diagnosis.lose(share);
        // Once the job is ending, its ranks are being killed anyway.
        if !living.is_empty() && self.ending.is_none() {
            self.speak(&format!("{failure}; its ranks count as dead"));
            let death = |rank| Departure { rank, has_failed: true, status: failure.status() };
            living.into_iter().for_each(|rank| self.announce(death(rank)));
        }
    }
}
