//! What a collective's messages say of the call, so that ranks which disagree find out.

use std::fmt;

use rankwire_datatype::Operator;

use crate::{Error, error};

/// The caller's part in a collective that has a root.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// The root has this rank: in the other group, on an inter-communicator.
    Rank(usize),
    /// `MPI_ROOT`: the caller is the root, and the others are in the remote group.
    Here,
    /// `MPI_PROC_NULL`: the root is another member of the caller's side.
    Beside,
}

/// Declares the calls with what errors call them. Each has a number of its own.
macro_rules! calls {
    (rooted { $($rooted:ident $rooted_name:literal,)* } others { $($other:ident $name:literal,)* }) => {
        #[derive(Clone, Copy, Debug)]
        pub enum Call {
            $($rooted(Root),)*
            $($other,)*
        }

        enum Number {
            $($rooted,)*
            $($other,)*
        }

        const CALL_NAMES: &[&str] = &[$($rooted_name,)* $($name,)*];
        const ROOTED_CALLS: u32 = [$($rooted_name),*].len() as u32;

        impl Call {
            #[inline(always)]
            fn number_and_root(self) -> (u32, Option<Root>) {
                match self {
                    $(Call::$rooted(root) => (Number::$rooted as u32, Some(root)),)*
                    $(Call::$other => (Number::$other as u32, None),)*
                }
            }
        }
    };
}

calls! {
    rooted {
        Bcast "a broadcast",
        Gather "a gather",
        Gatherv "a gatherv",
        Scatter "a scatter",
        Scatterv "a scatterv",
        Reduce "a reduce",
    }
    others {
        Barrier "a barrier",
        Allgather "an allgather",
        Allgatherv "an allgatherv",
        Alltoall "an alltoall",
        Alltoallv "an alltoallv",
        Alltoallw "an alltoallw",
        Allreduce "an allreduce",
        ReduceScatter "a reduce-scatter",
        ReduceScatterBlock "a reduce-scatter-block",
        Scan "a scan",
        Exscan "an exclusive scan",
        NeighborAllgather "a neighbour allgather",
        NeighborAllgatherv "a neighbour allgatherv",
        NeighborAlltoall "a neighbour alltoall",
        NeighborAlltoallv "a neighbour alltoallv",
        NeighborAlltoallw "a neighbour alltoallw",
        Finalize "MPI_Finalize",
        // Those from here on make an object.
        Create "the making of a communicator",
        Dup "a duplication",
        Subset "the making of a communicator from a group",
        Topology "the making of a topology",
        Split "a split",
        SplitType "a split by type",
        Merge "a merge",
    }
}

const CALL: u32 = 0x1f;
const _: () = assert!(CALL_NAMES.len() <= CALL as usize + 1);
/// The operator plus one, or zero if it is not known.
const OPERATOR: u32 = 0x1e0;
/// The sender works clique by clique.
const BY_CLIQUE: u32 = 1 << 9;
/// The sender's cliques have several leaders.
const MULTI_LEADER: u32 = 1 << 10;
/// The root plus one. A call without a root may have a digest here.
const ROOT: u32 = 0x0fff_f800;
/// The sender could have used the collective flags, and has chosen messages.
const NO_FLAGS: u32 = 1 << 28;
/// The sender has chosen the algorithm for long data.
const LONG: u32 = 1 << 29;
/// The sender has had an error, so what it passes on may be garbage...
const TAINTED: u32 = 1 << 30;
/// ...and that error was a rank's death.
const BY_DEATH: u32 = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signature(pub u32);

impl Signature {
    /// The two sides of an inter-communicator name roots differently.
    #[inline(always)]
    pub fn of(call: Call, is_inter: bool) -> Signature {
        match call.number_and_root() {
            (number, Some(Root::Rank(root))) if !is_inter => Signature(number).with_number(root + 1),
            (number, _) => Signature(number),
        }
    }

    #[inline]
    pub fn with_operator(self, operator: Option<Operator>) -> Signature {
        Signature(self.0 | operator.map_or(0, |operator| operator as u32 + 1) << OPERATOR.trailing_zeros())
    }

    pub fn by_clique(self) -> Signature {
        Signature(self.0 | BY_CLIQUE)
    }

    pub fn multi_leader(self) -> Signature {
        Signature(self.0 | MULTI_LEADER)
    }

    pub fn is_multi_leader(self) -> bool {
        self.0 & MULTI_LEADER != 0
    }

    pub fn with_long_data(self) -> Signature {
        Signature(self.0 | LONG)
    }

    pub fn without_flags(self) -> Signature {
        Signature(self.0 | NO_FLAGS)
    }

    pub fn is_without_flags(self) -> bool {
        self.0 & NO_FLAGS != 0
    }

    #[inline]
    fn with_number(self, number: usize) -> Signature {
        Signature(self.0 | (number as u32) << ROOT.trailing_zeros() & ROOT)
    }

    /// Adds a digest of numbers that all ranks must give alike, to a call without a root.
    pub fn with_digest(self, numbers: impl Iterator<Item = usize>) -> Signature {
        // The modulus is prime, so no number can change by less than that unnoticed, nor can two by as much each.
        const PRIME: usize = 131_071;
        const { assert!(PRIME <= (ROOT >> ROOT.trailing_zeros()) as usize) };
        let earlier = ((self.0 & ROOT) >> ROOT.trailing_zeros()) as usize;
        let digest = numbers.fold(earlier + 1, |digest, number| (digest * 40_503 + number % PRIME) % PRIME);
        Signature(self.0 & !ROOT).with_number(digest + 1)
    }

    pub fn has_digest(self) -> bool {
        !self.has_root() && self.0 & ROOT != 0
    }

    fn has_root(self) -> bool {
        self.0 & CALL < ROOTED_CALLS
    }

    pub fn tainted(self, by_death: bool) -> Signature {
        Signature(self.0 | TAINTED | if by_death { BY_DEATH } else { 0 })
    }

    /// If it is tainted, the error of those who get data from the rank that has sent it.
    pub fn failure_of(self, rank: usize) -> Option<Error> {
        (self.0 & TAINTED != 0).then(|| match self.0 & BY_DEATH {
            0 => error!(Other, "the call has failed on rank {rank}, whose data this rank needs"),
            _ => error!(ProcFailed, "a member of the communicator has failed"),
        })
    }

    /// Whether call, root and operator are alike.
    pub fn is_call_of(self, other: Signature) -> bool {
        let operator = if self.0 & OPERATOR == 0 || other.0 & OPERATOR == 0 { 0 } else { OPERATOR };
        (self.0 ^ other.0) & (CALL | operator | if self.has_root() { ROOT } else { 0 }) == 0
    }

    /// Whether the other may belong to some step of our call.
    pub fn may_meet(self, other: Signature) -> bool {
        self.is_call_of(other) && (self.0 ^ other.0) & (BY_CLIQUE | MULTI_LEADER) == 0
    }

    /// Whether the other may belong to this very step.
    pub fn agrees_with(self, other: Signature) -> bool {
        self.may_meet(other) && (self.0 ^ other.0) & (ROOT | LONG) == 0
    }

    /// Such calls have several steps, and a rank that has had an error leaves out the rest.
    pub fn makes_an_object(self) -> bool {
        self.0 & CALL >= Number::Create as u32
    }

    /// The error for two ranks that disagree, and what each is in. One that is named twice has refused its buffers.
    pub fn mismatch([(one, call), (other, theirs)]: [(u32, Signature); 2]) -> Error {
        if !call.is_call_of(theirs) {
            error!(
                NotSame,
                "mismatched collectives: rank {one} is in {call}, but rank {other} is in {theirs}"
            )
        } else if one == other && call == theirs {
            error!(Count, "mismatched collectives: the sizes that rank {one} gives do not fit each other")
        } else if call.makes_an_object() {
            error!(NotSame, "mismatched collectives: ranks {one} and {other} give {call} different arguments")
        } else {
            let is_by_type = (call.0 ^ theirs.0) & BY_CLIQUE != 0 && call.0 & OPERATOR != 0;
            let what = if is_by_type { "types" } else { "sizes" };
            error!(
                Truncate,
                "mismatched collectives: ranks {one} and {other} give {call} data of different {what}"
            )
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(CALL_NAMES.get((self.0 & CALL) as usize).unwrap_or(&"an unknown call"))?;
        let operator = ((self.0 & OPERATOR) >> OPERATOR.trailing_zeros()).checked_sub(1);
        if let Some(operator) = operator.and_then(|number| Operator::ALL.get(number as usize)) {
            write!(f, " by {}", operator.name())?;
        }
        let root = ((self.0 & ROOT) >> ROOT.trailing_zeros()).checked_sub(1).filter(|_| self.has_root());
        root.map_or(Ok(()), |root| write!(f, " with root {root}"))
    }
}
