//! The values that are compiled in: they size an array, or sit in a loop where a load would show.
//!
//! No topology changes them.

use std::time::Duration;

use crate::knob::{KIB, MIB};

// Matching and progress.

/// The most posted receives that a message is compared with one by one, before they are hashed.
pub const LONGEST_WALK: usize = 8;
/// With this many receives posted, it pays to look for a run of messages from one peer.
pub const LEAST_RUN: usize = 4;
/// A run serves only one peer, so one poll in so many looks at all. It is prime, lest it fall in step with a program.
pub const RUNS_IN_A_ROW: u32 = 61;
/// Every so many polls of its own lane, a thread polls the other lanes that it can lock for free.
pub const SWEEP: u32 = 16;
/// Far less often it polls those of other threads, which may have left MPI.
pub const FULL_SWEEP: u32 = 1 << 14;

/// A waiting thread spends one part in so many of its time, at most, on looking for peers that have left MPI.
pub const LOOKOUT_SHARE: u32 = 128;
/// A peer that has kept us waiting counts as away until it has made this many polls. One that waits in MPI soon has.
pub const FEW_POLLS: u32 = 64;
/// After a poll of the networks that has found nothing, tests and probes leave them alone for so many times as long.
pub const NETWORK_REST: u32 = 4;
/// A lane serves no active message while this many replies are on their way, which bounds their memory.
pub const MOST_REPLIES: usize = 64;
/// Ready partitions wait for their neighbours until they have this many bytes together.
pub const PARTITIONS_HELD: usize = 16 * KIB;

/// Buffers from this length are always checked for being readable. With a driver, so are most shorter ones.
pub const LEAST_CHECKED: usize = 256 * KIB;
/// Short buffers are no longer checked for being readable once new pages are about this far ahead of known ones.
pub const MOST_PROBES: usize = 256;

/// The rings between two ranks of a clique.
pub mod ring {
    /// Both sides fetch the lines of a payload up to this long ahead of time. A reader would take those of a longer
    /// one away from under the writer.
    pub const MOST_PREFETCHED: usize = 256;
    /// Payloads up to this long use only the start of the data ring. They gain nothing from a large one, and would
    /// pay for the first touch of all its pages.
    pub const SHORT: usize = 512;
    /// The slots whose lines the writer takes back at a time. It divides their number.
    pub const GROUP: u32 = 16;
    /// The groups that it takes back while it waits. More would overfill a core's store queue, and hold up the answer.
    pub const MOST_GROUPS_IN_WAIT: u32 = 4;
    /// The slots of a run that the reader fetches at once: about the misses that a core can have in flight.
    pub const LOOKAHEAD: u32 = 24;
}

/// Copying the data of a datatype.
pub mod copy {
    use super::*;

    /// An array of small items is copied a field at a time, in batches that stay in the first-level cache.
    pub const BATCH_BYTES: usize = 4 * KIB;
    /// With fewer items than this in a batch, a loop per field costs more than it saves.
    pub const SMALLEST_BATCH: usize = 8;
    /// A plan of at most this many runs is dissolved into the sequence around it, where its runs can merge with their
    /// neighbours.
    pub const FEW_RUNS: usize = 8;
    /// Runs of one length are copied without a branch on it. Merging gives that up, so it has to shrink the list by
    /// this factor.
    pub const WORTH_MERGING: usize = 4;
    /// The C library copies what is shorter or longer. For the longer ones, its non-temporal stores win.
    pub const OWN_LOOPS: std::ops::Range<usize> = KIB..16 * MIB;
    /// How much of another core's memory to prefetch before a loop over small items.
    pub const FETCHED_START: usize = 2 * KIB;
    /// The columns of a matrix that are copied together, row by row. At a stride of a power of two, their packed
    /// lines compete for one set of the first-level cache, which has about this many ways.
    pub const TILE_COLUMNS: usize = 8;
    /// A column that takes up no more of the cache than this is still there for its neighbour, and needs no tiles.
    pub const CACHED_COLUMN: usize = 64 * KIB;
    /// A run takes up as much as the power of two that divides its stride, for it has only that share of the cache's
    /// sets. That is at least a line, and at most a page.
    pub const RUN_FOOTPRINT: std::ops::RangeInclusive<usize> = 64..=4 * KIB;
    /// Down a column whose runs are nearer than this, the processor fetches ahead as well as it does along a row.
    pub const LEAST_TILED_STRIDE: usize = 128;
    /// Data with holes passes through a staging area in pieces of this length, which stay in the first-level cache.
    pub const STAGED: usize = 8 * KIB;
    /// The same for the columns of a matrix.
    pub const MOST_STAGED: usize = 64 * KIB;
    /// An iterator over runs lists this many strips for each descent into the plan.
    pub const LISTED_STRIPS: usize = 32;
}

/// The attributes of an object.
pub mod attributes {
    /// The answers that an object remembers at first. It is a power of two.
    pub const FIRST_CACHED: usize = 16;
    /// Once it has more attributes, it remembers this many times as many. That too is a power of two.
    pub const CACHE_GROWTH: usize = 8;
}

/// The array sections of `mpi_f08`.
pub mod sections {
    /// The most shapes whose datatypes are kept for later calls. Any other shape gets one for each call.
    pub const KEPT_TYPES: usize = 256;
    /// The places in that table where a shape may be.
    pub const PLACES_TRIED: usize = 4;
}

/// TCP and Unix sockets.
pub mod socket {
    use super::*;

    /// The system calls to make on one connection before the others have their turn, and before two senders also receive.
    pub const CALLS_PER_TURN: usize = 8;
    /// The connections to accept in one turn. A flood of them must leave time for the established ones.
    pub const CALLERS_PER_TURN: usize = 32;
    /// A socket that epoll reports so many times in a row is read without asking epoll.
    pub const STREAK: u32 = 8;
    /// After so many more reads it leaves the epoll set, which spares its sender the wake-up.
    pub const READS_TO_HIDE: u32 = 64;
    /// While there is such a socket, epoll is asked only in every so many polls.
    pub const POLLS_PER_LOOK: u32 = 8;
    /// Beside a fabric, sockets that only listen are asked in every so many polls. A poll of an adapter is no system call.
    pub const POLLS_PER_CALLER: u32 = 128;
    /// How far to read when it is not known what comes. A long payload is copied twice up to there.
    pub const BLIND_READ: usize = 16 * KIB;
    /// How far to read past a payload that goes straight to its place: the next is likely to be long too.
    pub const READ_PAST: usize = 256;
    /// Bulk data is cut into pieces of this length, between which frames get their turn.
    pub const BULK_PIECE: usize = MIB;
    /// A shorter run is cheaper to copy than to make a part of a gather write.
    pub const LEAST_GATHERED: usize = 2 * KIB;
    /// The most runs in one gather write.
    pub const MOST_GATHERED: usize = 32;
    /// What waits for its acknowledgement is kept in blocks of up to this length.
    pub const BLOCK: usize = 32 * KIB;
    /// So many empty ones are kept for later.
    pub const SPARE_BLOCKS: usize = 64;
    /// Fewer bytes are cheaper to copy or to keep than to ask the kernel whether they have been acknowledged.
    pub const WORTH_ASKING: usize = 16 * KIB;
    /// A poll with nothing else to do copies this much of the payloads that wait for an acknowledgement.
    pub const COPIED_PER_POLL: usize = 128 * KIB;
    /// The buffer that frames are read into.
    pub const STAGING: usize = 128 * KIB;
}

/// libfabric.
pub mod fabric {
    use super::*;

    /// The longest message, with its head. `ofi_rxm` sends this much without a protocol of its own.
    pub const SHORT_MESSAGE: usize = 16 * KIB;
    /// The same on a provider that is a TCP stream. Two still fit the cache until they are unpacked.
    pub const LONG_MESSAGE: usize = 132 * KIB;
    /// The most receive descriptors for those.
    pub const MOST_LONG_RECEIVES: usize = 32;
    /// The other receive descriptors that such a provider gets at first.
    pub const FIRST_RECEIVES: usize = 4;
    /// A shorter run is cheaper to copy than to send from where it lies.
    pub const LEAST_TAIL: usize = 4 * KIB;
    /// Frames share a message only up to this length, which TCP sends as one packet. Beyond it, their copy costs more than
    /// the call that it saves.
    pub const LONGEST_SHARED: usize = 63 * KIB;
    /// The most frames that wait to share a message. More save next to nothing, and keep the receiver idle.
    pub const MOST_HELD: usize = 128;
    /// The longest RDMA read or write. It and the next bound how long a frame waits behind those.
    pub const LONGEST_CHUNK: usize = MIB;
    pub const MOST_BYTES_IN_FLIGHT: usize = 4 * MIB;
    /// The completions to handle in one poll, so that a flood does not keep the engine from its other work.
    pub const EVENTS_IN_A_POLL: usize = 64;
    /// The completions to read in one call.
    pub const BATCH: usize = 32;
    /// The polls between two looks at the clock, which costs a tenth of an idle poll.
    pub const BLIND_POLLS: u32 = 7;
    /// How long to sleep where no descriptor would wake us: some providers have none, and none signals a retry.
    pub const NAP: Duration = Duration::from_millis(1);
    /// How long a rank that leaves goes on polling a provider that completes sends before it has sent them.
    pub const LINGER: Duration = Duration::from_millis(100);
}

/// Files. Hints choose the size and number of the collective buffers.
pub mod file {
    use super::*;

    /// The default of `cb_buffer_size`. A larger one leaves the cache between the exchange and the system call.
    pub const DEFAULT_WINDOW: usize = MIB;
    /// It grows to a whole stripe or block, up to this.
    pub const LARGEST_DEFAULT_WINDOW: usize = 16 * MIB;
    /// The default of `cb_nodes`, unless there are more hosts. A rank has data under way to each aggregator, so this bounds its memory too.
    pub const DEFAULT_AGGREGATORS: usize = 32;
    /// File domains start at multiples of this, so that aggregators share no page.
    pub const ALIGNMENT: usize = 64 * KIB;
    /// Reading a hole up to this long costs less than another system call.
    pub const SIEVED_HOLE: usize = 4 * KIB;
    /// Reading a hole up to this long costs less than picking another run out of a mapping.
    pub const SIEVED_HOLE_IF_MAPPED: usize = 256;
    /// The most bytes that are read in order to pick runs out of them.
    pub const SIEVE_BYTES: u64 = 128 << 10;
    /// The address space that an open file may take. Its pages count as the process's own while they are mapped.
    pub const MAPPED_BYTES: usize = 64 * MIB;
    /// Runs that are further apart do not go through a mapping, whose faults bring in the pages around them too.
    pub const MAPPED_HOLE: usize = 16 * KIB;
    /// Fewer runs cost less with a system call each.
    pub const FEWEST_MAPPED_RUNS: usize = 8;
    /// Shorter runs cost less in an exchange with aggregators than in the kernel's copy to a mapping.
    pub const SHORTEST_LONE_RUN: usize = 192;
    /// A collective call uses aggregators if holes are more than so many times as long as runs, since each rank
    /// would touch too many pages.
    pub const SPARSEST_LONE_VIEW: usize = 16;
    /// A nonblocking transfer of fewer bytes is done in the call, in little more time than it takes to wake a thread.
    pub const BACKGROUND_BYTES: usize = 128 * KIB;
    /// A run of this length is worth a call of its own, which saves copying it.
    pub const LONG_RUN: usize = 16 * KIB;
    /// The most bytes that an independent access copies at a time. They stay in the cache.
    pub const COPY_BYTES: usize = 256 * KIB;
    /// The bytes that are converted to another representation at a time, unless one item has more.
    pub const PIECE_BYTES: usize = 4 * MIB;
    /// The bytes that preallocation writes in one call.
    pub const FILLED_AT_ONCE: usize = 4 * MIB;
}

/// Windows.
pub mod window {
    use super::*;

    /// The most sends and receives that an origin has open with one target. A call that would start more waits.
    pub const MOST_TRANSFERS: usize = 64;
    /// The bytes of commands, or of their results, at which a batch leaves. One of this length is served where it lies
    /// in a ring.
    pub const BATCH: usize = 16 * KIB;
    /// The batches and replies whose memory a window keeps for later ones.
    pub const SPARE_BATCHES: usize = 4;
    /// A contiguous transfer of this length is not copied into a batch, but goes in messages of its own.
    pub const LEAST_APART: usize = 4 * KIB;
    /// So many shorter ones between two flushes are direct copies if their target is away. More are cheaper in a batch.
    pub const SHORT_DIRECT_COPIES: usize = 32;
    /// The longest part of an allocated window whose memory is kept for the next one.
    pub const LONGEST_KEPT: usize = 4 * MIB;
    /// An accumulate combines runs of this length where they lie, and packs shorter ones first.
    pub const LEAST_IN_PLACE: usize = 128;
    /// The freed blocks of `MPI_Alloc_mem` that are kept for reuse: the shortest, their number, and their bytes in all.
    pub const LEAST_SPARE: usize = 128 * KIB;
    pub const SPARE_BLOCKS: usize = 8;
    pub const SPARE_BYTES: usize = 64 * MIB;
    /// One in so many of the calls that programs spin on makes progress: every microsecond or two.
    pub const SPINS_PER_PROGRESS: u32 = 128;
}

/// Correctly rounded sums of doubles.
pub mod exact_sum {
    use super::*;

    /// From this many bytes on, the bins save more time than it takes to clear them and to add them up.
    pub const LEAST_BINNED: usize = 8 * KIB;
    /// The tables of bins. With fewer, doubles of one exponent wait for each other. More would leave the first-level cache.
    pub const TABLES: usize = 2;
    /// The bytes that are added at a time, and packed if they have gaps or are on a device.
    pub const PIECE: usize = 128 * KIB;
    /// How far ahead of the additions their doubles are prefetched.
    pub const READ_AHEAD: usize = 2 * KIB;
}
