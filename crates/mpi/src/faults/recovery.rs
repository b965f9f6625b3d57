//! The calls by which a program goes on after a rank has died.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rankwire_engine::{ANYONE, Fault, Peer};

use super::Scope;
use super::agreement::{Ballot, Vote};
use crate::comm::Route;
use crate::p2p::{Status, failure};
use crate::{Comm, Group, Result, ensure, error};

impl Comm {
    /// Fails all operations on it but agreement and shrinking, on all members.
    pub fn revoke(&self) {
        self.close(Scope::Revoked);
        self.lane.progress();
    }

    /// The members that have failed, in the order in which they did.
    pub fn failed(&self) -> Group {
        self.runtime.engine.catch_up();
        self.known_failed()
    }

    pub(crate) fn known_failed(&self) -> Group {
        self.runtime.faults.ledger().failed_of(self).collect()
    }

    /// Receives from any source go on, until another member fails.
    pub fn acknowledge_failures(&self) {
        self.health.acknowledged.store(self.failed().len(), Ordering::Relaxed);
        self.runtime.faults.ledger().apply_to(self);
    }

    pub fn acknowledged(&self) -> Group {
        self.failed().peers().take(self.health.acknowledged.load(Ordering::Relaxed)).collect()
    }

    /// A duplicate for a window or a file. The death of a member closes it.
    pub(crate) fn fragile_dup(&self) -> Result<Arc<Comm>> {
        let comm = self.dup()?;
        comm.health.is_fragile.store(true, Ordering::SeqCst);
        comm.catch_up_on_faults();
        Ok(comm)
    }

    pub(crate) fn is_fragile(&self) -> bool {
        self.health.is_fragile.load(Ordering::Relaxed)
    }

    /// Why all of it is closed, if it is.
    #[inline(always)]
    pub(crate) fn closure(&self) -> Option<Fault> {
        self.health.closure.get().copied()
    }

    #[inline(always)]
    pub(crate) fn ensure_open(&self) -> Result {
        self.closure().map_or(Ok(()), |fault| Err(failure(Status::failed(ANYONE, fault))))
    }

    /// For a wait outside the engine.
    pub(crate) fn has_closed(&self) -> bool {
        self.runtime.engine.attend();
        self.ensure_open().is_err()
    }

    pub(super) fn has_agreed(&self) -> bool {
        self.health.agreements.load(Ordering::Relaxed) != 0
    }

    fn vote(&self, flags: [u32; 2]) -> Vote {
        let acknowledged = self.health.acknowledged.load(Ordering::Relaxed) as u32;
        let (proposal, deaths) =
            (self.runtime.propose_route(), self.runtime.faults.ledger().failed.len() as u32);
        Vote { flags, proposal, deaths, acknowledged }
    }

    /// Also returns the members that all agree have failed.
    fn hold_vote(&self, flags: [u32; 2]) -> Result<(Vote, Vec<Peer>)> {
        ensure!(!self.spans_jobs(), UnsupportedOperation, "comm has members in another job");
        let number = self.health.agreements.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
        let vote = self.decide(Ballot { route: self.route, number, vote: self.vote(flags) });
        let mut failed = self.runtime.faults.ledger().failed[..vote.deaths as usize].to_vec();
        failed.retain(|&peer| self.has_member(peer));
        Ok((vote, failed))
    }

    /// Sets the flag to the bitwise and of the survivors', or of those in the remote group. It then fails on
    /// all of them if some have yet to acknowledge a member's failure.
    pub fn agree_on_flag(&self, flag: &mut i32) -> Result {
        let ours = usize::from(self.group().peer(0) > self.peers().peer(0));
        let mut flags = [u32::MAX; 2];
        flags[ours] = *flag as u32;
        let (vote, failed) = self.hold_vote(flags)?;
        *flag = vote.flags[ours ^ usize::from(self.is_inter())] as i32;
        match failed.get(vote.acknowledged as usize) {
            Some(peer) => Err(error!(ProcFailed, "rank {peer} of the world has failed")),
            None => Ok(()),
        }
    }

    /// A communicator of the survivors, in their order.
    pub fn shrink(&self) -> Result<Arc<Comm>> {
        // The vote carries a route of its own.
        let _making = self.runtime.propose();
        let (vote, failed) = self.hold_vote([0; 2])?;
        let failed: Group = failed.into_iter().collect();
        let survivors = |group: &Group| group.difference(&failed);
        let remote = self.remote_group().map(survivors);
        ensure!(
            !remote.as_ref().is_some_and(Group::is_empty),
            ProcFailed,
            "all of the remote group has failed"
        );
        Ok(Comm::new(self.runtime, vote.proposal, survivors(self.group()), remote, None))
    }

    /// A barrier of the survivors that works on a revoked communicator too. `step` counts on from 1.
    pub(crate) fn meet_survivors(&self, step: i32) {
        self.decide(Ballot {
            route: Route::derived((self.route, "survivors")),
            number: step,
            vote: self.vote([0; 2]),
        });
    }
}
