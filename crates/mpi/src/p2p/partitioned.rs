//! Partitioned communication.
//!
//! A send and a receive match once, in the order of their making, by a header that gives the pair a
//! context of its own. In each round every partition of the sender's is then one message, tagged
//! with its number. The receiver may divide the same bytes differently.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Context, Poll};

use atomic_waker::AtomicWaker;
use rankwire_datatype::Buffer;
use rankwire_engine::{ANY_TAG, ANYONE, Envelope, Operation, Outgoing};

use super::{Destination, FROM_NOBODY, Status};
use crate::comm_core::Traffic;
use crate::request::{Completion, Promise, when};
use crate::scratch::Scratch;
use crate::status::pending_receive;
use crate::{Comm, Result, ensure};

/// The context, the number of partitions, and the bytes in each.
type Header = [u64; 3];

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn ensure_partition(partition: usize, partitions: usize) -> Result {
    ensure!(partition < partitions, Arg, "partition is {partition}, but the request has {partitions}");
    Ok(())
}

pub struct PartitionedSend {
    comm: Arc<Comm>,
    to: Option<Outgoing>,
    partitions: Vec<Buffer>,
    /// `None` while it is inactive.
    round: Mutex<Option<SendRound>>,
    /// Wakes the round's task when the last partition is ready.
    all_ready: AtomicWaker,
}

struct SendRound {
    is_ready: Vec<bool>,
    unready: usize,
    sends: VecDeque<Operation>,
    /// That of a send that has failed.
    status: Status,
}

impl PartitionedSend {
    /// The partitions must have one length.
    pub fn new(comm: Arc<Comm>, partitions: Vec<Buffer>, to: Destination, tag: i32) -> Arc<PartitionedSend> {
        let (lane, context) = (comm.lane, comm.runtime.propose_route().context(Traffic::Partitioned));
        let to = to.map(|rank| {
            let mut to = comm.outgoing(rank, tag);
            to.envelope.context = comm.route.context(Traffic::Partitioned);
            let len = partitions.first().map_or(0, Buffer::len);
            let header = Scratch::<Header>::from(vec![[context, partitions.len() as u64, len as u64]]);
            lane.spawn(async move { _ = lane.send(to, &header.buffer(), false, 0).await });
            Outgoing { envelope: Envelope { context, ..to.envelope }, ..to }
        });
        Arc::new(PartitionedSend {
            comm,
            to,
            partitions,
            round: Mutex::default(),
            all_ready: AtomicWaker::new(),
        })
    }

    pub fn start(self: Arc<Self>) -> Promise {
        let unready = self.partitions.len();
        *lock(&self.round) = Some(SendRound {
            is_ready: vec![false; unready],
            unready,
            sends: VecDeque::new(),
            status: Status::EMPTY,
        });
        Promise::spawn(self.comm.lane, async move {
            let mut ended = None;
            when(|context| {
                self.all_ready.register(context.waker());
                ended =
                    lock(&self.round).take_if(|round| self.is_over(round, context)).map(|round| round.status);
                ended.is_some()
            })
            .await;
            ended.unwrap_or(Status::EMPTY)
        })
    }

    fn is_over(&self, round: &mut SendRound, context: &Context) -> bool {
        // Revoking the communicator does not close the context of the partitions.
        let closure = self.comm.closure().map(|fault| Status::failed(ANYONE, fault));
        closure.inspect(|_| round.sends.iter().for_each(Operation::cancel));
        while let Some(status) = round.sends.front_mut().and_then(|send| send.poll_outcome(context)) {
            round.status = closure.or(status.fault.map(|_| status)).unwrap_or(round.status);
            round.sends.pop_front();
        }
        round.unready == 0 && round.sends.is_empty()
    }

    pub fn mark_ready(&self, partition: usize) -> Result {
        ensure_partition(partition, self.partitions.len())?;
        let (mut round, lane) = (lock(&self.round), self.comm.lane);
        let round =
            round.as_mut().ok_or_else(|| crate::error!(Request, "request has no partition left to send"))?;
        ensure!(!round.is_ready[partition], Arg, "partition is {partition}, which is ready already");
        (round.is_ready[partition], round.unready) = (true, round.unready - 1);
        round.sends.extend(self.to.map(|to| {
            let envelope = Envelope { tag: partition as i32, ..to.envelope };
            lane.send(Outgoing { envelope, ..to }, &self.partitions[partition], false, 0)
        }));
        if round.unready == 0 {
            self.all_ready.wake();
            lane.engine().wake_threads();
        }
        Ok(())
    }
}

pub struct PartitionedReceive {
    comm: Arc<Comm>,
    /// The source and the tag, unless it is from nobody.
    from: Option<Envelope>,
    buffer: Buffer,
    partitions: usize,
    /// With the waker of a round that has started before it has come.
    header: Arc<(OnceLock<Header>, AtomicWaker)>,
    /// The bytes that each of our partitions still lacks in this round.
    missing: Mutex<Vec<usize>>,
}

/// One of the sender's partitions on its way. The receive is dropped before its scratch.
struct Arrival {
    receive: Operation,
    bytes: Range<usize>,
    scratch: Option<Scratch<u8>>,
}

impl PartitionedReceive {
    pub fn new(comm: Arc<Comm>, buffer: Buffer, partitions: usize, from: Destination, tag: i32) -> Arc<Self> {
        let (lane, context) = (comm.lane, comm.route.context(Traffic::Partitioned));
        let from = from.map(|source| Envelope { context, source: source as i32, tag });
        let header = Arc::new((OnceLock::new(), AtomicWaker::new()));
        if let (Some(from), header) = (from, header.clone()) {
            let peer = comm.peers().peer(from.source as usize);
            // It outlives a request that is freed early, lest the next one take the wrong header.
            lane.spawn(async move {
                let words = Scratch::<Header>::from(vec![[0; 3]]);
                if lane.receive_from(peer, from, words.buffer(), 0).await.fault.is_none() {
                    header.0.get_or_init(|| words.into_vec()[0]);
                }
                header.1.wake();
            });
        }
        Arc::new(PartitionedReceive {
            comm,
            from,
            buffer,
            partitions,
            header,
            missing: Mutex::new(vec![0; partitions]),
        })
    }

    fn partition_len(&self) -> usize {
        self.buffer.len().checked_div(self.partitions).unwrap_or(0)
    }

    pub fn start(self: Arc<Self>) -> Promise {
        // Empty partitions arrive with the end of the round.
        lock(&self.missing).fill(self.from.map_or(0, |_| self.partition_len().max(1)));
        Promise::spawn(self.comm.lane, async move {
            let Some(from) = self.from else { return Completion::from(FROM_NOBODY) };
            let (header, waker) = &*self.header;
            when(|context| {
                waker.register(context.waker());
                header.get().is_some() || self.fault().is_some()
            })
            .await;
            let &[context, count, each] = header.get().unwrap_or(&[0; 3]);
            let pattern = Envelope { context, tag: ANY_TAG, ..from };
            let peer = self.comm.peers().peer(from.source as usize);
            let _shown = self.comm.lane.show_wait(pending_receive(peer, from));
            let is_whole =
                header.get().is_some() && self.receive_all(pattern, count as usize, each as usize).await;
            lock(&self.missing).fill(0);
            if let Some(fault) = self.fault().filter(|_| !is_whole) {
                return fault.into();
            }
            let len = (count * each) as usize;
            let received = len.min(self.buffer.len());
            Status { source: from.source, tag: from.tag, len, received, ..Status::EMPTY }.into()
        })
    }

    /// The sender is dead, or the communicator is revoked.
    fn fault(&self) -> Option<Status> {
        self.from.and_then(|from| self.comm.fault_of(self.comm.peers().peer(from.source as usize), from))
    }

    /// Messages keep their order, so the next `count` are those of this round. Returns whether all have come.
    async fn receive_all(&self, pattern: Envelope, mut count: usize, each: usize) -> bool {
        let mut is_whole = true;
        let (mut handler, mut arrivals) = (self.comm.lane.handle(pattern, count), Vec::new());
        when(|context| {
            while let Poll::Ready(Some((claim, found))) = handler.poll_claim(context) {
                let [start, end] =
                    [0, 1].map(|next| ((found.tag as usize + next) * each).min(self.buffer.len()));
                let direct = self.buffer.contiguous_part(start..end);
                let scratch = direct.is_none().then(|| Scratch::from(vec![0; end - start]));
                let into = direct.or(scratch.as_ref().map(Scratch::buffer)).unwrap_or(Buffer::empty());
                arrivals.push(Arrival { receive: claim.receive(into, 0), bytes: start..end, scratch });
                count -= 1;
            }
            arrivals
                .extract_if(.., |arrival| {
                    arrival.receive.poll_outcome(context).inspect(|it| is_whole &= it.len == each).is_some()
                })
                .for_each(|done| self.store(done));
            arrivals.is_empty() && (count == 0 || self.fault().is_some())
        })
        .await;
        is_whole && count == 0
    }

    fn store(&self, Arrival { bytes, scratch, .. }: Arrival) {
        if let Some(scratch) = scratch {
            self.buffer.unpack(bytes.start, &scratch.into_vec());
        }
        let (mut missing, len, mut at) = (lock(&self.missing), self.partition_len(), bytes.start);
        while at < bytes.end {
            let end = (at / len * len + len).min(bytes.end);
            missing[at / len] -= end - at;
            at = end;
        }
    }

    /// It makes no progress.
    pub fn has_arrived(&self, partition: usize) -> Result<bool> {
        ensure_partition(partition, self.partitions)?;
        Ok(lock(&self.missing)[partition] == 0)
    }
}
