//! The sender's side.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use rankwire_datatype::Buffer;
use rankwire_engine::{ACTIVE, ANYONE, Envelope, Operation, Outgoing, Pollers};
use rankwire_settings::Progress;
use rankwire_sys::lock::BiasedLock;
use rankwire_tuning::fixed::PARTITIONS_HELD;

use super::{Header, Partitioned, Stage, ensure_partition};
use crate::coll::Items;
use crate::comm_core::Traffic;
use crate::p2p::{Destination, Status};
use crate::request::until;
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
    is_active: bool,
    is_ready: Vec<bool>,
    /// It is 0 between rounds.
    unready: usize,
    /// Partitions that are ready and have not been sent, and their number.
    held: Vec<Range<usize>>,
    held_count: usize,
    sends: VecDeque<Operation>,
    /// That of a send that has failed.
    status: Status,
    /// Whether there is a task that sends what is held at the next progress.
    has_task: bool,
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
            is_active: false,
            is_ready: vec![true; partitions],
            unready: 0,
            held: Vec::new(),
            held_count: 0,
            sends: VecDeque::new(),
            status: Status::EMPTY,
            has_task: false,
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

    #[inline(never)]
    fn send_at_next_progress(self: Arc<Self>) {
        self.comm.lane.spawn(Pollers::Any, async move {
            let mut is_later = false;
            until(|| std::mem::replace(&mut is_later, true)).await;
            let round = &mut *self.round.lock();
            round.has_task = false;
            if round.held_count > 0 {
                self.send_held(round);
            }
        });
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
        // Another thread may be asleep on the round.
        if round.unready == 0 {
            self.comm.runtime.engine.wake_threads_under_lock();
        }
    }

    /// Their data, if there are such partitions and they go to somebody.
    pub fn data_of(&self, Range { start, end }: Range<usize>) -> Option<Buffer> {
        let is_sent = self.to.is_some() && end <= self.partitions;
        is_sent.then(|| self.items.part(start * self.count..end * self.count))
    }

    /// It marks none if it cannot mark them all.
    pub fn mark_ready(self: &Arc<Self>, partitions: Range<usize>) -> Result {
        ensure_partition(partitions.end.saturating_sub(1), self.partitions)?;
        let mut guard = self.round.lock();
        let round = &mut *guard;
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
        } else if !std::mem::replace(&mut round.has_task, true) {
            drop(guard);
            self.clone().send_at_next_progress();
        }
        Ok(())
    }
}

impl Partitioned for PartitionedSend {
    fn start(&self) -> bool {
        let round = &mut *self.round.lock();
        if std::mem::replace(&mut round.is_active, true) {
            return false;
        }
        round.is_ready.fill(false);
        (round.unready, round.status) = (self.partitions, Status::EMPTY);
        self.comm.lane.expect_absence();
        true
    }

    fn check(&self, retire: bool) -> Stage {
        let round = &mut *self.round.lock();
        if !round.is_active {
            return Stage::Inactive;
        }
        // Revoking the communicator does not close the context of the partitions.
        let closure = self.comm.closure().map(|fault| Status::failed(ANYONE, fault));
        closure.inspect(|_| round.sends.iter().for_each(Operation::cancel));
        while let Some(status) = round.sends.front_mut().and_then(Operation::check) {
            round.status = closure.or(status.fault.map(|_| status)).unwrap_or(round.status);
            round.sends.pop_front();
        }
        if round.unready > 0 || !round.sends.is_empty() {
            return Stage::Pending;
        }
        round.is_active = !retire;
        Stage::Over(round.status)
    }
}
