//! The state of one lane: its operations, queues and channels. All of it is behind the lane's lock.

mod backlog;
mod credit;
mod cut;
mod far;
mod faults;
mod halves;
mod limits;
mod links;
mod losses;
mod parked;
mod pending;
mod receive;
mod rendezvous;
mod send;
mod short;
mod sink;
mod spares;
mod starved;
mod stores;

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Instant;

pub use credit::Pool;
pub use cut::{Inventory, Logged};
use faults::Faults;
pub use halves::{has_room_for_halves, suits_halves};
pub use limits::{Limits, OVERHEAD};
pub use links::Links;
pub use pending::{Activity, Focus, Pending};
use rankwire_datatype::{Buffer, Fold};
use rankwire_job::bulletin::Bulletin;
use rankwire_job::control::Page;
use rankwire_sys::memory::View;
use rankwire_transport::{Channels, Flow, Peer, Via};
use receive::Message;
pub use send::LONGEST_UNCUT;
pub use short::is_tiny;
use spares::Spares;

use crate::counters::Counters;
use crate::frame::{Label, Notice};
use crate::markers::Markers;
use crate::matching::{Posted, Unexpected};
use crate::networks::Watch;
use crate::site::Site;
use crate::slab::{Id, Slab};

/// With this many receives posted, it pays to look for a run of messages.
const BURST: usize = 4;
const BURSTS_IN_A_ROW: u32 = 61;

/// Why an operation has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The peer is dead.
    Lost,
    /// It is a receive from any source, and a rank that might have been that is dead. A ticket's goes on.
    Held,
    /// These three are the reasons for closing a context: the program has asked for it...
    Revoked,
    /// ...the ranks disagree on a collective...
    Abandoned,
    /// ...or a death has left the others out of step.
    Broken,
    /// The message has arrived, but its type is not the receive's. Each is a `Digest::kind`.
    Mistyped { sent: u8, wanted: u8 },
}

/// How an operation ended. A send's says only whether it was cancelled, or has failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub source: i32,
    pub tag: i32,
    /// With [`Fault::Lost`], it is the peer.
    pub signature: u32,
    pub cancelled: bool,
    pub fault: Option<Fault>,
    /// The length of the message.
    pub len: usize,
    /// The bytes stored: fewer than `len` if the buffer was too short, or the message ended inside an element.
    pub received: usize,
}

impl Outcome {
    pub const EMPTY: Outcome = Outcome {
        source: crate::ANY_SOURCE,
        tag: crate::ANY_TAG,
        signature: 0,
        cancelled: false,
        fault: None,
        len: 0,
        received: 0,
    };

    #[inline(always)]
    fn of(label: Label, len: usize, received: usize) -> Outcome {
        let Label { envelope, signature } = label;
        Outcome { source: envelope.source, tag: envelope.tag, signature, len, received, ..Outcome::EMPTY }
    }

    pub fn failed(peer: Peer, fault: Fault) -> Outcome {
        Outcome { signature: peer, fault: Some(fault), ..Outcome::EMPTY }
    }
}

#[derive(Clone, Copy)]
enum Stage {
    /// A receive that has not matched.
    Posted,
    /// A send whose offer has not been answered, or that is parked.
    Offered {
        label: Label,
        is_retracted: bool,
    },
    /// In these two, data is on its way.
    Sending,
    Receiving,
    /// A receive that has stored the first chunks of a stream.
    Filling {
        arrived: usize,
    },
    /// A posted receive that reports [`Fault::Held`].
    Held,
    Done,
}

pub struct Op {
    buffer: Buffer,
    stage: Stage,
    peer: Peer,
    outcome: Outcome,
    /// Nobody will ask for the outcome.
    pub detached: bool,
    /// See [`crate::Lane::receive_past_caches`].
    bypasses_caches: bool,
    /// A number of the caller's, such as the handle whose error handler applies.
    pub owner: u32,
}

impl Op {
    #[inline(always)]
    fn new(buffer: Buffer, stage: Stage, peer: Peer, owner: u32) -> Op {
        Op { buffer, stage, peer, outcome: Outcome::EMPTY, detached: false, bypasses_caches: false, owner }
    }

    #[inline(always)]
    pub fn outcome(&self) -> Option<Outcome> {
        matches!(self.stage, Stage::Held | Stage::Done).then_some(self.outcome)
    }

    #[inline(always)]
    pub fn is_posted(&self) -> bool {
        matches!(self.stage, Stage::Posted | Stage::Held)
    }

    /// Whether `payload` is all of a message of that length, and a plain copy of it ends this receive.
    #[inline(always)]
    fn takes_whole(&self, len: usize, payload: &[u8]) -> bool {
        len == payload.len() && len <= self.buffer.len() && self.buffer.is_plain() && !self.detached
    }

    fn is_offered_to(&self, to: Peer) -> bool {
        matches!(self.stage, Stage::Offered { .. }) && self.peer == to
    }

    /// It is a send that has not ended, or a receive that has matched and not ended.
    pub fn is_under_way(&self) -> bool {
        !matches!(self.stage, Stage::Posted | Stage::Held | Stage::Done)
    }
}

/// An accepted offer whose data we could also fetch ourselves.
struct Pull {
    peer: Peer,
    send: Id,
    receive: Id,
    address: u64,
}

/// The lane without its channels, which are borrowed while frames are handled.
pub struct Books {
    pub ops: Slab<Op>,
    posted: Posted,
    unexpected: Unexpected<Message>,
    spares: Spares,
    links: Links,
    /// The peers that have a backlog.
    backlogged: Vec<Peer>,
    /// The peers that lack credit which we cannot give. Some may have got it since.
    starved: Vec<Peer>,
    /// A checkpoint is emptying the channels, so parked sends stay where they are.
    pub is_paused: bool,
    /// Offers that have matched and wait for an answer.
    matched: Vec<Pull>,
    pulls: VecDeque<Pull>,
    /// The receives that would rather reduce a stream's chunks than store them. An entry may outlive its receive,
    /// whose name comes round again, so it does not keep the fold alive.
    folds: Vec<(Id, Weak<Fold>)>,
    /// When we first found no frame for any of `pulls`, and had no chunk to write.
    stalled_since: Option<Instant>,
    credit_waits: u64,
    /// Counts what has happened, apart from the sending of messages.
    events: u64,
    network_moves: u64,
    faults: Option<Box<Faults>>,
    losses: Vec<losses::Loss>,
    /// With their senders.
    pub notices: Vec<(Peer, Notice)>,
    markers: Markers,
    me: Peer,
    page: View<Page>,
    bulletin: Bulletin,
}

pub struct State {
    pub books: Books,
    pub channels: Channels,
    /// Counts calls of `progress`, to schedule looks at other lanes.
    pub polls: u32,
    /// For `is_progress_due`.
    runs: u32,
    /// It comes and goes with the networks.
    pub(crate) watch: Option<Arc<Watch>>,
}

impl State {
    pub(crate) fn new(channels: Channels, links: Links, me: Peer, site: &Site) -> State {
        let books = Books {
            ops: Slab::default(),
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            spares: Spares::default(),
            links,
            backlogged: Vec::new(),
            starved: Vec::new(),
            is_paused: false,
            matched: Vec::new(),
            pulls: VecDeque::new(),
            folds: Vec::new(),
            stalled_since: None,
            credit_waits: 0,
            events: 0,
            network_moves: 0,
            faults: None,
            losses: Vec::new(),
            notices: Vec::new(),
            markers: Markers::default(),
            me,
            page: site.page.clone(),
            bulletin: site.bulletin.clone(),
        };
        State { books, channels, polls: 0, runs: 0, watch: None }
    }

    /// The old channels must have been drained.
    pub(crate) fn move_to(&mut self, channels: Channels, links: Links, site: &Site) {
        let books = &mut self.books;
        let old = std::mem::replace(&mut books.links, links);
        books.links.succeed(old);
        // What a rank that was done early has yet to send is markers, which nobody waits for.
        books.backlogged.clear();
        books.starved.clear();
        books.is_paused = false;
        books.links.with_parked().into_iter().for_each(|peer| books.review_parked(peer));
        (self.channels, books.page, books.bulletin) = (channels, site.page.clone(), site.bulletin.clone());
    }

    /// Handles what has arrived and sends what there is room for. Returns whether anything moved.
    #[inline(always)]
    pub fn progress(&mut self) -> bool {
        self.polls = self.polls.wrapping_add(1);
        let arrived = self.channels.shm.has_arrivals();
        if arrived {
            self.poll();
        }
        let heard = self.channels.networks.is_some() && self.attend_networks();
        let moved = self.books.has_chores() && self.do_chores();
        arrived || heard || moved
    }

    #[inline(never)]
    fn poll(&mut self) {
        self.books.events += 1;
        // A burst serves only one peer, so now and then the others must get their turn.
        let may_burst = self.books.posted.len() >= BURST && !self.polls.is_multiple_of(BURSTS_IN_A_ROW);
        if may_burst
            && self.take_burst()
            && (self.books.posted.is_empty() || !self.channels.shm.has_arrivals())
        {
            return;
        }
        let books = &mut self.books;
        self.channels.poll(
            #[inline(always)]
            |peer, header, payload| books.handle(peer, header, payload),
        );
    }

    /// Handles every frame that was put in shared memory before now, and sends none.
    pub fn drain(&mut self) {
        let books = &mut self.books;
        self.channels.poll(|peer, header, payload| {
            books.events += 1;
            books.handle(peer, header, payload);
            Flow::Continue
        });
    }

    #[inline(never)]
    fn do_chores(&mut self) -> bool {
        let answered = self.answer_offers();
        let rescued = self.rescue_stalled_pulls();
        let moved = self.flush() || answered || rescued;
        self.books.events += u64::from(moved);
        moved
    }

    /// Sends what the call that is ending has made necessary.
    #[inline(always)]
    fn settle(&mut self) {
        if !(self.books.matched.is_empty() && self.books.backlogged.is_empty()) {
            self.do_chores();
            // A thread that is asleep must take over what is left.
            self.books.page.doorbell.ring_under_lock();
        }
    }
}

impl Books {
    #[inline(always)]
    fn has_chores(&self) -> bool {
        !(self.backlogged.is_empty() && self.matched.is_empty() && self.pulls.is_empty())
    }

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
    fn start(&mut self, buffer: Buffer, stage: Stage, peer: Peer, owner: u32) -> Id {
        self.ops.insert(Op::new(buffer, stage, peer, owner))
    }

    #[inline(always)]
    fn finish(&mut self, id: Id) {
        let op = &mut self.ops[id];
        op.stage = Stage::Done;
        if op.detached {
            self.ops.remove(id);
        }
        // Another thread may be asleep on this operation.
        self.page.doorbell.ring_under_lock();
    }

    fn finish_cancelled(&mut self, id: Id) {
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
    pub fn detach(&mut self, id: Id) {
        self.ops[id].detached = true;
        if matches!(self.ops[id].stage, Stage::Done) {
            self.ops.remove(id);
        }
    }
}
