//! Hashed matching that keeps MPI's order, with wildcards too.
//!
//! A receive has one of four shapes: exact, any source, any tag, or both. A message is looked up
//! under each shape that is in use, so no operation walks a queue.

mod chains;
mod line;
#[cfg(test)]
mod tests;

use std::num::NonZero;

use chains::Chains;
use line::Line;

use crate::frame::{ANY_SOURCE, ANY_TAG, Envelope};
use crate::slab::{Id, Slab};

const EXACT: usize = 0;
const SHAPES: usize = 4;

#[inline(always)]
fn shape_of(pattern: &Envelope) -> usize {
    usize::from(pattern.source == ANY_SOURCE) | usize::from(pattern.tag == ANY_TAG) << 1
}

/// The one pattern of that shape that admits the message.
#[inline(always)]
fn blurred(message: &Envelope, shape: usize) -> Envelope {
    Envelope {
        context: message.context,
        source: if shape & 1 != 0 { ANY_SOURCE } else { message.source },
        tag: if shape & 2 != 0 { ANY_TAG } else { message.tag },
    }
}

pub fn patterns_admitting(message: Envelope) -> impl Iterator<Item = Envelope> {
    (0..SHAPES).map(move |shape| blurred(&message, shape))
}

/// Receives that wait for a message. Most messages are for the oldest, so a receive is hashed only
/// once a message has passed it by.
#[derive(Default)]
pub struct Posted {
    len: usize,
    line: Line,
    /// All of these are older than those in the line.
    chains: Chains,
    by_shape: [u32; SHAPES],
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
        if let Some((receive, _)) = self.oldest().filter(|(_, pattern)| pattern.admits(message)) {
            self.remove_oldest();
            return Some(receive);
        }
        self.search(*message).inspect(|_| self.len -= 1)
    }

    /// The receive that has the first right to any message, unless one has been passed by.
    #[inline(always)]
    pub fn oldest(&self) -> Option<(Id, Envelope)> {
        self.line.first().filter(|_| self.chains.is_empty())
    }

    /// The same, for a caller that has had one of it and has passed none by since.
    #[inline(always)]
    pub fn first_in_line(&self) -> Option<(Id, Envelope)> {
        self.line.first()
    }

    /// Removes what [`Posted::oldest`] has returned.
    #[inline(always)]
    pub fn remove_oldest(&mut self) {
        self.len -= usize::from(self.line.pop().is_some());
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
        self.hashed_so_far += 1;
        self.chains.push(pattern, receive, self.hashed_so_far);
    }

    #[inline(always)]
    fn unhash(&mut self, receive: Id) {
        self.by_shape[shape_of(&self.chains.remove(receive))] -= 1;
    }

    fn oldest_of_any_shape(&self, message: &Envelope) -> Option<Id> {
        let in_use = (0..SHAPES).filter(|&shape| self.by_shape[shape] > 0);
        let candidates = in_use.filter_map(|shape| self.chains.find(&blurred(message, shape), |_| true));
        candidates.min_by_key(|link| link.age).map(|link| link.id)
    }
}

struct Arrival<T> {
    envelope: Envelope,
    /// `None` once a receive or a matched probe has claimed it.
    age: Option<NonZero<u64>>,
    message: T,
}

/// Messages that wait for a receive.
pub struct Unexpected<T> {
    arrivals: Slab<Arrival<T>>,
    by_shape: [Chains; SHAPES],
    /// A wildcard shape is indexed from the first time that a receive uses it.
    indexed: [bool; SHAPES],
    arrived_so_far: u64,
}

impl<T> Default for Unexpected<T> {
    fn default() -> Self {
        let indexed = std::array::from_fn(|shape| shape == EXACT);
        Unexpected { arrivals: Slab::default(), by_shape: Default::default(), indexed, arrived_so_far: 0 }
    }
}

impl<T> Unexpected<T> {
    pub fn len(&self) -> usize {
        self.by_shape[EXACT].len()
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.by_shape[EXACT].is_empty()
    }

    pub fn push(&mut self, envelope: Envelope, message: T) -> Id {
        self.arrived_so_far += 1;
        let id = self.arrivals.insert(Arrival { envelope, age: NonZero::new(self.arrived_so_far), message });
        for shape in (0..SHAPES).filter(|&shape| self.indexed[shape]) {
            self.by_shape[shape].push(blurred(&envelope, shape), id, self.arrived_so_far);
        }
        id
    }

    /// The oldest message that the pattern admits.
    #[inline(always)]
    pub fn find(&mut self, pattern: &Envelope) -> Option<Id> {
        if self.is_empty() { None } else { self.find_where(pattern, |_| true) }
    }

    pub fn find_where(&mut self, pattern: &Envelope, wanted: impl Fn(&T) -> bool) -> Option<Id> {
        let shape = shape_of(pattern);
        if !self.indexed[shape] {
            self.index(shape);
        }
        Some(self.by_shape[shape].find(pattern, |id| wanted(&self.arrivals[id].message))?.id)
    }

    #[cold]
    fn index(&mut self, shape: usize) {
        let mut waiting: Vec<_> =
            self.arrivals.iter().filter_map(|(id, arrival)| Some((arrival.age?.get(), id))).collect();
        waiting.sort_unstable_by_key(|&(age, _)| age);
        for (age, id) in waiting {
            self.by_shape[shape].push(blurred(&self.arrivals[id].envelope, shape), id, age);
        }
        self.indexed[shape] = true;
    }

    pub fn unclaimed(&self) -> impl Iterator<Item = (Id, &T)> {
        self.arrivals.iter().filter_map(|(id, arrival)| arrival.age.map(|_| (id, &arrival.message)))
    }

    /// The unclaimed ones, the oldest first.
    pub fn in_order(&self) -> impl Iterator<Item = &T> {
        let mut waiting: Vec<_> =
            self.arrivals.iter().filter_map(|(_, it)| Some((it.age?, &it.message))).collect();
        waiting.sort_unstable_by_key(|&(age, _)| age);
        waiting.into_iter().map(|(_, message)| message)
    }

    pub fn has_claims(&self) -> bool {
        self.arrivals.iter().any(|(_, arrival)| arrival.age.is_none())
    }

    /// Hides a message from further searches, but keeps it.
    pub fn claim(&mut self, id: Id) {
        if self.arrivals[id].age.take().is_some() {
            for shape in (0..SHAPES).filter(|&shape| self.indexed[shape]) {
                self.by_shape[shape].remove(id);
            }
        }
    }

    pub fn remove(&mut self, id: Id) -> T {
        self.claim(id);
        self.arrivals.remove(id).message
    }

    pub fn contains(&mut self, id: Id) -> bool {
        self.arrivals.get(id).is_some()
    }

    pub fn get(&mut self, id: Id) -> &mut T {
        &mut self.arrivals[id].message
    }
}
