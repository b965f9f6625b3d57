//! The memory of `MPI_Alloc_mem`.
//!
//! It starts as private memory of the heap. A block of a page or more has its pages to itself, so the first window over
//! it can move them into memory that its ranks share.

use std::alloc::{self, Layout};
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::ptr;
use std::sync::{Mutex, MutexGuard};

use rankwire_engine::Engine;
use rankwire_sys::mutex::lock;
use rankwire_sys::pages::{move_into_file, page_size, take_out_of_file};
use rankwire_tuning::fixed::window::{LEAST_SPARE, SPARE_BLOCKS, SPARE_BYTES};

use super::span::Span;
use crate::{Result, error};

struct Block {
    layout: Layout,
    /// Peers may be writing to it for another window, or have it mapped.
    is_exposed: bool,
    shared: Option<Range<usize>>,
}

struct Heap {
    /// By address.
    blocks: BTreeMap<usize, Block>,
    /// Long blocks that have been freed, the oldest first. `free` would give them to the kernel, and the next block would
    /// pay for its pages again.
    spares: VecDeque<(usize, Layout)>,
}

static HEAP: Mutex<Heap> = Mutex::new(Heap { blocks: BTreeMap::new(), spares: VecDeque::new() });

fn heap() -> MutexGuard<'static, Heap> {
    lock(&HEAP)
}

fn pages_at(addresses: &Range<usize>) -> *mut [u8] {
    ptr::slice_from_raw_parts_mut(ptr::with_exposed_provenance_mut(addresses.start), addresses.len())
}

impl Heap {
    fn keep_spares_within(&mut self, blocks: usize) {
        while (self.spares.len() > blocks
            || self.spares.iter().map(|(_, it)| it.size()).sum::<usize>() > SPARE_BYTES)
            && let Some((address, layout)) = self.spares.pop_front()
        {
            // SAFETY: it was allocated with this layout, and the program has freed it.
            unsafe { alloc::dealloc(ptr::with_exposed_provenance_mut(address), layout) }
        }
    }

    /// The block that the span starts in.
    fn block_of(&mut self, span: Span) -> Option<(Range<usize>, &mut Block)> {
        let (&start, block) = self.blocks.range_mut(..=span.address()).next_back()?;
        Some((start..start + block.layout.size(), block)).filter(|(all, _)| all.contains(&span.address()))
    }
}

/// Returns the address.
pub fn allocate(size: usize, alignment: usize) -> Result<usize> {
    let (mut heap, refusal) = (heap(), || error!(NoMem, "cannot allocate {size} bytes"));
    let layout = match size {
        _ if size < page_size() => Layout::from_size_align(size.max(1), alignment),
        _ => Layout::from_size_align(size.next_multiple_of(page_size()), alignment.max(page_size())),
    };
    let layout = layout.map_err(|_| refusal())?;
    let suits = |(_, spare): &(usize, Layout)| {
        spare.align() >= layout.align() && (layout.size()..=layout.size() + size / 4).contains(&spare.size())
    };
    let spare = heap.spares.iter().rposition(suits).and_then(|place| heap.spares.remove(place));
    // SAFETY: the layout is not empty.
    let (address, layout) =
        spare.unwrap_or_else(|| (unsafe { alloc::alloc(layout) }.expose_provenance(), layout));
    if address == 0 {
        return Err(refusal());
    }
    heap.blocks.insert(address, Block { layout, is_exposed: false, shared: None });
    Ok(address)
}

pub fn free(address: usize) -> Result {
    let mut heap = heap();
    let unknown = || error!(Base, "base is {address:#x}, which has been freed or is not from MPI_Alloc_mem");
    let Block { layout, shared, .. } = heap.blocks.remove(&address).ok_or_else(unknown)?;
    // SAFETY: they are whole pages of a block that the program has freed.
    let is_private = shared.is_none_or(|pages| unsafe { take_out_of_file(pages_at(&pages)) }.is_ok());
    if is_private && (LEAST_SPARE..=SPARE_BYTES).contains(&layout.size()) {
        heap.spares.push_back((address, layout));
        heap.keep_spares_within(SPARE_BLOCKS);
    } else if is_private {
        // SAFETY: it was allocated with this layout, and has not been freed since.
        unsafe { alloc::dealloc(ptr::with_exposed_provenance_mut(address), layout) }
    }
    Ok(())
}

pub(super) fn free_spares() {
    heap().keep_spares_within(0);
}

/// The whole pages around a span of a block, which no window has had before.
pub(super) struct Pages(Range<usize>);

/// Notes that a window has the span. Returns its pages if they can be shared.
pub(super) fn expose(span: Span) -> Option<Pages> {
    let mut heap = heap();
    let (all, block) = heap.block_of(span).filter(|_| span.len() > 0 && span.is_on_host())?;
    let start = span.address() - span.address() % page_size();
    let end = span.address().checked_add(span.len())?.checked_next_multiple_of(page_size())?;
    let is_first = !std::mem::replace(&mut block.is_exposed, true);
    (is_first && all.start <= start && end <= all.end).then_some(Pages(start..end))
}

impl Pages {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Moves them into a file at that offset, which `alias` maps. It fails if anything else could write to them meanwhile.
    pub fn share(&self, engine: &Engine, (file, offset): (BorrowedFd, usize), alias: Span) -> Result {
        assert!(alias.len() == self.len());
        let mut heap = heap();
        let (_, block) = (heap.blocks.range_mut(..=self.0.start).next_back())
            .filter(|(start, block)| self.0.end <= *start + block.layout.size())
            .ok_or_else(|| error!(Base, "the window's memory has been freed"))?;
        let alias = ptr::with_exposed_provenance_mut(alias.address());
        let moved = engine.while_nothing_moves(|| {
            block.shared = Some(self.0.clone());
            // SAFETY: the pages are the block's own, and no other thread and no peer is at work in this process.
            unsafe { move_into_file(pages_at(&self.0), file, offset, alias) }
        });
        let moved = moved.ok_or_else(|| error!(RmaShared, "the window's memory may be in use"))?;
        moved.map_err(|cause| error!(NoMem, "cannot share the window's memory: {cause}"))
    }
}
