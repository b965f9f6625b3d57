//! Collectives on the library's own integers, for building communicators and the like.

use rankwire_datatype::{Datatype, Named, Operator};

use super::algorithms::bcast;
use super::{Allgather, Allreduce, Alltoall, Blocks, Collective, Items, Op, Reduction, Team};
use crate::scratch::{Plain, Scratch};

pub(super) const WORD: Datatype = Datatype::named(Named::Uint64T);

pub(super) fn words<T: Plain>(scratch: &Scratch<T>) -> Items {
    // SAFETY: the items cover the scratch exactly, and every caller here is done with them before it.
    unsafe { Items::new(scratch.start(), scratch.buffer().len() / 8, WORD) }
}

impl Team<'_> {
    /// The greatest value of all members, on both sides of an inter-communicator.
    pub(crate) async fn greatest(&self, value: u64) -> u64 {
        let [ours, theirs] = [value, 0].map(|word| Scratch::from(vec![word]));
        let op = Op::predefined(Operator::Max, &WORD).expect("integers have a maximum");
        let plan = Allreduce { reduction: Reduction { input: words(&ours), op }, output: words(&ours) };
        plan.run(&self.local()).await;
        if self.is_inter() {
            bcast::swap_and_spread(self, &ours.buffer(), &theirs.buffer()).await;
        }
        ours.into_vec()[0].max(theirs.into_vec()[0])
    }

    /// Every peer's entry, by rank.
    pub(crate) async fn allgather_words<const N: usize>(&self, entry: [u64; N]) -> Vec<[u64; N]> {
        let (own, all) = (Scratch::from(vec![entry]), Scratch::from(vec![[0; N]; self.size()]));
        Allgather { own: Some(own.buffer()), all: Blocks::Even(words(&all), N) }.run(self).await;
        all.into_vec()
    }

    /// Every rank's list, one after the other.
    pub(crate) async fn join_words(&self, list: Vec<u64>) -> Vec<u64> {
        let lengths = self.allgather_words([list.len() as u64]).await;
        let mut starts = vec![0];
        for (rank, [len]) in lengths.into_iter().enumerate() {
            starts.push(starts[rank] + len as usize);
        }
        if self.result().is_err() || starts[self.size()] == 0 {
            return Vec::new();
        }
        let (own, all) = (Scratch::from(list), Scratch::from(vec![0u64; starts[self.size()]]));
        let blocks = starts.windows(2).map(|ends| words(&all).part(ends[0]..ends[1])).collect();
        Allgather { own: Some(own.buffer()), all: Blocks::Uneven(blocks) }.run(self).await;
        all.into_vec()
    }

    /// The root's list, whose length the others need not know.
    pub(crate) async fn bcast_words(&self, mut list: Vec<u64>, root: usize) -> Vec<u64> {
        let len = Scratch::from(vec![list.len() as u64]);
        bcast::bcast(self, &len.buffer(), root).await;
        list.resize(if self.result().is_ok() { len.into_vec()[0] as usize } else { 0 }, 0);
        let list = Scratch::from(list);
        bcast::bcast(self, &list.buffer(), root).await;
        list.into_vec()
    }

    /// Sends each rank a list of any length, and returns what each has sent us.
    pub(crate) async fn alltoall_words(&self, lists: Vec<Vec<u64>>) -> Vec<Vec<u64>> {
        let lengths = Scratch::from(lists.iter().map(|list| list.len() as u64).collect::<Vec<_>>());
        Alltoall { send: None, receive: Blocks::Even(words(&lengths), 1) }.run(self).await;
        if self.result().is_err() {
            return Vec::new();
        }
        let outgoing: Vec<_> = lists.into_iter().map(Scratch::from).collect();
        let incoming: Vec<_> =
            lengths.into_vec().into_iter().map(|len| Scratch::from(vec![0u64; len as usize])).collect();
        let filled = |lists: &[Scratch<u64>]| -> Vec<_> {
            lists.iter().map(Scratch::buffer).enumerate().filter(|(_, list)| !list.is_empty()).collect()
        };
        self.all_at_once(filled(&outgoing).into_iter(), filled(&incoming).into_iter()).await;
        incoming.into_iter().map(Scratch::into_vec).collect()
    }
}
