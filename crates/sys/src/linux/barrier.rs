//! An asymmetric memory barrier among the threads of a process: free on the side that runs often, a system call on the other.

use std::sync::OnceLock;

use rustix::thread::{MembarrierCommand, membarrier};

/// Proof that this process may use [`Barrier::heavy`].
#[derive(Clone, Copy, Debug)]
pub struct Barrier(());

impl Barrier {
    /// `None` where the kernel or a sandbox denies `membarrier`.
    pub fn register() -> Option<Barrier> {
        static REGISTERED: OnceLock<bool> = OnceLock::new();
        let register = || membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok();
        (cfg!(loom) || *REGISTERED.get_or_init(register)).then_some(Barrier(()))
    }

    /// A process that has been restored from an image may have lost its registration.
    pub fn renew(self) -> std::io::Result<()> {
        Ok(membarrier(MembarrierCommand::RegisterPrivateExpedited)?)
    }

    /// Turns each [`light_fence`](crate::sync::light_fence) of this process into a full one. It interrupts only the
    /// cores that are running our threads.
    #[cfg_attr(loom, track_caller)]
    pub fn heavy(self) {
        #[cfg(loom)]
        crate::sync::heavy_fence();
        #[cfg(not(loom))]
        membarrier(MembarrierCommand::PrivateExpedited).expect("membarrier was denied after MPI started");
    }
}
