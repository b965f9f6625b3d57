//! Roles of MPICH's extensions.

use rankwire_mpi::{Result, error};

use super::{Arg, Array, aint, array};
use crate::abi::{self, RawHandle};
pub use crate::objects::generalized::PollFn;
use crate::objects::stream::{STREAMS, StreamObject};
use crate::table::Held;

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

/// `None` for `MPIX_STREAM_NULL`.
pub type Stream = Option<Held<StreamObject>>;

pub fn stream(handle: Arg) -> Result<Stream> {
    if handle.value == i64::from(abi::MPIX_STREAM_NULL) {
        return Ok(None);
    }
    let unknown =
        || error!(Arg, "{} is {:#x}, which has been freed or is not a stream", handle.name, handle.value);
    STREAMS.hold(handle.value as u32).map(Some).ok_or_else(unknown)
}

/// Pairs of an address and a length.
pub type OutPairs = Array<isize>;

pub unsafe fn out_pairs(pointer: Arg<*mut u8>) -> Result<OutPairs> {
    // SAFETY: the same contract.
    unsafe { array(Arg { value: pointer.value.cast::<isize>(), name: pointer.name }, aint) }
}
