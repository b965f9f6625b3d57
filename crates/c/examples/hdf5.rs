//! Each pair of ranks writes a file with parallel HDF5, and reads it back. `scripts/test-hdf5` links and runs it.

use std::ffi::{CString, c_char, c_int, c_uint, c_void};
use std::ptr::null;

use rankwire::Communicator;
use rankwire::op::Sum;

type Id = i64;

const DEFAULT: Id = 0;
const TRUNCATE: c_uint = 2;
const COLLECTIVE: c_int = 1;
const MPI_INFO_NULL: c_int = 0x1c00_0000;
const MPI_INT: c_int = 0x4c00_0405;

unsafe extern "C" {
    static H5P_CLS_FILE_ACCESS_ID_g: Id;
    static H5P_CLS_DATASET_XFER_ID_g: Id;
    static H5T_NATIVE_UINT64_g: Id;
    fn H5open() -> c_int;
    fn H5Idec_ref(id: Id) -> c_int;
    fn H5Pcreate(class: Id) -> Id;
    fn H5Pset_fapl_mpio(list: Id, comm: c_int, info: c_int) -> c_int;
    fn H5Pget_fapl_mpio(list: Id, comm: *mut c_int, info: *mut c_int) -> c_int;
    fn H5Pset_dxpl_mpio(list: Id, mode: c_int) -> c_int;
    fn H5Fcreate(name: *const c_char, flags: c_uint, creation: Id, access: Id) -> Id;
    fn H5Screate_simple(axes: c_int, sizes: *const u64, limits: *const u64) -> Id;
    fn H5Sselect_elements(space: Id, operation: c_int, count: usize, coordinates: *const u64) -> c_int;
    fn H5Dcreate2(file: Id, name: *const c_char, of: Id, space: Id, link: Id, creation: Id, access: Id)
    -> Id;
    fn H5Dwrite(set: Id, of: Id, memory: Id, file: Id, transfer: Id, data: *const c_void) -> c_int;
    fn H5Dread(set: Id, of: Id, memory: Id, file: Id, transfer: Id, data: *mut c_void) -> c_int;
    fn MPI_Send(data: *const c_int, count: c_int, of: c_int, to: c_int, tag: c_int, comm: c_int) -> c_int;
    fn MPI_Comm_free(comm: *mut c_int) -> c_int;
    safe fn MPI_Finalized(flag: &mut c_int) -> c_int;
}

/// HDF5 fails with a negative number.
#[track_caller]
fn ok<T: Copy + Into<i64>>(result: T) -> T {
    assert!(result.into() >= 0, "HDF5 has failed");
    result
}

/// Writes a number from each rank, and returns what the file then has.
fn write_and_read(
    c: &rankwire_c::C,
    pair: &Communicator,
    path: CString,
    own: u64,
) -> rankwire::Result<[u64; 2]> {
    let (handle, mut both, mut copy) = (c.handle(pair)?, [0; 2], 0);
    // SAFETY: the calls are as in the manuals of HDF5 and MPI, and one thread makes them.
    unsafe {
        ok(H5open());
        let (access, transfer) = (H5Pcreate(H5P_CLS_FILE_ACCESS_ID_g), H5Pcreate(H5P_CLS_DATASET_XFER_ID_g));
        ok(H5Pset_fapl_mpio(access, handle.raw(), MPI_INFO_NULL));
        ok(H5Pset_dxpl_mpio(transfer, COLLECTIVE));
        let (file, number) = (ok(H5Fcreate(path.as_ptr(), TRUNCATE, DEFAULT, access)), H5T_NATIVE_UINT64_g);
        let [one, all] = [1, 2].map(|len| ok(H5Screate_simple(1, &len, null())));
        let set = ok(H5Dcreate2(file, c"numbers".as_ptr(), number, all, DEFAULT, DEFAULT, DEFAULT));
        ok(H5Sselect_elements(all, 0, 1, &(pair.rank() as u64)));
        ok(H5Dwrite(set, number, one, all, transfer, (&raw const own).cast()));
        pair.barrier()?;
        ok(H5Dread(set, number, DEFAULT, DEFAULT, transfer, both.as_mut_ptr().cast()));

        // A communicator that HDF5 has made works in Rust, and a message from C reaches Rust.
        ok(H5Pget_fapl_mpio(access, &mut copy, std::ptr::null_mut()));
        let theirs = c.communicator(copy)?;
        MPI_Comm_free(&mut copy);
        assert_eq!(theirs.all_reduce_value(own, Sum)?, both[0] + both[1]);
        let receive = pair.start_receive(vec![0], 1 - pair.rank(), 7)?;
        MPI_Send(&42, 1, MPI_INT, 1 - pair.rank() as c_int, 7, handle.raw());
        assert_eq!(receive.wait()?.0, [42]);
        assert!(c.communicator(copy).is_err());
        [set, one, all, file, access, transfer].into_iter().for_each(|id| _ = ok(H5Idec_ref(id)));
    }
    Ok(both)
}

fn main() -> rankwire::Result {
    rankwire::launch(4, |world| {
        let (color, own) = (world.rank() % 2, 10 * world.rank() as u64);
        let (pair, path) = (world.split(color, 0)?, CString::new(format!("pair-{color}.h5"))?);
        assert!(rankwire_c::share(&pair, |_| Ok(())).is_err());
        let both = rankwire_c::share(world, |c| Ok(write_and_read(c, &pair, path, own)?))?;
        assert_eq!(both, [[0, 20], [10, 30]][color]);
        let mut is_finalized = 0;
        MPI_Finalized(&mut is_finalized);
        assert!(is_finalized == 1 && rankwire_c::share(world, |_| Ok(())).is_err());
        let total = world.all_reduce_value(both[pair.rank()], Sum)?;
        if world.rank() == 0 {
            println!("the files add up to {total}");
        }
        Ok(())
    })
}
