//! Roles that are strings. They are bytes, in no particular encoding.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;

use rankwire_mpi::Result;

use super::Arg;
use super::pointers::not_null;

/// It lasts for the call.
pub type Text = &'static OsStr;

pub unsafe fn text(pointer: Arg<*mut u8>) -> Result<Text> {
    // SAFETY: the contract.
    Ok(OsStr::from_bytes(unsafe { CStr::from_ptr(not_null(pointer)?.cast()) }.to_bytes()))
}

pub struct OutText(Arg<*mut u8>);

pub unsafe fn out_text(pointer: Arg<*mut u8>) -> Result<OutText> {
    Ok(OutText(pointer))
}

impl OutText {
    /// Checks the pointer for a call that may store nothing.
    pub fn ensure_room(&self, room: usize) -> Result {
        if room > 0 { not_null(self.0).map(drop) } else { Ok(()) }
    }

    /// Stores as much as fits in `room` bytes with the closing zero. Returns the length stored.
    pub fn set(&self, text: impl AsRef<OsStr>, room: usize) -> Result<usize> {
        let Some(longest) = room.checked_sub(1) else { return Ok(0) };
        let (text, start) = (text.as_ref().as_bytes(), not_null(self.0)?);
        let len = text.len().min(longest);
        // SAFETY: the call knows that the program has given this much room.
        unsafe {
            start.copy_from(text.as_ptr(), len);
            start.add(len).write(0);
        }
        Ok(len)
    }
}

/// An array of strings.
#[derive(Clone, Copy)]
pub struct Argv(Arg<*mut u8>);

pub unsafe fn argv(pointer: Arg<*mut u8>) -> Result<Argv> {
    Ok(Argv(pointer))
}

impl Argv {
    /// At most that many strings, up to a null pointer. A null array has none.
    pub fn read(self, most: usize) -> Vec<Text> {
        let first = self.0.value.cast::<*mut u8>();
        // SAFETY: the array has that many entries, or ends with a null pointer. Each is a string.
        let entry = |index| unsafe { text(Arg { value: first.add(index).read(), name: self.0.name }) }.ok();
        (0..if first.is_null() { 0 } else { most }).map_while(entry).collect()
    }
}

/// An array of such arrays, or `MPI_ARGVS_NULL`.
#[derive(Clone, Copy)]
pub struct Argvs(Arg<*mut u8>);

pub unsafe fn argvs(pointer: Arg<*mut u8>) -> Result<Argvs> {
    Ok(Argvs(pointer))
}

impl Argvs {
    /// The call knows that there is such an entry.
    pub fn get(self, index: usize) -> Argv {
        let first = self.0.value.cast::<*mut u8>();
        // SAFETY: the contract.
        let value = if first.is_null() { self.0.value } else { unsafe { first.add(index).read() } };
        Argv(Arg { value, ..self.0 })
    }
}

/// A string that only some ranks must pass.
#[derive(Clone, Copy)]
pub struct RawText(Arg<*mut u8>);

pub unsafe fn raw_text(pointer: Arg<*mut u8>) -> Result<RawText> {
    Ok(RawText(pointer))
}

impl RawText {
    /// Only those ranks call it.
    pub fn read(self) -> Result<Text> {
        // SAFETY: the contract.
        unsafe { text(self.0) }
    }
}
