//! Making inter-communicators from two groups that have only their leaders in touch.

use std::sync::Arc;

use rankwire_engine::{Contact, Envelope, Outgoing};

use super::intra::{agree_on_route, from_group};
use crate::coll::{Barrier, Call, Team};
use crate::comm_core::{Route, Traffic};
use crate::runtime::Key;
use crate::scratch::Scratch;
use crate::status::{check, failure};
use crate::{Class, Comm, Error, Group, Result, Runtime, ensure, error};

/// The leader's result as words: zero and the value, or else the class and the message.
fn pack(result: Result<Vec<u64>>) -> Vec<u64> {
    match result {
        Ok(words) => [0].into_iter().chain(words).collect(),
        Err(error) => {
            [error.class as u64 + 1].into_iter().chain(error.message.chars().map(u64::from)).collect()
        }
    }
}

fn unpack(words: &[u64]) -> Result<&[u64]> {
    let Some(&class) = words[0].checked_sub(1).and_then(|number| Class::ALL.get(number as usize)) else {
        return Ok(&words[1..]);
    };
    let message: String = words[1..].iter().filter_map(|&word| char::from_u32(word as u32)).collect();
    Err(class.error(format_args!("{message}")))
}

fn garbled() -> Error {
    error!(Other, "the other side has not described itself properly")
}

/// How a leader talks to the other side's.
pub(crate) struct Bridge<'a> {
    /// Trades our words for theirs.
    pub swap: Box<dyn Fn(Vec<u64>) -> Result<Vec<u64>> + 'a>,
    /// The keys of the two sides' descriptions.
    pub ours: Key,
    pub theirs: Key,
}

/// Joins this intra-communicator to another. `meet` runs at the leader alone. If it or its bridge fails,
/// every rank here gets the error.
pub(crate) fn link<'a>(
    comm: &Comm,
    leader: usize,
    meet: impl FnOnce() -> Result<Bridge<'a>>,
) -> Result<Arc<Comm>> {
    let (runtime, proposal) = (comm.runtime, agree_on_route(comm)?);
    let (key, mut bridge, mut _leaders_leases) = (Key::JobOf(comm.group().peer(leader)), None, Vec::new());
    let theirs = hear_from(comm, leader, || {
        let (bridge, home) = (bridge.insert(meet()?), runtime.home_of(comm.group()));
        let theirs = (bridge.swap)(
            [vec![home, proposal.route.0], runtime.describe(comm.group(), &bridge.ours)?].concat(),
        )?;
        let (&[their_home, route], members) = theirs.split_first_chunk().ok_or_else(garbled)?;
        let (remote, leases) = runtime.recognise(members, &bridge.theirs).ok_or_else(garbled)?;
        _leaders_leases = leases;
        let is_far = home == 0 || their_home != home;
        Ok([vec![is_far.into(), route], runtime.describe(&remote, &key)?].concat())
    })?;
    let (&[is_far, route], members) = theirs.split_first_chunk().ok_or_else(garbled)?;
    let (remote, _leases) = runtime.recognise(members, &key).ok_or_else(garbled)?;
    let shared = remote.intersection(comm.group()).len();
    ensure!(shared == 0, Comm, "the two groups have {shared} processes in common");
    let inter =
        Comm::new(runtime, proposal.route.max(Route(route)), comm.group().clone(), Some(remote), None);
    if inter.spans_jobs() {
        introduce(comm, inter.peers(), is_far != 0, leader, bridge)?;
        // This connects the two jobs, so that each will notice if the other dies.
        inter.run(&Barrier)?;
    }
    Ok(inter)
}

/// What `lead` gives at the leader.
fn hear_from(comm: &Comm, leader: usize, lead: impl FnOnce() -> Result<Vec<u64>>) -> Result<Vec<u64>> {
    let words = if comm.rank() == leader { pack(lead()) } else { Vec::new() };
    let team = Team::new(comm, comm.next_call(Call::Create));
    let words = comm.lane.block_on(team.bcast_words(words, leader));
    team.result()?;
    unpack(&words).map(<[_]>::to_vec)
}

/// Has both sides listen, and trades their contacts. Nobody dials before all have done so.
fn introduce(comm: &Comm, remote: &Group, is_far: bool, leader: usize, bridge: Option<Bridge>) -> Result {
    let engine = comm.runtime.engine;
    let listen =
        || engine.listen_for_jobs().and_then(|()| is_far.then(|| engine.listen_on_tcp()).transpose());
    let contact = listen().map_err(|cause| error!(Other, "cannot listen for other jobs: {cause}"))?;
    let mut line = contact.map(|contact| format!("{contact}\n")).unwrap_or_default().into_bytes();
    line.resize(line.len().next_multiple_of(8), b' ');
    let team = Team::new(comm, comm.next_call(Call::Create));
    let line = line.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
    let ours = comm.lane.block_on(team.join_words(line));
    team.result()?;
    let theirs = hear_from(comm, leader, || (bridge.expect("the leader has one").swap)(ours))?;
    let lines: Vec<u8> = theirs.into_iter().flat_map(u64::to_le_bytes).collect();
    for (peer, line) in remote.peers().zip(String::from_utf8_lossy(&lines).split_whitespace()) {
        engine.directory().note_contact(peer, Contact::parse(line).ok_or_else(garbled)?);
    }
    Ok(())
}

/// Only `leader` passes a `bridge`: a communicator, the other leader's rank in it, and a tag.
pub fn create_inter(comm: &Comm, leader: usize, bridge: Option<(&Comm, usize, i32)>) -> Result<Arc<Comm>> {
    link(comm, leader, || {
        let (bridge, other, tag) = bridge.ok_or_else(|| error!(Arg, "the leader has no way to the other"))?;
        Ok(Bridge {
            swap: Box::new(move |ours| swap_with_leader(bridge, other, tag, ours)),
            ours: Key::JobOf(comm.runtime.me),
            theirs: Key::JobOf(bridge.peers().peer(other)),
        })
    })
}

/// Only the members of the two groups call it, and only at `leader` does `remote` count.
pub fn inter_from_groups(
    runtime: &'static Runtime,
    (local, leader): (&Group, usize),
    remote: Option<(&Group, usize)>,
    name: impl std::hash::Hash,
) -> Result<Option<Arc<Comm>>> {
    let Some(side) = from_group(runtime, local, ("side", &name))? else { return Ok(None) };
    let bridge = remote.map(|(remote, other)| {
        let [ours, theirs] = [runtime.me, remote.peer(other)].map(|peer| Group::range(peer, 1));
        let mut leaders = [runtime.identify(&ours)?, runtime.identify(&theirs)?];
        leaders.sort();
        Result::Ok(Comm::new(runtime, Route::derived((name, leaders)), ours, Some(theirs), None))
    });
    create_inter(&side, leader, bridge.transpose()?.as_deref().map(|bridge| (bridge, 0, 0))).map(Some)
}

fn swap_with_leader(comm: &Comm, leader: usize, tag: i32, ours: Vec<u64>) -> Result<Vec<u64>> {
    let envelope =
        |source| Envelope { context: comm.route.context(Traffic::Leaders), source: source as i32, tag };
    let to = Outgoing { peer: comm.peers().peer(leader), envelope: envelope(comm.rank()), signature: 0 };
    let ours = Scratch::from(ours);
    let send = comm.lane.send(to, &ours.buffer(), false, 0);
    let pattern = envelope(leader);
    let (claim, found) =
        comm.await_message(to.peer, pattern, || comm.lane.claim(&pattern)).map_err(failure)?;
    let theirs = Scratch::from(vec![0u64; found.len / 8]);
    check(&claim.receive(theirs.buffer(), 0).wait()).and(check(&send.wait()))?;
    Ok(theirs.into_vec())
}
