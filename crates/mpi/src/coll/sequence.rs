//! A collective's place in its communicator's order.

use std::sync::atomic::Ordering;

use rankwire_datatype::Kernel;
use rankwire_engine::{ANY_SOURCE, Envelope, Fault};

use super::node::WARM_UP;
use super::{Call, Signature};
use crate::comm::{Route, Traffic};
use crate::faults::Mismatch;
use crate::p2p::{Status, failure};
use crate::{Comm, Error};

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

impl Comm {
    #[inline(always)]
    pub(crate) fn ticket(&self, call: Call) -> CollSeq {
        let ticket = self.ticket_for(Form::Blocking, call);
        self.last_call.store(ticket.signature.0, Ordering::Relaxed);
        ticket
    }

    #[inline(always)]
    pub(crate) fn ticket_for(&self, form: Form, call: Call) -> CollSeq {
        // Threads must take turns at a communicator's collectives, so there is no race to win.
        let sequence = &self.sequences[form as usize];
        let number = sequence.load(Ordering::Relaxed);
        sequence.store(number.wrapping_add(1), Ordering::Relaxed);
        if number == WARM_UP {
            self.nodes.get(form as usize).inspect(|node| node.set_up(self, form));
        }
        // Forms that share a context differ in the tag's lowest bit.
        let (traffic, lowest_bit) = match form {
            Form::Blocking => (Traffic::Collective, 0),
            Form::Nonblocking => (Traffic::Collective, 1),
            Form::Persistent => (Traffic::Persistent, 0),
        };
        let tag = (number << 1 | lowest_bit) as i32 & i32::MAX;
        CollSeq { context: self.route.context(traffic), tag, signature: Signature::of(call, self.is_inter()) }
    }

    pub(crate) fn is_blocking(&self, context: u64, tag: i32) -> bool {
        context == self.route.context(Traffic::Collective) && tag & 1 == 0
    }

    /// The sender and the signature of a waiting message for that call, if one is out of place.
    pub(super) fn find_stray(
        &self,
        ticket: CollSeq,
        is_stray: impl Fn(Signature) -> bool,
    ) -> Option<(usize, Signature)> {
        let find = |context| {
            self.lane.find_label(&Envelope { context, ..ticket.pattern() }, |label| {
                is_stray(Signature(label.signature))
            })
        };
        Route::sides(ticket.context)
            .find_map(find)
            .map(|label| (label.envelope.source as usize, Signature(label.signature)))
    }

    /// Ends the call on all ranks, since that one is in another, or has chosen another algorithm.
    #[cold]
    pub(super) fn disagree(&self, ticket: CollSeq, rank: usize, theirs: Signature) -> Error {
        // A death leaves ranks out of step, and is then the better explanation.
        let discord = match self.known_failed().is_empty() {
            true => Mismatch::Mismatch([(self.rank() as u32, ticket.signature), (rank as u32, theirs)]),
            false => Mismatch::Death,
        };
        self.abandon(ticket.context, ticket.tag, discord)
    }

    /// Takes the place of a call whose buffers this rank has refused, and ends that call on the others.
    #[cold]
    pub fn forgo(&self, form: Form) {
        let ticket = self.ticket_for(form, Call::Barrier);
        self.disagree(ticket, self.rank(), ticket.signature);
    }

    /// Lets the next blocking call have the number of the last, which has sent nothing.
    pub(super) fn return_ticket(&self) {
        self.sequences[Form::Blocking as usize].fetch_sub(1, Ordering::Relaxed);
    }

    /// The error of a call whose send or receive has failed.
    #[cold]
    pub(super) fn failure_of(&self, ticket: CollSeq, status: Status) -> Error {
        match status.fault {
            Some(Fault::Abandoned) => self.runtime.faults.why_abandoned(ticket.context, ticket.tag),
            _ => None,
        }
        .unwrap_or_else(|| failure(status))
    }
}
