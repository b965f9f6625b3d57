//! The predefined reduction operators, applied to arrays.

mod cpu;
mod device;
mod fold;
mod loops;
mod narrow;
mod portable;
mod scalar;
mod table;
#[cfg(test)]
mod tests;
mod wide;

use crate::Named;
use crate::named::Storage;
use cpu::Cpu;
pub use fold::Fold;
pub use portable::PortableKernel;

/// A predefined reduction operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    /// For reals, +0 is above -0 and any NaN makes the result NaN.
    Max,
    /// For reals, -0 is below +0 and any NaN makes the result NaN.
    Min,
    /// Integers wrap.
    Sum,
    /// Integers wrap.
    Prod,
    /// Gives 0 or 1.
    Land,
    Band,
    /// Gives 0 or 1.
    Lor,
    Bor,
    /// Gives 0 or 1.
    Lxor,
    Bxor,
    /// A NaN beats any number, and a tie goes to the lower index.
    Minloc,
    /// A NaN beats any number, and a tie goes to the lower index.
    Maxloc,
    /// Gives the right operand. In an accumulate that is the origin's, and the left is the target's.
    Replace,
    /// Gives the left operand.
    NoOp,
}

impl Operator {
    /// Every operator, in the order of the discriminants.
    pub const ALL: &'static [Operator] = {
        use Operator::*;
        &[Max, Min, Sum, Prod, Land, Band, Lor, Bor, Lxor, Bxor, Minloc, Maxloc, Replace, NoOp]
    };

    /// The name in C, such as `MPI_SUM`.
    pub const fn name(self) -> &'static str {
        match self {
            Operator::Max => "MPI_MAX",
            Operator::Min => "MPI_MIN",
            Operator::Sum => "MPI_SUM",
            Operator::Prod => "MPI_PROD",
            Operator::Land => "MPI_LAND",
            Operator::Band => "MPI_BAND",
            Operator::Lor => "MPI_LOR",
            Operator::Bor => "MPI_BOR",
            Operator::Lxor => "MPI_LXOR",
            Operator::Bxor => "MPI_BXOR",
            Operator::Minloc => "MPI_MINLOC",
            Operator::Maxloc => "MPI_MAXLOC",
            Operator::Replace => "MPI_REPLACE",
            Operator::NoOp => "MPI_NO_OP",
        }
    }
}

/// One operator on one predefined type, in the best form for this processor.
///
/// All forms give the same bits, whatever the count.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    run: loops::Loop,
    operator: Operator,
    named: Named,
}

impl Kernel {
    /// `None` if the operator is not defined for the type.
    #[inline]
    pub fn find(operator: Operator, named: Named) -> Option<Kernel> {
        Kernel::find_for(Cpu::best(), operator, named)
    }

    /// The same for a few items, on which wide instructions gain nothing.
    #[inline]
    pub fn find_narrow(operator: Operator, named: Named) -> Option<Kernel> {
        Kernel::find_for(Cpu::Baseline, operator, named)
    }

    #[inline]
    fn find_for(cpu: Cpu, operator: Operator, named: Named) -> Option<Kernel> {
        let forms = table::LOOPS[named as usize][operator as usize].as_ref()?;
        Some(Kernel { run: forms[cpu as usize], operator, named })
    }

    #[inline]
    pub fn operator(self) -> Operator {
        self.operator
    }

    #[inline]
    pub fn named(self) -> Named {
        self.named
    }

    /// Sets `out[i] = left[i] op right[i]` for `count` items that lie an extent apart. The padding of
    /// pairs is neither read nor written.
    ///
    /// # Safety
    /// The data of `count` items is readable at `left` and `right`, and writable at `out`; none need be
    /// aligned. `out` is either equal to an operand or apart from it.
    #[inline]
    pub unsafe fn apply(self, left: *const u8, right: *const u8, out: *mut u8, count: usize) {
        // SAFETY: passed on from the caller; `find` chose a form that this processor has.
        unsafe { (self.run)(left, right, out, count) }
    }

    /// Whether a reduction gives the same bits in any order and association.
    pub fn is_exact(self) -> bool {
        match (self.operator, self.named.storage()) {
            (Operator::Replace | Operator::NoOp, _) => false,
            (Operator::Sum | Operator::Prod, Storage::Real(_) | Storage::Complex(_)) => false,
            // Reals can tie, index and all, and still differ: zeros in sign, NaNs in payload.
            (_, Storage::Pair(value, _)) => matches!(value.storage(), Storage::Signed(_)),
            _ => true,
        }
    }
}
