//! The library, the machine, clocks and memory.

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::sync::Mutex;

use rankwire_mpi::{Result, error, hardware};
use rankwire_sys::host;

use crate::abi;
use crate::roles::*;
use crate::table::lock;

pub fn MPI_Get_version(version: Out<Int>, subversion: Out<Int>) -> Result {
    version.set(abi::MPI_VERSION)?;
    subversion.set(abi::MPI_SUBVERSION)
}

pub fn MPI_Get_library_version(version: OutText, resultlen: Out<Size>) -> Result {
    resultlen.set(version.set(abi::LIBRARY_VERSION, abi::MPI_MAX_LIBRARY_VERSION_STRING as usize)?)
}

pub fn MPI_Get_hw_resource_info(hw_info: Out<Info>) -> Result {
    hw_info.create(hardware::confinement().map(|(kind, only)| (kind, only.is_some().to_string())).collect())
}

pub fn MPI_Get_processor_name(name: OutText, resultlen: Out<Size>) -> Result {
    resultlen.set(name.set(host::name(), abi::MPI_MAX_PROCESSOR_NAME as usize)?)
}

pub fn MPI_Wtime() -> f64 {
    host::program_clock()
}

pub fn MPI_Wtick() -> f64 {
    host::clock_resolution()
}

/// It is there for profilers to replace.
pub fn MPI_Pcontrol(_level: Int) -> Result {
    Ok(())
}

#[doc(alias = "MPI_Address")]
pub fn MPI_Get_address(location: ConstAddress, address: Out<Aint>) -> Result {
    address.set(location.value() as isize)
}

pub fn MPI_Aint_add(base: Aint, disp: Aint) -> Aint {
    base.wrapping_add(disp)
}

pub fn MPI_Aint_diff(addr1: Aint, addr2: Aint) -> Aint {
    addr1.wrapping_sub(addr2)
}

/// What `MPI_Alloc_mem` has given out, by address.
static ALLOCATIONS: Mutex<BTreeMap<usize, Layout>> = Mutex::new(BTreeMap::new());

pub fn MPI_Alloc_mem(size: Aint, info: Hints, baseptr: OutAddress) -> Result {
    let size = usize::try_from(size).map_err(|_| error!(Arg, "size is {size}, but must not be negative"))?;
    let layout = Layout::from_size_align(size.max(1), info.alignment());
    // SAFETY: the layout is not empty.
    let allocated = layout.ok().map(|layout| (unsafe { alloc::alloc(layout) }.expose_provenance(), layout));
    let (address, layout) = allocated
        .filter(|&(address, _)| address != 0)
        .ok_or_else(|| error!(NoMem, "cannot allocate {size} bytes"))?;
    lock(&ALLOCATIONS).insert(address, layout);
    baseptr.set(address)
}

pub fn MPI_Free_mem(base: Address) -> Result {
    let address = base.value();
    match lock(&ALLOCATIONS).remove(&address) {
        // SAFETY: it was allocated with this layout, and has not been freed since.
        Some(layout) => unsafe { alloc::dealloc(std::ptr::with_exposed_provenance_mut(address), layout) },
        None if address == 0 => {}
        None => {
            return Err(error!(
                Base,
                "base is {address:#x}, which has been freed or is not from MPI_Alloc_mem"
            ));
        }
    }
    Ok(())
}
