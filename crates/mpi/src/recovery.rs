//! The calls by which a program goes on after a rank has died.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::comm_core::Route;
use crate::faults::{Ballot, Scope, Vote};
use crate::{Comm, Group, Result, ensure, error};

/// Fails all operations on it but agreement and shrinking, on all members.
pub fn revoke(comm: &Comm) {
    comm.runtime.faults.close(comm, Scope::Revoked);
    comm.lane.progress();
}

pub fn is_revoked(comm: &Comm) -> bool {
    comm.lane.progress();
    comm.runtime.faults.is_revoked(comm)
}

/// The members that have failed, in the order in which they did.
pub fn failed(comm: &Comm) -> Group {
    comm.runtime.engine.catch_up();
    comm.runtime.faults.failed(comm)
}

/// Acknowledges the first `most`, and returns how many are by now. Once all are, receives from any source go on, until
/// another member fails.
pub fn acknowledge_failures(comm: &Comm, most: usize) -> usize {
    let wanted = failed(comm).len().min(most);
    let before = comm.health.acknowledged.fetch_max(wanted, Ordering::Relaxed);
    comm.runtime.faults.catch_up(comm);
    wanted.max(before)
}

pub fn acknowledged(comm: &Comm) -> Group {
    failed(comm).peers().take(comm.health.acknowledged.load(Ordering::Relaxed)).collect()
}

fn vote(comm: &Comm, flags: [u32; 2]) -> Vote {
    let acknowledged = comm.health.acknowledged.load(Ordering::Relaxed) as u32;
    let (proposal, deaths) = (comm.runtime.propose_route(), comm.runtime.faults.deaths() as u32);
    Vote { flags, proposal, deaths, acknowledged }
}

fn next_ballot(comm: &Comm, flags: [u32; 2]) -> Result<Ballot> {
    ensure!(!comm.spans_jobs(), UnsupportedOperation, "comm has members in another job");
    let number = comm.health.agreements.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
    Ok(Ballot { route: comm.route, number, vote: vote(comm, flags) })
}

/// The members that all agree have failed.
fn failed_by(comm: &Comm, decision: Vote) -> Group {
    comm.runtime.faults.failed_among(comm, decision.deaths as usize)
}

/// Each side of an inter-communicator has a flag of its own in a vote.
fn side_of(comm: &Comm) -> usize {
    usize::from(comm.group().peer(0) > comm.peers().peer(0))
}

fn ballot_on_flag(comm: &Comm, flag: i32) -> Result<Ballot> {
    let mut flags = [u32::MAX; 2];
    flags[side_of(comm)] = flag as u32;
    next_ballot(comm, flags)
}

fn agreed_flag(comm: &Comm, decision: Vote) -> (i32, Result) {
    let result = match failed_by(comm, decision).get(decision.acknowledged as usize) {
        Some(peer) => Err(error!(ProcFailed, "rank {peer} of the world has failed")),
        None => Ok(()),
    };
    (decision.flags[side_of(comm) ^ usize::from(comm.is_inter())] as i32, result)
}

/// Sets the flag to the bitwise and of the survivors', or of those in the remote group. It then fails on
/// all of them if some have yet to acknowledge a member's failure.
pub fn agree_on_flag(comm: &Comm, flag: &mut i32) -> Result {
    let result;
    (*flag, result) = agreed_flag(comm, comm.runtime.faults.decide(comm, ballot_on_flag(comm, *flag)?));
    result
}

/// The same in the background. It ends with the new flag.
pub fn start_agreement(comm: Arc<Comm>, flag: i32) -> Result<impl Future<Output = (i32, Result)> + Send> {
    let ballot = ballot_on_flag(&comm, flag)?;
    Ok(async move { agreed_flag(&comm, comm.runtime.faults.decide_in_background(&comm, ballot).await) })
}

/// A communicator of the survivors, in their order.
pub fn shrink(comm: &Comm) -> Result<Arc<Comm>> {
    // The vote carries a route of its own.
    let _making = comm.runtime.propose();
    let vote = comm.runtime.faults.decide(comm, next_ballot(comm, [0; 2])?);
    let failed = failed_by(comm, vote);
    let survivors = |group: &Group| group.difference(&failed);
    let remote = comm.remote_group().map(survivors);
    ensure!(!remote.as_ref().is_some_and(Group::is_empty), ProcFailed, "all of the remote group has failed");
    Ok(Comm::new(comm.runtime, vote.proposal, survivors(comm.group()), remote, None))
}

/// A barrier of the survivors that works on a revoked communicator too. Each `step` is one of its own.
pub(crate) fn meet_survivors(comm: &Comm, step: i32) {
    comm.runtime.faults.decide(
        comm,
        Ballot {
            route: Route::derived((comm.route, "survivors", step)),
            number: 1,
            vote: vote(comm, [0; 2]),
        },
    );
}
