//! What the engine tells a tool about single messages.

use rankwire_transport::Peer;
use rustc_hash::FxHashMap;

use crate::matching::Envelope;
use crate::slab::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    ReceivePosted,
    PostedMatched,
    MessageUnexpected,
    UnexpectedMatched,
    SendShort,
    SendEager,
    SendRendezvous,
    SendParked,
    CtsSent,
    CtsReceived,
    FinSent,
    FinReceived,
    SendEnded,
    ReceiveEnded,
}

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub kind: EventKind,
    /// [`crate::ANYONE`] for a receive from any source.
    pub peer: Peer,
    pub envelope: Envelope,
    pub len: usize,
    /// Names the operation or the unexpected message within its lane. An eager send that was never parked has all bits set.
    pub id: u64,
}

/// It is called under a lane's lock, and on any thread, the helper too. So it must not call the engine or the program.
pub type Listener = fn(Event);

/// A lane has one while a tool listens.
pub struct Tap {
    pub listener: Listener,
    /// The last event of each rendezvous that is under way, since operations do not keep their envelopes.
    endings: FxHashMap<Id, Event>,
}

impl Tap {
    pub fn new(listener: Listener) -> Tap {
        Tap { listener, endings: FxHashMap::default() }
    }

    /// Has the steps of that operation's rendezvous reported.
    pub fn follow(&mut self, ending: Event) {
        self.endings.insert(Id(ending.id), ending);
    }

    #[cold]
    #[inline(never)]
    pub fn step(&self, kind: EventKind, id: Id) {
        self.endings.get(&id).inspect(|&&ending| (self.listener)(Event { kind, ..ending }));
    }

    /// For any operation that has got its outcome.
    #[cold]
    #[inline(never)]
    pub fn end(&mut self, id: Id) {
        self.endings.remove(&id).map(self.listener);
    }
}
