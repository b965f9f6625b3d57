//! How a rank is reached over the network.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contact {
    /// The name of its machine, for messages.
    pub host: String,
    /// Equal for ranks that share a loopback interface.
    pub neighbourhood: u64,
    /// Zero if it takes no TCP connections.
    pub port: u16,
    pub addresses: Vec<IpAddr>,
    /// Its libfabric provider, or nothing if it has none.
    pub provider: String,
    /// Its endpoint's name there.
    pub fabric_name: Vec<u8>,
}

/// Finds the contact of a rank of this job. It may ask the launcher, so keep the answer.
pub type Lookup = Arc<dyn Fn(u32) -> io::Result<Contact> + Send + Sync>;
