//! Datatypes, copy plans and reductions.
//!
//! A [`Datatype`] is compiled as it is constructed, into a plan of where its bytes lie and a signature
//! of what they are. A [`Buffer`] applies the plan to a user's memory, from any byte of the packed
//! stream. A [`Kernel`] reduces arrays of one predefined type.
//!
//! ```
//! use rankwire_datatype::{Buffer, Datatype, Named};
//!
//! let mut matrix = [[1u8, 2, 3], [4, 5, 6]];
//! let column = Datatype::vector(2, 1, 3, &Named::Byte.into())?;
//! // SAFETY: the column lies in the matrix, which outlives the buffer.
//! let buffer = unsafe { Buffer::new(matrix.as_mut_ptr().cast(), 1, &column) };
//! assert_eq!(buffer.to_vec(), [1, 4]);
//! # Ok::<(), rankwire_datatype::TypeError>(())
//! ```

#[cfg(not(all(target_endian = "little", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("the layouts of the predefined datatypes are those of x86-64 and little-endian aarch64");

mod buffer;
mod datatype;
mod digest;
mod error;
mod exact_sum;
mod external32;
mod locate;
mod mode;
mod named;
mod plan;
mod reduce;
mod signature;
mod staging;
mod x87;

pub use buffer::{Buffer, Caching};
pub use datatype::{Datatype, Distribution, Order};
pub use digest::Digest;
pub use error::TypeError;
pub use exact_sum::ExactSum;
pub use external32::External32Error;
pub use locate::{MemoryKind, Misplaced};
pub use mode::{is_heterogeneous, make_heterogeneous};
pub use named::{LongDouble, Named};
pub use plan::{Strip, tune};
pub use reduce::{Fold, Kernel, Operator, PortableKernel};
