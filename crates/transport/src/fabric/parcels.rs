//! What waits to go to one peer in messages, and filling a message with it.

use std::collections::VecDeque;

use rankwire_datatype::Buffer;
use rankwire_tuning::fixed::fabric::LEAST_TAIL;

use super::route::Local;
use super::wire::{PREFIX_BYTES, Part};
use crate::Header;
use crate::network::{Landing, Token, Words};

enum Payload {
    Nothing,
    Words(Words),
    Data(Buffer),
}

/// What goes out in one or more parts.
struct Parcel {
    part: Part,
    payload: Payload,
    len: usize,
    sent: usize,
    token: Option<Token>,
}

impl Parcel {
    fn rest(&self) -> usize {
        self.len - self.sent
    }

    fn next_part(&self) -> Part {
        match self.part {
            Part::Frame { .. } if self.sent > 0 => Part::More,
            Part::Put(at, offset) => Part::Put(at, offset + self.sent as u64),
            part => part,
        }
    }

    fn pack(&self, out: &mut [u8]) {
        match &self.payload {
            Payload::Nothing => {}
            Payload::Words(words) => out.copy_from_slice(words.map(u64::to_ne_bytes).as_flattened()),
            Payload::Data(data) => data.pack(self.sent, out),
        }
    }

    /// Its next bytes, if the provider can read them where they lie.
    fn in_place(&self, len: usize) -> Option<Buffer> {
        let Payload::Data(data) = &self.payload else { return None };
        data.contiguous_part(self.sent..self.sent + len).filter(|part| part.host_address().is_some())
    }
}

/// What one message takes from the front of the parcels: all of some, and the next bytes of one more.
pub struct Load {
    whole: usize,
    last: usize,
    /// The bytes that go into the descriptor.
    pub packed: usize,
    /// The last part's bytes, if they do not.
    pub tail: Option<Buffer>,
}

#[derive(Default)]
pub struct Parcels {
    queue: VecDeque<Parcel>,
    bytes: usize,
}

impl Parcels {
    fn add(&mut self, part: Part, payload: Payload, len: usize, token: Option<Token>) {
        self.queue.push_back(Parcel { part, payload, len, sent: 0, token });
        self.bytes += PREFIX_BYTES + len;
    }

    pub fn add_words(&mut self, header: Header, words: Words) {
        let len = size_of_val(&words);
        self.add(Part::Frame { header, len }, Payload::Words(words), len, None);
    }

    pub fn add_frame(&mut self, header: Header, data: &Buffer, token: Token) {
        let len = data.len();
        self.add(Part::Frame { header, len }, Payload::Data(data.clone()), len, Some(token));
    }

    pub fn add_bulk(&mut self, theirs: Token, data: &Buffer, len: usize, token: Option<Token>) {
        self.add(Part::Bulk(theirs), Payload::Data(data.clone()), len, token);
    }

    pub fn add_notice(&mut self, theirs: Token, token: Option<Token>) {
        self.add(Part::Landed(theirs), Payload::Nothing, 0, token);
    }

    pub fn add_put(&mut self, at: Landing, offset: usize, data: &Buffer) {
        self.add(Part::Put(at, offset as u64), Payload::Data(data.clone()), data.len(), None);
    }

    pub fn add_get(&mut self, at: Landing, offset: usize, len: usize, token: Token) {
        self.add(Part::Get(at), Payload::Words([offset as u64, len as u64, token]), size_of::<Words>(), None);
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn count(&self) -> usize {
        self.queue.len()
    }

    /// The room that they would take in one message.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Only the first parcel is ever cut.
    pub fn next_load(&self, local: &Local) -> Option<Load> {
        let mut parcel = self.queue.front()?;
        let mut last = local.chunk(parcel.len, local.room() - PREFIX_BYTES).min(parcel.rest());
        let (mut whole, mut len) = (0, PREFIX_BYTES + last);
        while last == parcel.rest()
            && let Some(next) = self.queue.get(whole + 1)
            && len + PREFIX_BYTES + next.len <= local.shared_room()
        {
            (parcel, last, whole, len) = (next, next.len, whole + 1, len + PREFIX_BYTES + next.len);
        }
        let tail = if last >= LEAST_TAIL && local.port.takes_tails() { parcel.in_place(last) } else { None };
        Some(Load { whole, last, packed: len - tail.as_ref().map_or(0, Buffer::len), tail })
    }

    pub fn pack(&self, load: &Load, mut out: &mut [u8]) {
        for (place, parcel) in self.queue.range(..=load.whole).enumerate() {
            let len = if place < load.whole { parcel.rest() } else { load.last };
            parcel.next_part().write(len, out);
            if place < load.whole || load.tail.is_none() {
                let bytes;
                (bytes, out) = out[PREFIX_BYTES..].split_at_mut(len);
                parcel.pack(bytes);
            }
        }
    }

    /// The load has been sent. Adds the tokens of the parcels that it has completed.
    pub fn remove(&mut self, load: &Load, tokens: &mut VecDeque<Token>) {
        let last = &mut self.queue[load.whole];
        (last.sent, self.bytes) = (last.sent + load.last, self.bytes - load.last);
        let complete = load.whole + usize::from(last.rest() == 0);
        for parcel in self.queue.drain(..complete) {
            self.bytes -= PREFIX_BYTES + parcel.rest();
            tokens.extend(parcel.token);
        }
    }

    pub fn abandon(&mut self) -> impl Iterator<Item = Token> {
        std::mem::take(self).queue.into_iter().filter_map(|parcel| parcel.token)
    }
}
