//! MPI-IO.
//!
//! A [`View`] shows some bytes of a file as one stream. Each read or write moves a stretch of that
//! stream: [`independent`]ly, or in [`two_phase`]s with the other ranks. No byte is written that
//! the program did not give, so ranks whose writes are disjoint need no locks, as long as their hosts' caches
//! keep to that: see [`consistency`]. On a local file system, short runs are [`mapped`].

mod access;
mod cache;
mod consistency;
mod data;
mod hints;
mod independent;
mod mapped;
mod memory;
mod mode;
mod open;
mod pointers;
mod shared;
mod storage;
mod transfer;
mod two_phase;
mod view;
mod words;
mod worker;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

pub use access::Position;
use consistency::Consistency;
pub use data::{Data, External32, Representation};
use hints::Hints;
pub use mode::{Direction, Mode};
pub use pointers::Whence;
use shared::Shared;
use storage::Storage;
pub use storage::delete;
use view::View;
use worker::Worker;

use rankwire_sys::lock::BiasedLock;
use rankwire_sys::mutex::lock;

use crate::coll::{Barrier, agree, ensure_same};
use crate::{Comm, Info, Result, ensure};

/// Where this rank is in a file.
struct Cursor {
    view: Arc<View>,
    /// The individual pointer, in etypes.
    pointer: u64,
    /// How often the program has set that.
    seeks: u64,
}

pub struct File {
    /// A duplicate, so that our messages never meet the program's.
    comm: Arc<Comm>,
    storage: Storage,
    consistency: Consistency,
    mode: Mode,
    hints: Mutex<Hints>,
    cursor: BiasedLock<Cursor>,
    shared: Shared,
    /// It is here from the first nonblocking access that needs it.
    worker: Mutex<Option<Arc<Worker>>>,
    is_atomic: AtomicBool,
    must_delete: AtomicBool,
}

impl File {
    /// If syncing or deleting fails, the file stays open on all ranks, and the next call closes it.
    pub fn close(&self) -> Result {
        self.await_worker();
        *lock(&self.worker) = None;
        if self.must_delete.swap(false, Ordering::Relaxed) {
            self.barrier()?;
            self.on_first_rank(|| self.storage.remove())?;
        } else {
            agree(&self.comm, self.storage.sync())?;
        }
        self.shared.free()
    }

    /// Waits for the nonblocking accesses, whose requests the program may have freed.
    fn await_worker(&self) {
        let (worker, lane) = (lock(&self.worker).clone(), self.comm.lane);
        worker.inspect(|worker| lane.block_on(worker.run(lane, || ())));
    }

    fn barrier(&self) -> Result {
        self.comm.run(&Barrier)
    }

    /// No rank returns before it is done, and all get its error.
    fn on_first_rank(&self, act: impl FnOnce() -> Result) -> Result {
        agree(&self.comm, if self.comm.rank() == 0 { act() } else { Ok(()) })
    }

    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// It is absolute, so it can be opened again from any directory.
    pub fn path(&self) -> &Path {
        self.storage.path()
    }

    pub fn size(&self) -> Result<u64> {
        self.storage().size()
    }

    pub fn set_size(&self, size: i64) -> Result {
        self.resize(size, Storage::set_size)
    }

    pub fn preallocate(&self, size: i64) -> Result {
        self.resize(size, Storage::allocate)
    }

    fn resize(&self, size: i64, change: fn(&Storage, u64) -> Result) -> Result {
        self.mode.ensure_allows(Direction::Write, self.path())?;
        self.mode.ensure_seekable(self.path())?;
        self.await_worker();
        // This also waits for the writes that other ranks have made before the call.
        ensure_same(&self.comm, "size", size)?;
        ensure!(size >= 0, Arg, "size is {size}, but must not be negative");
        self.on_first_rank(|| change(self.storage(), size as u64))
    }

    /// A rank's data may have been written by another, so all get the error of any.
    pub fn sync(&self) -> Result {
        self.await_worker();
        let storage = self.storage();
        agree(&self.comm, storage.sync()).map(|()| storage.cache().catch_up())
    }

    /// The storage, ready for an access.
    fn storage(&self) -> &Storage {
        self.consistency.review(&self.comm, self.storage.cache());
        &self.storage
    }

    /// Whether one such access runs at a time.
    fn takes_turns(&self, direction: Direction) -> bool {
        self.is_atomic() || direction == Direction::Write && self.consistency.writers_take_turns
    }

    pub fn is_atomic(&self) -> bool {
        self.is_atomic.load(Ordering::Relaxed)
    }

    pub fn set_atomic(&self, is_atomic: bool) -> Result {
        ensure_same(&self.comm, "flag", is_atomic)?;
        self.is_atomic.store(is_atomic, Ordering::Relaxed);
        Ok(())
    }

    pub fn hints(&self) -> Info {
        lock(&self.hints).report()
    }

    pub fn set_hints(&self, info: &Info) {
        lock(&self.hints).update(info);
    }

    fn view(&self) -> Arc<View> {
        self.cursor.lock().view.clone()
    }
}
