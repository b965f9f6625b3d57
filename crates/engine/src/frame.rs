//! What the engine says to its peers.

use rankwire_transport::network::Words;
use rankwire_transport::{Header, Peer};

use crate::markers::Marker;
use crate::matching::Envelope;
use crate::outcome::{Fault, Outcome};
use crate::slab::Id;

/// The peer of a receive from any source.
pub const ANYONE: Peer = Peer::MAX;

/// The envelope of a message, and the signature that a collective adds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Label {
    pub envelope: Envelope,
    pub signature: u32,
}

impl Label {
    /// The outcome of a receive that has stored `received` bytes of this message's `len`.
    #[inline(always)]
    pub(crate) fn outcome(self, len: usize, received: usize) -> Outcome {
        let Label { envelope, signature } = self;
        Outcome { source: envelope.source, tag: envelope.tag, signature, len, received, ..Outcome::EMPTY }
    }
}

/// Where a message goes, and what it says about itself.
#[derive(Clone, Copy)]
pub struct Outgoing {
    pub peer: Peer,
    pub envelope: Envelope,
    /// Handed to the receiver, and not matched on.
    pub signature: u32,
}

impl Outgoing {
    #[inline(always)]
    pub(crate) fn label(self) -> Label {
        Label { envelope: self.envelope, signature: self.signature }
    }
}

/// A few words for the peer's [`crate::Attendant`]. They need no credit and no receive.
#[derive(Clone, Copy, Debug)]
pub struct Notice {
    pub label: Label,
    pub words: Words,
}

/// The credit that a sender lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortfall {
    /// For its next message. It is zero once none waits.
    pub next: usize,
    pub all: usize,
}

/// A message that a receiver asks a sender for, which has run out of credit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Want {
    pub pattern: Envelope,
    /// No receive is posted for it, so it must come in its turn.
    pub is_probe: bool,
}

/// On what terms an RTS comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Paid,
    /// It has cost no credit.
    Unpaid,
    /// It has overtaken messages with other tags. It matches a receive for its tag at once, or not at all.
    Early,
}

/// In an RTS it stands for an address, and says that an export of device memory follows.
pub const EXPORTED: u64 = 1;
/// The same for device memory without one.
pub const ON_DEVICE: u64 = 2;

/// The longest message whose length fits in an `Eager` header.
pub const LONGEST_EAGER: usize = (1 << 24) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// A message with its first bytes. If that is all of them, it is a short one.
    Eager {
        label: Label,
        len: usize,
    },
    /// The next bytes of this peer's unfinished eager message.
    More,
    /// Request to send, which starts a rendezvous. The payload is three words: the length, the send, and its address,
    /// a digest of its type or zero. The data of a short message may follow them, or an export.
    Rts {
        label: Label,
        turn: Turn,
    },
    /// Clear to send: the RTS has matched. The payload is how many bytes to stream, and where a network lands them.
    Cts {
        send: Id,
        receive: Id,
    },
    Data {
        receive: Id,
        offset: usize,
        /// The sender wrote it past the caches.
        is_uncached: bool,
    },
    /// Finished: the RTS has matched, and the receiver needs no more data from the sender.
    Fin {
        send: Id,
    },
    /// It follows a stream from device memory, and says whether the driver has given all its bytes.
    Staged {
        send: Id,
        is_intact: bool,
    },
    /// Asks to drop an RTS that has not matched. The payload is the send.
    Retract {
        label: Label,
    },
    Retracted {
        send: Id,
    },
    Credit {
        bytes: usize,
        /// The most that the sender can now have in all.
        window: usize,
    },
    /// The sender has parked messages for lack of credit.
    Blocked {
        shortfall: Shortfall,
    },
    Want {
        want: Want,
    },
    /// It follows the RTS that meets the want.
    Answered {
        want: Want,
    },
    /// Whether an early RTS has matched.
    Verdict {
        has_matched: bool,
    },
    /// The RTS will never match, for its context is closed.
    Refused {
        send: Id,
        fault: Fault,
    },
    Notice {
        label: Label,
    },
    Marker {
        wave: u64,
        marker: Marker,
    },
}

const CLOSURES: [Fault; 3] = [Fault::Revoked, Fault::Abandoned, Fault::Broken];
const TURNS: [Turn; 3] = [Turn::Paid, Turn::Unpaid, Turn::Early];

impl Frame {
    #[inline(always)]
    pub fn encode(self) -> Header {
        let labelled = |first: u64, Label { envelope, signature }| {
            let (source, tag) = (u64::from(envelope.source as u32), u64::from(envelope.tag as u32));
            [first | source << 32, envelope.context, tag | u64::from(signature) << 32]
        };
        let of_want = |kind, want: Want| {
            labelled(kind, Label { envelope: want.pattern, signature: want.is_probe.into() })
        };
        match self {
            Frame::Eager { label, len } => labelled((len as u64) << 8, label),
            Frame::More => [1, 0, 0],
            Frame::Rts { label, turn } => labelled(2 | (turn as u64) << 8, label),
            Frame::Cts { send, receive } => [3, send.0, receive.0],
            Frame::Data { receive, offset, is_uncached } => {
                [4 | u64::from(is_uncached) << 8, receive.0, offset as u64]
            }
            Frame::Fin { send } => [5, send.0, 0],
            Frame::Retract { label } => labelled(6, label),
            Frame::Retracted { send } => [7, send.0, 0],
            Frame::Credit { bytes, window } => [8, bytes as u64, window as u64],
            Frame::Refused { send, fault } => {
                [9, send.0, CLOSURES.iter().position(|&it| it == fault).unwrap_or(0) as u64]
            }
            Frame::Notice { label } => labelled(10, label),
            Frame::Marker { wave, marker } => [11, wave, marker as u64],
            Frame::Blocked { shortfall } => [12, shortfall.next as u64, shortfall.all as u64],
            Frame::Want { want } => of_want(13, want),
            Frame::Answered { want } => of_want(14, want),
            Frame::Verdict { has_matched } => [15, has_matched.into(), 0],
            Frame::Staged { send, is_intact } => [16, send.0, is_intact.into()],
        }
    }

    #[inline(always)]
    pub fn is_fin(header: Header) -> bool {
        matches!(Frame::decode(header), Some(Frame::Fin { .. }))
    }

    /// The label, if the header is that of a message whose payload of that length is all of it.
    #[inline(always)]
    pub fn label_of_whole(header: Header, len: usize) -> Option<Label> {
        (header[0] as u32 == (len as u32) << 8).then(|| label_in(header))
    }

    #[inline(always)]
    pub fn decode(header @ [first, second, third]: Header) -> Option<Frame> {
        let label = label_in(header);
        let want = Want { pattern: label.envelope, is_probe: label.signature != 0 };
        Some(match first as u8 {
            0 => Frame::Eager { label, len: (first as u32 >> 8) as usize },
            1 => Frame::More,
            2 => Frame::Rts { label, turn: *TURNS.get((first as u32 >> 8) as usize)? },
            3 => Frame::Cts { send: Id(second), receive: Id(third) },
            4 => Frame::Data { receive: Id(second), offset: third as usize, is_uncached: first >> 8 != 0 },
            5 => Frame::Fin { send: Id(second) },
            6 => Frame::Retract { label },
            7 => Frame::Retracted { send: Id(second) },
            8 => Frame::Credit { bytes: second as usize, window: third as usize },
            9 => Frame::Refused { send: Id(second), fault: *CLOSURES.get(third as usize)? },
            10 => Frame::Notice { label },
            11 => {
                Frame::Marker { wave: second, marker: if third == 0 { Marker::Stop } else { Marker::Clear } }
            }
            12 => Frame::Blocked { shortfall: Shortfall { next: second as usize, all: third as usize } },
            13 => Frame::Want { want },
            14 => Frame::Answered { want },
            15 => Frame::Verdict { has_matched: second != 0 },
            16 => Frame::Staged { send: Id(second), is_intact: third != 0 },
            _ => return None,
        })
    }
}

#[inline(always)]
fn label_in([first, second, third]: Header) -> Label {
    let envelope = Envelope { context: second, source: (first >> 32) as i32, tag: third as i32 };
    Label { envelope, signature: (third >> 32) as u32 }
}

pub fn write_words(words: Words, payload: &mut [u8]) {
    payload.copy_from_slice(words.map(u64::to_ne_bytes).as_flattened());
}

pub fn read_words(payload: &[u8]) -> Option<Words> {
    let (words, []) = payload.as_chunks() else { return None };
    Some(<[[u8; 8]; 3]>::try_from(words).ok()?.map(u64::from_ne_bytes))
}
