//! Point-to-point communication.
//!
//! Each `owner` is the binding's name for the communicator, which comes back with a request's outcome.

mod partitioned;

pub use partitioned::{Partitioned, PartitionedReceive, PartitionedSend, Stage, finish_unobserved};
use rankwire_datatype::Buffer;
pub use rankwire_engine::{ANY_SOURCE, ANY_TAG, Claim, Operation};
use rankwire_engine::{ANYONE, Envelope, Lane, Outgoing, Peer, REPLY, RequestId};

use crate::comm_core::{Route, Traffic};
use crate::scratch::Scratch;
pub use crate::send_buffer::{Attachment, SendBuffer};
use crate::status::focus_on;
pub use crate::status::{Status, check, failure};
use crate::{Comm, Result};

/// The source in the status of a receive from nobody.
pub const PROC_NULL: i32 = -1;
pub const FROM_NOBODY: Status = Status { source: PROC_NULL, ..Status::EMPTY };

/// A rank, or `None` for `MPI_PROC_NULL`.
pub type Destination = Option<usize>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Rank(usize),
    Any,
    Nobody,
}

/// A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standard,
    Synchronous,
    Buffered,
}

/// All that the shortest ways to send and receive need of a communicator. It may outlive that.
#[derive(Clone, Copy)]
pub struct ShortPath {
    lane: &'static Lane,
    context: u64,
    rank: i32,
}

impl ShortPath {
    #[inline(always)]
    fn envelope(self, source: i32, tag: i32) -> Envelope {
        Envelope { context: self.context, source, tag }
    }

    /// See [`Lane::try_send_tiny`].
    #[inline(always)]
    pub fn try_send_tiny(self, buffer: &Buffer, peer: Peer, tag: i32) -> bool {
        self.lane
            .try_send_tiny(Outgoing { peer, envelope: self.envelope(self.rank, tag), signature: 0 }, buffer)
    }

    /// See [`Lane::try_receive_tiny`]. `from` is a rank and its peer, or `None` for any source.
    #[inline(always)]
    pub fn try_receive_tiny(self, buffer: &Buffer, from: Option<(i32, Peer)>, tag: i32) -> Option<Status> {
        let (rank, peer) = from.unzip();
        self.lane.try_receive_tiny(peer, self.envelope(rank.unwrap_or(ANY_SOURCE), tag), buffer)
    }

    /// See [`Lane::try_post`].
    #[inline(always)]
    pub fn try_post(
        self,
        buffer: &Buffer,
        (rank, peer): (i32, Peer),
        tag: i32,
        owner: u32,
    ) -> Option<RequestId> {
        self.lane.try_post(peer, self.envelope(rank, tag), buffer, owner)
    }
}

impl Comm {
    #[inline(always)]
    fn outgoing(&self, rank: usize, tag: i32) -> Outgoing {
        let path = self.short_path();
        Outgoing { peer: self.peers().peer(rank), envelope: path.envelope(path.rank, tag), signature: 0 }
    }

    /// `None` for a receive from nobody.
    #[inline(always)]
    fn pattern(&self, source: Source, tag: i32) -> Option<Envelope> {
        let source = match source {
            Source::Rank(rank) => rank as i32,
            Source::Any => ANY_SOURCE,
            Source::Nobody => return None,
        };
        Some(Envelope { context: self.route.context(Traffic::PointToPoint), source, tag })
    }

    #[inline(always)]
    fn peer_of(&self, source: Source) -> Peer {
        if let Source::Rank(rank) = source { self.peers().peer(rank) } else { ANYONE }
    }

    /// Completes a standard send on the spot if it is short and nothing is in its way.
    #[inline(always)]
    pub fn try_send(&self, buffer: &Buffer, to: Destination, tag: i32) -> bool {
        match to {
            Some(rank) => self.lane.try_send(self.outgoing(rank, tag), buffer),
            None => self.closure().is_none(),
        }
    }

    /// A transfer with `MPI_PROC_NULL`. It too fails on a revoked communicator.
    fn with_nobody(&self, status: Status) -> Operation {
        Operation::complete(self.lane, Status { fault: self.closure(), ..status })
    }

    #[inline(always)]
    pub fn short_path(&self) -> ShortPath {
        ShortPath {
            lane: self.lane,
            context: self.route.context(Traffic::PointToPoint),
            rank: self.rank() as i32,
        }
    }

    /// A standard send is quicker if [`Comm::try_send`] takes it, so try that first.
    #[inline(never)]
    pub fn start_send(
        &self,
        buffer: &Buffer,
        to: Destination,
        tag: i32,
        mode: Mode,
        owner: u32,
    ) -> Result<Operation> {
        match to.map(|rank| self.outgoing(rank, tag)) {
            Some(to) if mode == Mode::Buffered => {
                let of_session = self.group().session_buffer().map(|buffer| &**buffer);
                let room = [&self.send_buffer].into_iter().chain(of_session).find(|room| room.is_attached());
                room.unwrap_or(&self.runtime.send_buffer).send(self.lane, to, buffer)?;
            }
            Some(to) => return Ok(self.lane.send_in_general(to, buffer, mode == Mode::Synchronous, owner)),
            None => {}
        }
        Ok(self.with_nobody(Status::EMPTY))
    }

    #[inline(never)]
    pub fn send(&self, buffer: &Buffer, to: Destination, tag: i32, mode: Mode) -> Result {
        check(&self.start_send(buffer, to, tag, mode, 0)?.wait())
    }

    #[inline(always)]
    pub fn start_receive(&self, buffer: Buffer, source: Source, tag: i32, owner: u32) -> Operation {
        match self.pattern(source, tag) {
            Some(pattern) => self.lane.receive_from(self.peer_of(source), pattern, buffer, owner),
            None => self.with_nobody(FROM_NOBODY),
        }
    }

    /// Messages between those two streams of their ranks match only each other.
    fn context_between(&self, streams: [usize; 2]) -> u64 {
        let route =
            if streams == [0, 0] { self.route } else { Route::derived((self.route, "streams", streams)) };
        route.context(Traffic::PointToPoint)
    }

    /// A standard send from one stream of a multiplexed communicator to another.
    pub fn start_send_between(
        &self,
        streams: [usize; 2],
        buffer: &Buffer,
        to: Destination,
        tag: i32,
        owner: u32,
    ) -> Operation {
        let Some(mut to) = to.map(|rank| self.outgoing(rank, tag)) else {
            return self.with_nobody(Status::EMPTY);
        };
        to.envelope.context = self.context_between(streams);
        self.lane.send(to, buffer, false, owner)
    }

    pub fn start_receive_between(
        &self,
        streams: [usize; 2],
        buffer: Buffer,
        source: Source,
        tag: i32,
        owner: u32,
    ) -> Operation {
        let Some(pattern) = self.pattern(source, tag) else {
            return self.with_nobody(FROM_NOBODY);
        };
        let pattern = Envelope { context: self.context_between(streams), ..pattern };
        self.lane.receive_from(self.peer_of(source), pattern, buffer, owner)
    }

    /// The way of an active message, or of a reply to one.
    #[inline]
    pub(crate) fn outgoing_marked(&self, rank: usize, tag: i32, marks: u32) -> Outgoing {
        Outgoing { signature: marks, ..self.outgoing(rank, tag) }
    }

    /// See [`Lane::try_receive_reply`].
    #[inline]
    pub(crate) fn try_receive_reply(&self, rank: usize, buffer: &Buffer) -> Option<Status> {
        self.lane.try_receive_reply(
            self.peers().peer(rank),
            self.short_path().envelope(rank as i32, REPLY),
            buffer,
        )
    }

    /// The status says whether the message was cut short: see [`check`].
    #[inline(always)]
    pub fn receive(&self, buffer: &Buffer, source: Source, tag: i32) -> Status {
        if let Some(pattern) = self.pattern(source, tag)
            && let Some(status) = self.lane.try_receive(self.peer_of(source), pattern, buffer)
        {
            return status;
        }
        self.post_and_wait(buffer, source, tag)
    }

    #[inline(never)]
    fn post_and_wait(&self, buffer: &Buffer, source: Source, tag: i32) -> Status {
        self.start_receive(buffer.clone(), source, tag, 0).wait()
    }

    /// Starts a send and a receive. With no `data`, it sends what `buffer` holds now.
    pub fn exchange(
        &self,
        (data, to, send_tag): (Option<&Buffer>, Destination, i32),
        (buffer, source, receive_tag): (Buffer, Source, i32),
    ) -> impl Future<Output = Status> + Send + use<> {
        let unsent = to.filter(|_| !self.try_send(data.unwrap_or(&buffer), to, send_tag));
        let copy = (unsent.is_some() && data.is_none()).then(|| Scratch::from(buffer.to_vec()));
        let data = data.cloned().or(copy.as_ref().map(|copy| copy.buffer().typed_like(&buffer)));
        let start =
            || Some(self.lane.send_in_general(self.outgoing(unsent?, send_tag), data.as_ref()?, false, 0));
        // The engine cuts a message differently when it knows that another is on its way here. But one that
        // has arrived must not land first, for some programs give both parts the same memory.
        let early = unsent.and_then(|_| self.probe(source, receive_tag)).and_then(|_| start());
        let receive = self.start_receive(buffer, source, receive_tag, 0);
        let send = early.or_else(start);
        // A tuple drops its parts in order, so the copy outlives the send.
        let mut parts = (send, receive, copy);
        async move {
            let (send, receive, _) = &mut parts;
            let sent = if let Some(send) = send { send.await } else { Status::EMPTY };
            let received = receive.await;
            if sent.fault.is_some() { sent } else { received }
        }
    }

    /// Describes the message that a receive would get, if one is waiting, or how it would fail. It makes
    /// no progress.
    #[inline]
    pub fn probe(&self, source: Source, tag: i32) -> Option<Status> {
        let Some(pattern) = self.pattern(source, tag) else { return Some(FROM_NOBODY) };
        self.lane.probe(self.peer_of(source), &pattern)
    }

    /// Like [`Comm::probe`], but reserves the message. There is nothing to reserve from nobody.
    pub fn claim(&self, source: Source, tag: i32) -> Option<(Option<Claim>, Status)> {
        let Some(pattern) = self.pattern(source, tag) else { return Some((None, FROM_NOBODY)) };
        let claimed = self.lane.claim(&pattern).map(|(claim, status)| (Some(claim), status));
        claimed.or_else(|| Some((None, self.fault_of(self.peer_of(source), pattern)?)))
    }

    /// Waits for a probe or a claim with that source and tag to find something.
    pub fn await_probe<T>(
        &self,
        source: Source,
        tag: i32,
        look: impl Fn(&Comm, Source, i32) -> Option<T>,
    ) -> T {
        let focus = || focus_on(self.peer_of(source), self.pattern(source, tag).unwrap_or_default());
        self.lane.wait_on(focus, || look(self, source, tag))
    }
}
