//! Withdrawing operations that have not matched.
//!
//! A send that has sent its RTS is retracted by a frame. Within a clique its [`Fate`] also tells at once whether it has
//! matched, so the sender need not wait for a receiver that is outside MPI.

use rankwire_job::fates::Fate;
use rankwire_transport::Peer;

use crate::frame::Frame;
use crate::matching::Envelope;
use crate::slab::Id;
use crate::state::{LaneState, MatchState, Message, Op, Stage};

impl MatchState {
    /// Of a send between us and that peer.
    fn fate_of(&self, peer: Peer, sender: Peer, send: Id) -> Option<Fate<'_>> {
        // A checkpoint has replaced the pages, so a sender cannot tell what has matched before it.
        let is_kept = self.links.is_near(peer) && !(self.has_moved && sender == self.me);
        is_kept.then(|| self.pages.of(sender).fates[self.lane].of(send.index(), send.generation()))?
    }

    /// Whether the peer's send still stands. If `takes`, it cannot be cancelled from now on.
    pub(super) fn stands(&self, peer: Peer, send: Id, takes: bool) -> bool {
        self.fate_of(peer, peer, send)
            .is_none_or(|fate| if takes { fate.try_match() } else { !fate.is_cancelled() })
    }

    /// Answers an RTS that is dropped since its send is cancelled.
    pub(super) fn confirm_retraction(&mut self, peer: Peer, send: Id, cost: usize) {
        self.owe(peer, cost);
        self.queue_control(peer, Frame::Retracted { send }, [0; 3]);
    }

    /// The oldest unexpected message that the pattern admits and that [`MatchState::stands`].
    #[inline(always)]
    pub(super) fn find_message(&mut self, pattern: &Envelope, takes: bool) -> Option<Id> {
        loop {
            let id = self.unexpected.find(pattern)?;
            let message = self.unexpected.get(id);
            let (peer, Some(send)) = (message.peer, message.rendezvous()) else { return Some(id) };
            if self.stands(peer, send, takes) {
                return Some(id);
            }
            let cost = self.remove_message(id).cost_of_rts();
            self.confirm_retraction(peer, send, cost);
        }
    }

    /// If the RTS has matched meanwhile, its sender learns so from our answer to that.
    pub(super) fn hear_retract(&mut self, peer: Peer, envelope: &Envelope, send: Id) {
        let is_it = |message: &Message| message.peer == peer && message.rendezvous() == Some(send);
        if let Some(message) = self.unexpected.find_where(envelope, is_it) {
            let cost = self.remove_message(message).cost_of_rts();
            self.confirm_retraction(peer, send, cost);
        }
    }

    /// Whether that send still waits for the peer's answer to its RTS.
    pub(super) fn awaits_answer(&mut self, peer: Peer, send: Id) -> bool {
        self.ops.get(send).is_some_and(|op| op.awaits_cts_from(peer))
    }

    /// Call it before a send's RTS leaves.
    #[inline]
    pub(super) fn open_fate(&self, peer: Peer, send: Id) {
        if self.has_cancelled {
            self.fate_of(peer, self.me, send).iter().for_each(Fate::open);
        }
    }
}

impl LaneState {
    pub fn cancel(&mut self, id: Id) {
        let Op { stage, peer, .. } = self.matching.ops[id];
        match stage {
            Stage::Posted | Stage::Held => {
                self.matching.posted.remove(id);
                self.matching.ops[id].outcome.fault = None;
                self.matching.finish_cancelled(id);
            }
            Stage::AwaitsCts { label, is_retracted: false } => {
                self.matching.ops[id].stage = Stage::AwaitsCts { label, is_retracted: true };
                if !self.matching.withdraw_parked(peer, id) {
                    self.matching.has_cancelled = true;
                    if self.matching.fate_of(peer, self.matching.me, id).is_some_and(|fate| fate.try_cancel())
                    {
                        self.matching.finish_cancelled(id);
                    }
                    self.send_control(peer, Frame::Retract { label }, [id.0, 0, 0]);
                }
                // Where we are the receiver too, programs count on having the answer at once.
                let is_open = |op: &mut Op| matches!(op.stage, Stage::AwaitsCts { .. });
                while peer == self.matching.me
                    && self.matching.ops.get(id).is_some_and(is_open)
                    && self.progress()
                {}
            }
            Stage::AwaitsCts { .. }
            | Stage::Sending
            | Stage::Receiving
            | Stage::Filling { .. }
            | Stage::Done => {}
        }
        self.settle();
    }
}
