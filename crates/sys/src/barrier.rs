//! An asymmetric memory barrier: free on the side that runs often, a system call on the other.

use std::sync::OnceLock;

use rustix::thread::{MembarrierCommand, membarrier};

/// Proof that this process is interrupted by every [`Barrier::heavy`] on the machine.
#[derive(Clone, Copy, Debug)]
pub struct Barrier(());

impl Barrier {
    /// `None` where the kernel or a sandbox denies `membarrier`.
    pub fn register() -> Option<Barrier> {
        static REGISTERED: OnceLock<bool> = OnceLock::new();
        let register = || membarrier(MembarrierCommand::RegisterGlobalExpedited).is_ok();
        (cfg!(loom) || *REGISTERED.get_or_init(register)).then_some(Barrier(()))
    }

    /// A process that has been restored from an image may have lost its registration.
    pub fn renew(self) -> std::io::Result<()> {
        Ok(membarrier(MembarrierCommand::RegisterGlobalExpedited)?)
    }

    /// Turns each [`light`] of every registered process into a full fence.
    pub fn heavy(self) {
        if cfg!(loom) {
            return crate::sync::fence(crate::sync::Ordering::SeqCst);
        }
        membarrier(MembarrierCommand::GlobalExpedited).expect("membarrier was denied after MPI started");
    }
}

/// The cheap half: it binds only the compiler.
#[inline(always)]
pub fn light() {
    #[cfg(loom)]
    if LIGHT_IS_A_FENCE.get() {
        crate::sync::fence(crate::sync::Ordering::SeqCst);
    }
    #[cfg(not(loom))]
    std::sync::atomic::compiler_fence(crate::sync::Ordering::SeqCst);
}

#[cfg(loom)]
thread_local! {
    /// Loom has no asymmetric fence. A model in which no heavy barrier reaches the light side
    /// clears this, so that a fence which is missing there shows.
    pub static LIGHT_IS_A_FENCE: std::cell::Cell<bool> = const { std::cell::Cell::new(true) };
}
