//! The lanes of one process, and what they share.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use rankwire_datatype::Buffer;
use rankwire_job::answer::{Frames, Need, Whereabouts};
use rankwire_job::bulletin::End;
use rankwire_job::control::Control;
use rankwire_settings::Settings;
use rankwire_sys::latest::Latest;
use rankwire_sys::lock::BiasedLock;
use rankwire_sys::mutex::lock;
use rankwire_transport::shm::Segment;
use rankwire_transport::socket::Directory;
use rankwire_transport::{LANES, Members, Peer};
use rankwire_tuning::Tuning;

use crate::events::Listener;
use crate::frame::Notice;
use crate::helper::Helper;
use crate::protocol::Pending;
use crate::site::{Site, World};
use crate::state::LaneState;
use crate::tasks::Tasks;
use crate::threads::KnownThreads;

/// One set of matching queues and channels to every peer, with its own lock. MPICH calls it a VCI.
#[repr(align(128))]
pub struct Lane {
    pub(crate) state: BiasedLock<LaneState>,
    pub(crate) tasks: Tasks,
    /// How many it has, for threads that have not locked it.
    pub(crate) services: AtomicU32,
    pub(crate) engine: &'static Engine,
    pub(crate) number: usize,
}

/// The layer above, which knows what contexts stand for. No lane's lock is held when it is called.
pub trait Attendant: Sync {
    fn hear(&self, lane: &'static Lane, from: Peer, notice: Notice);

    /// If the rank has failed, the engine has failed the operations with it.
    fn note_end(&self, end: End);

    /// `None` for what the program never waits for. It leaves out the origin.
    fn describe(&self, pending: Pending) -> Option<Need>;

    /// Where its communicator was made. That takes far longer to tell.
    fn origin(&self, pending: Pending) -> Option<Whereabouts>;

    /// This thread's stack, innermost first.
    fn stack(&self) -> Vec<Frames>;

    /// In words, if this thread runs a script. It may wait for the interpreter's lock.
    fn script_line(&self) -> Option<String>;
}

pub struct Engine {
    /// Each is opened by its first communicator.
    lanes: [OnceLock<Box<Lane>>; LANES],
    pub(crate) site: Latest<Site>,
    pub(crate) segment: Mutex<Arc<Segment>>,
    pub(crate) me: Peer,
    /// These three are as at the job's start. Ranks choose algorithms by them, and must choose alike
    /// even if one does so before a restart and another after.
    pub world: World,
    clique: Members,
    pub tuning: Arc<Tuning>,
    may_move: AtomicBool,
    pub(crate) has_met_jobs: AtomicBool,
    pub(crate) has_networks: AtomicBool,
    pub(crate) directory: Arc<Directory>,
    pub(crate) attendant: OnceLock<&'static dyn Attendant>,
    /// How many of the bulletin's ends have been attended to.
    pub(crate) ends_seen: Mutex<usize>,
    pub(crate) reviews: AtomicU32,
    pub threads: KnownThreads,
    pub(crate) helper: Helper,
    pub(crate) has_own_requests: AtomicBool,
    /// No lane opens while it is locked.
    listener: Mutex<Option<Listener>>,
}

impl Engine {
    /// Joins a job as its rank `me`. `control` is our host's. An engine lasts as long as the process.
    pub fn start(
        control: Control,
        world: World,
        me: Peer,
        settings: Settings,
    ) -> io::Result<&'static Engine> {
        if settings.strict {
            Buffer::keep_types();
        }
        let (site, segment) = Site::join(control, world.clone(), me, settings)?;
        let helper = Helper::default();
        if world.card.ranks > 1 {
            helper.expect_peers();
        }
        Ok(Box::leak(Box::new(Engine {
            lanes: Default::default(),
            site: Latest::new(site),
            tuning: segment.tuning.clone(),
            segment: Mutex::new(segment),
            me,
            clique: world.cliques.mates_of(me),
            may_move: AtomicBool::default(),
            has_met_jobs: AtomicBool::default(),
            has_networks: AtomicBool::default(),
            directory: Directory::new(world.card),
            world,
            attendant: OnceLock::new(),
            ends_seen: Mutex::default(),
            reviews: AtomicU32::default(),
            threads: KnownThreads::default(),
            helper,
            has_own_requests: AtomicBool::default(),
            listener: Mutex::default(),
        })))
    }

    #[inline(always)]
    pub(crate) fn site(&self) -> &'static Site {
        self.site.get()
    }

    #[inline]
    pub fn lane(&'static self, number: usize) -> &'static Lane {
        self.lanes[number].get().map_or_else(|| self.open_lane(number), Box::as_ref)
    }

    #[cold]
    fn open_lane(&'static self, number: usize) -> &'static Lane {
        let listener = lock(&self.listener);
        let lane = self.lanes[number].get_or_init(|| {
            let (site, segment) = (self.site(), lock(&self.segment));
            let ways = site.open_lane(&segment, number, &self.directory);
            let mut state = LaneState::new(ways, (self.me, number), site.home(), &self.helper);
            state.matching.set_listener(*listener);
            let (state, services) = (BiasedLock::new(state), AtomicU32::default());
            Box::new(Lane { state, tasks: Tasks::new(), services, engine: self, number })
        });
        drop(listener);
        for end in self.site().bulletin.ends().filter(|end| end.has_failed) {
            lane.state.lock().mark_failed(end.rank);
        }
        lane
    }

    pub(crate) fn open_lanes(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().filter_map(|lane| lane.get().map(Box::as_ref))
    }

    /// Has all lanes report their events, or stop that.
    pub fn set_listener(&self, listener: Option<Listener>) {
        let mut current = lock(&self.listener);
        *current = listener;
        self.open_lanes().for_each(|lane| lane.state.lock().matching.set_listener(listener));
    }

    pub fn settings(&self) -> &'static Settings {
        &self.site().settings
    }

    /// How the ranks are placed now. It differs from `world` only after a restart.
    pub fn whereabouts(&self) -> &'static World {
        &self.site().world
    }

    /// A thread of the caller's will [`Engine::pause`] us, and ranks of one clique may then part. Call it before
    /// any traffic, which must all be in lane 0.
    pub fn expect_moves(&self) {
        self.may_move.store(true, Ordering::Relaxed);
    }

    pub fn may_move(&self) -> bool {
        self.may_move.load(Ordering::Relaxed)
    }

    /// Whether that process was in our clique at the start.
    pub fn is_of_our_clique(&self, peer: Peer) -> bool {
        self.clique.place_of(peer).is_some()
    }

    /// Whether it is still on our host, too.
    pub fn can_share_memory_with(&self, peer: Peer) -> bool {
        self.is_of_our_clique(peer) && self.site().pages.ranks.place_of(peer).is_some()
    }

    /// Wakes a process that shares memory with this one, after a change there that it may wait for.
    pub fn wake_peer(&self, peer: Peer) {
        self.site().pages.of(peer).doorbell.ring();
    }

    /// Says that we use that GPU. Returns how many ranks of this host have said so.
    pub fn ranks_on_gpu(&self, gpu: u64) -> usize {
        let pages = &self.site().pages;
        if pages.of(self.me).gpu.load(Ordering::Relaxed) != gpu {
            pages.of(self.me).gpu.store(gpu, Ordering::Relaxed);
        }
        pages.all.iter().filter(|page| page.gpu.load(Ordering::Relaxed) == gpu).count()
    }

    /// Whether there were more ranks than cores to run them, at the start.
    pub fn is_oversubscribed(&self) -> bool {
        self.tuning.host.is_oversubscribed()
    }

    /// Whether to receive past a core's caches, being too small for each of its ranks to send and to receive that much.
    pub fn should_bypass_caches(&self, bytes: usize) -> bool {
        bytes >= self.tuning.copy.bypass_in_collectives
    }

    /// Wakes our own sleeping threads, after something outside the engine has ended their wait.
    pub fn wake_threads(&self) {
        self.site().page.doorbell.ring();
    }

    /// The same without a fence, under a lock that those threads take to look at what they wait for.
    #[inline]
    pub fn wake_threads_under_lock(&self) {
        self.site().page.doorbell.ring_under_lock();
    }

    /// Runs `act` on the clique's shared memory, while no other thread does.
    pub fn with_segment<R>(&self, act: impl FnOnce(&Segment) -> R) -> R {
        act(&lock(&self.segment))
    }

    /// The numbers by which the segment knows these members of our clique.
    pub fn places_in_clique(&self, members: impl Iterator<Item = Peer>) -> Vec<Peer> {
        members.map(|peer| self.clique.place_of(peer).expect("the peer is in the clique")).collect()
    }
}
