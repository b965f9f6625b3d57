//! Windows over active messages. This is the origin's side, and [`server`] is the target's.

mod exposed;
mod link;
mod lock_queue;
mod server;
mod sync;
mod wire;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use exposed::{Attached, Exposed};
use rankwire_datatype::Buffer;
use rankwire_engine::{ACTIVE, Landing, REPLY};
use rankwire_sys::lock::BiasedLock;
use rankwire_tuning::fixed::window::{BATCH, LEAST_APART, SHORT_DIRECT_COPIES};
use rustc_hash::FxHashMap;
pub use sync::settle_deferred_lock;
pub use wire::{Action, Tag};

use self::link::{Fetch, Hold, Link, Sequel, Spares};
use self::server::Server;
use self::wire::{HEADER_LEN, Part, mark};
use super::Shape;
use super::place::Place;
use crate::comm_core::Traffic;
use crate::p2p::Source;
use crate::scratch::lend;
use crate::{Comm, Result};

/// The most bytes of the window that one command covers. With its header and a strip it fits a batch.
const PIECE: usize = BATCH - 64;

pub struct Remote {
    comm: Arc<Comm>,
    exposed: Arc<Exposed>,
    /// Where a network's own accesses find this rank's part.
    landing: Option<Landing>,
    /// The shape of every rank's part, if they are all alike.
    common_shape: Option<Shape>,
    /// Only for the ranks that have been targets. Replies are matched in order, so a batch and the
    /// receive of its reply start under this lock. Nothing waits long under it.
    links: BiasedLock<(FxHashMap<usize, Link>, Spares)>,
    /// Whether the epoch is that of an `MPI_Win_lock_all`, which locks a target at its first access.
    locks_on_access: AtomicBool,
}

/// A link while it is locked.
struct Open<'a> {
    comm: &'a Comm,
    rank: usize,
    link: &'a mut Link,
    spares: &'a mut Spares,
}

impl Open<'_> {
    #[inline]
    fn send(&mut self, marks: u32, data: &Buffer, batch: Vec<u8>) {
        let (lane, to) = (self.comm.lane, self.comm.outgoing_marked(self.rank, ACTIVE, marks));
        if lane.try_send(to, data) {
            return self.spares.keep(batch);
        }
        self.link.push(lane.send_in_general(to, data, false, 0), Sequel::Sent(batch));
    }

    fn expect(&mut self, room: Buffer, sequel: Sequel) {
        self.link.push(self.comm.start_receive(room, Source::Rank(self.rank), REPLY, 0), sequel);
    }

    /// The link must be ready to send.
    #[inline(never)]
    fn send_batch(&mut self, marks: u32) {
        self.send_batch_and_watch(marks, false)
    }

    /// If the caller `will_wait` for the reply, this takes one that comes soon.
    #[inline(always)]
    fn send_batch_and_watch(&mut self, mut marks: u32, will_wait: bool) {
        let (fetches, reply_len) =
            (std::mem::take(&mut self.link.unsent_fetches), std::mem::take(&mut self.link.reply_len));
        let lock = if let Hold::Deferred(lock) = self.link.hold { lock } else { 0 };
        marks |= lock | if lock != 0 || fetches > 0 { mark::REPLY } else { 0 };
        let mut batch = std::mem::take(&mut self.link.batch);
        self.send(marks, &lend(&mut batch), batch);
        self.link.needs_flush = marks & mark::REPLY == 0;
        if marks & mark::REPLY != 0 {
            let mut reply = self.spares.take();
            reply.resize(reply_len + size_of::<isize>(), 0);
            let room = lend(&mut reply);
            if will_wait
                && self.link.has_no_transfers()
                && let Some(outcome) = self.comm.try_receive_reply(self.rank, &room)
            {
                self.link.hold = if lock != 0 { Hold::Held } else { self.link.hold };
                return self.link.take_reply(outcome, reply, fetches, self.spares);
            }
            self.link.was_late |= will_wait;
            self.expect(room, Sequel::Replied { reply, fetches });
        }
        if lock != 0 {
            (self.link.hold, self.link.granted_at) = (Hold::Asked, self.link.mark());
        }
    }

    /// Sees to it that the batch takes a command with that much data and result. `None` if that has to wait.
    #[inline]
    fn make_room(&mut self, data_len: usize, result_len: usize) -> Option<&mut Vec<u8>> {
        if self.link.batch.len() + HEADER_LEN + data_len > BATCH || self.link.reply_len + result_len > BATCH {
            self.link.may_send(self.spares).then(|| self.send_batch(0))?;
        }
        if self.link.batch.capacity() == 0 {
            self.link.batch = self.spares.take();
        }
        Some(&mut self.link.batch)
    }

    #[inline]
    fn add_fetch(&mut self, fetch: Fetch) {
        self.link.unsent_fetches += 1;
        self.link.reply_len += 1 + fetch.len();
        self.link.fetches.push_back(fetch);
    }

    /// Makes a put or a get of a contiguous buffer a direct copy, if the target is away and the window `is_fixed`. One that
    /// is in MPI copies faster through the ring, and does half of the work.
    #[inline(never)]
    fn try_directly(&mut self, action: Action, buffer: &Buffer, offset: isize, is_fixed: bool) -> bool {
        let (lane, peer) = (self.comm.lane, self.comm.group().peer(self.rank));
        let Some(access) = action.access() else { return false };
        self.link.was_late = is_fixed && lane.is_away_and_in_reach(peer);
        self.link.short_copies += usize::from(self.link.was_late && buffer.len() < LEAST_APART);
        let may_access = matches!(self.link.hold, Hold::Unlocked | Hold::Held);
        if !(self.link.was_late && may_access && self.link.short_copies <= SHORT_DIRECT_COPIES) {
            return false;
        }
        let Some(Part { address, .. }) = self.link.part else {
            self.ask_for_part();
            return false;
        };
        // SAFETY: the place lies in the part that the target has described, which stays until the window is closed.
        address != 0 && unsafe { lane.copy_directly(access, buffer, peer, address + offset as u64) }
    }

    /// Leaves a put or a get to the network, if the target has exposed its part. The link must be ready to send.
    fn try_by_network(&mut self, action: Action, buffer: &Buffer, offset: isize) -> Option<()> {
        let access = action.access().filter(|_| matches!(self.link.hold, Hold::Unlocked | Hold::Held))?;
        self.ask_for_part();
        let (peer, place) = (self.comm.group().peer(self.rank), (self.link.part?.landing?, offset as usize));
        self.link.push(self.comm.lane.start_access(access, buffer, peer, place)?, Sequel::Sent(Vec::new()));
        self.link.unordered_until = self.link.mark();
        Some(())
    }

    fn ask_for_part(&mut self) -> Option<()> {
        if !self.link.has_asked_for_part {
            wire::add_run(self.make_room(0, Part::LEN)?, Action::Describe, 0, 0);
            self.add_fetch(Fetch::Description);
            self.link.has_asked_for_part = true;
        }
        Some(())
    }
}

impl Remote {
    /// Serves other origins from now until [`Remote::close`].
    pub fn start(comm: Arc<Comm>, exposed: Exposed, common_shape: Option<Shape>) -> Arc<Remote> {
        let (exposed, links) = (Arc::new(exposed), BiasedLock::new(Default::default()));
        // A checkpoint replaces the networks, and with them all registrations.
        let engine = comm.runtime.engine;
        let may_expose =
            !(engine.may_move() || comm.group().peers().all(|peer| engine.can_share_memory_with(peer)));
        let landing = may_expose.then(|| comm.lane.expose(&exposed.fixed_part().0.buffer())).flatten();
        let server = Server::new(exposed.clone(), comm.rank(), landing);
        comm.lane.open_service(comm.route.context(Traffic::PointToPoint), server);
        let locks_on_access = AtomicBool::new(false);
        Arc::new(Remote { comm, exposed, landing, common_shape, links, locks_on_access })
    }

    pub fn attached(&self) -> Option<&Attached> {
        if let Exposed::Dynamic(attached) = &*self.exposed { Some(attached) } else { None }
    }

    #[inline]
    fn with_link<R>(&self, rank: usize, act: impl FnOnce(&mut Open) -> R) -> R {
        let (links, spares) = &mut *self.links.lock();
        #[cold]
        fn add(links: &mut FxHashMap<usize, Link>, rank: usize) -> &mut Link {
            links.entry(rank).or_default()
        }
        let link = match links.get_mut(&rank) {
            Some(link) => link,
            None => add(links, rank),
        };
        act(&mut Open { comm: &self.comm, rank, link, spares })
    }

    /// Makes progress until `attempt` has a result.
    #[inline]
    fn persevere<R>(&self, rank: usize, mut attempt: impl FnMut(&mut Open) -> Option<R>) -> R {
        self.with_link(rank, &mut attempt).unwrap_or_else(|| self.persevere_long(rank, attempt))
    }

    #[inline(never)]
    fn persevere_long<R>(&self, rank: usize, mut attempt: impl FnMut(&mut Open) -> Option<R>) -> R {
        self.comm.lane.progress_until(|| self.with_link(rank, &mut attempt))
    }

    #[inline]
    fn lock_if_first(&self, open: &mut Open) {
        if open.link.hold == Hold::Unlocked && self.locks_on_access.load(Ordering::Relaxed) {
            open.link.hold = Hold::Deferred(mark::LOCK_SHARED | mark::MAY_OVERTAKE);
        }
    }

    /// [`Remote::persevere`] for an access, which may be the one that takes the lock.
    #[inline]
    fn access<R>(&self, rank: usize, mut attempt: impl FnMut(&mut Open) -> Option<R>) -> R {
        self.persevere(rank, |open| {
            self.lock_if_first(open);
            attempt(open)
        })
    }

    /// The shape of a rank's part, unless the window is dynamic.
    #[inline]
    pub fn shape_of(&self, rank: usize) -> Result<Option<Shape>> {
        if self.common_shape.is_some() || self.attached().is_some() {
            return self.comm.ensure_open().map(|()| self.common_shape);
        }
        let known = |open: &mut Open| open.link.part.map(|part| part.shape);
        if self.with_link(rank, known).is_none() {
            self.access(rank, |open| open.ask_for_part());
            self.flush(Some(rank), true).or_else(|error| self.comm.ensure_open().and(Err(error)))?;
        }
        self.comm.ensure_open().map(|()| self.with_link(rank, known))
    }

    /// The short path of [`Remote::start_action`], for a short run of bytes on both sides. `buffer` is the origin or the
    /// result. Returns `None`, having done nothing, if that needs more thought.
    #[inline(always)]
    pub fn try_add(&self, action: Action, buffer: &Buffer, (rank, disp): (usize, isize)) -> Option<Result> {
        let len = Some(buffer.len()).filter(|&len| len < LEAST_APART && self.comm.closure().is_none())?;
        let data = buffer.as_slice(0..action.data_len(len))?;
        let offset = match self.common_shape {
            Some(Shape { size, unit }) => {
                (disp as usize).checked_mul(unit).filter(|&offset| size.checked_sub(offset) >= Some(len))?
                    as isize
            }
            None => self.attached().map(|_| disp)?,
        };
        self.with_link(
            rank,
            #[inline(always)]
            |open| {
                self.lock_if_first(open);
                if open.link.was_late && open.try_directly(action, buffer, offset, self.attached().is_none())
                {
                    return Some(Ok(()));
                }
                let batch = open.make_room(data.len(), if action.fetches() { len } else { 0 })?;
                wire::add_run(batch, action, offset, len);
                batch.extend_from_slice(data);
                if action.fetches() {
                    open.add_fetch(Fetch::Data { into: buffer.clone(), position: 0, len, disp });
                }
                Some(Ok(()))
            },
        )
    }

    /// Starts an action on those bytes of a place. `origin` has its data, and `result` takes what it fetches.
    #[inline]
    pub fn start_action(
        &self,
        action: Action,
        [origin, result]: [&Buffer; 2],
        place: Place,
        bytes: Range<usize>,
    ) {
        let (rank, run) = (place.target.rank, place.run());
        if let Some(offset) = run.filter(|_| bytes.start == 0 && bytes.end >= LEAST_APART)
            && self.try_apart(action, [origin, result], place, offset, bytes.end)
        {
            return;
        }
        let mut start = bytes.start;
        while start < bytes.end {
            let len = match action {
                _ if bytes.end - start <= PIECE => bytes.end - start,
                Action::Update { update, .. } => PIECE - PIECE % update.element.size(),
                _ => PIECE,
            };
            let data_len = action.data_len(len);
            self.access(rank, |open| {
                let batch = open.make_room(data_len, if action.fetches() { len } else { 0 })?;
                match run {
                    Some(offset) => wire::add_run(batch, action, offset.wrapping_add_unsigned(start), len),
                    None => wire::add_strips(batch, action, place, start..start + len),
                }
                if data_len > 0 {
                    let end = batch.len();
                    batch.resize(end + data_len, 0);
                    origin.pack(start, &mut batch[end..]);
                }
                if action.fetches() {
                    open.add_fetch(Fetch::Data {
                        into: result.clone(),
                        position: start,
                        len,
                        disp: place.target.disp,
                    });
                }
                Some(())
            });
            start += len;
        }
    }

    /// Moves the data of one long run without copying it into batches. Returns false if the action does not allow that.
    #[inline(never)]
    fn try_apart(
        &self,
        action: Action,
        [origin, result]: [&Buffer; 2],
        place: Place,
        offset: isize,
        len: usize,
    ) -> bool {
        let piece = match action {
            Action::Put | Action::Get => len,
            // Each is combined with the window where it lies in the ring.
            Action::Update { update, fetches: false } if origin.is_contiguous() => {
                BATCH - BATCH % update.element.size()
            }
            _ => return false,
        };
        let rank = place.target.rank;
        let is_started = self.access(rank, |open| {
            // Data must not follow a batch that may have to wait for the lock.
            if matches!(open.link.hold, Hold::Deferred(_)) {
                open.link.may_send(open.spares).then(|| open.send_batch(0))?;
            }
            open.link.may_send(open.spares).then_some(())?;
            let buffer = (if action.fetches() { result } else { origin }).contiguous_part(0..len);
            Some(buffer.is_some_and(|buffer| {
                open.try_directly(action, &buffer, offset, self.attached().is_none())
                    || self.landing.and_then(|_| open.try_by_network(action, &buffer, offset)).is_some()
            }))
        });
        if is_started {
            return true;
        }
        self.persevere(rank, |open| {
            open.make_room(BATCH - PIECE, 0)?;
            open.link.may_send(open.spares).then_some(())?;
            wire::add_apart(&mut open.link.batch, action, offset, len);
            if let Action::Get = action {
                open.expect(result.clone(), Sequel::Landed { disp: place.target.disp });
                open.link.unordered_until = open.link.mark();
                open.send_batch(0);
                // The data vouches for all that came before it, but does not tell of refusals.
                open.link.needs_flush &= self.attached().is_some();
                return Some(true);
            }
            open.send_batch(0);
            for start in (0..len).step_by(piece) {
                let part = origin.contiguous_part(start..len.min(start + piece));
                open.send(mark::DATA, part.as_ref().unwrap_or(origin), Vec::new());
            }
            open.link.needs_flush = true;
            Some(true)
        })
    }
}
