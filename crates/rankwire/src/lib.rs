#![doc = include_str!("../README.md")]
#![deny(missing_docs)]

mod checkpoint;
mod collectives;
mod communicator;
mod data;
mod dynamic;
mod dynamic_window;
mod error;
mod exact_sum;
mod file;
mod foreign;
mod group;
mod inter;
mod job;
mod launch;
mod memory;
mod message;
pub mod op;
mod partitioned;
mod persistent;
mod place;
mod plans;
mod point_to_point;
mod recording;
mod recovery;
mod request;
mod run;
mod scope;
#[cfg(feature = "serde")]
mod serialized;
mod session;
mod shared_window;
mod testing;
mod topology;
mod transfer;
mod view;
mod view_collectives;
mod view_messages;
mod waking;
mod window;

pub use checkpoint::{Checkpoints, Region};
pub use communicator::Communicator;
pub use data::Data;
pub use dynamic::{Datatype, Dynamic, Item};
pub use error::{Error, ErrorKind, Result};
pub use file::{Access, File};
pub use group::Group;
pub use launch::{launch, launch_surviving};
pub use message::Message;
pub use partitioned::{Partition, PartitionedReceive, PartitionedSend};
pub use persistent::Persistent;
pub use plans::{BESIDE_ROOT, ROOT};
pub use point_to_point::{Any, Source, Status, Tag};
/// Implements [`trait@Data`] for a struct of `Data`, or for an enum with an integer `repr` and no fields.
///
/// ```
/// #[derive(Clone, Copy, rankwire::Data)]
/// struct Best { score: f64, rank: usize }
///
/// # rankwire::launch(3, |world| {
/// let ours = Best { score: [0.5, 0.9, 0.1][world.rank()], rank: world.rank() };
/// let best = world.all_reduce_value(ours, |a: Best, b: Best| if b.score > a.score { b } else { a })?;
/// assert_eq!(best.rank, 1);
/// # Ok(()) }).unwrap();
/// ```
pub use rankwire_macros::Data;
/// Makes a test that runs on several ranks: `#[rankwire::test(ranks = 4)]`.
///
/// The function takes the world, a `&Communicator`, and returns nothing or a `Result`. Each test is a job
/// of its own on this host. It fails if any rank does, or after `RANKWIRE_TIMEOUT` seconds: 300 if that is
/// not set. `#[ignore]` and `#[should_panic]` work as usual.
///
/// ```test_harness
/// #[rankwire::test(ranks = 4)]
/// fn there_are_four(world: &rankwire::Communicator) {
///     assert_eq!(world.size(), 4);
/// }
/// ```
pub use rankwire_macros::test;
pub use request::Request;
pub use run::{host_name, run, take_parent};
pub use scope::{Scope, ScopedRequest};
pub use session::{Session, session};
pub use shared_window::{Atomic, Frozen};
pub use topology::{Grid, balanced_sizes};
pub use view::{View, ViewMut};
pub use view_messages::SendMode;
pub use window::{Epoch, Lock, Window};

/// The version and subversion of the MPI standard.
pub const STANDARD_VERSION: (u32, u32) = (5, 0);
/// The release of Rankwire.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What the macros expand to, and what `rankwire-c` needs. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::communicator::{core_of, from_core};
    pub use crate::data::{Shape, repair};
    pub use crate::foreign::{
        Watched, datatype_core, datatype_of, group_core, group_of, message_core, op_of, op_origin,
        predefined_op, request_of, status_of,
    };
    pub use crate::op::Origin;
    pub use crate::testing::test;
    pub use crate::transfer::Foreign;
}
