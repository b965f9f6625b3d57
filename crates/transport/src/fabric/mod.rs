//! RDMA through libfabric. `docs/fabric.md` describes the protocol.

mod credits;
mod endpoint;
mod inbox;
pub mod libfabric;
mod link;
mod outbox;
mod provider;
mod rdma;
mod route;
mod watch;
mod wire;

pub use endpoint::Endpoint;

/// Whether this machine has an RDMA adapter that is up. It does not load libfabric.
pub fn has_hardware() -> bool {
    rankwire_sys::adapters::has_adapter()
}
