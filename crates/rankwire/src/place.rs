//! Where the items of a view lie, whatever their type.

use std::any::{TypeId, type_name};
use std::sync::Once;

use rankwire_datatype::{Buffer, Datatype, MemoryKind, Named, TypeError};
use rankwire_mpi::coll::Items;
use rankwire_mpi::p2p;

use crate::data::{datatype, measures};
use crate::error::{ensure, error};
use crate::memory::{blanks, check_gpu, not_valid};
use crate::{Data, Result, Status, job};

/// It falls under the rule of `memory`.
#[derive(Clone)]
pub(crate) struct Place {
    items: Items,
    /// The type of an item. Its size is not 0.
    pub item: Datatype,
    pub len: usize,
    /// Whether `items` are `len` of `item`, and not one of a type that covers them all.
    is_row: bool,
    /// The Rust type of an item, if it has one.
    id: Option<TypeId>,
    name: &'static str,
    /// `None` if any bits are an item.
    restriction: Option<Restriction>,
}

#[derive(Clone)]
struct Restriction {
    /// A type with a byte where each item starts.
    starts: Datatype,
    /// The item's [`Data::repair`].
    repair: unsafe fn(*mut u8) -> bool,
}

/// The memory of a copy. It may hold bits that are no item, so only the core reads it.
pub(crate) type Room = Vec<u128>;

/// Repeats an item along axes of that many steps of that many items, the outermost first.
fn along<T>(axes: &[(usize, isize)], item: &Datatype) -> Result<Datatype, TypeError> {
    axes.iter().rev().try_fold(item.clone(), |inner, &(len, stride)| {
        // The stride of an axis that takes no step may be anything.
        let stride = if len > 1 { stride.saturating_mul(size_of::<T>() as isize) } else { 0 };
        Datatype::hvector(len as i64, 1, stride, &inner)
    })
}

impl Place {
    /// # Safety
    /// `arrange` puts its argument at the offset from `base` of each of `len` items, which are the view's.
    unsafe fn new<T: Data>(
        base: *mut T,
        len: usize,
        arrange: impl Fn(&Datatype) -> Result<Datatype, TypeError>,
    ) -> Result<Place> {
        let arrange =
            |item: &Datatype| arrange(item).map_err(|cause| error!(Count, "the view is too large: {cause}"));
        let starts = measures::<T>().is_restricted.then(|| arrange(&Named::Byte.into())).transpose()?;
        // SAFETY: its type passes on the contract.
        let repair: unsafe fn(*mut u8) -> bool = |item| unsafe { T::repair(item.cast()) };
        let (item, restriction) = (datatype::<T>(), starts.map(|starts| Restriction { starts, repair }));
        // SAFETY: passed on from the caller.
        let items = unsafe { Items::new(base.cast(), 1, arrange(&item)?) };
        let (id, name) = (Some(TypeId::of::<T>()), type_name::<T>());
        Ok(Place { items, item, len, is_row: false, id, name, restriction })
    }

    /// # Safety
    /// Here and below, the items of `all` are the view's.
    pub unsafe fn row<T: Data>(all: *mut [T]) -> Result<Place> {
        let (base, len) = (all.cast::<T>(), all.len());
        // SAFETY: both describe the items of `all`.
        unsafe {
            let place = Place::new(base, len, |item| along::<T>(&[(len, 1)], item))?;
            Ok(Place { items: Items::new(base.cast(), len, datatype::<T>()), is_row: true, ..place })
        }
    }

    pub unsafe fn strided<T: Data>(
        all: *mut [T],
        blocks: usize,
        block_len: usize,
        stride: usize,
    ) -> Result<Place> {
        let (len, end) =
            (all.len(), blocks.saturating_sub(1).saturating_mul(stride).saturating_add(block_len));
        ensure!(
            block_len <= stride,
            Count,
            "block_len is {block_len}, which is more than the stride of {stride}"
        );
        ensure!(blocks == 0 || end <= len, Count, "the view ends at item {end}, but the slice has {len}");
        let (axes, count) = ([(blocks, stride as isize), (block_len, 1)], blocks * block_len);
        // SAFETY: the blocks lie in `all`.
        unsafe { Place::new(all.cast::<T>(), count, |item| along::<T>(&axes, item)) }
    }

    pub unsafe fn picked<T: Data>(all: *mut [T], indices: &[usize]) -> Result<Place> {
        let offset = |&index: &usize| {
            ensure!(index < all.len(), Count, "an index is {index}, but the slice has {} items", all.len());
            Ok((index * size_of::<T>()) as isize)
        };
        let offsets = indices.iter().map(offset).collect::<Result<Vec<_>>>()?;
        // SAFETY: the offsets are those of items in `all`.
        unsafe {
            Place::new(all.cast::<T>(), indices.len(), |item| Datatype::hindexed_block(1, &offsets, item))
        }
    }

    pub unsafe fn device<T: Data>(all: *mut [T]) -> Result<Place> {
        const { assert!(!measures::<T>().is_restricted, "a `bool`, `char` or enum cannot be checked on a GPU") };
        // SAFETY: passed on from the caller.
        unsafe { Place::row(all) }?.located()
    }

    /// `len` of `item`, which lie in the bytes of `all`.
    pub unsafe fn within<T: Data>(all: *mut [T], len: usize, item: &Datatype) -> Result<Place> {
        const {
            let is_plain = measures::<T>().packed == size_of::<T>() && !measures::<T>().is_restricted;
            assert!(is_plain, "a datatype cannot be laid over padding, or over a `bool`, `char` or enum");
        };
        let ((start, span), bytes) = (item.span(len), all.len() * size_of::<T>());
        let end = start as i128 + span as i128;
        ensure!(
            start >= 0 && end <= bytes as i128,
            Count,
            "the view has the bytes {start}..{end}, but the slice has {bytes}"
        );
        // SAFETY: they lie in `all`, whose bytes are all initialised and may have any value.
        unsafe { Place::at(all.cast(), len, item) }
    }

    /// # Safety
    /// The bytes of `len` such items at `base` are the view's, are initialised, and may have any value.
    pub unsafe fn at(base: *mut u8, len: usize, item: &Datatype) -> Result<Place> {
        ensure!(item.size() > 0, Count, "the datatype has no bytes, so its items cannot be counted");
        let fits = len.checked_mul(item.size()).is_some_and(|bytes| bytes <= isize::MAX as usize);
        ensure!(fits, Count, "the view is too large: it has {len} items of {} bytes", item.size());
        // SAFETY: passed on from the caller.
        let items = unsafe { Items::new(base, len, item.clone()) };
        Ok(Place {
            items,
            item: item.clone(),
            len,
            is_row: true,
            id: None,
            name: "Dynamic",
            restriction: None,
        })
    }

    /// # Safety
    /// The arguments describe an array whose items are the view's.
    #[cfg(feature = "ndarray")]
    pub unsafe fn array<T: Data>(
        first: *mut T,
        shape: &[usize],
        strides: &[isize],
        is_row: bool,
    ) -> Result<Place> {
        let (len, axes): (_, Vec<_>) =
            (shape.iter().product(), shape.iter().copied().zip(strides.iter().copied()).collect());
        // SAFETY: passed on from the caller.
        unsafe {
            match is_row {
                true => Place::row(std::ptr::slice_from_raw_parts_mut(first, len)),
                false => Place::new(first, len, |item| along::<T>(&axes, item)),
            }
        }
    }

    /// The same row, which may be on a GPU.
    pub fn located(self) -> Result<Place> {
        static START: Once = Once::new();
        let engine = job::runtime()?.engine;
        START.call_once(|| rankwire_gpu::start(&engine.tuning.gpu, engine.settings().gpu, false));
        // The program may have loaded the driver from outside the loader's path.
        rankwire_gpu::has_driver(engine.settings().gpu);
        let kind = MemoryKind::of(self.items.base(), self.len, self.items.datatype(), true);
        let kind = kind.map_err(|cause| error!(Buffer, "the view {cause}"))?;
        Ok(Place { items: self.items.located(kind), ..self })
    }

    pub fn buffer(&self) -> Buffer {
        self.items.buffer()
    }

    /// The bytes of a message of its items.
    pub fn bytes(&self) -> usize {
        self.len * self.item.size()
    }

    /// How many items of `other` that is. Two dynamic views may differ in their type.
    pub fn len_in(&self, other: &Place) -> Result<usize> {
        let (bytes, size) = (self.bytes(), other.item.size());
        ensure!(
            bytes.is_multiple_of(size),
            Count,
            "a view has {bytes} bytes, but the other's items have {size}"
        );
        Ok(bytes / size)
    }

    /// The items, if they lie in a row.
    pub fn as_row(&self) -> Option<Items> {
        self.is_row.then(|| self.items.clone())
    }

    pub fn has_type_of(&self, other: &Place) -> bool {
        self.id.is_some() && self.id == other.id
    }

    /// The items, if they are a slice of `T` in the host's memory.
    pub fn as_slice<T: Data>(&self) -> Option<*mut [T]> {
        let is_slice =
            self.is_row && self.id == Some(TypeId::of::<T>()) && self.items.kind().device().is_none();
        is_slice.then(|| std::ptr::slice_from_raw_parts_mut(self.items.base().cast(), self.len))
    }

    /// A copy of the data, as a row of the items of `like`. The room must be kept while that is used.
    pub fn copy_as(&self, like: &Place) -> Result<(Room, Items)> {
        let len = self.len_in(like)?;
        let (start, span) = like.item.span(len);
        // The rest is to align the items, and for a C function that writes the padding after the last.
        let mut room: Room = blanks(span / 16 + 6)?;
        let base = room.as_mut_ptr().cast::<u8>().wrapping_offset((start & !15).wrapping_neg());
        // SAFETY: the items lie in the room.
        let row = unsafe { Items::new(base, len, like.item.clone()) };
        row.buffer().copy_from(&self.buffer(), self.bytes());
        Ok((room, row))
    }

    /// The end of a call that has only read the items.
    pub fn check_read(&self) -> Result {
        check_gpu(self.items.kind())
    }

    /// Makes values of all items, whether or not the call that wrote them has succeeded.
    pub fn check(&self, outcome: Result) -> Result {
        let invalid = self.restriction.as_ref().and_then(|Restriction { starts, repair }| {
            let items = starts.runs(0..self.len).flat_map(|(start, len)| start..start + len as isize);
            // SAFETY: each is the offset of an item that is ours, and the core writes only initialised bytes.
            items.enumerate().filter(|&(_, at)| !unsafe { repair(self.items.base().offset(at)) }).min()
        });
        self.check_read()
            .and(outcome)
            .and(invalid.map_or(Ok(()), |(index, _)| Err(not_valid(index, self.name))))
    }

    /// The end of a receive.
    pub fn status_of(&self, message: &p2p::Status) -> Result<Status> {
        Status::of_checked(self.check(Ok(())), self.len, message, (self.item.size(), self.name))
    }
}
