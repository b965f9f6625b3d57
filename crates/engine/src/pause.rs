//! Draining, closing and reopening the transports under a live engine.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rankwire_job::control::Control;
use rankwire_settings::Settings;
use rankwire_sys::lock::Loan;
use rankwire_transport::socket::Card;
use rankwire_transport::{LANES, Networks};

use crate::engine::Engine;
use crate::site::{Site, World};
use crate::state::LaneState;
use crate::sync::lock;

/// While this exists the engine starts nothing, and threads that call it wait.
///
/// All ranks must have drained before any stops draining, and must have stopped before any closes. What
/// the engine then holds is of no transport: receives, sends that wait for a CTS, and messages that have arrived whole.
pub struct Paused {
    engine: &'static Engine,
    lanes: Vec<Loan<'static, LaneState>>,
}

impl Engine {
    pub fn pause(&'static self) -> Paused {
        // A peer may have written to a lane that we have not opened yet.
        let lanes: [_; LANES] = std::array::from_fn(|number| self.lane(number));
        let mut lanes = Vec::from(lanes.map(|lane| lane.state.borrow()));
        for lane in &mut lanes {
            lane.matching.is_paused = true;
            lane.begin_cut();
        }
        self.wake_threads();
        Paused { engine: self, lanes }
    }
}

impl Paused {
    /// Takes the transfers that are under way a step further. Returns whether anything moved.
    pub fn progress(&mut self) -> bool {
        self.lanes.iter_mut().fold(false, |moved, lane| lane.progress() | moved)
    }

    /// Sends the markers that are due. Returns whether our channels are empty, as far as we know of them.
    pub fn drain(&mut self) -> bool {
        self.lanes.iter_mut().fold(true, |is_clear, lane| lane.advance_cut() & is_clear)
    }

    /// Lets go of all kernel objects.
    pub fn close(&mut self) -> io::Result<()> {
        self.engine.has_networks.store(false, Ordering::Relaxed);
        let watch = self.lanes[0].watch.take();
        // The threads that sleep on it have been woken.
        while watch.as_ref().is_some_and(|watch| Arc::strong_count(watch) > 1) {
            std::thread::yield_now();
        }
        drop(watch);
        self.lanes[0].channels.networks = None;
        lock(&self.engine.segment).close()
    }

    /// Moves to a fresh control file, perhaps among other ranks. Operations go on once `self` is dropped.
    pub fn reopen(&mut self, control: Control, world: World, settings: Settings) -> io::Result<()> {
        let engine = self.engine;
        // The job keeps its number, from which ranks derive contexts. Its old secret is in the image.
        let card = Card { secret: world.card.secret, ..engine.world.card };
        engine.directory.own.change_secret(card.secret);
        let (site, segment) = Site::join(control, World { card, ..world }, engine.me, settings)?;
        engine.site.set(site);
        let site = engine.site();
        for (number, lane) in self.lanes.iter_mut().enumerate() {
            let (channels, links) = site.open_lane(&segment, number, &engine.directory);
            lane.move_to(channels, links, site.page.clone(), site.bulletin.clone());
        }
        *lock(&engine.segment) = segment;
        // Notices may have come while we drained.
        engine.site().page.bring_news();
        Ok(())
    }

    /// See [`Engine::connect`].
    pub fn connect(&mut self, networks: Networks) -> io::Result<()> {
        self.engine.install(&mut self.lanes[0], networks)
    }
}
