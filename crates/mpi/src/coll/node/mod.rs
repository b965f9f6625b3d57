//! Collectives in shared memory, among the ranks that a communicator has in one clique.
//!
//! All are made of one step, [`Node::gather_release`]: a round in which each member posts a few words, and all get what
//! those combine to. Longer data goes through the collective buffer in pieces, and a round hands each piece over.

// Only an async block can ask for its body to be inlined.
#![expect(clippy::manual_async_fn)]

mod buffer;
mod moves;
mod operands;
mod reductions;
mod shares;
mod waiting;

use rankwire_engine::{Posts, Terms};

pub(super) use shares::Shares;

use super::team::{FlagsUse, Team};
use crate::comm::{CollSeq, Joined};
use crate::signature::Signature;
use crate::{Comm, Error, error};

/// The words that share a cache line with a post's terms.
const WORDS_IN_A_LINE: usize = 6;

/// Why a call has not ended well in shared memory.
pub enum Stop {
    Failed(Error),
    /// All members make it with messages instead. No buffer of the program's has changed.
    Declined,
}

pub type Outcome<T = ()> = Result<T, Stop>;

#[inline(always)]
pub(super) fn unless_declined(outcome: Outcome) -> Option<crate::Result> {
    match outcome {
        Ok(()) => Some(Ok(())),
        Err(Stop::Failed(error)) => Some(Err(error)),
        Err(Stop::Declined) => None,
    }
}

/// One call's use of a communicator's flags. If it is `BLOCKING` it waits within its poll, and compiles to plain code.
///
/// Its members are numbered in the order of their ranks. Within one clique, the numbers are the ranks.
pub struct Node<'a, const BLOCKING: bool> {
    comm: &'a Comm,
    joined: &'a Joined,
    seq: CollSeq,
}

impl<'a, const BLOCKING: bool> Node<'a, BLOCKING> {
    /// A call that is not blocking must have its turn.
    #[inline(always)]
    pub(super) fn new(comm: &'a Comm, joined: &'a Joined, seq: CollSeq) -> Self {
        Node { comm, joined, seq }
    }

    /// For a node phase of that team's call, if it has usable flags.
    pub(super) fn for_phase(team: &Team<'a>) -> Option<Self> {
        let FlagsUse::Phases(joined) = team.flags else { return None };
        joined.is_usable(team.comm).then(|| Node::new(team.comm, joined, team.signed_seq()))
    }

    #[inline(always)]
    pub(super) fn me(&self) -> usize {
        self.joined.me
    }

    #[inline(always)]
    pub(super) fn size(&self) -> usize {
        self.joined.ranks.len()
    }

    fn signed(mut self, sign: impl FnOnce(Signature) -> Signature) -> Self {
        self.seq.signature = sign(self.seq.signature);
        self
    }

    /// Posts `own`, and returns what all members' words combine to. All must give the same `size`.
    #[inline(always)]
    fn gather_release<const WORDS: usize>(
        &mut self,
        size: u64,
        own: [u64; WORDS],
        combine: impl Fn(Posts<WORDS>) -> [u64; WORDS] + Sync,
    ) -> impl Future<Output = Outcome<[u64; WORDS]>> {
        #[inline(always)]
        async move {
            if rankwire_gpu::has_failed() {
                // What we have put in shared memory may not be our data.
                self.seq.signature = self.seq.signature.tainted(false);
            }
            let (memory, terms) = (&self.joined.memory, Terms { signature: self.seq.signature.0, size });
            let round = memory.flags.post(self.seq.number(), terms, &own, &combine);
            if round.has_reached_top {
                memory.wake_members();
            }
            let round = if BLOCKING { self.wait(round)? } else { self.wait_in_background(round).await? };
            let result = match round.result(&own) {
                Ok(top) => Ok(combine(top)),
                Err((member, theirs)) => Err(Stop::Failed(self.mismatch(size, member, theirs))),
            };
            // A rank that never has to wait would otherwise serve no message, however long it loops over collectives.
            if BLOCKING && self.round() & self.joined.progress_mask == 0 {
                self.make_progress();
            }
            result
        }
    }

    /// A round without words.
    #[inline(always)]
    pub(super) fn barrier(&mut self, size: u64) -> impl Future<Output = Outcome<[u64; 0]>> {
        self.gather_release(size, [], |_| [])
    }

    /// A round that finds the greatest of the members' numbers.
    async fn greatest(&mut self, size: u64, own: usize) -> Outcome<usize> {
        let greatest =
            |posts: Posts<1>| [(0..posts.count()).fold(0, |most, place| posts.read(place)[0].max(most))];
        Ok(self.gather_release(size, [own as u64], greatest).await?[0] as usize)
    }

    /// The same, unless any member `declines`. It must come before a buffer of the program's has changed.
    async fn greatest_unless(&mut self, declines: bool, size: u64, own: usize) -> Outcome<usize> {
        let greatest = self.greatest(size, if declines { usize::MAX } else { own }).await?;
        if greatest == usize::MAX { Err(Stop::Declined) } else { Ok(greatest) }
    }

    #[cold]
    #[inline(never)]
    fn make_progress(&self) {
        self.comm.lane.progress();
    }

    #[inline(always)]
    fn round(&self) -> u64 {
        self.joined.memory.flags.round()
    }

    /// The error of a round in which that member has posted other terms. Every member has seen some that differ.
    #[cold]
    fn mismatch(&self, size: u64, member: usize, theirs: Terms) -> Error {
        let (me, rank) = (self.comm.rank(), self.joined.rank_of(member));
        let (call, their_call) = (self.seq.signature, Signature(theirs.signature));
        let failure = their_call.failure_of(rank).or_else(|| call.failure_of(me));
        if let Some(error) = failure.filter(|_| call.agrees_with(their_call)) {
            error
        } else if self.comm.spans_cliques() {
            // The other cliques have seen nothing.
            self.comm.disagree(self.seq, rank, their_call)
        } else if call == their_call && !call.has_digest() {
            error!(Truncate, "rank {rank} gives {call} {} bytes, but rank {me} {size}", theirs.size)
        } else {
            Signature::mismatch([(me as u32, call), (rank as u32, their_call)])
        }
    }
}
