//! Waiting for the end of a round, and noticing what keeps it from ever ending.

use std::cell::Cell;
use std::task::Poll;

use rankwire_engine::{ANYONE, Peer, Round};

use super::{Node, Outcome, Stop};
use crate::Error;
use crate::faults::Cause;
use crate::signature::Signature;
use crate::status::{focus_on, pending_receive};

impl<'a, const BLOCKING: bool> Node<'a, BLOCKING> {
    #[inline(always)]
    pub(super) fn wait(&self, mut round: Round<'a>) -> Outcome<Round<'a>> {
        let lane = self.comm.lane;
        let mut is_complete = || round.is_complete();
        let is_over = match lane.is_oversubscribed() {
            true => is_complete() || lane.yield_for(&mut is_complete),
            false => {
                (0..self.joined.tuning.eager_looks).any(|_| is_complete()) || lane.spin_for(&mut is_complete)
            }
        };
        if is_over { Ok(round) } else { self.wait_long(round) }
    }

    /// It takes the round by value, so that its caller can keep it in registers.
    #[inline(never)]
    fn wait_long(&self, mut round: Round<'a>) -> Outcome<Round<'a>> {
        let (engine, awaited) = (self.comm.runtime.engine, Cell::new(None));
        let mut reviewed = engine.reviews();
        let focus = || focus_on(awaited.get().unwrap_or(ANYONE), self.seq.pattern());
        self.comm.lane.wait_on(focus, || {
            let is_review = std::mem::replace(&mut reviewed, engine.reviews()) != reviewed;
            let mut absentee = awaited.get();
            let end = self.look(&mut round, is_review, &mut absentee);
            awaited.set(absentee);
            end
        })?;
        Ok(round)
    }

    pub(super) async fn wait_in_background(&self, mut round: Round<'a>) -> Outcome<Round<'a>> {
        let (engine, lane) = (self.comm.runtime.engine, self.comm.lane);
        let (mut reviewed, mut absentee, mut _shown) = (engine.reviews(), None, None);
        // News of a fault may have come before the call.
        let mut is_due = self.comm.runtime.faults.has_any();
        std::future::poll_fn(|context| {
            let is_review = std::mem::replace(&mut reviewed, engine.reviews()) != reviewed;
            let is_review = std::mem::take(&mut is_due) || is_review;
            let end = self.look(&mut round, is_review, &mut absentee);
            if let Some(peer) = absentee.filter(|_| is_review) {
                _shown = Some(lane.show_wait(pending_receive(peer, self.seq.pattern())));
            }
            if end.is_none() {
                // Peers write to shared memory, and wake no task.
                context.waker().wake_by_ref();
            }
            end.map_or(Poll::Pending, Poll::Ready)
        })
        .await?;
        lane.note_step();
        Ok(round)
    }

    /// `None` while the round may yet end. A review also looks for obstacles, and notes an `absentee` for diagnoses.
    fn look(&self, round: &mut Round, is_review: bool, absentee: &mut Option<Peer>) -> Option<Outcome> {
        // These come first, since a member may see the round end, and then die or break off in the next.
        let memory = &self.joined.memory;
        let (is_broken, has_death) =
            (memory.is_broken(), is_review && !self.comm.runtime.faults.failed(self.comm).is_empty());
        if round.is_complete() {
            return Some(Ok(()));
        } else if !is_review && !is_broken {
            return None;
        }
        let first =
            round.absentees().next().map(|member| self.comm.group().peer(self.joined.rank_of(member)));
        if std::mem::replace(absentee, first) != first {
            // Some may be asleep in another call, and must get to see our post.
            memory.wake_members();
        }
        let obstacle = self.obstacle(has_death).inspect(|_| memory.break_off());
        obstacle.map(Stop::Failed).or(is_broken.then_some(Stop::Declined)).map(Err)
    }

    #[cold]
    fn obstacle(&self, has_death: bool) -> Option<Error> {
        let (comm, seq, ours) = (self.comm, self.seq, self.seq.signature);
        if let Some(status) = comm.fault_of(ANYONE, seq.envelope(0)) {
            return Some(comm.failure_of(seq, status));
        } else if has_death {
            return Some(comm.runtime.faults.abandon(comm, seq.context, seq.tag, Cause::Death));
        }
        // A member that sends this call's messages without that mark has seen the flags broken, as we will.
        let is_stray = |rank, theirs: Signature| {
            !ours.may_meet(theirs) || theirs.is_without_flags() && self.joined.has_rank(rank)
        };
        comm.find_stray(seq, is_stray).map(|(rank, theirs)| comm.disagree(seq, rank, theirs))
    }
}
