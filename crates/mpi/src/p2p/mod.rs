//! Point-to-point communication.
//!
//! Each `owner` is the binding's name for the communicator, which comes back with a ticket's outcome.

mod buffered;
mod partitioned;

pub use buffered::{Attachment, SendBuffer};
pub use partitioned::{PartitionedReceive, PartitionedSend};
use rankwire_datatype::Buffer;
pub use rankwire_engine::{ANY_SOURCE, ANY_TAG, Claim, Operation, Outcome as Status};
use rankwire_engine::{Envelope, Outgoing};

use crate::coll::Scratch;
use crate::comm::Traffic;
use crate::{Comm, Error, Result, error};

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

#[inline(always)]
pub fn check_length(status: &Status) -> Result {
    #[cold]
    fn truncated(Status { source, tag, len, received, .. }: Status) -> Error {
        error!(
            Truncate,
            "the message from rank {source} with tag {tag} has {len} bytes, but the receive's count and datatype take {received}"
        )
    }
    if status.received == status.len { Ok(()) } else { Err(truncated(*status)) }
}

impl Comm {
    #[inline(always)]
    fn outgoing(&self, rank: usize, tag: i32) -> Outgoing {
        let envelope =
            Envelope { context: self.route.context(Traffic::PointToPoint), source: self.rank() as i32, tag };
        Outgoing { peer: self.peers().peer(rank), envelope, signature: 0 }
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

    /// Completes a standard send on the spot if it is short and nothing is in its way.
    #[inline(always)]
    pub fn try_send(&self, buffer: &Buffer, to: Destination, tag: i32) -> bool {
        to.is_none_or(
            #[inline(always)]
            |rank| self.lane.try_send(self.outgoing(rank, tag), buffer),
        )
    }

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
                let of_session = self.group().session().map(|session| &session.send_buffer);
                let room = [&self.send_buffer].into_iter().chain(of_session).find(|room| room.is_attached());
                room.unwrap_or(&self.runtime.send_buffer).send(self.lane, to, buffer)?;
            }
            Some(to) => return Ok(self.lane.send(to, buffer, mode == Mode::Synchronous, owner)),
            None => {}
        }
        Ok(Operation::complete(self.lane, Status::EMPTY))
    }

    #[inline(never)]
    pub fn send(&self, buffer: &Buffer, to: Destination, tag: i32, mode: Mode) -> Result {
        self.start_send(buffer, to, tag, mode, 0)?.wait();
        Ok(())
    }

    #[inline(always)]
    pub fn start_receive(&self, buffer: Buffer, source: Source, tag: i32, owner: u32) -> Operation {
        match self.pattern(source, tag) {
            Some(pattern) => self.lane.receive(pattern, buffer, owner),
            None => Operation::complete(self.lane, FROM_NOBODY),
        }
    }

    /// The status says whether the message was cut short: see [`check_length`].
    #[inline(always)]
    pub fn receive(&self, buffer: &Buffer, source: Source, tag: i32) -> Status {
        if let (Source::Rank(rank), Some(pattern)) = (source, self.pattern(source, tag))
            && let Some(status) = self.lane.try_receive(self.peers().peer(rank), pattern, buffer)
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
        let (mut copy, mut send) = (None, None);
        if let Some(rank) = to.filter(|_| !self.try_send(data.unwrap_or(&buffer), to, send_tag)) {
            let data = data.cloned().unwrap_or_else(|| copy.insert(Scratch::from(buffer.to_vec())).buffer());
            send = Some(self.lane.send(self.outgoing(rank, send_tag), &data, false, 0));
        }
        // A tuple drops its parts in order, so the copy outlives the send.
        let mut parts = (send, self.start_receive(buffer, source, receive_tag, 0), copy);
        async move {
            let (send, receive, _) = &mut parts;
            if let Some(send) = send {
                send.await;
            }
            receive.await
        }
    }

    /// Describes the message that a receive would get, if one is waiting. It makes no progress.
    pub fn probe(&self, source: Source, tag: i32) -> Option<Status> {
        self.pattern(source, tag).map_or(Some(FROM_NOBODY), |pattern| self.lane.probe(&pattern))
    }

    /// Like [`Comm::probe`], but reserves the message. There is nothing to reserve from nobody.
    pub fn claim(&self, source: Source, tag: i32) -> Option<(Option<Claim>, Status)> {
        let Some(pattern) = self.pattern(source, tag) else { return Some((None, FROM_NOBODY)) };
        self.lane.claim(&pattern).map(|(claim, status)| (Some(claim), status))
    }
}
