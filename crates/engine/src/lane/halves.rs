//! The short paths of a program's blocking calls, for a message that is worth sending in two frames.
//!
//! The receiver copies the first out while the sender copies the second in. The long paths would spend most of
//! that gain again. To them the frames are those of any eager message.

use rankwire_datatype::{Buffer, Caching};
use rankwire_transport::Peer;

use super::send::LONGEST_UNCUT;
use super::{Outcome, Stage, State};
use crate::counters::Protocol;
use crate::frame::{Envelope, Frame, Label};
use crate::slab::Id;

/// A shorter message gains less than the second frame costs.
const SHORTEST: usize = 12 << 10;

#[inline(always)]
pub fn suits_halves(len: usize) -> bool {
    (SHORTEST..=LONGEST_UNCUT).contains(&len)
}

#[inline(always)]
pub fn has_room_for_halves(buffer: &Buffer) -> bool {
    buffer.len() >= SHORTEST
}

impl State {
    /// It declines, having sent nothing, unless both frames can go at once.
    pub fn try_send_halves(&mut self, peer: Peer, label: Label, buffer: &Buffer) -> bool {
        let (links, len) = (&mut self.books.links, buffer.len());
        // A peer that has its own message to write gains nothing from an early start.
        if links.is_oversubscribed
            || !self.books.posted.is_empty()
            || len >= links.near_terms.short_path_below
        {
            return false;
        }
        let Some(place) = self.channels.clique.place_of(peer) else { return false };
        let near = &mut links.near[place as usize];
        // Nor does one that is still busy with our last message. One that has answered it is likely to be waiting.
        if std::mem::replace(&mut near.owed_at_halves, near.link.owed) == near.link.owed {
            return false;
        }
        let Some(credit) = near.link.credit.checked_sub(links.near_terms.cost(len)) else { return false };
        let (shm, outlet) = (&mut self.channels.shm, &mut near.outlet);
        if near.link.backlog.is_some()
            || !outlet.is_sure_of_room(2, len)
            || !shm.has_baton_for(outlet, len) && near.stores.get(false).wants_whole()
        {
            return false;
        }
        near.link.credit = credit;
        links.near_terms.sent.count(Protocol::Short, len);
        // The receiver is the slower, so it should start before the middle.
        let first = (len * 3 / 8).next_multiple_of(64);
        for (frame, part) in [(Frame::Eager { label, len }, 0..first), (Frame::More, first..len)] {
            let has_gone =
                shm.try_send(outlet, frame.encode(), part.len(), |payload, is_warm| match is_warm {
                    true => buffer.pack(part.start, payload),
                    false => buffer.pack_with(Caching::Remote, part.start, payload),
                });
            assert!(has_gone, "the ring has room");
        }
        true
    }

    /// Takes a message whose first frame is next in the sender's ring. If the rest does not follow in one frame
    /// within that many turns, it returns the receive that will get it.
    #[inline(never)]
    pub fn try_receive_halves(
        &mut self,
        peer: Peer,
        pattern: Envelope,
        buffer: &Buffer,
        spins: u32,
    ) -> Option<Result<Outcome, Id>> {
        let (books, place) = (&mut self.books, self.channels.clique.place_of(peer)? as usize);
        if !books.has_nothing_before() || books.faults.is_some() {
            return None;
        }
        let shm = &mut self.channels.shm;
        let (label, len, arrived) = shm.poll_peer(
            place,
            buffer.len(),
            || 0,
            |header, first| {
                let Frame::Eager { label, len } = Frame::decode(header)? else { return None };
                let is_it = suits_halves(len) && first.len() < len && pattern.admits(&label.envelope);
                (is_it && buffer.room_for(len) == len).then(|| {
                    buffer.unpack_with(Caching::Remote, 0, first);
                    (label, len, first.len())
                })
            },
        )?;
        let rest = shm.poll_peer(
            place,
            len - arrived,
            || spins,
            |header, rest| {
                let is_it = header == Frame::More.encode() && arrived + rest.len() == len;
                // The processor is fetching ahead by now.
                is_it.then(|| buffer.unpack(arrived, rest))
            },
        );
        let outcome = Outcome::of(label, len, len);
        let result = rest.map(|()| outcome).ok_or_else(|| {
            let receive = books.start(buffer.clone(), Stage::Receiving, peer, 0);
            books.ops[receive].outcome = outcome;
            books.await_rest(receive, peer, arrived);
            receive
        });
        books.release_credit(peer, len);
        self.settle();
        Some(result)
    }
}
