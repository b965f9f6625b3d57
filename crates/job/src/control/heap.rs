//! The rest of a host's shared file. It grows as ranks take extents of it, and each maps only those that it uses.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rankwire_sys::memory::{Mapping, PAGE_ALIGNMENT, View, grow, longest_file};
use rankwire_sys::sync::{AtomicU64, Ordering};

pub struct Heap {
    open: Mutex<Option<Open>>,
    /// The offset of the first extent.
    start: usize,
    /// The bytes that all ranks have taken. An extent is never given back.
    taken: View<AtomicU64>,
}

struct Open {
    file: OwnedFd,
    /// By offset.
    mappings: BTreeMap<usize, Arc<Mapping>>,
}

/// Whether a job could do without an extent. Those leave half of a limited file to the others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Vital,
    Optional,
}

fn closed() -> io::Error {
    io::Error::other("it has been closed")
}

impl Heap {
    pub(super) fn new(file: OwnedFd, start: usize, taken: View<AtomicU64>) -> Heap {
        Heap { open: Mutex::new(Some(Open { file, mappings: BTreeMap::new() })), start, taken }
    }

    fn lock(&self) -> MutexGuard<'_, Option<Open>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the offset of that many zeroes, which is never 0.
    pub fn take(&self, len: usize, need: Need) -> io::Result<usize> {
        let (start, len) = (self.start as u64, len.next_multiple_of(PAGE_ALIGNMENT) as u64);
        let most = if need == Need::Vital { u64::MAX } else { longest_file() / 2 };
        let more = |taken: u64| (start + taken + len <= most).then_some(taken + len);
        let taken = self.taken.fetch_update(Ordering::Relaxed, Ordering::Relaxed, more);
        let offset = start + taken.map_err(|_| io::ErrorKind::FileTooLarge)?;
        grow(self.lock().as_ref().ok_or_else(closed)?.file.as_fd(), (offset + len) as usize)?;
        Ok(offset as usize)
    }

    /// A part of the file stays mapped until [`Heap::close`], and always has the length that it was first asked with.
    pub fn map(&self, offset: usize, len: usize) -> io::Result<Arc<Mapping>> {
        let mut open = self.lock();
        let Open { file, mappings } = open.as_mut().ok_or_else(closed)?;
        if let Some(mapping) = mappings.get(&offset) {
            return Ok(mapping.clone());
        }
        let mapping = Mapping::new(file.as_fd(), offset, len)?;
        mappings.insert(offset, mapping.clone());
        Ok(mapping)
    }

    /// Lets go of the file. See [`Mapping::close`].
    pub fn close(&self) -> io::Result<()> {
        self.lock()
            .take()
            .iter()
            .flat_map(|open| open.mappings.values())
            .try_for_each(|mapping| mapping.close())
    }
}
