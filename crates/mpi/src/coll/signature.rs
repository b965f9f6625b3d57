//! What a collective's messages say of the call, so that ranks which disagree find out.

use std::fmt;

use rankwire_datatype::Operator;

use super::Root;

#[derive(Clone, Copy, Debug)]
pub enum Call {
    Barrier,
    Bcast(Root),
    Gather(Root),
    Scatter(Root),
    Reduce(Root),
    Allgather,
    Alltoall,
    Allreduce,
    ReduceScatter,
    Scan,
    Neighbor,
    Create,
    Split,
    Merge,
    Board,
    Finalize,
}

const CALL_NAMES: [&str; 16] = [
    "a barrier",
    "a broadcast",
    "a gather",
    "a scatter",
    "a reduce",
    "an allgather",
    "an alltoall",
    "an allreduce",
    "a reduce-scatter",
    "a scan",
    "a neighbour collective",
    "the making of a communicator",
    "a split",
    "a merge",
    "a collective through shared memory",
    "MPI_Finalize",
];

const CALL: u32 = 0xf;
/// The operator plus one, or zero if it is not known.
const OPERATOR: u32 = 0xf0;
/// The root plus one. On a board it is the length instead.
const ROOT: u32 = 0x1fff_ff00;
/// The sender has chosen the algorithm for long data.
const LONG: u32 = 1 << 29;
/// The sender has had an error, so what it passes on may be garbage...
const TAINTED: u32 = 1 << 30;
/// ...and that error was a rank's death.
const BEREAVED: u32 = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signature(pub u32);

impl Signature {
    /// The greatest length that it can hold.
    pub const LONGEST: usize = (ROOT >> ROOT.trailing_zeros()) as usize;

    /// The two sides of an inter-communicator name roots differently.
    #[inline(always)]
    pub fn of(call: Call, is_inter: bool) -> Signature {
        let (number, root) = match call {
            Call::Barrier => (0, None),
            Call::Bcast(root) => (1, Some(root)),
            Call::Gather(root) => (2, Some(root)),
            Call::Scatter(root) => (3, Some(root)),
            Call::Reduce(root) => (4, Some(root)),
            Call::Allgather => (5, None),
            Call::Alltoall => (6, None),
            Call::Allreduce => (7, None),
            Call::ReduceScatter => (8, None),
            Call::Scan => (9, None),
            Call::Neighbor => (10, None),
            Call::Create => (11, None),
            Call::Split => (12, None),
            Call::Merge => (13, None),
            Call::Board => (14, None),
            Call::Finalize => (15, None),
        };
        match root {
            Some(Root::Rank(root)) if !is_inter => Signature(number).with_length(root + 1),
            _ => Signature(number),
        }
    }

    #[inline]
    pub fn with_operator(self, operator: Option<Operator>) -> Signature {
        Signature(self.0 | operator.map_or(0, |operator| operator as u32 + 1) << OPERATOR.trailing_zeros())
    }

    #[inline]
    pub fn with_long_data(self, is_long: bool) -> Signature {
        Signature(self.0 | if is_long { LONG } else { 0 })
    }

    #[inline]
    pub fn with_length(self, len: usize) -> Signature {
        Signature(self.0 | (len as u32) << ROOT.trailing_zeros() & ROOT)
    }

    /// A signature from a board, as a message would have it, and the length.
    pub fn without_length(self) -> (Signature, u32) {
        (Signature(self.0 & !ROOT), (self.0 & ROOT) >> ROOT.trailing_zeros())
    }

    pub fn tainted(self, by_death: bool) -> Signature {
        Signature(self.0 | TAINTED | if by_death { BEREAVED } else { 0 })
    }

    /// If it is tainted, whether a death is the cause.
    pub fn taint(self) -> Option<bool> {
        (self.0 & TAINTED != 0).then_some(self.0 & BEREAVED != 0)
    }

    /// Whether call, root and operator are alike.
    pub fn is_call_of(self, other: Signature) -> bool {
        let operator = if self.0 & OPERATOR == 0 || other.0 & OPERATOR == 0 { 0 } else { OPERATOR };
        (self.0 ^ other.0) & (CALL | ROOT | operator) == 0
    }

    pub fn agrees_with(self, other: Signature) -> bool {
        self.is_call_of(other) && (self.0 ^ other.0) & LONG == 0
    }

    /// Such calls have several steps, and a rank that has had an error leaves out the rest.
    pub fn makes_an_object(self) -> bool {
        [Call::Create, Call::Split, Call::Merge, Call::Board]
            .iter()
            .any(|&call| self.is_call_of(Signature::of(call, false)))
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(CALL_NAMES[(self.0 & CALL) as usize])?;
        let operator = ((self.0 & OPERATOR) >> OPERATOR.trailing_zeros()).checked_sub(1);
        if let Some(operator) = operator.and_then(|number| Operator::ALL.get(number as usize)) {
            write!(f, " by {}", operator.name())?;
        }
        self.without_length().1.checked_sub(1).map_or(Ok(()), |root| write!(f, " with root {root}"))
    }
}
