//! Matching, the short, eager and rendezvous protocols, credits, progress and waiting.
//!
//! An [`Engine`] is a few lanes, each with its own lock, matching and channels to every peer. A
//! communicator lives in one [`Lane`], which is where sends and receives start.

// Each group of modules imports only from those above it.

mod counters;
mod events;
mod frame;
mod helper;
mod markers;
mod matching;
mod outcome;
mod service;
mod slab;

mod protocol;
mod state;

mod engine;
mod site;
mod tasks;
mod threads;

mod active;
mod fastpath;
mod lane;
mod operation;
mod progress;

mod cut;
mod endings;
mod networks;
mod pause;

pub use counters::{Counters, Protocol, Sent};
pub use engine::{Attendant, Engine, Lane};
pub use events::{Event, EventKind, Listener};
pub use fastpath::Requests;
pub use frame::{ANYONE, Label, Notice, Outgoing};
pub use lane::Claim;
pub use matching::{ANY_SOURCE, ANY_TAG, Envelope};
pub use operation::{Operation, RequestId, UnknownRequest};
pub use outcome::{Fault, Outcome};
pub use pause::Paused;
pub use protocol::{Focus, Inventory, Logged, Pending};
pub use rankwire_transport::network::{Access, Landing};
pub use rankwire_transport::shm::{
    CollectiveBuffer, Flags, INLINE, NODES, NodeId, NodeMemory, Posts, Round, Terms,
};
pub use rankwire_transport::socket::{Card, Lease, VERSION, obstacle, representation};
pub use rankwire_transport::{Contact, Fabric, LANES, Lookup, Networks, Partition, Peer, Secret, fabric};
pub use service::{ACTIVE, Placement, REPLY, Replies, Reply, Service};
pub use site::World;
pub use state::OVERHEAD;
pub use tasks::{Pollers, ShownWait, at_once};
