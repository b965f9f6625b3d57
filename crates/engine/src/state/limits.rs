//! Which protocol a message takes, and what it costs in credit.

use rankwire_settings::Settings;
use rankwire_transport::LANES;
use rankwire_tuning::Tuning;

use crate::counters::Protocol;
use crate::frame::LONGEST_EAGER;

/// The memory that an unexpected message takes besides its payload: its record, and an entry in each index.
pub const OVERHEAD: usize = 384;
/// A cost that no credit covers.
const PRICELESS: usize = usize::MAX / 4;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The longest message that goes in one frame.
    pub short: usize,
    /// The longest message that goes without waiting for its receive.
    pub eager: usize,
    /// The credit that each peer has with each other in each lane before any loan, in bytes.
    pub window: usize,
    /// The most eager messages to hold from one peer.
    pub credits: usize,
    /// What even an empty eager message costs, which caps their number within the window.
    least_cost: usize,
    /// The most credit that a peer could ever get.
    most_cost: usize,
    /// See `Messages::loan_kept`.
    pub loan_kept: usize,
}

impl Limits {
    /// Limits for one of that many links, which share half of the memory cap.
    fn among(settings: &Settings, tuning: &Tuning, links: usize) -> Limits {
        let half = settings.memory_cap.min(PRICELESS) / 2;
        let (share, credits) = (half / links, if settings.strict { 0 } else { settings.credits });
        let least_cost = share.checked_div(credits).map_or(PRICELESS, |cost| cost.max(OVERHEAD));
        // What the division leaves over would let in more messages than there are credits.
        let window = share.min(least_cost.saturating_mul(credits.max(1)));
        Limits {
            short: settings.short_limit,
            eager: 0,
            window,
            credits,
            least_cost,
            most_cost: (window + half).min(PRICELESS - 1),
            loan_kept: tuning.message.loan_kept,
        }
    }

    /// `ranks` is the size of the job.
    pub fn within_clique(settings: &Settings, tuning: &Tuning, largest_frame: usize, ranks: usize) -> Limits {
        let mut eager = settings.shm_eager_limit.unwrap_or(settings.eager_limit).min(LONGEST_EAGER);
        let threshold = settings.shm_direct_threshold.filter(|_| settings.shm_direct);
        eager = eager.min(threshold.unwrap_or(usize::MAX));
        Limits {
            short: settings.shm_short_limit.unwrap_or(settings.short_limit).min(eager).min(largest_frame),
            eager,
            ..Limits::among(settings, tuning, LANES * ranks)
        }
    }

    /// Such a pair has a link in the first lane only.
    pub fn between_cliques(settings: &Settings, tuning: &Tuning, ranks: usize) -> Limits {
        Limits::among(settings, tuning, ranks)
    }

    /// Both ends of a link must count credit alike, and two jobs share no settings. So these terms are fixed.
    pub fn between_jobs(settings: &Settings, tuning: &Tuning) -> Limits {
        Limits {
            window: 4 << 20,
            least_cost: OVERHEAD,
            most_cost: 32 << 20,
            ..Limits::among(settings, tuning, 1)
        }
    }

    /// The credit that an eager message of that length costs.
    #[inline(always)]
    pub fn cost(&self, len: usize) -> usize {
        len.wrapping_add(OVERHEAD).max(self.least_cost)
    }

    /// What an eager message of that length is counted as.
    #[inline(always)]
    pub fn eager_protocol(&self, len: usize) -> Protocol {
        if len <= self.short { Protocol::Short } else { Protocol::Eager }
    }

    #[inline(always)]
    pub fn fare(&self, len: usize, synchronous: bool) -> Fare {
        let is_eager = !synchronous && len <= self.eager && self.cost(len) <= self.most_cost;
        Fare { is_eager, cost: if is_eager { self.cost(len) } else { OVERHEAD } }
    }
}

/// How a message goes, and the credit that this takes.
#[derive(Clone, Copy)]
pub struct Fare {
    pub is_eager: bool,
    pub cost: usize,
}
