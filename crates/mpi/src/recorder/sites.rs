//! Call sites: a function, and the place from which the program calls it. The agent puts them into words.

use std::cell::RefCell;
use std::rc::Rc;

use rankwire_job::logbook::{self, Logbook, Origin};
use rankwire_sys::process::{KnownStacks, Maps};
use rankwire_sys::python;
use rustc_hash::FxHashMap;

use crate::place::{Place, in_mapped_files};

/// The recorder's and the bindings' own take up to seven. Then come the program's function and its caller.
const FRAMES: usize = 9;
/// Further places share a site for each function.
const MAX_PLACES: usize = logbook::SITES - 1024;

#[derive(Default)]
pub struct Sites {
    /// By the function's row.
    numbers: FxHashMap<(u16, Option<Place>), Option<u16>>,
    maps: Option<Maps>,
}

/// The site of this thread's present call of the function with that row. `look_up` is for a place that may be new.
#[inline(always)]
pub fn here(function: u16, look_up: &dyn Fn(Place) -> Option<u16>) -> Option<u16> {
    thread_local!(static KNOWN: Rc<RefCell<KnownStacks<Option<u16>>>> = Rc::default());
    if let Some(line) = python::line() {
        return look_up(Place::Script(line.into()));
    }
    // A program may call MPI while its thread ends, or from a signal handler. Within `try_with`, closures would use up frames.
    let known = KNOWN.try_with(Rc::clone).ok()?;
    let mut known = known.try_borrow_mut().ok()?;
    known.find(function.into(), FRAMES, &mut |addresses| look_up(Place::Stack(addresses.into())))
}

impl Sites {
    pub fn number(&mut self, book: &mut Logbook, function: u16, place: Place) -> Option<u16> {
        let mut key = (function, Some(place));
        if self.numbers.len() >= MAX_PLACES && !self.numbers.contains_key(&key) {
            key.1 = None;
        }
        let add = |(_, place): &(u16, Option<Place>)| {
            let origin = match place {
                Some(Place::Stack(addresses)) => {
                    // Reading them takes long, so only a library that is new to us is a reason to.
                    self.maps.take_if(|maps| {
                        !addresses.iter().all(|&it| maps.find(it).is_some_and(|it| it.is_executable))
                    });
                    Origin::Stack(in_mapped_files(self.maps.get_or_insert_with(Maps::read), addresses))
                }
                script => script.as_ref().and_then(Place::words).map_or(Origin::Unknown, Origin::Words),
            };
            book.add_site(function, &origin)
        };
        *self.numbers.entry(key).or_insert_with_key(add)
    }
}
