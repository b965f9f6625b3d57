//! A crowd's blocking allreduces, alltoalls and allgathers, on the table beside its board.
//!
//! Data that is longer than a seat takes several rounds, each of which moves one piece of it.

use rankwire_datatype::{Buffer, Kernel};
use rankwire_engine::{Board, Posts, Table};

use super::board::unlike_lengths;
use super::team::{STEPS_TO_BYPASS, too_long};
use super::{Blocks, Call, Items, Signature};
use crate::{Comm, Result};

/// A reduction works on a few seats at a time, which should stay in a core's cache.
const LONGEST_OPERAND: usize = 128 << 10;
/// Among many ranks, an alltoall's pieces get so short that messages beat more than a few rounds of them.
const SHORT_PIECE: usize = 2048;
const MOST_SHORT_PIECES: usize = 8;

/// Ranks post these in place of a length if their blocks are uneven, and if those do not fit the seat either.
const UNEVEN: usize = usize::MAX - 1;
const TOO_LONG: usize = usize::MAX;

/// What a rank has for the others: a block for each, or one for all.
struct Offer {
    data: Buffer,
    blocks: usize,
    /// The block that is for itself.
    own: Buffer,
    /// Whether that is where it belongs already.
    is_in_place: bool,
}

impl Comm {
    /// All ranks decline together, and so must `act`.
    #[inline]
    fn on_table(&self, act: impl FnOnce(&Board) -> Option<Result>) -> Option<Result> {
        if !self.runtime.engine.is_crowded() {
            return None;
        }
        match self.board()? {
            Ok(board) => board.has_table().then(|| act(board))?,
            Err(error) => Some(Err(error)),
        }
    }

    /// The items are of the kernel's type, which is dense, and there are some.
    pub(super) fn allreduce_on_table(&self, kernel: Kernel, input: &Items, output: &Items) -> Option<Result> {
        self.on_table(|board| Some(self.reduce_pieces(board, kernel, input, &output.buffer())))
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
            let posts = self.meet(board, ticket, len.min(Signature::LONGEST), &[len as u64])?;
            if len >= Signature::LONGEST
                && let Some(rank) = (0..self.size()).find(|&rank| length_of(posts, rank) != len)
            {
                return Err(unlike_lengths((rank, length_of(posts, rank)), (self.rank(), len)));
            }
            // SAFETY: the round is complete, and all were in this call.
            output.unpack(start, unsafe { table.reduced(bytes) });
        }
        Ok(())
    }

    /// `send` is `None` if the data is in `receive`.
    #[inline(always)]
    pub(super) fn alltoall_on_table(&self, send: Option<&Blocks>, receive: &Blocks) -> Option<Result> {
        self.on_table(|board| {
            let &Blocks::Even(ref items, each) = send.unwrap_or(receive) else {
                return self.swap_uneven_blocks(board, send.unwrap_or(receive), receive).transpose();
            };
            let (me, blocks) = (self.rank(), self.size());
            let (data, own) = (items.part(0..each * blocks), items.part(me * each..(me + 1) * each));
            let offer = Offer { data, blocks, own, is_in_place: send.is_none() };
            self.swap_blocks(board, Call::Alltoall, &offer, receive).transpose()
        })
    }

    /// `own` is `None` if our block is in place.
    pub(super) fn allgather_on_table(&self, own: Option<&Buffer>, all: &Blocks) -> Option<Result> {
        self.on_table(|board| {
            let data = own.cloned().unwrap_or_else(|| all.get(self.rank()));
            let offer = Offer { own: data.clone(), data, blocks: 1, is_in_place: own.is_none() };
            self.swap_blocks(board, Call::Allgather, &offer, all).transpose()
        })
    }

    /// Each rank posts the length of its blocks, so all agree on the rounds even if their counts do not. It returns
    /// `None` if they have found that messages are better.
    fn swap_blocks(&self, board: &Board, call: Call, offer: &Offer, receive: &Blocks) -> Result<Option<()>> {
        let (me, ticket, block) = (self.rank(), self.ticket(call), offer.own.len());
        let piece = board.table().seat_bytes / offer.blocks;
        let piece = if piece < Table::ALIGNMENT { piece } else { piece - piece % Table::ALIGNMENT };
        // It is the mean of what we send and what we receive.
        let bytes = (offer.data.len() + self.size() * block) / 2;
        let bypasses_caches = self.size() >= STEPS_TO_BYPASS && self.runtime.engine.overflows_caches(bytes);
        let mut result = Ok(Some(()));
        for start in (0..).step_by(piece) {
            let table = board.table();
            // SAFETY: we have yet to post.
            offer.lay_out(unsafe { table.own_seat() }, me, start, piece);
            let posts = self.meet(board, ticket, 0, &[block as u64])?;
            let longest = (0..self.size()).map(|rank| length_of(posts, rank)).max().unwrap_or(0);
            if longest >= UNEVEN || piece < SHORT_PIECE && longest > MOST_SHORT_PIECES * piece {
                return Ok(None);
            }
            for rank in 0..self.size() {
                let (into, sent) = (receive.get(rank), length_of(posts, rank));
                let kept = self.fit(rank, sent, &into, &mut result);
                if rank == me && sent > piece {
                    if start == 0 && !offer.is_in_place {
                        into.copy_from(&offer.own, kept);
                    }
                } else if start < kept {
                    // SAFETY: the round is complete.
                    let seat = unsafe { table.seat(rank) };
                    let data = &seat[me % offer.blocks * sent.min(piece)..][..piece.min(kept - start)];
                    if bypasses_caches {
                        into.unpack_past_caches(start, data)
                    } else {
                        into.unpack(start, data)
                    }
                }
            }
            if start + piece >= longest {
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
        let posts = self.meet(board, self.ticket(Call::Alltoall), 0, &[posted as u64])?;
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

    /// How much of that rank's block there is room for. The first that is cut short is the call's error.
    #[inline]
    fn fit<T>(&self, rank: usize, sent: usize, into: &Buffer, result: &mut Result<T>) -> usize {
        if sent > into.len() && result.is_ok() {
            *result = Err(too_long((rank, sent), (self.rank(), into.len())));
        }
        into.room_for(sent)
    }
}

fn length_of(posts: Posts, rank: usize) -> usize {
    posts.read::<1>(rank)[0] as usize
}

impl Offer {
    /// Writes the piece of each block that has that start. Short blocks lie close together.
    fn lay_out(&self, seat: &mut [u8], me: usize, start: usize, piece: usize) {
        let block = self.own.len();
        if start >= block {
            return;
        } else if block <= piece {
            return self.data.pack(0, &mut seat[..self.data.len()]);
        }
        for to in (0..self.blocks).filter(|&to| self.blocks == 1 || to != me) {
            self.data.pack(to * block + start, &mut seat[to * piece..][..piece.min(block - start)]);
        }
    }
}
