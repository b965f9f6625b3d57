//! Turning a long queue of nonblocking calls from the flags to messages.
//!
//! The flags serve one call at a time, and each needs every member's progress. With messages all are under way at once.
//! Members differ in how many calls they have started, so they tell each other, and all go by the longest queue.

use std::sync::atomic::{AtomicU32, Ordering};

use rankwire_engine::NodeMemory;

use super::sequence::CollSeq;

/// A member's notice has the length of its queue in these low bits, and the round in the others.
const LENGTH_BITS: u32 = 16;
const MOST_TOLD: u32 = (1 << LENGTH_BITS) - 1;

/// Only the call whose turn it is uses it.
#[derive(Default)]
pub struct Queue {
    /// The calls that have had a round so far.
    served: AtomicU32,
    /// So many calls from that number on take messages.
    passing: AtomicU32,
    first_passing: AtomicU32,
}

impl Queue {
    pub fn lets_pass(&self, seq: CollSeq) -> bool {
        seq.number().wrapping_sub(self.first_passing.load(Ordering::Relaxed))
            < self.passing.load(Ordering::Relaxed)
    }

    /// Tells the members if we have more than `longest` calls, the one that begins now included. Returns the last round.
    pub fn announce(&self, memory: &NodeMemory, calls: u32, longest: u32) -> u64 {
        let round = memory.flags.round();
        if calls > longest {
            let notice = round << LENGTH_BITS | u64::from(calls.min(MOST_TOLD));
            // Our next post releases it.
            memory.longest_queue(self.served.load(Ordering::Relaxed)).fetch_max(notice, Ordering::Relaxed);
        }
        round
    }

    /// Ends that call. Only if it has had a round do all members see the same notices.
    pub fn review(&self, memory: &NodeMemory, round: u64, seq: CollSeq) {
        if memory.flags.round() != round {
            let notice =
                memory.longest_queue(self.served.fetch_add(1, Ordering::Relaxed)).load(Ordering::Relaxed);
            let calls = if notice >> LENGTH_BITS == round { notice as u32 & MOST_TOLD } else { 0 };
            self.first_passing.store(seq.number(), Ordering::Relaxed);
            self.passing.store(calls, Ordering::Relaxed);
        }
    }
}
