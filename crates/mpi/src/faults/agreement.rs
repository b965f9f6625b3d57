//! An agreement that ranks may die in.
//!
//! All send their votes to the leader, the lowest member that has not gone, and it sends them the
//! decision. When a leader goes, each member sends the next its vote again, or the decision if it has
//! one. So the next decides anew only if no survivor has heard a decision.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use rankwire_engine::{Focus, Lane, Peer, Pending};

use super::news::{Ballot, News, Vote};
use super::{Faults, Ledger};
use crate::comm_core::{CommCore, Route};

/// It outlives the communicator, since another member may yet need the decision.
#[derive(Default)]
pub(super) struct Agreement {
    /// The members in rising order, and their lane. `None` until we have voted.
    electorate: Option<(Vec<Peer>, &'static Lane)>,
    votes: HashMap<(i32, Peer), Vote>,
    decision: Option<Ballot>,
    /// The number of the last one that has ended here. Only the last decision is kept, so they take turns.
    ended: i32,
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
    fn advance(&mut self, comm: &CommCore, ours: Ballot, told: &mut Option<Peer>) -> Result<Vote, Peer> {
        let (me, agreement) = (comm.me, &self.agreements[&ours.route]);
        if ours.number != agreement.ended.wrapping_add(1) {
            return Err(me);
        }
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
        let agreement = self.agreements.entry(ours.route).or_default();
        let vote = agreement.decision.map(|decision| decision.vote);
        let vote = vote.filter(|vote| vote.deaths as usize <= self.failed.len()).ok_or(me)?;
        agreement.ended = ours.number;
        Ok(vote)
    }
}

impl Faults {
    fn enrol(&self, comm: &CommCore, route: Route) {
        self.ledger().agreements.entry(route).or_default().electorate.get_or_insert_with(|| {
            let mut members: Vec<Peer> = comm.others().chain([self.me]).collect();
            members.sort_unstable();
            (members, comm.lane)
        });
    }

    /// [`Faults::decide`] for a task. News wakes all tasks, and so does the end of the agreement before.
    pub async fn decide_in_background(&self, comm: &CommCore, ours: Ballot) -> Vote {
        self.enrol(comm, ours.route);
        let mut told = None;
        let advance =
            |_: &mut Context| self.ledger().advance(comm, ours, &mut told).map_or(Poll::Pending, Poll::Ready);
        let vote = poll_fn(advance).await;
        self.engine.call_for_review();
        vote
    }

    /// Returns the same vote on all members that survive. They must be of one job.
    pub fn decide(&self, comm: &CommCore, ours: Ballot) -> Vote {
        let engine = self.engine;
        self.enrol(comm, ours.route);
        let (mut told, mut reviewed, awaited) = (None, None, std::cell::Cell::new(self.me));
        let focus = || Focus::Other(Pending { peer: awaited.get(), is_send: false, label: None });
        let vote = comm.lane.wait_on(focus, || {
            engine.attend();
            let reviews = Some(engine.reviews());
            let has_news = std::mem::replace(&mut reviewed, reviews) != reviews;
            has_news.then(|| {
                self.ledger().advance(comm, ours, &mut told).map_err(|peer| awaited.set(peer)).ok()
            })?
        });
        // The others must not have to wait for our next call.
        engine.flush();
        vote
    }

    /// Where no rank may die, nobody will need the decision again.
    pub fn forget_agreements(&self, comm: &CommCore) {
        if comm.health.agreements.load(Ordering::Relaxed) != 0 && !self.engine.bulletin().survives_deaths() {
            self.ledger().agreements.remove(&comm.route);
        }
    }
}
