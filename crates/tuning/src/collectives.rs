//! The values that steer collectives.

mod case;
mod table;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

pub use case::{Case, Fact, Facts};
use rankwire_settings::{Kind, Settings};
use rankwire_sys::topology::Machine;
pub use table::{Algorithm, Operation};

use crate::host::Host;
use crate::knob::{ANY_SIZE, KIB, MIB, NEVER, count, section, size};

const RANKS: Kind = count(0, i32::MAX as usize);
/// A call with no data is never long, so there is always a short algorithm to compare with.
const LONG: Kind = size(1, NEVER);

section! {
    /// The choice of algorithms. All members of a communicator must choose alike, so nothing here depends on the host.
    /// A strict run needs those that send each block whole and by itself, and so with its type.
    coll: Collectives, for |_, settings|

    /// The algorithm of barriers, wherever its preconditions hold.
    barrier: Option<Algorithm> = None, Operation::Barrier;
    /// The algorithm of broadcasts, wherever its preconditions hold.
    bcast: Option<Algorithm> = settings.strict.then_some(Algorithm::Binomial), Operation::Bcast;
    /// The algorithm of gathers, wherever its preconditions hold.
    gather: Option<Algorithm> = settings.strict.then_some(Algorithm::Linear), Operation::Gather;
    /// The algorithm of scatters, wherever its preconditions hold.
    scatter: Option<Algorithm> = settings.strict.then_some(Algorithm::Linear), Operation::Scatter;
    /// The algorithm of allgathers, wherever its preconditions hold.
    allgather: Option<Algorithm> = settings.strict.then_some(Algorithm::Linear), Operation::Allgather;
    /// The algorithm of alltoalls, wherever its preconditions hold.
    alltoall: Option<Algorithm> = settings.strict.then_some(Algorithm::Pairwise), Operation::Alltoall;
    /// The algorithm of reduces, wherever its preconditions hold.
    reduce: Option<Algorithm> = None, Operation::Reduce;
    /// The algorithm of allreduces, wherever its preconditions hold.
    allreduce: Option<Algorithm> = None, Operation::Allreduce;
    /// The algorithm of reduce-scatters, wherever its preconditions hold.
    reduce_scatter: Option<Algorithm> = None, Operation::ReduceScatter;
    /// The algorithm of scans, wherever its preconditions hold.
    scan: Option<Algorithm> = None, Operation::Scan;

    /// Whether a topology's ranks are reordered where the program allows it, so that neighbours share a clique.
    reorder: bool = true, Kind::Switch;
    /// Whether that holds for distributed graphs too. Programs for MPICH allow it, and expect to keep their edges.
    reorder_distributed: bool = false, Kind::Switch;

    /// The calls of one form that a communicator makes before it takes collective flags. A short-lived one takes none.
    warm_up: u32 = 8, count(0, 1 << 20);
    /// From this many ranks, data that is only moved gains from the collective buffer. Between two, a ring is as direct.
    node_ranks: usize = 3, RANKS;
    /// An allreduce of up to this size uses the collective flags on any number of ranks. Its data fits in them.
    tiny_allreduce: usize = 240, ANY_SIZE;
    /// In a scan, and with an operation of the program's, each of up to this many ranks reduces all operands itself.
    fold_ranks: usize = 16, RANKS;
    /// The longest operand that they do so with.
    fold_bytes: usize = KIB, ANY_SIZE;
    /// On shared cores each level of a tree waits for a turn, so up to this many ranks use algorithms of one step.
    one_step_ranks: usize = 64, RANKS;
    /// The longest broadcast that the root then sends to each.
    bcast_linear: usize = 16 * KIB, ANY_SIZE;
    /// From this much a rank, a broadcast goes in pieces. A tree would send the whole again and again.
    bcast_long: usize = 8 * KIB, LONG;
    /// With messages, that also takes this many ranks.
    bcast_ring_ranks: usize = 8, RANKS;
    /// From this size, a broadcast across cliques is a pipeline.
    bcast_pipelined: usize = 256 * KIB, LONG;
    /// The segments that it has. Their number does not depend on the size, on which ranks may disagree.
    bcast_segments: usize = 8, count(1, 1 << 10);
    /// The most ranks of a clique that lead in it: about the adapters that a host may have.
    bcast_leaders: usize = 4, count(1, 1 << 10);
    /// Up to this many cliques pass its segments along a chain, in which none sends a byte twice.
    chain_cliques: usize = 8, RANKS;
    /// From this many ranks within a clique, a gather, scatter or alltoall forwards short blocks.
    forward_ranks: usize = 33, RANKS;
    /// The longest block that a gather or scatter forwards.
    gather_short: usize = 2 * KIB, ANY_SIZE;
    /// The longest block that an alltoall forwards.
    alltoall_short: usize = 256, ANY_SIZE;
    /// The longest block that an alltoall gathers by clique.
    alltoall_by_clique: usize = KIB, ANY_SIZE;
    /// Across cliques, a gatherv, scatterv or alltoallv forwards this much for each block: its length, and its data if that
    /// fits.
    capsule: usize = 64, size(16, 64 * KIB);
    /// The longest mean block that an allgather packs together with others.
    allgather_short: usize = 2 * KIB, ANY_SIZE;
    /// Up to this many ranks, an allgather by messages sends each block straight to each rank.
    allgather_linear_ranks: usize = 4, RANKS;
    /// From this size, dividing a reduction's arithmetic among the ranks is worth twice as many steps.
    reduction_long: usize = 16 * KIB, LONG;
    /// From this much a rank, a reduce-scatter sends each clique only its own blocks, which takes a step for each.
    reduce_scatter_long: usize = 256, LONG;
    /// What each leader handles in one step of a reduction's pipeline across cliques.
    segment: usize = 512 * KIB, size(64, NEVER);
    /// With more ranks to a core, the number of messages counts for more than the number of steps.
    doubling_ranks_per_core: usize = 2, RANKS;

    /// The most peers that a rank has transfers open with in one call. It bounds queues at any number of ranks.
    window: usize = 32, count(1, 1 << 16);
    /// On shared cores, a rank sends blocks of this size only as fast as it receives them.
    paced_block: usize = 32 * KIB, ANY_SIZE;
    /// A call needs this many steps to store past the caches. With fewer, they would not hide each other's handshakes.
    bypass_steps: usize = 5, RANKS;
    /// A longer operand is combined chunk by chunk as it arrives. Shorter ones stay in the cache anyway.
    combine_in_chunks: usize = 64 * KIB, ANY_SIZE;
}

impl Collectives {
    /// The values that no setting has changed. Ranks of different jobs use them, for their settings may differ.
    pub fn standard() -> &'static Collectives {
        static STANDARD: LazyLock<Collectives> = LazyLock::new(|| {
            let host = Host { machine: Machine::made_up([1; 4]), ranks: 1, is_made_up: true };
            Collectives::new(&host, &Settings::default())
        });
        &STANDARD
    }

    /// What holds for ranks that are all on that host.
    pub fn facts_of(&self, host: &Host) -> Facts {
        let is_heavily = host.is_oversubscribed() && host.ranks_per_core() > self.doubling_ranks_per_core;
        Facts::NONE
            .with(Fact::Oversubscribed, host.is_oversubscribed())
            .with(Fact::HeavilyOversubscribed, is_heavily)
    }
}

section! {
    /// Collectives in the shared memory of one clique.
    node: NodeCollectives, for |host, _|

    /// The most posts that are combined at once on the way up the tree, rounded up to a power of two.
    fan_in: usize = if host.is_oversubscribed() { 256 } else { 8 }, count(2, 1 << 16);
    /// The most posts at the top, which every rank combines itself. On shared cores the last to come does that for all.
    top: usize = if host.is_oversubscribed() { 1 } else { 16 }, count(1, 1 << 16);
    /// A rank's part of a collective buffer. More would leave the core's cache before it is used again.
    buffer_share: usize = 1536 * KIB, size(64 * KIB, 64 * MIB);
    /// The most that a whole collective buffer takes.
    buffer_size: usize = 32 * MIB, size(MIB, 1024 * MIB);
    /// If a rank has more nonblocking calls waiting for the flags, all ranks make those with messages, side by side.
    queue: u32 = 8, count(1, 65_535);
    /// A rank that never has to wait serves its messages once in this many rounds, rounded up to a power of two.
    progress_rounds: usize = 32, count(1, 1 << 20);
    /// The looks at a round before the first pause. In a loop over collectives, the others' posts are nearly there.
    eager_looks: u32 = 100, count(0, 1 << 20);
    /// With less room than this for a piece of a block, an alltoall of several pieces uses messages.
    least_piece: usize = KIB, ANY_SIZE;
    /// About so much can be copied in the time of a round. It sets the size of a broadcast's pieces.
    round_cost: usize = 4 * KIB, size(64, 64 * MIB);
    /// A rank reduces this much of the others' data alone. Sharing the work takes a second turn of each rank on a core.
    reduce_alone: usize = 16 * KIB * host.ranks_per_core().pow(2), ANY_SIZE;
    /// Among up to this many ranks, each gets its own copy of a long reduction's result. Among more, they share one.
    private_results: usize = 4, count(0, 16);
    /// So much is reduced at a time, so that partial results stay in the first cache.
    reduce_step: usize = 4 * KIB, size(64, MIB);
}
