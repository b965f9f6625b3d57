//! The way of each domain's data between the ranks and its aggregator.
//!
//! Ranks in the aggregator's clique deal with it themselves. Every other clique has a *relay* for the domain, which
//! joins its members' shares, so that only one message for each clique and aggregator crosses the network.

use super::plan::Domains;
use crate::Comm;

pub struct Routes {
    /// The ranks that we reach with no relay.
    pub mates: Vec<usize>,
    /// The domains that one of those aggregates.
    pub near: Vec<usize>,
    /// Each other domain, and our clique's relay for it.
    pub far: Vec<(usize, usize)>,
    /// Those who deal with us as an aggregator: our mates, and then the other cliques' relays.
    pub clients: Vec<usize>,
}

/// A clique's members share the work of relaying.
fn relay(clique: &[u32], domain: usize) -> usize {
    clique[domain % clique.len()] as usize
}

impl Routes {
    pub fn new(comm: &Comm, domains: &Domains) -> Routes {
        let cliques = comm.hierarchy().map(|hierarchy| &hierarchy.cliques);
        let own = cliques.map_or_else(|| (0..comm.size() as u32).collect(), |all| all.own_group().to_vec());
        let (near, far): (Vec<_>, Vec<_>) = (0..domains.count)
            .partition(|&domain| own.binary_search(&(domains.aggregator(domain) as u32)).is_ok());
        let mates: Vec<usize> = own.iter().map(|&rank| rank as usize).collect();
        let clients = domains.of(comm.rank()).map_or_else(Vec::new, |domain| {
            let others = cliques.iter().flat_map(|all| all.groups()).filter(|clique| clique[0] != own[0]);
            mates.iter().copied().chain(others.map(|clique| relay(clique, domain))).collect()
        });
        Routes {
            mates,
            near,
            far: far.into_iter().map(|domain| (domain, relay(&own, domain))).collect(),
            clients,
        }
    }
}
