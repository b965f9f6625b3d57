//! The library, the machine, clocks and memory.

use rankwire_mpi::rma::heap;
use rankwire_mpi::{Result, error, hardware};
use rankwire_sys::host;

use crate::abi;
use crate::roles::*;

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

pub fn MPI_Alloc_mem(size: Aint, info: Hints, baseptr: OutAddress) -> Result {
    let size = usize::try_from(size).map_err(|_| error!(Arg, "size is {size}, but must not be negative"))?;
    baseptr.set(heap::allocate(size, info.alignment())?)
}

pub fn MPI_Free_mem(base: Address) -> Result {
    if base.value() == 0 { Ok(()) } else { heap::free(base.value()) }
}
