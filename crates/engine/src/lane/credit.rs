//! Which protocol a message takes, and the credits that cap a receiver's unexpected payload.

use rankwire_settings::Settings;
use rankwire_transport::shm::Segment;
use rankwire_transport::{LANES, Peer};

use super::Books;
use crate::frame::{Frame, LONGEST_EAGER};

/// Pinning pages makes the kernel's one copy dearer than two through a warm ring. With more ranks than this,
/// the ring has gone cold by its reader's turn.
const STREAMING_RANKS_PER_CORE: u32 = 4;
/// A shorter message streams even then, for it is in the ring after one turn.
const LONGEST_STREAMED: usize = 192 << 10;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The longest message that goes in one frame.
    pub short: usize,
    /// The longest message that goes without waiting for its receive.
    pub eager: usize,
    /// The credit that each peer has with each other in each lane, in bytes.
    pub window: usize,
    /// Credit goes back once more than this is owed.
    pub due: usize,
    /// What even an empty message costs, which caps their number.
    least_cost: usize,
    /// The user's, for [`Limits::prefers_direct_copy`].
    direct_threshold: Option<usize>,
    pub ranks_per_core: u32,
}

impl Limits {
    /// Limits for a link that gets that `share` of the memory cap.
    fn with_share(settings: &Settings, share: usize) -> Limits {
        let least_cost = (share / settings.credits.max(1)).max(1);
        // What the division leaves over would let in more messages than there are credits.
        let window = if settings.strict { 0 } else { share.min(least_cost * settings.credits) };
        Limits {
            short: settings.short_limit,
            eager: 0,
            window,
            due: window / 4,
            least_cost,
            direct_threshold: None,
            ranks_per_core: 1,
        }
    }

    /// Where the job has other cliques, they get half of the memory cap.
    pub fn within_clique(
        settings: &Settings,
        segment: &Segment,
        largest_frame: usize,
        is_whole_job: bool,
    ) -> Limits {
        let mut eager = settings.shm_eager_limit.unwrap_or(settings.eager_limit).min(LONGEST_EAGER);
        let threshold = settings.shm_direct_threshold.filter(|_| settings.shm_direct);
        eager = eager.min(threshold.unwrap_or(usize::MAX));
        let cap = if is_whole_job { settings.memory_cap } else { settings.memory_cap / 2 };
        Limits {
            short: settings.shm_short_limit.unwrap_or(settings.short_limit).min(eager).min(largest_frame),
            eager,
            direct_threshold: threshold,
            ranks_per_core: segment.ranks_per_core() as u32,
            ..Limits::with_share(settings, cap / LANES / segment.ranks())
        }
    }

    pub fn between_cliques(settings: &Settings, ranks: usize) -> Limits {
        Limits::with_share(settings, settings.memory_cap / 2 / ranks)
    }

    /// Both ends of a link must count credit alike, and two jobs share no settings. So these terms are fixed.
    pub fn between_jobs(settings: &Settings) -> Limits {
        Limits { window: 4 << 20, due: 1 << 20, least_cost: 64, ..Limits::with_share(settings, 0) }
    }

    /// Whether a contiguous message is copied directly at once. The kernel's copy cannot bypass the caches.
    pub fn prefers_direct_copy(&self, len: usize, bypasses_caches: bool) -> bool {
        let is_packed = self.ranks_per_core > STREAMING_RANKS_PER_CORE;
        self.direct_threshold
            .map_or(is_packed && len > LONGEST_STREAMED && !bypasses_caches, |threshold| len > threshold)
    }

    #[inline(always)]
    pub fn cost(&self, len: usize) -> usize {
        len.max(self.least_cost)
    }
}

impl Books {
    /// Notes that an eager message from `peer` no longer takes up our memory.
    #[inline(always)]
    pub(super) fn release_credit(&mut self, peer: Peer, len: usize) {
        self.owe(peer, |limits| limits.cost(len));
    }

    #[inline(always)]
    pub(super) fn owe(&mut self, peer: Peer, cost: impl FnOnce(&Limits) -> usize) {
        let (link, limits) = self.links.get(peer);
        link.owed += cost(limits);
        if link.owed > limits.due {
            self.return_credit(peer);
        }
    }

    #[cold]
    fn return_credit(&mut self, peer: Peer) {
        let bytes = std::mem::take(&mut self.links.to(peer).owed);
        self.queue_control(peer, Frame::Credit { bytes }, [0; 3]);
    }
}
