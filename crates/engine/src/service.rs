//! What takes the active messages of a context.

use std::collections::VecDeque;

use rankwire_datatype::Buffer;
use rankwire_transport::Peer;

use crate::frame::{Label, Outgoing};
use crate::outcome::{Fault, Outcome};

/// The tag of an active message.
pub const ACTIVE: i32 = i32::MIN;
/// The tag of a reply to one. Whoever waits for such a message needs its sender's progress.
pub const REPLY: i32 = ACTIVE + 1;

/// It is called under its lane's lock, by whichever thread makes progress, so it must neither wait nor call the engine.
/// It gets one message at a time, and each sender's in their order.
pub trait Service: Send {
    /// While it is not, messages wait. Call [`crate::Lane::resume_service`] when it is again.
    fn is_open(&self) -> bool {
        true
    }

    /// Once there is one, the messages that wait are dropped, and their senders fail with it.
    fn closure(&self) -> Option<Fault> {
        None
    }

    /// Takes a message that is all there.
    fn serve(&mut self, from: Peer, label: Label, data: &[u8], replies: &mut Replies);

    /// Says where a message should go whose data is yet to come.
    fn place(&mut self, label: Label, len: usize) -> Placement;

    /// The data has come to a [`Placement::At`], or the message has failed.
    fn placed(&mut self, outcome: Outcome);
}

/// What does not fit is dropped.
pub enum Placement {
    /// Into that many bytes of the engine's, and from there to [`Service::serve`].
    Staged(usize),
    At(Buffer),
}

pub enum Reply {
    Bytes(Vec<u8>),
    /// Memory that stays valid for as long as the service.
    Memory(Buffer),
}

/// Messages that a service wants to send. They leave in order, in the same step of progress.
#[derive(Default)]
pub struct Replies {
    pub(crate) queue: VecDeque<(Outgoing, Reply)>,
    /// The memory of the last one.
    pub(crate) spare: Vec<u8>,
}

impl Replies {
    /// An empty vector, which mostly has room already.
    pub fn bytes(&mut self) -> Vec<u8> {
        self.spare.clear();
        std::mem::take(&mut self.spare)
    }

    pub fn push(&mut self, to: Outgoing, reply: Reply) {
        self.queue.push_back((to, reply));
    }
}
