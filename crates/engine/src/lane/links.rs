//! The dealings with each peer.

use std::sync::Arc;

use rankwire_settings::Settings;
use rankwire_transport::shm::{INLINE, Outlet};
use rankwire_transport::socket::Directory;
use rankwire_transport::{Members, Peer, Via};
use rustc_hash::FxHashMap;

use super::backlog::Backlog;
use super::credit::{Loan, Pool};
use super::far::Burst;
use super::limits::{Fare, Limits};
use super::parked::Parked;
use super::receive::Assembly;
use super::starved::Starvation;
use super::stores::{LazyStores, Stores};
use crate::counters::{Protocol, Sent};
use crate::frame::LONGEST_EAGER;

/// An origin from which every peer is too far.
const NOWHERE: usize = usize::MAX / 2 + 1;

pub struct Link {
    /// The bytes of credit that we may still spend.
    pub credit: usize,
    /// The credit that we have yet to give back, and the amount above which we do so.
    pub owed: usize,
    pub due: usize,
    pub backlog: Option<Box<Backlog>>,
    pub assembly: Option<Assembly>,
    /// The peer's messages that wait here for a receive.
    pub held: usize,
    /// The credit that we have given the peer beyond its window.
    pub loan: Loan,
    pub parked: Option<Box<Parked>>,
    pub starvation: Option<Box<Starvation>>,
}

impl Link {
    fn new(limits: &Limits, pool: &Arc<Pool>) -> Link {
        Link {
            credit: limits.window,
            owed: 0,
            due: limits.window / 4,
            backlog: None,
            assembly: None,
            held: 0,
            loan: Loan::new(pool),
            parked: None,
            starvation: None,
        }
    }

    /// Returns whether the credit covers it.
    #[inline(always)]
    pub fn pay(&mut self, fare: Fare) -> bool {
        self.credit.checked_sub(fare.cost).map(|left| self.credit = left).is_some()
    }

    /// Takes over from the link before a move. Both sides keep their credit if the terms are the same.
    fn succeed(&mut self, mut old: Link, has_same_terms: bool) {
        let credit = old.parked.as_mut().map_or(&mut old.credit, |parked| parked.expect_credit());
        if has_same_terms {
            (self.owed, self.due) = (old.owed, old.due);
            self.loan.overdraw(old.loan.bytes());
        } else {
            *credit = self.credit;
        }
        (self.credit, self.held, self.parked) = (old.credit, old.held, old.parked);
    }
}

/// What all links over one transport share.
pub struct Terms {
    pub limits: Limits,
    pub sent: Sent,
    /// The lengths that may take the short paths: those up to the short limit, or none.
    pub short_path_below: usize,
    /// The peer at the first place, if the tiny paths are open and a subtraction finds every place.
    tiny_origin: usize,
    tiny_costs: [usize; INLINE + 1],
}

impl Terms {
    fn new(limits: Limits, clique: &Members) -> Terms {
        let mut terms = Terms {
            limits,
            sent: Sent::default(),
            short_path_below: 0,
            tiny_origin: NOWHERE,
            tiny_costs: std::array::from_fn(|len| limits.cost(len)),
        };
        terms.set_short_paths(clique, true);
        terms
    }

    /// [`Limits::cost`]. For a tiny message it takes no instruction of its own.
    #[inline(always)]
    pub fn cost(&self, len: usize) -> usize {
        if len <= INLINE { self.tiny_costs[len] } else { self.limits.cost(len) }
    }

    /// It lies beyond the clique, unless the tiny paths lead to that peer.
    #[inline(always)]
    pub fn tiny_place_of(&self, peer: Peer) -> usize {
        (peer as usize).wrapping_sub(self.tiny_origin)
    }

    fn set_short_paths(&mut self, clique: &Members, are_open: bool) {
        let origin = clique.start_of_run().filter(|_| are_open && self.limits.short >= INLINE);
        self.short_path_below = if are_open { self.limits.short + 1 } else { 0 };
        self.tiny_origin = origin.map_or(NOWHERE, |peer| peer as usize);
    }
}

pub struct NearLink {
    pub link: Link,
    pub outlet: Outlet,
    pub stores: LazyStores,
    /// What the link owed when a message last could have gone in halves. If that has changed, the peer has sent since.
    pub owed_at_halves: usize,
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
    pub is_oversubscribed: bool,
    /// To the ranks of the clique, by their places in it.
    pub near: Vec<NearLink>,
    pub near_terms: Terms,
    /// In a crowd, these serve every link.
    shared_stores: LazyStores,
    /// To all others. Each is made on first use.
    pub far: FxHashMap<Peer, FarLink>,
    pub directory: Arc<Directory>,
    pool: Arc<Pool>,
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
        is_oversubscribed: bool,
        directory: Arc<Directory>,
        pool: Arc<Pool>,
        settings: &Settings,
    ) -> Links {
        let general = settings.eager_limit;
        let far_eager = [
            general,
            settings.tcp_eager_limit.unwrap_or(8 * general),
            settings.fabric_eager_limit.unwrap_or(general),
        ];
        let link = |place| NearLink {
            link: Link::new(&near, &pool),
            outlet: Outlet::to(place),
            stores: LazyStores::default(),
            owed_at_halves: 0,
        };
        Links {
            near: (0..clique.all().len() as u32).map(link).collect(),
            shared_stores: LazyStores::default(),
            near_terms: Terms::new(near, &clique),
            clique,
            is_oversubscribed,
            far: FxHashMap::default(),
            within_job: Limits::between_cliques(settings, directory.own.ranks as usize),
            between_jobs: Limits::between_jobs(settings),
            directory,
            pool,
            far_eager: far_eager.map(|limit| limit.min(LONGEST_EAGER)),
            far_sent: Default::default(),
        }
    }

    /// Takes over from the links before a move.
    pub fn succeed(&mut self, old: Links) {
        (self.near_terms.sent, self.far_sent) = (old.near_terms.sent, old.far_sent);
        self.near_terms.set_short_paths(&self.clique, old.near_terms.short_path_below > 0);
        let limits = old.near_terms.limits;
        let near = old.clique.all().iter().zip(old.near).map(|(&peer, near)| (peer, near.link, limits));
        for (peer, link, limits) in
            near.chain(old.far.into_iter().map(|(peer, far)| (peer, far.link, far.limits)))
        {
            let is_unused = link.credit == limits.window && link.owed + link.held + link.loan.bytes() == 0;
            if peer < self.directory.own.ranks && !(is_unused && link.parked.is_none()) {
                let (new, now) = self.get(peer);
                new.succeed(link, (now.window, now.cost(0)) == (limits.window, limits.cost(0)));
            }
        }
    }

    /// They do not look for faults, so they are shut while a context is closed.
    pub fn set_short_paths(&mut self, are_open: bool) {
        self.near_terms.set_short_paths(&self.clique, are_open);
    }

    pub fn with_parked(&self) -> Vec<Peer> {
        let near = self.clique.all().iter().zip(&self.near).map(|(peer, near)| (peer, &near.link));
        let all = near.chain(self.far.iter().map(|(peer, far)| (peer, &far.link)));
        all.filter(|(_, link)| link.parked.is_some()).map(|(&peer, _)| peer).collect()
    }

    /// Counts a message that we send.
    #[inline(always)]
    pub fn count(&mut self, peer: Peer, is_eager: bool, len: usize) {
        let (short, sent) = if self.is_near(peer) {
            (self.near_terms.limits.short, &mut self.near_terms.sent)
        } else {
            let FarLink { limits, via, .. } = *self.far_link(peer);
            (limits.short, &mut self.far_sent[via.unwrap_or(Via::Tcp) as usize])
        };
        let eager = if len <= short { Protocol::Short } else { Protocol::Eager };
        sent.count(if is_eager { eager } else { Protocol::Rendezvous }, len);
    }

    /// Unlike [`Links::to`], it makes no link.
    pub fn find(&mut self, peer: Peer) -> Option<&mut Link> {
        match self.clique.place_of(peer) {
            Some(place) => Some(&mut self.near[place as usize].link),
            None => self.far.get_mut(&peer).map(|far| &mut far.link),
        }
    }

    #[inline(always)]
    pub fn is_near(&self, peer: Peer) -> bool {
        self.clique.place_of(peer).is_some()
    }

    #[inline(never)]
    pub fn far_link(&mut self, peer: Peer) -> &mut FarLink {
        self.far.entry(peer).or_insert_with(|| {
            let limits = if peer < self.directory.own.ranks { self.within_job } else { self.between_jobs };
            FarLink {
                link: Link::new(&limits, &self.pool),
                limits,
                via: None,
                burst: Burst::default(),
                frames_owed: 0,
            }
        })
    }

    #[inline(always)]
    pub fn get(&mut self, peer: Peer) -> (&mut Link, &Limits) {
        match self.clique.place_of(peer) {
            Some(place) => (&mut self.near[place as usize].link, &self.near_terms.limits),
            None => {
                let far = self.far_link(peer);
                (&mut far.link, &far.limits)
            }
        }
    }

    /// Whether a long chunk from that peer is likely to be in no cache of ours. In a crowd, the other ranks' turns
    /// have emptied them. And if we bypass the caches to reach the peer, then it does the same.
    pub fn arrives_uncached(&self, peer: Peer) -> bool {
        let bypasses = |place| self.near[place as usize].stores.have_chosen_to_bypass();
        self.is_oversubscribed || self.clique.place_of(peer).is_some_and(bypasses)
    }

    /// For a peer of the clique.
    pub fn outlet_and_stores(&mut self, peer: Peer) -> (&mut Outlet, &mut Stores) {
        let near = &mut self.near[self.clique.place_of(peer).expect("the peer is in the clique") as usize];
        let stores = if self.is_oversubscribed { &mut self.shared_stores } else { &mut near.stores };
        (&mut near.outlet, stores.get(self.is_oversubscribed))
    }

    #[inline(always)]
    pub fn to(&mut self, peer: Peer) -> &mut Link {
        self.get(peer).0
    }
}
