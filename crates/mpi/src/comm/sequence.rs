//! A collective's place in its communicator's order.

use rankwire_datatype::Kernel;
use rankwire_engine::{ANY_SOURCE, Envelope};

use crate::signature::Signature;

#[derive(Clone, Copy)]
pub(crate) struct CollSeq {
    pub context: u64,
    pub tag: i32,
    pub signature: Signature,
}

/// Each form of call is numbered apart.
#[derive(Clone, Copy)]
pub enum Form {
    Blocking,
    /// The standard wants one order for blocking and nonblocking calls together. But MPICH lets ranks
    /// interleave the two differently, and mpi4py's `Iagree` counts on that.
    Nonblocking,
    Persistent,
}

impl CollSeq {
    pub fn envelope(&self, source: usize) -> Envelope {
        Envelope { context: self.context, source: source as i32, tag: self.tag }
    }

    pub fn pattern(&self) -> Envelope {
        Envelope { context: self.context, source: ANY_SOURCE, tag: self.tag }
    }

    /// Ranks must agree on the operation, where it is a predefined one.
    #[inline(always)]
    pub fn with_kernel(self, kernel: Option<Kernel>) -> CollSeq {
        CollSeq { signature: self.signature.with_operator(kernel.map(Kernel::operator)), ..self }
    }

    /// Which call of its form it is.
    pub fn number(&self) -> u32 {
        self.tag as u32 >> 1
    }
}
