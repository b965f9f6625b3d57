//! The whole of a lane's state, and the start and end of an operation in it.

use std::collections::{BTreeSet, VecDeque};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use std::task::Waker;
use std::time::Instant;

use rankwire_datatype::{Buffer, Fold};
use rankwire_job::bulletin::Bulletin;
use rankwire_job::control::Page;
use rankwire_sys::doorbell::Knocker;
use rankwire_sys::memory::View;
use rankwire_transport::{Channels, Peer, Via};

use super::faults::{Faults, Loss};
use super::inboxes::Inboxes;
use super::links::Links;
use super::lookout::{Lookout, Pages};
use super::message::Message;
use super::op::{Op, Stage, Watcher};
use super::spares::Spares;
use crate::counters::Counters;
use crate::events::Tap;
use crate::frame::Notice;
use crate::helper::Helper;
use crate::markers::Markers;
use crate::matching::{Posted, Unexpected};
use crate::slab::{Id, Slab};

/// The bits of [`MatchState::detours`]: the lane has yet to ask for a helper, and a tool listens.
pub const UNHELPED: usize = 1;
pub const TAPPED: usize = 2;

/// An RTS that has matched. If the address is not zero, we could also read the data from there ourselves.
#[derive(Clone, Copy)]
pub struct Pull {
    pub peer: Peer,
    pub send: Id,
    pub receive: Id,
    pub address: u64,
    /// The bytes before those that we have read ourselves.
    pub unread: usize,
}

/// What a lane shares with the other processes of its host.
pub struct Home {
    pub page: View<Page>,
    pub pages: Pages,
    pub bulletin: Bulletin,
}

/// What a thread sleeps on once the networks are open.
pub struct Watch {
    pub knocker: Knocker,
    pub alarms: Vec<OwnedFd>,
}

/// The lane without its channels, which are borrowed while frames are handled.
pub struct MatchState {
    pub ops: Slab<Op>,
    /// By the operations' indices. An entry counts only while its operation's watcher is a task.
    wakers: Vec<Waker>,
    pub posted: Posted,
    pub unexpected: Unexpected<Message>,
    pub inboxes: Inboxes,
    pub spares: Spares,
    pub links: Links,
    /// The peers that have a backlog.
    pub backlogged: Vec<Peer>,
    /// Those that we have parked sends for. Some may have gone since.
    pub with_parked: Vec<Peer>,
    /// The peers that lack credit which we cannot give. Some may have got it since.
    pub starved: Vec<Peer>,
    /// A checkpoint is emptying the channels, so parked sends stay where they are.
    pub is_paused: bool,
    /// It has been through a checkpoint.
    pub has_moved: bool,
    /// Whether a send has ever been retracted. See [`rankwire_job::fates`].
    pub has_cancelled: bool,
    /// Those that wait for our CTS or FIN.
    pub matched: Vec<Pull>,
    /// Those of them that have come with an export of device memory.
    pub exports: Vec<(Pull, Box<[u8]>)>,
    /// The receives of streams from device memory, and whether one of their two endings has come.
    pub staged: Vec<(Pull, bool)>,
    /// Those that have had our CTS, and that we will read ourselves if their streams stall.
    pub pulls: VecDeque<Pull>,
    /// The receives that would rather reduce a stream's chunks than store them. An entry may outlive its receive,
    /// whose name comes round again, so it does not keep the fold alive.
    pub folds: Vec<(Id, Weak<Fold>)>,
    /// When we first found no frame for any of `pulls`, and had no chunk to write.
    pub stalled_since: Option<Instant>,
    /// How often the inline path may still pass other work by, before it must leave a receive to the progress loop.
    pub inline_turns: u32,
    /// Zero unless the lane had tasks or services at its last progress, or has got one since. A word is quicker to test than a byte.
    pub tasks: usize,
    /// Why a receive must be posted on the general path. They share a word, so that the inline path makes one test.
    pub detours: usize,
    pub helper: &'static Helper,
    /// It is the helper that is making progress.
    pub is_helped: bool,
    /// Whether there are tasks that the helper may poll.
    pub has_shared_tasks: bool,
    /// What our page says of this lane's work.
    pub shows_work: bool,
    pub credit_waits: u64,
    /// Counts what has happened, apart from the sending of messages.
    pub events: u64,
    /// Counts the steps that have sent or served something.
    pub chores: u64,
    pub network_moves: u64,
    /// It changes whenever an operation gets an outcome.
    pub endings: u64,
    pub faults: Option<Box<Faults>>,
    pub tap: Option<Box<Tap>>,
    pub losses: Vec<Loss>,
    /// The peers of other jobs that have said farewell and not spoken since.
    pub leavers: BTreeSet<Peer>,
    /// Whether the helper has left it to the program to look for sends that they will never receive.
    pub has_new_leavers: bool,
    /// With their senders.
    pub notices: Vec<(Peer, Notice)>,
    pub markers: Markers,
    pub me: Peer,
    pub lane: usize,
    pub page: View<Page>,
    pub pages: Pages,
    pub bulletin: Bulletin,
}

pub struct LaneState {
    pub matching: MatchState,
    pub channels: Channels,
    /// Counts calls of `progress`, to schedule looks at other lanes.
    pub polls: u32,
    pub lookout: Lookout,
    /// See [`crate::Requests::memo`]. It goes with that count of endings.
    pub memo: (u64, Vec<u32>),
    /// Until when tests and probes leave the networks alone.
    pub rest: Option<Instant>,
    /// The calls of [`crate::Engine::start_together`] that have far sends held back, and whether one has been.
    pub gatherers: u32,
    pub has_gathered: bool,
    /// It comes and goes with the networks.
    pub watch: Option<Arc<Watch>>,
}

impl LaneState {
    pub fn new(
        (channels, links): (Channels, Links),
        (me, lane): (Peer, usize),
        Home { page, pages, bulletin }: Home,
        helper: &'static Helper,
    ) -> LaneState {
        let matching = MatchState {
            ops: Slab::default(),
            wakers: Vec::new(),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            inboxes: Inboxes::default(),
            spares: Spares::default(),
            inline_turns: links.tuning.message.inline_turns,
            links,
            backlogged: Vec::new(),
            with_parked: Vec::new(),
            starved: Vec::new(),
            is_paused: false,
            has_moved: false,
            has_cancelled: false,
            matched: Vec::new(),
            exports: Vec::new(),
            staged: Vec::new(),
            pulls: VecDeque::new(),
            folds: Vec::new(),
            stalled_since: None,
            tasks: 0,
            detours: UNHELPED,
            helper,
            is_helped: false,
            has_shared_tasks: false,
            shows_work: false,
            credit_waits: 0,
            events: 0,
            chores: 0,
            network_moves: 0,
            endings: 0,
            faults: None,
            tap: None,
            losses: Vec::new(),
            leavers: BTreeSet::new(),
            has_new_leavers: false,
            notices: Vec::new(),
            markers: Markers::default(),
            me,
            lane,
            page,
            pages,
            bulletin,
        };
        LaneState {
            matching,
            channels,
            polls: 0,
            lookout: Lookout::default(),
            memo: Default::default(),
            rest: None,
            gatherers: 0,
            has_gathered: false,
            watch: None,
        }
    }
}

impl MatchState {
    pub fn wants_room(&self) -> bool {
        !self.backlogged.is_empty()
    }

    pub fn add_to(&mut self, counters: &mut Counters) {
        counters.shm.add(&self.links.near_terms.sent);
        counters.socket.add(&self.links.far_sent[Via::Socket as usize]);
        counters.tcp.add(&self.links.far_sent[Via::Tcp as usize]);
        counters.fabric.add(&self.links.far_sent[Via::Fabric as usize]);
        counters.credit_waits += self.credit_waits;
        counters.posted += self.posted.len() as u64;
        counters.unexpected += self.unexpected.len() as u64;
        for &peer in &self.backlogged {
            let backlog = self.links.to(peer).backlog.as_ref();
            counters.backlog +=
                backlog.map_or(0, |backlog| backlog.ordered.len() + backlog.streams.len()) as u64;
        }
    }

    #[inline(always)]
    pub fn start(&mut self, buffer: Buffer, stage: Stage, peer: Peer, owner: u32) -> Id {
        self.ops.insert(Op::new(buffer, stage, peer, owner))
    }

    /// Has the operation wake that task when it gets an outcome.
    pub fn set_waker(&mut self, id: Id, waker: &Waker) {
        let index = id.index() as usize;
        if index >= self.wakers.len() {
            self.wakers.resize(index + 1, Waker::noop().clone());
        }
        self.wakers[index].clone_from(waker);
        self.ops[id].watcher = Watcher::Task;
    }

    #[inline(always)]
    pub fn finish(&mut self, id: Id) {
        let op = &mut self.ops[id];
        op.stage = Stage::Done;
        if !op.buffer.is_plain() {
            op.claim_failure();
        }
        self.endings += 1;
        if let Some(tap) = &mut self.tap {
            tap.end(id);
        }
        match op.watcher {
            Watcher::Nobody => self.detach(id),
            _ => self.wake_watcher(id),
        }
        // Another thread may be asleep on this operation.
        self.page.doorbell.ring_under_lock();
    }

    #[inline(always)]
    pub fn wake_watcher(&self, id: Id) {
        if self.ops[id].watcher == Watcher::Task {
            self.wakers[id.index() as usize].wake_by_ref();
        }
    }

    pub fn finish_cancelled(&mut self, id: Id) {
        // A send that was withdrawn because of a fault reports that instead.
        let outcome = &mut self.ops[id].outcome;
        outcome.cancelled = outcome.fault.is_none();
        self.finish(id);
    }

    /// Forgets an operation that has an outcome. That withdraws a receive that is held up.
    #[inline(always)]
    pub fn retire(&mut self, id: Id) {
        if self.ops.remove(id).is_posted() {
            self.posted.remove(id);
        }
    }

    /// Lets an operation run on unobserved.
    #[inline(never)]
    pub fn detach(&mut self, id: Id) {
        self.ops[id].watcher = Watcher::Nobody;
        if matches!(self.ops[id].stage, Stage::Done) {
            self.ops.remove(id);
        }
    }

    pub fn is_unfinished(&mut self, id: Id) -> bool {
        self.ops.get(id).is_some_and(|op| op.outcome().is_none())
    }
}
