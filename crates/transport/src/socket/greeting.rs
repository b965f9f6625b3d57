//! The handshake: a hello, a welcome and a confirmation, each signed with the secret of the dialled job.
//!
//! The last two also sign the nonce of the one before, so an old greeting opens no connection.

use std::io::{self, ErrorKind};

use rankwire_datatype::{LongDouble, is_heterogeneous};
use rankwire_sys::host;
use rankwire_sys::socket::Socket;

use crate::Secret;

/// Names this protocol and the engine's frames. It changes with either.
pub const VERSION: u32 = 6;

/// Byte order, the size of an address, and whose `long double`s can be read: x86-64's, and aarch64's.
pub fn representation() -> [u8; 4] {
    let reads = |format| (is_heterogeneous() || LongDouble::NATIVE == format).into();
    let order = cfg!(target_endian = "big").into();
    [order, size_of::<usize>() as u8, reads(LongDouble::X87), reads(LongDouble::Binary128)]
}

/// Why we cannot talk to a process with that [`representation`], if so.
pub fn obstacle(theirs: [u8; 4]) -> Option<&'static str> {
    let ours = representation();
    (theirs != ours).then_some(if theirs[0] != ours[0] {
        "it has another byte order"
    } else if theirs[1] != ours[1] {
        "its addresses have another size"
    } else {
        "its `long double` travels in another form; start both jobs with RANKWIRE_HETEROGENEOUS=1"
    })
}

/// The length and the first 16 bytes are the same in every version, so that a mismatch can be told.
pub const LEN: usize = SIGNED + 32;
const SIGNED: usize = 64;
const MAGIC: &[u8; 8] = b"rankwire";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Hello,
    Welcome,
    Confirmation,
}

/// A process, as every other knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    pub job: u64,
    pub rank: u32,
}

pub type Nonce = [u64; 2];

/// The same for all three steps, except for the nonce.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Greeting {
    pub caller: Name,
    pub called: Name,
    pub nonce: Nonce,
}

/// Why bytes are not the greeting that was due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Foreign,
    Version(u32),
    Representation(&'static str),
    Unproven,
}

impl From<Flaw> for io::Error {
    fn from(flaw: Flaw) -> io::Error {
        io::Error::other(match flaw {
            Flaw::Foreign => "another program answers there".into(),
            Flaw::Version(theirs) => {
                format!("it speaks version {theirs} of Rankwire's protocol, and we {VERSION}")
            }
            Flaw::Representation(obstacle) => obstacle.into(),
            Flaw::Unproven => "the process there does not share the job's secret".into(),
        })
    }
}

/// The answer to a flawed hello. The caller will find the same flaw in it.
pub fn refusal() -> [u8; LEN] {
    let mut bytes = [0; LEN];
    bytes[..16].copy_from_slice(&[&MAGIC[..], &VERSION.to_le_bytes(), &representation()].concat());
    bytes
}

fn signed_text(bytes: &[u8; LEN], step: Step, challenge: Nonce) -> Vec<u8> {
    [&bytes[..SIGNED], &[step as u8], challenge.map(u64::to_le_bytes).as_flattened()].concat()
}

impl Greeting {
    pub fn new(caller: Name, called: Name) -> Greeting {
        Greeting { caller, called, nonce: [host::random(), host::random()] }
    }

    pub fn encode(self, step: Step, challenge: Nonce, secret: Secret) -> [u8; LEN] {
        let (mut bytes, Greeting { caller, called, nonce }) = (refusal(), self);
        let words = [caller.job, caller.rank.into(), called.job, called.rank.into(), nonce[0], nonce[1]];
        bytes[16..SIGNED].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        let signature = secret.sign("greeting", &signed_text(&bytes, step, challenge));
        bytes[SIGNED..].copy_from_slice(&signature);
        bytes
    }

    pub fn decode(bytes: &[u8; LEN], step: Step, challenge: Nonce, secret: Secret) -> Result<Greeting, Flaw> {
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let name = |index: usize| Name { job: word(index), rank: word(index + 1) as u32 };
        if !bytes.starts_with(MAGIC) {
            Err(Flaw::Foreign)
        } else if word(1) as u32 != VERSION {
            Err(Flaw::Version(word(1) as u32))
        } else if let Some(obstacle) = obstacle(bytes.as_chunks().0[3]) {
            Err(Flaw::Representation(obstacle))
        } else if !secret.has_signed("greeting", &signed_text(bytes, step, challenge), &bytes[SIGNED..]) {
            Err(Flaw::Unproven)
        } else {
            Ok(Greeting { caller: name(2), called: name(4), nonce: [word(6), word(7)] })
        }
    }

    /// A new socket has room for it, so it goes whole or not at all.
    pub fn send(self, socket: &Socket, step: Step, challenge: Nonce, secret: Secret) -> io::Result<()> {
        let sent = socket.send(&self.encode(step, challenge, secret))?;
        if sent == LEN { Ok(()) } else { Err(ErrorKind::WriteZero.into()) }
    }
}

/// As much of a greeting as has come.
#[derive(Default)]
pub struct Arriving(Vec<u8>);

impl Arriving {
    /// Gives `WouldBlock` until all of it is there. It reads no byte beyond.
    pub fn receive(&mut self, socket: &Socket) -> io::Result<[u8; LEN]> {
        let mut bytes = [0; LEN];
        while self.0.len() < LEN {
            match socket.receive(&mut bytes[self.0.len()..])? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                count => self.0.extend_from_slice(&bytes[self.0.len()..][..count]),
            }
            if !self.0.starts_with(&MAGIC[..self.0.len().min(MAGIC.len())]) {
                return Err(Flaw::Foreign.into());
            }
        }
        bytes.copy_from_slice(&std::mem::take(&mut self.0));
        Ok(bytes)
    }
}
