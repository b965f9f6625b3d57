//! How a rank is reached over the network.

use std::ffi::OsStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::{fmt, io};

use rankwire_sys::host;
use rankwire_sys::socket::interfaces;

/// So many fit in a launcher's store, and can all be tried in a few seconds.
const MOST_ADDRESSES: usize = 8;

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

impl Contact {
    /// This machine, with no way to reach it yet.
    pub fn here() -> Contact {
        Contact { host: host::name(), neighbourhood: host::neighbourhood(), ..Contact::default() }
    }

    /// Names a port on the addresses of that interface, or else on all that lead elsewhere.
    pub fn offer_tcp(&mut self, port: u16, interface: Option<&OsStr>) -> io::Result<()> {
        let all = interfaces()?;
        let chosen =
            all.iter().filter(|one| interface.map_or(!one.address.is_loopback(), |name| name == &*one.name));
        (self.port, self.addresses) = (port, chosen.map(|one| one.address).collect());
        // A host of containers has many bridges, which seldom lead anywhere. They lie in 172.16/12.
        self.addresses.sort_by_key(
            |address| matches!(address, IpAddr::V4(v4) if v4.is_private() && v4.octets()[0] == 172),
        );
        self.addresses.truncate(MOST_ADDRESSES);
        if let Some(name) = interface.filter(|_| self.addresses.is_empty()) {
            let mut known: Vec<_> = all.iter().map(|one| one.name.as_str()).collect();
            known.sort();
            known.dedup();
            let (host, known) = (&self.host, known.join(", "));
            return Err(io::Error::other(format!(
                "{host} has no interface {name:?} with an address, but has {known}"
            )));
        }
        Ok(())
    }

    /// The addresses worth dialling from here, the most promising first. Within one machine that is
    /// loopback, unless the user has chosen an interface.
    pub fn routes(&self, is_chosen: bool) -> io::Result<Vec<SocketAddr>> {
        let addresses = if self.neighbourhood != host::neighbourhood() {
            let ours = interfaces()?;
            // An address that both hosts have, such as a container bridge's, would lead back here.
            let is_foreign = |address: &IpAddr| ours.iter().all(|one| one.address != *address);
            let mut foreign: Vec<_> = self.addresses.iter().copied().filter(is_foreign).collect();
            foreign.sort_by_key(|&address| !ours.iter().any(|one| one.shares_subnet_with(address)));
            foreign
        } else if is_chosen {
            self.addresses.clone()
        } else {
            vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
        };
        Ok(addresses.into_iter().map(|address| SocketAddr::new(address, self.port)).collect())
    }

    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Contact> {
        let fields: Vec<_> = text.split('/').collect();
        let [neighbourhood, port, addresses, host, provider, fabric_name] = fields[..] else { return None };
        let decode = |field| String::from_utf8(hex::decode(field).ok()?).ok();
        Some(Contact {
            host: decode(host)?,
            neighbourhood: u64::from_str_radix(neighbourhood, 16).ok()?,
            port: port.parse().ok()?,
            addresses: addresses.split_terminator('+').map(str::parse).collect::<Result<_, _>>().ok()?,
            provider: decode(provider)?,
            fabric_name: hex::decode(fabric_name).ok()?,
        })
    }
}

/// One word, which any launcher can carry.
impl fmt::Display for Contact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses: Vec<_> = self.addresses.iter().map(IpAddr::to_string).collect();
        let [host, provider, name] =
            [self.host.as_bytes(), self.provider.as_bytes(), &self.fabric_name].map(hex::encode);
        write!(f, "{:x}/{}/{}/{host}/{provider}/{name}", self.neighbourhood, self.port, addresses.join("+"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_contact_survives_as_one_word(
            (host, provider) in (".{0,20}", ".{0,20}"),
            (neighbourhood, port) in any::<(u64, u16)>(),
            addresses in vec(any::<IpAddr>(), 0..8),
            fabric_name in vec(any::<u8>(), 0..64),
        ) {
            let contact = Contact { host, neighbourhood, port, addresses, provider, fabric_name };
            let text = contact.to_string();
            prop_assert!(text.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'='));
            prop_assert_eq!(Contact::parse(&text), Some(contact));
        }
    }
}
