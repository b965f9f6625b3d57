//! Matching, the short, eager and rendezvous protocols, credits, progress and waiting.
//!
//! An [`Engine`] is a few lanes, each with its own lock, matching and channels to every peer. A
//! communicator lives in one [`Lane`], which is where sends and receives start.

mod attend;
mod counters;
mod cut;
mod endings;
mod engine;
mod frame;
mod handle;
mod lane;
mod markers;
mod matching;
mod networks;
mod operation;
mod pause;
mod site;
mod slab;
mod stall;
mod tasks;
mod threads;
mod wait;

pub use attend::Attendant;
pub use counters::{Counters, Protocol, Sent};
pub use engine::Engine;
pub use frame::{ANY_SOURCE, ANY_TAG, ANYONE, Envelope, Label, Notice};
pub use handle::{Claim, Lane, Outgoing};
pub use lane::{Fault, Focus, Inventory, LONGEST_UNCUT, Logged, OVERHEAD, Outcome, Pending};
pub use operation::{Operation, RequestId, Requests, UnknownRequest};
pub use pause::Paused;
pub use rankwire_transport::shm::{
    CollectiveBuffer, Flags, INLINE, NODES, NodeId, NodeMemory, Posts, Round, Terms, Tree,
};
pub use rankwire_transport::socket::{Card, Lease, REPRESENTATION, VERSION};
pub use rankwire_transport::{Contact, Fabric, LANES, Lookup, Networks, Partition, Peer, Secret, fabric};
pub use site::World;
pub use tasks::{ShownWait, at_once};
pub use wait::yield_for;
