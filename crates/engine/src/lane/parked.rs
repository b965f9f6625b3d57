//! Sends that wait with their sender, because the receiver has no memory to spare for them.
//!
//! They leave in order as credit comes. A receiver that can give none says which messages it wants instead, so that
//! every receive still finds its send. `starved.rs` is its side of this.

use std::collections::VecDeque;

use rankwire_datatype::Buffer;
use rankwire_transport::Peer;
use rustc_hash::{FxHashMap, FxHashSet};

use super::backlog::Ordered;
use super::limits::Fare;
use super::{Books, Stage, State};
use crate::frame::{ANY_TAG, Envelope, Frame, Label, Shortfall, Turn, Want};
use crate::matching::{Unexpected, patterns_admitting};
use crate::slab::Id;

#[derive(Clone, Copy)]
struct Send {
    id: Id,
    label: Label,
    fare: Fare,
}

#[derive(Default)]
pub struct Parked {
    sends: Unexpected<Send>,
    /// Their entries in `sends`, the oldest first. Some may have left already.
    order: VecDeque<Id>,
    /// The same by their operations.
    entries: FxHashMap<Id, Id>,
    cost: usize,
    /// The link's credit. The link itself shows none meanwhile, so that no other send overtakes these.
    credit: usize,
    /// What we last told the peer that the oldest lacks.
    told: Option<usize>,
    /// The peer's wants that we have yet to look at, and those that no send has met so far.
    fresh_wants: VecDeque<Want>,
    unmet_wants: FxHashSet<Want>,
    /// The entry that has been offered out of turn. Nothing leaves until the peer has taken or declined it.
    on_trial: Option<Id>,
}

impl Parked {
    fn oldest(&mut self) -> Option<(Id, Send)> {
        while !self.sends.contains(*self.order.front()?) {
            self.order.pop_front();
        }
        Some((self.order[0], *self.sends.get(self.order[0])))
    }

    fn remove(&mut self, entry: Id) -> Send {
        let send = self.sends.remove(entry);
        self.entries.remove(&send.id);
        self.cost -= send.fare.cost;
        // Sends that leave out of turn would otherwise fill it, behind one that stays.
        if self.order.len() > 2 * self.sends.len() {
            self.order.retain(|&entry| self.sends.contains(entry));
        }
        send
    }

    /// Returns the place for new credit. The peer has forgotten that we lack any, and what it has asked for.
    pub fn expect_credit(&mut self) -> &mut usize {
        self.told = None;
        self.fresh_wants.clear();
        self.unmet_wants.clear();
        &mut self.credit
    }
}

impl Books {
    #[cold]
    pub(super) fn park(&mut self, peer: Peer, label: Label, buffer: &Buffer, fare: Fare, owner: u32) -> Id {
        let id = self.start_offer(peer, label, buffer, owner);
        let link = self.links.to(peer);
        let credit = std::mem::take(&mut link.credit);
        let parked = link.parked.get_or_insert_with(|| Box::new(Parked { credit, ..Parked::default() }));
        let entry = parked.sends.push(label.envelope, Send { id, label, fare });
        parked.order.push_back(entry);
        parked.entries.insert(id, entry);
        parked.cost += fare.cost;
        let wants = patterns_admitting(label.envelope)
            .flat_map(|pattern| [false, true].map(|is_probe| Want { pattern, is_probe }));
        parked.fresh_wants.extend(wants.filter(|want| parked.unmet_wants.remove(want)));
        self.credit_waits += 1;
        self.review_parked(peer);
        id
    }

    /// Has the next flush call [`State::unpark`].
    pub(super) fn review_parked(&mut self, peer: Peer) {
        if self.links.to(peer).parked.is_some() {
            self.backlog(peer);
        }
    }

    /// If nothing is parked any more, word of that is on its way to the peer.
    pub(super) fn hear_want(&mut self, peer: Peer, want: Want) {
        if let Some(parked) = &mut self.links.to(peer).parked {
            parked.fresh_wants.push_back(want);
        }
        self.review_parked(peer);
    }

    pub(super) fn hear_verdict(&mut self, peer: Peer, is_taken: bool) -> Option<()> {
        let parked = self.links.to(peer).parked.as_mut()?;
        let entry = parked.on_trial.take()?;
        let id = parked.sends.get(entry).id;
        if is_taken {
            parked.remove(entry);
        } else if matches!(self.ops.get(id)?.stage, Stage::Offered { is_retracted: true, .. }) {
            self.withdraw_parked(peer, id);
        }
        self.review_parked(peer);
        Some(())
    }

    /// Cancels a send if it is parked, at once or after its trial. Returns whether it is.
    pub(super) fn withdraw_parked(&mut self, peer: Peer, id: Id) -> bool {
        let Some(parked) = &mut self.links.to(peer).parked else { return false };
        let Some(&entry) = parked.entries.get(&id) else { return false };
        if parked.on_trial != Some(entry) {
            parked.remove(entry);
            self.finish_cancelled(id);
            self.review_parked(peer);
        }
        true
    }
}

impl State {
    /// Sends what the credit covers and what the peer wants, and tells it what we still lack.
    #[cold]
    pub(super) fn unpark(&mut self, peer: Peer) {
        let is_free = |parked: &mut Box<Parked>| parked.on_trial.is_none() && !self.books.is_paused;
        let Some(mut parked) = self.books.links.to(peer).parked.take_if(is_free) else { return };
        while let Some((entry, oldest)) = parked.oldest().filter(|_| parked.on_trial.is_none()) {
            if let Some(left) = parked.credit.checked_sub(oldest.fare.cost) {
                parked.credit = left;
                self.send_paid(peer, parked.remove(entry));
            } else if let Some(want) = parked.fresh_wants.pop_front() {
                self.meet_want(peer, &mut parked, want);
            } else {
                break;
            }
        }
        let next = parked.oldest().map_or(0, |(_, oldest)| oldest.fare.cost - parked.credit);
        if parked.told.replace(next) != Some(next) {
            let shortfall = Shortfall { next, all: parked.cost.saturating_sub(parked.credit) };
            self.send_control(peer, Frame::Blocked { shortfall }, [0; 3]);
        }
        match self.books.links.to(peer) {
            link if next == 0 => link.credit = parked.credit,
            link => link.parked = Some(parked),
        }
    }

    fn send_paid(&mut self, peer: Peer, Send { id, label, fare }: Send) {
        if !fare.is_eager {
            return self.send_offer(peer, label, id, Turn::Paid);
        }
        let op = &mut self.books.ops[id];
        op.stage = Stage::Sending;
        let len = op.buffer.len();
        self.books.links.count(peer, true, len);
        if self.books.links.is_near(peer) {
            self.books.backlog(peer).ordered.push_back(Ordered::Eager { send: id, label, sent: None });
        } else if self.hand_to_network(peer, label, id) {
            self.books.finish(id);
        }
    }

    fn meet_want(&mut self, peer: Peer, parked: &mut Parked, want: Want) {
        let Some(wanted) = parked.sends.find(&want.pattern) else {
            parked.unmet_wants.insert(want);
            return;
        };
        let Send { id, label, .. } = *parked.sends.get(wanted);
        // MPI keeps the order only among these.
        let any_tag = Envelope { tag: ANY_TAG, ..label.envelope };
        if !want.is_probe && parked.sends.find(&any_tag) != Some(wanted) {
            parked.on_trial = Some(wanted);
            self.send_offer(peer, label, id, Turn::Early);
        }
        while parked.on_trial.is_none()
            && parked.sends.contains(wanted)
            && let Some(first) = parked.sends.find(&any_tag)
        {
            let Send { id, label, .. } = parked.remove(first);
            self.send_offer(peer, label, id, Turn::Unpaid);
        }
        self.send_control(peer, Frame::Answered { want }, [0; 3]);
    }

    /// Offers all parked sends, whatever the receivers' caps. Returns false while a trial holds some back.
    pub fn offer_parked(&mut self) -> bool {
        let mut is_done = true;
        for peer in self.books.links.with_parked() {
            let mut parked = self.books.links.to(peer).parked.take().expect("listed peers have some");
            while let Some((entry, _)) = parked.oldest().filter(|_| parked.on_trial.is_none()) {
                let Send { id, label, .. } = parked.remove(entry);
                self.send_offer(peer, label, id, Turn::Unpaid);
            }
            is_done &= parked.on_trial.is_none();
            self.books.links.to(peer).parked = Some(parked);
            self.books.review_parked(peer);
        }
        self.settle();
        is_done
    }
}
