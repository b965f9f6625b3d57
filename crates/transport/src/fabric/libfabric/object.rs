//! What all of libfabric's objects have in common.

use std::ffi::c_int;
use std::io;
use std::ptr::{NonNull, null_mut};

use super::abi::*;
use super::library::{check, failure};

/// An open object, which begins with a [`fid`]. Its owner drops it before those that it was made from.
pub struct Object<T>(NonNull<T>);

impl<T> Object<T> {
    /// # Safety
    /// If `open` succeeds, it has stored a pointer to a new object.
    pub unsafe fn open(call: &str, open: impl FnOnce(*mut *mut T) -> c_int) -> io::Result<Object<T>> {
        let mut object = null_mut();
        check(call, open(&mut object))?;
        NonNull::new(object).map(Object).ok_or_else(|| failure(call, libc::EINVAL))
    }

    pub fn as_ptr(&self) -> *mut T {
        self.0.as_ptr()
    }

    pub fn fid(&self) -> *mut fid {
        self.as_ptr().cast()
    }

    pub fn bind<U>(&self, other: &Object<U>, flags: u64) -> io::Result<()> {
        // SAFETY: both are open.
        check("fi_bind", unsafe { ((*(*self.fid()).ops).bind)(self.fid(), other.fid(), flags) })
    }

    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: it is open, and the command takes no argument.
        check("fi_enable", unsafe { ((*(*self.fid()).ops).control)(self.fid(), FI_ENABLE, null_mut()) })
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: it is open, and is not used again.
        unsafe { ((*(*self.fid()).ops).close)(self.fid()) };
    }
}
