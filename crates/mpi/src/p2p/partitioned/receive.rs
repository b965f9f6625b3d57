//! The receiver's side.

use std::ops::Range;
use std::sync::Arc;
use std::task::Waker;

use rankwire_datatype::Buffer;
use rankwire_engine::{Envelope, Label, Lane, Peer, Placement, Pollers, Replies, Service};
use rankwire_sys::lock::BiasedLock;

use super::{Header, ensure_partition};
use crate::comm_core::Traffic;
use crate::p2p::{Destination, FROM_NOBODY, Status};
use crate::request::{Completion, Promise, until, when};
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
    is_freed: bool,
    /// The sender's partitions that have come. `None` between rounds.
    arrived: Option<usize>,
    /// The bytes that each of our partitions still lacks.
    missing: Vec<usize>,
    /// The place of a message whose data is on its way into the buffer.
    arriving: Option<Range<usize>>,
    /// That of a message that has failed.
    failure: Option<Status>,
    waker: Option<Waker>,
}

impl Round {
    fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }

    fn is_complete(&self) -> bool {
        self.header.zip(self.arrived).is_some_and(|([_, count, _], arrived)| arrived as u64 >= count)
    }
}

struct Unpacker {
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
        if round.is_complete() {
            round.wake();
        }
    }
}

impl Service for Unpacker {
    /// Messages keep their order, so those of the next round come last.
    fn is_open(&self) -> bool {
        let round = self.landing.round.lock();
        round.arrived.is_some() && round.failure.is_none() && !round.is_complete()
    }

    fn serve(&mut self, _: Peer, label: Label, data: &[u8], _: &mut Replies) {
        let (bytes, round) = (self.bytes_of(label, data.len()), &mut *self.landing.round.lock());
        let len = self.staged.take().unwrap_or(data.len());
        // A round that has failed may have ended while this was staged.
        if round.arrived.is_some() {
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
        round.wake();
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
        if let (Some(from), landing) = (from, landing.clone()) {
            let peer = comm.peers().peer(from.source as usize);
            // It outlives a request that is freed early, lest the next one take the wrong header.
            lane.spawn(Pollers::Any, async move {
                let words = Scratch::<Header>::from(vec![[0; 3]]);
                if lane.receive_from(peer, from, words.buffer(), 0).await.fault.is_some() {
                    return landing.round.lock().wake();
                }
                let header @ [context, _, each] = words.into_vec()[0];
                lane.open_service(
                    context,
                    Unpacker { landing: landing.clone(), each: each as usize, staged: None },
                );
                let is_freed = {
                    let round = &mut *landing.round.lock();
                    round.header = Some(header);
                    round.wake();
                    round.is_freed
                };
                if is_freed {
                    end_service(lane, context);
                }
            });
        }
        Arc::new(PartitionedReceive { comm, from, landing })
    }

    pub fn start(self: Arc<Self>) -> Promise {
        Promise::spawn(self.comm.lane, async move {
            let Some(from) = self.from else { return Completion::from(FROM_NOBODY) };
            let (lane, landing) = (self.comm.lane, &*self.landing);
            let peer = self.comm.peers().peer(from.source as usize);
            when(|context| {
                let fault = self.comm.fault_of(peer, from);
                let round = &mut *landing.round.lock();
                if round.arrived.is_none() {
                    // Empty partitions arrive with the end of the round.
                    round.missing.fill(landing.partition_len.max(1));
                }
                round.waker = Some(context.waker().clone());
                round.arrived = round.header.map(|_| 0);
                round.failure = fault.filter(|_| round.header.is_none());
                round.header.is_some() || fault.is_some()
            })
            .await;
            lane.resume_service();
            let _shown = lane.show_wait(pending_receive(peer, from));
            when(|context| {
                let fault = self.comm.fault_of(peer, from);
                let round = &mut *landing.round.lock();
                round.waker = Some(context.waker().clone());
                round.failure = round.failure.or(fault.filter(|_| !round.is_complete()));
                round.arriving.is_none() && (round.is_complete() || round.failure.is_some())
            })
            .await;
            let round = &mut *landing.round.lock();
            round.missing.fill(0);
            round.arrived = None;
            let len = round.header.map_or(0, |[_, count, each]| (count * each) as usize);
            let received = len.min(landing.buffer.len());
            let status = Status { source: from.source, tag: from.tag, len, received, ..Status::EMPTY };
            round.failure.take().unwrap_or(status).into()
        })
    }

    /// It makes no progress.
    pub fn has_arrived(&self, partition: usize) -> Result<bool> {
        let round = self.landing.round.lock();
        ensure_partition(partition, round.missing.len())?;
        Ok(round.missing[partition] == 0)
    }
}

impl Drop for PartitionedReceive {
    fn drop(&mut self) {
        let header = {
            let round = &mut *self.landing.round.lock();
            round.is_freed = true;
            round.header
        };
        header.inspect(|&[context, ..]| end_service(self.comm.lane, context));
    }
}
