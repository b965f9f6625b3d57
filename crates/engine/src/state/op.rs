//! A send or a receive that has started.

use rankwire_datatype::{Buffer, MemoryKind};
use rankwire_transport::Peer;

use crate::frame::Label;
use crate::outcome::{Fault, Outcome};

#[derive(Clone, Copy)]
pub enum Stage {
    /// A receive that has not matched.
    Posted,
    /// A send whose RTS has not been answered, or that is parked.
    AwaitsCts {
        label: Label,
        is_retracted: bool,
    },
    /// In these two, data is on its way.
    Sending,
    Receiving,
    /// A receive that has stored the first chunks of a stream.
    Filling {
        arrived: usize,
    },
    /// A posted receive that reports [`crate::Fault::Held`].
    Held,
    Done,
}

/// Who takes an operation's outcome.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watcher {
    /// A thread, which comes to look.
    Caller,
    /// A task, which must be woken.
    Task,
    Nobody,
}

pub struct Op {
    pub buffer: Buffer,
    pub stage: Stage,
    pub peer: Peer,
    pub outcome: Outcome,
    pub watcher: Watcher,
    /// See [`crate::Lane::receive_past_caches`].
    pub bypasses_caches: bool,
    /// A number of the caller's, such as the handle whose error handler applies.
    pub owner: u32,
}

impl Op {
    #[inline(always)]
    pub fn new(buffer: Buffer, stage: Stage, peer: Peer, owner: u32) -> Op {
        let (outcome, watcher) = (Outcome::EMPTY, Watcher::Caller);
        Op { buffer, stage, peer, outcome, watcher, bypasses_caches: false, owner }
    }

    /// That many bytes are about to stream, chunk by chunk.
    #[inline]
    pub fn start_pipeline(&mut self, len: usize) {
        if self.buffer.kind() != MemoryKind::Host {
            self.buffer = self.buffer.pipelined(len);
        }
    }

    /// If the driver has failed it, that is its outcome. Where it has a request, no other call need report that.
    #[cold]
    pub fn claim_failure(&mut self) {
        if self.buffer.region().is_some()
            && (rankwire_gpu::has_failed() || self.buffer.is_intact() == Some(false))
        {
            self.outcome.fault.get_or_insert(Fault::Driver);
            if self.owner != 0 && !self.is_detached() {
                rankwire_gpu::take_failure();
            }
        }
    }

    #[inline(always)]
    pub fn outcome(&self) -> Option<Outcome> {
        matches!(self.stage, Stage::Held | Stage::Done).then_some(self.outcome)
    }

    #[inline(always)]
    pub fn is_posted(&self) -> bool {
        matches!(self.stage, Stage::Posted | Stage::Held)
    }

    #[inline(always)]
    pub fn is_detached(&self) -> bool {
        self.watcher == Watcher::Nobody
    }

    pub fn awaits_cts_from(&self, peer: Peer) -> bool {
        matches!(self.stage, Stage::AwaitsCts { .. }) && self.peer == peer
    }

    /// It is a send that has not ended, or a receive that has matched and not ended.
    pub fn is_under_way(&self) -> bool {
        !matches!(self.stage, Stage::Posted | Stage::Held | Stage::Done)
    }

    pub fn has_data_moving(&self) -> bool {
        matches!(self.stage, Stage::Sending | Stage::Receiving | Stage::Filling { .. })
    }
}
