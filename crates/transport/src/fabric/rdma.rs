//! Reads and writes on a peer's memory: bulk data, and one-sided accesses.
//!
//! We keep a registration for one transfer only. Where that is costly, the provider has a cache of them.

use std::collections::VecDeque;
use std::io;

use rankwire_datatype::Buffer;
use rankwire_tuning::fixed::fabric::{LONGEST_CHUNK, MOST_BYTES_IN_FLIGHT};

use super::libfabric::{Chunk, Registration, Remote};
use super::route::{Local, Route, Sent};
use crate::network::{Access, Landing, Token};

/// The landing of data that must come in messages. libfabric gives no region this key.
pub const NO_LANDING: Landing = [0, u64::MAX];

pub fn landing_of(remote: Remote) -> Landing {
    [remote.address, remote.key]
}

/// Opens the first `len` bytes of `into` to writes, if that is possible and worth a registration.
/// The registration must be released before the buffer is given back to the engine.
pub fn open_landing(local: &mut Local, into: &Buffer, len: usize) -> Option<(Registration, Landing)> {
    let target = into.contiguous_part(0..len).filter(|_| len > local.room())?;
    let (registration, remote) = local.port.register_target(&target, false)?;
    Some((registration, landing_of(remote)))
}

pub struct Transfer {
    pub access: Access,
    pub at: Landing,
    pub offset: usize,
    pub data: Buffer,
    pub len: usize,
    pub token: Token,
    /// The receiver's token, if it is bulk data.
    pub theirs: Option<Token>,
}

impl Transfer {
    pub fn bulk(theirs: Token, at: Landing, data: &Buffer, len: usize, token: Token) -> Transfer {
        let data = data.contiguous_part(0..len).unwrap_or_else(|| data.clone());
        Transfer { access: Access::Put, at, offset: 0, data, len, token, theirs: Some(theirs) }
    }

    pub fn access(at: Landing, offset: usize, access: Access, data: &Buffer, token: Token) -> Transfer {
        Transfer { access, at, offset, data: data.clone(), len: data.len(), token, theirs: None }
    }
}

struct Started {
    transfer: Transfer,
    /// Without one, the data passes through descriptors.
    registration: Option<Registration>,
    posted: usize,
    done: usize,
    /// A chunk has failed, so it must be done again.
    is_spoilt: bool,
}

impl Started {
    fn next_chunk(&self, local: &Local) -> Chunk<'_> {
        let Transfer { at: [start, key], offset, ref data, len, theirs, .. } = self.transfer;
        let longest = match self.registration {
            Some(_) => local.port.longest_access().min(LONGEST_CHUNK),
            None => local.port.longest_message(),
        };
        let end = len.min(self.posted + local.chunk(len, longest));
        // On a stream no write overtakes another, so the last one can tell the receiver of all.
        let is_ordered_bulk = theirs.is_some() && local.traits.is_stream;
        Chunk {
            data,
            bytes: self.posted..end,
            registration: self.registration.as_ref(),
            remote: Remote { address: start.wrapping_add(offset as u64), key },
            awaits_delivery: !is_ordered_bulk,
            announces_itself: is_ordered_bulk && end == len,
        }
    }

    fn end(self, local: &mut Local) -> Transfer {
        self.registration.into_iter().for_each(|registration| local.port.release(registration));
        self.transfer
    }
}

/// The transfers with one peer. They start in turn, so that few are registered at a time.
#[derive(Default)]
pub struct Transfers {
    waiting: VecDeque<Transfer>,
    /// All but the last are wholly posted.
    started: VecDeque<Started>,
    chunks_in_flight: usize,
    bytes_in_flight: usize,
    is_abandoned: bool,
}

impl Transfers {
    pub fn add(&mut self, transfer: Transfer) {
        self.waiting.push_back(transfer);
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.started.is_empty()
    }

    /// Returns false if it stopped for want of a descriptor, or because the provider was not ready.
    pub fn push(&mut self, local: &mut Local, route: &Route) -> io::Result<bool> {
        while self.chunks_in_flight < local.share() && self.bytes_in_flight < MOST_BYTES_IN_FLIGHT {
            let Some(started) = self.started.back_mut().filter(|it| it.posted < it.transfer.len) else {
                let Some(transfer) = self.waiting.pop_front() else { break };
                let registration = local.port.register_origin(&transfer.data, transfer.access);
                self.started.push_back(Started {
                    transfer,
                    registration,
                    posted: 0,
                    done: 0,
                    is_spoilt: false,
                });
                continue;
            };
            let (chunk, Transfer { access, token, .. }) = (started.next_chunk(local), &started.transfer);
            let len = chunk.bytes.len();
            if !local.has_descriptor_for_data()
                || !local.port.access(
                    route.address,
                    *access,
                    chunk,
                    (route.peer, Sent::Chunk(*token, len)),
                )?
            {
                return Ok(false);
            }
            started.posted += len;
            self.chunks_in_flight += 1;
            self.bytes_in_flight += len;
        }
        Ok(true)
    }

    /// A chunk of that length is done. If it was the last of some bulk data that needs a notice, returns the receiver's
    /// token, and ours finishes only with that.
    pub fn done(&mut self, local: &mut Local, token: Token, len: usize) -> Option<Token> {
        self.chunks_in_flight -= 1;
        self.bytes_in_flight -= len;
        let place = self.started.iter().position(|started| started.transfer.token == token)?;
        let started = &mut self.started[place];
        started.done += len;
        let is_over = match self.is_abandoned {
            true => started.done == started.posted,
            false => started.done == started.transfer.len && !started.is_spoilt,
        };
        if !is_over {
            return None;
        }
        let needs_notice = !(self.is_abandoned || local.traits.is_stream);
        let theirs = self.started.remove(place)?.end(local).theirs.filter(|_| needs_notice);
        local.finished.extend(theirs.is_none().then_some(token));
        theirs
    }

    pub fn spoil(&mut self, token: Token) {
        self.started.iter_mut().filter(|it| it.transfer.token == token).for_each(|it| it.is_spoilt = true);
    }

    pub fn has_chunks_in_flight(&self) -> bool {
        self.chunks_in_flight > 0
    }

    /// Takes out those of which the provider has no chunk.
    pub fn take_idle(&mut self, local: &mut Local) -> Vec<Transfer> {
        self.take(local, |it| it.done == it.posted)
    }

    fn take(&mut self, local: &mut Local, is_free: impl Fn(&Started) -> bool) -> Vec<Transfer> {
        let (free, busy) = self.started.drain(..).partition::<VecDeque<_>, _>(is_free);
        self.started = busy;
        free.into_iter().map(|started| started.end(local)).chain(self.waiting.drain(..)).collect()
    }

    /// Finishes those whose memory the provider does not have, and the others with their last chunks.
    pub fn abandon(&mut self, local: &mut Local) {
        self.is_abandoned = true;
        let free = self.take(local, |it| it.done == it.posted || it.registration.is_none());
        local.finished.extend(free.iter().map(|transfer| transfer.token));
    }
}
