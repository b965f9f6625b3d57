//! The services of a lane, and the active messages that wait for them. See `protocol/active.rs`.

use std::collections::VecDeque;

use rankwire_transport::Peer;
use rustc_hash::FxHashMap;

use crate::frame::Label;
use crate::service::{Replies, Service};
use crate::slab::Id;

pub struct Inbox {
    pub service: Box<dyn Service>,
    /// Claimed entries of the unexpected messages, the oldest first.
    pub waiting: VecDeque<Id>,
    pub arrival: Option<Arrival>,
    /// It is in [`Inboxes::due`].
    pub is_due: bool,
}

/// The message whose data is on its way. Later ones wait for it.
pub struct Arrival {
    pub receive: Id,
    /// The receive's memory, unless the service has named a place.
    pub staged: Option<(Peer, Label, Vec<u8>)>,
}

/// A send of the engine's own that is on its way.
pub struct Departure {
    pub send: Id,
    /// That of the service, if it is a reply.
    pub context: Option<u64>,
    pub _bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Inboxes {
    pub by_context: FxHashMap<u64, Inbox>,
    /// The contexts whose inboxes each step of progress looks at.
    pub due: Vec<u64>,
    pub replies: Replies,
    pub departures: Vec<Departure>,
    /// Whether any of those three is not empty.
    pub have_work: bool,
}

impl Inboxes {
    pub fn add_departure(&mut self, departure: Departure) {
        self.departures.push(departure);
        self.have_work = true;
    }

    pub fn make_due(&mut self, context: u64) {
        if let Some(inbox) = self.by_context.get_mut(&context)
            && !std::mem::replace(&mut inbox.is_due, true)
        {
            self.due.push(context);
            self.have_work = true;
        }
    }
}
