//! The inline path: a message of one frame, written straight into its receiver's ring, handed to a fabric, or taken
//! straight from its sender's ring. It makes no operation, and declines whatever it cannot do, leaving every message as it was.
//!
//! Each function is compiled twice. With `TINY` it serves only a payload that shares a cache line with its envelope, on
//! the lane's own thread, and calls nothing. That saves its callers most of their registers.

use rankwire_datatype::{Buffer, Caching};
use rankwire_transport::shm::INLINE;
use rankwire_transport::{Channels, Members, Peer};

use crate::counters::Protocol;
use crate::engine::Lane;
use crate::frame::{ANYONE, Frame, Outgoing};
use crate::matching::Envelope;
use crate::operation::{Operation, RequestId};
use crate::outcome::Outcome;
use crate::protocol::deliver;
use crate::slab::Id;
use crate::state::{LaneState, Links, MatchState, NearLink, Op, Stage, Terms};

#[inline(always)]
fn is_tiny(buffer: &Buffer) -> bool {
    buffer.is_plain() && buffer.len() <= INLINE
}

impl Lane {
    /// Sends a message at once if it is short and nothing is in its way.
    #[inline(always)]
    pub fn try_send(&self, to: Outgoing, buffer: &Buffer) -> bool {
        self.try_send_tiny(to, buffer) || self.try_send_short(to, buffer)
    }

    #[inline(always)]
    pub fn try_send_tiny(&self, to: Outgoing, buffer: &Buffer) -> bool {
        is_tiny(buffer)
            && self
                .state
                .with_favoured(
                    #[inline(always)]
                    |state| state.matching.links.try_send_tiny(to, buffer).then_some(()),
                )
                .is_some()
    }

    #[inline(never)]
    fn try_send_short(&self, to: Outgoing, buffer: &Buffer) -> bool {
        send_short(&mut self.state.lock(), to, buffer)
    }

    /// Receives a short message if it is the next thing to come from `peer`, and comes soon. `peer` may be [`ANYONE`].
    #[inline(always)]
    pub fn try_receive(&self, peer: Peer, pattern: Envelope, buffer: &Buffer) -> Option<Outcome> {
        receive::<false>(&mut self.state.lock(), Some(peer).filter(|&peer| peer != ANYONE), pattern, buffer)
    }

    /// The same for a tiny buffer. `None` stands for anyone, so that the compiler can tell the cases apart.
    #[inline(always)]
    pub fn try_receive_tiny(
        &self,
        peer: Option<Peer>,
        pattern: Envelope,
        buffer: &Buffer,
    ) -> Option<Outcome> {
        if !is_tiny(buffer) {
            return None;
        }
        self.state.with_favoured(
            #[inline(always)]
            |state| receive::<true>(state, peer, pattern, buffer),
        )
    }

    /// [`Lane::try_receive`] for the reply to an active message. Meanwhile it serves those of other ranks, which may well
    /// be waiting for us in the same way.
    #[inline]
    pub fn try_receive_reply(&self, peer: Peer, pattern: Envelope, buffer: &Buffer) -> Option<Outcome> {
        let state = &mut *self.state.lock();
        let place = state.channels.clique.place_of(peer)?;
        let tuning = &state.matching.links.tuning;
        let (spins, turns) = (tuning.wait.watch_spins, tuning.message.inline_turns);
        for _ in 0..turns {
            let sender = state.channels.shm.next_sender(spins)?;
            // With a frame there, the receive does not watch the ring.
            if sender == place
                && let Some(outcome) = receive::<false>(state, Some(peer), pattern, buffer)
            {
                return Some(outcome);
            }
            let waiting = state.matching.unexpected.len();
            state.progress();
            if state.matching.unexpected.len() != waiting {
                return None;
            }
        }
        None
    }

    /// Posts a receive, if no message is waiting and the tables have room for it. It calls nothing.
    #[inline(always)]
    pub fn try_post(&self, peer: Peer, pattern: Envelope, buffer: &Buffer, owner: u32) -> Option<RequestId> {
        let receive = self.state.with_favoured(
            #[inline(always)]
            |state| {
                let MatchState { ops, posted, unexpected, faults, starved, detours, .. } =
                    &mut state.matching;
                let vacancy = ops.vacancy()?;
                let index = vacancy.id.index();
                let is_calm = unexpected.len() | starved.len() | *detours == 0 && faults.is_none();
                if !(index < RequestId::INDICES && posted.has_place_for(index) && is_calm) {
                    return None;
                }
                posted.push(pattern, vacancy.id);
                Some(vacancy.fill(Op::new(buffer.clone(), Stage::Posted, peer, owner)))
            },
        )?;
        Some(RequestId::new(self.number, receive))
    }
}

#[inline(always)]
fn send_short(state: &mut LaneState, to: Outgoing, buffer: &Buffer) -> bool {
    let (links, shm) = (&mut state.matching.links, &mut state.channels.shm);
    if buffer.len() >= links.near_terms.inline_below || buffer.region().is_some() {
        return false;
    }
    let Some(place) = state.channels.clique.place_of(to.peer) else { return state.try_send_far(to, buffer) };
    links.try_send_whole(
        (place as usize, to, buffer.len()),
        #[inline(always)]
        |NearLink { outlet, policy, .. }, header, sent, tuning| {
            shm.try_send(
                outlet,
                header,
                buffer.len(),
                #[inline(always)]
                |payload, is_warm| {
                    sent.count(Protocol::Short, buffer.len());
                    if is_warm {
                        buffer.pack(0, payload)
                    } else {
                        policy.pack_short(&tuning.copy, buffer, payload)
                    }
                },
            )
        },
    )
}

/// For a receive that has not been posted. Earlier messages and earlier receives have the first right.
#[inline(always)]
fn receive<const TINY: bool>(
    state: &mut LaneState,
    peer: Option<Peer>,
    pattern: Envelope,
    buffer: &Buffer,
) -> Option<Outcome> {
    let MatchState { posted, unexpected, tasks, links, backlogged, inline_turns, faults, .. } =
        &mut state.matching;
    if unexpected.len() | backlogged.len() != 0 {
        if TINY || !backlogged.is_empty() {
            return None;
        } else if let Some(message) = unexpected.find(&pattern) {
            return state.try_receive_message(message, buffer);
        }
    }
    let is_wild = peer.is_none();
    if is_wild && faults.is_some() {
        return None;
    }
    take_next::<TINY>(
        (&mut state.channels, links),
        (peer, pattern, buffer),
        TINY,
        #[inline(always)]
        |message| {
            posted.len() | *tasks == 0 && !is_wild
                || take_turn(inline_turns)
                    && !(posted.may_admit(message) && (TINY || posted.admits(*message)))
        },
    )
}

/// Counts a message that passes other work by: posted receives, tasks, or other senders. Once the turns are used up, the general path sees to that work.
#[inline(always)]
fn take_turn(turns: &mut u32) -> bool {
    turns.checked_sub(1).map(|left| *turns = left).is_some()
}

/// The peer's place in the clique. It is too great if the inline path does not lead there.
#[inline(always)]
fn place_of<const TINY: bool>(clique: &Members, terms: &Terms, peer: Peer) -> usize {
    if TINY {
        return terms.tiny_place_of(peer);
    }
    clique.place_of(peer).filter(|_| terms.inline_below > 0).map_or(usize::MAX, |it| it as usize)
}

/// Takes the next frame of that peer, or of any, if it is a whole message that the pattern admits, and that `is_ours`.
/// `is_tried_again` says that the caller would follow a `None` with a try without `TINY`.
#[inline(always)]
fn take_next<const TINY: bool>(
    (channels, links): (&mut Channels, &mut Links),
    (peer, pattern, buffer): (Option<Peer>, Envelope, &Buffer),
    is_tried_again: bool,
    is_ours: impl FnOnce(&Envelope) -> bool,
) -> Option<Outcome> {
    let Links { near, near_terms: terms, tuning, .. } = links;
    // A long buffer mostly gets a long message, which had better find its receive posted.
    let spins =
        || if !TINY && buffer.len() > tuning.message.longest_uncut { 0 } else { tuning.wait.watch_spins };
    let place = match peer {
        Some(peer) => place_of::<TINY>(&channels.clique, terms, peer),
        None if terms.inline_below == 0 => return None,
        // It may also come over a network, which must not be kept waiting.
        None => channels.shm.next_sender(if channels.networks.is_some() { 0 } else { spins() })? as usize,
    };
    let NearLink { link, outlet, .. } = near.get_mut(place)?;
    channels.shm.poll_peer(
        place,
        buffer.len(),
        #[inline(always)]
        |ring| match spins() {
            0 => false,
            // Preparing for another burst would take a call, so it is left to the try without `TINY`.
            spins if TINY => !(is_tried_again && outlet.has_had_burst()) && ring.watch(buffer.len(), spins),
            spins => outlet.during(|| ring.watch(buffer.len(), spins)),
        },
        #[inline(always)]
        |header, payload| {
            let (len, label) = (payload.len(), Frame::label_of_whole(header, payload.len())?);
            let cost = terms.cost(len);
            // The general path gives credit back when it is due.
            let suits = len <= buffer.room_for(len)
                && pattern.admits(&label.envelope)
                && link.owed + cost <= link.due;
            if !(suits && is_ours(&label.envelope)) {
                return None;
            }
            let caching = if TINY { Caching::Warm } else { Caching::Remote };
            Some(deliver((label, len, payload), (buffer, caching), (&mut link.owed, cost)))
        },
    )
}

/// The receive that is first in line, if it is `wanted` and of that kind.
#[inline(always)]
fn first_receive<const TINY: bool>(
    matching: &MatchState,
    wanted: impl FnOnce(Id) -> bool,
) -> Option<(Id, Envelope)> {
    let (id, pattern) = matching.posted.first_in_line().filter(|&(id, _)| wanted(id))?;
    let (op, longest) = (&matching.ops[id], matching.links.tuning.message.longest_finished);
    let is_for_tiny = is_tiny(&op.buffer) && (TINY || op.peer != ANYONE);
    let suits = if TINY { is_for_tiny } else { !is_for_tiny && op.buffer.len() <= longest };
    (suits && !op.is_detached() && matching.backlogged.is_empty()).then_some((id, pattern))
}

impl Operation {
    /// [`Operation::check`] that first tries [`RequestId::try_finish`].
    #[inline]
    pub fn watch(&mut self) -> Option<Outcome> {
        if let Some(id) = self.request_id()
            && let Some(outcome) = id.try_finish::<true>(self.lane())
        {
            std::mem::forget(std::mem::replace(self, Operation::complete(self.lane(), outcome)));
        }
        self.check()
    }
}

impl RequestId {
    /// Ends and retires a receive that is first in line, if its short message is the next thing to come, and comes soon.
    /// The receive must be `TINY` or not, as given.
    #[inline(always)]
    pub fn try_finish<const TINY: bool>(self, lane: &Lane) -> Option<Outcome> {
        lane.state.with_favoured(
            #[inline(always)]
            |state| {
                let (id, pattern) =
                    first_receive::<TINY>(&state.matching, |id| RequestId::new(lane.number, id) == self)?;
                let MatchState { posted, ops, tasks, links, inline_turns, faults, .. } = &mut state.matching;
                // The receive may be held up.
                if !TINY && faults.is_some() {
                    return None;
                }
                let outcome = take_next::<TINY>(
                    (&mut state.channels, links),
                    (Some(ops[id].peer).filter(|&peer| TINY || peer != ANYONE), pattern, &ops[id].buffer),
                    false,
                    #[inline(always)]
                    |message| {
                        TINY && posted.passed_by() | *tasks == 0
                            || take_turn(inline_turns) && !posted.passed_by_may_admit(message)
                    },
                )?;
                posted.remove_first();
                ops.remove(id);
                Some(outcome)
            },
        )
    }
}

/// A lane's lock, taken once for many requests.
pub struct Requests<'a> {
    state: &'a mut LaneState,
    lane: usize,
}

impl Requests<'_> {
    /// `None` if the lock is not to be had for free. `act` must not use the lane otherwise.
    #[inline(always)]
    pub fn of<R>(lane: &Lane, act: impl FnOnce(Requests) -> R) -> Option<R> {
        lane.state.with_favoured(
            #[inline(always)]
            |state| Some(act(Requests { state, lane: lane.number })),
        )
    }

    /// The same, whatever the lock costs.
    #[inline(always)]
    pub fn at_any_cost<R>(lane: &Lane, act: impl FnOnce(Requests) -> R) -> R {
        act(Requests { state: &mut lane.state.lock(), lane: lane.number })
    }

    /// Whether it is an operation of this lane that has no outcome yet.
    #[inline(always)]
    pub fn is_pending(&mut self, request: RequestId) -> bool {
        self.state.matching.ops.at(request.0 % RequestId::INDICES).is_some_and(|(id, op)| {
            RequestId::new(self.lane, id) == request && op.outcome().is_none() && !op.is_detached()
        })
    }

    /// A list of the caller's, which is emptied whenever an operation of this lane gets an outcome.
    #[inline(always)]
    pub fn memo(&mut self) -> &mut Vec<u32> {
        let LaneState { matching, memo: (endings, memo), .. } = &mut *self.state;
        if std::mem::replace(endings, matching.endings) != matching.endings {
            memo.clear();
        }
        memo
    }

    /// [`RequestId::check`] in its commonest case: it retires an operation that has ended without an error.
    #[inline(always)]
    pub fn try_retire(&mut self, request: RequestId) -> Option<Outcome> {
        let op = self.state.matching.ops.occupied(request.0 % RequestId::INDICES)?;
        let Outcome { len, received, fault, .. } = op.outcome;
        let has_ended_well = matches!(op.stage, Stage::Done) && fault.is_none() && len == received;
        (has_ended_well && RequestId::new(self.lane, op.id()) == request).then(
            #[inline(always)]
            || op.remove().outcome,
        )
    }

    /// [`RequestId::try_finish`] for tiny receives in turn, for as long as each is `wanted` and its message is there.
    /// `wanted` is told how many have gone before, and leaves a note for `report`. It returns how many.
    #[inline(always)]
    pub fn try_finish_run<T>(
        &mut self,
        wanted: impl Fn(usize, RequestId) -> Option<T>,
        report: impl Fn(T, Outcome),
    ) -> usize {
        let lane = self.lane;
        retire_run(
            self.state,
            #[inline(always)]
            move |before, id| wanted(before, RequestId::new(lane, id)),
            report,
        )
    }
}

#[inline(never)]
fn retire_run<T>(
    state: &mut LaneState,
    wanted: impl Fn(usize, Id) -> Option<T>,
    report: impl Fn(T, Outcome),
) -> usize {
    let matching = &mut state.matching;
    if matching.links.near_terms.inline_below == 0
        || matching.ops.capacity() > RequestId::INDICES as usize
        || first_receive::<true>(matching, |id| wanted(0, id).is_some()).is_none()
        || !take_turn(&mut matching.inline_turns)
    {
        return 0;
    }
    let spins = matching.links.tuning.wait.watch_spins;
    let taken = state.take_run(
        spins,
        wanted,
        #[inline(always)]
        |note, op, outcome| {
            report(note, outcome);
            // Its buffer is plain.
            op.forget();
        },
    );
    state.settle();
    taken
}
