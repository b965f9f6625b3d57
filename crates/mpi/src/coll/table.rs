//! Blocking allreduces, alltoalls and allgathers on the table beside a board. Most take it only in a crowd.
//!
//! Data that is longer than a seat takes several rounds, each of which moves one piece of it.

use rankwire_datatype::{Buffer, Kernel};
use rankwire_engine::{Board, Posts, Table};

use super::board::{unless_left, unlike_lengths};
use super::team::wrong_length;
use super::tray_reduce::suits_trays;
use super::{Blocks, Items, Signature, Ticket, allgather, alltoall};
use crate::{Comm, Result};

/// A reduction works on a few seats at a time, which should stay in a core's cache.
const LONGEST_OPERAND: usize = 128 << 10;
/// Among many ranks, seats get so small that messages beat a round for each piece of a block.
const SMALL_SEAT: usize = 16 << 10;

/// Ranks post these in place of a length if their blocks are uneven, and if those do not fit the seat either.
const UNEVEN: usize = usize::MAX - 1;
const TOO_LONG: usize = usize::MAX;

impl Comm {
    /// All ranks decline together, and so must `act`.
    #[inline]
    fn on_table(&self, act: impl FnOnce(&Board) -> Option<Result>) -> Option<Result> {
        self.runtime.engine.is_crowded().then(|| self.with_table(act))?
    }

    /// The same, in a crowd or not.
    #[inline]
    fn with_table(&self, act: impl FnOnce(&Board) -> Option<Result>) -> Option<Result> {
        match self.board()? {
            Ok(board) => board.has_table().then(|| act(board).and_then(unless_left))?,
            Err(error) => Some(Err(error)),
        }
    }

    /// The items are of the kernel's type, which is dense, and there are some.
    pub(super) fn allreduce_on_table(&self, kernel: Kernel, input: &Items, output: &Items) -> Option<Result> {
        if self.runtime.engine.is_crowded() {
            return self.with_table(|board| Some(self.reduce_pieces(board, kernel, input, &output.buffer())));
        }
        let suits = suits_trays(self.size(), input.buffer().len());
        // The board is set up whatever the length, on which ranks may disagree.
        self.with_table(|board| suits.then(|| self.reduce_on_trays(board, kernel, input, &output.buffer())))
    }

    /// A round in which all ranks must have that many bytes to reduce.
    pub(super) fn meet_to_reduce(&self, board: &Board, ticket: Ticket, len: usize) -> Result {
        let posts = self.meet(board, ticket, len.min(Signature::LONGEST), &[len as u64])?;
        let is_unlike = |&rank: &usize| len >= Signature::LONGEST && length_of(posts, rank) != len;
        match (0..self.size()).find(is_unlike) {
            Some(rank) => Err(unlike_lengths((rank, length_of(posts, rank)), (self.rank(), len))),
            None => Ok(()),
        }
    }

    fn reduce_pieces(&self, board: &Board, kernel: Kernel, input: &Items, output: &Buffer) -> Result {
        let (ticket, size) = (self.allreduce_ticket(kernel), input.datatype().size());
        let len = input.count() * size;
        let rounds = len.div_ceil(board.table().seat_bytes.min(LONGEST_OPERAND));
        let piece = len.div_ceil(rounds).next_multiple_of(Table::ALIGNMENT);
        for start in (0..len).step_by(piece) {
            let (table, bytes) = (board.table(), piece.min(len - start));
            // SAFETY: we have yet to post. The input and the seats hold that many items of the kernel's type.
            unsafe {
                let combine = |left, right, out| kernel.apply(left, right, out, bytes / size);
                table.reduce(input.base().add(start), bytes, combine);
            }
            self.meet_to_reduce(board, ticket, len)?;
            // SAFETY: the round is complete, and all were in this call.
            output.unpack(start, unsafe { table.reduced(bytes) });
        }
        Ok(())
    }

    /// `send` is `None` if the data is in `receive`.
    #[inline(always)]
    pub(super) fn alltoall_on_table(&self, send: Option<&Blocks>, receive: &Blocks) -> Option<Result> {
        self.on_table(|board| {
            match send.unwrap_or(receive) {
                &Blocks::Even(ref items, each) => {
                    self.swap_even_blocks(board, &items.part(0..each * self.size()), send, receive)
                }
                uneven => self.swap_uneven_blocks(board, uneven, receive),
            }
            .transpose()
        })
    }

    /// Each rank posts the length of its blocks, so all go on alike even if their counts do not agree. It returns
    /// `None` if they have found that messages are better.
    fn swap_even_blocks(
        &self,
        board: &Board,
        data: &Buffer,
        send: Option<&Blocks>,
        receive: &Blocks,
    ) -> Result<Option<()>> {
        let (me, size, table) = (self.rank(), self.size(), board.table());
        let (block, share, ticket) =
            (data.len() / size, table.seat_bytes / size, self.ticket(alltoall::call(receive)));
        if block <= share {
            // SAFETY: we have yet to post.
            data.pack(0, &mut unsafe { table.own_seat() }[..data.len()]);
        }
        let posts = self.meet(board, ticket, 0, &[block as u64])?;
        let (mut lengths, mut result) = ((0..size).map(|rank| length_of(posts, rank)), Ok(Some(())));
        if lengths.clone().all(|sent| sent <= share) {
            for (rank, sent) in lengths.enumerate() {
                // SAFETY: the round is complete.
                let (into, seat) = (receive.get(rank), unsafe { table.seat(rank) });
                into.unpack(0, &seat[me * sent..][..self.fit(rank, sent, &into, &mut result)]);
            }
            return result;
        }
        if lengths.any(|sent| sent != block) || table.seat_bytes < block.min(SMALL_SEAT) {
            return Ok(None);
        }
        if let Some(send) = send {
            let into = receive.get(me);
            into.copy_from(&send.get(me), self.fit(me, block, &into, &mut result));
        }
        self.swap_on_trays(board, ticket, block, send.unwrap_or(receive), receive).and(result)
    }

    /// `own` is `None` if our block is in place.
    pub(super) fn allgather_on_table(&self, own: Option<&Buffer>, all: &Blocks) -> Option<Result> {
        self.on_table(|board| Some(self.gather_pieces(board, own, all)))
    }

    /// Each rank posts the length of its block, so all agree on the rounds.
    fn gather_pieces(&self, board: &Board, own: Option<&Buffer>, all: &Blocks) -> Result {
        let (me, ticket, piece) = (self.rank(), self.ticket(allgather::call(all)), board.table().seat_bytes);
        let data = own.cloned().unwrap_or_else(|| all.get(me));
        // It is the mean of what we send and what we receive.
        let bytes = (self.size() + 1) * data.len() / 2;
        let bypasses_caches = self.should_bypass_caches(self.size(), bytes);
        let mut result = Ok(());
        for start in (0..).step_by(piece) {
            let table = board.table();
            if start < data.len() {
                // SAFETY: we have yet to post.
                data.pack(start, &mut unsafe { table.own_seat() }[..piece.min(data.len() - start)]);
            }
            let posts = self.meet(board, ticket, 0, &[data.len() as u64])?;
            for rank in (0..self.size()).filter(|&rank| rank != me || own.is_some()) {
                let into = all.get(rank);
                let kept = self.fit(rank, length_of(posts, rank), &into, &mut result);
                if start < kept {
                    // SAFETY: the round is complete.
                    let theirs = &unsafe { table.seat(rank) }[..piece.min(kept - start)];
                    if bypasses_caches {
                        into.unpack_past_caches(start, theirs)
                    } else {
                        into.unpack(start, theirs)
                    }
                }
            }
            if (0..self.size()).all(|rank| length_of(posts, rank) <= start + piece) {
                break;
            }
        }
        result
    }

    /// It takes one round. A seat says where each block starts and the last ends, and then holds the blocks.
    fn swap_uneven_blocks(&self, board: &Board, send: &Blocks, receive: &Blocks) -> Result<Option<()>> {
        let (me, size, table) = (self.rank(), self.size(), board.table());
        let mut end = (size + 1) * size_of::<u32>();
        let fits = (0..size).fold(end, |sum, to| sum.saturating_add(send.get(to).len())) <= table.seat_bytes;
        if fits {
            // SAFETY: we have yet to post.
            let seat = unsafe { table.own_seat() };
            for to in 0..=size {
                seat.as_chunks_mut().0[to] = (end as u32).to_ne_bytes();
                let block = if to < size { send.get(to) } else { Buffer::empty() };
                block.pack(0, &mut seat[end..][..block.len()]);
                end += block.len();
            }
        }
        let posted = if fits { UNEVEN } else { TOO_LONG };
        let posts = self.meet(board, self.ticket(alltoall::call(receive)), 0, &[posted as u64])?;
        if (0..size).any(|rank| length_of(posts, rank) != UNEVEN) {
            return Ok(None);
        }
        let mut result = Ok(Some(()));
        for rank in 0..size {
            // SAFETY: the round is complete.
            let (into, seat) = (receive.get(rank), unsafe { table.seat(rank) });
            let [start, end] = [me, me + 1].map(|to| u32::from_ne_bytes(seat.as_chunks().0[to]) as usize);
            let kept = self.fit(rank, end - start, &into, &mut result);
            into.unpack(0, &seat[start..][..kept]);
        }
        result
    }

    /// How much of that rank's block there is room for. The first that does not fit exactly is the call's error.
    #[inline]
    pub(super) fn fit<T>(&self, rank: usize, sent: usize, into: &Buffer, result: &mut Result<T>) -> usize {
        if sent != into.len() && result.is_ok() {
            *result = Err(wrong_length((rank, sent), (self.rank(), into.len())));
        }
        into.room_for(sent)
    }
}

fn length_of(posts: Posts, rank: usize) -> usize {
    posts.read::<1>(rank)[0] as usize
}
