//! A user's buffer as plain bytes: its own memory if that is one run of the host's, and else a copy.

use std::ops::Range;
use std::{io, slice};

use rankwire_datatype::Buffer;
use rankwire_tuning::fixed::file::COPY_BYTES;

use super::Direction;
use crate::scratch::Scratch;

/// Where that part of the buffer starts, if it is one run. The part is not empty.
fn direct(buffer: &Buffer, part: &Range<usize>) -> Option<*mut u8> {
    assert!(part.start < part.end && part.end <= buffer.len());
    buffer.host_address().map(|start| start.wrapping_add(part.start))
}

/// Divides the first `len` bytes of the buffer for [`look_at`] and [`fill`].
pub fn chunks(buffer: &Buffer, len: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let most = if buffer.host_address().is_some() { len.max(1) } else { COPY_BYTES };
    (0..len).step_by(most).map(move |start| start..len.min(start + most))
}

pub fn look_at<'a>(buffer: &'a Buffer, part: Range<usize>, copy: &'a mut Vec<u8>) -> &'a [u8] {
    if let Some(start) = direct(buffer, &part) {
        // SAFETY: the part is in the buffer, which nobody writes while it is being written to a file.
        return unsafe { slice::from_raw_parts(start, part.len()) };
    }
    copy.resize(part.len(), 0);
    buffer.pack(part.start, copy);
    copy
}

/// `read` returns how many bytes it has stored. The rest of the part is left as it is.
pub fn fill(
    buffer: &Buffer,
    part: Range<usize>,
    copy: &mut Vec<u8>,
    read: impl FnOnce(&mut [u8]) -> io::Result<usize>,
) -> io::Result<usize> {
    if let Some(start) = direct(buffer, &part) {
        // SAFETY: the part is in the buffer, which nobody else uses while it is being read into.
        return read(unsafe { slice::from_raw_parts_mut(start, part.len()) });
    }
    copy.resize(part.len(), 0);
    read(copy).inspect(|&len| buffer.unpack(part.start, &copy[..len]))
}

/// A part of a buffer, as a message. Like a [`Scratch`], it must outlive the operations on it.
pub struct Parcel {
    pub message: Buffer,
    part: Range<usize>,
    copy: Option<Scratch<u8>>,
}

impl Parcel {
    /// It is to be sent for a write, and received for a read.
    pub fn new(buffer: &Buffer, part: Range<usize>, direction: Direction) -> Parcel {
        if part.is_empty() {
            return Parcel { message: Buffer::empty(), part, copy: None };
        }
        if let Some(start) = direct(buffer, &part) {
            // SAFETY: the part is in the buffer, for which its maker vouches.
            return Parcel { message: unsafe { Buffer::bytes(start, part.len()) }, part, copy: None };
        }
        let mut copy = vec![0; part.len()];
        if direction == Direction::Write {
            buffer.pack(part.start, &mut copy);
        }
        let copy = Scratch::from(copy);
        Parcel { message: copy.buffer(), part, copy: Some(copy) }
    }

    /// Puts what has been received in its place.
    pub fn unpack(self, buffer: &Buffer) {
        if let Some(copy) = self.copy {
            buffer.unpack(self.part.start, &copy.into_vec());
        }
    }
}
