//! RDMA through libfabric. `docs/fabric.md` describes the protocol.

mod adapters;
mod credits;
mod detour;
mod endpoint;
mod exposed;
mod inbox;
pub mod libfabric;
mod link;
mod outbox;
mod parcels;
mod provider;
mod rdma;
mod route;
mod watch;
mod wire;

pub(crate) use detour::Detours;
pub use endpoint::Endpoint;

/// Whether that provider is little more than a TCP connection to each peer, whose limits then suit it too.
pub fn is_stream(provider: &str) -> bool {
    provider::Traits::of(provider).is_stream
}

/// Whether this machine has an RDMA adapter that is up. It does not load libfabric.
pub fn has_hardware() -> bool {
    rankwire_sys::adapters::has_adapter()
}
