//! Bulk data that is written from the program's memory straight into a peer's.
//!
//! Memory is registered for one transfer only: we cannot know when the program unmaps it.

use std::collections::VecDeque;
use std::io;
use std::ptr::slice_from_raw_parts_mut;

use rankwire_datatype::Buffer;
use rankwire_tuning::fixed::fabric::{LONGEST_CHUNK, MOST_CHUNKS_IN_FLIGHT};

use super::libfabric::{Registration, Remote};
use super::route::{Local, Route, Sent};
use crate::network::{Landing, Token};
use crate::pipeline_chunk;

/// The landing of data that must come through descriptors. libfabric gives no region this key.
pub const NO_LANDING: Landing = [0, u64::MAX];

/// Opens the first `len` bytes of `into` to writes, if that is possible and worth a registration.
/// The registration must be released before the buffer is given back to the engine.
pub fn open_landing(local: &mut Local, into: &Buffer, len: usize) -> Option<(Registration, Landing)> {
    let start = into.contiguous_part(0..len)?.host_address().filter(|_| len > local.room())?;
    // SAFETY: the buffer's maker vouches for these bytes until we let go of it.
    let (registration, remote) =
        unsafe { local.port.register_target(slice_from_raw_parts_mut(start, len)) }.ok()?;
    Some((registration, [remote.address, remote.key]))
}

pub fn target_of(landing @ [address, key]: Landing) -> Option<Remote> {
    (landing != NO_LANDING).then_some(Remote { address, key })
}

fn register_source(local: &mut Local, data: &Buffer) -> Option<Registration> {
    // SAFETY: the buffer's maker vouches for it, and its token is not reported while a write is in flight.
    unsafe { local.port.register_source(slice_from_raw_parts_mut(data.host_address()?, data.len())) }.ok()
}

struct Transfer {
    theirs: Token,
    target: Remote,
    data: Buffer,
    token: Token,
}

struct Started {
    transfer: Transfer,
    source: Registration,
    posted: usize,
    chunks_in_flight: usize,
}

impl Started {
    fn is_posted(&self) -> bool {
        self.posted == self.transfer.data.len()
    }
}

pub enum Written {
    Partly,
    Wholly {
        theirs: Token,
    },
    /// The provider has let go of a transfer that was given up.
    Abandoned,
}

/// The transfers to one peer. They start in turn, so that few are registered at a time.
#[derive(Default)]
pub struct Writes {
    waiting: VecDeque<Transfer>,
    /// All but the last are wholly posted.
    started: Vec<Started>,
    is_abandoned: bool,
}

impl Writes {
    pub fn add(&mut self, theirs: Token, target: Remote, data: Buffer, token: Token) {
        self.waiting.push_back(Transfer { theirs, target, data, token });
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.started.is_empty()
    }

    /// Starts the next transfer if its turn has come. Gives it back if its memory cannot be registered.
    pub fn take_unregistrable(&mut self, local: &mut Local) -> Option<(Token, Buffer, Token)> {
        if !self.started.last().is_none_or(Started::is_posted) {
            return None;
        }
        let transfer = self.waiting.pop_front()?;
        let Some(source) = register_source(local, &transfer.data) else {
            return Some((transfer.theirs, transfer.data, transfer.token));
        };
        self.started.push(Started { transfer, source, posted: 0, chunks_in_flight: 0 });
        None
    }

    /// Returns false if it stopped for want of a descriptor, or because the provider was not ready.
    pub fn push(&mut self, local: &mut Local, route: &Route) -> io::Result<bool> {
        let in_flight = self.started.iter().map(|started| started.chunks_in_flight).sum();
        let Some(started) = self.started.last_mut() else { return Ok(true) };
        let Transfer { target, token, ref data, .. } = started.transfer;
        let longest = local.port.longest_write().min(LONGEST_CHUNK);
        let chunk = pipeline_chunk(data.len(), local.traits.in_flight(), longest);
        for _ in in_flight..local.share().min(MOST_CHUNKS_IN_FLIGHT) {
            let bytes = started.posted..data.len().min(started.posted + chunk);
            if bytes.is_empty() {
                break;
            }
            let note = (route.peer, Sent::Write(token));
            if !local.has_descriptor_for_data()
                || !local.port.write(route.address, &started.source, bytes.clone(), target, note)?
            {
                return Ok(false);
            }
            started.posted = bytes.end;
            started.chunks_in_flight += 1;
        }
        Ok(true)
    }

    /// One chunk of that transfer is done.
    pub fn done(&mut self, local: &mut Local, token: Token) -> Written {
        let place = self.started.iter().position(|started| started.transfer.token == token);
        let Some(place) = place else { return Written::Partly };
        let started = &mut self.started[place];
        started.chunks_in_flight -= 1;
        if started.chunks_in_flight > 0 || !(started.is_posted() || self.is_abandoned) {
            return Written::Partly;
        }
        let Started { transfer, source, .. } = self.started.remove(place);
        local.port.release(source);
        if self.is_abandoned { Written::Abandoned } else { Written::Wholly { theirs: transfer.theirs } }
    }

    pub fn abandon(&mut self, local: &mut Local) {
        self.is_abandoned = true;
        local.finished.extend(self.waiting.drain(..).map(|transfer| transfer.token));
        for started in self.started.extract_if(.., |started| started.chunks_in_flight == 0) {
            local.port.release(started.source);
            local.finished.push(started.transfer.token);
        }
    }
}
