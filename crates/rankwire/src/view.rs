//! Items that are no slice: those that lie apart, or in a GPU's memory.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Once;

use rankwire_datatype::{Buffer, Datatype, MemoryKind, Named, TypeError};
use rankwire_mpi::coll::Items;
use rankwire_mpi::p2p;

use crate::data::{datatype, measures};
use crate::error::{ensure, error};
use crate::memory::{check_gpu, not_valid};
use crate::{Data, Result, Status, job};

/// Items to send that need not lie in a row, nor in the host's memory. They travel as a slice of them would, with no
/// copy in between.
///
/// A slice converts into one, and with the feature `ndarray` so does an `ArrayView`, whose items go in their logical
/// order. If a view is out of range, the call that takes it fails.
pub struct View<'a, T>(Result<Place<T>>, PhantomData<&'a [T]>);

/// A [`View`] to receive into. What lies between its items is left alone.
///
/// It borrows them as a slice would:
///
/// ```compile_fail,E0506
/// # rankwire::run(|world| {
/// let mut numbers = [0; 4];
/// world.scope(|scope| {
///     std::mem::forget(scope.receive_view(rankwire::ViewMut::strided(&mut numbers, 2, 1, 2), 0, 0)?);
///     numbers[0] = 1;
///     Ok(())
/// })?;
/// # Ok(()) });
/// ```
pub struct ViewMut<'a, T>(Result<Place<T>>, PhantomData<&'a mut [T]>);

/// Where a view's items lie. It falls under the rule of `memory`.
pub(crate) struct Place<T> {
    items: Items,
    pub len: usize,
    /// Whether `items` are `len` of `T`, and not one of a type that covers them all.
    is_row: bool,
    /// If some bits are no `T`, a type with a byte where each item starts.
    starts: Option<Datatype>,
    of: PhantomData<fn(T) -> T>,
}

/// Repeats an item along axes of that many steps of that many items, the outermost first.
fn along<T>(axes: &[(usize, isize)], item: &Datatype) -> Result<Datatype, TypeError> {
    axes.iter().rev().try_fold(item.clone(), |inner, &(len, stride)| {
        // The stride of an axis that takes no step may be anything.
        let stride = if len > 1 { stride.saturating_mul(size_of::<T>() as isize) } else { 0 };
        Datatype::hvector(len as i64, 1, stride, &inner)
    })
}

impl<T: Data> Place<T> {
    /// # Safety
    /// `arrange` puts its argument at the offset from `base` of each of `len` items, which are the view's.
    unsafe fn new(
        base: *mut T,
        len: usize,
        arrange: impl Fn(&Datatype) -> Result<Datatype, TypeError>,
    ) -> Result<Self> {
        let arrange =
            |item: Datatype| arrange(&item).map_err(|cause| error!(Count, "the view is too large: {cause}"));
        let starts = measures::<T>().is_restricted.then(|| arrange(Named::Byte.into())).transpose()?;
        // SAFETY: passed on from the caller.
        let items = unsafe { Items::new(base.cast(), 1, arrange(datatype::<T>())?) };
        Ok(Place { items, len, is_row: false, starts, of: PhantomData })
    }

    /// # Safety
    /// Here and below, the items of `all` are the view's.
    unsafe fn row(all: *mut [T]) -> Result<Self> {
        let (base, len) = (all.cast::<T>(), all.len());
        // SAFETY: both describe the items of `all`.
        unsafe {
            let place = Place::new(base, len, |item| along::<T>(&[(len, 1)], item))?;
            Ok(Place { items: Items::new(base.cast(), len, datatype::<T>()), is_row: true, ..place })
        }
    }

    unsafe fn strided(all: *mut [T], blocks: usize, block_len: usize, stride: usize) -> Result<Self> {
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
        unsafe { Place::new(all.cast(), count, |item| along::<T>(&axes, item)) }
    }

    unsafe fn picked(all: *mut [T], indices: &[usize]) -> Result<Self> {
        let offset = |&index: &usize| {
            ensure!(index < all.len(), Count, "an index is {index}, but the slice has {} items", all.len());
            Ok((index * size_of::<T>()) as isize)
        };
        let offsets = indices.iter().map(offset).collect::<Result<Vec<_>>>()?;
        // SAFETY: the offsets are those of items in `all`.
        unsafe { Place::new(all.cast(), indices.len(), |item| Datatype::hindexed_block(1, &offsets, item)) }
    }

    unsafe fn device(all: *mut [T]) -> Result<Self> {
        const { assert!(!measures::<T>().is_restricted, "a `bool`, `char` or enum cannot be checked on a GPU") };
        static START: Once = Once::new();
        let engine = job::runtime()?.engine;
        START.call_once(|| rankwire_gpu::start(&engine.tuning.gpu, engine.settings().gpu, false));
        // The program may have loaded the driver from outside the loader's path.
        rankwire_gpu::has_driver(engine.settings().gpu);
        // SAFETY: passed on from the caller.
        let place = unsafe { Place::row(all) }?;
        let kind = MemoryKind::of(place.items.base(), place.len, place.items.datatype(), true);
        let kind = kind.map_err(|cause| error!(Buffer, "the view {cause}"))?;
        Ok(Place { items: place.items.located(kind), ..place })
    }

    /// # Safety
    /// The arguments describe an array whose items are the view's.
    #[cfg(feature = "ndarray")]
    unsafe fn array(first: *mut T, shape: &[usize], strides: &[isize], is_row: bool) -> Result<Self> {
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

    pub fn buffer(&self) -> Buffer {
        self.items.buffer()
    }

    /// The items, if they lie in a row.
    pub fn as_row(&self) -> Option<Items> {
        self.is_row.then(|| self.items.clone())
    }

    /// The end of a call that has only read the items.
    pub fn check_read(&self) -> Result {
        check_gpu(self.items.kind())
    }

    /// Makes values of all items, whether or not the call that wrote them has succeeded.
    pub fn check(&self, outcome: Result) -> Result {
        let runs = self.starts.iter().flat_map(|starts| starts.runs(0..self.len));
        let items = runs.flat_map(|(start, len)| start..start + len as isize).enumerate();
        // SAFETY: each is the offset of an item that is ours, and the core writes only initialised bytes.
        let invalid =
            items.filter(|&(_, at)| !unsafe { T::repair(self.items.base().offset(at).cast()) }).min();
        self.check_read().and(outcome).and(invalid.map_or(Ok(()), |(index, _)| Err(not_valid::<T>(index))))
    }

    /// The end of a receive.
    pub fn status_of(&self, message: &p2p::Status) -> Result<Status> {
        Status::of_checked::<T>(self.check(Ok(())), self.len, message)
    }
}

/// What both kinds of view have.
macro_rules! view {
    ($view:ident $($mut:ident)?, $pointer:ident, $array:ident $first:ident) => {
        impl<'a, T: Data> $view<'a, T> {
            /// That many `blocks` of `block_len` items, which start `stride` items apart. A column of a row-major
            /// matrix is `strided(&matrix[column..], rows, 1, columns)`.
            pub fn strided(all: &'a $($mut)? [T], blocks: usize, block_len: usize, stride: usize) -> Self {
                // SAFETY: the view borrows the slice.
                $view(unsafe { Place::strided(&raw $pointer *all as *mut [T], blocks, block_len, stride) }, PhantomData)
            }

            /// The items with these indices, in this order.
            pub fn picked(all: &'a $($mut)? [T], indices: &[usize]) -> Self {
                // SAFETY: the view borrows the slice.
                $view(unsafe { Place::picked(&raw $pointer *all as *mut [T], indices) }, PhantomData)
            }

            /// `len` items in a GPU's memory, or in managed or host memory. Any bits must be a `T`.
            ///
            /// # Safety
            /// The memory is allocated, and for `'a` is used as a slice of the same kind would allow. That goes for
            /// kernels too, so wait for those that use it first.
            pub unsafe fn device(start: *$pointer T, len: usize) -> Self {
                // SAFETY: passed on from the caller.
                $view(unsafe { Place::device(std::ptr::slice_from_raw_parts_mut(start as *mut T, len)) }, PhantomData)
            }

            pub(crate) fn place(self) -> Result<Place<T>> {
                self.0
            }
        }

        impl<'a, T: Data> From<&'a $($mut)? [T]> for $view<'a, T> {
            fn from(all: &'a $($mut)? [T]) -> Self {
                // SAFETY: the view borrows the slice.
                $view(unsafe { Place::row(&raw $pointer *all as *mut [T]) }, PhantomData)
            }
        }

        #[cfg(feature = "ndarray")]
        impl<'a, T: Data, D: ndarray::Dimension> From<ndarray::$array<'a, T, D>> for $view<'a, T> {
            fn from($($mut)? array: ndarray::$array<'a, T, D>) -> Self {
                let (first, is_row) = (array.$first() as *mut T, array.is_standard_layout());
                // SAFETY: the view takes over the array's borrow.
                $view(unsafe { Place::array(first, array.shape(), array.strides(), is_row) }, PhantomData)
            }
        }

        impl<T> fmt::Debug for $view<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.debug_struct(stringify!($view)).finish_non_exhaustive()
            }
        }
    };
}

impl<T: Data> View<'_, T> {
    /// The bytes that a message of these items has. Such bytes can be joined, and sent as `u8`s.
    pub fn pack(self) -> Result<Vec<u8>> {
        let place = self.place()?;
        let bytes = place.buffer().to_vec();
        place.check_read().map(|()| bytes)
    }
}

impl<T: Data> ViewMut<'_, T> {
    /// Fills the items from the start of such bytes, and returns the rest.
    pub fn unpack(self, bytes: &[u8]) -> Result<&[u8]> {
        let place = self.place()?;
        let (buffer, len) = (place.buffer(), bytes.len());
        ensure!(buffer.len() <= len, Type, "the view has {} bytes, but only {len} are left", buffer.len());
        let (ours, rest) = bytes.split_at(buffer.len());
        buffer.unpack(0, ours);
        place.check(Ok(())).map(|()| rest)
    }
}

view!(View, const, ArrayView as_ptr);
view!(ViewMut mut, mut, ArrayViewMut as_mut_ptr);
