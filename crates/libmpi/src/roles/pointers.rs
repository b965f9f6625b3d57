//! Roles that point to numbers or handles.

use std::marker::PhantomData;
use std::ops::Deref;

use rankwire_mpi::{Error, Result, error};

use super::Arg;
use crate::abi::{self, Entry, MPI_UNDEFINED, RawHandle};

#[cold]
#[inline(never)]
pub(super) fn null(name: &str) -> Error {
    error!(Arg, "{name} is NULL")
}

#[inline(always)]
pub(super) fn not_null<P>(pointer: Arg<*mut P>) -> Result<*mut P> {
    if pointer.value.is_null() { Err(null(pointer.name)) } else { Ok(pointer.value) }
}

/// An integer of the program's, of 32 or 64 bits. Whoever makes one vouches that it is valid.
#[derive(Clone, Copy)]
struct Slot {
    address: *mut u8,
    width: u32,
    /// Whether it is a handle of 64 bits, which the ABI may hold in another form than the library.
    is_wide_handle: bool,
}

/// The Rust types of C's integers and handles.
pub trait Stored {
    const IS_WIDE_HANDLE: bool = false;
}

impl Stored for i32 {}
impl Stored for i64 {}
impl Stored for usize {}
impl Stored for isize {}
impl Stored for u64 {
    const IS_WIDE_HANDLE: bool = true;
}

impl Slot {
    #[inline(always)]
    fn new<P: Stored>(pointer: *mut P) -> Slot {
        const { assert!(matches!(size_of::<P>(), 4 | 8)) };
        Slot { address: pointer.cast(), width: size_of::<P>() as u32, is_wide_handle: P::IS_WIDE_HANDLE }
    }

    #[inline(always)]
    fn at(self, index: usize) -> Slot {
        Slot { address: self.address.wrapping_add(index * self.width as usize), ..self }
    }

    #[inline(always)]
    fn read(self) -> i64 {
        // SAFETY: see the type.
        unsafe {
            if self.width == 4 {
                self.address.cast::<i32>().read().into()
            } else if self.is_wide_handle {
                abi::inward(self.address.cast::<u64>().read()).into()
            } else {
                self.address.cast::<i64>().read()
            }
        }
    }

    #[inline(always)]
    fn write(self, value: i64) {
        // SAFETY: see the type.
        unsafe {
            if self.width == 4 {
                self.address.cast::<i32>().write(value as i32)
            } else {
                self.address.cast::<i64>().write(value)
            }
        }
    }
}

pub trait Number: Copy {
    fn widen(self) -> i64;
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Number for $number {
            #[inline(always)]
            fn widen(self) -> i64 {
                self as i64
            }
        }
    )*};
}
numbers!(bool i32 i64 isize usize);

/// A place for a result. Its methods return `Ok`, so that they can end a declaration.
pub struct Out<T>(Slot, PhantomData<T>);

#[inline(always)]
pub unsafe fn out<T, P: Stored>(pointer: Arg<*mut P>) -> Result<Out<T>> {
    Ok(Out(Slot::new(not_null(pointer)?), PhantomData))
}

/// A call that fails leaves `MPI_COMM_NULL`, and programs test for that.
pub unsafe fn new_comm<T, P: Stored>(pointer: Arg<*mut P>) -> Result<Out<T>> {
    // SAFETY: the same contract.
    let place = unsafe { out(pointer) }?;
    place.give(abi::MPI_COMM_NULL).map(|()| place)
}

impl<T> Out<T> {
    #[inline(always)]
    pub fn give(&self, handle: u32) -> Result {
        self.0.write(if self.0.is_wide_handle { abi::outward(handle) as i64 } else { handle.into() });
        Ok(())
    }
}

impl<T: Number> Out<T> {
    /// A value that does not fit becomes `MPI_UNDEFINED`.
    #[inline(always)]
    pub fn set(&self, value: T) -> Result {
        self.set_or_undefined(Some(value))
    }

    #[inline(always)]
    pub fn set_or_undefined(&self, value: Option<T>) -> Result {
        let value = value.map(T::widen).filter(|&value| self.0.width == 8 || i32::try_from(value).is_ok());
        self.0.write(value.unwrap_or(MPI_UNDEFINED.into()));
        Ok(())
    }
}

pub type Decoder<T> = fn(Arg) -> Result<T>;

/// A value, and the place to put the one that follows it.
pub struct InOut<T> {
    pub value: T,
    out: Out<T>,
}

/// An integer that a nonblocking call sets when it ends.
#[cfg(mpi_abi = "openmpi")]
pub struct Late(pub InOut<i32>);

// SAFETY: the standard has the program keep the place, and leave it alone, until the request is complete.
#[cfg(mpi_abi = "openmpi")]
unsafe impl Send for Late {}

#[inline(always)]
pub unsafe fn in_out<T, P: Stored>(
    pointer: Arg<*mut P>,
    decode: impl FnOnce(Arg) -> Result<T>,
) -> Result<InOut<T>> {
    let slot = Slot::new(not_null(pointer)?);
    Ok(InOut { value: decode(Arg { value: slot.read(), name: pointer.name })?, out: Out(slot, PhantomData) })
}

impl<T> InOut<T> {
    pub fn into_parts(self) -> (T, Out<T>) {
        (self.value, self.out)
    }
}

impl<T> Deref for InOut<T> {
    type Target = Out<T>;

    #[inline(always)]
    fn deref(&self) -> &Out<T> {
        &self.out
    }
}

/// An array whose length the call knows from its other arguments. It may be null if nothing is in it.
pub struct Array<T> {
    first: Slot,
    pub name: &'static str,
    decode: Decoder<T>,
}

/// The same, but the call may write to it.
pub type OutArray<T> = Array<T>;

#[inline(always)]
pub unsafe fn array<T, P: Stored>(pointer: Arg<*mut P>, decode: Decoder<T>) -> Result<Array<T>> {
    Ok(Array { first: Slot::new(pointer.value), name: pointer.name, decode })
}

pub use array as out_array;

impl<T> Array<T> {
    pub fn address(&self) -> *mut u8 {
        self.first.address
    }

    #[inline(always)]
    pub fn place(&self, index: usize) -> Result<Out<T>> {
        if self.first.address.is_null() {
            Err(null(self.name))
        } else {
            Ok(Out(self.first.at(index), PhantomData))
        }
    }

    /// The entries of an array of handles, which is not empty.
    #[inline(always)]
    pub fn handles(&self, len: usize) -> Result<&[Entry]> {
        let Slot { address, width, .. } = self.place(0)?.0;
        assert!(width as usize == size_of::<RawHandle>());
        // SAFETY: see `Slot`. The call's other arguments give the length, and cells allow other pointers to them.
        Ok(unsafe { std::slice::from_raw_parts(address.cast(), len) })
    }

    /// The entry as a number, to be checked in another way.
    #[inline(always)]
    pub fn raw(&self, index: usize) -> Result<Arg> {
        Ok(Arg { value: self.place(index)?.0.read(), name: self.name })
    }

    pub fn get(&self, index: usize) -> Result<T> {
        let in_entry = |error: Error| error.class.error(format_args!("entry {index} of {}", error.message));
        (self.decode)(self.raw(index)?).map_err(in_entry)
    }

    pub fn read(&self, len: usize) -> Result<Vec<T>> {
        (0..len).map(|index| self.get(index)).collect()
    }
}

/// The roles of which any value will do.
pub trait Unchecked {
    fn from_raw(value: i64) -> Self;
}

impl Unchecked for super::RawCount {
    fn from_raw(value: i64) -> Self {
        value
    }
}

impl Unchecked for super::Extent {
    fn from_raw(value: i64) -> Self {
        value as isize
    }
}

impl<T: Unchecked> Array<T> {
    /// [`Array::read`] in one loop, with no call for each entry.
    pub fn numbers(&self, len: usize) -> Result<Vec<T>> {
        Array::joined(std::array::from_ref(self), len)
    }

    /// The same for several arrays of that length, one after another.
    #[inline(always)]
    pub fn joined<const N: usize>(arrays: &[Array<T>; N], len: usize) -> Result<Vec<T>> {
        if len > 0 {
            arrays.iter().try_for_each(|array| array.place(0).map(drop))?;
        }
        let mut numbers = Vec::with_capacity(N.saturating_mul(len));
        for &Array { first, .. } in arrays {
            numbers.extend((0..len).map(move |index| T::from_raw(first.at(index).read())));
        }
        Ok(numbers)
    }
}

impl<T: Number> Array<T> {
    /// Stores as many of the values as there is room for.
    pub fn write(&self, room: usize, values: impl IntoIterator<Item = T>) -> Result {
        values.into_iter().take(room).enumerate().try_for_each(|(index, value)| self.place(index)?.set(value))
    }
}

/// A `void *` that points to a pointer.
pub type OutAddress = Out<usize>;

pub unsafe fn out_address(pointer: Arg<*mut u8>) -> Result<OutAddress> {
    Ok(Out(Slot::new(not_null(pointer)?.cast::<usize>()), PhantomData))
}

/// Triplets of first, last and stride.
pub type Ranges = Array<i32>;

pub unsafe fn ranges(pointer: Arg<*mut i32>) -> Result<Ranges> {
    // SAFETY: the same contract.
    unsafe { array(pointer, super::int) }
}

/// The library finds the program's arguments by itself, and takes none away.
pub type UnusedArgc = ();
pub type UnusedArgv = ();

pub fn unused_argc<P>(_: Arg<*mut P>) -> Result {
    Ok(())
}

pub use unused_argc as unused_argv;
