//! Numbers the sends, receives and collectives, so that mpiexec can tell who came late to each.
//!
//! Both ends count alike, and so messages need carry nothing. A rank tells of a long wait. Its peer cannot know of
//! that, but can only be the cause if it has itself been away for as long, and tells of its arrivals after such a pause.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rankwire_job::logbook::{Event, Logbook, MeetingKey, shortest_wait};
use rustc_hash::FxHashMap;

/// How many of the sends or receives that follow a pause are told of, for each peer.
const BURST: u32 = 16;

/// When a call began.
pub type Moment = u64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Side {
    Send,
    Receive,
}

/// Something that a call may wait for.
#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Meeting {
    /// One side of a message.
    Message {
        side: Side,
        from: u32,
        to: u32,
        stream: u8,
        number: u32,
    },
    Collective {
        context: u64,
        number: u32,
    },
}

impl Meeting {
    pub fn key(self) -> MeetingKey {
        let is_needed = !matches!(self, Meeting::Message { side: Side::Receive, .. });
        MeetingKey::new(BuildHasherDefault::<DefaultHasher>::new().hash_one(self), is_needed)
    }
}

/// When we last came to a peer or a communicator, and how often since the last pause.
#[derive(Default)]
struct Pace {
    last: Moment,
    burst: u32,
}

impl Pace {
    fn step(&mut self, now: Moment, pause: u64) -> u32 {
        self.burst = if now.abs_diff(self.last) >= pause { 0 } else { self.burst.saturating_add(1) };
        self.last = now;
        self.burst
    }
}

pub struct Meetings {
    me: u32,
    pub shortest_wait: u64,
    /// The messages so far, by our side, the peer and the stream.
    counts: FxHashMap<(Side, u32, u8), u32>,
    paces: FxHashMap<(Side, u32), Pace>,
    /// By context.
    collectives: FxHashMap<u64, (u32, Pace)>,
}

/// Messages with one context and tag keep their order. A few of those share a count, since tags may never repeat.
fn stream_of((context, tag): (u64, i32)) -> u8 {
    let mixed = (context ^ (tag as u64) >> 8 << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed >> 56) as u8).wrapping_add(tag as u8)
}

impl Meetings {
    pub fn new(me: u32, ranks: usize) -> Meetings {
        let (counts, paces, collectives) = Default::default();
        Meetings { me, shortest_wait: shortest_wait(ranks), counts, paces, collectives }
    }

    /// Counts a message whose `ours` side began at `time`. Returns its other side.
    pub fn message(
        &mut self,
        book: &mut Logbook,
        ours: Side,
        peer: u32,
        envelope: (u64, i32),
        time: Moment,
    ) -> Meeting {
        let stream = stream_of(envelope);
        let count = self.counts.entry((ours, peer, stream)).or_default();
        let number = std::mem::replace(count, count.wrapping_add(1));
        let (from, to, theirs) = match ours {
            Side::Send => (self.me, peer, Side::Receive),
            Side::Receive => (peer, self.me, Side::Send),
        };
        let side = |side| Meeting::Message { side, from, to, stream, number };
        if self.paces.entry((ours, peer)).or_default().step(time, self.shortest_wait) < BURST {
            book.push(Event::Arrived { meeting: side(ours).key(), time });
        }
        side(theirs)
    }

    /// The send of the message that is next to be received.
    pub fn next_send(&self, from: u32, envelope: (u64, i32)) -> Meeting {
        let stream = stream_of(envelope);
        let number = self.counts.get(&(Side::Receive, from, stream)).copied().unwrap_or(0);
        Meeting::Message { side: Side::Send, from, to: self.me, stream, number }
    }

    pub fn collective(&mut self, book: &mut Logbook, context: u64, time: Moment) -> Meeting {
        let (count, pace) = self.collectives.entry(context).or_default();
        let meeting =
            Meeting::Collective { context, number: std::mem::replace(count, count.wrapping_add(1)) };
        // Nonblocking ones may start in a row.
        if pace.step(time, self.shortest_wait) < BURST {
            book.push(Event::Arrived { meeting: meeting.key(), time });
        }
        meeting
    }

    pub fn forget(&mut self, context: u64) {
        self.collectives.remove(&context);
    }
}
