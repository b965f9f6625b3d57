//! Roles of the tool interface.

use std::sync::atomic::{AtomicUsize, Ordering};

use rankwire_mpi::{Error, Result, error};

use super::{Arg, CommOrNull, InOut, Out, OutText, Size, comm_or_null, in_out, out, out_text, size};
use crate::abi;

/// How many calls of `MPI_T_init_thread` have not been finalised.
pub static TOOL_USERS: AtomicUsize = AtomicUsize::new(0);

/// These calls return a bare code, and no handler hears of it.
pub fn tool_error(code: i32) -> Error {
    error!(Other, "").with_code(code)
}

/// Stands for the check that the tool interface is initialised. It is no parameter in C.
pub type Tools = ();

pub fn tools() -> Result<Tools> {
    if TOOL_USERS.load(Ordering::Relaxed) > 0 {
        Ok(())
    } else {
        Err(tool_error(abi::MPI_T_ERR_NOT_INITIALIZED))
    }
}

/// The handles are numbers, which the callee checks.
pub type ToolEnum = usize;
pub type CvarHandle = usize;
pub type PvarHandle = usize;
pub type PvarSession = usize;
pub type EventRegistration = usize;
pub type EventInstance = usize;
pub type CallbackSafety = usize;
pub type SourceOrder = usize;
/// The last two arguments of each are the safety that it must have, and the tool's data.
pub type EventFn = Option<extern "C" fn(EventInstance, EventRegistration, i32, usize)>;
pub type EventFreeFn = Option<extern "C" fn(EventRegistration, i32, usize)>;
pub type EventDroppedFn = Option<extern "C" fn(i64, EventRegistration, i32, i32, usize)>;

pub fn tool_enum(handle: Arg) -> Result<usize> {
    Ok(handle.value as usize)
}

pub use {
    tool_enum as callback_safety, tool_enum as cvar_handle, tool_enum as event_instance,
    tool_enum as event_registration, tool_enum as pvar_handle, tool_enum as pvar_session,
};

/// A place for a result, or null if the caller does not want it.
pub struct Maybe<T>(pub Option<Out<T>>);

pub unsafe fn maybe<T, P: super::Stored>(pointer: Arg<*mut P>) -> Result<Maybe<T>> {
    // SAFETY: the same contract.
    Ok(Maybe(unsafe { out(pointer) }.ok()))
}

impl<T: super::Number> Maybe<T> {
    pub fn set(&self, value: T) -> Result {
        self.0.as_ref().map_or(Ok(()), |out| out.set(value))
    }
}

/// The room that the caller has, and a place for the length that is needed. It may be null.
pub type MaybeLength = Option<InOut<Size>>;

pub unsafe fn maybe_length(len: Arg<*mut i32>) -> Result<MaybeLength> {
    // SAFETY: the same contract.
    Ok(unsafe { in_out(len, |room| Ok(size(room).unwrap_or(0))) }.ok())
}

/// The address of a communicator's handle, or null.
pub struct BoundComm(Arg<*mut u8>);

pub unsafe fn bound_comm(pointer: Arg<*mut u8>) -> Result<BoundComm> {
    Ok(BoundComm(pointer))
}

impl BoundComm {
    pub fn find(self) -> Result<CommOrNull> {
        // SAFETY: the contract.
        let handle =
            unsafe { self.0.value.cast::<abi::Entry>().as_ref() }.map_or(abi::MPI_COMM_NULL, abi::Entry::get);
        comm_or_null(Arg { value: handle.into(), name: self.0.name })
    }
}

/// A place for a string, and its length. Either may be null.
pub struct OutName(Option<OutText>, MaybeLength);

pub unsafe fn out_name(text: Arg<*mut u8>, len: Arg<*mut i32>) -> Result<OutName> {
    // SAFETY: the same contract.
    let (place, len) = unsafe { (out_text(text)?, maybe_length(len)?) };
    Ok(OutName((!text.value.is_null()).then_some(place), len))
}

impl OutName {
    /// The length becomes that of what was stored, or of the whole if there is no room, with the closing zero.
    pub fn set(&self, name: &str) -> Result {
        let OutName(place, Some(len)) = self else { return Ok(()) };
        let stored = place.as_ref().filter(|_| len.value > 0).map(|place| place.set(name, len.value));
        len.set(stored.transpose()?.unwrap_or(name.len()) + 1)
    }
}
