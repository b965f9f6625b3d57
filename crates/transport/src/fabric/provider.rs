//! Which of libfabric's offers to take, and what is known of its provider.

use std::collections::BTreeSet;
use std::io;
use std::net::IpAddr;

use rankwire_settings::Settings;
use rankwire_sys::adapters::{Adapter, has_default_route, is_bridge};
use rankwire_sys::cpu;

use super::adapters::deal;
use super::libfabric::Offer;

#[derive(Clone, Copy)]
pub struct Traits {
    pub is_software: bool,
    /// The kernel finishes its sends, and answers at an endpoint's address.
    pub is_over_tcp: bool,
    /// It is that with no layer on top: each operation is one system call, of any length, on one stream.
    pub is_stream: bool,
    /// It reports a send as failed if the receiver stays out of libfabric for long.
    pub is_impatient: bool,
    /// It completes a short send while that is still in its own queue, whatever is asked. A send to a process that has
    /// exited crashes it.
    pub is_hasty: bool,
    /// Its wait descriptor has been seen to wake a sleeper. That of `psm3` is signalled only inside `fi_wait`.
    pub has_sound_alarm: bool,
}

impl Traits {
    pub fn of(provider: &str) -> Traits {
        let has_layer = |names: &[&str]| provider.split(';').any(|layer| names.contains(&layer));
        let is_software = has_layer(&["tcp", "net", "sockets", "udp", "shm", "sm2"]);
        Traits {
            is_software,
            is_over_tcp: has_layer(&["tcp", "net"]),
            is_stream: matches!(provider, "tcp" | "net"),
            is_impatient: has_layer(&["ofi_rxd"]),
            is_hasty: has_layer(&["psm2", "psm3"]),
            has_sound_alarm: has_layer(&["tcp", "net", "sockets"]) || provider == "verbs;ofi_rxm",
        }
    }

    /// Bandwidth times latency: about 100 Gbit/s and 2 µs on an adapter, and 25 Gbit/s and 40 µs without.
    pub fn in_flight(self) -> usize {
        if self.is_software { 128 << 10 } else { 24 << 10 }
    }
}

/// The peers that the provider can connect to, if it has a limit. It reports no error for those beyond.
pub fn most_peers(provider: &str) -> Option<usize> {
    let configured = std::env::var("FI_UNIVERSE_SIZE").ok().and_then(|size| size.parse().ok());
    (provider == "verbs;ofi_rxm").then_some(configured.unwrap_or(1024))
}

/// The offers that the settings allow, the best first for the rank at that place on its host. There is at least one.
pub fn candidates(settings: &Settings, only_hardware: bool, place: usize) -> io::Result<Vec<Offer>> {
    let mut offers = Offer::all()?;
    let is_software = |offer: &Offer| Traits::of(&offer.provider).is_software;
    let is_named = |offer: &Offer| settings.iface.as_ref().is_none_or(|name| *name == *offer.domain);
    // The domain of a software provider is a network interface.
    offers.retain(|offer| !is_software(offer) || !only_hardware && is_named(offer));
    // Unless the user has asked for libfabric, TCP is better than false errors.
    offers.retain(|offer| !(only_hardware && Traits::of(&offer.provider).is_impatient));
    if let Some(names) = settings.fabric_adapter.as_ref().filter(|_| !offers.is_empty()) {
        keep_named(&mut offers, &names.to_string_lossy())?;
    }
    if offers.is_empty() {
        let mut why = String::from("libfabric has no suitable provider");
        if only_hardware {
            why += " for RDMA hardware";
        } else if let Some(name) = &settings.iface {
            why += &format!(" on the interface {}", name.display());
        }
        if let Some(allowed) = std::env::var_os("FI_PROVIDER") {
            why += &format!(" with FI_PROVIDER={}", allowed.display());
        }
        return Err(io::Error::new(io::ErrorKind::NotFound, why));
    }
    let providers = Vec::from_iter(offers.iter().map(|offer| offer.provider.clone()));
    let grade = |offer: &Offer| {
        let place = providers.iter().position(|provider| *provider == offer.provider);
        let is_ipv6 = offer.address.is_some_and(|address| address.is_ipv6());
        (is_software(offer), place, Reach::of(&offer.domain, offer.address), !is_named(offer), is_ipv6)
    };
    offers.sort_by_cached_key(grade);
    let (best, is_listed) = (&offers[0], settings.fabric_adapter.is_some());
    // `psm3` has such a domain, and then goes by locality itself.
    if is_listed || !(is_software(best) || best.domain.starts_with("autoselect")) {
        let is_alike = |offer: &Offer| match is_listed {
            true => offer.provider == best.provider && grade(offer).4 == grade(best).4,
            false => offer.network == best.network && grade(offer) == grade(best),
        };
        let ours = choose(&offers, is_alike, is_listed, place);
        offers[..=ours].rotate_right(1);
    }
    Ok(offers)
}

fn keep_named(offers: &mut Vec<Offer>, names: &str) -> io::Result<()> {
    let known = BTreeSet::from_iter(offers.iter().map(|offer| offer.adapter().to_owned()));
    offers
        .retain(|offer| names.split(',').any(|name| [offer.adapter(), &offer.domain].contains(&name.trim())));
    if offers.is_empty() {
        let known = Vec::from_iter(known).join(", ");
        let why = format!("RANKWIRE_FABRIC_ADAPTER is {names}, but libfabric has only {known}");
        return Err(io::Error::new(io::ErrorKind::NotFound, why));
    }
    Ok(())
}

/// The index of this rank's offer. Unless the user has listed it, a slower adapter is most likely for management or storage.
fn choose(offers: &[Offer], is_alike: impl Fn(&Offer) -> bool, is_listed: bool, place: usize) -> usize {
    let mut seen = BTreeSet::new();
    let alike =
        offers.iter().enumerate().filter(|(_, offer)| is_alike(offer) && seen.insert(offer.adapter()));
    let mut found = Vec::from_iter(alike.map(|(index, offer)| (index, Adapter::named(offer.adapter()))));
    let fastest = found.iter().map(|(_, adapter)| adapter.rate).max();
    found.retain(|(_, adapter)| is_listed || Some(adapter.rate) == fastest);
    let (indices, adapters): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    indices[deal(&adapters, &cpu::allowed().unwrap_or_default(), place)]
}

/// How likely other hosts are to reach an address, the likeliest first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    DefaultRoute,
    Ordinary,
    /// Such as Docker's, which has the same address on every host.
    Bridge,
    LinkLocal,
    Loopback,
}

impl Reach {
    fn of(domain: &str, address: Option<IpAddr>) -> Reach {
        match address {
            Some(address) if address.is_loopback() => Reach::Loopback,
            Some(IpAddr::V4(address)) if address.is_link_local() => Reach::LinkLocal,
            Some(IpAddr::V6(address)) if address.is_unicast_link_local() => Reach::LinkLocal,
            _ if has_default_route(domain) => Reach::DefaultRoute,
            _ if is_bridge(domain) => Reach::Bridge,
            _ => Reach::Ordinary,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_that_other_hosts_cannot_reach_come_last() {
        let reach = |address: &str| Reach::of("mlx5_0", address.parse().ok());
        assert_eq!(["10.1.2.3", "fd00::2", "none"].map(reach), [const { Reach::Ordinary }; 3]);
        assert_eq!(["169.254.0.1", "fe80::1"].map(reach), [const { Reach::LinkLocal }; 2]);
        assert_eq!(["127.0.0.1", "::1"].map(reach), [const { Reach::Loopback }; 2]);
    }

    #[test]
    fn a_layered_provider_is_judged_by_its_core() {
        let is_software = |name| Traits::of(name).is_software;
        assert_eq!(["tcp;ofi_rxm", "udp;ofi_rxd", "sockets"].map(is_software), [true; 3]);
        assert_eq!(["verbs;ofi_rxm", "cxi", "efa"].map(is_software), [false; 3]);
    }
}
