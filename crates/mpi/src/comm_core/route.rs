//! The contexts and the lane of a communicator.
//!
//! Every process numbers its proposals on from a random 60-bit start, and the members of a new
//! communicator take the greatest. So there is no pool of contexts to run out of or to lock.

use std::hash::{DefaultHasher, Hash, Hasher};

use rankwire_engine::LANES;

/// Set if a member may use threads. Being the top bit, it wins.
const THREADED: u64 = 1 << 63;
/// Set if the members have not agreed on it by proposals.
const DERIVED: u64 = 1 << 62;
/// The low bits of a context tell the kinds of traffic apart.
const TRAFFIC_BITS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Route(pub u64);

#[derive(Clone, Copy)]
pub enum Traffic {
    PointToPoint,
    /// Between the leaders who build an inter-communicator.
    Leaders,
    Collective,
    /// Persistent collectives may start in any order, so they are numbered apart.
    Persistent,
    /// The messages that tell a clique's members which collective flags are theirs.
    Flags,
    /// The headers by which partitioned sends and receives match.
    Partitioned = 5,
}

impl Route {
    pub const WORLD: Route = Route(0);
    /// Added to a context for the steps that stay within one side of an inter-communicator.
    pub const LOCAL_SIDE: u64 = 4;

    pub fn numbered(number: u64, threaded: bool) -> Route {
        Route(number << TRAFFIC_BITS & !(THREADED | DERIVED) | if threaded { THREADED } else { 0 })
    }

    /// A route that processes can agree on without talking, from something that they all know.
    pub fn derived(from: impl Hash) -> Route {
        let mut hasher = DefaultHasher::new();
        from.hash(&mut hasher);
        Route(Route::numbered(hasher.finish(), false).0 | DERIVED)
    }

    pub fn is_numbered(self) -> bool {
        self != Route::WORLD && self.0 & DERIVED == 0
    }

    /// A program without threads stays in one lane, and so has one set of rings to fill and poll.
    pub fn lane(self) -> usize {
        if self.0 & THREADED == 0 { 0 } else { (self.0 >> TRAFFIC_BITS) as usize % LANES }
    }

    pub fn of(context: u64) -> Route {
        Route(context >> TRAFFIC_BITS << TRAFFIC_BITS)
    }

    pub fn contexts(self) -> impl Iterator<Item = u64> {
        (0..1 << TRAFFIC_BITS).map(move |traffic| self.0 + traffic)
    }

    /// Both contexts of a collective.
    pub fn sides(context: u64) -> impl Iterator<Item = u64> {
        [context & !Route::LOCAL_SIDE, context | Route::LOCAL_SIDE].into_iter()
    }

    pub fn carries(context: u64, traffic: Traffic) -> bool {
        Route::of(context).context(traffic) == context
    }

    pub fn is_collective(context: u64) -> bool {
        let traffic = [Traffic::Collective, Traffic::Persistent];
        traffic.iter().any(|&it| Route::of(context).context(it) == context & !Route::LOCAL_SIDE)
    }

    #[inline(always)]
    pub fn context(self, traffic: Traffic) -> u64 {
        self.0 + traffic as u64
    }
}
