//! A GPU's driver, loaded on demand.
//!
//! [`locate`] tells whether an address is in device memory, and then gives its [`Device`]. That copies between
//! [`Region`]s, reduces arrays, and shares memory with the other processes of its host. Each such call has ended when it
//! returns, except for the steps of a [`Pipe`].
//!
//! A copy cannot tell its caller of the driver's failure, being deep in a transport. It leaves that for [`take_failure`].

// Each group of modules imports only from those above it.

mod counters;
mod driver;

mod cuda;

mod context;

mod scratch;

mod region;

mod copy;

mod ipc;
mod lookup;
mod pipe;

mod stream;

pub use context::Device;
pub use copy::Pending;
pub use counters::{Counter, has_failed, last_failure, take_failure};
pub use driver::{Arithmetic, Failure, Number, Operation, Real};
pub use ipc::Export;
pub use lookup::{
    Allocation, finish, has_driver, is_in_use, is_plain_within, is_started, is_surely_host, is_unreadable,
    locate, needs_a_look, start,
};
pub use pipe::Pipe;
pub use region::{Region, Table};
pub use scratch::{DeviceScratch, PinnedScratch};
pub use stream::{Mirror, Stream};
