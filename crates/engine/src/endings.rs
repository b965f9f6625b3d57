//! Seeing operations through that their program may no longer wait for.

use crate::engine::{Engine, Lane};
use crate::state::Op;

impl Lane {
    fn has_operation(&self, is_it: impl Fn(&Op) -> bool) -> bool {
        self.state.lock().matching.ops.iter().any(|(_, op)| is_it(op))
    }

    /// Whether that owner has an operation that has not ended.
    pub fn is_busy_for(&self, owner: u32) -> bool {
        self.has_operation(|op| op.owner == owner && op.outcome().is_none())
    }

    /// Waits for the owner's sends, and for those of its receives whose messages have come.
    pub fn see_through(&self, owner: u32) {
        while self.is_busy_for(owner) && self.progress() {}
        self.wait_for(|| (!self.has_operation(|op| op.owner == owner && op.is_under_way())).then_some(()));
    }
}

impl Engine {
    fn wait_while_any(&'static self, is_busy: impl Fn(&Lane) -> bool) {
        self.lane(0).wait_for(|| (!self.open_lanes().any(&is_busy)).then_some(()));
    }

    /// Waits until no frame waits for room in a channel.
    pub fn flush(&'static self) {
        self.wait_while_any(|lane| !lane.state.lock().is_flushed());
    }

    /// Forgets the faults of the contexts that are gone, and drops their messages if those count as waste.
    /// Neither closure may call the engine.
    pub fn forget_contexts(&self, is_gone: impl Fn(u64) -> bool, is_waste: impl Fn(u64) -> bool) {
        self.open_lanes().for_each(|lane| lane.state.lock().forget_contexts(&is_gone, &is_waste));
    }

    /// Lets the receivers know of every send, also of those that wait for credit.
    pub fn announce_parked(&'static self) {
        self.wait_while_any(|lane| !lane.state.lock().announce_parked());
    }

    /// Waits for every send, and every receive that has matched.
    pub fn see_all_through(&'static self) {
        self.wait_while_any(|lane| lane.has_operation(Op::is_under_way));
        self.flush();
    }

    /// Whether [`Engine::see_all_through`] has nothing to wait for.
    pub fn has_seen_all_through(&self) -> bool {
        self.open_lanes().all(|lane| !lane.has_operation(Op::is_under_way) && lane.state.lock().is_flushed())
    }

    /// Settles the rendezvous with other cliques once all receives have been made: each moves its data, or is dropped.
    pub fn settle_far_rendezvous(&'static self) {
        let lane = self.lane(0);
        let sends = lane.state.lock().retract_far_rendezvous();
        let is_open = |&id: &_| lane.state.lock().matching.is_unfinished(id);
        lane.wait_for(|| (!sends.iter().any(is_open)).then_some(()));
        self.flush();
    }
}
