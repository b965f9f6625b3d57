//! Collectives through shared memory, for a communicator within one clique.
//!
//! All of them are made of one step, [`Node::meet`]: a round in which each member posts a few words, and all get
//! what those combine to. Longer data goes through a buffer in pieces, and a round hands each piece over.

// Only an async block can ask for its body to be inlined.
#![expect(clippy::manual_async_fn)]

mod moves;
mod order;
mod reductions;
mod shares;
mod waiting;

use rankwire_engine::{CollectiveBuffer, Posts, Terms};

pub(super) use reductions::Operand;
pub(super) use shares::Shares;

use super::{Collective, Signature};
use crate::comm::{CollSeq, Joined, LazyNode};
use crate::{Comm, Error, error};

/// A rank that never has to wait would otherwise serve no message, however long it loops over collectives.
const ROUNDS_PER_PROGRESS: u64 = 32;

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

/// One call's use of a communicator's flags. A blocking call waits within its poll, so its futures compile to plain code.
pub struct Node<'a, const BLOCKING: bool> {
    comm: &'a Comm,
    joined: &'a Joined,
    seq: CollSeq,
}

impl<'a, const BLOCKING: bool> Node<'a, BLOCKING> {
    /// The caller must have joined, and have its turn if the call is not blocking.
    #[inline(always)]
    pub(super) fn enter(comm: &'a Comm, lazy: &'a LazyNode, seq: CollSeq) -> Option<Self> {
        Some(Node { comm, joined: lazy.usable(comm)?, seq })
    }

    /// For a call that ranks with shorter data make with messages. See [`super::Team::long`].
    pub(super) fn long(mut self) -> Self {
        self.seq.signature = self.seq.signature.with_long_data();
        self
    }

    /// See [`super::Team::with_digest`].
    pub(super) fn with_digest(mut self, numbers: impl Iterator<Item = usize>) -> Self {
        self.seq.signature = self.seq.signature.with_digest(numbers);
        self
    }

    /// Posts `own`, and returns what all members' words combine to. All must give the same `size`.
    #[inline(always)]
    fn meet<const WORDS: usize>(
        &mut self,
        size: u64,
        own: [u64; WORDS],
        combine: impl Fn(Posts<WORDS>) -> [u64; WORDS] + Sync,
    ) -> impl Future<Output = Outcome<[u64; WORDS]>> {
        #[inline(always)]
        async move {
            let (memory, terms) = (&self.joined.memory, Terms { signature: self.seq.signature.0, size });
            let round = memory.flags.post(self.seq.number(), terms, &own, &combine);
            if round.has_reached_top {
                memory.wake_members();
            }
            let round = if BLOCKING { self.wait(round)? } else { self.wait_in_background(round).await? };
            let result = match round.result(&own) {
                Ok(top) => Ok(combine(top)),
                Err((rank, theirs)) => Err(Stop::Failed(self.dispute(size, rank, theirs))),
            };
            if BLOCKING && self.round().is_multiple_of(ROUNDS_PER_PROGRESS) {
                self.make_progress();
            }
            result
        }
    }

    /// A round without words.
    #[inline(always)]
    pub(super) fn barrier(&mut self, size: u64) -> impl Future<Output = Outcome<[u64; 0]>> {
        self.meet(size, [], |_| [])
    }

    /// A round that finds the greatest of the members' numbers.
    async fn greatest(&mut self, size: u64, own: usize) -> Outcome<usize> {
        let greatest =
            |posts: Posts<1>| [(0..posts.count()).fold(0, |most, place| posts.read(place)[0].max(most))];
        Ok(self.meet(size, [own as u64], greatest).await?[0] as usize)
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

    /// Every member has seen terms that differ from its own, so none needs telling.
    #[cold]
    fn dispute(&self, size: u64, rank: usize, theirs: Terms) -> Error {
        let (me, call, their_call) = (self.comm.rank(), self.seq.signature, Signature(theirs.signature));
        if call == their_call && !call.has_digest() {
            error!(Truncate, "rank {rank} gives {call} {} bytes, but rank {me} {size}", theirs.size)
        } else {
            Signature::mismatch([(me as u32, call), (rank as u32, their_call)])
        }
    }

    /// Brings in the buffer, which takes two rounds the first time. `size` is that of the call's next round.
    async fn with_buffer(mut self, size: u64) -> Outcome<Exchange<'a, BLOCKING>> {
        let (engine, Joined { memory, buffer, .. }) = (self.comm.runtime.engine, self.joined);
        if buffer.get().is_none() {
            engine.with_segment(|segment| memory.provide_buffer(segment));
            self.barrier(size).await?;
            let ours = engine.with_segment(|segment| memory.open_buffer(segment));
            let lacks_any = self.greatest(size, ours.is_none().into()).await? != 0;
            buffer.get_or_init(|| ours.filter(|_| !lacks_any));
        }
        Ok(Exchange { buffer: buffer.get().and_then(Option::as_ref).ok_or(Stop::Declined)?, node: self })
    }
}

/// Runs a call in the background. It takes the next turn at its first poll.
pub(super) async fn run_in_turn(
    comm: &Comm,
    lazy: &LazyNode,
    seq: CollSeq,
    plan: &impl Collective,
) -> Outcome {
    let (calls, mut outcome) = (lazy.take_turn(comm).await, Err(Stop::Declined));
    if let Some(node) = Node::<false>::enter(comm, lazy, seq).filter(|node| !node.joined.queue.lets_pass(seq))
    {
        let Joined { memory, queue, .. } = node.joined;
        let round = queue.announce(memory, calls);
        outcome = plan.run_on_node(node).await;
        queue.review(memory, round, seq);
    }
    lazy.end_turn(comm);
    outcome
}

/// A node with its buffer. Each part is borrowed from it, so none is in use when the next round begins.
struct Exchange<'a, const BLOCKING: bool> {
    node: Node<'a, BLOCKING>,
    buffer: &'a CollectiveBuffer,
}

impl<const BLOCKING: bool> Exchange<'_, BLOCKING> {
    fn me(&self) -> usize {
        self.node.comm.rank()
    }

    /// The other members, starting with the next so that not all turn to the same one.
    fn peers(&self) -> impl Iterator<Item = usize> + use<BLOCKING> {
        (self.me() + 1..self.node.comm.size()).chain(0..self.me())
    }

    /// All can read it after the next round.
    fn own_slot(&mut self) -> &mut [u8] {
        // SAFETY: the last round is complete, so all have finished reading what the one before has handed over.
        unsafe { &mut *self.buffer.slot(self.me(), self.node.round() + 1) }
    }

    /// What that member has written before the last round.
    fn slot(&self, member: usize) -> &[u8] {
        // SAFETY: that round is complete, and the member writes here again only after our next post.
        unsafe { &*self.buffer.slot(member, self.node.round()) }
    }

    /// It holds what the peer has sent us in the last round, and goes back in the next.
    fn cell(&mut self, peer: usize) -> &mut [u8] {
        // SAFETY: the last round is complete, and the peer gets the cell only by our next post.
        unsafe { &mut *self.buffer.cell(peer, self.node.round()) }
    }
}

/// The length of the equal pieces, of at most `most` bytes, into which that many bytes are cut.
fn piece_len(len: usize, most: usize) -> usize {
    len.div_ceil(len.div_ceil(most).max(1)).next_multiple_of(CollectiveBuffer::ALIGNMENT).clamp(1, most)
}

/// That piece of so many bytes. It is empty beyond their end.
fn piece(number: usize, piece_len: usize, len: usize) -> std::ops::Range<usize> {
    (number * piece_len).min(len)..((number + 1) * piece_len).min(len)
}
