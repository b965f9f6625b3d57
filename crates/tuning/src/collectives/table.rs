//! The table that chooses the algorithm of every collective.
//!
//! No precondition depends on a size. So a forced algorithm is the same on ranks that give different sizes by mistake.

use std::fmt;

use super::Collectives;
use super::case::Condition::{self, *};
use super::case::Fact::{self, *};
use super::case::{Case, Facts};
use crate::knob::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// Gather and release in shared memory.
    Node,
    /// Node phases within the cliques, and a network phase among one leader of each.
    Hierarchical,
    /// The same in a pipeline, with several ranks of each clique leading for a share of the data each.
    MultiLeader,
    /// A message straight to each rank that needs the data.
    Linear,
    Binomial,
    Dissemination,
    /// Recursive doubling.
    Doubling,
    /// Recursive halving, as in Rabenseifner's algorithms.
    Halving,
    Bruck,
    Ring,
    /// A scatter, and then an allgather round a ring.
    ScatterRing,
    Pairwise,
}

impl Algorithm {
    /// As settings spell it.
    pub fn name(self) -> &'static str {
        match self {
            Algorithm::Node => "node",
            Algorithm::Hierarchical => "hierarchical",
            Algorithm::MultiLeader => "multi_leader",
            Algorithm::Linear => "linear",
            Algorithm::Binomial => "binomial",
            Algorithm::Dissemination => "dissemination",
            Algorithm::Doubling => "doubling",
            Algorithm::Halving => "halving",
            Algorithm::Bruck => "bruck",
            Algorithm::Ring => "ring",
            Algorithm::ScatterRing => "scatter_ring",
            Algorithm::Pairwise => "pairwise",
        }
    }
}

/// Declares each operation with the field that forces its algorithm, the algorithms with their preconditions, the
/// rules in order, and the algorithm for all other cases.
macro_rules! table {
    (|$it:ident| $(
        $operation:ident $field:ident { $($algorithm:ident needs [$($fact:ident),*])+ }
        $(use $chosen:ident if [$($condition:expr),*])* else $last:ident;
    )+) => {
        /// A collective, with its `v` and `w` variants, in all three forms.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Operation {
            $($operation,)+
        }

        impl Operation {
            pub const ALL: &[Operation] = &[$(Operation::$operation),+];

            /// As settings spell it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Operation::$operation => stringify!($field),)+
                }
            }

            /// Each has its preconditions.
            pub const fn algorithms(self) -> &'static [(Algorithm, &'static [Fact])] {
                match self {
                    $(Operation::$operation => &[$((Algorithm::$algorithm, &[$($fact),*])),+],)+
                }
            }

            /// `None` if it has no such algorithm.
            const fn preconditions(self, algorithm: Algorithm) -> Option<Facts> {
                match (self, algorithm) {
                    $($((Operation::$operation, Algorithm::$algorithm) => Some(Facts::NONE$(.with($fact, true))*),)+)+
                    _ => None,
                }
            }
        }

        impl Collectives {
            /// The forced algorithm, or else that of the first rule that applies. Its preconditions hold.
            #[inline(always)]
            pub fn choose(&self, operation: Operation, case: Case) -> Algorithm {
                let $it = self;
                match operation {$(
                    Operation::$operation => {
                        if let Some(forced) = self.$field && operation.allows(forced, case.facts) {
                            return forced;
                        }
                        $(
                            let needs = const { Operation::$operation.preconditions(Algorithm::$chosen).unwrap() };
                            if case.facts.has_all(needs) $(&& $condition.holds(case))* {
                                return Algorithm::$chosen;
                            }
                        )*
                        Algorithm::$last
                    }
                )+}
            }

            fn rules(&self, operation: Operation) -> Vec<(Algorithm, Vec<Condition>)> {
                let $it = self;
                match operation {$(
                    Operation::$operation => {
                        let forced = self.$field.map(|forced| (forced, vec![]));
                        let rules = [$((Algorithm::$chosen, vec![$($condition),*]),)* (Algorithm::$last, vec![])];
                        forced.into_iter().chain(rules).collect()
                    }
                )+}
            }
        }
    };
}

table! { |it|
    Barrier barrier { Node needs [Flags] Hierarchical needs [Cliques] Dissemination needs [] }
    use Node if []
    use Hierarchical if []
    else Dissemination;

    // A round makes all ranks wait for each other, which a short call with a root should not.
    Bcast bcast {
        Node needs [Flags] Hierarchical needs [Cliques] MultiLeader needs [Cliques, WholeCall]
        Linear needs [] ScatterRing needs [] Binomial needs []
    }
    use MultiLeader if [BytesFrom(it.bcast_pipelined)]
    use Hierarchical if []
    use Linear if [With(Oversubscribed), RanksFrom(4), RanksUpTo(it.one_step_ranks), BytesUpTo(it.bcast_linear)]
    use Node if [With(Oversubscribed), RanksFrom(4), RanksUpTo(it.one_step_ranks)]
    use Node if [RanksFrom(it.node_ranks), BytesPerRankFrom(it.bcast_long)]
    // A ring copies as many bytes in all as a tree, and only that counts on shared cores.
    use ScatterRing if [Without(Oversubscribed), RanksFrom(it.bcast_ring_ranks), BytesPerRankFrom(it.bcast_long)]
    else Binomial;

    Gather gather {
        Node needs [Flags] Hierarchical needs [Cliques] Binomial needs [EvenBlocks] Linear needs []
    }
    use Node if [With(EvenBlocks), Without(Oversubscribed), RanksFrom(it.forward_ranks), BytesUpTo(it.gather_short)]
    use Hierarchical if [Without(EvenBlocks)]
    use Hierarchical if [BytesUpTo(it.gather_short)]
    use Binomial if [RanksFrom(it.forward_ranks), BytesUpTo(it.gather_short)]
    else Linear;

    Scatter scatter {
        Node needs [Flags] Hierarchical needs [Cliques] Binomial needs [EvenBlocks] Linear needs []
    }
    use Node if [With(EvenBlocks), Without(Oversubscribed), RanksFrom(it.forward_ranks), BytesUpTo(it.gather_short)]
    use Hierarchical if [Without(EvenBlocks)]
    use Hierarchical if [BytesUpTo(it.gather_short)]
    use Binomial if [RanksFrom(it.forward_ranks), BytesUpTo(it.gather_short)]
    else Linear;

    Allgather allgather {
        Node needs [Flags] Hierarchical needs [Cliques] MultiLeader needs [Cliques, WholeCall]
        Linear needs [] Bruck needs [] Ring needs []
    }
    use Node if [RanksFrom(it.node_ranks)]
    use Node if [With(Oversubscribed)]
    use Hierarchical if [BytesUpTo(it.allgather_short)]
    use MultiLeader if []
    use Linear if [RanksUpTo(it.allgather_linear_ranks)]
    use Bruck if [BytesUpTo(it.allgather_short)]
    // On a shared core, each step of a ring would wait for a turn.
    use Linear if [With(Oversubscribed)]
    else Ring;

    Alltoall alltoall {
        Node needs [Flags] Hierarchical needs [Cliques] Bruck needs [EvenBlocks]
        Linear needs [SeparateBuffers] Pairwise needs []
    }
    use Node if [RanksFrom(it.node_ranks)]
    use Node if [With(Oversubscribed)]
    use Hierarchical if [BytesUpTo(it.alltoall_by_clique)]
    use Bruck if [RanksFrom(it.forward_ranks), BytesUpTo(it.alltoall_short)]
    use Linear if []
    else Pairwise;

    // Between two ranks, dividing the vector moves as many bytes to the root, and only adds a step.
    Reduce reduce { Node needs [Flags] Hierarchical needs [Combinable] Halving needs [] Binomial needs [] }
    use Node if [With(Predefined), RanksFrom(3), With(Divisible), BytesFrom(it.reduction_long)]
    use Hierarchical if []
    use Halving if [RanksFrom(3), With(Divisible), BytesFrom(it.reduction_long)]
    else Binomial;

    Allreduce allreduce {
        Node needs [Flags] Hierarchical needs [Combinable] MultiLeader needs [Combinable, Similar, WholeCall]
        Halving needs [] Doubling needs [PowerOfTwo] Binomial needs []
    }
    use Node if [With(Predefined), BytesUpTo(it.tiny_allreduce)]
    use Node if [With(Predefined), RanksFrom(it.node_ranks)]
    use Node if [With(Predefined), With(Oversubscribed)]
    use Node if [With(Predefined), With(Divisible), BytesFrom(it.reduction_long)]
    use Node if [RanksFrom(it.node_ranks), RanksUpTo(it.fold_ranks), BytesUpTo(it.fold_bytes)]
    use Node if [With(Oversubscribed), RanksUpTo(it.one_step_ranks), BytesUpTo(it.fold_bytes)]
    use MultiLeader if [With(Divisible), BytesFrom(it.reduction_long)]
    use Hierarchical if []
    use Halving if [With(Divisible), BytesFrom(it.reduction_long)]
    use Doubling if [Without(Cliques), Without(HeavilyOversubscribed)]
    else Binomial;

    ReduceScatter reduce_scatter {
        Node needs [Flags, Predefined] Hierarchical needs [Combinable] MultiLeader needs [Consecutive, Similar, WholeCall]
        Pairwise needs [PowerOfTwo] Halving needs []
    }
    use Node if []
    use MultiLeader if [BytesPerRankFrom(it.reduce_scatter_long)]
    use Hierarchical if []
    use Pairwise if [BytesPerRankFrom(it.reduction_long)]
    else Halving;

    Scan scan { Node needs [Flags] Hierarchical needs [Consecutive] Doubling needs [] }
    use Hierarchical if []
    use Node if [RanksFrom(it.node_ranks), RanksUpTo(it.fold_ranks), BytesUpTo(it.fold_bytes)]
    use Node if [With(Oversubscribed), RanksUpTo(it.one_step_ranks), BytesUpTo(it.fold_bytes)]
    else Doubling;
}

impl Operation {
    /// Whether it has that algorithm, and the facts meet its preconditions.
    #[inline]
    pub fn allows(self, algorithm: Algorithm, facts: Facts) -> bool {
        self.preconditions(algorithm).is_some_and(|needs| facts.has_all(needs))
    }
}

impl Collectives {
    /// The table as text: each operation's rules in order, and then the preconditions of its algorithms.
    pub fn table(&self) -> String {
        fn listed(start: &str, items: &[impl ToString]) -> String {
            let items = Vec::from_iter(items.iter().map(ToString::to_string));
            if items.is_empty() { String::new() } else { format!("{start} {}", items.join(", ")) }
        }
        let mut lines = Vec::new();
        for &operation in Operation::ALL {
            lines.push(format!("\n{}", operation.name()));
            for (number, (algorithm, conditions)) in (1..).zip(self.rules(operation)) {
                lines.push(format!("    {number}. {}{}", algorithm.name(), listed(" with", &conditions)));
            }
            for (algorithm, needs) in operation.algorithms().iter().filter(|(_, needs)| !needs.is_empty()) {
                lines.push(format!("    {}{}", algorithm.name(), listed(" needs", needs)));
            }
        }
        lines.join("\n")
    }
}

/// The values of the setting that forces its algorithm.
impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.algorithms().iter().try_for_each(|(algorithm, _)| write!(f, "{}, ", algorithm.name()))?;
        f.write_str("or auto")
    }
}

impl Range<Option<Algorithm>> for Operation {
    fn read(&self, typed: &str) -> Option<Option<Algorithm>> {
        let named = self.algorithms().iter().map(|&(algorithm, _)| algorithm).find(|it| it.name() == typed);
        (named.is_some() || typed == "auto").then_some(named)
    }

    fn write(&self, forced: &Option<Algorithm>) -> String {
        forced.map_or("auto", Algorithm::name).into()
    }
}
