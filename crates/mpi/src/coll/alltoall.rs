//! Alltoall.

use std::iter::{empty, once};

use super::barrier::doublings;
use super::blocks::Row;
use super::team::WINDOW;
use super::{Blocks, Call, Collective, Node, Outcome, Scratch, Team, boxed};
use crate::Comm;

/// Beyond this many ranks, blocks of up to this many bytes are worth forwarding log(ranks) times.
const BRUCK_RANKS: usize = 32;
const BRUCK_BYTES: usize = 256;
/// From this length, a block costs more than a turn on a crowded core.
const PACED_BYTES: usize = 32 << 10;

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

    async fn run(&self, team: &Team<'_>) {
        let Alltoall { send, receive } = self;
        if let Some((send, receive)) = self.short_rows(team) {
            return swap_short_blocks(team, &send, &receive).await;
        }
        let (rank, size) = (team.rank(), team.size());
        let is_many = matches!(receive, Blocks::Even(..)) && !team.is_inter() && size > BRUCK_RANKS;
        if is_many && receive.get(0).len() <= BRUCK_BYTES {
            return bruck(team, send.as_ref().unwrap_or(receive), receive).await;
        }
        let long = is_many.then(|| team.long());
        let team = long.as_ref().unwrap_or(team);
        if let Some(send) = send {
            let copy_own = || {
                if !team.is_inter() {
                    team.copy(&send.get(rank), &receive.get(rank));
                }
            };
            // Like Bruck's, it begins with a message to the next rank.
            with_others_and(team, send, receive, copy_own).await
        } else if is_many {
            let (next, previous) = (vec![(rank + 1) % size], vec![(rank + size - 1) % size]);
            boxed(|| team.heralded(next, previous, swap_in_pairs(team, receive))).await
        } else {
            swap_in_pairs(team, receive).await
        }
    }

    fn suits_node(&self, comm: &Comm) -> bool {
        comm.moves_through_node()
    }

    async fn run_on_node<const BLOCKING: bool>(&self, node: Node<'_, BLOCKING>) -> Outcome {
        node.alltoall(self.send.as_ref(), &self.receive).await
    }
}

impl Alltoall {
    /// Both arrays, if [`swap_short_blocks`] can take them.
    #[inline(always)]
    fn short_rows(&self, team: &Team) -> Option<(Row, Row)> {
        let (send, receive) = (self.send.as_ref()?.as_row()?, self.receive.as_row()?);
        let is_short = team.size() <= WINDOW.min(BRUCK_RANKS)
            && send.each <= team.comm.runtime.engine.tuning.message.longest_uncut;
        (is_short && !team.is_inter()).then_some((send, receive))
    }
}

/// The messages of [`with_others`] at less cost, which for a few short ones is a good part of their time.
async fn swap_short_blocks(team: &Team<'_>, send: &Row, receive: &Row) {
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

/// Sends each other rank its block directly. Each starts with another peer, to spread the load.
pub(super) async fn with_others(team: &Team<'_>, send: &Blocks, receive: &Blocks) {
    with_others_and(team, send, receive, || {}).await
}

/// If it can, it does the `chore` while the blocks are on their way.
async fn with_others_and(team: &Team<'_>, send: &Blocks, receive: &Blocks, chore: impl FnOnce()) {
    let (rank, steps) = (team.rank(), team.size().max(team.comm.size()));
    let block = |blocks: &Blocks, peer: usize| {
        (peer < team.size() && (team.is_inter() || peer != rank)).then(|| (peer, blocks.get(peer)))
    };
    // It spares a short call a division for each message.
    let wrap = |peer: usize| peer.checked_sub(steps).unwrap_or(peer);
    let (to, from) = (|step| wrap(rank + step), |step| wrap(rank + steps - step));
    let (sends, receives) = (|step| block(send, to(step)), |step| block(receive, from(step)));
    // Ranks that took turns to write all their blocks would push each other's out of the cache.
    let longest = |blocks: &Blocks| (0..team.size()).map(|peer| blocks.get(peer).len()).max();
    if team.is_oversubscribed() && longest(send) >= Some(PACED_BYTES) {
        chore();
        team.in_paced_steps(steps, sends, receives).await
    } else if steps > WINDOW {
        chore();
        team.in_steps(steps, sends, receives).await
    } else {
        let transfers = team.all_at_once((0..steps).filter_map(sends), (0..steps).filter_map(receives));
        chore();
        transfers.await
    }
}

/// Works in place with room for one more block.
pub(super) async fn swap_in_pairs(team: &Team<'_>, blocks: &Blocks) {
    let (rank, size) = (team.rank(), team.size());
    for partner in (0..size).map(|round| (round + size - rank) % size).filter(|&partner| partner != rank) {
        let block = blocks.get(partner);
        let copy = Scratch::from(block.to_vec());
        team.exchange(partner, &copy.buffer(), partner, block).await;
    }
}

/// A block that has `distance` ranks to travel makes one hop for each bit of that number.
pub(super) async fn bruck(team: &Team<'_>, send: &Blocks, receive: &Blocks) {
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
