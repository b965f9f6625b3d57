//! The thread that reads and writes while the program computes.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex, Weak};
use std::thread::JoinHandle;

use rankwire_engine::{Engine, Lane};
use rankwire_settings::Progress;
use rankwire_sys::process::start_thread;

use super::lock;
use crate::checkpoint_gate;
use crate::request::until;

type Job = Box<dyn FnOnce() + Send>;

/// A process has at most one. It does its jobs in order, and ends when the last file that has used it lets go.
pub struct Worker {
    /// `None` only while it is being dropped.
    thread: Option<(Sender<Job>, JoinHandle<()>)>,
}

impl Worker {
    /// Starts it if need be. `None` if the settings or the system allow no thread.
    pub fn get(engine: &'static Engine) -> Option<Arc<Worker>> {
        static RUNNING: Mutex<Weak<Worker>> = Mutex::new(Weak::new());
        let mut running = lock(&RUNNING);
        let worker = running.upgrade().or_else(|| Worker::start(engine).map(Arc::new))?;
        *running = Arc::downgrade(&worker);
        Some(worker)
    }

    fn start(engine: &'static Engine) -> Option<Worker> {
        if engine.settings().progress == Progress::Polling {
            return None;
        }
        let (jobs, queue) = mpsc::channel::<Job>();
        let serve = move || engine.threads.as_own(|| queue.into_iter().for_each(|job| job()));
        let thread = start_thread("rankwire-files", serve);
        Some(Worker { thread: Some((jobs, thread.ok()?)) })
    }

    /// Queues the work now. It must call neither the engine nor the program. It is dropped before the future resolves.
    pub fn run<T: Send + 'static, W: FnOnce() -> T + Send + 'static>(
        &self,
        lane: &'static Lane,
        work: W,
    ) -> impl Future<Output = T> + Send + use<T, W> {
        let (engine, result) = (lane.engine(), Arc::new(Mutex::new(None)));
        let (hindrance, place) = (checkpoint_gate::hinder("is reading or writing a file"), result.clone());
        let job = move || {
            let value = work();
            *lock(&place) = Some(value);
            engine.wake_threads();
            drop(hindrance);
        };
        let (jobs, _) = self.thread.as_ref().expect("it is not being dropped");
        jobs.send(Box::new(job)).expect("the thread outlives its sender");
        async move {
            let mut question = engine.bulletin().question();
            until(|| {
                // A rank seems deadlocked if it takes no step between two of its agent's questions. Only this shows
                // a slow device, since the threads of a program that has promised to use one are not looked at.
                let latest = engine.bulletin().question();
                if std::mem::replace(&mut question, latest) != latest {
                    lane.note_step();
                }
                lock(&result).is_some()
            })
            .await;
            lock(&result).take().expect("it has been set")
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.thread.take() {
            drop(jobs);
            // A panic there has ended the process already.
            let _ = thread.join();
        }
    }
}
