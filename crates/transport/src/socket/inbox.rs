//! Turning what one peer has written back into frames and bulk data.

use std::collections::HashMap;
use std::io::{self, ErrorKind, IoSliceMut};

use rankwire_datatype::Buffer;
use rankwire_tuning::fixed::socket::{BLIND_READ, READ_PAST};

use super::wire::{PREFIX, Prefix};
use crate::Peer;
use crate::network::{ALWAYS_WHOLE, Malformed, Sink, Token};

struct Expected {
    into: Buffer,
    arrived: usize,
    len: usize,
}

#[derive(Default)]
pub struct Inbox {
    /// The start of a prefix, or of a frame of which too little has come to report it.
    held: Vec<u8>,
    /// The bytes of the present payload that have yet to come.
    left: usize,
    /// Set if that payload is bulk data.
    bulk: Option<Token>,
    expected: HashMap<Token, Expected>,
    /// The bytes of the stream so far.
    pub received: u64,
    pub has_had_farewell: bool,
}

fn invalid(_: Malformed) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "it has sent a malformed frame")
}

impl Inbox {
    pub fn expect(&mut self, into: &Buffer, len: usize, token: Token) {
        self.expected.insert(token, Expected { into: into.clone(), arrived: 0, len });
    }

    pub fn expects_bulk(&self) -> bool {
        !self.expected.is_empty()
    }

    /// Calls `read` once, and reports what it gave. Returns whether there may be more. The end of the
    /// stream is an error.
    pub fn read(
        &mut self,
        peer: Peer,
        staging: &mut [u8],
        sink: &mut dyn Sink,
        mut read: impl FnMut(&mut [IoSliceMut]) -> io::Result<usize>,
    ) -> io::Result<bool> {
        let (held, place) = (self.held.len(), self.place(peer, sink));
        let room = place.as_ref().map_or(0, Buffer::len);
        let wanted = if room > 0 { READ_PAST } else { self.left + BLIND_READ }.min(staging.len() - held);
        staging[..held].copy_from_slice(&self.held);
        let spare = &mut staging[held..][..wanted];
        let in_place = |place: &mut [u8]| read(&mut [IoSliceMut::new(place), IoSliceMut::new(spare)]);
        let got = match place.and_then(|place| place.fill_with(in_place)) {
            Some(got) => got?,
            None => read(&mut [IoSliceMut::new(spare)])?,
        };
        if got == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.received += got as u64;
        let placed = got.min(room);
        if placed > 0 {
            match self.bulk {
                Some(token) => self.count_bulk(token, placed, sink),
                None => sink.placed(peer, placed),
            }
            self.left -= placed;
        }
        let rest = self.parse(peer, &staging[..held + got - placed], sink).map_err(invalid)?;
        self.held.clear();
        self.held.extend_from_slice(rest);
        Ok(got == room + wanted)
    }

    /// Where the rest of the present payload can go with no copy.
    fn place(&self, peer: Peer, sink: &mut dyn Sink) -> Option<Buffer> {
        let (whole, start) = match self.bulk {
            _ if self.left == 0 => return None,
            Some(token) => self.expected.get(&token).map(|bulk| (bulk.into.clone(), bulk.arrived))?,
            None => (sink.place_for_more(peer)?, 0),
        };
        whole.host_address().and_then(|_| whole.contiguous_part(start..whole.len().min(start + self.left)))
    }

    fn count_bulk(&mut self, token: Token, len: usize, sink: &mut dyn Sink) {
        let bulk = self.expected.get_mut(&token).expect("its prefix was checked");
        bulk.arrived += len;
        if bulk.arrived == bulk.len {
            self.expected.remove(&token);
            sink.finished(token);
        }
    }

    /// Returns the bytes that must wait for more.
    fn parse<'a>(
        &mut self,
        peer: Peer,
        mut bytes: &'a [u8],
        sink: &mut dyn Sink,
    ) -> Result<&'a [u8], Malformed> {
        while !(bytes.is_empty() || self.has_had_farewell) {
            if self.left > 0 {
                let piece;
                (piece, bytes) = bytes.split_at(self.left.min(bytes.len()));
                self.left -= piece.len();
                let Some(token) = self.bulk else {
                    sink.more(peer, piece)?;
                    continue;
                };
                self.expected[&token].into.unpack(self.expected[&token].arrived, piece);
                self.count_bulk(token, piece.len(), sink);
                continue;
            }
            let Some((prefix, rest)) = bytes.split_first_chunk::<PREFIX>() else { break };
            match Prefix::decode(prefix)? {
                Prefix::Frame { len, .. } if rest.len() < len.min(ALWAYS_WHOLE) => break,
                Prefix::Frame { header, len } => {
                    let start;
                    (start, bytes) = rest.split_at(len.min(rest.len()));
                    (self.left, self.bulk) = (len - start.len(), None);
                    sink.frame(peer, header, len, start)?;
                }
                Prefix::Bulk { token, len } => {
                    self.expected
                        .get(&token)
                        .filter(|bulk| len <= bulk.len - bulk.arrived)
                        .ok_or(Malformed)?;
                    (self.left, self.bulk, bytes) = (len, Some(token), rest);
                }
                Prefix::Farewell => (self.has_had_farewell, bytes) = (true, &[]),
                Prefix::Filler => bytes = rest,
                Prefix::Opening { .. } => return Err(Malformed),
            }
        }
        Ok(bytes)
    }
}
