//! Where a rank runs. A checkpoint replaces all of this under the running engine.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::sync::{Arc, Mutex};

use rankwire_job::answer::Scene;
use rankwire_job::bulletin::{Bulletin, Question};
use rankwire_job::control::{Control, Page, Terms};
use rankwire_settings::Settings;
use rankwire_sys::memory::View;
use rankwire_transport::shm::{Endpoint, Segment};
use rankwire_transport::socket::{Card, Directory};
use rankwire_transport::{Channels, Members, Partition, Peer, Secret};
use rankwire_tuning::Tuning;

use crate::state::{Home, Limits, Links, Pages, Pool};

/// A job's ranks, and how they are placed.
#[derive(Clone)]
pub struct World {
    pub card: Card,
    pub hosts: Partition,
    /// None of these reaches beyond a host.
    pub cliques: Partition,
}

impl World {
    /// The cliques are those that the settings ask for.
    pub fn new(card: Card, hosts: Partition, settings: &Settings) -> World {
        let listed = settings.clique_finder();
        let key = |rank: Peer| listed(rank as usize).map(|clique| (hosts.part_of(rank), clique)).ok_or(rank);
        World { card, cliques: Partition::by((0..card.ranks).map(key)), hosts }
    }

    /// A job of the ranks that share `control`.
    pub fn on_one_host(control: &Control, settings: &Settings) -> World {
        let ([id, secret @ ..], ranks) = (control.job(), control.pages().len() as u32);
        World::new(Card { id, secret: Secret(secret), ranks }, Partition::whole(ranks), settings)
    }
}

/// The stalled threads that have seen a question of the agent. See `progress/stall.rs`.
#[derive(Default)]
pub(crate) struct RollCall {
    pub question: Question,
    pub is_answered: bool,
    pub present: Vec<i32>,
    pub scenes: Vec<Scene>,
    /// The rank's count of ended stalls, when the first of them spoke.
    pub stalls_ended: u32,
}

/// A thread may still use one that has been replaced. Its shared memory then shows zeroes.
pub(crate) struct Site {
    pub page: View<Page>,
    pub world: World,
    pub settings: Settings,
    pub tuning: Tuning,
    pub pages: Pages,
    /// Our place among the host's ranks.
    pub slot: usize,
    pub bulletin: Bulletin,
    pub roll_call: Mutex<RollCall>,
    clique: Members,
    pool: Arc<Pool>,
}

/// The settings that shape shared memory and credits, on which two ranks of a host cannot differ.
fn shared_terms(settings: &Settings, cliques: &Partition) -> u64 {
    let mut hasher = DefaultHasher::new();
    let Settings { shm_queue_size, shm_ring_size, shm_rings, credits, memory_cap, strict, .. } = settings;
    (shm_queue_size, shm_ring_size, shm_rings, credits, memory_cap, strict, cliques).hash(&mut hasher);
    (&settings.tuning, &settings.topology).hash(&mut hasher);
    hasher.finish()
}

impl Site {
    /// Joins a host as rank `me`. The segment is our clique's.
    pub fn join(
        control: Control,
        world: World,
        me: Peer,
        settings: Settings,
    ) -> io::Result<(Site, Arc<Segment>)> {
        if !control.agree_on(Terms::Settings, shared_terms(&settings, &world.cliques)) {
            return Err(io::Error::other(
                "the cliques, RANKWIRE_SHM_QUEUE_SIZE, RANKWIRE_SHM_RING_SIZE, RANKWIRE_SHM_RINGS, RANKWIRE_CREDITS, \
                 RANKWIRE_STRICT, RANKWIRE_TUNING, RANKWIRE_TOPOLOGY and RANKWIRE_MEMORY_CAP must each be the same on all ranks",
            ));
        }
        let neighbours = world.hosts.mates_of(me);
        let slot = neighbours.place_of(me).filter(|_| neighbours.all().len() == control.pages().len());
        let slot = slot.ok_or_else(|| io::Error::other("it was made for other ranks than this host has"))?;
        let cliques: Vec<_> = neighbours.all().iter().map(|&rank| world.cliques.part_of(rank)).collect();
        let (bulletin, pages) = (control.bulletin(), control.pages().clone());
        let segment = Segment::attach_among(control, &cliques, slot, &settings)?;
        rankwire_datatype::tune(&segment.tuning.copy);
        let site = Site {
            page: segment.own_page(),
            tuning: Tuning::clone(&segment.tuning),
            clique: world.cliques.mates_of(me),
            pool: Pool::new(settings.memory_cap / 2),
            world,
            settings,
            pages: Pages { ranks: neighbours, all: pages },
            slot: slot as usize,
            bulletin,
            roll_call: Mutex::default(),
        };
        Ok((site, segment))
    }

    pub fn home(&self) -> Home {
        Home { page: self.page.clone(), pages: self.pages.clone(), bulletin: self.bulletin.clone() }
    }

    /// What a lane needs to reach its peers from here.
    pub fn open_lane(
        &self,
        segment: &Arc<Segment>,
        number: usize,
        directory: &Arc<Directory>,
    ) -> (Channels, Links) {
        let (shm, ranks) = (Endpoint::open(segment, number), self.world.card.ranks as usize);
        let limits = Limits::within_clique(&self.settings, &self.tuning, shm.largest_frame(), ranks);
        let links = Links::new(
            self.clique.clone(),
            limits,
            &self.tuning,
            directory.clone(),
            self.pool.clone(),
            &self.settings,
        );
        (Channels { clique: self.clique.clone(), shm, networks: None }, links)
    }
}
