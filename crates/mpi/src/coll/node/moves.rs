//! The collectives that only move data.

use rankwire_datatype::{Buffer, Caching};
use rankwire_engine::Posts;

use super::buffer::{piece, piece_len};
use super::{Node, Outcome, Stop, WORDS_IN_A_LINE};
use crate::Error;
use crate::coll::Blocks;
use crate::coll::team::wrong_length;
use crate::comm::Joined;

/// A slot or a cell starts with the length of the block that it has a piece of, since the receiver may expect another.
const HEADER: usize = 16;

/// Writes a header, and returns the room after it.
fn with_header(room: &mut [u8], len: usize) -> &mut [u8] {
    room[..size_of::<usize>()].copy_from_slice(&len.to_ne_bytes());
    &mut room[HEADER..]
}

fn header_of(room: &[u8]) -> usize {
    usize::from_ne_bytes(*room.first_chunk().expect("it holds a line"))
}

/// Whether it is long and in device memory. Messages then copy it from device to device, or at least in a pipeline.
#[inline(always)]
fn needs_messages(block: &Buffer) -> bool {
    block.kind().device().is_some_and(|it| block.len() >= it.tuning().least_moved)
}

#[inline(always)]
fn any_needs_messages(blocks: Option<&Blocks>, members: usize) -> bool {
    rankwire_gpu::is_in_use()
        && blocks.is_some_and(|all| (0..members).any(|member| needs_messages(&all.get(member))))
}

/// The first block that does not fit its place exactly is the call's error. The call goes on, for the others' sake.
struct LengthCheck<'a> {
    joined: &'a Joined,
    error: Option<Error>,
}

impl<'a> LengthCheck<'a> {
    fn new(joined: &'a Joined) -> Self {
        LengthCheck { joined, error: None }
    }

    /// How much of that member's block there is room for.
    #[inline]
    fn kept(&mut self, member: usize, sent: usize, into: &Buffer) -> usize {
        if sent != into.len() && self.error.is_none() {
            let [sender, me] = [member, self.joined.me].map(|member| self.joined.rank_of(member));
            self.error = Some(wrong_length((sender, sent), (me, into.len())));
        }
        into.room_for(sent)
    }

    fn copy(&mut self, own: &Buffer, into: &Buffer) {
        into.copy_from(own, self.kept(self.joined.me, own.len(), into));
    }

    fn outcome(self) -> Outcome {
        self.error.map_or(Ok(()), |error| Err(Stop::Failed(error)))
    }
}

impl<const BLOCKING: bool> Node<'_, BLOCKING> {
    /// The root writes each piece while the others read the one before.
    pub(in crate::coll) async fn bcast(self, data: &Buffer, root: usize) -> Outcome {
        let (len, tuning, is_oversubscribed) =
            (data.len(), self.joined.tuning, self.comm.runtime.engine.is_oversubscribed());
        if len <= WORDS_IN_A_LINE * 8 {
            return self.bcast_in_posts(data, root).await;
        }
        let mut exchange = self.with_buffer(len as u64).await?;
        // Nothing overlaps with the first piece and the last, and each costs a round. Ranks that take turns overlap nothing.
        let best = if is_oversubscribed { len } else { len.saturating_mul(tuning.round_cost).isqrt() };
        let each = piece_len(len, best.min(exchange.buffer.slot_bytes()));
        let declines = needs_messages(data);
        for part in (0..len.div_ceil(each)).map(|number| piece(number, each, len)) {
            if exchange.me() == root && !declines {
                data.pack_with(Caching::Remote, part.start, &mut exchange.own_slot()[..part.len()]);
            }
            exchange.node.greatest_unless(declines, len as u64, 0).await?;
            if exchange.me() != root {
                data.unpack(part.start, &exchange.slot(root)[..part.len()]);
            }
        }
        Ok(())
    }

    /// One round, in which all but the root post zeroes.
    async fn bcast_in_posts(mut self, data: &Buffer, root: usize) -> Outcome {
        let (len, mut bytes) = (data.len(), [[0; 8]; WORDS_IN_A_LINE]);
        if self.me() == root {
            data.pack(0, &mut bytes.as_flattened_mut()[..len]);
        }
        let merge = |posts: Posts<WORDS_IN_A_LINE>| {
            let all = (0..posts.count()).map(|place| posts.read(place));
            all.fold([0; WORDS_IN_A_LINE], |left, right| std::array::from_fn(|word| left[word] | right[word]))
        };
        let words = self.gather_release(len as u64, bytes.map(u64::from_ne_bytes), merge).await?;
        if self.me() != root {
            data.unpack(0, &words.map(u64::to_ne_bytes).as_flattened()[..len]);
        }
        Ok(())
    }

    /// Each member that has `all` gets every block: one in a gather, and all in an allgather. `own` is `None` if our
    /// block is in place.
    pub(in crate::coll) async fn gather(self, own: Option<&Buffer>, all: Option<&Blocks>) -> Outcome {
        let (comm, me, members, mut check) =
            (self.comm, self.me(), self.size(), LengthCheck::new(self.joined));
        let mut exchange = self.with_buffer(0).await?;
        let each = exchange.buffer.slot_bytes() - HEADER;
        let data = own.cloned().or_else(|| all.map(|all| all.get(me))).unwrap_or_default();
        // It is the mean of what we send and what we receive.
        let past_caches = comm.should_bypass_caches(members, (members + 1) * data.len() / 2);
        let declines = needs_messages(&data) || any_needs_messages(all, members);
        for number in 0.. {
            let part = piece(number, each, if declines { 0 } else { data.len() });
            let room = &mut with_header(exchange.own_slot(), data.len())[..part.len()];
            data.pack_with(Caching::Remote, part.start, room);
            let longest = exchange.node.greatest_unless(declines, 0, data.len()).await?;
            for (peer, into) in
                all.into_iter().flat_map(|all| exchange.peers().map(|peer| (peer, all.get(peer))))
            {
                let slot = exchange.slot(peer);
                let part = piece(number, each, check.kept(peer, header_of(slot), &into));
                match &slot[HEADER..][..part.len()] {
                    theirs if past_caches => into.unpack_with(Caching::Bypass, part.start, theirs),
                    theirs => into.unpack(part.start, theirs),
                }
            }
            if (number + 1) * each >= longest {
                break;
            }
        }
        own.zip(all).inspect(|(own, all)| check.copy(own, &all.get(me)));
        check.outcome()
    }

    /// Only the root has `all`, and its `own` is `None` if its block stays in place.
    pub(in crate::coll) async fn scatter(
        self,
        all: Option<&Blocks>,
        own: Option<&Buffer>,
        root: usize,
    ) -> Outcome {
        let (me, mut check) = (self.me(), LengthCheck::new(self.joined));
        let mut exchange = self.with_buffer(0).await?;
        let each = exchange.buffer.cell_bytes() - HEADER;
        let ours = all.and_then(|all| exchange.peers().map(|peer| all.len_of(peer)).max()).unwrap_or(0);
        let declines = own.is_some_and(needs_messages) || any_needs_messages(all, exchange.node.size());
        for number in 0.. {
            if let Some(all) = all.filter(|_| !declines) {
                for (peer, block) in exchange.peers().map(|peer| (peer, all.get(peer))) {
                    let part = piece(number, each, block.len());
                    block.pack(part.start, &mut with_header(exchange.cell(peer), block.len())[..part.len()]);
                }
            }
            let longest = exchange.node.greatest_unless(declines, 0, ours).await?;
            if let Some(own) = own.filter(|_| me != root) {
                let cell = exchange.cell(root);
                let part = piece(number, each, check.kept(root, header_of(cell), own));
                own.unpack(part.start, &cell[HEADER..][..part.len()]);
            }
            if (number + 1) * each >= longest {
                break;
            }
        }
        all.zip(own).inspect(|(all, own)| check.copy(&all.get(me), own));
        check.outcome()
    }

    /// `send` is `None` if the data is in `receive`. A piece has left by the time that another takes its place.
    pub(in crate::coll) async fn alltoall(self, send: Option<&Blocks>, receive: &Blocks) -> Outcome {
        let (comm, me, members, joined) = (self.comm, self.me(), self.size(), self.joined);
        let mut exchange = self.with_buffer(0).await?;
        let (each, blocks) = (exchange.buffer.cell_bytes() - HEADER, send.unwrap_or(receive));
        let is_even = matches!(blocks, Blocks::Even(..));
        // A round for each piece of one long block among short ones would keep all waiting.
        let most = if is_even && each >= joined.tuning.least_piece { usize::MAX } else { each };
        let len_for = |peer| blocks.len_of(peer);
        let ours = if is_even { len_for(0) } else { exchange.peers().map(len_for).max().unwrap_or(0) };
        let declines = any_needs_messages(send, members) || any_needs_messages(Some(receive), members);
        for peer in exchange.peers().filter(|_| ours <= most && !declines) {
            let block = blocks.get(peer);
            block.pack(0, &mut with_header(exchange.cell(peer), block.len())[..each.min(block.len())]);
        }
        let longest = exchange.node.greatest_unless(declines, 0, ours).await?;
        if longest > most {
            return Err(Stop::Declined);
        }
        let past_caches = comm.should_bypass_caches(members, members * longest);
        let mut check = LengthCheck::new(joined);
        for number in 0.. {
            let is_last = (number + 1) * each >= longest;
            for peer in exchange.peers() {
                let (into, cell) = (receive.get(peer), exchange.cell(peer));
                let arriving = piece(number, each, check.kept(peer, header_of(cell), &into));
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
        send.inspect(|send| check.copy(&send.get(me), &receive.get(me)));
        check.outcome()
    }
}
