//! What the choice of an algorithm may depend on.

use std::fmt;

use crate::knob::{ANY_SIZE, Range};

/// Something that is true or false of a call, and alike on all of its ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    /// The ranks share memory, and have collective flags in it.
    Flags,
    /// They are in several cliques, and some of those have several ranks.
    Cliques,
    /// Besides, the ranks of each clique are consecutive.
    Consecutive,
    /// They are, or the operation is exact. So each clique can combine its operands first.
    Combinable,
    /// No clique has more than twice the ranks of another.
    Similar,
    /// It is a whole call of the program's, and not a step of one. Only that can say in its messages that it has
    /// several leaders.
    WholeCall,
    Oversubscribed,
    HeavilyOversubscribed,
    PowerOfTwo,
    /// It is not a `v` or `w` call, so every rank knows every block's size.
    EvenBlocks,
    SeparateBuffers,
    /// A predefined operation on a type without holes.
    Predefined,
    /// There are at least as many items as ranks.
    Divisible,
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Fact::Flags => "collective flags",
            Fact::Cliques => "several cliques",
            Fact::Consecutive => "consecutive ranks in each clique",
            Fact::Combinable => "cliques that can combine first",
            Fact::Similar => "cliques of similar sizes",
            Fact::WholeCall => "a call of its own",
            Fact::Oversubscribed => "oversubscription",
            Fact::HeavilyOversubscribed => "heavy oversubscription",
            Fact::PowerOfTwo => "a power of two of ranks",
            Fact::EvenBlocks => "blocks of one size",
            Fact::SeparateBuffers => "separate buffers",
            Fact::Predefined => "predefined operation on a dense type",
            Fact::Divisible => "an item for each rank",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Facts(u16);

impl Facts {
    pub const NONE: Facts = Facts(0);

    /// Adds the fact if it holds.
    #[inline(always)]
    pub const fn with(self, fact: Fact, holds: bool) -> Facts {
        Facts(self.0 | (holds as u16) << fact as u16)
    }

    #[inline(always)]
    pub fn and(self, others: Facts) -> Facts {
        Facts(self.0 | others.0)
    }

    #[inline(always)]
    pub fn has(self, fact: Fact) -> bool {
        self.0 >> fact as u16 & 1 != 0
    }

    #[inline(always)]
    pub(super) fn has_all(self, others: Facts) -> bool {
        self.0 & others.0 == others.0
    }
}

/// One call of a collective.
#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub ranks: usize,
    /// The size of the vector, or of one rank's block.
    pub bytes: usize,
    pub facts: Facts,
}

/// A part of a rule.
#[derive(Clone, Copy)]
pub(super) enum Condition {
    With(Fact),
    Without(Fact),
    RanksFrom(usize),
    RanksUpTo(usize),
    BytesFrom(usize),
    BytesUpTo(usize),
    BytesPerRankFrom(usize),
}

impl Condition {
    #[inline(always)]
    pub fn holds(self, case: Case) -> bool {
        match self {
            Condition::With(fact) => case.facts.has(fact),
            Condition::Without(fact) => !case.facts.has(fact),
            Condition::RanksFrom(least) => case.ranks >= least,
            Condition::RanksUpTo(most) => case.ranks <= most,
            Condition::BytesFrom(least) => case.bytes >= least,
            Condition::BytesUpTo(most) => case.bytes <= most,
            Condition::BytesPerRankFrom(least) => case.bytes >= least.saturating_mul(case.ranks),
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = |bytes: &usize| ANY_SIZE.write(bytes);
        match self {
            Condition::With(fact) => write!(f, "{fact}"),
            Condition::Without(fact) => write!(f, "no {fact}"),
            Condition::RanksFrom(least) => write!(f, "ranks >= {least}"),
            Condition::RanksUpTo(most) => write!(f, "ranks <= {most}"),
            Condition::BytesFrom(least) => write!(f, "size >= {}", size(least)),
            Condition::BytesUpTo(most) => write!(f, "size <= {}", size(most)),
            Condition::BytesPerRankFrom(least) => write!(f, "size / ranks >= {}", size(least)),
        }
    }
}
