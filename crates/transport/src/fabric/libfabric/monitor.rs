//! Keeping libfabric's cache of registrations from hooking the allocator.
//!
//! The cache learns from a monitor that memory has gone, and the default monitor patches `munmap` and its kin.
//! Only the environment can choose another, which our mpiexec does. Where nobody has, we put in one of our own
//! that agrees to watch nothing, and then nothing is cached.

use std::ffi::c_int;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use rankwire_sys::region::Region;

use super::abi::*;
use super::library::Library;
use super::object::Object;

/// The release that brought imported monitors.
const VERSION: u32 = 1 << 16 | 13;

extern "C" fn start(_: Any) -> c_int {
    0
}

extern "C" fn stop(_: Any) {}

extern "C" fn subscribe(_: Any, _: Any, _: usize) -> c_int {
    -libc::ENOSYS
}

extern "C" fn unsubscribe(_: Any, _: Any, _: usize) {}

extern "C" fn valid(_: Any, _: Any, _: usize) -> bool {
    false
}

static OPERATIONS: fi_ops_mem_monitor =
    fi_ops_mem_monitor { size: size_of::<fi_ops_mem_monitor>(), start, stop, subscribe, unsubscribe, valid };

/// Returns whether our monitor is in place, and not another that was chosen or running. `fi_getinfo` must have been called.
///
/// It stays for good: libfabric makes it the default of all later domains, whoever opens them, and crashes if it goes.
pub fn refuse_hooks(library: &Library) -> bool {
    static IS_IMPORTED: OnceLock<bool> = OnceLock::new();
    *IS_IMPORTED.get_or_init(|| import(library).map(std::mem::forget).is_some())
}

fn import(library: &Library) -> Option<(Object<fid_mem_monitor>, Region)> {
    let open = library.open.filter(|_| std::env::var_os("FI_MR_CACHE_MONITOR").is_none())?;
    let memory = Region::private(size_of::<fid_mem_monitor>(), 1).ok()?;
    let (name, monitor) = (c"mr_cache".as_ptr(), memory.bytes().cast::<fid_mem_monitor>());
    let fid = fid { fclass: FI_CLASS_MEM_MONITOR as usize, context: null_mut(), ops: null() };
    // SAFETY: the memory is fresh and begins on a page. Binding the monitor to the cache makes it an open object.
    let object = unsafe {
        monitor.write(fid_mem_monitor { fid, export_ops: &OPERATIONS, import_ops: null_mut() });
        let cache =
            Object::open("fi_open", |new| open(VERSION, name, null_mut(), 0, 0, new, null_mut())).ok()?;
        Object::open("fi_import_fid", |new| {
            *new = monitor;
            ((*(*cache.fid()).ops).bind)(cache.fid(), monitor.cast(), 0)
        })
    };
    Some((object.ok()?, memory))
}

#[cfg(test)]
mod tests {
    use super::super::offer::Offer;
    use super::*;

    #[test]
    fn libfabric_takes_our_monitor_and_keeps_it() {
        Offer::all().unwrap();
        let (library, is_chosen) =
            (Library::get().unwrap(), std::env::var_os("FI_MR_CACHE_MONITOR").is_some());
        for _ in 0..2 {
            // libfabric refuses a second one while it has the first.
            assert!(refuse_hooks(library) != is_chosen && import(library).is_none());
        }
    }
}
