//! Blocking barriers and short allreduces on a board in shared memory, with no messages.

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use rankwire_datatype::{Buffer, Kernel};
use rankwire_engine::{ANYONE, Board, Posts, Round, spin_briefly, yield_for};

use super::halving::branches;
use super::{Call, Form, Items, Op, Reduction, Signature, Team, Ticket};
use crate::faults::Discord;
use crate::p2p::focus_on;
use crate::{Class, Comm, Error, Result, error};

/// The blocking collectives that a communicator makes first. A short-lived one never takes a board.
pub(super) const WARM_UP: u32 = 8;

/// A reduction's caller comes late enough that the others' posts are nearly there, and a pause would overshoot them.
const EAGER_LOOKS: u32 = 100;

/// A rank that never has to wait would otherwise serve no message, however long it loops over collectives.
const ROUNDS_PER_PROGRESS: u64 = 32;

#[derive(Default)]
pub struct LazyBoard {
    /// `None` inside if the communicator does not suit one, or rank 0 had none left.
    board: OnceLock<Option<Board>>,
    is_given_up: AtomicBool,
}

impl LazyBoard {
    /// For good, since the members may have posted different numbers of rounds.
    pub fn give_up(&self) {
        // Releases the posts of the rounds that were complete by then to the acquire in `is_given_up`.
        self.is_given_up.store(true, Ordering::Release);
    }

    #[inline(always)]
    fn is_given_up(&self) -> bool {
        self.is_given_up.load(Ordering::Acquire)
    }
}

/// The class of the error with which a rank leaves a board that was given up, to make its call with messages.
const LEFT: Class = Class::Pending;

/// `None` for a call that has left the board.
#[inline(always)]
pub(super) fn unless_left(result: Result) -> Option<Result> {
    match result {
        Err(error) if error.class == LEFT => None,
        result => Some(result),
    }
}

impl Comm {
    /// All ranks call this at the same points, and get a board at the same one.
    #[inline(always)]
    pub(super) fn board(&self) -> Option<Result<&Board>> {
        if self.board.board.get().is_none()
            && let Err(error) = self.warm_up()
        {
            return Some(Err(error));
        }
        self.board.board.get()?.as_ref().filter(|_| !self.board.is_given_up()).map(Ok)
    }

    #[inline(always)]
    pub(super) fn on_board(&self, act: impl FnOnce(&Board) -> Result) -> Option<Result> {
        unless_left(self.board()?.and_then(act))
    }

    /// Whoever abandons a blocking call never posts again, so no later round is ever complete. The others hear of it
    /// sooner or later, and those who are waiting in such a round then leave it.
    pub(crate) fn note_abandoned(&self, context: u64, tag: i32) {
        if self.is_blocking(context, tag) {
            self.board.give_up();
        }
    }

    #[inline(always)]
    pub(super) fn allreduce_ticket(&self, kernel: Kernel) -> Ticket {
        let ticket = self.ticket(Call::Allreduce);
        Ticket { signature: ticket.signature.with_operator(Some(kernel.operator())), ..ticket }
    }

    #[cold]
    fn warm_up(&self) -> Result {
        if self.sequences[Form::Blocking as usize].load(Ordering::Relaxed) >= WARM_UP {
            // If it fails, some ranks were in another call and know nothing of it. So all try again.
            let board = self.set_up_board()?;
            self.board.board.get_or_init(|| board);
        }
        Ok(())
    }

    fn set_up_board(&self) -> Result<Option<Board>> {
        let engine = self.runtime.engine;
        // Only messages carry datatypes.
        let suits = engine.board_suits(self.size()) && !engine.settings().strict;
        if self.is_inter() || self.spans_cliques() || self.size() == 1 || !suits {
            return Ok(None);
        }
        let team = Team::new(self, self.ticket(Call::Board));
        // The news of an abandoned call may have come to a rank before it had this communicator.
        let is_given_up = self.lane.block_on(team.greatest(self.board.is_given_up().into())) != 0;
        team.result()?;
        if is_given_up {
            return Ok(None);
        }
        let reserved = if self.rank() == 0 { engine.reserve_board(self.size()) } else { None };
        let number = self.lane.block_on(team.greatest(reserved.map_or(0, |number| u64::from(number) + 1)));
        team.result()?;
        Ok(number
            .checked_sub(1)
            .map(|number| engine.join_board(number as u32, self.group().peers(), self.rank())))
    }

    /// Posts `len` bytes, and waits for everyone else's.
    #[inline(always)]
    pub(super) fn meet<'b>(
        &self,
        board: &'b Board,
        ticket: Ticket,
        len: usize,
        words: &[u64],
    ) -> Result<Posts<'b>> {
        let signature = ticket.signature.with_length(len);
        let mut round = board.post(ticket.number(), signature.0, words);
        let is_over = if !board.is_crowded {
            // Our post is on its way meanwhile.
            round.wake_members();
            (len > 0
                && (0..EAGER_LOOKS).any(
                    #[inline(always)]
                    |_| round.is_complete(),
                ))
                || self.lane.spin_for(
                    #[inline(always)]
                    || round.is_complete(),
                )
        } else if round.is_last() {
            // After a turn of other processes, a look at every doorbell is a miss in the cache each.
            round.wake_members();
            true
        } else {
            // The others of this core would only look and yield.
            (round.is_last_on_core()
                && spin_briefly(
                    #[inline(always)]
                    || round.is_complete(),
                ))
                || yield_for(
                    #[inline(always)]
                    || (len > 0 && round.has_summary()) || round.is_complete(),
                )
        };
        if !is_over {
            round = self.await_round(round, ticket)?;
        }
        round.prepare_next();
        if board.rounds().is_multiple_of(ROUNDS_PER_PROGRESS) {
            self.make_progress(board);
        }
        match round.dissenter() {
            None => Ok(round.posts()),
            Some((rank, theirs)) => Err(self.dissent(signature, rank, Signature(theirs))),
        }
    }

    #[cold]
    #[inline(never)]
    fn make_progress(&self, board: &Board) {
        self.lane.progress();
        board.take_census();
    }

    /// It takes the round by value, so that its caller can keep it in registers.
    #[inline(never)]
    fn await_round<'b>(&self, mut round: Round<'b>, ticket: Ticket) -> Result<Round<'b>> {
        round.note_delay();
        let (engine, awaited) = (self.runtime.engine, Cell::new(None));
        let mut reviewed = engine.reviews();
        let focus = || focus_on(awaited.get().unwrap_or(ANYONE), ticket.pattern());
        self.lane.wait_on(focus, || {
            let (reviews, is_given_up) = (engine.reviews(), self.board.is_given_up());
            if round.is_complete() {
                return Some(Ok(round));
            } else if std::mem::replace(&mut reviewed, reviews) == reviews {
                return None;
            }
            let absentee = round.absentees().next().map(|rank| self.group().peer(rank));
            // It may be asleep in another call, and must get to see our post.
            if awaited.replace(absentee) != absentee {
                absentee.inspect(|&peer| engine.wake_peer(peer));
            }
            let leave = || {
                self.return_ticket();
                LEFT.error(format_args!("the board has been given up"))
            };
            let obstacle = self.obstacle(&round, ticket).inspect(|_| self.board.give_up());
            obstacle.or_else(|| is_given_up.then(leave)).map(Err)
        })
    }

    /// What keeps the round from ever completing.
    #[cold]
    fn obstacle(&self, round: &Round, ticket: Ticket) -> Option<Error> {
        if let Some(status) = self.fault_of(ANYONE, ticket.envelope(0)) {
            return Some(self.failure_of(ticket, status));
        }
        // A rank may have posted just before it died.
        let is_missed = |dead| round.absentees().any(|rank| self.group().peer(rank) == dead);
        if self.runtime.faults.has_any() && self.known_failed().peers().any(is_missed) {
            return Some(self.abandon(ticket.context, ticket.tag, Discord::Death));
        }
        // A rank that makes this same call with messages has given the board up, or will find our post.
        let stray = self.find_stray(ticket, |theirs| !ticket.signature.is_call_of(theirs));
        stray.map(|(rank, theirs)| self.disagree(ticket, rank, theirs))
    }

    /// A rank that is on the board for a call that we make with messages.
    pub(super) fn rival_on_board(&self, ticket: Ticket) -> Option<(usize, Signature)> {
        let is_wrong = self.is_blocking(ticket.context, ticket.tag) && !self.board.is_given_up();
        let board = self.board.board.get()?.as_ref().filter(|_| is_wrong)?;
        board.rival(ticket.number()).map(|(rank, theirs)| (rank, Signature(theirs).without_length().0))
    }

    /// Every member has seen a post that differs from its own, so none needs telling.
    #[cold]
    fn dissent(&self, ours: Signature, rank: usize, theirs: Signature) -> Error {
        let ([(call, len), (their_call, their_len)], me) =
            ([ours, theirs].map(Signature::without_length), self.rank());
        match call.is_call_of(their_call) {
            true => unlike_lengths((rank, their_len as usize), (me, len as usize)),
            false => Signature::mismatch([(me as u32, call), (rank as u32, their_call)]),
        }
    }

    #[inline(always)]
    pub(super) fn allreduce_on_board(&self, reduction: &Reduction, output: &Items) -> Option<Result> {
        let Op::Kernel(kernel) = reduction.op else { return None };
        output.datatype().as_named().filter(|named| named.is_dense())?;
        if reduction.bytes() > Board::CAPACITY {
            return self.allreduce_on_table(kernel, &reduction.input, output);
        }
        // SAFETY: the kernel was found for the items' type, which is dense.
        unsafe { self.try_allreduce(kernel, output.count(), &reduction.input.buffer(), &output.buffer()) }
    }

    /// A blocking allreduce of a few items. All ranks decline together.
    ///
    /// # Safety
    /// The kernel's type is dense, and `input` holds `count` items of it.
    #[inline(always)]
    pub unsafe fn try_allreduce(
        &self,
        kernel: Kernel,
        count: usize,
        input: &Buffer,
        output: &Buffer,
    ) -> Option<Result> {
        if input.len() > Board::CAPACITY {
            return None;
        }
        self.on_board(
            #[inline(always)]
            |board| match input.len() {
                ..=8 => self.reduce_posts::<1>(board, kernel, count, input, output),
                _ => self.reduce_longer_posts(board, kernel, count, input, output),
            },
        )
    }

    #[inline(never)]
    fn reduce_longer_posts(
        &self,
        board: &Board,
        kernel: Kernel,
        count: usize,
        input: &Buffer,
        output: &Buffer,
    ) -> Result {
        match input.len() {
            ..=56 => self.reduce_posts::<7>(board, kernel, count, input, output),
            _ => self.reduce_posts::<{ Board::CAPACITY / 8 }>(board, kernel, count, input, output),
        }
    }

    #[inline(always)]
    fn reduce_posts<const WORDS: usize>(
        &self,
        board: &Board,
        kernel: Kernel,
        count: usize,
        input: &Buffer,
        output: &Buffer,
    ) -> Result {
        let (len, mut bytes) = (input.len(), [[0; 8]; WORDS]);
        input.pack(0, &mut bytes.as_flattened_mut()[..len]);
        let ticket = self.allreduce_ticket(kernel);
        let (me, own) = (self.rank(), bytes.map(u64::from_ne_bytes));
        let posts = self.meet(board, ticket, len, &own)?;
        let reduce_all = || reduce_subtree(posts, (me, &own), 0..self.size(), &kernel, count);
        let result = match self.size() {
            2 if me == 0 => join(own, posts.read(1), kernel, count),
            2 => join(posts.read(0), own, kernel, count),
            // Ranks that take turns need not each do the same work.
            _ if board.is_crowded => posts.summary(reduce_all),
            _ => reduce_all(),
        };
        output.unpack(0, &result.map(u64::to_ne_bytes).as_flattened()[..len]);
        Ok(())
    }
}

#[cold]
pub(super) fn unlike_lengths((rank, theirs): (usize, usize), (me, ours): (usize, usize)) -> Error {
    let [theirs, ours] = [theirs, ours].map(|len| match len {
        Signature::LONGEST => format!("at least {len}"),
        _ => len.to_string(),
    });
    error!(Truncate, "rank {rank} reduces {theirs} bytes, but rank {me} {ours}")
}

/// It takes at least two ranks.
#[inline(never)]
fn reduce_subtree<const WORDS: usize>(
    posts: Posts,
    (me, own): (usize, &[u64; WORDS]),
    ranks: Range<usize>,
    kernel: &Kernel,
    count: usize,
) -> [u64; WORDS] {
    let [left, right] = branches(ranks);
    let half = |ranks: Range<usize>| match ranks.len() {
        1 if ranks.start == me => *own,
        1 => posts.read(ranks.start),
        _ => reduce_subtree(posts, (me, own), ranks, kernel, count),
    };
    join(half(left), half(right), *kernel, count)
}

#[inline(always)]
fn join<const WORDS: usize>(
    mut left: [u64; WORDS],
    right: [u64; WORDS],
    kernel: Kernel,
    count: usize,
) -> [u64; WORDS] {
    let out = left.as_mut_ptr().cast();
    // SAFETY: `count` items of the kernel's type were packed into that many words.
    unsafe { kernel.apply(out, right.as_ptr().cast(), out, count) };
    left
}
