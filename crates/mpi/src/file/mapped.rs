//! Short runs that go through a mapping of the file: many in one system call, and no hole is read or written.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::iter::Peekable;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use rankwire_sys::file::{self as system, FileMapping, Run};
use rankwire_sys::memory::PAGE_ALIGNMENT;
use rankwire_tuning::fixed::file::{FEWEST_MAPPED_RUNS, LONG_RUN, MAPPED_BYTES, MAPPED_HOLE};

use super::lock;

const _: () = assert!(PAGE_ALIGNMENT + FileMapping::MOST_RUNS * (LONG_RUN + MAPPED_HOLE) <= MAPPED_BYTES);

/// Runs that follow each other in a stream: a long one alone, or short ones that lie close together.
#[derive(Default)]
pub struct Batch {
    pub runs: Vec<Run>,
    /// The bytes of all runs.
    pub len: usize,
    hull: Range<u64>,
}

impl Batch {
    /// Becomes the next batch of these runs. Returns false if there are no more.
    pub fn refill(&mut self, runs: &mut Peekable<impl Iterator<Item = Run>>) -> bool {
        let Some((start, first_len)) = runs.next() else { return false };
        let (mut end, mut total) = (start + first_len as u64, first_len);
        self.runs.clear();
        self.runs.push((start, first_len));
        while first_len < LONG_RUN
            && self.runs.len() < FileMapping::MOST_RUNS
            && let Some((offset, len)) = runs.next_if(|&(offset, len)| {
                len < LONG_RUN && (end..=end + MAPPED_HOLE as u64).contains(&offset)
            })
        {
            self.runs.push((offset, len));
            (end, total) = (offset + len as u64, total + len);
        }
        (self.hull, self.len) = (start..end, total);
        true
    }
}

/// The mapping that a rank keeps of a file between calls.
pub struct Mapper {
    is_writable: bool,
    /// It is cleared for good if the system refuses a call.
    is_allowed: AtomicBool,
    suits_file: OnceLock<bool>,
    latest: Mutex<Option<Arc<FileMapping>>>,
}

// Both transfers return false if the caller must move the runs itself. That then finds the reason, if it is a fault.
impl Mapper {
    pub fn new(is_allowed: bool, is_writable: bool) -> Mapper {
        Mapper {
            is_writable,
            is_allowed: is_allowed.into(),
            suits_file: OnceLock::new(),
            latest: Mutex::default(),
        }
    }

    pub fn works_on(&self, file: &File) -> bool {
        self.is_allowed.load(Ordering::Relaxed)
            && *self.suits_file.get_or_init(|| system::maps_its_cache(file, self.is_writable))
    }

    pub fn write(&self, file: &File, batch: &Batch, data: &[u8]) -> bool {
        // A mapping does not lengthen a file, so the last byte goes first. Unlike setting the size, that cannot undo
        // another writer's growth, and it waits for one who is still clearing the page at the old end. It also
        // sets the file's time.
        self.mapping_for(file, batch).is_some_and(|mapping| {
            file.write_all_at(&data[batch.len - 1..], batch.hull.end - 1).is_ok()
                && self.unless_refused(mapping.write(&batch.runs, data)) == Some(true)
        })
    }

    pub fn read(&self, mut file: &File, batch: &Batch, into: &mut [u8]) -> bool {
        // A mapping shows zeroes after the end of the file, up to the end of that page.
        self.mapping_for(file, batch).is_some_and(|mapping| {
            file.seek(SeekFrom::End(0)).is_ok_and(|size| batch.hull.end <= size)
                && self.unless_refused(mapping.read(&batch.runs, into)) == Some(true)
        })
    }

    fn mapping_for(&self, file: &File, batch: &Batch) -> Option<Arc<FileMapping>> {
        if batch.runs.len() < FEWEST_MAPPED_RUNS || !self.works_on(file) {
            return None;
        }
        let mut latest = lock(&self.latest);
        latest.take_if(|mapping| !mapping.covers(&batch.hull));
        if latest.is_none() {
            let start = batch.hull.start - batch.hull.start % PAGE_ALIGNMENT as u64;
            *latest = self
                .unless_refused(FileMapping::new(file, start, MAPPED_BYTES, self.is_writable))
                .map(Arc::new);
        }
        latest.clone()
    }

    fn unless_refused<T>(&self, result: io::Result<T>) -> Option<T> {
        result.inspect_err(|_| self.is_allowed.store(false, Ordering::Relaxed)).ok()
    }
}
