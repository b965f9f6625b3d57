//! One-sided communication.
//!
//! A window checks arguments and epochs, and leaves the work to one of two paths: `shared`, where
//! every rank has mapped all of the window, or `remote`, where a service at the target takes active messages.

mod access;
mod counter;
mod create;
mod epoch;
pub mod heap;
mod place;
mod remote;
mod shared;
mod span;
mod sync;
mod update;
mod word;

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

pub use counter::Counter;
pub use place::Target;
use rankwire_datatype::{Buffer, LongDouble};
use rankwire_sys::lock::BiasedLock;
pub use rankwire_sys::ticket_lock::Lock;

use self::epoch::Epochs;
use self::remote::Remote;
use self::shared::Shared;
use self::span::Span;
use crate::{Comm, Result, ensure, error};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Shared,
    Dynamic,
}

/// The measures of one rank's part of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub size: usize,
    /// The bytes that one unit of displacement stands for.
    pub unit: usize,
}

enum Path {
    Shared(Shared),
    Remote(Arc<Remote>),
}

pub struct Window {
    /// A duplicate that nothing else uses.
    comm: Arc<Comm>,
    /// Its size, which every operation checks, and which is two pointers away there.
    ranks: usize,
    flavor: Flavor,
    /// This rank's part.
    memory: Span,
    unit: usize,
    path: Path,
    /// How each rank stores a `long double`. It is empty if all do as we do.
    formats: Vec<LongDouble>,
    epochs: Epochs,
    /// Receives of the notices that end an exposure epoch. `None` outside one.
    exposure: BiasedLock<Option<Vec<rankwire_engine::Operation>>>,
    /// The ranks of the last groups that were given to `post` and to `start`.
    last_origins: BiasedLock<Vec<usize>>,
    last_targets: BiasedLock<Vec<usize>>,
    /// Counts the calls that programs spin on.
    spins: AtomicU32,
}

/// For the end of MPI.
pub(crate) fn free_spares() {
    heap::free_spares();
    shared::Spare::take();
}

impl Window {
    #[inline(always)]
    pub fn comm(&self) -> &Comm {
        &self.comm
    }

    #[inline(always)]
    pub fn ranks(&self) -> usize {
        self.ranks
    }

    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// The address and the shape of this rank's part.
    pub fn own_part(&self) -> (usize, Shape) {
        (self.memory.address(), Shape { size: self.memory.len(), unit: self.unit })
    }

    /// Where this process can load and store a rank's part; the size is 0 if it cannot. With no rank,
    /// it is the first part that is not empty.
    pub fn shared_part(&self, rank: Option<usize>) -> Result<(usize, Shape)> {
        ensure!(self.flavor != Flavor::Dynamic, RmaFlavor, "win is a dynamic window");
        Ok(match &self.path {
            // A created window has its own part at two addresses.
            _ if self.flavor == Flavor::Create && rank == Some(self.comm.rank()) => self.own_part(),
            Path::Shared(shared) => {
                let first = || (0..self.comm.size()).find(|&rank| shared.part(rank).0.len() > 0);
                let (span, unit) = shared.part(rank.or_else(first).unwrap_or(0));
                (span.address(), Shape { size: span.len(), unit })
            }
            Path::Remote(_) if rank.unwrap_or(0) == self.comm.rank() => self.own_part(),
            Path::Remote(_) => (0, Shape { size: 0, unit: 1 }),
        })
    }

    fn dynamic(&self) -> Result<&remote::Attached> {
        let attached = match &self.path {
            Path::Remote(remote) => remote.attached(),
            Path::Shared(_) => None,
        };
        attached.ok_or_else(|| error!(RmaFlavor, "win is not a dynamic window"))
    }

    pub fn attach(&self, memory: &Buffer) -> Result {
        let span = Span::of_buffer(memory)?;
        heap::expose(span);
        self.dynamic()?.attach(span)
    }

    pub fn detach(&self, address: usize) -> Result {
        self.dynamic()?.detach(address)
    }
}
