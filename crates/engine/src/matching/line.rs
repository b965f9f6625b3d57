//! The newest receives, in the order of their posting.

use super::envelope::Envelope;
use crate::slab::Id;

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Place {
    pattern: Envelope,
    generation: u32,
    next: u32,
}

pub struct Line {
    /// By the receives' slab index. A pattern stays here after its receive has left the line.
    places: Vec<Place>,
    first: u32,
    /// It means nothing while the line is empty.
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
        let (place, index) = (Place { pattern, generation: id.generation(), next: NONE }, id.index());
        if !self.has_place_for(index) {
            self.grow(index, place);
        }
        let (places, before) = (&mut self.places[..], std::mem::replace(&mut self.last, index));
        places[index as usize] = place;
        match self.first {
            NONE => self.first = index,
            _ => places[before as usize].next = index,
        }
    }

    #[cold]
    fn grow(&mut self, index: u32, newcomer: Place) {
        self.places.resize((index as usize + 1).next_power_of_two(), newcomer);
    }

    #[inline(always)]
    pub fn first(&self) -> Option<(Id, Envelope)> {
        self.places
            .get(self.first as usize)
            .map(|place| (Id::new(self.first, place.generation), place.pattern))
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Id> {
        let place = self.places.get(self.first as usize)?;
        Some(Id::new(std::mem::replace(&mut self.first, place.next), place.generation))
    }

    pub fn admits(&self, message: &Envelope) -> bool {
        let place = |index: u32| self.places.get(index as usize);
        std::iter::successors(place(self.first), |it| place(it.next)).any(|it| it.pattern.admits(message))
    }

    pub fn pattern_of(&self, id: Id) -> Envelope {
        self.places[id.index() as usize].pattern
    }
}
