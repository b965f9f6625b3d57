//! Delivering a run of tiny messages from one peer in one loop, each to the receive that is first in line.

use rankwire_datatype::Caching;

use super::deliver::deliver;
use crate::frame::Frame;
use crate::outcome::Outcome;
use crate::slab::{Id, Occupied};
use crate::state::{LaneState, MatchState, Op, Stage, Watcher};

impl LaneState {
    /// Returns whether there were any.
    #[inline(never)]
    pub(super) fn finish_run(&mut self) -> bool {
        let taken = self.take_run(
            0,
            |_, _| Some(()),
            #[inline(always)]
            |(), mut op, outcome| (op.stage, op.outcome) = (Stage::Done, outcome),
        );
        self.matching.endings += taken as u64;
        // Another thread may be asleep on one of them.
        self.matching.page.doorbell.ring_under_lock();
        taken > 0
    }

    /// `wanted` is told how many receives have gone before, and leaves a note for `end`. Returns how many it took.
    #[inline(always)]
    pub fn take_run<T>(
        &mut self,
        spins: u32,
        wanted: impl Fn(usize, Id) -> Option<T>,
        end: impl Fn(T, Occupied<Op>, Outcome),
    ) -> usize {
        let MatchState { posted, ops, links, .. } = &mut self.matching;
        let Some(peer) = posted.first_in_line().map(|(id, _)| ops[id].peer) else { return 0 };
        let Some(place) = self.channels.clique.place_of(peer) else { return 0 };
        let (has_elders, mut owed) = (posted.passed_by() > 0, 0);
        let taken = self.channels.shm.poll_run(
            place,
            spins,
            #[inline(always)]
            |before, header, payload| {
                let (len, (id, pattern)) = (payload.len(), posted.first_in_line()?);
                let label = Frame::label_of_whole(header, len)?;
                if !pattern.admits(&label.envelope)
                    || has_elders && posted.passed_by_may_admit(&label.envelope)
                {
                    return None;
                }
                let (note, op) = (wanted(before, id)?, ops.occupied(id.index())?);
                if !(len <= op.buffer.len() && op.buffer.is_plain() && op.watcher == Watcher::Caller) {
                    return None;
                }
                posted.remove_first();
                let cost = links.near_terms.cost(len);
                let outcome = deliver((label, len, payload), (&op.buffer, Caching::Warm), (&mut owed, cost));
                end(note, op, outcome);
                Some(())
            },
        );
        self.matching.owe(peer, owed);
        taken
    }
}
