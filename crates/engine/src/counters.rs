//! What the engine has done and holds, for tools.

#[derive(Clone, Copy)]
pub enum Protocol {
    Short,
    Eager,
    Rendezvous,
}

/// What has been sent over one transport, by [`Protocol`].
#[derive(Clone, Copy, Default)]
pub struct Sent {
    pub messages: [u64; 3],
    pub bytes: [u64; 3],
}

impl Sent {
    #[inline(always)]
    pub(crate) fn count(&mut self, protocol: Protocol, len: usize) {
        self.messages[protocol as usize] += 1;
        self.bytes[protocol as usize] += len as u64;
    }

    pub(crate) fn add(&mut self, other: &Sent) {
        for protocol in 0..self.messages.len() {
            self.messages[protocol] += other.messages[protocol];
            self.bytes[protocol] += other.bytes[protocol];
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Counters {
    pub shm: Sent,
    pub socket: Sent,
    pub tcp: Sent,
    pub fabric: Sent,
    /// Sends that had to wait with their sender for lack of credit.
    pub credit_waits: u64,
    /// The present depths of the queues.
    pub posted: u64,
    pub unexpected: u64,
    pub backlog: u64,
}
