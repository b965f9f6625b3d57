//! Why a datatype could not be built.

/// A bad argument to a datatype constructor.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TypeError {
    /// The number of blocks or items is negative: `MPI_ERR_COUNT`.
    #[error("count is {0}, but must not be negative")]
    Count(i64),
    /// Another argument is out of its range.
    #[error("{argument} is {value}, but must be {expected}")]
    Argument { argument: String, value: i64, expected: String },
    /// Arrays that describe the same blocks or dimensions differ in length.
    #[error("{argument} has {len} entries, but must have {expected}")]
    Length { argument: &'static str, len: usize, expected: usize },
    /// The type is too large to describe.
    #[error("the size or a bound of the datatype does not fit in a signed 64-bit integer")]
    Overflow,
}

impl TypeError {
    /// Whether the error class is `MPI_ERR_COUNT` rather than `MPI_ERR_ARG`.
    pub fn is_count(&self) -> bool {
        matches!(self, TypeError::Count(_))
    }

    #[cold]
    pub(crate) fn argument(argument: impl ToString, value: i64, expected: impl ToString) -> TypeError {
        TypeError::Argument { argument: argument.to_string(), value, expected: expected.to_string() }
    }
}

#[inline]
pub(crate) fn check(argument: &'static str, len: usize, expected: usize) -> Result<(), TypeError> {
    if len == expected { Ok(()) } else { Err(TypeError::Length { argument, len, expected }) }
}

/// Narrows a size or an offset. They are worked out in 128 bits, where no product of two can overflow.
#[inline(always)]
pub(crate) fn narrow(value: i128) -> Result<isize, TypeError> {
    isize::try_from(value).map_err(|_| TypeError::Overflow)
}
