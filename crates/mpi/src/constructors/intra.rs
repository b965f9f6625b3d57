//! Making communicators from communicators.

use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::coll::{Call, Form, Team};
use crate::comm::CollSeq;
use crate::comm_core::{Proposal, Route};
use crate::topology::Topology;
use crate::{Comm, Group, Result, Runtime, ensure};

/// Takes the greatest proposal of all members, on both sides of an inter-communicator.
async fn greatest_proposal(comm: &Comm, seq: CollSeq) -> Result<Proposal<'static>> {
    let (team, mut proposal) = (Team::new(comm, seq), comm.runtime.propose());
    proposal.route = Route(team.greatest(proposal.route.0).await);
    team.result().map(|()| proposal)
}

pub(super) fn agree_on_route(comm: &Comm) -> Result<Proposal<'static>> {
    comm.lane.block_on(greatest_proposal(comm, comm.next_call(Call::Create)))
}

async fn duplicate(comm: &Comm, seq: CollSeq) -> Result<Arc<Comm>> {
    let agreed = greatest_proposal(comm, seq).await?;
    Ok(Comm::new(
        comm.runtime,
        agreed.route,
        comm.group().clone(),
        comm.remote_group().cloned(),
        comm.topology.clone(),
    ))
}

pub fn dup(comm: &Comm) -> Result<Arc<Comm>> {
    comm.lane.block_on(duplicate(comm, comm.next_call(Call::Create)))
}

/// A duplicate for a window or a file. The death of a member closes it.
pub(crate) fn fragile_dup(comm: &Comm) -> Result<Arc<Comm>> {
    let comm = dup(comm)?;
    // In one order with `Faults::has_any`: we see a death, or whoever hears of it sees this.
    comm.health.is_fragile.store(true, Ordering::SeqCst);
    comm.runtime.faults.catch_up(&comm);
    Ok(comm)
}

/// Takes its place among this communicator's collectives now, however late it is polled.
pub fn start_dup(comm: Arc<Comm>) -> impl Future<Output = Result<Arc<Comm>>> + Send {
    let seq = comm.next_call_of(Form::Nonblocking, Call::Create);
    async move { duplicate(&comm, seq).await }
}

/// A rank without a colour gets no communicator, and nor does a colour that one side lacks.
pub fn split(comm: &Comm, color: Option<u32>, key: i32) -> Result<Option<Arc<Comm>>> {
    split_by(comm, color.map(u64::from), key)
}

fn split_by(comm: &Comm, color: Option<u64>, key: i32) -> Result<Option<Arc<Comm>>> {
    let own_color = color.unwrap_or(u64::MAX);
    let proposal = comm.runtime.propose();
    let entry = [own_color, key as u64, proposal.route.0];
    let team = Team::new(comm, comm.next_call(Call::Split));
    let local = comm.lane.block_on(team.local().allgather_words(entry));
    let remote = comm.is_inter().then(|| comm.lane.block_on(team.allgather_words(entry)));
    team.result()?;
    let mut route = Route::WORLD;
    let mut choose = |entries: &[[u64; 3]], from: &Group| -> Group {
        let mut ranks: Vec<usize> =
            (0..entries.len()).filter(|&rank| entries[rank][0] == own_color).collect();
        ranks.sort_by_key(|&rank| entries[rank][1] as i32);
        route = ranks.iter().map(|&rank| Route(entries[rank][2])).fold(route, Route::max);
        ranks.into_iter().map(|rank| from.peer(rank)).collect::<Group>().in_session(from.session_buffer())
    };
    let (group, remote) =
        (choose(&local, comm.group()), remote.map(|entries| choose(&entries, comm.peers())));
    let is_member = color.is_some() && !remote.as_ref().is_some_and(Group::is_empty);
    Ok(is_member.then(|| Comm::new(comm.runtime, route, group, remote, None)))
}

/// Like [`split`], but a colour counts only within this job.
pub fn split_within_job(comm: &Comm, color: Option<impl Hash>, key: i32) -> Result<Option<Arc<Comm>>> {
    let job = comm.runtime.engine.world.card.id;
    split_by(comm, color.map(|color| Route::derived((job, color)).0), key)
}

fn ensure_contains(comm: &Comm, group: &Group) -> Result {
    let outsiders = group.difference(comm.group()).len();
    ensure!(outsiders == 0, Group, "group has {outsiders} members that are not in the communicator");
    Ok(())
}

/// All ranks call it. Those of an intra-communicator may pass different, disjoint groups.
pub fn create(comm: &Comm, group: &Group) -> Result<Option<Arc<Comm>>> {
    ensure_contains(comm, group)?;
    if comm.is_inter() {
        let rank = group.rank_of(comm.runtime.me);
        return split(comm, rank.map(|_| 0), rank.unwrap_or(0) as i32);
    }
    create_with_topology(comm, group.clone(), None)
}

pub(super) fn create_with_topology(
    comm: &Comm,
    group: Group,
    topology: Option<Topology>,
) -> Result<Option<Arc<Comm>>> {
    let agreed = agree_on_route(comm)?;
    let is_member = group.rank_of(comm.runtime.me).is_some();
    Ok(is_member.then(|| Comm::new(comm.runtime, agreed.route, group, None, topology.map(Arc::new))))
}

/// Only the members of the group call it.
pub fn create_group(comm: &Comm, group: &Group, tag: i32) -> Result<Option<Arc<Comm>>> {
    ensure_contains(comm, group)?;
    from_group(comm.runtime, group, (comm.route, tag))
}

/// The members meet on a route derived from `name`, which tells concurrent calls apart.
pub fn from_group(runtime: &'static Runtime, group: &Group, name: impl Hash) -> Result<Option<Arc<Comm>>> {
    if group.rank_of(runtime.me).is_none() {
        return Ok(None);
    }
    let route = Route::derived((name, runtime.identify(group)?));
    dup(&Comm::new(runtime, route, group.clone(), None, None)).map(Some)
}

/// Makes one group of both sides, with the side that says `high` last.
pub fn merge(comm: &Comm, high: bool) -> Result<Arc<Comm>> {
    let team = Team::new(comm, comm.next_call(Call::Merge));
    // The proposals also break the tie if both sides say the same.
    let proposal = comm.runtime.propose();
    let entry = [high.into(), proposal.route.0];
    let local = comm.lane.block_on(team.local().allgather_words(entry));
    let remote = comm.lane.block_on(team.allgather_words(entry));
    team.result()?;
    let agree = |side: &[[u64; 2]]| side.iter().all(|entry| entry[0] == side[0][0]);
    ensure!(agree(&local) && agree(&remote), NotSame, "high differs within one group");
    let (first, last) =
        if local[0] < remote[0] { (comm.group(), comm.peers()) } else { (comm.peers(), comm.group()) };
    let route = local.iter().chain(&remote).map(|entry| Route(entry[1])).fold(Route::WORLD, Route::max);
    Ok(Comm::new(comm.runtime, route, first.union(last), None, None))
}
