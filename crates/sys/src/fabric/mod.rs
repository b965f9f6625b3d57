//! libfabric, loaded on demand.

mod abi;
mod adapters;
mod descriptors;
mod knock;
mod library;
mod objects;
mod offer;
mod port;
mod queue;

pub use adapters::{has_adapter, has_default_route, is_bridge};
pub use descriptors::Arrival;
pub use knock::{Answer, Knock};
pub use objects::Remote;
pub use offer::{Offer, socket_address};
pub use port::{Address, Event, Port, Registration, Shape};
