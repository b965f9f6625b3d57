//! The receiver's side.

use std::ops::Range;
use std::sync::Arc;

use rankwire_datatype::Buffer;
use rankwire_engine::{Envelope, Fault, Label, Lane, Peer, Placement, Pollers, Replies, Service, ShownWait};
use rankwire_sys::lock::BiasedLock;

use super::{Header, Partitioned, Stage, ensure_partition};
use crate::comm_core::Traffic;
use crate::p2p::{Destination, FROM_NOBODY, Status};
use crate::request::until;
use crate::scratch::Scratch;
use crate::status::pending_receive;
use crate::{Comm, Result};

pub struct PartitionedReceive {
    comm: Arc<Comm>,
    /// The source and the tag, unless it is from nobody.
    from: Option<Envelope>,
    landing: Arc<Landing>,
}

/// What the request shares with the service that takes its messages.
struct Landing {
    buffer: Buffer,
    /// The bytes of one of our partitions.
    partition_len: usize,
    /// It is taken under the lane's lock, so nothing calls the engine under it.
    round: BiasedLock<Round>,
}

#[derive(Default)]
struct Round {
    header: Option<Header>,
    has_service: bool,
    is_freed: bool,
    /// The sender's partitions that have come. `None` between rounds.
    arrived: Option<usize>,
    /// The bytes that each of our partitions still lacks.
    missing: Vec<usize>,
    /// The place of a message whose data is on its way into the buffer.
    arriving: Option<Range<usize>>,
    /// That of a message that has failed.
    failure: Option<Status>,
    shown: Option<ShownWait>,
}

impl Round {
    fn is_complete(&self) -> bool {
        self.header.zip(self.arrived).is_some_and(|([_, count, _], arrived)| arrived as u64 >= count)
    }

    /// Messages keep their order, so those of the next round come last.
    fn takes_messages(&self) -> bool {
        self.arrived.is_some() && self.failure.is_none() && !self.is_complete()
    }
}

struct Unpacker {
    comm: Arc<Comm>,
    landing: Arc<Landing>,
    /// The bytes of one of the sender's partitions.
    each: usize,
    /// The length of the message that is being staged, which may not all fit.
    staged: Option<usize>,
}

impl Unpacker {
    /// As far as the buffer has room.
    fn bytes_of(&self, label: Label, len: usize) -> Range<usize> {
        let (start, room) = (self.each.saturating_mul(label.signature as usize), self.landing.buffer.len());
        start.min(room)..start.saturating_add(len).min(room)
    }

    /// A message of that length has filled those bytes.
    fn count(&self, round: &mut Round, len: usize, bytes: Range<usize>) {
        let part = self.landing.partition_len.max(1);
        for index in bytes.start / part..bytes.end.div_ceil(part) {
            let filled = bytes.end.min((index + 1) * part) - bytes.start.max(index * part);
            round.missing[index] = round.missing[index].saturating_sub(filled);
        }
        round.arrived = round.arrived.map(|arrived| arrived + len.checked_div(self.each).unwrap_or(1));
    }
}

impl Service for Unpacker {
    fn is_open(&self) -> bool {
        self.landing.round.lock().takes_messages()
    }

    fn closure(&self) -> Option<Fault> {
        self.comm.closure()
    }

    fn serve(&mut self, _: Peer, label: Label, data: &[u8], _: &mut Replies) {
        let (bytes, round) = (self.bytes_of(label, data.len()), &mut *self.landing.round.lock());
        let len = self.staged.take().unwrap_or(data.len());
        // A round that has failed may have ended while this was staged.
        if round.takes_messages() {
            self.landing.buffer.unpack(bytes.start, &data[..bytes.len()]);
            self.count(round, len, bytes);
        }
    }

    fn place(&mut self, label: Label, len: usize) -> Placement {
        let (bytes, round) = (self.bytes_of(label, len), &mut *self.landing.round.lock());
        let Some(room) = self.landing.buffer.contiguous_part(bytes.clone()) else {
            self.staged = Some(len);
            return Placement::Staged(bytes.len());
        };
        round.arriving = Some(bytes);
        Placement::At(room)
    }

    fn placed(&mut self, outcome: Status) {
        let round = &mut *self.landing.round.lock();
        self.staged = None;
        match round.arriving.take().filter(|_| outcome.fault.is_none()) {
            Some(bytes) => self.count(round, outcome.len, bytes),
            None => round.failure = Some(outcome),
        }
    }
}

/// It may have to wait for a message that is on its way.
fn end_service(lane: &'static Lane, context: u64) {
    lane.spawn(Pollers::Any, until(move || lane.try_close_service(context)));
}

impl PartitionedReceive {
    pub fn new(comm: Arc<Comm>, buffer: Buffer, partitions: usize, from: Destination, tag: i32) -> Arc<Self> {
        let (lane, context) = (comm.lane, comm.route.context(Traffic::Partitioned));
        let from = from.map(|source| Envelope { context, source: source as i32, tag });
        let landing = Arc::new(Landing {
            partition_len: buffer.len().checked_div(partitions).unwrap_or(0),
            buffer,
            round: BiasedLock::new(Round { missing: vec![0; partitions], ..Round::default() }),
        });
        if let (Some(from), comm, landing) = (from, comm.clone(), landing.clone()) {
            let peer = comm.peers().peer(from.source as usize);
            // It outlives a request that is freed early, lest the next one take the wrong header.
            lane.spawn(Pollers::Any, async move {
                let words = Scratch::<Header>::from(vec![[0; 3]]);
                if lane.receive_from(peer, from, words.buffer(), 0).await.fault.is_some() {
                    return;
                }
                let header @ [context, _, each] = words.into_vec()[0];
                landing.round.lock().header = Some(header);
                lane.open_service(
                    context,
                    Unpacker { comm, landing: landing.clone(), each: each as usize, staged: None },
                );
                let is_freed = {
                    let round = &mut *landing.round.lock();
                    round.has_service = true;
                    round.is_freed
                };
                if is_freed {
                    end_service(lane, context);
                }
            });
        }
        Arc::new(PartitionedReceive { comm, from, landing })
    }

    fn peer_of(&self, from: Envelope) -> Peer {
        self.comm.peers().peer(from.source as usize)
    }

    /// It makes no progress. Once a round is over, even by a failure, all count as arrived.
    pub fn has_arrived(&self, partition: usize) -> Result<bool> {
        let is_pending = matches!(self.check(false), Stage::Pending);
        let round = self.landing.round.lock();
        ensure_partition(partition, round.missing.len())?;
        Ok(!is_pending || round.missing[partition] == 0)
    }
}

impl Partitioned for PartitionedReceive {
    fn start(&self) -> bool {
        {
            let round = &mut *self.landing.round.lock();
            if round.arrived.is_some() {
                return false;
            }
            round.arrived = Some(0);
            // Empty partitions arrive with the end of the round.
            round.missing.fill(self.landing.partition_len.max(1));
        }
        self.comm.lane.resume_service();
        true
    }

    fn check(&self, retire: bool) -> Stage {
        let fault = self.from.and_then(|from| self.comm.fault_of(self.peer_of(from), from));
        let round = &mut *self.landing.round.lock();
        if round.arrived.is_none() {
            return Stage::Inactive;
        }
        round.failure = round.failure.or(fault.filter(|_| !round.is_complete()));
        let status = match self.from {
            None => FROM_NOBODY,
            Some(from) if round.arriving.is_some() || round.takes_messages() => {
                // Until the header has come, its receive shows the same.
                if round.header.is_some() && round.shown.is_none() {
                    round.shown = Some(self.comm.lane.show_wait(pending_receive(self.peer_of(from), from)));
                }
                return Stage::Pending;
            }
            Some(Envelope { source, tag, .. }) => {
                let len = round.header.map_or(0, |[_, count, each]| (count * each) as usize);
                let received = len.min(self.landing.buffer.len());
                round.failure.unwrap_or(Status { source, tag, len, received, ..Status::EMPTY })
            }
        };
        round.shown = None;
        if retire {
            (round.arrived, round.failure) = (None, None);
        }
        Stage::Over(status)
    }
}

impl Drop for PartitionedReceive {
    fn drop(&mut self) {
        let header = {
            let round = &mut *self.landing.round.lock();
            round.is_freed = true;
            round.header.filter(|_| round.has_service)
        };
        header.inspect(|&[context, ..]| end_service(self.comm.lane, context));
    }
}
