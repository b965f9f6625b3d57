//! The short paths: the commonest cases of messages that take one frame.
//!
//! With `TINY` they serve only payloads that share a cache line with their envelope, and need no call for
//! that. All of them decline whatever they cannot do, leaving every message as it was.

use rankwire_datatype::{Buffer, Caching};
use rankwire_transport::shm::{INLINE, Outlet};
use rankwire_transport::{Channels, Peer};

use super::links::{NearLink, Terms};
use super::send::LONGEST_UNCUT;
use super::{Books, Links, Op, Outcome, Stage, State};
use crate::counters::Protocol;
use crate::frame::{Envelope, Frame, Label};
use crate::slab::{Id, Occupied};

/// A run of tiny messages, or of one longer one, serves only one peer. So now and then its caller must make progress.
const RUNS_IN_A_ROW: u32 = 32;
/// A wait for a longer receive gains nothing by the short path.
const LONGEST_FINISHED: usize = 8 << 10;

#[inline(always)]
pub fn is_tiny(buffer: &Buffer) -> bool {
    buffer.is_plain() && buffer.len() <= INLINE
}

impl State {
    #[inline(always)]
    pub fn try_send_short<const TINY: bool>(&mut self, peer: Peer, label: Label, buffer: &Buffer) -> bool {
        let Links { near, near_terms: terms, is_oversubscribed, .. } = &mut self.books.links;
        let (len, place) = (buffer.len(), place_of::<TINY>(&self.channels, terms, peer));
        let Some(NearLink { link, outlet, stores, .. }) = near.get_mut(place) else { return false };
        let Some(credit) = link.credit.checked_sub(terms.cost(len)) else { return false };
        if !TINY && len >= terms.short_path_below || link.backlog.is_some() {
            return false;
        }
        let (header, shm) = (Frame::Eager { label, len }.encode(), &mut self.channels.shm);
        let fill = inlined(
            #[inline(always)]
            |payload, is_warm| {
                link.credit = credit;
                terms.sent.count(Protocol::Short, len);
                if TINY || is_warm {
                    buffer.pack(0, payload)
                } else {
                    stores.pack_short(*is_oversubscribed, buffer, payload)
                }
            },
        );
        if TINY {
            outlet.try_push(
                header,
                len,
                #[inline(always)]
                |payload| fill(payload, false),
            )
        } else {
            shm.try_send(outlet, header, len, fill)
        }
    }

    /// Takes a message straight out of the expected sender's ring.
    #[inline(always)]
    pub fn try_receive_short<const TINY: bool>(
        &mut self,
        peer: Peer,
        pattern: Envelope,
        buffer: &Buffer,
        spins: impl FnOnce() -> u32,
    ) -> Option<Outcome> {
        let books = &mut self.books;
        if !books.has_nothing_before() {
            return None;
        }
        take_next::<TINY>(
            &mut self.channels,
            &mut books.links,
            peer,
            pattern,
            buffer,
            // A pause after a burst would cost every tiny receive some registers. It is left to the try without `TINY`.
            #[inline(always)]
            |outlet| if TINY && !outlet.try_pause() { 0 } else { spins() },
        )
    }

    /// Posts a receive, if no message is waiting and the tables have room for it below that index.
    #[inline(always)]
    pub fn try_post(
        &mut self,
        peer: Peer,
        pattern: Envelope,
        buffer: &Buffer,
        owner: u32,
        indices: u32,
    ) -> Option<Id> {
        let Books { ops, posted, unexpected, faults, starved, .. } = &mut self.books;
        let vacancy = ops.vacancy()?;
        let index = vacancy.id.index();
        let has_no_rival = unexpected.len() | starved.len() == 0;
        if !(index < indices && posted.has_place_for(index) && has_no_rival && faults.is_none()) {
            return None;
        }
        posted.push(pattern, vacancy.id);
        Some(vacancy.fill(Op::new(buffer.clone(), Stage::Posted, peer, owner)))
    }

    /// Retires the operation at that index, if it is `wanted` and has ended without an error.
    #[inline(always)]
    pub fn try_retire(&mut self, index: u32, wanted: impl FnOnce(Id) -> bool) -> Option<Outcome> {
        let op = self.books.ops.occupied(index)?;
        let Outcome { len, received, fault, .. } = op.outcome;
        let has_ended_well = matches!(op.stage, Stage::Done) && fault.is_none() && len == received;
        (has_ended_well && wanted(op.id())).then(
            #[inline(always)]
            || op.remove().outcome,
        )
    }

    /// Ends and retires the oldest receive, if it is `wanted` and its short message comes soon.
    #[inline(always)]
    pub fn try_finish<const TINY: bool>(
        &mut self,
        wanted: impl FnOnce(Id) -> bool,
        spins: impl FnOnce() -> u32,
    ) -> Option<Outcome> {
        let (id, pattern) = self.books.oldest_receive::<TINY>(wanted)?;
        if !TINY && self.is_progress_due() {
            return None;
        }
        let Books { posted, ops, links, .. } = &mut self.books;
        let outcome =
            take_next::<TINY>(&mut self.channels, links, ops[id].peer, pattern, &ops[id].buffer, |_| {
                spins()
            })?;
        posted.remove_oldest();
        ops.remove(id);
        Some(outcome)
    }

    /// The same for a run of tiny receives, all below that index. See [`crate::Requests::try_finish_run`].
    #[inline(never)]
    pub fn try_finish_run<T>(
        &mut self,
        spins: u32,
        indices: u32,
        wanted: impl Fn(usize, Id) -> Option<T>,
        report: impl Fn(T, Outcome),
    ) -> usize {
        let books = &self.books;
        if books.links.near_terms.short_path_below == 0
            || books.ops.capacity() > indices as usize
            || books.oldest_receive::<true>(|id| wanted(0, id).is_some()).is_none()
            || self.is_progress_due()
        {
            return 0;
        }
        let taken = self.take_run(
            spins,
            wanted,
            #[inline(always)]
            |note, op, outcome| {
                report(note, outcome);
                // Its buffer is plain.
                op.forget();
            },
        );
        self.settle();
        taken
    }

    /// Counts a run that is about to start.
    #[inline(always)]
    fn is_progress_due(&mut self) -> bool {
        self.runs = self.runs.wrapping_add(1);
        self.runs.is_multiple_of(RUNS_IN_A_ROW)
    }

    /// Returns whether there were any.
    #[inline(never)]
    pub(super) fn take_burst(&mut self) -> bool {
        let taken = self.take_run(
            0,
            |_, _| Some(()),
            #[inline(always)]
            |(), mut op, outcome| (op.stage, op.outcome) = (Stage::Done, outcome),
        );
        // Another thread may be asleep on one of them.
        self.books.page.doorbell.ring_under_lock();
        taken > 0
    }

    /// Delivers a run of tiny messages from one peer, each to the oldest receive. Returns how many.
    #[inline(always)]
    fn take_run<T>(
        &mut self,
        spins: u32,
        wanted: impl Fn(usize, Id) -> Option<T>,
        end: impl Fn(T, Occupied<Op>, Outcome),
    ) -> usize {
        let Books { posted, ops, links, .. } = &mut self.books;
        let Some(peer) = posted.oldest().map(|(id, _)| ops[id].peer) else { return 0 };
        let Some(place) = self.channels.clique.place_of(peer) else { return 0 };
        let mut cost = 0;
        let taken = self.channels.shm.poll_run(
            place,
            spins,
            #[inline(always)]
            |before, header, payload| {
                let (len, (id, pattern)) = (payload.len(), posted.first_in_line()?);
                let label = Frame::label_of_whole(header, len)?;
                if !pattern.admits(&label.envelope) {
                    return None;
                }
                let (note, op) = (wanted(before, id)?, ops.occupied(id.index())?);
                if !op.takes_whole(len, payload) {
                    return None;
                }
                posted.remove_oldest();
                op.buffer.unpack(0, payload);
                end(note, op, Outcome::of(label, len, len));
                cost += links.near_terms.cost(len);
                Some(())
            },
        );
        self.books.owe(peer, cost);
        taken
    }
}

impl Books {
    /// Whether a new receive may take a frame from a ring. An earlier receive or message would have the first right.
    #[inline(always)]
    pub(super) fn has_nothing_before(&self) -> bool {
        self.posted.len() | self.unexpected.len() | self.backlogged.len() == 0
    }

    #[inline(always)]
    fn oldest_receive<const TINY: bool>(&self, wanted: impl FnOnce(Id) -> bool) -> Option<(Id, Envelope)> {
        let (id, pattern) =
            self.posted.oldest().filter(|&(id, _)| wanted(id) && self.backlogged.is_empty())?;
        let Op { buffer, detached, .. } = &self.ops[id];
        let suits = if TINY { is_tiny(buffer) } else { !is_tiny(buffer) && buffer.len() <= LONGEST_FINISHED };
        (suits && !detached).then_some((id, pattern))
    }
}

/// It lies beyond the clique if no short path leads to the peer.
#[inline(always)]
fn place_of<const TINY: bool>(channels: &Channels, terms: &Terms, peer: Peer) -> usize {
    if TINY {
        return terms.tiny_place_of(peer);
    }
    channels.clique.place_of(peer).filter(|_| terms.short_path_below > 0).map_or(usize::MAX, |it| it as usize)
}

/// Takes the peer's next frame if it is a whole message that the pattern admits.
#[inline(always)]
fn take_next<const TINY: bool>(
    channels: &mut Channels,
    links: &mut Links,
    peer: Peer,
    pattern: Envelope,
    buffer: &Buffer,
    spins: impl FnOnce(&mut Outlet) -> u32,
) -> Option<Outcome> {
    let (terms, place) = (&links.near_terms, place_of::<TINY>(channels, &links.near_terms, peer));
    let NearLink { link, outlet, .. } = links.near.get_mut(place)?;
    let mut follows_burst = false;
    let taken = channels.shm.poll_peer(
        place,
        buffer.len(),
        #[inline(always)]
        || {
            // A long buffer mostly gets a long message, which had better find its receive posted.
            if !TINY && buffer.len() > LONGEST_UNCUT {
                return 0;
            }
            follows_burst = !TINY && !links.is_oversubscribed && outlet.pause();
            spins(outlet)
        },
        #[inline(always)]
        |header, payload| {
            let (len, label) = (payload.len(), Frame::label_of_whole(header, payload.len())?);
            if len > buffer.room_for(len) || !pattern.admits(&label.envelope) {
                return None;
            }
            // The long path gives credit back when it is due.
            link.owed = Some(link.owed + terms.cost(len)).filter(|&owed| owed <= link.due)?;
            if TINY || len <= INLINE || links.is_oversubscribed {
                buffer.unpack(0, payload)
            } else {
                buffer.unpack_with(Caching::Remote, 0, payload)
            }
            Some(Outcome::of(label, len, len))
        },
    );
    if follows_burst {
        outlet.resume();
    }
    taken
}

/// A closure may have attributes only as an argument.
#[inline(always)]
fn inlined<F: FnOnce(&mut [u8], bool)>(fill: F) -> F {
    fill
}
