//! Closing and reopening the transports under a live engine.

use std::io;

use rankwire_sys::control::Control;
use rankwire_sys::lock::Guard;
use rankwire_transport::LANES;
use rankwire_transport::shm::{Endpoint, SavedBoards};

use crate::engine::Engine;
use crate::lane::State;

/// While this exists the engine sends nothing, and threads that call it wait.
///
/// All ranks must have paused before any closes, and all must have reopened before any resumes.
pub struct Paused {
    engine: &'static Engine,
    lanes: Vec<Guard<'static, State>>,
}

impl Engine {
    pub fn pause(&'static self) -> Paused {
        // A peer may have written to a lane that we have not opened yet.
        let lanes = (0..LANES).map(|number| self.lane(number).state.lock()).collect();
        self.wake_threads();
        Paused { engine: self, lanes }
    }
}

impl Paused {
    /// Takes in every frame that is on its way, and then lets go of all kernel objects.
    pub fn close(&mut self) -> io::Result<SavedBoards> {
        self.lanes.iter_mut().for_each(|lane| lane.drain());
        self.engine.segment.close()
    }

    /// Moves to fresh shared memory. Operations go on where they were once `self` is dropped.
    pub fn reopen(&mut self, control: Control, boards: SavedBoards) -> io::Result<()> {
        self.engine.segment.reopen(control, boards)?;
        for (number, lane) in self.lanes.iter_mut().enumerate() {
            lane.channels.shm = Endpoint::open(&self.engine.segment, number);
        }
        Ok(())
    }
}
