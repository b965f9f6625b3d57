//! The sends and receives of one collective call.

use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use rankwire_datatype::Buffer;
use rankwire_engine::{Envelope, Operation, Outcome, Outgoing};

use super::Root;
use crate::comm::{Route, Traffic};
use crate::{Comm, Error, Group, Result, error};

/// The most peers that a rank has transfers open with. It bounds queues at any number of ranks.
const WINDOW: usize = 32;
/// The next step's data follows hard on this one's, and would be unexpected. Past this length, finding
/// room for it and copying it cost more than asking first.
const LONGEST_UNASKED: usize = 256 << 10;

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Barrier,
    Bcast(Root),
    Gather(Root),
    Scatter(Root),
    Reduce(Root),
    Allgather,
    Alltoall,
    Allreduce,
    ReduceScatter,
    Scan,
    Neighbor,
    Create,
    Split,
    Merge,
}

/// In a signature: the sender has had an error, so what it passes on may be garbage.
const TAINTED: u32 = 1 << 31;
const CALL_BITS: u32 = 5;
const CALL_NAMES: [&str; 14] = [
    "a barrier",
    "a broadcast",
    "a gather",
    "a scatter",
    "a reduce",
    "an allgather",
    "an alltoall",
    "an allreduce",
    "a reduce-scatter",
    "a scan",
    "a neighbour collective",
    "the making of a communicator",
    "a split",
    "a merge",
];

impl Call {
    /// The call, and its root plus one. The two sides of an inter-communicator name roots differently.
    #[inline]
    pub(super) fn signature(self, is_inter: bool) -> u32 {
        let (number, root) = match self {
            Call::Barrier => (0, None),
            Call::Bcast(root) => (1, Some(root)),
            Call::Gather(root) => (2, Some(root)),
            Call::Scatter(root) => (3, Some(root)),
            Call::Reduce(root) => (4, Some(root)),
            Call::Allgather => (5, None),
            Call::Alltoall => (6, None),
            Call::Allreduce => (7, None),
            Call::ReduceScatter => (8, None),
            Call::Scan => (9, None),
            Call::Neighbor => (10, None),
            Call::Create => (11, None),
            Call::Split => (12, None),
            Call::Merge => (13, None),
        };
        match root {
            Some(Root::Rank(root)) if !is_inter => number | (root as u32 + 1) << CALL_BITS,
            _ => number,
        }
    }
}

/// The error for two ranks whose signatures differ.
#[cold]
pub(super) fn mismatch(ours: u32, rank: usize, theirs: u32) -> Error {
    let describe = |signature: u32| {
        let name = CALL_NAMES.get(signature as usize % (1 << CALL_BITS)).unwrap_or(&"another collective");
        (signature >> CALL_BITS)
            .checked_sub(1)
            .map_or(name.to_string(), |root| format!("{name} with root {root}"))
    };
    error!(NotSame, "this rank is in {}, but rank {rank} is in {}", describe(ours), describe(theirs))
}

/// A collective's place in its communicator's order.
#[derive(Clone, Copy)]
pub(crate) struct Ticket {
    context: u64,
    tag: i32,
    signature: u32,
}

/// Each form of call is numbered apart.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    Blocking,
    /// The standard wants one order for blocking and nonblocking calls together. But MPICH lets ranks
    /// interleave the two differently, and mpi4py's `Iagree` counts on that.
    Nonblocking,
    Persistent,
}

impl Comm {
    #[inline]
    pub(crate) fn ticket(&self, call: Call) -> Ticket {
        self.ticket_for(Form::Blocking, call)
    }

    #[inline]
    pub(crate) fn ticket_for(&self, form: Form, call: Call) -> Ticket {
        // Threads must take turns at a communicator's collectives, so there is no race to win.
        let sequence = &self.sequences[form as usize];
        let number = sequence.load(Ordering::Relaxed);
        sequence.store(number.wrapping_add(1), Ordering::Relaxed);
        // Forms that share a context differ in the tag's lowest bit.
        let (traffic, lowest_bit) = match form {
            Form::Blocking => (Traffic::Collective, 0),
            Form::Nonblocking => (Traffic::Collective, 1),
            Form::Persistent => (Traffic::Persistent, 0),
        };
        let tag = (number << 1 | lowest_bit) as i32 & i32::MAX;
        Ticket { context: self.route.context(traffic), tag, signature: call.signature(self.is_inter()) }
    }
}

/// Messages between two members are matched in the order in which they were started.
pub struct Team<'a> {
    pub(crate) comm: &'a Comm,
    ticket: Ticket,
    /// Those whom ranks name.
    peers: &'a Group,
    is_inter: bool,
    /// If it has only some of the peers: their ranks, and our place among them.
    subset: Option<(&'a [u32], usize)>,
    /// The team that this is a part of, which keeps the errors of both.
    whole: Option<&'a Team<'a>>,
    error: OnceLock<Error>,
}

/// A receive that has started.
#[must_use]
struct Receive(Operation);

impl<'a> Team<'a> {
    #[inline]
    pub(crate) fn new(comm: &'a Comm, ticket: Ticket) -> Team<'a> {
        Team {
            comm,
            ticket,
            peers: comm.peers(),
            is_inter: comm.is_inter(),
            subset: None,
            whole: None,
            error: OnceLock::new(),
        }
    }

    /// Our own side of an inter-communicator, as an intra-communicator.
    pub(crate) fn local(&self) -> Team<'_> {
        let ticket = Ticket { context: self.ticket.context | Route::LOCAL_SIDE, ..self.ticket };
        let whole = self.whole.or(Some(self));
        Team {
            comm: self.comm,
            ticket,
            peers: self.comm.group(),
            is_inter: false,
            subset: None,
            whole,
            error: OnceLock::new(),
        }
    }

    /// These ranks as a team of their own, if we are one of them.
    pub(super) fn among<'b>(&'b self, ranks: &'b [u32]) -> Option<Team<'b>> {
        let subset = Some((ranks, ranks.iter().position(|&rank| rank as usize == self.comm.rank())?));
        Some(Team { subset, whole: self.whole.or(Some(self)), error: OnceLock::new(), ..*self })
    }

    /// Whether it is the communicator's own group, and all of that.
    pub(super) fn is_whole_group(&self) -> bool {
        !self.is_inter && self.subset.is_none()
    }

    pub(crate) fn rank(&self) -> usize {
        self.subset.map_or(self.comm.rank(), |(_, place)| place)
    }

    fn rank_in_comm(&self, rank: usize) -> usize {
        self.subset.map_or(rank, |(ranks, _)| ranks[rank] as usize)
    }

    /// The number of peers: the size of the remote group, if there is one.
    pub(crate) fn size(&self) -> usize {
        self.subset.map_or(self.peers.len(), |(ranks, _)| ranks.len())
    }

    pub(crate) fn is_inter(&self) -> bool {
        self.is_inter
    }

    pub(crate) fn is_crowded(&self) -> bool {
        // Members must choose alike, and two hosts or jobs may differ in this.
        !self.comm.spans_cliques() && self.comm.runtime.engine.is_crowded()
    }

    pub(crate) fn fail(&self, error: Error) {
        // The first error is the cause of any others.
        let _ = self.whole.unwrap_or(self).error.set(error);
    }

    pub(crate) fn result(&self) -> Result {
        self.error.get().cloned().map_or(Ok(()), Err)
    }

    fn envelope(&self, source: usize) -> Envelope {
        Envelope { context: self.ticket.context, source: source as i32, tag: self.ticket.tag }
    }

    /// Starts a send, to be awaited.
    pub(crate) fn send(&self, to: usize, data: &Buffer) -> Operation {
        let taint = self.whole.unwrap_or(self).error.get().map_or(0, |_| TAINTED);
        let (lane, signature) = (self.comm.lane, self.ticket.signature | taint);
        let to = Outgoing {
            peer: self.peers.peer(self.rank_in_comm(to)),
            envelope: self.envelope(self.comm.rank()),
            signature,
        };
        if lane.try_send(to, data) {
            Operation::complete(lane, Outcome::EMPTY)
        } else {
            lane.send(to, data, data.len() > LONGEST_UNASKED, 0)
        }
    }

    pub(crate) async fn deliver(&self, to: usize, data: &Buffer) {
        self.send(to, data).await;
    }

    fn start_receive(&self, from: usize, into: Buffer) -> Receive {
        Receive(self.comm.lane.receive(self.envelope(self.rank_in_comm(from)), into, 0))
    }

    /// Returns the length of the message, and how much of it the buffer has taken.
    async fn finish(&self, receive: Receive) -> (usize, usize) {
        let Outcome { source, signature, len, received, .. } = receive.0.await;
        if signature & !TAINTED != self.ticket.signature {
            self.fail(mismatch(self.ticket.signature, source as usize, signature & !TAINTED));
        }
        self.check_fit(source as usize, len, received);
        if signature & TAINTED != 0 {
            self.fail(error!(Other, "the call has failed on rank {source}, whose data this rank needs"));
        }
        (len, received)
    }

    fn check_fit(&self, source: usize, len: usize, room: usize) {
        if len > room {
            self.fail(error!(Truncate, "rank {source} sent {len} bytes, but this rank has room for {room}"));
        }
    }

    /// For messages whose length all ranks must know. A short one would leave garbage to pass on.
    pub(crate) async fn receive(&self, from: usize, into: Buffer) {
        let lengths = self.finish(self.start_receive(from, into.clone())).await;
        self.check_filled(from, lengths, &into);
    }

    /// Several of those at once.
    pub(super) async fn receive_all(&self, parts: Vec<(usize, Buffer)>) {
        let receives: Vec<_> =
            parts.iter().map(|(from, into)| self.start_receive(*from, into.clone())).collect();
        for (receive, (from, into)) in receives.into_iter().zip(parts) {
            let lengths = self.finish(receive).await;
            self.check_filled(from, lengths, &into);
        }
    }

    fn check_filled(&self, from: usize, (len, received): (usize, usize), into: &Buffer) {
        let expected = into.len();
        if len < expected {
            // Scratch starts uninitialised, and must not reach the program so.
            into.unpack(received, &vec![0; expected - received]);
            let from = self.rank_in_comm(from);
            self.fail(error!(Other, "rank {from} sent {len} bytes, but this rank expects {expected}"));
        }
    }

    pub(crate) async fn exchange(&self, to: usize, data: &Buffer, from: usize, into: Buffer) {
        let send = self.send(to, data);
        self.receive(from, into).await;
        send.await;
    }

    /// The message that a rank would send to itself.
    pub(crate) fn copy(&self, data: &Buffer, into: &Buffer) {
        self.check_fit(self.comm.rank(), data.len(), into.len());
        into.copy_from(data, data.len().min(into.len()));
    }

    /// Runs `steps` steps, a window at a time, of which each may send to and receive from one peer.
    /// A message must have the same step number at both ends, unless one end has only that step.
    pub(crate) async fn in_steps(
        &self,
        steps: usize,
        send: impl Fn(usize) -> Option<(usize, Buffer)>,
        receive: impl Fn(usize) -> Option<(usize, Buffer)>,
    ) {
        for first in (0..steps).step_by(WINDOW) {
            let window = first..steps.min(first + WINDOW);
            self.all_at_once(window.clone().filter_map(&send), window.filter_map(&receive)).await;
        }
    }

    /// Starts all of these now.
    pub(crate) fn all_at_once<S, R>(
        &self,
        sends: S,
        receives: R,
    ) -> impl Future<Output = ()> + Send + use<'_, 'a, S, R>
    where
        S: Iterator<Item = (usize, Buffer)>,
        R: Iterator<Item = (usize, Buffer)>,
    {
        let receives: Vec<_> = receives.map(|(from, into)| self.start_receive(from, into)).collect();
        let sends: Vec<_> = sends.map(|(to, data)| self.send(to, &data)).collect();
        async move {
            for receive in receives {
                self.finish(receive).await;
            }
            for send in sends {
                send.await;
            }
        }
    }
}
