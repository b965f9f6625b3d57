//! Alltoall.

use std::iter::{empty, once, repeat_n};

use rankwire_tuning::Fact;

use super::capsules::Capsules;
use super::phases::{self, Leaders};
use crate::coll::blocks::Row;
use crate::coll::node::{Node, Outcome};
use crate::coll::order::doublings;
use crate::coll::select::{self, Algorithm, Choice, Operation, Work};
use crate::coll::stage::{Stage, Usage};
use crate::coll::team::Partners;
use crate::coll::{Blocks, Call, Collective, Team, boxed};
use crate::scratch::Scratch;

pub struct Alltoall {
    /// `None` if the data to send is in `receive`.
    pub send: Option<Blocks>,
    pub receive: Blocks,
}

impl Collective for Alltoall {
    fn call(&self) -> Call {
        match self.receive {
            Blocks::Uneven(_) => Call::Alltoallv,
            Blocks::Typed(_) => Call::Alltoallw,
            _ => Call::Alltoall,
        }
    }

    #[inline(always)]
    fn work(&self) -> Option<Work> {
        Some(self.describe())
    }

    async fn run(&self, team: &Team<'_>) {
        let Alltoall { send, receive } = self;
        let Choice { algorithm, shorter } = match team.is_inter() {
            true => Choice { algorithm: Algorithm::Linear, shorter: None },
            false => select::choose(team, self.describe()),
        };
        let long = shorter.map(|_| team.long());
        let (team, rank, size) = (long.as_ref().unwrap_or(team), team.rank(), team.size());
        match (algorithm, send) {
            (Algorithm::Hierarchical, _) if matches!(receive, Blocks::Even(..)) => {
                boxed(|| hierarchical(team, send.as_ref().unwrap_or(receive), receive)).await
            }
            (Algorithm::Hierarchical, _) => boxed(|| self.in_capsules(team)).await,
            (Algorithm::Bruck, _) => boxed(|| bruck(team, send.as_ref().unwrap_or(receive), receive)).await,
            // Like Bruck's, it begins with a message to the next rank.
            (Algorithm::Linear, Some(send)) => match self.short_rows(team) {
                Some((send, receive)) => linear_short(team, &send, &receive).await,
                None => linear(team, send, receive, || self.copy_own(team)).await,
            },
            _ => {
                let ring = |_| Partners { to: vec![(rank + 1) % size], from: vec![(rank + size - 1) % size] };
                boxed(|| team.announced(shorter.map(ring).unwrap_or_default(), self.pairwise(team, |_| true)))
                    .await
            }
        }
    }

    fn on_host(&self, stage: &mut Stage) -> Option<Self> {
        let receive =
            stage.blocks(&self.receive, if self.send.is_some() { Usage::Written } else { Usage::Both });
        Some(Alltoall { send: self.send.as_ref().map(|send| stage.blocks(send, Usage::Read)), receive })
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        node.alltoall(self.send.as_ref(), &self.receive).await
    }
}

impl Alltoall {
    #[inline(always)]
    fn describe(&self) -> Work {
        let is_even = matches!(self.receive, Blocks::Even(..));
        Work::new(Operation::Alltoall, if is_even { self.receive.len_of(0) } else { 0 })
            .with(Fact::EvenBlocks, is_even)
            .with(Fact::SeparateBuffers, self.send.is_some())
    }

    fn copy_own(&self, team: &Team) {
        if let Some(send) = self.send.as_ref().filter(|_| !team.is_inter()) {
            team.copy(&send.get(team.rank()), &self.receive.get(team.rank()));
        }
    }

    async fn in_capsules(&self, team: &Team<'_>) {
        let (rank, size, send) = (team.rank(), team.size(), self.send.as_ref().unwrap_or(&self.receive));
        let capsules = Capsules::new(team, size);
        let other = |blocks: &Blocks, peer: usize| (peer != rank).then(|| (peer, blocks.get(peer)));
        (0..size).filter_map(|to| other(send, to)).for_each(|(to, block)| capsules.fill(to, &block));
        let blocks = capsules.blocks();
        hierarchical(team, &blocks, &blocks).await;
        let is_long = |to: usize| capsules.is_too_long(send.len_of(to));
        let are_due = capsules.open((0..size).map(|from| other(&self.receive, from)));
        if self.send.is_none() {
            return self.pairwise(team, |peer| is_long(peer) || are_due[peer]).await;
        }
        self.copy_own(team);
        let (to, from) = (|step| (rank + step) % size, |step| (rank + size - step) % size);
        let sends = |step| other(send, to(step)).filter(|&(to, _)| is_long(to));
        team.in_steps(size, sends, |step| other(&self.receive, from(step)).filter(|&(from, _)| are_due[from]))
            .await
    }

    /// With those ranks that `is_partner` admits. They must admit us too.
    async fn pairwise(&self, team: &Team<'_>, is_partner: impl Fn(usize) -> bool) {
        let (rank, size) = (team.rank(), team.size());
        self.copy_own(team);
        for partner in
            (0..size).map(|round| (round + size - rank) % size).filter(|&it| it != rank && is_partner(it))
        {
            let block = self.receive.get(partner);
            if let Some(send) = &self.send {
                team.exchange(partner, &send.get(partner), partner, block).await;
                continue;
            }
            let mut send = team.send(partner, &block);
            if send.has_ended() {
                // The transport has taken the data, so its place is free.
                team.receive(partner, block).await;
                send.await;
            } else {
                let room = Scratch::new(block.len());
                team.receive(partner, room.buffer().typed_like(&block)).await;
                send.await;
                block.copy_from(&room.buffer(), block.len());
            }
        }
    }

    /// Both arrays, if [`linear_short`] can take them.
    #[inline(always)]
    fn short_rows(&self, team: &Team) -> Option<(Row, Row)> {
        let (send, receive) = (self.send.as_ref()?.as_row()?, self.receive.as_row()?);
        let is_short = team.size() <= team.comm.coll_tuning.window
            && send.each <= team.comm.runtime.engine.tuning.message.longest_uncut;
        (is_short && !team.is_inter()).then_some((send, receive))
    }
}

/// The messages of [`linear`] at less cost, which for a few short ones is a good part of their time.
async fn linear_short(team: &Team<'_>, send: &Row, receive: &Row) {
    let (rank, size) = (team.rank(), team.size());
    let wrap = |peer: usize| peer.checked_sub(size).unwrap_or(peer);
    let mut sends = Vec::new();
    for to in (rank + 1..rank + size).map(wrap) {
        if !team.try_send(to, &send.get(to)) {
            sends.push(team.send(to, &send.get(to)));
        }
    }
    team.copy(&send.get(rank), &receive.get(rank));
    let mut senders = (rank + 1..rank + size).rev().map(wrap);
    if let Some(late) = senders.find(|&from| !team.try_receive(from, &receive.get(from))) {
        team.all_at_once(empty(), once(late).chain(senders).map(|from| (from, receive.get(from)))).await;
    }
    for send in sends {
        send.await;
    }
}

/// Sends each other rank its block directly. Each starts with another peer, to spread the load. If it can, it does the
/// `chore` while the blocks are on their way.
pub(super) async fn linear(team: &Team<'_>, send: &Blocks, receive: &Blocks, chore: impl FnOnce()) {
    let (rank, steps) = (team.rank(), team.size().max(team.comm.size()));
    let block = |blocks: &Blocks, peer: usize| {
        (peer < team.size() && (team.is_inter() || peer != rank)).then(|| (peer, blocks.get(peer)))
    };
    // It spares a short call a division for each message.
    let wrap = |peer: usize| peer.checked_sub(steps).unwrap_or(peer);
    let (to, from) = (|step| wrap(rank + step), |step| wrap(rank + steps - step));
    let (sends, receives) = (|step| block(send, to(step)), |step| block(receive, from(step)));
    // Ranks that took turns to write all their blocks would push each other's out of the cache.
    let longest = |blocks: &Blocks| (0..team.size()).map(|peer| blocks.len_of(peer)).max();
    if team.is_oversubscribed() && longest(send) >= Some(team.comm.coll_tuning.paced_block) {
        chore();
        team.in_paced_steps(steps, sends, receives).await
    } else if steps > team.comm.coll_tuning.window {
        chore();
        team.in_steps(steps, sends, receives).await
    } else {
        let transfers = team.all_at_once((0..steps).filter_map(sends), (0..steps).filter_map(receives));
        chore();
        transfers.await
    }
}

/// One message between each two cliques. A clique deals the cliques to its members, and each gathers the blocks for
/// those that it *serves*, swaps them for theirs, and hands those out. `send` may be `receive`.
async fn hierarchical(team: &Team<'_>, send: &Blocks, receive: &Blocks) {
    let (leaders, len) = (Leaders::of_cliques(team, 0), receive.len_of(0));
    let (group, tiers) = (&leaders.teams(team).0, leaders.tiers);
    let (me, members) = (group.rank(), group.size());
    let served_by =
        |member: usize| (member..tiers.count()).step_by(members).map(|clique| tiers.group(clique));
    let width = |member| served_by(member).map(<[u32]>::len).sum::<usize>();
    let in_order = || (0..members).flat_map(served_by).flatten().map(|&rank| rank as usize).enumerate();
    let block = |bytes: &Scratch<u8>, place: usize| bytes.part(place * len..(place + 1) * len);

    // A row has one member's blocks for all ranks that we serve, or theirs for that member.
    let (own, row) = (Scratch::zeroed(team.size() * len), width(me) * len);
    let by_server = Blocks::cut(&own, (0..members).map(|member| width(member) * len));
    let cut_into_rows = |bytes: &Scratch<u8>| Blocks::cut(bytes, repeat_n(row, members));
    let serves = |member: usize| member < tiers.count();
    in_order().for_each(|(place, rank)| team.copy(&send.get(rank), &block(&own, place)));
    let rows = Scratch::zeroed(members * row);
    in_clique(group, &by_server, &cut_into_rows(&rows), |_, to| serves(to)).await;

    // A message has the blocks for one rank together.
    let (rows, mut leaving) = (rows.into_vec(), Vec::with_capacity(members * row));
    for (rank, member) in (0..width(me)).flat_map(|rank| (0..members).map(move |member| (rank, member))) {
        leaving.extend_from_slice(&rows[member * row + rank * len..][..len]);
    }
    let (leaving, arriving) = (Scratch::from(leaving), Scratch::from(rows));
    let [outgoing, incoming] = [&leaving, &arriving]
        .map(|it| Blocks::cut(it, served_by(me).map(|ranks| ranks.len() * members * len)));
    let partners = || served_by(me).map(|ranks| ranks[tiers.own % ranks.len()] as usize).enumerate();
    let others = || partners().filter(|&(_, partner)| partner != team.rank());
    let transfers = team.all_at_once(
        others().map(|(place, partner)| (partner, outgoing.get(place))),
        others().map(|(place, partner)| (partner, incoming.get(place))),
    );
    if let Some((place, _)) = partners().find(|&(_, partner)| partner == team.rank()) {
        team.copy(&outgoing.get(place), &incoming.get(place));
    }
    transfers.await;

    let (arrived, mut rows) = (arriving.into_vec(), leaving.into_vec());
    rows.clear();
    for member in 0..members {
        let mut rest = &arrived[..];
        for part in served_by(me).map(|ranks| ranks.len() * len) {
            rows.extend_from_slice(&rest[member * part..][..part]);
            rest = &rest[members * part..];
        }
    }
    let rows = Scratch::from(rows);
    in_clique(group, &cut_into_rows(&rows), &by_server, |from, _| serves(from)).await;
    in_order().for_each(|(place, rank)| team.take(rank, &block(&own, place), &receive.get(rank)));
}

/// A node phase, in which only the members that `talk` to each other have any data.
async fn in_clique(group: &Team<'_>, send: &Blocks, receive: &Blocks, talks: impl Fn(usize, usize) -> bool) {
    if phases::on_node(group, |node| node.alltoall(Some(send), receive)).await {
        return;
    }
    let (me, members) = (group.rank(), group.size());
    group.copy(&send.get(me), &receive.get(me));
    let (to, from) = (|step| (me + 1 + step) % members, |step| (me + members - 1 - step) % members);
    let sends = |step| talks(me, to(step)).then(|| (to(step), send.get(to(step))));
    let receives = |step| talks(from(step), me).then(|| (from(step), receive.get(from(step))));
    group.in_steps(members - 1, sends, receives).await
}

/// A block that has `distance` ranks to travel makes one hop for each bit of that number.
async fn bruck(team: &Team<'_>, send: &Blocks, receive: &Blocks) {
    let (rank, size, len) = (team.rank(), team.size(), receive.get(0).len());
    let [travelling, outgoing, incoming] =
        [size, size / 2, size / 2].map(|blocks| Scratch::new(blocks * len));
    let slot = |scratch: &Scratch, index: usize| scratch.part(index * len..(index + 1) * len);
    (0..size)
        .for_each(|distance| team.copy(&send.get((rank + distance) % size), &slot(&travelling, distance)));
    for hop in doublings(size) {
        let hopping = || (0..size).filter(|distance| distance & hop != 0).enumerate();
        hopping()
            .for_each(|(index, distance)| team.copy(&slot(&travelling, distance), &slot(&outgoing, index)));
        let bytes = hopping().count() * len;
        team.exchange(
            (rank + hop) % size,
            &outgoing.part(0..bytes),
            (rank + size - hop) % size,
            incoming.part(0..bytes),
        )
        .await;
        hopping()
            .for_each(|(index, distance)| team.copy(&slot(&incoming, index), &slot(&travelling, distance)));
    }
    (0..size).for_each(|distance| {
        team.copy(&slot(&travelling, distance), &receive.get((rank + size - distance) % size))
    });
}
