//! Making inter-communicators from two groups that have only their leaders in touch.

use std::sync::Arc;

use rankwire_engine::{Envelope, Outgoing};
use rankwire_sys::host;

use super::{Comm, Route, Traffic};
use crate::coll::{Barrier, Call, Scratch, Team};
use crate::{Class, Group, Result, Runtime, ensure, error};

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

impl Comm {
    /// Joins this intra-communicator to another. `swap` runs at the leader alone, and trades our
    /// description for the other side's. If it fails, every rank here gets its error.
    pub(crate) fn link(
        &self,
        leader: usize,
        swap: impl FnOnce(Vec<u64>) -> Result<Vec<u64>>,
    ) -> Result<Arc<Comm>> {
        let (runtime, proposal) = (self.runtime, self.agree_on_route()?);
        let lead = || {
            let here = host::neighbourhood();
            let theirs =
                swap([here, proposal.0].into_iter().chain(runtime.describe(&self.group)?).collect())?;
            ensure!(theirs.first() == Some(&here), Other, "the other side is on another machine or network");
            Ok(theirs[1..].to_vec())
        };
        let theirs = if self.rank == leader { pack(lead()) } else { Vec::new() };
        let team = Team::new(self, self.ticket(Call::Create));
        let theirs = self.lane.block_on(team.bcast_words(theirs, leader));
        team.result()?;
        let recognise = |(&route, members): (&u64, _)| Some((Route(route), runtime.recognise(members)?));
        let (route, (remote, _leases)) = (unpack(&theirs)?.split_first().and_then(recognise))
            .ok_or_else(|| error!(Other, "the other side has not described itself properly"))?;
        let shared = remote.intersection(&self.group).len();
        ensure!(shared == 0, Comm, "the two groups have {shared} processes in common");
        Ok(Comm::new(runtime, proposal.max(route), self.group.clone(), Some(remote), None))
    }

    /// Only `leader` passes a `bridge`: a communicator, the other leader's rank in it, and a tag.
    pub fn create_inter(&self, leader: usize, bridge: Option<(&Comm, usize, i32)>) -> Result<Arc<Comm>> {
        let swap = |ours| bridge.map(|(bridge, other, tag)| bridge.swap_with_leader(other, tag, ours));
        let inter = self.link(leader, |ours| Ok(swap(ours).unwrap_or_default()))?;
        if inter.spans_jobs() {
            // Only now do all know that they need sockets, and nobody may dial before all have them.
            self.runtime.open_sockets()?;
            self.run(&Barrier)?;
            swap(Vec::new());
            self.run(&Barrier)?;
            inter.run(&Barrier)?;
        }
        Ok(inter)
    }

    /// Only the members of the two groups call it, and only at `leader` does `remote` count.
    pub fn inter_from_groups(
        runtime: &'static Runtime,
        (local, leader): (&Group, usize),
        remote: Option<(&Group, usize)>,
        name: impl std::hash::Hash,
    ) -> Result<Option<Arc<Comm>>> {
        let Some(side) = Comm::from_group(runtime, local, ("side", &name))? else { return Ok(None) };
        let bridge = remote.map(|(remote, other)| {
            let [ours, theirs] = [runtime.me, remote.peer(other)].map(|peer| Group::range(peer, 1));
            let mut leaders = [runtime.describe(&ours)?, runtime.describe(&theirs)?];
            leaders.sort();
            Result::Ok(Comm::new(runtime, Route::derived((name, leaders)), ours, Some(theirs), None))
        });
        side.create_inter(leader, bridge.transpose()?.as_deref().map(|bridge| (bridge, 0, 0))).map(Some)
    }

    fn swap_with_leader(&self, leader: usize, tag: i32, ours: Vec<u64>) -> Vec<u64> {
        let envelope =
            |source| Envelope { context: self.route.context(Traffic::Leaders), source: source as i32, tag };
        let to = Outgoing { peer: self.peers.peer(leader), envelope: envelope(self.rank), signature: 0 };
        let ours = Scratch::from(ours);
        let send = self.lane.send(to, &ours.buffer(), false, 0);
        let (claim, found) = self.lane.wait_for(|| self.lane.claim(&envelope(leader)));
        let theirs = Scratch::from(vec![0u64; found.len / 8]);
        claim.receive(theirs.buffer(), 0).wait();
        send.wait();
        theirs.into_vec()
    }
}
