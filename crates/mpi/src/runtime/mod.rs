//! This process's part in a job: start-up, the end, and what communicators share.

mod launcher;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rankwire_engine::{Engine, Peer};
use rankwire_pmi::Client;
use rankwire_settings::Settings;
use rankwire_sys::control::Control;
use rankwire_sys::host;

use crate::coll::Barrier;
use crate::comm::Route;
use crate::p2p::SendBuffer;
use crate::{Comm, Group, Result, error};

pub struct Runtime {
    pub engine: &'static Engine,
    /// This process, as a member of groups.
    pub me: Peer,
    /// The process's buffer for buffered sends.
    pub send_buffer: SendBuffer,
    size: usize,
    launcher: Mutex<Option<Client>>,
    threaded: AtomicBool,
    next_route: AtomicU64,
}

impl Runtime {
    /// Joins the job that a launcher has started, or else makes a world of one.
    pub fn start() -> Result<&'static Runtime> {
        let settings = Settings::from_env().map_err(|cause| error!(Arg, "{cause}"))?;
        let (launcher, control) = launcher::connect()?;
        let runtime = Runtime::attach(control, launcher.as_ref().map_or(0, Client::rank), settings)?;
        *runtime.launcher() = launcher;
        Ok(runtime)
    }

    /// Joins the ranks that share `control`, with no launcher.
    pub fn attach(control: Control, me: Peer, settings: Settings) -> Result<&'static Runtime> {
        let size = control.pages().len();
        let engine = Engine::start(control, me, settings);
        Ok(Box::leak(Box::new(Runtime {
            engine: engine.map_err(|cause| error!(Other, "cannot set up shared memory: {cause}"))?,
            me,
            send_buffer: SendBuffer::default(),
            size,
            launcher: Mutex::default(),
            threaded: AtomicBool::new(false),
            next_route: AtomicU64::new(host::random()),
        })))
    }

    fn launcher(&self) -> MutexGuard<'_, Option<Client>> {
        self.launcher.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Spreads the communicators that are made from now on over the lanes.
    pub fn expect_threads(&self) {
        self.threaded.store(true, Ordering::Relaxed);
    }

    pub(crate) fn propose_route(&self) -> Route {
        Route::numbered(
            self.next_route.fetch_add(1, Ordering::Relaxed),
            self.threaded.load(Ordering::Relaxed),
        )
    }

    pub fn world_group(&self) -> Group {
        Group::range(0, self.size)
    }

    /// Call it once: a second world would share the first one's messages.
    pub fn make_world(&'static self) -> Arc<Comm> {
        Comm::new(self, Route::WORLD, self.world_group(), None, None)
    }

    /// A new communicator of this process alone.
    pub fn make_self(&'static self) -> Arc<Comm> {
        Comm::new(self, self.propose_route(), Group::range(self.me, 1), None, None)
    }

    /// Which section of the launcher's command line started this rank.
    pub fn appnum(&self) -> Option<i32> {
        self.launcher().as_mut()?.appnum().ok().filter(|&number| number >= 0)
    }

    pub fn universe_size(&self) -> Option<i32> {
        self.launcher().as_mut()?.universe_size().ok().filter(|&size| size > 0)
    }

    /// Returns once every rank has called it; until then we answer peers, who may cancel or fetch.
    pub fn finalize(&self, world: &Comm) -> Result {
        world.run(&Barrier)?;
        match self.launcher().take() {
            Some(mut launcher) => launcher.finalize().map_err(|cause| error!(Other, "{cause}")),
            None => Ok(()),
        }
    }

    /// Ends the whole job.
    pub fn abort(&self, code: i32) -> ! {
        host::flush_c_output();
        if let Some(launcher) = &mut *self.launcher() {
            // If the launcher is gone, so is the job.
            let _ = launcher.abort(code);
        }
        exit_with(code)
    }
}

/// Ends this process at once. A code that is not zero never becomes a status of zero.
pub fn exit_with(code: i32) -> ! {
    host::flush_c_output();
    host::exit_now(if code != 0 && code % 256 == 0 { 1 } else { code })
}
