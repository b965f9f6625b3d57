//! Handles and keys in Open MPI's ABI and the standard one, where C's handles are pointers.

use std::ptr::null_mut;

use smallvec::SmallVec;

use crate::entry_points::c;
#[cfg(mpi_abi = "openmpi")]
use crate::entry_points::c::{PMPI_Comm_f2c as comm_from_integer, PMPI_Type_c2f as type_to_integer};
#[cfg(mpi_abi = "standard")]
use crate::entry_points::c::{PMPI_Comm_fromint as comm_from_integer, PMPI_Type_toint as type_to_integer};
use crate::integers::value;
use crate::{abi, place};

pub type RawHandle = u64;

pub fn comm_in_c(comm: i32) -> RawHandle {
    comm_from_integer(comm)
}

/// It must be one of C's handles.
pub unsafe fn type_in_fortran(datatype: RawHandle) -> i32 {
    // SAFETY: the caller says so.
    unsafe { type_to_integer(datatype) }
}

pub fn is_predefined_key(key: i32) -> bool {
    (abi::MPI_TAG_UB..=abi::MPI_WIN_MODEL).contains(&key)
}

pub fn predefined_key_in_c(key: i32) -> i32 {
    key
}

/// C's copy of some handles. Dropping it writes back those that have changed, so the others may be constants.
pub struct Handles {
    first: *mut i32,
    in_c: SmallVec<[RawHandle; 16]>,
    to_c: extern "C" fn(i32) -> RawHandle,
    from_c: unsafe extern "C" fn(RawHandle) -> i32,
}

impl Handles {
    pub unsafe fn new(
        first: *mut u8,
        len: i32,
        to_c: extern "C" fn(i32) -> RawHandle,
        from_c: unsafe extern "C" fn(RawHandle) -> i32,
    ) -> Handles {
        let first = first.cast::<i32>();
        // SAFETY: the contract.
        let in_c = (0..len).map(|index| to_c(unsafe { first.add(index as usize).read() })).collect();
        Handles { first, in_c, to_c, from_c }
    }

    pub fn c(&mut self) -> *mut u8 {
        if self.in_c.is_empty() { null_mut() } else { place(&mut self.in_c[..]) }
    }
}

impl Drop for Handles {
    fn drop(&mut self) {
        for (index, &handle) in self.in_c.iter().enumerate() {
            // SAFETY: whoever called `new` has vouched for the array, and each handle is one that the library gave.
            unsafe {
                let entry = self.first.add(index);
                if (self.to_c)(*entry) != handle {
                    *entry = (self.from_c)(handle);
                }
            }
        }
    }
}

/// Whether a buffer, as C gets it, is `MPI_IN_PLACE`.
pub fn is_in_place(buffer: *mut u8) -> bool {
    buffer == abi::MPI_IN_PLACE as *mut u8
}

/// How many ranks a collective exchanges data with.
pub unsafe fn peers(comm: *mut u8) -> i32 {
    let (mut is_inter, mut size) = (0, 0);
    // SAFETY: the contract.
    unsafe {
        let comm = comm_in_c(value(comm));
        c::PMPI_Comm_test_inter(comm, place(&mut is_inter));
        (if is_inter == 0 { c::PMPI_Comm_size } else { c::PMPI_Comm_remote_size })(comm, place(&mut size));
    }
    size
}

/// How many neighbours a rank sends to, or else receives from.
pub unsafe fn neighbours(comm: *mut u8, is_sending: bool) -> i32 {
    let (mut kind, mut count, mut other) = (abi::MPI_UNDEFINED, 0, [0; 2]);
    // SAFETY: the contract.
    unsafe {
        let comm = comm_in_c(value(comm));
        c::PMPI_Topo_test(comm, place(&mut kind));
        match kind {
            abi::MPI_CART => {
                c::PMPI_Cartdim_get(comm, place(&mut count));
                2 * count
            }
            abi::MPI_GRAPH => {
                c::PMPI_Comm_rank(comm, place(&mut other[0]));
                c::PMPI_Graph_neighbors_count(comm, other[0], place(&mut count));
                count
            }
            abi::MPI_DIST_GRAPH => {
                let [destinations, is_weighted] = other.each_mut().map(place);
                c::PMPI_Dist_graph_neighbors_count(comm, place(&mut count), destinations, is_weighted);
                if is_sending { other[0] } else { count }
            }
            _ => 0,
        }
    }
}
