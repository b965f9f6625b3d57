//! Roles of MPICH's extensions.

use rankwire_mpi::{Result, ensure};

use super::{Arg, Array, aint, array};
use crate::abi::{self, RawHandle};
pub use crate::objects::generalized::PollFn;

pub type WaitFn = Option<extern "C" fn()>;
pub type AsyncPollFn = Option<extern "C" fn(usize) -> i32>;
pub type DestructorFn = Option<extern "C" fn(usize)>;
pub type StatefulUserFn = Option<extern "C" fn(*mut u8, *mut u8, i64, RawHandle, usize)>;
/// A handle of either width is passed in the same register.
pub type StatefulErrorFn = Option<extern "C" fn(usize, i32, usize)>;
pub type StatefulCommErrorFn = StatefulErrorFn;
pub type StatefulWinErrorFn = StatefulErrorFn;
pub type StatefulFileErrorFn = StatefulErrorFn;
pub type StatefulSessionErrorFn = StatefulErrorFn;

pub type AsyncThing = usize;
pub type Pointer = usize;
pub type RequestClass = i32;
pub type SignedCount = i64;
pub use super::{int as request_class, raw_count as signed_count, tool_enum as async_thing};

pub type NullStream = ();

pub fn null_stream(stream: Arg) -> Result<NullStream> {
    ensure!(
        stream.value == i64::from(abi::MPIX_STREAM_NULL),
        Arg,
        "stream is {:#x}, not MPIX_STREAM_NULL",
        stream.value
    );
    Ok(())
}

/// Pairs of an address and a length.
pub type OutPairs = Array<isize>;

pub unsafe fn out_pairs(pointer: Arg<*mut u8>) -> Result<OutPairs> {
    // SAFETY: the same contract.
    unsafe { array(Arg { value: pointer.value.cast::<isize>(), name: pointer.name }, aint) }
}
