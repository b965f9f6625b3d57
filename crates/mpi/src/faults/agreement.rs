//! An agreement that ranks may die in.
//!
//! All send their votes to the leader, the lowest member that has not gone, and it sends them the
//! decision. When a leader goes, each member sends the next its vote again, or the decision if it has
//! one. So the next decides anew only if no survivor has heard a decision.

use std::collections::HashMap;

use rankwire_engine::{Focus, Lane, Peer, Pending};

use super::Ledger;
use super::news::News;
use crate::Comm;
use crate::comm::Route;

#[derive(Clone, Copy)]
pub(super) struct Vote {
    /// One for each side of an inter-communicator.
    pub flags: [u32; 2],
    pub proposal: Route,
    /// How many of the job's deaths are known, and how many of the members' are acknowledged.
    pub deaths: u32,
    pub acknowledged: u32,
}

impl Vote {
    fn with(self, other: &Vote) -> Vote {
        Vote {
            flags: [0, 1].map(|side| self.flags[side] & other.flags[side]),
            proposal: self.proposal.max(other.proposal),
            deaths: self.deaths.max(other.deaths),
            acknowledged: self.acknowledged.min(other.acknowledged),
        }
    }
}

/// A vote or a decision, in that agreement of a communicator.
#[derive(Clone, Copy)]
pub(super) struct Ballot {
    pub route: Route,
    pub number: i32,
    pub vote: Vote,
}

/// It outlives the communicator, since another member may yet need the decision.
#[derive(Default)]
pub(super) struct Agreement {
    /// The members in rising order, and their lane. `None` until we have voted.
    electorate: Option<(Vec<Peer>, &'static Lane)>,
    votes: HashMap<(i32, Peer), Vote>,
    decision: Option<Ballot>,
}

impl Agreement {
    fn has_decided(&self, number: i32) -> bool {
        self.decision.is_some_and(|last| last.number.wrapping_sub(number) >= 0)
    }
}

impl Ledger {
    fn voters<'a>(&'a self, agreement: &'a Agreement) -> impl Iterator<Item = Peer> + 'a {
        let members = agreement.electorate.iter().flat_map(|(members, _)| members);
        members.copied().filter(|peer| !self.gone.contains(peer))
    }

    pub(super) fn agreements_led_by(&self, peer: Peer) -> Vec<Route> {
        let led = self.agreements.iter().filter(|(_, agreement)| self.voters(agreement).next() == Some(peer));
        led.map(|(&route, _)| route).collect()
    }

    pub(super) fn count(&mut self, from: Peer, Ballot { route, number, vote }: Ballot) {
        let agreement = self.agreements.entry(route).or_default();
        if !agreement.has_decided(number) {
            agreement.votes.insert((number, from), vote);
        }
    }

    pub(super) fn decide(&mut self, me: Peer, ballot: Ballot) {
        let agreement = self.agreements.entry(ballot.route).or_default();
        if !agreement.has_decided(ballot.number) {
            agreement.decision = Some(ballot);
            agreement.votes.retain(|&(number, _), _| number != ballot.number);
            if self.voters(&self.agreements[&ballot.route]).next() == Some(me) {
                self.pass_on_decision(me, ballot.route);
            }
        }
    }

    /// The leader tells all, and any other member the leader.
    pub(super) fn pass_on_decision(&self, me: Peer, route: Route) {
        let agreement = &self.agreements[&route];
        let (Some(decision), Some((_, lane))) = (agreement.decision, &agreement.electorate) else { return };
        let mut voters = self.voters(agreement);
        match voters.next() {
            Some(leader) if leader == me => self.tell(lane, voters, News::Decision(decision)),
            leader => self.tell(lane, leader.into_iter(), News::Decision(decision)),
        }
    }

    /// Takes our part as far as it goes now. If it is not over, the error is whom we wait for.
    fn advance(&mut self, comm: &Comm, ours: Ballot, told: &mut Option<Peer>) -> Result<Vote, Peer> {
        let (me, agreement) = (comm.runtime.me, &self.agreements[&ours.route]);
        if !agreement.has_decided(ours.number) {
            let leader = self.voters(agreement).next().unwrap_or(me);
            if leader != me {
                if told.replace(leader) != Some(leader) {
                    self.tell(comm.lane, [leader].into_iter(), News::Vote(ours));
                }
                return Err(leader);
            }
            let own = Vote { deaths: self.failed.len() as u32, ..ours.vote };
            let add = |all: Vote, peer| {
                agreement.votes.get(&(ours.number, peer)).map(|it| all.with(it)).ok_or(peer)
            };
            let vote = self.voters(agreement).skip(1).try_fold(own, add)?;
            self.decide(me, Ballot { vote, ..ours });
        }
        // The deaths that the decision counts on are on their way from the agent.
        let vote = self.agreements[&ours.route].decision.map(|decision| decision.vote);
        vote.filter(|vote| vote.deaths as usize <= self.failed.len()).ok_or(me)
    }
}

impl Comm {
    /// Returns the same vote on all members that survive. They must be of one job.
    pub(super) fn decide(&self, ours: Ballot) -> Vote {
        let (faults, engine) = (&self.runtime.faults, self.runtime.engine);
        faults.ledger().agreements.entry(ours.route).or_default().electorate.get_or_insert_with(|| {
            let mut members: Vec<Peer> = self.others().chain([self.runtime.me]).collect();
            members.sort_unstable();
            (members, self.lane)
        });
        let (mut told, mut reviewed, awaited) = (None, None, std::cell::Cell::new(self.runtime.me));
        let focus = || Focus::Other(Pending { peer: awaited.get(), is_send: false, label: None });
        let vote = self.lane.wait_on(focus, || {
            engine.attend();
            let reviews = Some(engine.reviews());
            let has_news = std::mem::replace(&mut reviewed, reviews) != reviews;
            has_news.then(|| {
                faults.ledger().advance(self, ours, &mut told).map_err(|peer| awaited.set(peer)).ok()
            })?
        });
        // The others must not have to wait for our next call.
        engine.flush();
        vote
    }

    /// Where no rank may die, nobody will need the decision again.
    pub(crate) fn forget_agreements(&self) {
        if self.has_agreed() && !self.runtime.engine.bulletin().survives_deaths() {
            self.runtime.faults.ledger().agreements.remove(&self.route);
        }
    }
}
