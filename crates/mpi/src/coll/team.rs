//! The sends and receives of one collective call.

use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll};

use rankwire_datatype::Buffer;
use rankwire_engine::{Envelope, LONGEST_UNCUT, Operation, Outcome, Outgoing, Peer};

use super::{Collective, Items, Op, Signature, Ticket};
use crate::comm::Route;
use crate::{Class, Comm, Error, Group, Result, error};

/// The most peers that a rank has transfers open with. It bounds queues at any number of ranks.
pub(super) const WINDOW: usize = 32;
/// Shorter operands are eager by default, and stay in the cache anyway.
const FOLD_ABOVE: usize = 64 << 10;
/// Data that bypasses the caches streams, and fewer steps would not hide each other's handshakes.
const STEPS_TO_BYPASS: usize = 5;

impl Comm {
    /// For a call in which a rank receives that many bytes, in a step for each peer.
    pub(super) fn should_bypass_caches(&self, steps: usize, bytes: usize) -> bool {
        steps >= STEPS_TO_BYPASS && self.runtime.engine.should_bypass_caches(bytes)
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

/// A send or receive that has started. If it fails, the team has the error.
#[must_use]
pub(crate) struct Transfer<'t, 'a> {
    team: &'t Team<'a>,
    operation: Operation,
    /// The engine's count of reviews, when we last looked.
    reviewed: u32,
}

impl Future for Transfer<'_, '_> {
    type Output = Outcome;

    #[inline]
    fn poll(self: Pin<&mut Self>, _: &mut Context) -> Poll<Outcome> {
        let Transfer { team, operation, reviewed } = self.get_mut();
        let Some(outcome) = operation.check() else {
            let reviews = team.comm.runtime.engine.reviews();
            if std::mem::replace(reviewed, reviews) != reviews {
                team.look_for_discord();
            }
            return Poll::Pending;
        };
        if outcome.fault.is_some() {
            team.fail(team.comm.failure_of(team.ticket, outcome));
        }
        Poll::Ready(outcome)
    }
}

#[cold]
pub(super) fn too_long((source, len): (usize, usize), (me, room): (usize, usize)) -> Error {
    error!(Truncate, "rank {source} sent {len} bytes, but rank {me} has room for {room}")
}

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

    #[inline]
    pub(super) fn for_plan(comm: &'a Comm, ticket: Ticket, plan: &impl Collective) -> Team<'a> {
        let mut team = Team::new(comm, ticket);
        if !comm.is_inter() {
            team.ticket.signature =
                ticket.signature.with_operator(plan.operator()).with_long_data(plan.is_long(&team));
        }
        team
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
        if error.class == Class::ProcFailed && self.ticket.signature.makes_an_object() {
            self.comm.break_collectives();
        }
        // The first error is the cause of any others.
        let _ = self.whole.unwrap_or(self).error.set(error);
    }

    pub(crate) fn result(&self) -> Result {
        self.error.get().cloned().map_or(Ok(()), Err)
    }

    /// A rank that is in another call, or another algorithm, may never send what we wait for.
    #[cold]
    fn look_for_discord(&self) {
        let (comm, ours) = (self.comm, self.ticket.signature);
        let stray = comm.find_stray(self.ticket, |theirs| !ours.agrees_with(theirs));
        if let Some((rank, theirs)) = stray.or_else(|| comm.rival_on_board(self.ticket)) {
            self.fail(comm.disagree(self.ticket, rank, theirs));
        }
    }

    fn watch(&self, operation: Operation) -> Transfer<'_, 'a> {
        Transfer { team: self, operation, reviewed: self.comm.runtime.engine.reviews() }
    }

    /// Starts a send, to be awaited.
    pub(crate) fn send(&self, to: usize, data: &Buffer) -> Transfer<'_, 'a> {
        self.send_signed(self.signature(), to, data)
    }

    /// It says whether we have had an error, and so may be passing on garbage.
    fn signature(&self) -> Signature {
        let (signature, error) = (self.ticket.signature, self.whole.unwrap_or(self).error.get());
        error.map_or(signature, |error| signature.tainted(error.class == Class::ProcFailed))
    }

    #[inline]
    fn outgoing(&self, Signature(signature): Signature, to: usize) -> Outgoing {
        let envelope = self.ticket.envelope(self.comm.rank());
        Outgoing { peer: self.peers.peer(self.rank_in_comm(to)), envelope, signature }
    }

    /// The peer and the pattern for a receive from that member.
    #[inline]
    fn incoming(&self, from: usize) -> (Peer, Envelope) {
        let from = self.rank_in_comm(from);
        (self.peers.peer(from), self.ticket.envelope(from))
    }

    /// Completes a send on the spot if it is short and nothing is in its way.
    #[inline]
    pub(super) fn try_send(&self, to: usize, data: &Buffer) -> bool {
        self.comm.lane.try_send(self.outgoing(self.signature(), to), data)
    }

    /// Completes a receive without posting it, if its short message is the next thing to come, and comes soon.
    /// Returns what [`Team::finish`] does.
    pub(super) fn try_receive(&self, from: usize, into: &Buffer) -> Option<(usize, usize)> {
        // A call that runs in the background must not watch a ring.
        if into.len() > LONGEST_UNCUT || !self.comm.is_blocking(self.ticket.context, self.ticket.tag) {
            return None;
        }
        let (peer, pattern) = self.incoming(from);
        let outcome = self.comm.lane.try_receive(peer, pattern, into)?;
        Some(self.inspect(outcome))
    }

    fn send_signed(&self, signature: Signature, to: usize, data: &Buffer) -> Transfer<'_, 'a> {
        let (lane, to) = (self.comm.lane, self.outgoing(signature, to));
        self.watch(if lane.try_send(to, data) {
            Operation::complete(lane, Outcome::EMPTY)
        } else {
            lane.send(to, data, false, 0)
        })
    }

    pub(crate) async fn deliver(&self, to: usize, data: &Buffer) {
        self.send(to, data).await;
    }

    fn start_receive(&self, from: usize, into: Buffer) -> Transfer<'_, 'a> {
        let (peer, pattern) = self.incoming(from);
        self.watch(self.comm.lane.receive_from(peer, pattern, into, 0))
    }

    /// Returns the length of the message, and how much of it the buffer has taken.
    async fn finish(&self, receive: Transfer<'_, 'a>) -> (usize, usize) {
        self.inspect(receive.await)
    }

    #[inline]
    fn inspect(&self, Outcome { source, signature, len, received, fault, .. }: Outcome) -> (usize, usize) {
        if fault.is_none() && Signature(signature) != self.ticket.signature {
            self.check_signature(source as usize, Signature(signature));
        }
        self.check_fit(source as usize, len, received);
        (len, received)
    }

    #[cold]
    fn check_signature(&self, source: usize, theirs: Signature) {
        if !self.ticket.signature.agrees_with(theirs) {
            self.fail(self.comm.disagree(self.ticket, source, theirs));
        }
        match theirs.taint() {
            Some(true) => self.fail(error!(ProcFailed, "a member of the communicator has failed")),
            Some(false) => {
                self.fail(error!(Other, "the call has failed on rank {source}, whose data this rank needs"))
            }
            None => {}
        }
    }

    fn check_fit(&self, source: usize, len: usize, room: usize) {
        if len > room {
            self.fail(too_long((source, len), (self.comm.rank(), room)));
        }
    }

    /// For messages whose length all ranks must know. A short one would leave garbage to pass on.
    pub(crate) async fn receive(&self, from: usize, into: Buffer) {
        let lengths = match self.try_receive(from, &into) {
            Some(lengths) => lengths,
            None => self.finish(self.start_receive(from, into.clone())).await,
        };
        self.check_filled(from, lengths, &into);
    }

    /// Sets `out`, which may be `ours`, to `ours` combined with that rank's items. `theirs` is room for those.
    pub(super) async fn receive_and_combine(
        &self,
        from: usize,
        op: &Op,
        (ours, theirs): (&Items, &Items),
        out: &Items,
    ) {
        // Landing where the result goes keeps a third array out of the caches.
        let theirs = if matches!(op, Op::Kernel(_)) && out.base() != ours.base() { out } else { theirs };
        let (into, theirs_first) = (theirs.buffer(), from < self.rank());
        // SAFETY: the receive is the only user, and ends or withdraws within this call.
        let fold = (into.len() > FOLD_ABOVE).then(|| unsafe { op.fold(ours, theirs_first, out) }).flatten();
        let Some(fold) = fold else {
            self.receive(from, into).await;
            return op.combine(ours, theirs, theirs_first, out);
        };
        let (peer, pattern) = self.incoming(from);
        let receive = self.watch(self.comm.lane.receive_folding(peer, pattern, into.clone(), &fold));
        let lengths = self.finish(receive).await;
        self.check_filled(from, lengths, &into);
        let rest = |items: &Items| items.slice(fold.items_done()..out.count());
        op.combine(&rest(ours), &rest(theirs), theirs_first, &rest(out));
    }

    /// Several receives at once.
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
            let (from, me) = (self.rank_in_comm(from), self.comm.rank());
            self.fail(error!(Other, "rank {from} sent {len} bytes, but rank {me} expects {expected}"));
        }
    }

    pub(crate) async fn exchange(&self, to: usize, data: &Buffer, from: usize, into: Buffer) {
        if data.len() <= LONGEST_UNCUT {
            let send = self.send(to, data);
            self.receive(from, into).await;
            send.await;
            return;
        }
        // The engine cuts a long message differently when it knows that another is on its way here.
        let receive = self.start_receive(from, into.clone());
        let send = self.send(to, data);
        let lengths = self.finish(receive).await;
        self.check_filled(from, lengths, &into);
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

    /// Like [`Team::in_steps`], but a send waits for the receive of the step before. Ranks may mix the two.
    pub(super) async fn in_paced_steps(
        &self,
        steps: usize,
        send: impl Fn(usize) -> Option<(usize, Buffer)>,
        receive: impl Fn(usize) -> Option<(usize, Buffer)>,
    ) {
        let bytes = (0..steps).filter_map(&receive).map(|(_, into)| into.len()).sum();
        let overflows = self.comm.should_bypass_caches(steps, bytes);
        let start = |step| {
            let (from, into) = receive(step)?;
            Some(if overflows {
                let (peer, pattern) = self.incoming(from);
                self.watch(self.comm.lane.receive_past_caches(peer, pattern, into))
            } else {
                self.start_receive(from, into)
            })
        };
        for first in (0..steps).step_by(WINDOW) {
            let window = first..steps.min(first + WINDOW);
            let receives: Vec<_> = window.clone().map(start).collect();
            // What we send does not depend on what we receive meanwhile.
            let (signature, mut sends) = (self.signature(), Vec::with_capacity(receives.len()));
            for (step, receive) in window.zip(receives) {
                sends.extend(send(step).map(|(to, data)| self.send_signed(signature, to, &data)));
                if let Some(receive) = receive {
                    self.finish(receive).await;
                }
            }
            for send in sends {
                send.await;
            }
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
        // Short messages need no operation at either end. All else is sent only once we can receive.
        let mut sends = sends.filter(|(to, data)| !self.try_send(*to, data));
        let unsent = sends.next();
        let is_done =
            |(from, into): &(usize, Buffer)| unsent.is_none() && self.try_receive(*from, into).is_some();
        let receives: Vec<_> =
            receives.skip_while(is_done).map(|(from, into)| self.start_receive(from, into)).collect();
        let sends: Vec<_> = unsent.into_iter().chain(sends).map(|(to, data)| self.send(to, &data)).collect();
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
