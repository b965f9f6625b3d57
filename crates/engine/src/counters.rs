//! What the engine has done and holds, for tools.

use crate::engine::Engine;

#[derive(Clone, Copy)]
pub enum Protocol {
    Short,
    Eager,
    Rendezvous,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub messages: u64,
    pub bytes: u64,
}

/// The messages sent over one transport, by [`Protocol`].
#[derive(Clone, Copy, Default)]
pub struct Sent(pub [Tally; 3]);

impl Sent {
    #[inline(always)]
    pub(crate) fn count(&mut self, protocol: Protocol, len: usize) {
        let tally = &mut self.0[protocol as usize];
        tally.messages += 1;
        tally.bytes += len as u64;
    }

    pub(crate) fn add(&mut self, other: &Sent) {
        for (sum, part) in self.0.iter_mut().zip(other.0) {
            sum.messages += part.messages;
            sum.bytes += part.bytes;
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub shm: Sent,
    pub socket: Sent,
    pub tcp: Sent,
    pub fabric: Sent,
    /// Sends that would have been eager, but had to wait for their receive for lack of credit.
    pub credit_waits: u64,
    /// The present depths of the queues.
    pub posted: u64,
    pub unexpected: u64,
    pub backlog: u64,
}

impl Engine {
    /// The sums over all lanes.
    pub fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        self.open_lanes().for_each(|lane| lane.state.lock().books.add_to(&mut counters));
        counters
    }
}
