//! Staging for a long stream that a transport takes or brings a chunk at a time.
//!
//! It has two pinned blocks. The device works on one while the transport copies from or to the other.

use std::ops::Range;

use crate::context::{Block, Session};
use crate::counters::keep_failure;
use crate::driver::Result;
use crate::region::Region;

/// It is either read or written, and each byte is written once.
pub struct Pipe {
    region: Region,
    len: usize,
    /// Taken at the first chunk. While all are in use, chunks are copied one by one.
    blocks: Option<[Block; 2]>,
    /// The bytes of the stream that each block holds, or will hold.
    held: [Range<usize>; 2],
    /// The block that the transport is using. The other may be in the device's hands.
    ours: usize,
    written: usize,
    /// Whether a copy has failed.
    pub is_spoilt: bool,
}

impl Pipe {
    /// For the first `len` bytes of the region.
    pub fn new(region: Region, len: usize) -> Pipe {
        Pipe { region, len, blocks: None, held: [0..0, 0..0], ours: 0, written: 0, is_spoilt: false }
    }

    /// Like [`Region::transfer`]. An upload has ended once all bytes of the stream have been given, or the pipe is dropped.
    ///
    /// # Safety
    /// `host` is valid for `len` bytes, and the region for as long as the pipe lasts.
    pub unsafe fn transfer(&mut self, is_upload: bool, offset: usize, host: *mut u8, len: usize) {
        if self.blocks.is_none() && len < self.len {
            self.blocks = self.region.device.session().ok().and_then(|mut session| session.take_blocks());
        }
        // SAFETY: passed on from the caller.
        unsafe {
            match self.blocks {
                None => self.is_spoilt |= !self.region.transfer(is_upload, offset, host, len),
                Some(blocks) if is_upload => {
                    self.is_spoilt |= keep_failure(self.write(blocks, offset..offset + len, host)).is_none()
                }
                Some(blocks) => {
                    if keep_failure(self.read(blocks, offset..offset + len, host)).is_none() {
                        (self.held, self.is_spoilt) = ([0..0, 0..0], true);
                        host.write_bytes(0, len);
                    }
                }
            }
        }
        self.written += if is_upload { len } else { 0 };
        // The stream's sender is done with it too, but for a socket that takes the last bytes again.
        if if is_upload { self.written >= self.len } else { offset + len >= self.len } {
            self.close(is_upload);
        }
    }

    fn block_len(&self) -> usize {
        self.region.device.tuning().block
    }

    /// Starts to bring the bytes from there on into a block.
    unsafe fn fetch(
        &mut self,
        session: &mut Session,
        blocks: [Block; 2],
        block: usize,
        start: usize,
    ) -> Result {
        self.held[block] = start..self.len.min(start + self.block_len());
        if self.held[block].is_empty() {
            return Ok(());
        }
        // SAFETY: the bytes fit the block, and we wait before that is used or returned.
        unsafe { session.stage(false, blocks[block], (&self.region, start), self.held[block].len()) }
    }

    unsafe fn read(&mut self, blocks: [Block; 2], mut bytes: Range<usize>, mut out: *mut u8) -> Result {
        assert!(bytes.end <= self.len);
        while !bytes.is_empty() {
            // SAFETY: passed on from the caller. Our block holds the piece.
            unsafe {
                if !self.held[self.ours].contains(&bytes.start) {
                    let (mut session, next) = (self.region.device.session()?, 1 - self.ours);
                    if !self.held[next].contains(&bytes.start) {
                        self.fetch(&mut session, blocks, next, bytes.start)?;
                    }
                    session.wait()?;
                    self.ours = next;
                    self.fetch(&mut session, blocks, 1 - next, self.held[next].end)?;
                }
                let held = &self.held[self.ours];
                let piece = bytes.end.min(held.end) - bytes.start;
                out.copy_from_nonoverlapping(blocks[self.ours].start().add(bytes.start - held.start), piece);
                (bytes.start, out) = (bytes.start + piece, out.add(piece));
            }
        }
        Ok(())
    }

    unsafe fn write(&mut self, blocks: [Block; 2], mut bytes: Range<usize>, mut data: *const u8) -> Result {
        assert!(bytes.end <= self.len);
        while !bytes.is_empty() {
            if self.held[self.ours].end != bytes.start || self.held[self.ours].len() == self.block_len() {
                self.hand_over(blocks)?;
                self.held[self.ours] = bytes.start..bytes.start;
            }
            let filled = self.held[self.ours].len();
            let piece = bytes.len().min(self.block_len() - filled);
            // SAFETY: passed on from the caller. The piece fits our block.
            unsafe { blocks[self.ours].start().add(filled).copy_from_nonoverlapping(data, piece) };
            self.held[self.ours].end += piece;
            (bytes.start, data) = (bytes.start + piece, data.wrapping_add(piece));
        }
        Ok(())
    }

    /// Starts the upload of our block, and takes the other.
    fn hand_over(&mut self, blocks: [Block; 2]) -> Result {
        let bytes = std::mem::take(&mut self.held[self.ours]);
        if bytes.is_empty() {
            return Ok(());
        }
        let mut session = self.region.device.session()?;
        session.wait()?;
        self.ours = 1 - self.ours;
        // SAFETY: the block holds these bytes, and we wait before it is used again or returned.
        unsafe { session.stage(true, blocks[1 - self.ours], (&self.region, bytes.start), bytes.len()) }
    }

    fn close(&mut self, flushes: bool) {
        let Some(blocks) = self.blocks.take() else { return };
        let flushed = if flushes { self.hand_over(blocks) } else { Ok(()) };
        self.held = [0..0, 0..0];
        keep_failure(self.region.device.session().and_then(|mut session| {
            session.return_blocks(blocks);
            session.end(flushed)
        }));
    }
}

impl Drop for Pipe {
    fn drop(&mut self) {
        self.close(false);
    }
}
