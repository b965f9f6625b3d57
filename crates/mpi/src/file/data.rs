//! A user's items, and what they look like in a file.

use std::ops::Range;

use rankwire_datatype::{Buffer, Datatype, Named};
use rankwire_tuning::fixed::file::PIECE_BYTES;

use super::Direction;
use crate::coll::Items;
use crate::scratch::Scratch;
use crate::{Result, error};

/// A way to store elements, other than as they are in memory.
pub trait Representation: Send + Sync {
    /// The bytes that a basic element takes in the file. It is not 0.
    fn extent(&self, element: Named) -> Result<usize>;

    /// Whether it may call the program's functions, which only the program's threads may do.
    fn calls_program(&self) -> bool {
        true
    }

    /// Converts these of the items, which fill `out`.
    fn encode(&self, items: &Items, chosen: Range<usize>, out: &mut [u8]) -> Result;

    /// Stores so many elements from the item `first` on. `data` has room for whole items.
    fn decode(&self, data: &mut [u8], items: &Items, first: usize, elements: usize) -> Result;
}

pub struct External32;

impl Representation for External32 {
    fn extent(&self, element: Named) -> Result<usize> {
        Ok(element.external32_size())
    }

    fn calls_program(&self) -> bool {
        false
    }

    fn encode(&self, items: &Items, chosen: Range<usize>, out: &mut [u8]) -> Result {
        items.datatype().pack_external32(&items.part(chosen), out)?;
        Ok(())
    }

    fn decode(&self, data: &mut [u8], items: &Items, first: usize, elements: usize) -> Result {
        let datatype = items.datatype();
        let bytes = datatype.bytes_of_elements(elements);
        let (last, rest) = (first + bytes / datatype.size(), bytes % datatype.size());
        let used = datatype.unpack_external32(data, &items.part(first..last))?;
        if rest > 0 {
            let item = Scratch::new(datatype.size());
            datatype.unpack_external32(&data[used..], &item.buffer())?;
            items.part(last..last + 1).native().copy_from(&item.buffer(), rest);
        }
        Ok(())
    }
}

/// What one call reads or writes.
pub struct Data {
    items: Items,
    /// `None` if the file has the same bytes as memory.
    representation: Option<Box<dyn Representation>>,
    /// The bytes of one item in the file.
    item_bytes: usize,
}

/// Some whole items, as they are in the file.
pub(super) struct Piece {
    /// Its place among the bytes that all the items have there.
    pub bytes: Range<usize>,
    pub buffer: Buffer,
    converted: Option<Scratch<u8>>,
}

impl Piece {
    pub const EMPTY: Piece = Piece { bytes: 0..0, buffer: Buffer::empty(), converted: None };
}

/// The elements of one item that fit in `room` bytes of a file, and the bytes that they take.
fn fit(datatype: &Datatype, representation: &dyn Representation, room: usize) -> Result<(usize, usize)> {
    let (mut elements, mut bytes, mut is_full) = (0, 0, false);
    datatype.try_for_each_element(|element, count| -> Result {
        if !is_full {
            let extent = representation.extent(element)?;
            let fitting = count.min((room - bytes) / extent);
            (elements, bytes, is_full) = (elements + fitting, bytes + fitting * extent, fitting < count);
        }
        Ok(())
    })?;
    Ok((elements, bytes))
}

impl Data {
    pub fn new(items: Items, representation: Option<Box<dyn Representation>>) -> Result<Data> {
        let item_bytes = match &representation {
            Some(representation) => fit(items.datatype(), &**representation, usize::MAX)?.1,
            None => items.datatype().size(),
        };
        let len = items.count().checked_mul(item_bytes).filter(|&len| len <= isize::MAX as usize);
        len.ok_or_else(|| error!(Count, "{} items are more bytes than a file can hold", items.count()))?;
        Ok(Data { items, representation, item_bytes })
    }

    /// The bytes that it takes in the file.
    pub(super) fn len(&self) -> usize {
        self.items.count() * self.item_bytes
    }

    pub fn calls_program(&self) -> bool {
        self.representation.as_ref().is_some_and(|representation| representation.calls_program())
    }

    /// The piece that starts at that byte, where the last has ended. The data is not empty.
    pub(super) fn piece(&self, start: usize, direction: Direction) -> Result<Piece> {
        let Some(representation) = &self.representation else {
            return Ok(Piece {
                bytes: 0..self.len(),
                buffer: self.items.buffer().into_native(),
                converted: None,
            });
        };
        let first = start / self.item_bytes;
        let count = (PIECE_BYTES / self.item_bytes).clamp(1, self.items.count() - first);
        let mut converted = vec![0; count * self.item_bytes];
        if direction == Direction::Write {
            representation.encode(&self.items, first..first + count, &mut converted)?;
        }
        let (bytes, converted) = (start..start + converted.len(), Scratch::from(converted));
        Ok(Piece { bytes, buffer: converted.buffer(), converted: Some(converted) })
    }

    /// Ends a piece of which `len` bytes have moved. Returns the bytes of memory that those stand for.
    pub(super) fn finish(&self, piece: Piece, len: usize, direction: Direction) -> Result<usize> {
        let (Some(representation), Some(converted)) = (&self.representation, piece.converted) else {
            return Ok(len);
        };
        let datatype = self.items.datatype();
        let whole = datatype.elements_in(len / self.item_bytes * datatype.size()).unwrap_or(0);
        let elements = whole + fit(datatype, &**representation, len % self.item_bytes)?.0;
        if direction == Direction::Read && elements > 0 {
            let first = piece.bytes.start / self.item_bytes;
            representation.decode(&mut converted.into_vec(), &self.items, first, elements)?;
        }
        Ok(datatype.bytes_of_elements(elements))
    }
}
