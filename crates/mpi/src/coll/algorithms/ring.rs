//! The ring algorithm, which allgathers and long broadcasts share.

use crate::coll::{Blocks, Team};

/// Passes the blocks round a ring. Nothing is sent to a rank that `has_all` of them.
pub(super) async fn allgather(team: &Team<'_>, all: &Blocks, has_all: Option<usize>) {
    let (rank, size) = (team.rank(), team.size());
    let back = |steps: usize| (rank + size - steps) % size;
    let next = Some((rank + 1) % size).filter(|&next| Some(next) != has_all);
    for step in 1..size {
        let send = next.map(|next| team.send(next, &all.get(back(step - 1))));
        if Some(rank) != has_all {
            team.receive(back(1), all.get(back(step))).await;
        }
        if let Some(send) = send {
            send.await;
        }
    }
}
