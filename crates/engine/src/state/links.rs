//! A lane's links to all peers: the near ones, which share memory with us, and the far ones.

use std::collections::hash_map::{Entry, VacantEntry};
use std::sync::Arc;

use rankwire_datatype::Buffer;
use rankwire_settings::Settings;
use rankwire_transport::shm::{INLINE, Outlet};
use rankwire_transport::socket::Directory;
use rankwire_transport::{Header, Members, Peer, Via};
use rankwire_tuning::Tuning;
use rustc_hash::FxHashMap;

use super::burst::Burst;
use super::copy_policy::{CopyPolicy, LazyPolicy};
use super::credit::Pool;
use super::limits::Limits;
use super::link::Link;
use crate::counters::{Protocol, Sent};
use crate::frame::{Frame, LONGEST_EAGER, Outgoing};

/// An origin from which every peer is too far.
const NOWHERE: usize = usize::MAX / 2 + 1;

/// What all near links share.
pub struct Terms {
    pub limits: Limits,
    pub sent: Sent,
    /// Shorter messages may take the inline path. It is zero while that is shut.
    pub inline_below: usize,
    /// The first rank of the clique, if the inline path is open and the ranks of the clique have no gap.
    tiny_origin: usize,
    tiny_costs: [usize; INLINE + 1],
}

impl Terms {
    fn new(limits: Limits, clique: &Members) -> Terms {
        let mut terms = Terms {
            limits,
            sent: Sent::default(),
            inline_below: 0,
            tiny_origin: NOWHERE,
            tiny_costs: std::array::from_fn(|len| limits.cost(len)),
        };
        terms.set_inline_path(clique, true);
        terms
    }

    /// [`Limits::cost`]. For a tiny message it takes no instruction of its own.
    #[inline(always)]
    pub fn cost(&self, len: usize) -> usize {
        if len <= INLINE { self.tiny_costs[len] } else { self.limits.cost(len) }
    }

    /// The peer's place in the clique. If a subtraction cannot find that, or the inline path is shut, it is too great.
    #[inline(always)]
    pub fn tiny_place_of(&self, peer: Peer) -> usize {
        (peer as usize).wrapping_sub(self.tiny_origin)
    }

    fn set_inline_path(&mut self, clique: &Members, is_open: bool) {
        let origin = clique.start_of_run().filter(|_| is_open && self.limits.short >= INLINE);
        self.inline_below = if is_open { self.limits.short + 1 } else { 0 };
        self.tiny_origin = origin.map_or(NOWHERE, |peer| peer as usize);
    }
}

pub struct NearLink {
    pub link: Link,
    pub outlet: Outlet,
    pub policy: LazyPolicy,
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
    /// A copy, which saves the inline path a load.
    pub tuning: Tuning,
    /// To the ranks of the clique, by their places in it.
    pub near: Vec<NearLink>,
    pub near_terms: Terms,
    /// It serves every link, unless each has its own.
    shared_policy: LazyPolicy,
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
        tuning: &Tuning,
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
            policy: LazyPolicy::default(),
        };
        Links {
            near: (0..clique.all().len() as u32).map(link).collect(),
            shared_policy: LazyPolicy::default(),
            near_terms: Terms::new(near, &clique),
            clique,
            tuning: tuning.clone(),
            far: FxHashMap::default(),
            within_job: Limits::between_cliques(settings, tuning, directory.own.ranks as usize),
            between_jobs: Limits::between_jobs(settings, tuning),
            directory,
            pool,
            far_eager: far_eager.map(|limit| limit.min(LONGEST_EAGER)),
            far_sent: Default::default(),
        }
    }

    /// Takes over from the links before a checkpoint.
    pub fn succeed(&mut self, old: Links) {
        (self.near_terms.sent, self.far_sent) = (old.near_terms.sent, old.far_sent);
        self.near_terms.set_inline_path(&self.clique, old.near_terms.inline_below > 0);
        let limits = old.near_terms.limits;
        let near = old.clique.all().iter().zip(old.near).map(|(&peer, near)| (peer, near.link, limits));
        for (peer, link, limits) in
            near.chain(old.far.into_iter().map(|(peer, far)| (peer, far.link, far.limits)))
        {
            let is_unused = link.credit.0 == limits.window && link.owed + link.held + link.loan.bytes() == 0;
            if peer < self.directory.own.ranks && !(is_unused && link.parked.is_none()) {
                let (new, now) = self.get(peer);
                new.succeed(link, (now.window, now.cost(0)) == (limits.window, limits.cost(0)));
            }
        }
    }

    pub fn set_inline_path(&mut self, is_open: bool) {
        self.near_terms.set_inline_path(&self.clique, is_open);
    }

    pub fn with_parked(&self) -> Vec<Peer> {
        let near = self.clique.all().iter().zip(&self.near).map(|(peer, near)| (peer, &near.link));
        let all = near.chain(self.far.iter().map(|(peer, far)| (peer, &far.link)));
        all.filter(|(_, link)| link.parked.is_some()).map(|(&peer, _)| peer).collect()
    }

    /// The inline path's send: `push` writes the frame, unless the link has a backlog or lacks credit. A `place` that is
    /// too great has no link.
    #[inline(always)]
    pub fn try_send_whole(
        &mut self,
        (place, to, len): (usize, Outgoing, usize),
        push: impl FnOnce(&mut NearLink, Header, &mut Sent, &Tuning) -> bool,
    ) -> bool {
        let Some(near) = self.near.get_mut(place) else { return false };
        if near.link.backlog.is_some() || !near.link.credit.debit(self.near_terms.cost(len)) {
            return false;
        }
        let header = Frame::Eager { label: to.label(), len }.encode();
        let has_gone = push(near, header, &mut self.near_terms.sent, &self.tuning);
        if !has_gone {
            near.link.credit.refund(self.near_terms.cost(len));
        }
        has_gone
    }

    /// The same for a message that shares a cache line with its envelope, which needs nothing but a ring.
    #[inline(always)]
    pub fn try_send_tiny(&mut self, to: Outgoing, buffer: &Buffer) -> bool {
        let len = buffer.len();
        len <= INLINE
            && self.try_send_whole(
                (self.near_terms.tiny_place_of(to.peer), to, len),
                #[inline(always)]
                |near, header, sent, _| {
                    near.outlet.try_push(
                        header,
                        len,
                        #[inline(always)]
                        |payload| {
                            sent.count(Protocol::Short, len);
                            buffer.pack(0, payload)
                        },
                    )
                },
            )
    }

    /// Counts a message that we send.
    #[inline(always)]
    pub fn count(&mut self, peer: Peer, is_eager: bool, len: usize) {
        let (eager, sent) = if self.is_near(peer) {
            (self.near_terms.limits.eager_protocol(len), &mut self.near_terms.sent)
        } else {
            let FarLink { limits, via, .. } = *self.far_link(peer);
            (limits.eager_protocol(len), &mut self.far_sent[via.unwrap_or(Via::Tcp) as usize])
        };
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
        #[cold]
        fn add<'a>(
            place: VacantEntry<'a, Peer, FarLink>,
            limits: &Limits,
            pool: &Arc<Pool>,
        ) -> &'a mut FarLink {
            let link = Link::new(limits, pool);
            place.insert(FarLink {
                link,
                limits: *limits,
                via: None,
                burst: Burst::default(),
                frames_owed: 0,
            })
        }
        match self.far.entry(peer) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) if peer < self.directory.own.ranks => add(new, &self.within_job, &self.pool),
            Entry::Vacant(new) => add(new, &self.between_jobs, &self.pool),
        }
    }

    /// The same with its transport. The first call has that chosen, and with it the eager limit.
    #[inline(always)]
    pub fn far_route(&mut self, peer: Peer, choose: impl FnOnce() -> Via) -> (&mut FarLink, Via) {
        let (eager, far) = (self.far_eager, self.far_link(peer));
        let via = *far.via.get_or_insert_with(|| {
            let via = choose();
            far.limits.eager = eager[via as usize];
            via
        });
        (far, via)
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

    /// Whether a long chunk from that peer is likely to be in no cache of ours. Where ranks share cores, the others' turns
    /// have emptied them. And if we bypass the caches to reach the peer, then it does the same.
    pub fn arrives_uncached(&self, peer: Peer) -> bool {
        let bypasses = |place| self.near[place as usize].policy.has_chosen_to_bypass();
        !self.tuning.copy.per_peer || self.clique.place_of(peer).is_some_and(bypasses)
    }

    /// For a peer of the clique.
    pub fn outlet_and_policy(&mut self, peer: Peer) -> (&mut Outlet, &mut CopyPolicy) {
        let near = &mut self.near[self.clique.place_of(peer).expect("the peer is in the clique") as usize];
        let policy = if self.tuning.copy.per_peer { &mut near.policy } else { &mut self.shared_policy };
        (&mut near.outlet, policy.get(&self.tuning.copy))
    }

    #[inline(always)]
    pub fn to(&mut self, peer: Peer) -> &mut Link {
        self.get(peer).0
    }
}
