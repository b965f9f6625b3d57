//! The sender's side.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Waker};

use rankwire_engine::{ACTIVE, ANYONE, Envelope, Operation, Outgoing, Pollers};
use rankwire_settings::Progress;
use rankwire_sys::lock::BiasedLock;
use rankwire_tuning::fixed::PARTITIONS_HELD;

use super::{Header, ensure_partition};
use crate::coll::Items;
use crate::comm_core::Traffic;
use crate::p2p::{Destination, Status};
use crate::request::{Promise, when};
use crate::scratch::Scratch;
use crate::{Comm, Result, ensure};

pub struct PartitionedSend {
    comm: Arc<Comm>,
    to: Option<Outgoing>,
    items: Items,
    partitions: usize,
    /// The items of a partition.
    count: usize,
    /// Ready partitions are held back until they have this many items together, or until the next progress.
    most_held: usize,
    round: BiasedLock<Round>,
}

struct Round {
    is_ready: Vec<bool>,
    /// It is 0 between rounds.
    unready: usize,
    /// Partitions that are ready and have not been sent, and their number.
    held: Vec<Range<usize>>,
    held_count: usize,
    sends: VecDeque<Operation>,
    /// That of a send that has failed.
    status: Status,
    /// That of the round's task, unless it has been woken.
    waker: Option<Waker>,
}

impl PartitionedSend {
    /// The partitions divide the items evenly, and a `u32` holds their number.
    pub fn new(comm: Arc<Comm>, items: Items, partitions: usize, to: Destination, tag: i32) -> Arc<Self> {
        let (lane, context) = (comm.lane, comm.runtime.propose_route().context(Traffic::Partitioned));
        let (count, size) = (items.count().checked_div(partitions).unwrap_or(0), items.datatype().size());
        let to = to.map(|rank| {
            let mut to = comm.outgoing(rank, tag);
            to.envelope.context = comm.route.context(Traffic::Partitioned);
            let header = Scratch::<Header>::from(vec![[context, partitions as u64, (count * size) as u64]]);
            lane.spawn(Pollers::Any, async move { _ = lane.send(to, &header.buffer(), false, 0).await });
            Outgoing { envelope: Envelope { context, tag: ACTIVE, ..to.envelope }, ..to }
        });
        // Without a thread, nobody would send them while the program computes.
        let may_hold = comm.runtime.engine.settings().progress != Progress::Polling;
        let round = Round {
            is_ready: vec![true; partitions],
            unready: 0,
            held: Vec::new(),
            held_count: 0,
            sends: VecDeque::new(),
            status: Status::EMPTY,
            waker: None,
        };
        let most_held = if may_hold { PARTITIONS_HELD / size.max(1) } else { 0 };
        Arc::new(PartitionedSend {
            comm,
            to,
            items,
            partitions,
            count,
            most_held,
            round: BiasedLock::new(round),
        })
    }

    pub fn start(self: Arc<Self>) -> Promise {
        {
            let round = &mut *self.round.lock();
            round.is_ready.fill(false);
            (round.unready, round.status) = (self.partitions, Status::EMPTY);
        }
        Promise::spawn(self.comm.lane, async move {
            when(|context| self.advance(&mut self.round.lock(), context)).await;
            self.round.lock().status
        })
    }

    /// Returns whether the round is over.
    fn advance(&self, round: &mut Round, context: &Context) -> bool {
        if !round.held.is_empty() {
            self.send_held(round);
            self.comm.lane.note_step();
        }
        round.waker = Some(context.waker().clone());
        // Revoking the communicator does not close the context of the partitions.
        let closure = self.comm.closure().map(|fault| Status::failed(ANYONE, fault));
        closure.inspect(|_| round.sends.iter().for_each(Operation::cancel));
        while let Some(status) = round.sends.front_mut().and_then(|send| send.poll_outcome(context)) {
            round.status = closure.or(status.fault.map(|_| status)).unwrap_or(round.status);
            round.sends.pop_front();
        }
        round.unready == 0 && round.sends.is_empty()
    }

    fn send_held(&self, round: &mut Round) {
        round.held.sort_unstable_by_key(|range| range.start);
        round.held.dedup_by(|next, last| {
            let is_joined = last.end == next.start;
            last.end = if is_joined { next.end } else { last.end };
            is_joined
        });
        for (Range { start, end }, to) in round.held.drain(..).filter_map(|range| Some((range, self.to?))) {
            let data = self.items.part(start * self.count..end * self.count);
            // The receiver counts partitions by their bytes, so empty ones go singly.
            for first in start..if data.is_empty() { end } else { start + 1 } {
                round.sends.push_back(self.comm.lane.send(
                    Outgoing { signature: first as u32, ..to },
                    &data,
                    false,
                    0,
                ));
            }
        }
        round.held_count = 0;
    }

    /// It marks none if it cannot mark them all.
    pub fn mark_ready(&self, partitions: Range<usize>) -> Result {
        ensure_partition(partitions.end.saturating_sub(1), self.partitions)?;
        let round = &mut *self.round.lock();
        ensure!(round.unready > 0, Request, "request has no partition left to send");
        let repeated = partitions.clone().find(|&partition| round.is_ready[partition]);
        ensure!(repeated.is_none(), Arg, "partition is {}, which is ready already", repeated.unwrap_or(0));
        round.is_ready[partitions.clone()].fill(true);
        (round.unready, round.held_count) =
            (round.unready - partitions.len(), round.held_count + partitions.len());
        match round.held.last_mut() {
            Some(last) if last.end == partitions.start => last.end = partitions.end,
            _ => round.held.push(partitions),
        }
        if round.unready == 0 || round.held_count * self.count >= self.most_held {
            self.send_held(round);
        }
        if let Some(waker) = round.waker.take_if(|_| round.unready == 0 || round.held_count > 0) {
            waker.wake();
            self.comm.runtime.engine.wake_threads();
        }
        Ok(())
    }
}
