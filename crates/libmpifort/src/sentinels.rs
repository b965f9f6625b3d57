//! The variables that stand for something by their addresses, such as `MPI_IN_PLACE`.
//!
//! A program may have its own copies, and the loader binds these names to those.

use std::cell::UnsafeCell;
use std::ptr::null_mut;

#[cfg(not(mpi_abi = "mpich"))]
use crate::abi::{MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY};
use crate::integers::store;
use crate::{abi, place, plugins};

#[repr(C)]
struct Variable<const BYTES: usize>(UnsafeCell<[u8; BYTES]>);

// SAFETY: we only take its address.
unsafe impl<const BYTES: usize> Sync for Variable<BYTES> {}

macro_rules! variables {
    ($($name:ident: $symbol:literal, $bytes:literal;)*) => {
        $(
            // Only to a definition outside `.bss` does the linker bind a library's common block, whatever that
            // library hides or binds to itself.
            #[unsafe(link_section = concat!(".data.", $symbol))]
            #[unsafe(export_name = $symbol)]
            static $name: Variable<$bytes> = Variable(UnsafeCell::new([0; $bytes]));

            // The linker warns unless it is as long as gfortran makes it, and at least as aligned.
            // An aligned type would be longer.
            std::arch::global_asm!(concat!(".pushsection .data.", $symbol, ",\"aw\"\n.balign 32\n.popsection"));
        )*

        fn share_with_plugins() {
            plugins::share(&[$(($symbol, $name.at(0))),*]);
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/sentinels.rs"));

impl<const BYTES: usize> Variable<BYTES> {
    #[inline(always)]
    fn at(&self, offset: usize) -> *mut u8 {
        self.0.get().cast::<u8>().wrapping_add(offset)
    }
}

/// A sentinel's address in `mpif.h` and in `mpi_f08`. They are the same in Open MPI's ABI.
macro_rules! both {
    ($classic:ident + $offset:expr, $f08:ident) => {{
        #[cfg(not(mpi_abi = "openmpi"))]
        let classic = $classic.at($offset);
        #[cfg(mpi_abi = "openmpi")]
        let classic = $f08.at(0);
        [classic, $f08.at(0)]
    }};
}

#[cfg(not(mpi_abi = "standard"))]
unsafe extern "C" {
    #[cfg(mpi_abi = "mpich")]
    safe static MPI_UNWEIGHTED: usize;
    #[cfg(mpi_abi = "mpich")]
    safe static MPI_WEIGHTS_EMPTY: usize;
    static mut MPI_F_STATUS_IGNORE: *mut u8;
    static mut MPI_F_STATUSES_IGNORE: *mut u8;
    static mut MPI_F08_STATUS_IGNORE: *mut u8;
    static mut MPI_F08_STATUSES_IGNORE: *mut u8;
}

#[inline(always)]
fn ignored_statuses() -> [*mut u8; 4] {
    let (one, many) =
        (both!(BOTTOM_IN_PLACE_STATUS + 8, F08_STATUS), both!(STATUSES_ERRCODES + 0, F08_STATUSES));
    [one[0], many[0], one[1], many[1]]
}

extern "C" fn at_load() {
    share_with_plugins();
    #[cfg(mpi_abi = "standard")]
    crate::registration::register();
    #[cfg(not(mpi_abi = "standard"))]
    // C code compares the statuses that Fortran gives it with these.
    // SAFETY: the loader calls this before any code can have been given a status of Fortran's.
    unsafe {
        [MPI_F_STATUS_IGNORE, MPI_F_STATUSES_IGNORE, MPI_F08_STATUS_IGNORE, MPI_F08_STATUSES_IGNORE] =
            ignored_statuses();
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

#[inline(always)]
pub fn status(status: *mut u8) -> *mut u8 {
    if ignored_statuses().contains(&status) { abi::MPI_STATUS_IGNORE as *mut u8 } else { status }
}

#[inline(always)]
fn is_either(address: *mut u8, [one, other]: [*mut u8; 2]) -> bool {
    address == one || address == other
}

#[inline(always)]
fn is_in_place(address: *mut u8) -> bool {
    is_either(address, both!(BOTTOM_IN_PLACE_STATUS + 4, F08_IN_PLACE))
}

#[inline(always)]
pub fn buffer(address: *mut u8) -> *mut u8 {
    if is_either(address, both!(BOTTOM_IN_PLACE_STATUS + 0, F08_BOTTOM)) {
        abi::MPI_BOTTOM as *mut u8
    } else if is_in_place(address) {
        abi::MPI_IN_PLACE as *mut u8
    } else if is_either(address, both!(BUFFER_AUTOMATIC + 0, F08_BUFFER_AUTOMATIC)) {
        abi::MPI_BUFFER_AUTOMATIC as *mut u8
    } else {
        address
    }
}

pub fn weights(weights: *mut u8) -> *mut u8 {
    if is_either(weights, both!(UNWEIGHTED + 0, F08_UNWEIGHTED)) {
        MPI_UNWEIGHTED as *mut u8
    } else if is_either(weights, both!(WEIGHTS_EMPTY + 0, F08_WEIGHTS_EMPTY)) {
        MPI_WEIGHTS_EMPTY as *mut u8
    } else {
        weights
    }
}

pub fn errcodes(codes: *mut u8) -> *mut u8 {
    if is_either(codes, both!(STATUSES_ERRCODES + 4 * abi::MPI_F_STATUS_SIZE as usize, F08_ERRCODES)) {
        null_mut()
    } else {
        codes
    }
}

pub fn is_no_arguments(first: *mut u8) -> bool {
    is_either(first, both!(ARGVS_ARGV + 0, F08_ARGVS)) || is_either(first, both!(ARGVS_ARGV + 1, F08_ARGV))
}

/// The address of a detached buffer. Only `mpi_f08` has a place for it.
pub struct Detached(*mut u8, *mut u8);

impl Detached {
    pub unsafe fn new(pointer_or_null: *mut u8) -> Detached {
        Detached(pointer_or_null, null_mut())
    }

    pub fn c(&mut self) -> *mut u8 {
        place(&mut self.1)
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        let is_automatic = self.1 == abi::MPI_BUFFER_AUTOMATIC as *mut u8;
        if !self.0.is_null() {
            // SAFETY: whoever called `new` has vouched for it.
            unsafe { store(self.0, if is_automatic { F08_BUFFER_AUTOMATIC.at(0) } else { self.1 }) };
        }
    }
}
