//! What can be told of an address without touching it.

use std::ops::Range;
use std::{io, ptr};

use rustix::process::{Resource, getrlimit};

/// From the program's own image to the end of its heap. The kernel puts no other mapping there unless it is told to.
pub fn heap() -> Range<usize> {
    // SAFETY: these only read values of the C library's.
    let (image, end) = unsafe { (libc::getauxval(libc::AT_PHDR) as usize, libc::sbrk(0).addr()) };
    // Where the loader was started by hand, all mappings may lie between the two.
    if end.wrapping_sub(image) < 1 << 40 { image..end } else { image..image }
}

/// The upper part of the main thread's stack, which the kernel also keeps free of mappings.
pub fn main_stack() -> Range<usize> {
    // SAFETY: it only reads a value of the C library's.
    let top = unsafe { libc::getauxval(libc::AT_RANDOM) } as usize;
    // The arguments lie above that, and take up to a quarter of the limit.
    top.saturating_sub(getrlimit(Resource::Stack).current.unwrap_or(u64::MAX).min(8 << 20) as usize / 4 * 3)
        ..top
}

/// Whether a load from there would kill the process.
pub fn is_unreadable(address: usize) -> bool {
    let has_faulted = |result: i64| result < 0 && super::socket::is_bad_address(&io::Error::last_os_error());
    let (mut byte, word) = (0u8, ptr::without_provenance_mut::<libc::c_void>(address & !3));
    let into = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
    let from = libc::iovec { iov_base: word, iov_len: 1 };
    // SAFETY: the kernel checks the address, and writes only our own variables. The futex call wakes nobody.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        // The first call also refuses a device's registers. The second does not, but Valgrind objects to it.
        has_faulted(libc::process_vm_readv(libc::getpid(), &into, 1, &from, 1, 0) as i64)
            && has_faulted(libc::syscall(libc::SYS_futex, word, libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG, 0, 0, word, 0))
            // A handler may provide the page on demand.
            && libc::sigaction(libc::SIGSEGV, ptr::null(), &mut action) == 0
            && (action.sa_sigaction == libc::SIG_DFL || action.sa_flags & libc::SA_SIGINFO == 0)
    }
}
