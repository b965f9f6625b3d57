//! Failing the operations that cannot complete: those with a dead peer, and those in a closed context.

use rankwire_transport::Peer;

use crate::frame::{Frame, Label, Notice};
use crate::matching::{ANY_SOURCE, ANY_TAG, Envelope};
use crate::outcome::{Fault, Outcome};
use crate::slab::Id;
use crate::state::{Credit, Faults, LaneState, MatchState, Op, Stage};

impl MatchState {
    #[inline(always)]
    pub fn is_dead(&self, peer: Peer) -> bool {
        self.faults.as_ref().is_some_and(|faults| faults.dead.contains(&peer))
    }

    /// What keeps an operation with that peer and envelope from completing.
    #[inline(always)]
    pub fn fault_of(&self, peer: Peer, envelope: &Envelope) -> Option<Fault> {
        let faults = self.faults.as_ref()?;
        let is_held = || envelope.source == ANY_SOURCE && faults.held.contains(&envelope.context);
        faults
            .closure_of(envelope)
            .or_else(|| faults.dead.contains(&peer).then_some(Fault::Lost))
            .or_else(|| is_held().then_some(Fault::Held))
    }

    /// How a receive would end, if no message were waiting for it.
    #[inline(always)]
    pub fn failure_of(&self, peer: Peer, pattern: &Envelope) -> Option<Outcome> {
        self.fault_of(peer, pattern).map(|fault| Outcome::failed(peer, fault))
    }

    pub(super) fn fail(&mut self, id: Id, fault: Fault) {
        let op = &mut self.ops[id];
        op.outcome =
            Outcome { source: op.outcome.source, tag: op.outcome.tag, ..Outcome::failed(op.peer, fault) };
        self.finish(id);
    }

    /// Fails a posted receive, holds it up, or lets it go on, as things now stand.
    #[cold]
    pub(super) fn reconsider(&mut self, receive: Id) {
        let fault = self.fault_of(self.ops[receive].peer, &self.posted.pattern_of(receive));
        let op = &mut self.ops[receive];
        match fault {
            None => op.stage = Stage::Posted,
            Some(Fault::Held) => {
                (op.stage, op.outcome) = (Stage::Held, Outcome::failed(op.peer, Fault::Held));
                self.endings += 1;
                self.wake_watcher(receive);
                self.page.doorbell.ring_under_lock();
            }
            Some(fault) => {
                self.posted.remove(receive);
                self.fail(receive, fault);
            }
        }
    }

    fn operations(&self, is_it: impl Fn(&Op) -> bool) -> Vec<Id> {
        self.ops.iter().filter_map(|(id, op)| is_it(op).then_some(id)).collect()
    }

    fn change(&mut self, change: impl FnOnce(&mut Faults)) {
        change(self.faults.get_or_insert_default());
        self.operations(Op::is_posted).into_iter().for_each(|receive| self.reconsider(receive));
    }

    /// Drops an unexpected message if no receive can take it any more. Its sender learns so if it waits.
    #[cold]
    pub(super) fn drop_if_closed(&mut self, message: Id) {
        let envelope = self.unexpected.get(message).label.envelope;
        let Some(fault) = self.faults.as_ref().and_then(|faults| faults.closure_of(&envelope)) else {
            return;
        };
        self.drop_message(message, fault);
    }

    /// All that the peer has sent must have been handled, and no network may hold a receive's buffer for it.
    pub(super) fn mark_failed(&mut self, peer: Peer) {
        self.change(|faults| _ = faults.dead.insert(peer));
        self.backlogged.retain(|&other| other != peer);
        self.matched.retain(|pull| pull.peer != peer);
        self.staged.retain(|(pull, _)| pull.peer != peer);
        self.exports.retain(|(pull, _)| pull.peer != peer);
        let (is_near, link) = (self.links.is_near(peer), self.links.to(peer));
        // With no credit, no send takes the inline path.
        (link.credit, link.assembly, link.parked, link.starvation) = (Credit(0), None, None, None);
        let streams = link.backlog.take().map(|backlog| backlog.streams).unwrap_or_default();
        streams.iter().for_each(|stream| self.fail(stream.send, Fault::Lost));
        // A network finishes the sends that it has been given.
        let is_ours = |op: &Op| {
            op.peer == peer && op.is_under_way() && (is_near || !matches!(op.stage, Stage::Sending))
        };
        self.operations(is_ours).into_iter().for_each(|id| self.fail(id, Fault::Lost));
        self.links.far.remove(&peer);
        self.show_work();
    }
}

impl LaneState {
    /// The peer is dead.
    pub fn mark_failed(&mut self, peer: Peer) {
        self.take_in_all();
        if let Some(place) = self.channels.clique.place_of(peer) {
            self.channels.shm.abandon(place);
        } else {
            self.channels.networks.iter_mut().for_each(|networks| networks.abandon(peer, &mut self.matching));
            self.attend_networks();
        }
        self.matching.mark_failed(peer);
    }

    /// Fails what is posted with that context and tag, and all later operations. `ANY_TAG` closes all tags.
    pub fn close(&mut self, context: u64, tag: i32, fault: Fault) {
        let matching = &mut self.matching;
        matching.change(|faults| _ = faults.closed.entry((context, tag)).or_insert(fault));
        matching.review_inline_path();
        let waiting: Vec<_> = matching.unexpected.unclaimed().map(|(id, _)| id).collect();
        waiting.into_iter().for_each(|message| matching.drop_if_closed(message));
        // Their receivers may not know of them, or may have forgotten the context by the time that they arrive.
        let is_closed =
            |label: Label| label.envelope.context == context && [ANY_TAG, label.envelope.tag].contains(&tag);
        let awaits_cts = |op: &Op| matches!(op.stage, Stage::AwaitsCts { label, .. } if is_closed(label));
        for send in matching.operations(awaits_cts) {
            if let Some(op) = self.matching.ops.get(send).filter(|op| awaits_cts(op)) {
                op.outcome = Outcome::failed(op.peer, fault);
                self.cancel(send);
            }
        }
        self.settle();
    }

    /// See [`crate::Engine::forget_contexts`].
    pub fn forget_contexts(&mut self, is_gone: &impl Fn(u64) -> bool, is_waste: &impl Fn(u64) -> bool) {
        let matching = &mut self.matching;
        let is_late = |context| is_waste(context) && is_gone(context);
        let late =
            matching.unexpected.unclaimed().filter(|(_, message)| is_late(message.label.envelope.context));
        for message in late.map(|(id, _)| id).collect::<Vec<_>>() {
            matching.drop_message(message, Fault::Revoked);
        }
        if let Some(faults) = &mut matching.faults {
            faults.closed.retain(|&(context, _), _| !is_gone(context));
            faults.held.retain(|&context| !is_gone(context));
            matching.review_inline_path();
        }
        matching.faults.take_if(|it| it.dead.is_empty() && it.closed.is_empty() && it.held.is_empty());
        self.settle();
    }

    /// Says whether the context's receives from any source are held up.
    pub fn hold(&mut self, context: u64, is_held: bool) {
        self.matching.change(|faults| {
            _ = if is_held { faults.held.insert(context) } else { faults.held.remove(&context) }
        });
    }

    pub fn notify(&mut self, peer: Peer, Notice { label, words }: Notice) {
        self.send_control(peer, Frame::Notice { label }, words);
        self.settle();
    }
}
