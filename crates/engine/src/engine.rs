//! The lanes of one process, and what they share.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::sync::{Arc, Mutex, OnceLock};

use rankwire_datatype::Buffer;
use rankwire_settings::Settings;
use rankwire_sys::bulletin::Bulletin;
use rankwire_sys::control::{Control, Page};
use rankwire_sys::lock::BiasedLock;
use rankwire_sys::memory::View;
use rankwire_transport::shm::{Board, Endpoint, Segment};
use rankwire_transport::socket::{Card, Directory};
use rankwire_transport::{Channels, LANES, Members, Partition, Peer, Secret};

use crate::attend::Attendant;
use crate::handle::Lane;
use crate::lane::{Limits, Links, State};
use crate::networks::Watch;
use crate::stall::RollCall;
use crate::tasks::Tasks;

/// A job's ranks, and how they are placed.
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

pub struct Engine {
    /// Each is opened by its first communicator.
    lanes: [OnceLock<Box<Lane>>; LANES],
    pub(crate) page: View<Page>,
    pub(crate) segment: Arc<Segment>,
    pub(crate) me: Peer,
    pub world: World,
    clique: Members,
    pub(crate) has_met_jobs: AtomicBool,
    pub(crate) directory: Arc<Directory>,
    pub(crate) watch: OnceLock<Watch>,
    settings: Settings,
    pub(crate) bulletin: Bulletin,
    /// Our place among the host's ranks.
    pub(crate) seat: usize,
    pub(crate) attendant: OnceLock<&'static dyn Attendant>,
    /// How many of the bulletin's ends have been attended to.
    pub(crate) ends_seen: Mutex<usize>,
    pub(crate) reviews: AtomicU32,
    pub(crate) roll_call: Mutex<RollCall>,
    /// The threads that only make progress.
    pub(crate) own_threads: AtomicUsize,
    pub(crate) has_own_requests: AtomicBool,
}

/// The settings that shape shared memory and credits, on which two ranks of a host cannot differ.
fn shared_terms(settings: &Settings, cliques: &Partition) -> u64 {
    let mut hasher = DefaultHasher::new();
    let Settings { shm_queue_size, shm_ring_size, shm_rings, credits, memory_cap, strict, .. } = settings;
    (shm_queue_size, shm_ring_size, shm_rings, credits, memory_cap, strict, cliques).hash(&mut hasher);
    hasher.finish()
}

impl Engine {
    /// Joins a job as its rank `me`. `control` is our host's. An engine lasts as long as the process.
    pub fn start(
        control: Control,
        world: World,
        me: Peer,
        settings: Settings,
    ) -> io::Result<&'static Engine> {
        if !control.agree_on(shared_terms(&settings, &world.cliques)) {
            return Err(io::Error::other(
                "the cliques, RANKWIRE_SHM_QUEUE_SIZE, RANKWIRE_SHM_RING_SIZE, RANKWIRE_SHM_RINGS, RANKWIRE_CREDITS, \
                 RANKWIRE_STRICT and RANKWIRE_MEMORY_CAP must each be the same on all ranks",
            ));
        }
        let neighbours = world.hosts.mates_of(me);
        let seat = neighbours.place_of(me).filter(|_| neighbours.all().len() == control.pages().len());
        let seat = seat.ok_or_else(|| io::Error::other("it was made for other ranks than this host has"))?;
        let cliques: Vec<_> = neighbours.all().iter().map(|&rank| world.cliques.part_of(rank)).collect();
        if settings.strict {
            Buffer::keep_types();
        }
        let bulletin = control.bulletin();
        let segment = Segment::attach_among(control, &cliques, seat, &settings)?;
        Ok(Box::leak(Box::new(Engine {
            lanes: Default::default(),
            page: segment.own_page(),
            segment,
            me,
            clique: world.cliques.mates_of(me),
            has_met_jobs: AtomicBool::new(false),
            directory: Directory::new(world.card),
            world,
            watch: OnceLock::new(),
            settings,
            bulletin,
            seat: seat as usize,
            attendant: OnceLock::new(),
            ends_seen: Mutex::default(),
            reviews: AtomicU32::default(),
            roll_call: Mutex::default(),
            own_threads: AtomicUsize::default(),
            has_own_requests: AtomicBool::default(),
        })))
    }

    #[inline]
    pub fn lane(&'static self, number: usize) -> &'static Lane {
        self.lanes[number].get().map_or_else(|| self.open_lane(number), Box::as_ref)
    }

    #[cold]
    fn open_lane(&'static self, number: usize) -> &'static Lane {
        let lane = self.lanes[number].get_or_init(|| {
            let (shm, is_whole_job) = (Endpoint::open(&self.segment, number), self.world.cliques.is_whole());
            let limits =
                Limits::within_clique(&self.settings, &self.segment, shm.largest_frame(), is_whole_job);
            let links = Links::new(self.clique.clone(), limits, self.directory.clone(), &self.settings);
            let channels = Channels { clique: self.clique.clone(), shm, networks: None };
            Box::new(Lane {
                state: BiasedLock::new(State::new(
                    channels,
                    links,
                    self.me,
                    self.page.clone(),
                    self.bulletin.clone(),
                )),
                tasks: Tasks::default(),
                engine: self,
                number,
                crowded: self.segment.is_crowded(),
            })
        });
        for end in self.bulletin.ends().filter(|end| end.has_failed) {
            lane.state.lock().bury(end.rank);
        }
        lane
    }

    pub(crate) fn open_lanes(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().filter_map(|lane| lane.get().map(Box::as_ref))
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Whether that process is in our clique.
    pub fn shares_memory_with(&self, peer: Peer) -> bool {
        self.clique.place_of(peer).is_some()
    }

    fn place_of(&self, peer: Peer) -> u32 {
        self.clique.place_of(peer).expect("the peer is in the clique")
    }

    /// Wakes a process that shares memory with this one, after a change there that it may wait for.
    pub fn wake_peer(&self, peer: Peer) {
        self.segment.doorbell(self.place_of(peer)).ring();
    }

    /// Whether there are more ranks than cores to run them.
    pub fn is_crowded(&self) -> bool {
        self.segment.is_crowded()
    }

    /// Wakes our own sleeping threads, after something outside the engine has ended their wait.
    pub fn wake_threads(&self) {
        self.page.doorbell.ring();
    }

    /// Whether that many ranks should use a board. All ranks of a clique give the same answer.
    pub fn board_suits(&self, members: usize) -> bool {
        Board::suits(&self.segment, members)
    }

    /// See [`Board::reserve`].
    pub fn reserve_board(&self, members: usize) -> Option<u32> {
        Board::reserve(&self.segment, members)
    }

    /// See [`Board::join`].
    pub fn join_board(&self, number: u32, members: impl Iterator<Item = Peer>, me: usize) -> Board {
        Board::join(&self.segment, number, members.map(|peer| self.place_of(peer)).collect(), me)
    }
}
