//! The sends to one peer that wait for credit. `protocol/parked.rs` says when they leave.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::credit::Credit;
use super::limits::Fare;
use crate::frame::{Label, Want};
use crate::matching::Unexpected;
use crate::slab::Id;

#[derive(Clone, Copy)]
pub struct Send {
    pub id: Id,
    pub label: Label,
    pub fare: Fare,
}

#[derive(Default)]
pub struct Parked {
    pub sends: Unexpected<Send>,
    /// Their entries in `sends`, the oldest first. Some may have left already.
    pub order: VecDeque<Id>,
    /// The same by their operations.
    pub entries: FxHashMap<Id, Id>,
    pub cost: usize,
    /// The link's credit. The link itself shows none meanwhile, so that no other send overtakes these.
    pub credit: Credit,
    /// What we last told the peer that the oldest lacks.
    pub told: Option<usize>,
    /// The peer's wants that we have yet to look at, and those that no send has met so far.
    pub fresh_wants: VecDeque<Want>,
    pub unmet_wants: FxHashSet<Want>,
    /// The entry that has sent its RTS out of turn. Nothing leaves until the peer has taken or declined it.
    pub on_trial: Option<Id>,
}

impl Parked {
    pub fn oldest(&mut self) -> Option<(Id, Send)> {
        while !self.sends.contains(*self.order.front()?) {
            self.order.pop_front();
        }
        Some((self.order[0], *self.sends.get(self.order[0])))
    }

    pub fn remove(&mut self, entry: Id) -> Send {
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
    pub fn expect_credit(&mut self) -> &mut Credit {
        self.told = None;
        self.fresh_wants.clear();
        self.unmet_wants.clear();
        &mut self.credit
    }
}
