//! Strings, which Fortran pads with blanks.
//!
//! `c` gives C's argument, and dropping writes the result back. Whoever calls `new` vouches for the pointers.

use std::ptr::null_mut;
use std::slice;

use crate::entry_points::c;
use crate::handles::comm_in_c;
use crate::integers::value;
use crate::{abi, place, sentinels};

pub struct Text(Vec<u8>);

impl Text {
    pub unsafe fn new(start: *mut u8, len: usize) -> Text {
        // SAFETY: the contract.
        let padded: &[u8] = if len == 0 { &[] } else { unsafe { slice::from_raw_parts(start, len) } };
        let end = padded.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1);
        Text([&padded[..end], &[0]].concat())
    }

    /// Without leading blanks too.
    pub unsafe fn trimmed(start: *mut u8, len: usize) -> Text {
        // SAFETY: the contract.
        let Text(bytes) = unsafe { Text::new(start, len) };
        Text(bytes.into_iter().skip_while(|&byte| byte == b' ').collect())
    }

    pub fn c(&mut self) -> *mut u8 {
        self.0.as_mut_ptr()
    }
}

/// A string that a call may set.
pub struct OutText {
    start: *mut u8,
    len: usize,
    /// It has no zero until the call writes one.
    room: Vec<u8>,
}

impl OutText {
    pub unsafe fn new(start: *mut u8, len: usize) -> OutText {
        // The longest of the library's strings fits, even where the program's variable is too short for it.
        let longest = abi::MPI_MAX_LIBRARY_VERSION_STRING.max(abi::MPI_MAX_PORT_NAME);
        OutText { start, len, room: vec![b' '; len + longest as usize] }
    }

    pub fn c(&mut self) -> *mut u8 {
        self.room.as_mut_ptr()
    }
}

impl Drop for OutText {
    fn drop(&mut self) {
        if let Some(zero) = self.room.iter_mut().find(|byte| **byte == 0) {
            *zero = b' ';
            // SAFETY: see the module. The room is longer than the string.
            unsafe { self.start.copy_from(self.room.as_ptr(), self.len) };
        }
    }
}

/// Only the root of a spawn has arrays of strings that can be read.
pub unsafe fn is_root(comm: *mut u8, root: *mut u8) -> bool {
    let mut rank = abi::MPI_UNDEFINED;
    // SAFETY: the contract.
    unsafe {
        c::PMPI_Comm_rank(comm_in_c(value(comm)), place(&mut rank)) == abi::MPI_SUCCESS
            && rank == value::<i32>(root)
    }
}

/// An array of pointers that ends with a null one, and what they point to.
pub struct Pointers<T> {
    _targets: Vec<T>,
    pointers: Vec<*mut u8>,
}

impl<T> Pointers<T> {
    fn to(targets: impl Iterator<Item = T>, pointer: impl Fn(&mut T) -> *mut u8) -> Pointers<T> {
        let mut targets: Vec<T> = targets.collect();
        Pointers {
            pointers: targets.iter_mut().map(pointer).chain([null_mut()]).collect(),
            _targets: targets,
        }
    }

    fn null() -> Pointers<T> {
        Pointers { _targets: Vec::new(), pointers: Vec::new() }
    }

    pub fn c(&mut self) -> *mut u8 {
        if self.pointers.is_empty() { null_mut() } else { place(&mut self.pointers[..]) }
    }
}

pub type Texts = Pointers<Text>;
pub type TextLists = Pointers<Texts>;

/// Strings that are `step` bytes apart. The caller takes only as many as there are.
unsafe fn every(first: *mut u8, len: usize, step: usize) -> impl Iterator<Item = Text> {
    // SAFETY: the contract.
    (0..).map(move |index| unsafe { Text::trimmed(first.add(index * step), len) })
}

unsafe fn up_to_a_blank_one(first: *mut u8, len: usize, step: usize) -> Texts {
    // SAFETY: the contract.
    Pointers::to(unsafe { every(first, len, step) }.take_while(|text| text.0 != [0]), Text::c)
}

impl Texts {
    pub unsafe fn array(first: *mut u8, len: usize, count: i32, is_root: bool) -> Texts {
        let count = if is_root { count.max(0) as usize } else { 0 };
        // SAFETY: the contract.
        Pointers::to(unsafe { every(first, len, len) }.take(count), Text::c)
    }

    pub unsafe fn list(first: *mut u8, len: usize, is_root: bool) -> Texts {
        if !is_root || sentinels::is_no_arguments(first) {
            return Pointers::null();
        }
        // SAFETY: the contract.
        unsafe { up_to_a_blank_one(first, len, len) }
    }
}

impl TextLists {
    /// Each list is a row of a matrix of `count` rows.
    pub unsafe fn new(first: *mut u8, len: usize, count: i32, is_root: bool) -> TextLists {
        if !is_root || sentinels::is_no_arguments(first) {
            return Pointers::null();
        }
        let rows = count.max(0) as usize;
        // SAFETY: the contract.
        let row = |index| unsafe { up_to_a_blank_one(first.add(index * len), len, rows * len) };
        Pointers::to((0..rows).map(row), Texts::c)
    }
}
