//! Who holds which slots and names. It does no I/O.

use std::collections::HashMap;

use rankwire_pmi::NameRequest;

use super::message::{Errand, Owner, Request, Response};
use crate::hosts::Entry;
use crate::hosts::layout::{Mapping, Slots};

#[derive(Default)]
pub struct Ledger {
    /// The slots that the first job's ranks leave free. Each host is there once, and has some.
    spare: Vec<Entry>,
    total: usize,
    leases: HashMap<Owner, Vec<Entry>>,
    /// Each service's publisher and port.
    names: HashMap<String, (Owner, String)>,
}

/// The slots of each host, by its name in lower case.
pub fn by_host<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> HashMap<String, usize> {
    let mut slots = HashMap::new();
    for entry in entries {
        *slots.entry(entry.name.to_ascii_lowercase()).or_default() += entry.slots;
    }
    slots
}

impl Ledger {
    pub fn new(mut spare: Vec<Entry>, total: usize) -> Ledger {
        spare.retain(|entry| entry.slots > 0);
        Ledger { spare, total, ..Ledger::default() }
    }

    pub fn lose(&mut self, host: &str) {
        self.spare.retain(|entry| !entry.name.eq_ignore_ascii_case(host));
    }

    pub fn handle(&mut self, Errand { owner, request }: Errand) -> Option<Response> {
        let hosts = match request {
            Request::Name(request) => return Some(Response::Name(self.serve_name(owner, request))),
            Request::Take { ranks, mapping } => self.deal(ranks, mapping),
            Request::Occupy(hosts) => hosts,
            Request::Leave => {
                self.leases.remove(&owner);
                self.names.retain(|_, (publisher, _)| *publisher != owner);
                return None;
            }
        };
        self.leases.insert(owner, hosts.clone());
        Some(Response::Slots { hosts, total: self.total })
    }

    fn serve_name(&mut self, owner: Owner, request: NameRequest) -> Option<String> {
        match request {
            NameRequest::Publish { service, .. } if self.names.contains_key(&service) => None,
            NameRequest::Publish { service, port } => {
                self.names.insert(service, (owner, port.clone()));
                Some(port)
            }
            NameRequest::LookUp { service } => self.names.get(&service).map(|(_, port)| port.clone()),
            NameRequest::Unpublish { service, port } => {
                self.names.get(&service).filter(|(_, found)| port.is_none_or(|port| port == *found))?;
                self.names.remove(&service).map(|(_, port)| port)
            }
        }
    }

    /// Once all spare slots are taken they come round again, for their holders may be just about to end.
    fn deal(&self, ranks: usize, mapping: Mapping) -> Vec<Entry> {
        let taken = by_host(self.leases.values().flatten());
        let taken_of = |entry: &Entry| taken.get(&entry.name.to_ascii_lowercase()).copied().unwrap_or(0);
        let Some(laps) = self.spare.iter().map(|entry| taken_of(entry) / entry.slots).min() else {
            return Vec::new();
        };
        let left = |entry: &Entry| {
            let slots = ((laps + 1) * entry.slots).saturating_sub(taken_of(entry));
            (slots > 0).then(|| Entry { name: entry.name.clone(), slots })
        };
        let mut free = Slots::as_named(self.spare.iter().filter_map(left).collect(), mapping);
        let first = ranks.min(free.count());
        [free.deal(first), Slots::as_named(self.spare.clone(), mapping).deal(ranks - first)].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::parse_list;

    fn take(ledger: &mut Ledger, owner: Owner, ranks: usize, mapping: Mapping) -> String {
        let response = ledger.handle(Errand { owner, request: Request::Take { ranks, mapping } });
        let Some(Response::Slots { hosts, .. }) = response else { panic!("{response:?}") };
        hosts.iter().map(|entry| entry.name.repeat(entry.slots)).collect()
    }

    #[test]
    fn free_slots_go_first_and_come_back_with_their_owner() {
        let (mut ledger, plain) = (Ledger::new(parse_list("a,b:2,c:2").unwrap(), 6), Mapping::default());
        assert_eq!(take(&mut ledger, 1, 2, plain), "ab");
        assert_eq!(take(&mut ledger, 2, 5, plain), "bccab");
        ledger.handle(Errand { owner: 2, request: Request::Leave });
        assert_eq!(take(&mut ledger, 3, 3, Mapping { by_node: true, ..plain }), "bcc");
        ledger.lose("b");
        assert_eq!(take(&mut ledger, 4, 4, plain), "acca");
        assert_eq!(take(&mut Ledger::default(), 1, 4, plain), "");
    }
}
