//! The newest receives, in the order of their posting.

use crate::frame::Envelope;
use crate::slab::Id;

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Place {
    pattern: Envelope,
    id: Id,
    next: u32,
}

pub struct Line {
    /// By the receives' slab index. A pattern stays here after its receive has left the line.
    places: Vec<Place>,
    first: u32,
    last: u32,
}

impl Default for Line {
    fn default() -> Line {
        Line { places: Vec::new(), first: NONE, last: NONE }
    }
}

impl Line {
    #[inline(always)]
    pub fn has_place_for(&self, index: u32) -> bool {
        (index as usize) < self.places.len()
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Envelope, id: Id) {
        let (place, index) = (Place { pattern, id, next: NONE }, id.index());
        if !self.has_place_for(index) {
            self.grow(place);
        }
        self.places[index as usize] = place;
        match self.places.get_mut(std::mem::replace(&mut self.last, index) as usize) {
            Some(before) => before.next = index,
            None => self.first = index,
        }
    }

    #[cold]
    fn grow(&mut self, newcomer: Place) {
        self.places.resize((newcomer.id.index() as usize + 1).next_power_of_two(), newcomer);
    }

    #[inline(always)]
    pub fn first(&self) -> Option<(Id, Envelope)> {
        self.places.get(self.first as usize).map(|place| (place.id, place.pattern))
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Id> {
        let place = self.places.get(self.first as usize)?;
        self.first = place.next;
        if place.next == NONE {
            self.last = NONE;
        }
        Some(place.id)
    }

    pub fn pattern_of(&self, id: Id) -> Envelope {
        self.places[id.index() as usize].pattern
    }
}
