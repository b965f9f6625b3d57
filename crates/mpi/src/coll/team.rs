//! The sends and receives of one collective call.

use std::pin::{Pin, pin};
use std::sync::OnceLock;
use std::task::{Context, Poll};

use rankwire_datatype::Buffer;
use rankwire_engine::{Envelope, Fault, Operation, Outcome, Outgoing, Peer};

use super::{Items, Op};
use crate::comm::{CollSeq, Hierarchy, Joined, LazyNode};
use crate::comm_core::{Route, Traffic};
use crate::faults::Scope;
use crate::signature::Signature;
use crate::{Class, Comm, Error, Group, Result, error};

impl Comm {
    /// For a call in which a rank receives that many bytes, in a step for each peer.
    pub(super) fn should_bypass_caches(&self, steps: usize, bytes: usize) -> bool {
        steps >= self.coll_tuning.bypass_steps && self.runtime.engine.should_bypass_caches(bytes)
    }
}

/// What a call that sends messages has to do with its communicator's collective flags.
#[derive(Clone, Copy)]
pub(super) enum FlagsUse<'a> {
    /// It does not want them. A rank that posts there for this call has made a mistake, or we have.
    Watched(&'a LazyNode),
    /// Its node phases run on them.
    Phases(&'a Joined),
    /// It wanted them, and no member can use them.
    Declined,
}

/// Those whom a rank sends to in some algorithm, and those whom it receives from.
#[derive(Default)]
pub(super) struct Partners {
    pub to: Vec<usize>,
    pub from: Vec<usize>,
}

impl Partners {
    pub fn reversed(self) -> Partners {
        Partners { to: self.from, from: self.to }
    }
}

/// Runs two futures side by side.
pub(super) async fn both<A: Future, B: Future>(first: A, second: B) -> (A::Output, B::Output) {
    fn advance<F: Future>(future: Pin<&mut F>, end: &mut Option<F::Output>, context: &mut Context) {
        if end.is_none()
            && let Poll::Ready(output) = future.poll(context)
        {
            *end = Some(output);
        }
    }
    let (mut first, mut second, mut ends) = (pin!(first), pin!(second), (None, None));
    std::future::poll_fn(|context| {
        advance(first.as_mut(), &mut ends.0, context);
        advance(second.as_mut(), &mut ends.1, context);
        match &mut ends {
            (first @ Some(_), second @ Some(_)) => {
                first.take().zip(second.take()).map_or(Poll::Pending, Poll::Ready)
            }
            _ => Poll::Pending,
        }
    })
    .await
}

/// Messages between two members are matched in the order in which they were started.
pub struct Team<'a> {
    pub(crate) comm: &'a Comm,
    seq: CollSeq,
    /// The group that destinations and sources are ranks of.
    peers: &'a Group,
    is_inter: bool,
    /// If it has only some of the peers: their ranks, and our place among them.
    subset: Option<(&'a [u32], usize)>,
    /// The team that this is a part of, which keeps the errors of both.
    whole: Option<&'a Team<'a>>,
    pub(super) flags: FlagsUse<'a>,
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

impl Transfer<'_, '_> {
    /// It must still be awaited.
    pub(super) fn has_ended(&mut self) -> bool {
        self.operation.check().is_some()
    }
}

impl Future for Transfer<'_, '_> {
    type Output = Outcome;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<Outcome> {
        let Transfer { team, operation, reviewed } = self.get_mut();
        let Some(outcome) = operation.poll_outcome(context) else {
            let reviews = team.comm.runtime.engine.reviews();
            if std::mem::replace(reviewed, reviews) != reviews {
                team.look_for_mismatch();
            }
            return Poll::Pending;
        };
        if outcome.fault.is_some() {
            team.fail(team.comm.failure_of(team.seq, outcome));
        }
        Poll::Ready(outcome)
    }
}

/// A receive that has started, and the buffer that its message must fill.
struct Receive<'t, 'a>(Transfer<'t, 'a>, Buffer);

#[cold]
pub(super) fn wrong_length((source, len): (usize, usize), (me, room): (usize, usize)) -> Error {
    match len > room {
        true => error!(Truncate, "rank {source} sent {len} bytes, but rank {me} has room for {room}"),
        false => error!(Other, "rank {source} sent {len} bytes, but rank {me} expects {room}"),
    }
}

impl<'a> Team<'a> {
    /// For the library's own calls, which do not use the flags.
    #[inline]
    pub(crate) fn new(comm: &'a Comm, seq: CollSeq) -> Team<'a> {
        let lazy =
            Route::carries(seq.context, Traffic::Collective).then(|| &comm.nodes[seq.tag as usize & 1]);
        Team::with_flags(comm, seq, lazy.map_or(FlagsUse::Declined, FlagsUse::Watched))
    }

    #[inline]
    pub(super) fn with_flags(comm: &'a Comm, seq: CollSeq, flags: FlagsUse<'a>) -> Team<'a> {
        let (peers, is_inter) = (comm.peers(), comm.is_inter());
        Team { comm, seq, peers, is_inter, subset: None, whole: None, flags, error: OnceLock::new() }
    }

    fn signed(&self, signature: Signature) -> Team<'_> {
        let seq = CollSeq { signature, ..self.seq };
        Team { seq, whole: self.whole.or(Some(self)), error: OnceLock::new(), ..*self }
    }

    /// The team for an algorithm that the length of the data has chosen over one for short data. Where a message of
    /// one meets a receive of the other, the call ends on all ranks. That must be sure to happen if ranks have chosen
    /// differently: either the two begin with the same pairs, or the long one is [`Team::announced`].
    pub(super) fn long(&self) -> Team<'_> {
        self.signed(self.seq.signature.with_long_data())
    }

    /// The team for steps that rely on all ranks having given these numbers, which their messages do not show.
    pub(crate) fn with_digest(&self, numbers: impl Iterator<Item = usize>) -> Team<'_> {
        self.signed(self.seq.signature.with_digest(numbers))
    }

    pub(super) fn is_multi_leader(&self) -> bool {
        self.seq.signature.is_multi_leader()
    }

    /// Runs a long algorithm beside empty messages to and from our partners in the short one.
    pub(super) async fn announced(
        &self,
        Partners { to, from }: Partners,
        algorithm: impl Future<Output = ()>,
    ) {
        let empties = |ranks: Vec<usize>| ranks.into_iter().zip(std::iter::repeat(Buffer::empty()));
        // If either were awaited first, it might wait for ever while the other has met the mismatch.
        both(self.all_at_once(empties(to), empties(from)), algorithm).await;
    }

    /// Our own side of an inter-communicator, as an intra-communicator.
    pub(crate) fn local(&self) -> Team<'_> {
        let seq = CollSeq { context: self.seq.context | Route::LOCAL_SIDE, ..self.seq };
        let whole = self.whole.or(Some(self));
        Team {
            comm: self.comm,
            seq,
            peers: self.comm.group(),
            is_inter: false,
            subset: None,
            whole,
            flags: self.flags,
            error: OnceLock::new(),
        }
    }

    /// These ranks as a team of their own, if we are one of them.
    pub(super) fn among<'b>(&'b self, ranks: &'b [u32]) -> Option<Team<'b>> {
        let subset = Some((ranks, ranks.iter().position(|&rank| rank as usize == self.comm.rank())?));
        Some(Team { subset, whole: self.whole.or(Some(self)), error: OnceLock::new(), ..*self })
    }

    /// `None` unless it is the communicator's whole group, in several cliques of which some have several ranks.
    #[inline]
    pub(super) fn hierarchy(&self) -> Option<&'a Hierarchy> {
        let comm = self.comm;
        if comm.spans_cliques() && !self.is_inter && self.subset.is_none() { comm.hierarchy() } else { None }
    }

    pub(crate) fn rank(&self) -> usize {
        self.subset.map_or(self.comm.rank(), |(_, place)| place)
    }

    pub(super) fn rank_in_comm(&self, rank: usize) -> usize {
        self.subset.map_or(rank, |(ranks, _)| ranks[rank] as usize)
    }

    /// The number of peers: the size of the remote group, if there is one.
    pub(crate) fn size(&self) -> usize {
        self.subset.map_or(self.peers.len(), |(ranks, _)| ranks.len())
    }

    pub(crate) fn is_inter(&self) -> bool {
        self.is_inter
    }

    pub(crate) fn is_oversubscribed(&self) -> bool {
        // Members must choose alike, and two hosts or jobs may differ in this.
        !self.comm.spans_cliques() && self.comm.runtime.engine.is_oversubscribed()
    }

    pub(crate) fn fail(&self, error: Error) {
        if error.class == Class::ProcFailed && self.seq.signature.makes_an_object() {
            self.comm.runtime.faults.close(self.comm, Scope::Collectives);
        }
        // The first error is the cause of any others.
        let _ = self.whole.unwrap_or(self).error.set(error);
    }

    pub(super) fn has_failed(&self) -> bool {
        self.whole.unwrap_or(self).error.get().is_some()
    }

    pub(crate) fn result(&self) -> Result {
        match self.error.get() {
            Some(error) => Err(error.clone()),
            // A member that is alone has had no message that could fail.
            None if self.peers.len() == 1 && !self.is_inter => self.comm.ensure_open(),
            None => Ok(()),
        }
    }

    /// A rank that is in another call may never send what we wait for.
    #[cold]
    fn look_for_mismatch(&self) {
        let (comm, ours) = (self.comm, self.seq.signature);
        let stray = comm.find_stray(self.seq, |_, theirs| !ours.may_meet(theirs));
        let rival =
            || if let FlagsUse::Watched(lazy) = self.flags { lazy.rival(comm, self.seq) } else { None };
        if let Some((rank, theirs)) = stray.or_else(rival) {
            self.fail(comm.disagree(self.seq, rank, theirs));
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
        let (signature, error) = (self.seq.signature, self.whole.unwrap_or(self).error.get());
        let signature = if rankwire_gpu::has_failed() { signature.tainted(false) } else { signature };
        error.map_or(signature, |error| signature.tainted(error.class == Class::ProcFailed))
    }

    /// The call, as a node phase signs it.
    pub(super) fn signed_seq(&self) -> CollSeq {
        CollSeq { signature: self.signature(), ..self.seq }
    }

    #[inline]
    fn outgoing(&self, Signature(signature): Signature, to: usize) -> Outgoing {
        let envelope = self.seq.envelope(self.comm.rank());
        Outgoing { peer: self.peers.peer(self.rank_in_comm(to)), envelope, signature }
    }

    /// The peer and the pattern for a receive from that member.
    #[inline]
    fn incoming(&self, from: usize) -> (Peer, Envelope) {
        let from = self.rank_in_comm(from);
        (self.peers.peer(from), self.seq.envelope(from))
    }

    /// Completes a send on the spot if it is short and nothing is in its way.
    #[inline]
    pub(super) fn try_send(&self, to: usize, data: &Buffer) -> bool {
        self.comm.lane.try_send(self.outgoing(self.signature(), to), data)
    }

    /// Completes a receive without posting it, if its short message is the next thing to come, and comes soon.
    pub(super) fn try_receive(&self, from: usize, into: &Buffer) -> bool {
        // A call that runs in the background must not watch a ring.
        if self.is_cut(into) || !self.comm.is_blocking(self.seq.context, self.seq.tag) {
            return false;
        }
        let (peer, pattern) = self.incoming(from);
        self.comm.lane.try_receive(peer, pattern, into).map(|outcome| self.inspect(outcome, into)).is_some()
    }

    fn send_signed(&self, signature: Signature, to: usize, data: &Buffer) -> Transfer<'_, 'a> {
        self.watch(self.comm.lane.send(self.outgoing(signature, to), data, false, 0))
    }

    pub(crate) async fn deliver(&self, to: usize, data: &Buffer) {
        self.send(to, data).await;
    }

    fn start_receive(&self, from: usize, into: Buffer) -> Receive<'_, 'a> {
        let (peer, pattern) = self.incoming(from);
        Receive(self.watch(self.comm.lane.receive_from(peer, pattern, into.clone(), 0)), into)
    }

    async fn finish(&self, Receive(transfer, into): Receive<'_, 'a>) {
        self.inspect(transfer.await, &into)
    }

    #[inline]
    fn inspect(&self, Outcome { source, signature, len, received, fault, .. }: Outcome, into: &Buffer) {
        if fault.is_none() && Signature(signature) != self.seq.signature {
            self.check_signature(source as usize, Signature(signature));
        }
        if len != into.len() || received != len {
            // Later steps may talk to other ranks than the sender's do.
            if fault.is_none() && self.seq.signature.has_digest() {
                self.fail(self.comm.disagree(self.seq, source as usize, Signature(signature)));
            }
            self.refuse_length(source as usize, len, received, into);
        }
    }

    #[cold]
    fn check_signature(&self, source: usize, theirs: Signature) {
        if !self.seq.signature.agrees_with(theirs) {
            self.fail(self.comm.disagree(self.seq, source, theirs));
        }
        if let Some(error) = theirs.failure_of(source) {
            self.fail(error);
        }
    }

    /// The buffer has taken `received` bytes of a message that does not fill it exactly.
    #[cold]
    fn refuse_length(&self, source: usize, len: usize, received: usize, into: &Buffer) {
        if received < into.len() {
            // Scratch starts uninitialised, and must not reach the program so.
            into.unpack(received, &vec![0; into.len() - received]);
        }
        let room = if len > received { received } else { into.len() };
        self.fail(wrong_length((source, len), (self.comm.rank(), room)));
    }

    pub(crate) async fn receive(&self, from: usize, into: Buffer) {
        if !self.try_receive(from, &into) {
            self.finish(self.start_receive(from, into)).await
        }
    }

    /// Sets `out`, which may be `ours`, to `ours` combined with that rank's items. `theirs` is room for those.
    pub(super) async fn receive_and_combine(
        &self,
        from: usize,
        op: &Op,
        operands: (&Items, &Items),
        out: &Items,
    ) {
        self.exchange_and_combine(from, None, op, operands, out).await
    }

    /// The same, while `data` goes to that rank. It must lie apart from `out`.
    pub(super) async fn exchange_and_combine(
        &self,
        partner: usize,
        data: Option<Buffer>,
        op: &Op,
        (ours, theirs): (&Items, &Items),
        out: &Items,
    ) {
        let theirs_first = partner < self.rank();
        let theirs = op.landing(ours, theirs, theirs_first, out);
        let into = theirs.buffer();
        let is_long = into.len() > self.comm.coll_tuning.combine_in_chunks;
        // SAFETY: the receive is the only user, and ends or withdraws within this call.
        let fold = is_long.then(|| unsafe { op.fold(ours, theirs_first, out) }).flatten();
        let posted = match &fold {
            Some(fold) => {
                let (peer, pattern) = self.incoming(partner);
                let receive = self.comm.lane.receive_folding(peer, pattern, into.clone(), fold);
                Some(Receive(self.watch(receive), into.clone()))
            }
            None => self.is_cut(&into).then(|| self.start_receive(partner, into.clone())),
        };
        let send = data.map(|data| self.send(partner, &data));
        let ours = op.prepare(ours, theirs_first, out);
        match posted {
            Some(receive) => self.finish(receive).await,
            None => self.receive(partner, into).await,
        }
        match fold {
            Some(fold) => {
                let rest = |items: &Items| items.slice(fold.items_done()..out.count());
                op.combine(&rest(ours), &rest(theirs), theirs_first, &rest(out));
            }
            None => op.combine(ours, theirs, theirs_first, out),
        }
        if let Some(send) = send {
            send.await;
        }
    }

    /// The engine cuts such a message differently when it knows that another is on its way here, so a receive comes first.
    fn is_cut(&self, data: &Buffer) -> bool {
        data.len() > self.comm.runtime.engine.tuning.message.longest_uncut
    }

    pub(crate) async fn exchange(&self, to: usize, data: &Buffer, from: usize, into: Buffer) {
        if !self.is_cut(data) {
            let send = self.send(to, data);
            self.receive(from, into).await;
            send.await;
            return;
        }
        let receive = self.start_receive(from, into);
        let send = self.send(to, data);
        self.finish(receive).await;
        send.await;
    }

    /// The message that a rank would send to itself.
    pub(crate) fn copy(&self, data: &Buffer, into: &Buffer) {
        if Buffer::keeps_types() {
            self.compare_types(data, into);
        }
        self.take(self.comm.rank(), data, into)
    }

    #[cold]
    fn compare_types(&self, data: &Buffer, into: &Buffer) {
        let both = (data.len() == into.len()).then(|| data.digest(data.len()).zip(into.digest(into.len())));
        if let Some((sent, wanted)) = both.flatten().filter(|(sent, wanted)| sent != wanted) {
            let fault = Some(Fault::Mistyped { sent: sent.kind(), wanted: wanted.kind() });
            let outcome = Outcome { source: self.comm.rank() as i32, fault, ..Outcome::EMPTY };
            self.fail(self.comm.failure_of(self.seq, outcome));
        }
    }

    /// Stores what has come from that rank of the communicator together with other data.
    #[inline]
    pub(super) fn take(&self, source: usize, data: &Buffer, into: &Buffer) {
        let len = data.len().min(into.len());
        into.copy_from(data, len);
        if data.len() != into.len() {
            self.refuse_length(source, data.len(), len, into);
        }
    }

    /// Runs `steps` steps, a window at a time, of which each may send to and receive from one peer.
    /// A message must have the same step number at both ends, unless one end has only that step.
    pub(crate) async fn in_steps(
        &self,
        steps: usize,
        send: impl Fn(usize) -> Option<(usize, Buffer)>,
        receive: impl Fn(usize) -> Option<(usize, Buffer)>,
    ) {
        let width = self.comm.coll_tuning.window;
        for first in (0..steps).step_by(width) {
            let window = first..steps.min(first + width);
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
                Receive(self.watch(self.comm.lane.receive_past_caches(peer, pattern, into.clone())), into)
            } else {
                self.start_receive(from, into)
            })
        };
        let width = self.comm.coll_tuning.window;
        for first in (0..steps).step_by(width) {
            let window = first..steps.min(first + width);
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
        let is_done = |(from, into): &(usize, Buffer)| unsent.is_none() && self.try_receive(*from, into);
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
