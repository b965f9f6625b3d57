//! Items that are no slice: those that lie apart, or in a GPU's memory.

use std::fmt;
use std::marker::PhantomData;

use crate::error::ensure;
use crate::place::Place;
use crate::{Data, Datatype, Dynamic, Item, Result};

/// Items to send that need not lie in a row, nor in the host's memory. They travel as a slice of them would, with no
/// copy in between.
///
/// A slice converts into one, and with the feature `ndarray` so does an `ArrayView`, whose items go in their logical
/// order. If a view is out of range, the call that takes it fails.
///
/// A [`Datatype`] can be laid only over plain numbers:
///
/// ```compile_fail,E0080
/// rankwire::ViewMut::dynamic(&mut [true], 1, &rankwire::Datatype::of::<u8>());
/// ```
pub struct View<'a, T>(Result<Place>, PhantomData<&'a [T]>);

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
pub struct ViewMut<'a, T>(Result<Place>, PhantomData<&'a mut [T]>);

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
        }

        impl<'a> $view<'a, Dynamic> {
            /// `len` items of that datatype, in the bytes of `all`. A `B` must have no padding, and any bits must be one.
            pub fn dynamic<B: Data>(all: &'a $($mut)? [B], len: usize, datatype: &Datatype) -> Self {
                // SAFETY: the view borrows the slice.
                $view(unsafe { Place::within(&raw $pointer *all as *mut [B], len, &datatype.0) }, PhantomData)
            }

            /// `len` items of that datatype at an address, which may be on a GPU.
            ///
            /// # Safety
            /// The bytes that the items cover are initialised, and for `'a` are used as a slice of the same kind would
            /// allow. Whatever a call writes to them is a valid value. For a GPU, see [`device`](View::device).
            pub unsafe fn raw(start: *$pointer u8, len: usize, datatype: &Datatype) -> Self {
                // SAFETY: passed on from the caller.
                $view(unsafe { Place::at(start as *mut u8, len, &datatype.0) }.and_then(Place::located), PhantomData)
            }

            /// The slice, if it was [erased](Self::erase) from one of `T` in the host's memory.
            pub fn downcast<T: Data>(self) -> Option<&'a $($mut)? [T]> {
                // SAFETY: the view has borrowed that very slice.
                self.0.ok()?.as_slice().map(|slice| unsafe { & $($mut)? *slice })
            }
        }

        impl<'a, T: Item> $view<'a, T> {
            /// The same items, in a view whose type does not say what they are. Those that arrive are still checked.
            pub fn erase(self) -> $view<'a, Dynamic> {
                $view(self.0, PhantomData)
            }

            /// The type of its items, and their number.
            pub fn items(&self) -> Result<(Datatype, usize)> {
                self.0.clone().map(|place| (Datatype(place.item), place.len))
            }

            pub(crate) fn place(self) -> Result<Place> {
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

impl<T> Clone for View<'_, T> {
    fn clone(&self) -> Self {
        View(self.0.clone(), PhantomData)
    }
}

impl<T: Item> View<'_, T> {
    /// The bytes that a message of these items has. Such bytes can be joined, and sent as `u8`s.
    pub fn pack(self) -> Result<Vec<u8>> {
        let place = self.place()?;
        let bytes = place.buffer().to_vec();
        place.check_read().map(|()| bytes)
    }
}

impl<T: Item> ViewMut<'_, T> {
    /// The same view for one call, after which this one can be used again.
    pub fn reborrow(&mut self) -> ViewMut<'_, T> {
        ViewMut(self.0.clone(), PhantomData)
    }

    /// The same items, to send.
    pub fn as_view(&self) -> View<'_, T> {
        View(self.0.clone(), PhantomData)
    }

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
