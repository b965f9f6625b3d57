//! The sizes of a clique's shared memory, and where its fixed parts lie. The rest is in `extents.rs`.
//!
//! Like things lie together, so that a rank that talks to everyone touches few pages and page tables.

use rankwire_settings::Settings;
use rankwire_sys::memory::{PAGE_ALIGNMENT, Shareable};
use rankwire_sys::sync::{AtomicU32, Padded};
use rankwire_tuning::Tuning;

use super::batons::BATONS;
use super::extents::Extents;
use super::queue::{Cell, Queue};
use crate::LANES;

/// The cells that a rank owns in each lane, besides one for each peer.
pub const SPARE_CELLS: usize = 512;

/// How others reach one rank in one lane.
#[repr(C)]
pub struct Mailbox {
    pub inbox: Queue,
    /// The rank's own cells, on their way back.
    pub returned: Queue,
    pub rings_taken: Padded<AtomicU32>,
}

// SAFETY: made of shareable parts.
unsafe impl Shareable for Mailbox {}

/// The fixed part has the directory of extents, and then each lane's regions. All are arrays by rank.
pub struct Layout {
    pub ranks: usize,
    /// The longest payload of a frame, and the size of a block and of a baton.
    pub largest_frame: usize,
    pub cells_per_rank: usize,
    pub blocks_per_rank: usize,
    pub rings_per_rank: usize,
    pub ring_bytes: usize,
    pub directory_len: usize,
    /// These three are offsets within a lane.
    pub mailboxes: usize,
    pub cells: usize,
    pub batons: usize,
    pub lane_len: usize,
}

impl Layout {
    pub fn new(ranks: usize, tuning: &Tuning, settings: &Settings) -> Layout {
        let ring_bytes = settings.shm_ring_size.unwrap_or(tuning.shm.ring_size).next_power_of_two();
        let largest_frame =
            1 << tuning.shm.frame.min(ring_bytes / 4).min(settings.shm_queue_size / 4).ilog2();
        let blocks_per_rank = (settings.shm_queue_size / largest_frame).min(SPARE_CELLS);
        let cells_per_rank = SPARE_CELLS + ranks;
        let rings_per_rank = settings.shm_rings.min(ranks).min(tuning.shm.rings);
        let mut len = 0;
        let mut region = |per_rank: usize| {
            let start = len;
            len += (ranks * per_rank).next_multiple_of(PAGE_ALIGNMENT);
            start
        };
        Layout {
            ranks,
            largest_frame,
            cells_per_rank,
            blocks_per_rank,
            rings_per_rank,
            ring_bytes,
            directory_len: (ranks * size_of::<Extents>()).next_multiple_of(PAGE_ALIGNMENT),
            mailboxes: region(size_of::<Mailbox>()),
            cells: region(cells_per_rank * size_of::<Cell>()),
            batons: region(BATONS * largest_frame),
            lane_len: len,
        }
    }

    /// Where that lane starts.
    pub fn lane(&self, lane: usize) -> usize {
        self.directory_len + lane * self.lane_len
    }

    pub fn len(&self) -> usize {
        self.lane(LANES)
    }
}
