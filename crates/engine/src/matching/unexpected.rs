//! Messages that wait for a receive.

use std::num::NonZero;

use super::chains::Chains;
use super::envelope::{EXACT, Envelope, SHAPES, blurred, shape_of};
use crate::slab::{Id, Slab};

struct Arrival<T> {
    envelope: Envelope,
    /// `None` once a receive or a matched probe has claimed it.
    age: Option<NonZero<u64>>,
    message: T,
}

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

    /// Keeps a message that no search finds.
    pub fn push_claimed(&mut self, envelope: Envelope, message: T) -> Id {
        self.arrivals.insert(Arrival { envelope, age: None, message })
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

    pub fn claimed(&self) -> impl Iterator<Item = &T> {
        self.arrivals.iter().filter(|(_, arrival)| arrival.age.is_none()).map(|(_, it)| &it.message)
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
