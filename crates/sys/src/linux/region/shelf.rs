//! The shared regions of a process that may be checkpointed. They are saved once, and not in each image.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};

use super::{ACCESS, Region};

struct Item {
    start: usize,
    len: usize,
    file: Option<OwnedFd>,
}

static ITEMS: Mutex<Vec<Item>> = Mutex::new(Vec::new());

/// While this exists, no region that is on it can be dropped.
pub struct Shelf(MutexGuard<'static, Vec<Item>>);

impl Shelf {
    pub fn lock() -> Shelf {
        Shelf(ITEMS.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// `file` is the one that the region shows.
    pub fn put(&mut self, region: &Region, file: OwnedFd) {
        self.0.push(Item { start: region.start.expose_provenance(), len: region.len, file: Some(file) });
    }

    pub(super) fn remove(&mut self, region: &Region) {
        self.0.retain(|item| item.start != region.start.addr());
    }

    /// Their order numbers the regions for [`Shelf::map`].
    pub fn take_files(&mut self) -> Vec<OwnedFd> {
        self.0.iter_mut().filter_map(|item| item.file.take()).collect()
    }

    /// Lets go of the memory, and keeps the addresses. A thread that touches them meanwhile ends the process.
    pub fn unmap(&self) -> io::Result<()> {
        for Item { start, len, .. } in self.0.iter() {
            let start = std::ptr::with_exposed_provenance_mut(*start);
            // SAFETY: the range is a live region's, which lends only raw pointers and shareable types.
            unsafe { mmap_anonymous(start, *len, ProtFlags::empty(), MapFlags::PRIVATE | MapFlags::FIXED)? };
        }
        Ok(())
    }

    /// Shows a file of the old length at a region's old address.
    pub fn map(&mut self, number: usize, file: OwnedFd) -> io::Result<()> {
        let item = self.0.get_mut(number).ok_or(io::ErrorKind::NotFound)?;
        let start = std::ptr::with_exposed_provenance_mut(item.start);
        // SAFETY: as in `unmap`.
        unsafe { mmap(start, item.len, ACCESS, MapFlags::SHARED | MapFlags::FIXED, &file, 0)? };
        item.file = Some(file);
        Ok(())
    }
}
