//! Operations that take their turn in a GPU's stream.
//!
//! The driver's thread must not call the driver, which progress may. So it hands each operation to a thread of ours.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use rankwire_datatype::Buffer;
use rankwire_engine::{Engine, Lane};
use rankwire_gpu::{Mirror, Stream};
use rankwire_sys::process::start_thread;

use crate::{Result, error};

type Step = Box<dyn FnOnce() + Send>;

/// The steps of all queues that have not run.
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);

pub struct Queue {
    stream: Stream,
    deputy: mpsc::Sender<Step>,
    engine: &'static Engine,
}

/// A buffer as an operation sees it in its turn.
pub struct Mirrored {
    pub buffer: Buffer,
    mirror: Option<Mirror>,
}

impl Queue {
    pub fn new(stream: Stream, engine: &'static Engine) -> Result<Arc<Queue>> {
        let (deputy, steps) = mpsc::channel::<Step>();
        engine.threads.expect_deputy();
        start_thread("rankwire-stream", move || steps.into_iter().for_each(|step| step()))
            .map_err(|cause| error!(Other, "cannot start a thread: {cause}"))?;
        Ok(Arc::new(Queue { stream, deputy, engine }))
    }

    /// Runs the step after all that is in the stream. If it `holds` the stream, later work waits for it.
    fn post(self: &Arc<Self>, holds: bool, step: impl FnOnce() + Send + 'static) -> Result {
        if !self.stream.is_asynchronous {
            return Ok(self.stream.synchronize().map(|()| step())?);
        }
        let (queue, deputy, (done, is_done)) = (self.clone(), self.deputy.clone(), mpsc::channel::<()>());
        let step = move || {
            step();
            drop(done);
            UNFINISHED.fetch_sub(1, Ordering::Release);
            queue.engine.wake_threads();
        };
        UNFINISHED.fetch_add(1, Ordering::Relaxed);
        let posted = self.stream.call_in_turn(move || {
            if deputy.send(Box::new(step)).is_ok() && holds {
                let _ = is_done.recv();
            }
        });
        Ok(posted.inspect_err(|_| _ = UNFINISHED.fetch_sub(1, Ordering::Relaxed))?)
    }

    pub fn in_turn(self: &Arc<Self>, step: impl FnOnce() + Send + 'static) -> Result {
        self.post(true, step)
    }

    /// It holds what the buffer does when its turn comes. Room for a receive needs that too, for a message may be short.
    pub fn mirror(&self, buffer: Buffer) -> Result<Mirrored> {
        let Some(region) = buffer.region().filter(|_| self.stream.is_asynchronous) else {
            return Ok(Mirrored { buffer, mirror: None });
        };
        let mirror = self.stream.mirror(region.clone(), buffer.len())?;
        // SAFETY: the buffer's maker vouches for it, and `release` keeps the mirror for long enough.
        unsafe {
            self.stream.copy(&mirror, false)?;
            Ok(Mirrored { buffer: Buffer::bytes(mirror.start(), buffer.len()), mirror: Some(mirror) })
        }
    }

    /// The last step that uses it has been put in the stream.
    pub fn release(self: &Arc<Self>, mirrored: Mirrored, is_written: bool) -> Result {
        let Some(mirror) = mirrored.mirror else { return Ok(()) };
        if is_written {
            // SAFETY: as in `mirror`.
            unsafe { self.stream.copy(&mirror, true) }?;
        }
        self.stream.release(&mirror);
        self.post(false, move || drop(mirror))
    }
}

/// Waits for all that has been put in any stream.
pub fn finish_all(lane: &Lane) {
    lane.wait_for(|| (UNFINISHED.load(Ordering::Acquire) == 0).then_some(()));
}
