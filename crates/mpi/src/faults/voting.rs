//! Runs a communicator's agreements over the engine's notices, in a call or in the background.

use std::future::poll_fn;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll};

use rankwire_engine::{Focus, Lane, Peer, Pending};

use super::agreement::{Agreement, Ends, Outbox};
use super::news::{Ballot, Vote};
use super::{Faults, Ledger};
use crate::comm_core::{CommCore, Route};

pub(super) struct Voting {
    agreement: Agreement,
    lane: &'static Lane,
    /// The number of the last agreement that has ended here.
    ended: i32,
}

impl Voting {
    /// Sends what the step has to say.
    fn step(&mut self, ends: &Ends, step: impl FnOnce(&mut Agreement, &Ends, &mut Outbox)) {
        let mut outbox = Outbox::new();
        step(&mut self.agreement, ends, &mut outbox);
        outbox.retain(|(peer, _)| !ends.gone.contains(peer));
        outbox.into_iter().for_each(|(peer, news)| self.lane.notify(peer, news.into()));
    }
}

impl Ledger {
    fn voting(&mut self, lane: &'static Lane, route: Route) -> (&mut Voting, &Ends) {
        let new = || Voting { agreement: Agreement::default(), lane, ended: 0 };
        (self.votings.entry(route).or_insert_with(new), &self.ends)
    }

    pub(super) fn hear_vote(&mut self, lane: &'static Lane, from: Peer, ballot: Ballot) {
        let (voting, ends) = self.voting(lane, ballot.route);
        voting.step(ends, |agreement, ends, outbox| agreement.hear_vote(from, ballot, ends, outbox));
    }

    pub(super) fn hear_decision(&mut self, lane: &'static Lane, from: Peer, ballot: Ballot) {
        let (voting, ends) = self.voting(lane, ballot.route);
        voting.step(ends, |agreement, ends, outbox| agreement.hear_decision(from, ballot, ends, outbox));
    }

    pub(super) fn mend_agreements(&mut self) {
        self.votings.values_mut().for_each(|voting| voting.step(&self.ends, Agreement::mend));
    }

    /// Takes our part as far as it goes now. If it is not over, the error is whom we wait for.
    fn advance(&mut self, comm: &CommCore, ours: Ballot) -> Result<Vote, Peer> {
        let (me, (voting, ends)) = (comm.me, self.voting(comm.lane, ours.route));
        if ours.number != voting.ended.wrapping_add(1) {
            return Err(me);
        }
        voting.agreement.enrol(me, || comm.others().chain([me]).collect());
        voting.step(ends, |agreement, ends, outbox| agreement.vote(ours, ends, outbox));
        // The deaths that the decision counts on are on their way from the agent.
        let vote =
            voting.agreement.decision(ours.number).filter(|vote| vote.deaths as usize <= ends.failed.len());
        let vote = vote.ok_or_else(|| voting.agreement.awaited(ends).unwrap_or(me))?;
        voting.ended = ours.number;
        Ok(vote)
    }
}

impl Faults {
    /// [`Faults::decide`] for a task. News wakes all tasks, and so does the end of the agreement before.
    pub async fn decide_in_background(&self, comm: &CommCore, ours: Ballot) -> Vote {
        let advance = |_: &mut Context| self.ledger().advance(comm, ours).map_or(Poll::Pending, Poll::Ready);
        let vote = poll_fn(advance).await;
        self.engine.call_for_review();
        vote
    }

    /// Returns the same vote on all members that survive. They must be of one job.
    pub fn decide(&self, comm: &CommCore, ours: Ballot) -> Vote {
        let engine = self.engine;
        let (mut reviewed, awaited) = (None, std::cell::Cell::new(self.me));
        let focus = || Focus::Other(Pending { peer: awaited.get(), is_send: false, label: None });
        let vote = comm.lane.wait_on(focus, || {
            engine.attend();
            let reviews = Some(engine.reviews());
            let has_news = std::mem::replace(&mut reviewed, reviews) != reviews;
            has_news.then(|| self.ledger().advance(comm, ours).map_err(|peer| awaited.set(peer)).ok())?
        });
        // The others must not have to wait for our next call.
        engine.flush();
        vote
    }

    /// Where no rank may die, nobody will need the decision again.
    pub fn forget_agreements(&self, comm: &CommCore) {
        if comm.health.agreements.load(Ordering::Relaxed) != 0 && !self.engine.bulletin().survives_deaths() {
            self.ledger().votings.remove(&comm.route);
        }
    }
}
