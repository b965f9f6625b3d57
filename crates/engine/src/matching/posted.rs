//! Receives that wait for a message.

use rankwire_tuning::fixed::LONGEST_WALK;

use super::chains::Chains;
use super::envelope::{ANY_TAG, Envelope, SHAPES, blurred, shape_of};
use super::line::Line;
use super::summary::Summary;
use crate::slab::Id;

/// Most messages are for the oldest, so a receive is hashed only
/// once a message has passed it by.
#[derive(Default)]
pub struct Posted {
    len: usize,
    line: Line,
    /// All of these are older than those in the line.
    chains: Chains,
    by_shape: [u32; SHAPES],
    summary: Summary,
    hashed_so_far: u64,
}

impl Posted {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether a receive with that slab index needs no new memory.
    #[inline(always)]
    pub fn has_place_for(&self, index: u32) -> bool {
        self.line.has_place_for(index)
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Envelope, receive: Id) {
        self.line.push(pattern, receive);
        self.len += 1;
    }

    pub fn remove(&mut self, receive: Id) {
        self.hash_all();
        self.unhash(receive);
        self.len -= 1;
    }

    pub fn all(&mut self) -> Vec<(Id, Envelope)> {
        self.hash_all();
        self.chains.all().collect()
    }

    /// Whether a receive has just that pattern.
    pub fn has(&mut self, pattern: &Envelope) -> bool {
        self.hash_all();
        self.chains.find(pattern, |_| true).is_some()
    }

    /// [`Posted::take`], unless that receive is for any tag.
    pub fn take_by_tag(&mut self, message: &Envelope) -> Option<Id> {
        self.hash_all();
        let receive = self.oldest_of_any_shape(message).filter(|&id| self.pattern_of(id).tag != ANY_TAG)?;
        self.remove(receive);
        Some(receive)
    }

    fn hash_all(&mut self) {
        while let Some(first) = self.line.pop() {
            self.hash(first);
        }
    }

    pub fn pattern_of(&self, receive: Id) -> Envelope {
        self.line.pattern_of(receive)
    }

    /// Removes the oldest receive that admits the message.
    #[inline(always)]
    pub fn take(&mut self, message: &Envelope) -> Option<Id> {
        if let Some((receive, pattern)) = self.first_in_line()
            && self.chains.is_empty()
            && pattern.admits(message)
        {
            self.remove_first();
            return Some(receive);
        }
        self.search(*message).inspect(|_| self.len -= 1)
    }

    /// The oldest receive that no message has passed by. Only those that have been can have an earlier right.
    #[inline(always)]
    pub fn first_in_line(&self) -> Option<(Id, Envelope)> {
        self.line.first()
    }

    /// Removes what [`Posted::first_in_line`] has returned.
    #[inline(always)]
    pub fn remove_first(&mut self) {
        self.len -= usize::from(self.line.pop().is_some());
    }

    /// How many receives a message has passed by.
    #[inline(always)]
    pub fn passed_by(&self) -> usize {
        self.chains.len()
    }

    /// Whether one of those could admit the message. It may say so needlessly.
    #[inline(always)]
    pub fn passed_by_may_admit(&self, message: &Envelope) -> bool {
        self.summary.may_admit(message)
    }

    /// The same for all receives.
    #[inline(always)]
    pub fn may_admit(&self, message: &Envelope) -> bool {
        self.len != self.passed_by() || self.passed_by_may_admit(message)
    }

    /// Whether [`Posted::take`] would find a receive.
    #[inline(never)]
    pub fn admits(&mut self, message: Envelope) -> bool {
        if self.len - self.passed_by() > LONGEST_WALK {
            self.hash_all();
        }
        self.line.admits(&message) || self.oldest_of_any_shape(&message).is_some()
    }

    #[inline(never)]
    fn search(&mut self, message: Envelope) -> Option<Id> {
        let hashed = match self.by_shape {
            [0, 0, 0, 0] => None,
            [_, 0, 0, 0] => self.chains.find(&message, |_| true).map(|link| link.id),
            _ => self.oldest_of_any_shape(&message),
        };
        if let Some(receive) = hashed {
            self.unhash(receive);
            return hashed;
        }
        loop {
            let first = self.line.pop()?;
            if self.pattern_of(first).admits(&message) {
                return Some(first);
            }
            self.hash(first);
        }
    }

    #[inline(always)]
    fn hash(&mut self, receive: Id) {
        let pattern = self.pattern_of(receive);
        self.by_shape[shape_of(&pattern)] += 1;
        self.summary.count(&pattern, 1);
        self.hashed_so_far += 1;
        self.chains.push(pattern, receive, self.hashed_so_far);
    }

    #[inline(always)]
    fn unhash(&mut self, receive: Id) {
        let pattern = self.chains.remove(receive);
        self.by_shape[shape_of(&pattern)] -= 1;
        self.summary.count(&pattern, -1);
    }

    fn oldest_of_any_shape(&self, message: &Envelope) -> Option<Id> {
        let in_use = (0..SHAPES).filter(|&shape| self.by_shape[shape] > 0);
        let candidates = in_use.filter_map(|shape| self.chains.find(&blurred(message, shape), |_| true));
        candidates.min_by_key(|link| link.age).map(|link| link.id)
    }
}
