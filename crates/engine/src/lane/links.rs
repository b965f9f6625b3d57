//! The dealings with each peer.

use std::sync::Arc;

use rankwire_settings::Settings;
use rankwire_transport::socket::Directory;
use rankwire_transport::{Members, Peer, Via};
use rustc_hash::FxHashMap;

use super::Limits;
use super::backlog::Backlog;
use super::far::Burst;
use super::receive::Assembly;
use super::stores::Stores;
use crate::counters::Sent;
use crate::frame::LONGEST_EAGER;

pub struct Link {
    /// The eager bytes that we may still send.
    pub credit: usize,
    /// The credit that we have yet to give back.
    pub owed: usize,
    pub backlog: Option<Box<Backlog>>,
    pub assembly: Option<Assembly>,
    stores: Option<Box<Stores>>,
}

impl Link {
    fn new(limits: &Limits) -> Link {
        Link { credit: limits.window, owed: 0, backlog: None, assembly: None, stores: None }
    }
}

/// What all links over one transport share.
pub struct Terms {
    pub limits: Limits,
    pub sent: Sent,
    /// The lengths that may take the short paths: those up to the short limit, or none.
    pub short_path_below: usize,
}

pub struct FarLink {
    pub link: Link,
    /// Its eager limit is settled along with `via`.
    pub limits: Limits,
    /// Chosen when we first send.
    pub via: Option<Via>,
    pub burst: Burst,
    /// The frames that we have sent, less those that we have received.
    pub frames_owed: i64,
}

pub struct Links {
    clique: Members,
    pub is_crowded: bool,
    /// To the ranks of the clique, by their places in it.
    pub near: Vec<Link>,
    pub near_terms: Terms,
    /// To all others. Each is made on first use.
    pub far: FxHashMap<Peer, FarLink>,
    pub directory: Arc<Directory>,
    within_job: Limits,
    between_jobs: Limits,
    /// These two are by [`Via`].
    pub far_eager: [usize; 3],
    pub far_sent: [Sent; 3],
}

impl Links {
    pub fn new(
        clique: Members,
        near: Limits,
        is_crowded: bool,
        directory: Arc<Directory>,
        settings: &Settings,
    ) -> Links {
        let general = settings.eager_limit;
        let far_eager = [
            general,
            settings.tcp_eager_limit.unwrap_or(8 * general),
            settings.fabric_eager_limit.unwrap_or(general),
        ];
        Links {
            near: clique.all().iter().map(|_| Link::new(&near)).collect(),
            clique,
            is_crowded,
            near_terms: Terms { limits: near, sent: Sent::default(), short_path_below: near.short + 1 },
            far: FxHashMap::default(),
            within_job: Limits::between_cliques(settings, directory.own.ranks as usize),
            between_jobs: Limits::between_jobs(settings),
            directory,
            far_eager: far_eager.map(|limit| limit.min(LONGEST_EAGER)),
            far_sent: Default::default(),
        }
    }

    /// Takes over from the links before a move. Both sides keep their credit if the terms are the same.
    pub fn succeed(&mut self, old: Links) {
        (self.near_terms.sent, self.far_sent) = (old.near_terms.sent, old.far_sent);
        if old.near_terms.short_path_below == 0 {
            self.near_terms.short_path_below = 0;
        }
        let near =
            old.clique.all().iter().zip(&old.near).map(|(peer, link)| (peer, link, old.near_terms.limits));
        let far = old.far.iter().map(|(peer, far)| (peer, &far.link, far.limits));
        for (&peer, link, limits) in
            near.chain(far).filter(|(_, link, it)| link.credit < it.window || link.owed > 0)
        {
            let now = if self.is_near(peer) { self.near_terms.limits } else { self.within_job };
            if peer < self.directory.own.ranks && (now.window, now.cost(0)) == (limits.window, limits.cost(0))
            {
                let new = self.to(peer);
                (new.credit, new.owed) = (link.credit, link.owed);
            }
        }
    }

    #[inline(always)]
    pub fn is_near(&self, peer: Peer) -> bool {
        self.clique.place_of(peer).is_some()
    }

    #[inline(never)]
    pub fn far_link(&mut self, peer: Peer) -> &mut FarLink {
        let limits = if peer < self.directory.own.ranks { self.within_job } else { self.between_jobs };
        self.far.entry(peer).or_insert_with(|| FarLink {
            link: Link::new(&limits),
            limits,
            via: None,
            burst: Burst::default(),
            frames_owed: 0,
        })
    }

    #[inline(always)]
    pub fn get(&mut self, peer: Peer) -> (&mut Link, &Limits) {
        match self.clique.place_of(peer) {
            Some(place) => (&mut self.near[place as usize], &self.near_terms.limits),
            None => {
                let far = self.far_link(peer);
                (&mut far.link, &far.limits)
            }
        }
    }

    /// For a peer of the clique.
    pub fn stores_for(&mut self, peer: Peer) -> &mut Stores {
        let is_crowded = self.is_crowded;
        let link = if is_crowded { &mut self.near[0] } else { self.to(peer) };
        link.stores.get_or_insert_with(|| Box::new(Stores::new(is_crowded)))
    }

    #[inline(always)]
    pub fn to(&mut self, peer: Peer) -> &mut Link {
        self.get(peer).0
    }
}
