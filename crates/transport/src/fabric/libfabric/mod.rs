//! libfabric, loaded on demand.

mod abi;
mod alarms;
mod descriptors;
mod domain;
mod library;
mod monitor;
mod object;
mod offer;
mod port;
mod queue;

pub use descriptors::Arrival;
pub use domain::Remote;
pub use offer::{Offer, socket_address};
pub use port::{Address, Chunk, Event, Port, Registration, Shape};
