//! What the engine asks of a transport to peers that share no memory with it.
//!
//! Such a transport queues whatever it cannot send at once. No call waits. It reports an operation as
//! finished only when the data will arrive without another call of the program's, which may now compute.

use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rankwire_datatype::Buffer;

use crate::{Header, Peer};

/// The engine's number for an operation.
pub type Token = u64;

/// The payload of a control frame.
pub type Words = [u64; 3];

/// What a peer must know of exposed memory or of the place that bulk data goes to, such as its address and access key.
pub type Landing = [u64; 2];

/// This much of a payload, or all of a shorter one, reaches [`Sink::frame`] in one piece.
pub const ALWAYS_WHOLE: usize = 64;

/// The longest payload of a frame.
pub const LONGEST_PAYLOAD: usize = (1 << 24) - 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Haste {
    Now,
    /// It may wait for the next poll, to share a write with others.
    Soon,
}

pub enum Ending {
    /// The peer takes no more frames, and all that it has sent has been reported.
    Left,
    /// It cannot be reached, or has gone without a word. The text follows its rank in a sentence, and
    /// names its host and the cause: "on n2 cannot be reached at ...".
    Lost(String),
}

/// The engine would never send that, so the peer counts as lost.
#[derive(Debug)]
pub struct Malformed;

/// The engine, as a transport sees it.
pub trait Sink {
    /// A peer's next frame, whose payload is `len` bytes and begins with `start`. The rest follows
    /// through `more` or `placed`, before that peer's next frame.
    fn frame(&mut self, peer: Peer, header: Header, len: usize, start: &[u8]) -> Result<(), Malformed>;

    fn more(&mut self, peer: Peer, bytes: &[u8]) -> Result<(), Malformed>;

    /// One run of memory into which the next bytes of the peer's unfinished payload may be written.
    fn place_for_more(&mut self, peer: Peer) -> Option<Buffer>;

    /// That many bytes have been written there.
    fn placed(&mut self, peer: Peer, len: usize);

    /// A send has gone, bulk data has landed, or an access is over. The transport has let go of the buffer.
    fn finished(&mut self, token: Token);

    /// Sends and accesses to a peer that has ended finish without effect, and never before this call.
    fn ended(&mut self, peer: Peer, ending: Ending);
}

/// Frames to a peer arrive in the order of the calls of `tell` and `send`. Bulk data gives way to them.
pub trait Network: Send {
    /// Sends a control frame, whose payload is the words in this machine's byte order.
    fn tell(&mut self, peer: Peer, header: Header, words: Words);

    /// Sends a frame whose payload is all of `data`. Returns true if that has finished already; if
    /// not, a poll will report `token`.
    fn send(&mut self, peer: Peer, header: Header, data: &Buffer, token: Token, haste: Haste) -> bool;

    /// The same with no token, for a short frame that finishes at once. Returns false, having done nothing, if it would not.
    fn try_send(&mut self, _: Peer, _: Header, _: &Buffer) -> bool {
        false
    }

    /// Gets ready for `len` bytes from the peer, at least one. A poll reports `token` when they are in `into`.
    fn expect_bulk(&mut self, peer: Peer, into: &Buffer, len: usize, token: Token) -> Landing;

    /// Sends the first `len` bytes of `data` to what the peer expects under `theirs`. A poll will report `token`.
    fn send_bulk(&mut self, peer: Peer, theirs: Token, to: Landing, data: &Buffer, len: usize, token: Token);

    /// Sends what it can, and reports what has happened. Returns whether anything moved. An error is a
    /// failure of this process, never a peer's doing.
    fn poll(&mut self, sink: &mut dyn Sink) -> io::Result<bool>;

    /// Gives up on a peer that is known to be dead. It ends as lost, by the next poll at the latest.
    fn abandon(&mut self, peer: Peer, sink: &mut dyn Sink);

    /// Whether all that it was given to send has gone.
    fn is_flushed(&self) -> bool;

    /// Descriptors of which one is readable when a poll is due. It may have none.
    fn alarms(&self) -> io::Result<Vec<OwnedFd>>;

    /// How long the process may now sleep on the alarms. Zero means not at all. They may fall silent after a
    /// poll in which something moves, so that must wake the sleepers.
    fn may_sleep(&mut self) -> Duration;

    /// Tells the peers that this process is leaving. Poll, and call it again, until it returns true.
    fn hang_up(&mut self) -> bool;

    /// Its own put and get, if it has them.
    fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        None
    }
}

/// Access to a peer's memory, of which that peer's engine hears nothing. Its network may have to be polled.
///
/// Accesses have no order, among themselves or with frames. Wait for one to finish before what must follow it.
pub trait OneSided {
    /// Opens `memory` to whoever is told the landing. Returns `None` if it is empty, is not one run, or cannot
    /// be registered.
    fn expose(&mut self, memory: &Buffer) -> Option<Landing>;

    /// Undoes one `expose`, and lets go of its buffer. All accesses to it must have finished.
    fn conceal(&mut self, landing: Landing);

    /// Starts an access to as many bytes as `local` has, from `offset` on in what the peer has exposed. A poll
    /// reports `token` when a put is visible there, or `local` has what was fetched. An access that the peer
    /// or the provider refuses ends the peer as lost.
    fn access(
        &mut self,
        peer: Peer,
        at: Landing,
        offset: usize,
        access: Access,
        local: &Buffer,
        token: Token,
    );
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Put,
    Get,
}
