//! Copies and reductions on a device.

use std::ptr;

use rankwire_sys::mutex::lock;

use crate::context::{Block, Device, Session};
use crate::counters::{Counter, keep_failure};
use crate::driver::{Arithmetic, Failure, Number, Program, Result, Rows};
use crate::region::{Item, Region, Stretch};
use crate::scratch::DeviceScratch;

/// A region's stream from that byte on.
pub(crate) type At<'a> = (&'a Region, usize);

/// Work that a device has been given. Dropping it waits for that.
pub struct Pending {
    device: Device,
    _source: Region,
}

impl Drop for Pending {
    fn drop(&mut self) {
        keep_failure(self.device.session().and_then(|session| session.wait()));
    }
}

impl Session {
    /// The address of the region's table on the device, or 0 if it needs none.
    pub fn table_of(&mut self, region: &Region) -> Option<usize> {
        let table = match &region.item {
            Item::Run => return Some(0),
            Item::Mapped(address, _) => return Some(*address),
            Item::Own(table) => table,
        };
        let mut copies = lock(&table.copies);
        if let Some(copy) = copies.iter().find(|copy| copy.device() == self.device) {
            return Some(copy.address());
        }
        let (runs, len) = (table.runs.as_ptr().expose_provenance(), size_of_val(&*table.runs));
        let copy = DeviceScratch::new(self.device, len)?;
        let address = copy.address();
        // SAFETY: both have that length, and we wait.
        unsafe { self.driver.copy(self.stream, address, runs, len) }.and_then(|()| self.wait()).ok()?;
        copies.push(copy);
        Some(address)
    }

    /// # Safety
    /// Both streams are valid for that many bytes until the session's stream has been waited for.
    pub unsafe fn copy(&mut self, to: At, from: At, len: usize) -> Result {
        let size = to.0.size.max(from.0.size);
        let is_one_copy = len == 0
            || size == 0
            || size >= self.device.tuning().least_row
                && [to.0, from.0].iter().all(|it| it.size == 0 || it.size == size && it.height() == Some(0));
        // SAFETY: passed on from the caller.
        unsafe {
            let launched =
                (!is_one_copy && to.0.device == from.0.device).then(|| self.copy_by_kernel(to, from, len));
            launched.flatten().unwrap_or_else(|| self.copy_by_runs(to, from, len))
        }
    }

    /// `None` if there is no kernel for it.
    unsafe fn copy_by_kernel(&mut self, to: At, from: At, len: usize) -> Option<Result> {
        let width = 1 << (to.0.bits() | to.1 | from.0.bits() | from.1 | len | 16).trailing_zeros();
        let kernel = self.kernel(Program::Copy(width))?;
        let mut words = vec![(len / width) as u64];
        for (region, offset) in [to, from] {
            words.extend(region.words(offset, self.table_of(region)?));
        }
        Counter::Kernels.add(1);
        // SAFETY: passed on from the caller.
        Some(unsafe { self.driver.launch(self.stream, kernel, len / width, &words) })
    }

    unsafe fn copy_by_runs(&self, to: At, from: At, len: usize) -> Result {
        let is_scattered = to.0.device.is_scattered() || from.0.device.is_scattered();
        let stretch = |(region, offset): At, done| {
            let mut stretch = region.stretch_at(offset + done)?;
            if is_scattered {
                // A run may go on into the next allocation, which one copy may not.
                let end = self.driver.attributes(stretch.address).map_or(usize::MAX, |it| it.range.end);
                (stretch.len, stretch.rows) = (stretch.len.min(end - stretch.address), 1);
            }
            Some(stretch)
        };
        let (mut done, mut dimensions, regions) = (0, if is_scattered { 1 } else { 3 }, [to.0, from.0]);
        while done < len {
            let unreadable =
                || Failure { call: "a copy", cause: "no kernel for another rank's datatype".into() };
            let (to, from) = stretch(to, done).zip(stretch(from, done)).ok_or_else(unreadable)?;
            let width = to.len.min(from.len).min(len - done);
            // A long run can be read as rows too.
            let as_rows = |Stretch { address, len, rows, pitch }| match usize::try_from(pitch) {
                Ok(pitch) if len == width && pitch >= width => (Rows { address, pitch, height: 0 }, rows),
                _ => (Rows { address, pitch: width, height: 0 }, len / width),
            };
            let ((mut to, to_rows), (mut from, from_rows)) = (as_rows(to), as_rows(from));
            let rows = if dimensions > 1 { to_rows.min(from_rows).min((len - done) / width) } else { 1 };
            // A whole plane has more behind it.
            let heights = regions.map(|it| match it.size {
                0 => Some(rows),
                _ => it.height().filter(|&height| height > 0 && (it.size, it.counts[0]) == (width, rows)),
            });
            let mut planes = 1;
            if let [Some(to_height), Some(from_height)] = heights
                && dimensions > 2
                && rows > 1
            {
                (to.height, from.height, planes) = (to_height, from_height, (len - done) / (width * rows));
            }
            // SAFETY: passed on from the caller.
            unsafe {
                if rows == 1 {
                    self.driver.copy(self.stream, to.address, from.address, width)?;
                } else if self.driver.copy_rows(self.stream, to, from, [width, rows, planes]).is_err() {
                    dimensions = if planes > 1 { 2 } else { 1 };
                    continue;
                }
            }
            done += planes * rows * width;
        }
        Ok(())
    }

    /// Starts to copy between a block's start and a region.
    ///
    /// # Safety
    /// As for [`Session::copy`].
    pub unsafe fn stage(&mut self, is_upload: bool, block: Block, region: At, len: usize) -> Result {
        Counter::StagedBytes.add(len);
        // Kernels cannot reach a block that is not pinned.
        let host = Region::run(self.device, block.on_device.unwrap_or(block.address));
        // The driver's copies leave the processors to the program, and to other ranks that share the GPU.
        let has_few_rows =
            region.0.height().is_some() && len / region.0.size.max(1) <= self.device.tuning().most_rows;
        let (to, from) = if is_upload { (region, (&host, 0)) } else { ((&host, 0), region) };
        // SAFETY: passed on from the caller.
        unsafe {
            if block.on_device.is_none() || has_few_rows {
                self.copy_by_runs(to, from, len)
            } else {
                self.copy(to, from, len)
            }
        }
    }

    /// Waits even after a failure, since a part of the work may have started.
    pub fn end(&self, started: Result) -> Result {
        started.and(self.wait())
    }

    /// # Safety
    /// `host` is valid for `len` bytes, and so is the region.
    pub unsafe fn transfer(
        &mut self,
        is_upload: bool,
        (region, offset): At,
        host: *mut u8,
        len: usize,
    ) -> Result {
        let most = self.device.tuning().block;
        if len > most && region.as_run().is_some() {
            // The driver has a pipeline of its own for one long run, and needs none if the program has pinned it.
            let block = Block { address: host.expose_provenance(), on_device: None };
            // SAFETY: passed on from the caller, and we wait.
            let started = unsafe { self.stage(is_upload, block, (region, offset), len) };
            return self.end(started);
        }
        let block = self.bounce()?;
        for done in (0..len).step_by(most) {
            let (piece, host, staged) = (most.min(len - done), host.wrapping_add(done), block.start());
            // SAFETY: as above, and the piece fits the block.
            unsafe {
                if is_upload {
                    staged.copy_from_nonoverlapping(host, piece);
                }
                let started = self.stage(is_upload, block, (region, offset + done), piece);
                self.end(started)?;
                if !is_upload {
                    host.copy_from_nonoverlapping(staged, piece);
                }
            }
        }
        Ok(())
    }
}

impl Block {
    pub fn start(self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.address)
    }
}

impl Region {
    /// Copies the stream from `offset` on to the host, or from there. A download that fails gives zeroes, and not
    /// whatever the memory held. Returns whether all went well.
    ///
    /// # Safety
    /// `host` is valid for `len` bytes, and so is the region.
    pub unsafe fn transfer(&self, is_upload: bool, offset: usize, host: *mut u8, len: usize) -> bool {
        // SAFETY: passed on from the caller.
        unsafe {
            let done =
                self.device.session().and_then(|mut it| it.transfer(is_upload, (self, offset), host, len));
            let is_done = keep_failure(done).is_some();
            if !(is_done || is_upload) {
                host.write_bytes(0, len);
            }
            is_done
        }
    }

    /// Starts to copy the start of another stream here.
    ///
    /// # Safety
    /// Both are valid for `len` bytes until the result is dropped.
    pub unsafe fn start_copy(&self, source: Region, len: usize) -> Result<Pending> {
        let mut session = self.device.session()?;
        // SAFETY: passed on from the caller.
        unsafe { session.copy((self, 0), (&source, 0), len) }.or_else(|failure| session.end(Err(failure)))?;
        Ok(Pending { device: self.device, _source: source })
    }

    /// The same to its end.
    ///
    /// # Safety
    /// Both are valid for `len` bytes.
    pub unsafe fn copy_from(&self, source: &Region, len: usize) {
        // SAFETY: passed on from the caller.
        keep_failure(unsafe { self.start_copy(source.clone(), len) });
    }
}

impl Device {
    /// Whether it has a kernel for that, which gives the bits that this thread would.
    pub fn can_reduce(self, arithmetic: Arithmetic) -> bool {
        (matches!(arithmetic.number, Number::Integer { .. }) || rankwire_sys::float::is_ieee())
            && self.session().is_ok_and(|mut session| session.kernel(Program::Reduce(arithmetic)).is_some())
    }

    /// Starts to set `out[i] = left[i] op right[i]`. `None` if no kernel can. `source` is kept until the end.
    ///
    /// # Safety
    /// All three are arrays of `count` items on this device until the result is dropped. `out` is either an operand or
    /// apart from it.
    pub unsafe fn start_reducing(
        self,
        arithmetic: Arithmetic,
        [out, left, right]: [usize; 3],
        count: usize,
        source: Option<Region>,
    ) -> Option<Pending> {
        if count == 0
            || !(out | left | right).is_multiple_of(arithmetic.number.word())
            || !self.can_reduce(arithmetic)
        {
            return None;
        }
        let mut session = self.session().ok()?;
        let (kernel, words) =
            (session.kernel(Program::Reduce(arithmetic))?, [count, out, left, right].map(|it| it as u64));
        // SAFETY: passed on from the caller.
        unsafe { session.driver.launch(session.stream, kernel, count, &words) }.ok()?;
        Counter::Kernels.add(1);
        Some(Pending { device: self, _source: source.unwrap_or_else(|| Region::run(self, left)) })
    }
}
