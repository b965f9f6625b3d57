//! Draining, closing and reopening the transports under a live engine.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rankwire_job::answer::Threads;
use rankwire_job::control::Control;
use rankwire_settings::Settings;
use rankwire_sys::lock::Guard;
use rankwire_sys::mutex::lock;
use rankwire_sys::process;
use rankwire_transport::socket::Card;
use rankwire_transport::{LANES, Networks};

use crate::engine::Engine;
use crate::site::{Site, World};
use crate::state::LaneState;
use crate::tasks::Tasks;

/// While this exists the engine starts nothing, and threads that call it wait.
///
/// All ranks must have drained before any stops draining, and must have stopped before any closes. What
/// the engine then holds is of no transport: receives, sends that wait for a CTS, and messages that have arrived whole.
pub struct Paused {
    engine: &'static Engine,
    lanes: Vec<Guard<'static, LaneState>>,
}

impl Engine {
    /// The caller should be a guest at the locks, or they lose their bias.
    pub fn pause(&'static self) -> Paused {
        // A peer may have written to a lane that we have not opened yet.
        let lanes: [_; LANES] = std::array::from_fn(|number| self.lane(number));
        let mut lanes = Vec::from(lanes.map(|lane| lane.state.lock()));
        for lane in &mut lanes {
            lane.matching.is_paused = true;
            lane.begin_cut();
        }
        self.wake_threads();
        self.site().page.presence.bell.ring();
        Paused { engine: self, lanes }
    }
}

impl Engine {
    /// Runs `act` unless something else might write to this process's memory meanwhile: another thread, a signal handler,
    /// a task, or a peer or an adapter with data for a receive.
    pub fn while_nothing_moves<R>(&self, act: impl FnOnce() -> R) -> Option<R> {
        let lanes: Vec<_> = self.open_lanes().map(|lane| (lane.state.lock(), &lane.tasks)).collect();
        let is_still = |(state, tasks): &(Guard<LaneState>, &Tasks)| {
            !tasks.are_any() && !state.matching.ops.iter().any(|(_, op)| op.has_data_moving())
        };
        let is_alone = || matches!(self.threads.besides(&[process::this_thread()]), Threads::Asleep(_));
        process::without_signals(|| (lanes.iter().all(is_still) && is_alone()).then(act))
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
        self.engine.helper.set_has_networks(false);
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
            lane.move_to(channels, links, site.home());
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
