//! The lanes of one process, and what they share.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::sync::{Arc, OnceLock};

use rankwire_settings::Settings;
use rankwire_sys::control::{Control, Page};
use rankwire_sys::lock::BiasedLock;
use rankwire_sys::memory::View;
use rankwire_transport::shm::{Board, Endpoint, Segment};
use rankwire_transport::socket::{Card, Directory};
use rankwire_transport::{LANES, Peer};

use crate::handle::Lane;
use crate::jobs::Watch;
use crate::lane::{Limits, Links, State};
use crate::tasks::Tasks;

pub struct Engine {
    /// Each is opened by its first communicator.
    lanes: [OnceLock<Box<Lane>>; LANES],
    pub(crate) page: View<Page>,
    pub(crate) segment: Arc<Segment>,
    pub(crate) me: Peer,
    pub(crate) directory: Arc<Directory>,
    pub(crate) watch: OnceLock<Watch>,
    settings: Settings,
}

/// The settings that shape shared memory and credits, on which two ranks cannot differ.
fn shared_terms(settings: &Settings) -> u64 {
    let mut hasher = DefaultHasher::new();
    let Settings { shm_queue_size, shm_ring_size, shm_rings, credits, memory_cap, .. } = settings;
    (shm_queue_size, shm_ring_size, shm_rings, credits, memory_cap).hash(&mut hasher);
    hasher.finish()
}

impl Engine {
    /// Joins a clique as its rank `me`. An engine lasts as long as the process.
    pub fn start(control: Control, me: Peer, settings: Settings) -> io::Result<&'static Engine> {
        if !control.agree_on(shared_terms(&settings)) {
            return Err(io::Error::other(
                "RANKWIRE_SHM_QUEUE_SIZE, RANKWIRE_SHM_RING_SIZE, RANKWIRE_SHM_RINGS, RANKWIRE_CREDITS and \
                 RANKWIRE_MEMORY_CAP must each be the same on all ranks",
            ));
        }
        let ([id, secret], ranks) = (control.job(), control.pages().len() as u32);
        let segment = Segment::attach(control, me, &settings)?;
        Ok(Box::leak(Box::new(Engine {
            lanes: Default::default(),
            page: segment.own_page(),
            segment,
            me,
            directory: Directory::new(Card { id, secret, ranks }),
            watch: OnceLock::new(),
            settings,
        })))
    }

    #[inline]
    pub fn lane(&'static self, number: usize) -> &'static Lane {
        self.lanes[number].get_or_init(|| {
            let (endpoint, peers) = (Endpoint::open(&self.segment, number), self.segment.ranks());
            let limits =
                Limits::new(&self.settings, peers, endpoint.largest_frame(), self.segment.is_crowded());
            let links = Links::new(peers, limits, Limits::between_jobs(&self.settings));
            Box::new(Lane {
                state: BiasedLock::new(State::new(endpoint, links, self.me, self.page.clone())),
                tasks: Tasks::default(),
                engine: self,
                number,
                crowded: self.segment.is_crowded(),
            })
        })
    }

    pub(crate) fn open_lanes(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().filter_map(|lane| lane.get().map(Box::as_ref))
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Whether that process can map the same memory as this one.
    pub fn shares_memory_with(&self, peer: Peer) -> bool {
        (peer as usize) < self.segment.ranks()
    }

    /// Wakes a process that shares memory with this one, after a change there that it may wait for.
    pub fn wake_peer(&self, peer: Peer) {
        self.segment.doorbell(peer).ring();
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
    pub fn join_board(&self, number: u32, members: Vec<Peer>, me: usize) -> Board {
        Board::join(&self.segment, number, members, me)
    }
}
