//! Making communicators from communicators.

use std::hash::Hash;
use std::sync::Arc;

use super::{Comm, Proposal, Route};
use crate::coll::{Call, CollSeq, Form, Team};
use crate::topology::Topology;
use crate::{Group, Result, Runtime, ensure};

impl Team<'_> {
    /// Takes the greatest proposal of all members, on both sides of an inter-communicator.
    async fn agree_on_route(&self) -> Result<Proposal<'static>> {
        let mut proposal = self.comm.runtime.propose();
        proposal.route = Route(self.greatest(proposal.route.0).await);
        self.result().map(|()| proposal)
    }
}

impl Comm {
    pub(super) fn agree_on_route(&self) -> Result<Proposal<'static>> {
        self.lane.block_on(Team::new(self, self.ticket(Call::Create)).agree_on_route())
    }

    async fn duplicate(&self, ticket: CollSeq) -> Result<Arc<Comm>> {
        let agreed = Team::new(self, ticket).agree_on_route().await?;
        Ok(Comm::new(
            self.runtime,
            agreed.route,
            self.group.clone(),
            self.remote_group().cloned(),
            self.topology.clone(),
        ))
    }

    pub fn dup(&self) -> Result<Arc<Comm>> {
        self.lane.block_on(self.duplicate(self.ticket(Call::Create)))
    }

    /// Takes its place among this communicator's collectives now, however late it is polled.
    pub fn start_dup(self: Arc<Self>) -> impl Future<Output = Result<Arc<Comm>>> + Send {
        let ticket = self.ticket_for(Form::Nonblocking, Call::Create);
        async move { self.duplicate(ticket).await }
    }

    /// A rank without a colour gets no communicator, and nor does a colour that one side lacks.
    pub fn split(&self, color: Option<u32>, key: i32) -> Result<Option<Arc<Comm>>> {
        self.split_by(color.map(u64::from), key)
    }

    fn split_by(&self, color: Option<u64>, key: i32) -> Result<Option<Arc<Comm>>> {
        let own_color = color.unwrap_or(u64::MAX);
        let proposal = self.runtime.propose();
        let entry = [own_color, key as u64, proposal.route.0];
        let team = Team::new(self, self.ticket(Call::Split));
        let local = self.lane.block_on(team.local().allgather_words(entry));
        let remote = self.is_inter.then(|| self.lane.block_on(team.allgather_words(entry)));
        team.result()?;
        let mut route = Route::WORLD;
        let mut choose = |entries: &[[u64; 3]], from: &Group| -> Group {
            let mut ranks: Vec<usize> =
                (0..entries.len()).filter(|&rank| entries[rank][0] == own_color).collect();
            ranks.sort_by_key(|&rank| entries[rank][1] as i32);
            route = ranks.iter().map(|&rank| Route(entries[rank][2])).fold(route, Route::max);
            ranks.into_iter().map(|rank| from.peer(rank)).collect::<Group>().in_session(from.session())
        };
        let (group, remote) =
            (choose(&local, &self.group), remote.map(|entries| choose(&entries, &self.peers)));
        let is_member = color.is_some() && !remote.as_ref().is_some_and(Group::is_empty);
        Ok(is_member.then(|| Comm::new(self.runtime, route, group, remote, None)))
    }

    /// Like [`Comm::split`], but a colour counts only within this job.
    pub fn split_within_job(&self, color: Option<impl Hash>, key: i32) -> Result<Option<Arc<Comm>>> {
        let job = self.runtime.engine.world.card.id;
        self.split_by(color.map(|color| Route::derived((job, color)).0), key)
    }

    fn ensure_contains(&self, group: &Group) -> Result {
        let outsiders = group.difference(&self.group).len();
        ensure!(outsiders == 0, Group, "group has {outsiders} members that are not in the communicator");
        Ok(())
    }

    /// All ranks call it. Those of an intra-communicator may pass different, disjoint groups.
    pub fn create(&self, group: &Group) -> Result<Option<Arc<Comm>>> {
        self.ensure_contains(group)?;
        if self.is_inter {
            let rank = group.rank_of(self.runtime.me);
            return self.split(rank.map(|_| 0), rank.unwrap_or(0) as i32);
        }
        self.create_with_topology(group.clone(), None)
    }

    pub(crate) fn create_with_topology(
        &self,
        group: Group,
        topology: Option<Topology>,
    ) -> Result<Option<Arc<Comm>>> {
        let agreed = self.agree_on_route()?;
        let is_member = group.rank_of(self.runtime.me).is_some();
        Ok(is_member.then(|| Comm::new(self.runtime, agreed.route, group, None, topology.map(Arc::new))))
    }

    /// Only the members of the group call it.
    pub fn create_group(&self, group: &Group, tag: i32) -> Result<Option<Arc<Comm>>> {
        self.ensure_contains(group)?;
        Comm::from_group(self.runtime, group, (self.route, tag))
    }

    /// The members meet on a route derived from `name`, which tells concurrent calls apart.
    pub fn from_group(
        runtime: &'static Runtime,
        group: &Group,
        name: impl Hash,
    ) -> Result<Option<Arc<Comm>>> {
        if group.rank_of(runtime.me).is_none() {
            return Ok(None);
        }
        let route = Route::derived((name, runtime.identify(group)?));
        Comm::new(runtime, route, group.clone(), None, None).dup().map(Some)
    }

    /// Makes one group of both sides, with the side that says `high` last.
    pub fn merge(&self, high: bool) -> Result<Arc<Comm>> {
        let team = Team::new(self, self.ticket(Call::Merge));
        // The proposals also break the tie if both sides say the same.
        let proposal = self.runtime.propose();
        let entry = [high.into(), proposal.route.0];
        let local = self.lane.block_on(team.local().allgather_words(entry));
        let remote = self.lane.block_on(team.allgather_words(entry));
        team.result()?;
        let agree = |side: &[[u64; 2]]| side.iter().all(|entry| entry[0] == side[0][0]);
        ensure!(agree(&local) && agree(&remote), NotSame, "high differs within one group");
        let (first, last) =
            if local[0] < remote[0] { (&self.group, &self.peers) } else { (&self.peers, &self.group) };
        let route = local.iter().chain(&remote).map(|entry| Route(entry[1])).fold(Route::WORLD, Route::max);
        Ok(Comm::new(self.runtime, route, first.union(last), None, None))
    }
}
