//! A thread that makes progress while the program is outside MPI.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;

use rankwire_engine::Engine;
use rankwire_sys::process::start_thread;

use crate::{Result, error};

/// It runs until this is dropped.
pub struct ProgressThread {
    engine: &'static Engine,
    is_done: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl ProgressThread {
    pub fn start(engine: &'static Engine) -> Result<ProgressThread> {
        let is_done = Arc::new(AtomicBool::new(false));
        let seen = is_done.clone();
        let serve =
            move || engine.threads.as_own(|| engine.lane(0).serve_until(|| seen.load(Ordering::Relaxed)));
        let thread = start_thread("rankwire", serve)
            .map_err(|cause| error!(Other, "cannot start the progress thread: {cause}"))?;
        Ok(ProgressThread { engine, is_done, thread: Some(thread) })
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        self.is_done.store(true, Ordering::Relaxed);
        self.engine.wake_threads();
        // A panic there has ended the process already.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
