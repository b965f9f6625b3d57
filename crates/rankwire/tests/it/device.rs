//! Device memory, on the stand-in for the driver that the C tests use. The host faults on that memory.

use std::ffi::{CStr, c_void};
use std::mem;
use std::process::Command;

use rankwire::ErrorKind::{InvalidArgument, Other};
use rankwire::op::Sum;
use rankwire::{Communicator, Result, View, ViewMut};

use crate::jobs::{again, role};
use crate::{assert_fails, assert_prints};

const LEN: usize = 1 << 16;
const BYTES: usize = LEN * size_of::<u32>();

fn symbol(name: &CStr) -> *mut c_void {
    // SAFETY: both names are strings.
    unsafe { libc::dlsym(libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW), name.as_ptr()) }
}

/// # Safety
/// The function takes at most these arguments, which suit it.
unsafe fn call(name: &CStr, [a, b, c]: [usize; 3]) {
    // SAFETY: passed on from the caller.
    let function =
        unsafe { mem::transmute::<*mut c_void, extern "C" fn(usize, usize, usize) -> i32>(symbol(name)) };
    assert_eq!(function(a, b, c), 0, "{name:?}");
}

fn address_of<T>(place: *mut T) -> usize {
    place.expose_provenance()
}

fn rank(world: &Communicator) -> Result {
    let (rank, other, mut context, mut first, mut second) =
        (world.rank(), 1 - world.rank(), 0usize, 0usize, 0usize);
    // SAFETY: the calls are as in CUDA's manual. Both arrays have `LEN` items, and one view at a time.
    unsafe {
        call(c"cuInit", [0; 3]);
        call(c"cuDevicePrimaryCtxRetain", [address_of(&raw mut context), 0, 0]);
        call(c"cuCtxSetCurrent", [context, 0, 0]);
        call(c"cuMemAlloc_v2", [address_of(&raw mut first), BYTES, 0]);
        call(c"cuMemAlloc_v2", [address_of(&raw mut second), BYTES, 0]);
        let (view, view_mut) =
            (|at, len| View::device(at as *const u32, len), |at| ViewMut::device(at as *mut u32, LEN));
        let download = |at| {
            let mut items = vec![0u32; LEN];
            call(c"cuMemcpyDtoH_v2", [address_of(items.as_mut_ptr()), at, BYTES]);
            items
        };
        let halves = |a, b| [[a; LEN / 2], [b; LEN / 2]].concat();

        world.send_receive_view(&vec![rank as u32 + 1; LEN][..], rank, view_mut(first), rank, 0)?;
        world.scope(|scope| {
            scope.receive_view(view_mut(second), other, 0)?;
            scope.send_view(view(first, LEN), other, 0).map(drop)
        })?;
        assert!(download(second) == vec![other as u32 + 1; LEN]);
        world.all_to_all_view(view(first, LEN), view_mut(second))?;
        assert!(download(second) == halves(1, 2));
        world.all_reduce_view(view_mut(second), Sum)?;
        world.all_reduce_view(view_mut(second), |a, b| a * b)?;
        assert!(download(second) == halves(4, 16));
        world.all_gather_view(view(first, LEN / 2), view_mut(second))?;
        world.broadcast_view(view_mut(first), 1)?;
        assert!(download(second) == halves(1, 2) && download(first) == halves(2, 2));

        assert_fails(
            world.send_view(view(first, 2 * LEN), other, 0),
            InvalidArgument,
            "allocation in device memory",
        );
        // The stand-in's first word counts down to a copy that fails.
        symbol(c"stand_in").cast::<i64>().write(1);
        world.send(&[1u32], rank, 0)?;
        assert_fails(world.receive_view(view_mut(first), rank, 0), Other, "cuMemcpy");
    }
    println!("rank {rank} has passed");
    Ok(())
}

#[test]
fn views_reach_device_memory() {
    if role().is_some() {
        return rankwire::launch(2, |world| Ok(rank(world)?)).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let script = r#"cc -DBASIC -pthread -shared -fPIC "$0"/../cli/tests/gpu/driver_*.c -o libcuda.so.1"#;
    let mut build = Command::new("sh");
    assert_prints(build.args(["-c", script, env!("CARGO_MANIFEST_DIR")]).current_dir(&folder), 0, &[]);
    let words = ["rank 0 has passed", "rank 1 has passed"];
    assert_prints(again("job").env("LD_LIBRARY_PATH", folder.path()), 0, &words);
}
