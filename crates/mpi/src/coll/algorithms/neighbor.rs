//! Neighbourhood collectives.

use std::sync::Arc;

use crate::coll::{Blocks, Call, Collective, Team};
use crate::topology::Neighbors;

/// Any of them: an allgather sends the same block to all.
pub struct NeighborExchange {
    pub neighbors: Arc<Neighbors>,
    pub send: Blocks,
    pub receive: Blocks,
}

impl Collective for NeighborExchange {
    fn call(&self) -> Call {
        match (&self.send, &self.receive) {
            (Blocks::Same(_), Blocks::Even(..)) => Call::NeighborAllgather,
            (Blocks::Same(_), _) => Call::NeighborAllgatherv,
            (Blocks::Even(..), _) => Call::NeighborAlltoall,
            (Blocks::Uneven(_), _) => Call::NeighborAlltoallv,
            (Blocks::Typed(_), _) => Call::NeighborAlltoallw,
        }
    }

    async fn run(&self, team: &Team<'_>) {
        let Neighbors { sources, destinations, is_cartesian } = &*self.neighbors;
        // In a periodic dimension of one or two, both neighbours are the same rank. Messages match
        // in order, and what it sends upwards must land in our block for "from below".
        let order = (0..destinations.len()).map(|index| if *is_cartesian { index ^ 1 } else { index });
        let sends = order.filter_map(|index| Some((destinations[index]?, self.send.get(index))));
        let receives =
            (0..sources.len()).filter_map(|index| Some((sources[index]?, self.receive.get(index))));
        team.all_at_once(sends, receives).await;
    }
}
