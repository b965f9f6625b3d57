//! One lane's use of the shared queues: lending our cells out, and reading those of others.

use rankwire_sys::memory::View;
use rankwire_sys::sync::Ordering;

use super::layout::{CELLS, Mailbox};
use super::queue::{Cell, INLINE};
use super::ring::{LINE, Line, bytes_in};
use super::segment::Segment;
use crate::{Header, Peer};

/// What a cell of ours holds while it is away.
#[derive(Clone, Copy)]
struct Loan {
    borrower: Peer,
    block: Option<u16>,
}

/// What one peer has borrowed. A peer that computes for an hour may sit on a quarter of each kind.
#[derive(Clone, Copy, Default)]
struct Debt {
    cells: u16,
    blocks: u16,
}

pub struct Cells {
    me: Peer,
    mailboxes: View<[Mailbox]>,
    cells: View<[Cell]>,
    blocks: View<[Line]>,
    block_bytes: usize,
    blocks_per_rank: usize,
    rings_per_rank: usize,
    /// Stacks, so that warm cells are used again and the others are never touched.
    free_cells: Vec<u16>,
    free_blocks: Vec<u16>,
    loans: Vec<Loan>,
    debts: Vec<Debt>,
    scratch: Vec<u32>,
}

impl Cells {
    pub fn new(segment: &Segment, lane: usize) -> Cells {
        let layout = &segment.layout;
        Cells {
            me: segment.me,
            mailboxes: segment.in_lane(layout.mailboxes, lane, 1),
            cells: segment.in_lane(layout.cells, lane, CELLS),
            blocks: segment.in_lane(
                layout.blocks,
                lane,
                layout.blocks_per_rank * layout.largest_frame / LINE,
            ),
            block_bytes: layout.largest_frame,
            blocks_per_rank: layout.blocks_per_rank,
            rings_per_rank: layout.rings_per_rank,
            free_cells: (0..CELLS as u16).rev().collect(),
            free_blocks: (0..layout.blocks_per_rank as u16).rev().collect(),
            loans: vec![Loan { borrower: 0, block: None }; CELLS],
            debts: vec![Debt::default(); layout.ranks],
            scratch: Vec::new(),
        }
    }

    /// Whether [`Cells::send`] can take a payload of that length now.
    pub fn has_room(&mut self, peer: Peer, len: usize) -> bool {
        self.reclaim();
        let debt = self.debts[peer as usize];
        let has_block = !self.free_blocks.is_empty() && usize::from(debt.blocks) < self.blocks_per_rank / 4;
        !self.free_cells.is_empty() && usize::from(debt.cells) < CELLS / 4 && (len <= INLINE || has_block)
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
        assert!(len <= self.block_bytes);
        let own = self.free_cells.pop().expect("has_room was asked");
        let block = (len > INLINE).then(|| self.free_blocks.pop().expect("has_room was asked"));
        self.loans[usize::from(own)] = Loan { borrower: peer, block };
        self.debts[peer as usize].cells += 1;
        self.debts[peer as usize].blocks += u16::from(block.is_some());
        let index = self.me as usize * CELLS + usize::from(own);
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
            let sender = index / CELLS as u32;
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
            let own = index as usize % CELLS;
            let Loan { borrower, block } = self.loans[own];
            self.debts[borrower as usize].cells -= 1;
            self.debts[borrower as usize].blocks -= u16::from(block.is_some());
            self.free_cells.push(own as u16);
            self.free_blocks.extend(block);
        }
    }

    fn block(&self, owner: Peer, block: u16, len: usize) -> *mut u8 {
        bytes_in(
            &self.blocks,
            (owner as usize * self.blocks_per_rank + usize::from(block)) * self.block_bytes,
            len,
        )
    }
}
