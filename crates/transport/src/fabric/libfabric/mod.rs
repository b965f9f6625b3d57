//! libfabric, loaded on demand.

mod abi;
mod descriptors;
mod library;
mod objects;
mod offer;
mod port;
mod queue;

pub use descriptors::Arrival;
pub use objects::Remote;
pub use offer::{Offer, socket_address};
pub use port::{Address, Event, Port, Registration, Shape};
