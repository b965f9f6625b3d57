//! One lane's use of the shared queues: lending our cells out, and reading those of others.

use std::cell::OnceCell;
use std::sync::Arc;

use rankwire_sys::memory::{Mapping, View};
use rankwire_sys::sync::Ordering;

use super::extents::{Extent, or_die};
use super::layout::{Layout, Mailbox, SPARE_CELLS};
use super::lines::{LINE, Line, bytes_in};
use super::queue::{Cell, INLINE};
use super::segment::Segment;
use crate::{Header, Peer};

/// What a cell of ours holds while it is away.
#[derive(Clone, Copy)]
struct Loan {
    borrower: Peer,
    block: Option<u16>,
}

/// Lends out cells, or blocks, so that peers which have stopped reading cannot hold them all.
struct Pool {
    /// A stack, so that warm items are used again and the others are never touched.
    free: Vec<u16>,
    debts: Vec<u16>,
    /// The most that one peer may hold.
    share: usize,
    /// The last so many go only to peers that hold none.
    reserve: usize,
}

impl Pool {
    fn new(items: usize, reserve: usize, share: usize, peers: usize) -> Pool {
        Pool { free: (0..items as u16).rev().collect(), debts: vec![0; peers], share, reserve }
    }

    fn can_lend(&self, peer: Peer) -> bool {
        match usize::from(self.debts[peer as usize]) {
            0 => !self.free.is_empty(),
            debt => debt < self.share && self.free.len() > self.reserve,
        }
    }

    fn lend(&mut self, peer: Peer) -> u16 {
        self.debts[peer as usize] += 1;
        self.free.pop().expect("has_room was asked")
    }

    fn take_back(&mut self, peer: Peer, item: u16) {
        self.debts[peer as usize] -= 1;
        self.free.push(item);
    }
}

pub struct Cells {
    me: Peer,
    mailboxes: View<[Mailbox]>,
    cells: View<[Cell]>,
    /// Each rank's are mapped when we first use one.
    blocks: Vec<OnceCell<View<[Line]>>>,
    block_bytes: usize,
    cells_per_rank: usize,
    blocks_per_rank: usize,
    rings_per_rank: usize,
    own_cells: Pool,
    own_blocks: Pool,
    loans: Vec<Option<Loan>>,
    scratch: Vec<u32>,
    segment: Arc<Segment>,
    lane: usize,
}

impl Cells {
    pub fn new(segment: &Arc<Segment>, lane: usize, memory: &Arc<Mapping>) -> Cells {
        let layout @ &Layout { ranks, cells_per_rank, blocks_per_rank, .. } = &segment.layout;
        Cells {
            me: segment.me,
            mailboxes: memory.slice(layout.mailboxes, ranks),
            cells: memory.slice(layout.cells, ranks * cells_per_rank),
            blocks: vec![OnceCell::new(); ranks],
            block_bytes: layout.largest_frame,
            cells_per_rank,
            blocks_per_rank,
            rings_per_rank: layout.rings_per_rank,
            own_cells: Pool::new(cells_per_rank, ranks, SPARE_CELLS / 4, ranks),
            own_blocks: Pool::new(
                blocks_per_rank,
                ranks.min(blocks_per_rank / 2),
                blocks_per_rank / 4,
                ranks,
            ),
            loans: vec![None; cells_per_rank],
            scratch: Vec::new(),
            segment: segment.clone(),
            lane,
        }
    }

    /// Whether [`Cells::send`] can take a payload of that length now.
    pub fn has_room(&mut self, peer: Peer, len: usize) -> bool {
        self.reclaim();
        self.own_cells.can_lend(peer) && (len <= INLINE || self.own_blocks.can_lend(peer))
    }

    /// Takes one of the peer's rings for good, if it has any left.
    pub fn claim_ring(&self, peer: Peer) -> Option<usize> {
        let number = self.mailboxes[peer as usize].rings_taken.fetch_add(1, Ordering::Relaxed) as usize;
        (number < self.rings_per_rank).then_some(number)
    }

    /// Queues a frame, after [`Cells::has_room`]. With `ring`, it is our last to come this way.
    pub fn send(
        &mut self,
        peer: Peer,
        header: Header,
        len: usize,
        ring: Option<usize>,
        fill: impl FnOnce(&mut [u8]),
    ) {
        assert!(len <= self.block_bytes, "the frame is too long");
        let own = self.own_cells.lend(peer);
        let block = (len > INLINE).then(|| self.own_blocks.lend(peer));
        self.loans[usize::from(own)] = Some(Loan { borrower: peer, block });
        let index = self.me as usize * self.cells_per_rank + usize::from(own);
        self.cells[index].body.with_mut(|body| {
            // SAFETY: a free cell is in no queue, so nobody else looks at it.
            let body = unsafe { &mut *body };
            fill(match block {
                None => &mut body.inline[..len],
                // SAFETY: nor does anybody look at a free block.
                Some(block) => unsafe {
                    std::slice::from_raw_parts_mut(self.block(self.me, block, len), len)
                },
            });
            (body.header, body.len, body.block) = (header, len as u32, block.unwrap_or(0));
            body.ring = ring.map_or(0, |number| number as u16 + 1);
        });
        self.mailboxes[peer as usize].inbox.push(&self.cells, index as u32);
    }

    #[inline(always)]
    pub fn has_arrivals(&self) -> bool {
        !self.mailboxes[self.me as usize].inbox.is_empty()
    }

    /// Shows every queued frame to `take`, oldest first, and returns its cell. `then` gets the
    /// sender and the ring that it moves to, if any.
    pub fn receive(
        &mut self,
        mut take: impl FnMut(Peer, Header, &[u8]),
        mut then: impl FnMut(Peer, Option<usize>),
    ) {
        self.mailboxes[self.me as usize].inbox.take_all(&self.cells, &mut self.scratch);
        while let Some(index) = self.scratch.pop() {
            let sender = index / self.cells_per_rank as u32;
            let ring = self.cells[index as usize].body.with(|body| {
                // SAFETY: the queue passed the cell to us, and its owner waits to get it back.
                let body = unsafe { &*body };
                let len = body.len as usize;
                // SAFETY: the same holds for the block that the cell names.
                let in_block =
                    || unsafe { std::slice::from_raw_parts(self.block(sender, body.block, len), len) };
                take(sender, body.header, body.inline.get(..len).unwrap_or_else(in_block));
                usize::from(body.ring).checked_sub(1)
            });
            self.mailboxes[sender as usize].returned.push(&self.cells, index);
            then(sender, ring);
        }
    }

    fn reclaim(&mut self) {
        let returned = &self.mailboxes[self.me as usize].returned;
        if returned.is_empty() {
            return;
        }
        returned.take_all(&self.cells, &mut self.scratch);
        while let Some(index) = self.scratch.pop() {
            self.end_loan(index as usize - self.me as usize * self.cells_per_rank);
        }
    }

    fn end_loan(&mut self, own: usize) {
        let Loan { borrower, block } = self.loans[own].take().expect("the cell is away");
        self.own_cells.take_back(borrower, own as u16);
        if let Some(block) = block {
            self.own_blocks.take_back(borrower, block);
        }
    }

    /// Takes back the cells that a dead peer will never return.
    pub fn write_off(&mut self, peer: Peer) {
        self.reclaim();
        for own in 0..self.loans.len() {
            if self.loans[own].is_some_and(|loan| loan.borrower == peer) {
                self.end_loan(own);
            }
        }
    }

    fn block(&self, owner: Peer, block: u16, len: usize) -> *mut u8 {
        let blocks = self.blocks[owner as usize].get_or_init(|| self.map_blocks(owner));
        bytes_in(blocks, usize::from(block) * self.block_bytes, len)
    }

    #[cold]
    fn map_blocks(&self, owner: Peer) -> View<[Line]> {
        let (segment, blocks) = (&self.segment, Extent::Blocks { lane: self.lane });
        let extent = if owner == self.me {
            or_die(segment.provide(owner, blocks))
        } else {
            segment.open(owner, blocks)
        };
        extent.slice(0, self.blocks_per_rank * self.block_bytes / LINE)
    }
}
