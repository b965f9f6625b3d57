//! Blocking barriers and short allreduces on a board in shared memory, with no messages.

use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use rankwire_datatype::Kernel;
use rankwire_engine::{Board, Round};

use super::team::mismatch;
use super::{Call, Items, Op, Reduction, Team};
use crate::{Comm, Result, error};

/// The calls that a communicator makes with messages first. A short-lived one never takes a board.
pub(super) const WARM_UP: u32 = 8;
/// A signature on a board holds the length above the call.
const LENGTH_SHIFT: u32 = 16;

#[derive(Default)]
pub struct LazyBoard {
    calls: AtomicU32,
    /// `None` inside if the communicator does not suit one, or rank 0 had none left.
    board: OnceLock<Option<Board>>,
}

impl Comm {
    /// All ranks call this at the same points, and get a board at the same one.
    #[inline(always)]
    pub(super) fn board(&self) -> Option<&Board> {
        self.board.board.get().map_or_else(|| self.warm_up(), Option::as_ref)
    }

    #[cold]
    fn warm_up(&self) -> Option<&Board> {
        if self.board.calls.fetch_add(1, Ordering::Relaxed) < WARM_UP {
            return None;
        }
        let board = self.set_up_board();
        self.board.board.get_or_init(|| board).as_ref()
    }

    fn set_up_board(&self) -> Option<Board> {
        let engine = self.runtime.engine;
        if self.is_inter() || self.spans_cliques() || self.size() == 1 || !engine.board_suits(self.size()) {
            return None;
        }
        let reserved = if self.rank() == 0 { engine.reserve_board(self.size()) } else { None };
        let team = Team::new(self, self.ticket(Call::Create));
        let number = self.lane.block_on(team.greatest(reserved.map_or(0, |number| u64::from(number) + 1)));
        // Ranks that are in different calls must not join a board that nobody reserved.
        team.result().ok()?;
        Some(engine.join_board(number.checked_sub(1)? as u32, self.group().peers(), self.rank()))
    }

    /// Posts `len` bytes, and waits for everyone else's.
    #[inline(always)]
    pub(super) fn meet<'b>(
        &self,
        board: &'b Board,
        call: Call,
        len: usize,
        words: &[u64],
    ) -> Result<Round<'b>> {
        let signature = call.signature(false) | (len as u32) << LENGTH_SHIFT;
        let mut round = board.post(signature, words);
        self.lane.wait_for_peers(|| round.is_complete());
        round.wake_members();
        match round.dissenter() {
            None => Ok(round),
            Some((rank, theirs)) => Err(dissent(signature, rank, theirs)),
        }
    }

    #[inline(always)]
    pub(super) fn allreduce_on_board(&self, reduction: &Reduction, output: &Items) -> Option<Result> {
        let Op::Kernel(kernel) = reduction.op else { return None };
        let len = output.datatype().as_named().filter(|named| named.is_dense())?.size() * output.count();
        let board = (len <= Board::CAPACITY).then(|| self.board())??;
        Some(match len {
            ..=8 => self.reduce_posts::<1>(board, kernel, &reduction.input, output),
            9..=56 => self.reduce_posts::<7>(board, kernel, &reduction.input, output),
            _ => self.reduce_posts::<{ Board::CAPACITY / 8 }>(board, kernel, &reduction.input, output),
        })
    }

    fn reduce_posts<const WORDS: usize>(
        &self,
        board: &Board,
        kernel: Kernel,
        input: &Items,
        output: &Items,
    ) -> Result {
        let (data, mut bytes) = (input.buffer(), [[0; 8]; WORDS]);
        data.pack(0, &mut bytes.as_flattened_mut()[..data.len()]);
        let round = self.meet(board, Call::Allreduce, data.len(), &bytes.map(u64::from_ne_bytes))?;
        let result: [u64; WORDS] = reduce_subtree(&round, 0..self.size(), kernel, input.count());
        output.buffer().unpack(0, &result.map(u64::to_ne_bytes).as_flattened()[..data.len()]);
        Ok(())
    }
}

fn reduce_subtree<const WORDS: usize>(
    round: &Round,
    ranks: Range<usize>,
    kernel: Kernel,
    count: usize,
) -> [u64; WORDS] {
    let middle = ranks.start + ranks.len().next_power_of_two() / 2;
    let [mut left, right] = [ranks.start..middle, middle..ranks.end].map(|half| match half.len() {
        1 => round.read(half.start),
        _ => reduce_subtree(round, half, kernel, count),
    });
    let out = left.as_mut_ptr().cast();
    // SAFETY: `count` items of the kernel's type were packed into that many words.
    unsafe { kernel.apply(out, right.as_ptr().cast(), out, count) };
    left
}

#[cold]
fn dissent(ours: u32, rank: usize, theirs: u32) -> crate::Error {
    let [(our_call, our_len), (their_call, their_len)] =
        [ours, theirs].map(|signature| (signature % (1 << LENGTH_SHIFT), signature >> LENGTH_SHIFT));
    if our_call != their_call {
        return mismatch(our_call, rank, their_call);
    }
    error!(Truncate, "rank {rank} reduces {their_len} bytes, but this rank {our_len}")
}
