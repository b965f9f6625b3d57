//! Broadcast, allgather and alltoall through the collective buffer.

use rankwire_datatype::{Buffer, Caching};

use super::super::Blocks;
use super::super::team::wrong_length;
use super::{Node, Outcome, Stop, piece, piece_len};
use crate::{Comm, Error};

/// A slot or a cell starts with the length of the block that it has a piece of, since the receiver may expect another.
const HEADER: usize = 16;
/// With less room than this for a piece, messages beat a round for each.
const LEAST_PIECE: usize = 1 << 10;
/// About so many bytes can be copied in the time of a round.
const ROUND_COST: usize = 4 << 10;

/// Writes a header, and returns the room after it.
fn with_header(room: &mut [u8], len: usize) -> &mut [u8] {
    room[..size_of::<usize>()].copy_from_slice(&len.to_ne_bytes());
    &mut room[HEADER..]
}

fn header_of(room: &[u8]) -> usize {
    usize::from_ne_bytes(*room.first_chunk().expect("it holds a line"))
}

/// The first block that does not fit its place exactly is the call's error. The call goes on, for the others' sake.
struct Misfit {
    me: usize,
    error: Option<Error>,
}

impl Misfit {
    /// How much of that rank's block there is room for.
    #[inline]
    fn kept(&mut self, rank: usize, sent: usize, into: &Buffer) -> usize {
        if sent != into.len() && self.error.is_none() {
            self.error = Some(wrong_length((rank, sent), (self.me, into.len())));
        }
        into.room_for(sent)
    }

    fn copy(&mut self, own: &Buffer, into: &Buffer) {
        into.copy_from(own, self.kept(self.me, own.len(), into));
    }

    fn outcome(self) -> Outcome {
        self.error.map_or(Ok(()), |error| Err(Stop::Failed(error)))
    }
}

impl Comm {
    /// Whether data that is only moved gains from the buffer. Between two ranks with a core each, a ring is as direct.
    pub(in crate::coll) fn moves_through_node(&self) -> bool {
        self.size() > 2 || self.runtime.engine.is_oversubscribed()
    }
}

impl<const BLOCKING: bool> Node<'_, BLOCKING> {
    /// The root writes each piece while the others read the one before.
    pub(in crate::coll) async fn bcast(self, data: &Buffer, root: usize) -> Outcome {
        let (len, is_oversubscribed) = (data.len(), self.comm.lane.is_oversubscribed());
        let mut exchange = self.with_buffer(len as u64).await?;
        // Nothing overlaps with the first piece and the last, and each costs a round. Ranks that take turns overlap nothing.
        let best = if is_oversubscribed { len } else { len.saturating_mul(ROUND_COST).isqrt() };
        let each = piece_len(len, best.min(exchange.buffer.slot_bytes()));
        for part in (0..len.div_ceil(each)).map(|number| piece(number, each, len)) {
            if exchange.me() == root {
                data.pack_with(Caching::Remote, part.start, &mut exchange.own_slot()[..part.len()]);
            }
            exchange.node.barrier(len as u64).await?;
            if exchange.me() != root {
                data.unpack(part.start, &exchange.slot(root)[..part.len()]);
            }
        }
        Ok(())
    }

    /// `own` is `None` if our block is in place.
    pub(in crate::coll) async fn allgather(self, own: Option<&Buffer>, all: &Blocks) -> Outcome {
        let (comm, mut exchange) = (self.comm, self.with_buffer(0).await?);
        let (me, each) = (comm.rank(), exchange.buffer.slot_bytes() - HEADER);
        let (data, mut misfit) = (own.cloned().unwrap_or_else(|| all.get(me)), Misfit { me, error: None });
        // It is the mean of what we send and what we receive.
        let past_caches = comm.should_bypass_caches(comm.size(), (comm.size() + 1) * data.len() / 2);
        for number in 0.. {
            let part = piece(number, each, data.len());
            data.pack_with(
                Caching::Remote,
                part.start,
                &mut with_header(exchange.own_slot(), data.len())[..part.len()],
            );
            let longest = exchange.node.greatest(0, data.len()).await?;
            for peer in exchange.peers() {
                let (into, slot) = (all.get(peer), exchange.slot(peer));
                let part = piece(number, each, misfit.kept(peer, header_of(slot), &into));
                match &slot[HEADER..][..part.len()] {
                    theirs if past_caches => into.unpack_with(Caching::Bypass, part.start, theirs),
                    theirs => into.unpack(part.start, theirs),
                }
            }
            if (number + 1) * each >= longest {
                break;
            }
        }
        own.inspect(|own| misfit.copy(own, &all.get(me)));
        misfit.outcome()
    }

    /// `send` is `None` if the data is in `receive`. A piece has left by the time that another takes its place.
    pub(in crate::coll) async fn alltoall(self, send: Option<&Blocks>, receive: &Blocks) -> Outcome {
        let (comm, mut exchange) = (self.comm, self.with_buffer(0).await?);
        let (me, each, blocks) =
            (comm.rank(), exchange.buffer.cell_bytes() - HEADER, send.unwrap_or(receive));
        let is_even = matches!(blocks, Blocks::Even(..));
        // A round for each piece of one long block among short ones would keep all waiting.
        let most = if is_even && each >= LEAST_PIECE { usize::MAX } else { each };
        let len_for = |peer| blocks.get(peer).len();
        let ours = if is_even { len_for(0) } else { exchange.peers().map(len_for).max().unwrap_or(0) };
        for peer in exchange.peers().filter(|_| ours <= most) {
            let block = blocks.get(peer);
            block.pack(0, &mut with_header(exchange.cell(peer), block.len())[..each.min(block.len())]);
        }
        let longest = exchange.node.greatest(0, ours).await?;
        if longest > most {
            return Err(Stop::Declined);
        }
        let past_caches = comm.should_bypass_caches(comm.size(), comm.size() * longest);
        let mut misfit = Misfit { me, error: None };
        for number in 0.. {
            let is_last = (number + 1) * each >= longest;
            for peer in exchange.peers() {
                let (into, cell) = (receive.get(peer), exchange.cell(peer));
                let arriving = piece(number, each, misfit.kept(peer, header_of(cell), &into));
                if is_last && !past_caches {
                    into.unpack(arriving.start, &cell[HEADER..][..arriving.len()]);
                } else {
                    let block = blocks.get(peer);
                    let (leaving, room) =
                        (piece(number + 1, each, block.len()), with_header(cell, block.len()));
                    Buffer::unpack_and_pack(room, (into, arriving), (block, leaving), past_caches);
                }
            }
            if is_last {
                break;
            }
            exchange.node.barrier(0).await?;
        }
        send.inspect(|send| misfit.copy(&send.get(me), &receive.get(me)));
        misfit.outcome()
    }
}
