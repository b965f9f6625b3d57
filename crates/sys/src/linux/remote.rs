//! Reading and writing another process's memory with one copy.

use std::ffi::c_ulong;
use std::sync::OnceLock;

use rustix::process::{PTracer, Pid, set_ptracer};

/// How to find a process. The cookie guards against a PID that another namespace has reused.
#[derive(Clone, Copy)]
pub struct Identity {
    pub pid: u32,
    pub cookie_address: u64,
    pub cookie: u64,
}

impl Identity {
    pub fn own() -> Identity {
        static COOKIE: OnceLock<u64> = OnceLock::new();
        let cookie = COOKIE.get_or_init(crate::host::random);
        let cookie_address = std::ptr::from_ref(cookie).expose_provenance() as u64;
        Identity { pid: std::process::id(), cookie_address, cookie: *cookie }
    }
}

/// Under Yama, lets the descendants of `ancestor` read this process.
pub fn allow_readers_below(ancestor: u32) {
    if let Some(pid) = Pid::from_raw(ancestor as i32) {
        // It fails where there is no Yama, and then nothing is needed.
        let _ = set_ptracer(PTracer::ProcessID(pid));
    }
}

type SystemCall = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    c_ulong,
    *const libc::iovec,
    c_ulong,
    c_ulong,
) -> isize;

#[derive(Clone, Copy)]
pub struct RemoteMemory {
    pid: libc::pid_t,
}

impl RemoteMemory {
    /// `None` if reading is denied, or if the PID is somebody else's.
    pub fn open(identity: Identity) -> Option<RemoteMemory> {
        let memory = RemoteMemory { pid: identity.pid as libc::pid_t };
        let mut cookie = [0; 8];
        // SAFETY: the destination is a local array of that length.
        let read = unsafe { memory.read(identity.cookie_address, cookie.as_mut_ptr(), cookie.len()) };
        (read && u64::from_ne_bytes(cookie) == identity.cookie).then_some(memory)
    }

    pub fn pid(self) -> i32 {
        self.pid
    }

    /// Returns whether all of it was copied. It comes before the caller's later loads and stores.
    ///
    /// # Safety
    /// `into` must be valid for writing `len` bytes.
    pub unsafe fn read(self, address: u64, into: *mut u8, len: usize) -> bool {
        // SAFETY: passed on from the caller.
        let is_copied = unsafe { self.copy(libc::process_vm_readv, address, into, len) };
        // A system call is no barrier.
        crate::completion::of_loads();
        is_copied
    }

    /// Returns whether all of it was copied.
    ///
    /// # Safety
    /// `from` must be valid for reading `len` bytes, and the other process must have offered that range.
    pub unsafe fn write(self, address: u64, from: *const u8, len: usize) -> bool {
        // SAFETY: passed on from the caller. This call only reads the local range.
        unsafe { self.copy(libc::process_vm_writev, address, from.cast_mut(), len) }
    }

    unsafe fn copy(self, call: SystemCall, address: u64, local: *mut u8, len: usize) -> bool {
        let mut done = 0;
        // One call moves at most 2 GiB.
        while done < len {
            let piece =
                |base: *mut u8| libc::iovec { iov_base: base.wrapping_add(done).cast(), iov_len: len - done };
            // SAFETY: the caller vouches for the local range, and the kernel checks the remote one.
            match unsafe { call(self.pid, &piece(local), 1, &piece(address as *mut u8), 1, 0) } {
                ..=0 => return false,
                copied => done += copied as usize,
            }
        }
        true
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_process_with_another_cookie_is_not_trusted() {
        let own = Identity::own();
        assert!(RemoteMemory::open(Identity { cookie: !own.cookie, ..own }).is_none());
        assert!(RemoteMemory::open(Identity { cookie_address: 8, ..own }).is_none());
    }
}
