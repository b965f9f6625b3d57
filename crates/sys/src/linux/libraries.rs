//! Noticing that the program has loaded a library, in one load.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicUsize;

/// The start of `struct link_map` in `<link.h>`.
#[repr(C)]
struct LinkMap {
    _address_name_and_dynamic: [usize; 3],
    next: AtomicUsize,
}

/// Whether the program has a library of that name. If so, that stays for good.
fn keep(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: it loads nothing, and so runs none of the library's code.
    Some(unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) })
        .filter(|it| !it.is_null())
}

pub fn is_loaded(name: &CStr) -> bool {
    keep(name).is_some()
}

/// A word that is zero for as long as there is no library beyond those of now: the end of the loader's list.
/// The last of those can then no longer be unloaded.
pub fn watch() -> Option<&'static AtomicUsize> {
    unsafe extern "C" fn note(object: *mut libc::dl_phdr_info, _: usize, last: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object, and passes on the pointer from below.
        unsafe { *last.cast::<CString>() = CStr::from_ptr((*object).dlpi_name).into() };
        0
    }
    let (mut last, mut map) = (CString::default(), ptr::null::<LinkMap>());
    // SAFETY: both calls write only those variables. A link map lasts as long as its library.
    unsafe {
        libc::dl_iterate_phdr(Some(note), (&raw mut last).cast());
        libc::dlinfo(keep(&last)?, libc::RTLD_DI_LINKMAP, (&raw mut map).cast());
        Some(&map.as_ref()?.next)
    }
}
