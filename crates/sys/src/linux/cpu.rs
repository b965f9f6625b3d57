//! The CPUs that a process may use.

mod mask;

use std::num::NonZero;
use std::{io, thread};

pub(crate) use mask::Mask;

/// How many CPUs this process can keep busy, counting its affinity mask and its cgroup's quota.
pub fn usable_cores() -> usize {
    // The standard library ignores the mask where the kernel's is wider than 1,024 CPUs.
    let within_quota = thread::available_parallelism().map_or(1, NonZero::get);
    allowed().map_or(within_quota, |cpus| within_quota.min(cpus.len()))
}

/// Gives others a turn on this core. Unlike the standard library's, it calls nothing: after their turns, each
/// page of code on the way would be a miss in the TLB.
#[inline(always)]
pub fn yield_core() {
    rustix::thread::sched_yield();
}

/// Asks for the shortest time slices for this thread. From Linux 6.12 on, it then gets a busy core as soon as it wakes.
pub fn take_short_turns() {
    let size = size_of::<libc::sched_attr>();
    // SAFETY: all zeroes is a `sched_attr`, and both calls keep within its size.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 {
            attributes.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// The numbers of the CPUs in this thread's affinity mask.
pub fn allowed() -> io::Result<Vec<usize>> {
    Ok(Mask::of_thread(0)?.cpus())
}

/// Confines a thread of any process to these CPUs.
pub fn bind(thread: i32, cpus: &[usize]) -> io::Result<()> {
    Mask::of_cpus(cpus).apply_to(thread)
}

/// Lets this thread use the CPUs that another process may use.
pub fn adopt_mask_of(process: u32) -> io::Result<()> {
    Mask::of_thread(process as i32)?.apply_to(0)
}
