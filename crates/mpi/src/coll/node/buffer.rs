//! A call's use of the collective buffer.

use rankwire_engine::CollectiveBuffer;

use super::{Node, Outcome, Stop};
use crate::comm::Joined;

impl<'a, const BLOCKING: bool> Node<'a, BLOCKING> {
    /// Brings in the buffer, which takes two rounds the first time. `size` is that of the call's next round.
    pub(super) async fn with_buffer(mut self, size: u64) -> Outcome<Exchange<'a, BLOCKING>> {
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

/// A node with its buffer. Each part is borrowed from it, so none is in use when the next round begins.
pub(super) struct Exchange<'a, const BLOCKING: bool> {
    pub node: Node<'a, BLOCKING>,
    pub buffer: &'a CollectiveBuffer,
}

impl<const BLOCKING: bool> Exchange<'_, BLOCKING> {
    pub fn me(&self) -> usize {
        self.node.me()
    }

    /// The other members, starting with the next so that not all turn to the same one.
    pub fn peers(&self) -> impl Iterator<Item = usize> + use<BLOCKING> {
        (self.me() + 1..self.node.size()).chain(0..self.me())
    }

    /// Our slot, which all can read after the next round.
    pub fn own_slot(&mut self) -> &mut [u8] {
        // SAFETY: the last round is complete, so all have finished reading what the one before has handed over.
        unsafe { &mut *self.buffer.slot(self.me(), self.node.round() + 1) }
    }

    /// What that member has written before the last round.
    pub fn slot(&self, member: usize) -> &[u8] {
        // SAFETY: that round is complete, and the member writes here again only after our next post.
        unsafe { &*self.buffer.slot(member, self.node.round()) }
    }

    /// The cell that holds what the peer has sent us in the last round. The peer gets it back in the next.
    pub fn cell(&mut self, peer: usize) -> &mut [u8] {
        // SAFETY: the last round is complete, and the peer gets the cell only by our next post.
        unsafe { &mut *self.buffer.cell(peer, self.node.round()) }
    }
}

/// The length of the equal pieces, of at most `most` bytes, into which that many bytes are cut.
pub(super) fn piece_len(len: usize, most: usize) -> usize {
    len.div_ceil(len.div_ceil(most).max(1)).next_multiple_of(CollectiveBuffer::ALIGNMENT).clamp(1, most)
}

/// The bytes of the piece with that number, out of `len` in all. It is empty beyond their end.
pub(super) fn piece(number: usize, piece_len: usize, len: usize) -> std::ops::Range<usize> {
    (number * piece_len).min(len)..((number + 1) * piece_len).min(len)
}
