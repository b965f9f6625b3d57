//! The general path: what a lane does to send and receive any message, under the lane's lock.
//!
//! `send.rs` and `receive.rs` start operations, and `step.rs` moves them on.

mod active;
mod arrivals;
mod backlog;
mod cancel;
mod credit;
mod cut;
mod deliver;
mod device;
mod far;
mod faults;
mod losses;
mod parked;
mod pending;
mod receive;
mod rendezvous;
mod runs;
mod send;
mod sink;
mod starved;
mod step;
mod summons;

pub use cut::{Inventory, Logged};
pub use deliver::deliver;
pub use pending::{Activity, Focus, Pending};
