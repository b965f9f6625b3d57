//! Describing a call to the table in `rankwire_tuning`, which chooses its algorithm.
//!
//! Everything that goes into a choice is alike on all ranks of a correct program.

use rankwire_datatype::Kernel;
pub(super) use rankwire_tuning::{Algorithm, Operation};
use rankwire_tuning::{Case, Fact, Facts};

use super::op::Reduction;
use super::team::Team;
use crate::Comm;
use crate::comm::Hierarchy;
use crate::signature::Signature;

/// What a call asks for, whoever its ranks are.
#[derive(Clone, Copy)]
pub struct Work {
    operation: Operation,
    bytes: usize,
    items: usize,
    kernel: Option<Kernel>,
    facts: Facts,
}

impl Work {
    /// `bytes` is the size of the vector, or of a rank's block.
    #[inline(always)]
    pub(super) fn new(operation: Operation, bytes: usize) -> Work {
        Work { operation, bytes, items: 0, kernel: None, facts: Facts::NONE }
    }

    #[inline(always)]
    pub(super) fn reducing(operation: Operation, reduction: &Reduction) -> Work {
        let work = Work::new(operation, reduction.bytes());
        Work { items: reduction.input.count(), kernel: reduction.kernel(), ..work }
            .with(Fact::Predefined, reduction.dense_kernel().is_some())
    }

    #[inline(always)]
    pub(super) fn with(self, fact: Fact, holds: bool) -> Work {
        Work { facts: self.facts.with(fact, holds), ..self }
    }

    /// Whether the order of its operands changes no bit of the result.
    fn is_exact(self) -> bool {
        self.kernel.is_some_and(Kernel::is_exact)
    }

    #[inline(always)]
    fn among(self, ranks: usize, facts: Facts) -> Case {
        let facts = self.facts.and(facts).with(Fact::PowerOfTwo, ranks.is_power_of_two());
        Case { ranks, bytes: self.bytes, facts: facts.with(Fact::Divisible, self.items >= ranks) }
    }

    fn facts_across(self, hierarchy: &Hierarchy, is_whole_call: bool) -> Facts {
        Facts::NONE
            .with(Fact::Cliques, true)
            .with(Fact::Consecutive, hierarchy.are_consecutive)
            .with(Fact::Combinable, hierarchy.are_consecutive || self.is_exact())
            .with(Fact::Similar, hierarchy.largest <= 2 * hierarchy.smallest)
            .with(Fact::WholeCall, is_whole_call)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Choice {
    pub algorithm: Algorithm,
    /// What ranks with shorter data choose, if that is another. They must find out: see [`Team::long`].
    pub shorter: Option<Algorithm>,
}

/// The algorithm for a team that talks by messages. It is never [`Algorithm::Node`].
#[inline(always)]
pub(super) fn choose(team: &Team, work: Work) -> Choice {
    let (comm, tuning) = (team.comm, team.comm.coll_tuning);
    let facts = match team.hierarchy() {
        Some(hierarchy) => work.facts_across(hierarchy, team.is_multi_leader()),
        // Hosts may differ in whether they are oversubscribed.
        None if comm.spans_cliques() => Facts::NONE,
        None => comm.host_facts,
    };
    let case = work.among(team.size(), facts);
    let algorithm = tuning.choose(work.operation, case);
    let shortest = tuning.choose(work.operation, Case { bytes: 0, ..case });
    Choice { algorithm, shorter: (shortest != algorithm).then_some(shortest) }
}

/// Whether a call uses the flags that the communicator has set up: as a whole, or across cliques for its node phases.
#[inline(always)]
pub(super) fn uses_flags(comm: &Comm, work: Work) -> bool {
    if comm.spans_cliques() { phases_use_flags(comm, work) } else { suits_node(comm, work, comm.size()) }
}

#[inline(always)]
fn suits_node(comm: &Comm, work: Work, ranks: usize) -> bool {
    let case = work.among(ranks, comm.host_facts.with(Fact::Flags, true));
    comm.coll_tuning.choose(work.operation, case) == Algorithm::Node
}

/// The algorithm of a whole call, if it has phases.
fn phased(comm: &Comm, work: Work) -> Option<Algorithm> {
    let case = work.among(comm.size(), work.facts_across(comm.hierarchy()?, true));
    Some(comm.coll_tuning.choose(work.operation, case))
        .filter(|it| matches!(it, Algorithm::Hierarchical | Algorithm::MultiLeader))
}

#[inline(never)]
fn phases_use_flags(comm: &Comm, work: Work) -> bool {
    phased(comm, work).zip(comm.hierarchy()).is_some_and(|(_, hierarchy)| match work.operation {
        Operation::Scan => false,
        // The one node phase of a call with a root is a call of its own.
        Operation::Bcast | Operation::Gather | Operation::Scatter | Operation::Reduce => {
            suits_node(comm, work, hierarchy.cliques.own_group().len())
        }
        // These make every rank wait for all others anyway.
        _ => true,
    })
}

/// Makes a call's messages say how it goes across the cliques. A rank that gives another type or size may go another
/// way, and would then talk to other ranks.
#[inline(never)]
pub(super) fn signed_across(comm: &Comm, work: Work, signature: Signature) -> Signature {
    let algorithm = phased(comm, work);
    let goes_by_clique = match work.operation {
        Operation::Allgather | Operation::Alltoall => algorithm.is_some(),
        _ => work.is_exact() && comm.hierarchy().is_some(),
    };
    let signature = if goes_by_clique { signature.by_clique() } else { signature };
    if algorithm == Some(Algorithm::MultiLeader) { signature.multi_leader() } else { signature }
}
