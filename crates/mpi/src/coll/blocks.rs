//! A user's array of items, and its division among ranks.

use std::ops::Range;

use rankwire_datatype::{Buffer, Datatype, MemoryKind, Named};
use rankwire_gpu::{DeviceScratch, PinnedScratch};

use crate::scratch::{Plain, Scratch};

/// Items of one datatype, an extent apart.
#[derive(Clone)]
pub struct Items {
    base: *mut u8,
    count: usize,
    datatype: Datatype,
    kind: MemoryKind,
}

/// The memory of scratch items.
pub enum Room {
    Host(Scratch),
    Pinned(PinnedScratch),
    Device(DeviceScratch),
}

// SAFETY: whoever makes it vouches for the memory, as for a `Buffer`.
unsafe impl Send for Items {}
// SAFETY: as above.
unsafe impl Sync for Items {}

/// Scratch items get this alignment, which suits any element and the vector units.
const ALIGNMENT: usize = 64;

impl Items {
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline(always)]
    pub unsafe fn new(base: *mut u8, count: usize, datatype: Datatype) -> Items {
        Items { base, count, datatype, kind: MemoryKind::Host }
    }

    pub(super) fn of_bytes(bytes: &Scratch<u8>) -> Items {
        // SAFETY: a scratch outlives its use.
        unsafe { Items::new(bytes.start(), bytes.buffer().len(), Named::Byte.into()) }
    }

    /// See [`Buffer::located`].
    #[inline(always)]
    pub fn located(self, kind: MemoryKind) -> Items {
        Items { kind, ..self }
    }

    #[inline(always)]
    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    /// Room for `count` items like these. It must be kept until the items are no longer used.
    pub(super) fn scratch_like(&self, count: usize) -> (Room, Items) {
        let device = self.kind.device().filter(|it| it.tuning().kernels && count > 0);
        if let Some((device, named)) = device.zip(self.datatype.as_named())
            && named.is_dense()
            && let Some(scratch) = DeviceScratch::new(device, count * named.size())
        {
            let base = std::ptr::with_exposed_provenance_mut(scratch.address());
            return (Room::Device(scratch), Items { base, count, ..self.clone() });
        }
        self.host_scratch_like(count)
    }

    /// Room in host memory for a copy of these.
    pub(super) fn staging_room(&self) -> (Room, Items) {
        let dense = self.kind.device().zip(self.datatype.as_named().filter(|named| named.is_dense()));
        let Some(room) =
            dense.and_then(|(device, named)| PinnedScratch::new(device, self.count * named.size()))
        else {
            return self.host_scratch_like(self.count);
        };
        let items = Items { base: room.start(), kind: MemoryKind::Host, ..self.clone() };
        (Room::Pinned(room), items)
    }

    /// [`Items::scratch_like`] in host memory, wherever these are.
    pub fn host_scratch_like(&self, count: usize) -> (Room, Items) {
        let (lowest, len) = self.datatype.span(count);
        // A user's function may treat items as C structs, and write the padding after the last.
        let scratch = Scratch::new(len + 2 * ALIGNMENT);
        let base = scratch.start().wrapping_offset(-lowest);
        let base = base.wrapping_add(base.addr().wrapping_neg() % ALIGNMENT);
        (Room::Host(scratch), Items { base, count, datatype: self.datatype.clone(), kind: MemoryKind::Host })
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.count
    }

    #[inline(always)]
    pub fn datatype(&self) -> &Datatype {
        &self.datatype
    }

    #[inline(always)]
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    #[inline(always)]
    fn start_of(&self, range: &Range<usize>) -> *mut u8 {
        assert!(range.start <= range.end && range.end <= self.count);
        self.base.wrapping_offset((range.start as isize).wrapping_mul(self.datatype.extent()))
    }

    pub(super) fn slice(&self, range: Range<usize>) -> Items {
        Items { base: self.start_of(&range), count: range.len(), ..self.clone() }
    }

    #[inline(always)]
    pub fn buffer(&self) -> Buffer {
        // SAFETY: passed on from whoever made these items.
        unsafe { Buffer::new(self.base, self.count, &self.datatype) }.located(self.kind)
    }

    pub fn part(&self, range: Range<usize>) -> Buffer {
        // SAFETY: they are some of these items.
        unsafe { Buffer::new(self.start_of(&range), range.len(), &self.datatype) }.located(self.kind)
    }

    /// Copies as many items from elsewhere, unless they are these very ones.
    pub(super) fn assign(&self, source: &Items) {
        if self.base != source.base {
            let data = source.buffer();
            self.buffer().copy_from(&data, data.len());
        }
    }
}

/// A buffer for each rank.
#[derive(Clone)]
pub enum Blocks {
    /// That many items each, one block after another.
    Even(Items, usize),
    /// As in the `v` calls.
    Uneven(Vec<Buffer>),
    /// As in the `w` calls, which do not match those.
    Typed(Vec<Buffer>),
    /// One buffer for all.
    Same(Buffer),
}

/// Blocks of plain bytes, one after another.
pub(super) struct Row {
    all: Buffer,
    pub each: usize,
}

impl Row {
    #[inline(always)]
    pub fn get(&self, rank: usize) -> Buffer {
        self.all.contiguous_part(rank * self.each..(rank + 1) * self.each).expect("it is plain")
    }
}

impl Blocks {
    /// Consecutive parts of scratch bytes, with those lengths.
    pub(super) fn cut<T: Plain>(bytes: &Scratch<T>, lengths: impl IntoIterator<Item = usize>) -> Blocks {
        let mut end = 0;
        let next = |len| {
            end += len;
            bytes.part(end - len..end)
        };
        Blocks::Uneven(lengths.into_iter().map(next).collect())
    }

    /// The bytes of that rank's block.
    #[inline]
    pub(super) fn len_of(&self, rank: usize) -> usize {
        match self {
            Blocks::Even(items, each) => each * items.datatype.size(),
            Blocks::Uneven(buffers) | Blocks::Typed(buffers) => buffers[rank].len(),
            Blocks::Same(buffer) => buffer.len(),
        }
    }

    #[inline]
    pub(super) fn mean_len(&self) -> usize {
        match self {
            Blocks::Uneven(buffers) | Blocks::Typed(buffers) => {
                buffers.iter().map(Buffer::len).sum::<usize>().div_ceil(buffers.len())
            }
            _ => self.len_of(0),
        }
    }

    #[inline(always)]
    pub(super) fn as_row(&self) -> Option<Row> {
        let Blocks::Even(items, each) = self else { return None };
        let size = items.datatype.as_named()?.size();
        Some(Row { all: Some(items.buffer()).filter(Buffer::is_plain)?, each: each * size })
    }

    pub fn get(&self, rank: usize) -> Buffer {
        match self {
            Blocks::Even(items, each) => items.part(rank * each..(rank + 1) * each),
            Blocks::Uneven(buffers) | Blocks::Typed(buffers) => buffers[rank].clone(),
            Blocks::Same(buffer) => buffer.clone(),
        }
    }
}
