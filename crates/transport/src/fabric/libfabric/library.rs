//! Loading libfabric, and its few functions that are in no table.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;
use std::{io, mem};

use super::abi::*;
use rankwire_sys::process::keeping_signals;

pub struct Library {
    pub version: unsafe extern "C" fn() -> u32,
    pub getinfo: unsafe extern "C" fn(u32, Any, Any, u64, *const fi_info, *mut *mut fi_info) -> c_int,
    pub dupinfo: unsafe extern "C" fn(*const fi_info) -> *mut fi_info,
    pub freeinfo: unsafe extern "C" fn(*mut fi_info),
    pub fabric: unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, Any) -> c_int,
    /// From release 1.13 on.
    pub open: Option<unsafe extern "C" fn(u32, *const c_char, Any, usize, u64, *mut *mut fid, Any) -> c_int>,
    strerror: unsafe extern "C" fn(c_int) -> *const c_char,
}

static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();

impl Library {
    /// It is never unloaded.
    pub fn get() -> io::Result<&'static Library> {
        let library = LIBRARY.get_or_init(|| keeping_signals(Library::load)).as_ref();
        library
            .map_err(|why| io::Error::new(io::ErrorKind::NotFound, format!("cannot load libfabric: {why}")))
    }

    fn load() -> Result<Library, String> {
        // SAFETY: the name is a C string, and libfabric's constructors ask nothing of us.
        let handle = unsafe { libc::dlopen(c"libfabric.so.1".as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        if handle.is_null() {
            return Err(loader_error());
        }
        // SAFETY: these versions of the symbols have the types of the fields, in every release since 1.9.
        unsafe {
            Ok(Library {
                version: function(handle, c"fi_version", c"FABRIC_1.0")?,
                getinfo: function(handle, c"fi_getinfo", c"FABRIC_1.3")?,
                dupinfo: function(handle, c"fi_dupinfo", c"FABRIC_1.3")?,
                freeinfo: function(handle, c"fi_freeinfo", c"FABRIC_1.3")?,
                fabric: function(handle, c"fi_fabric", c"FABRIC_1.1")?,
                open: function(handle, c"fi_open", c"FABRIC_1.5").ok(),
                strerror: function(handle, c"fi_strerror", c"FABRIC_1.0")?,
            })
        }
    }
}

/// # Safety
/// The handle is from `dlopen`, and `F` is the type of a pointer to that function.
unsafe fn function<F>(handle: Any, name: &CStr, version: &CStr) -> Result<F, String> {
    // SAFETY: the caller vouches for the handle and the type.
    unsafe {
        let address = libc::dlvsym(handle, name.as_ptr(), version.as_ptr());
        if address.is_null() { Err(loader_error()) } else { Ok(mem::transmute_copy(&address)) }
    }
}

fn loader_error() -> String {
    // SAFETY: it returns null or a C string.
    unsafe { text(libc::dlerror()) }
}

/// # Safety
/// It is null or a C string.
pub unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller vouches for it.
    if string.is_null() { String::new() } else { unsafe { CStr::from_ptr(string) }.to_string_lossy().into() }
}

/// The error that a positive code stands for.
pub fn failure(action: &str, code: c_int) -> io::Error {
    match Library::get() {
        // SAFETY: it takes any number, and returns a C string.
        Ok(library) => io::Error::other(format!("{action}: {}", unsafe { text((library.strerror)(code)) })),
        Err(error) => error,
    }
}

/// Turns the negative result of a call into an error.
pub fn check(call: &str, result: c_int) -> io::Result<()> {
    if result < 0 { Err(failure(call, result.saturating_neg())) } else { Ok(()) }
}
