//! The reductions that a GPU has kernels for.

use rankwire_gpu::{Arithmetic, Number, Operation, Real};

use super::{Kernel, Operator};
use crate::named::{Format, Storage};

impl Kernel {
    /// `None` for pairs, and for numbers that a GPU does not compute with.
    pub fn arithmetic(self) -> Option<Arithmetic> {
        let real = |format| match format {
            Format::Binary16 => Some(Real::Binary16),
            Format::Bfloat16 => Some(Real::Bfloat16),
            Format::Binary32 => Some(Real::Binary32),
            Format::Binary64 => Some(Real::Binary64),
            Format::Binary128 | Format::Extended => None,
        };
        let number = match self.named.storage() {
            Storage::Signed(size @ ..=8) => Number::Integer { size: size.into(), is_signed: true },
            Storage::Unsigned(size @ ..=8) => Number::Integer { size: size.into(), is_signed: false },
            Storage::Real(format) => Number::Real(real(format)?),
            Storage::Complex(format @ (Format::Binary32 | Format::Binary64)) => {
                Number::Complex(real(format)?)
            }
            _ => return None,
        };
        let operation = match self.operator {
            Operator::Max => Operation::Max,
            Operator::Min => Operation::Min,
            Operator::Sum => Operation::Sum,
            Operator::Prod => Operation::Prod,
            Operator::Land => Operation::Land,
            Operator::Lor => Operation::Lor,
            Operator::Lxor => Operation::Lxor,
            Operator::Band => Operation::Band,
            Operator::Bor => Operation::Bor,
            Operator::Bxor => Operation::Bxor,
            Operator::Minloc | Operator::Maxloc | Operator::Replace | Operator::NoOp => return None,
        };
        Some(Arithmetic { operation, number })
    }
}
