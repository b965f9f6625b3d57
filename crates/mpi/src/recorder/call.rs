//! One call, from its start to its return.

use std::cell::Cell;
use std::sync::OnceLock;

use rankwire_job::logbook::{Entry, Event, Sizes, Subject, Traffic, Transfer};
use rankwire_sys::host;

use super::meetings::{Meeting, Moment, Side};
use super::requests::{Outgoing, Pending, Plan, Posted, Receive, RequestKey};
use super::{Recorder, change, recorder, sites, with};
use crate::Group;
use crate::comm_core::CommCore;

/// Keeps a thread's moments this far apart even on a coarse clock, so that an arrow fits inside a call.
const MIN_NANOSECONDS: u64 = 8;
/// Of a call that completes more requests, these are looked into.
const MOST_AWAITED: usize = 1024;

thread_local! {
    static THREAD: Cell<Option<u32>> = const { Cell::new(None) };
    /// Above 1 while a callback of the program's calls MPI.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    static LAST_MOMENT: Cell<u64> = const { Cell::new(0) };
}

fn now() -> u64 {
    LAST_MOMENT.set(host::nanoseconds().max(LAST_MOMENT.get() + MIN_NANOSECONDS));
    LAST_MOMENT.get()
}

pub struct Function {
    name: &'static str,
    is_poll: bool,
    row: OnceLock<Option<u16>>,
}

impl Function {
    /// A poll is what programs call in a loop until something happens.
    pub const fn new(name: &'static str, is_poll: bool) -> Function {
        Function { name, is_poll, row: OnceLock::new() }
    }

    fn row(&self) -> Option<u16> {
        let add = |recorder: &mut Recorder| {
            *self.row.get_or_init(|| recorder.book.add_row(self.name.as_bytes(), Subject::Function))
        };
        self.row.get().copied().unwrap_or_else(|| with(add))
    }
}

/// What a status says of a message that has been received.
#[derive(Clone, Copy)]
pub struct Receipt {
    pub source: i32,
    pub tag: i32,
    pub bytes: u64,
}

/// What the call has done is told between [`Call::stop`] and [`Call::end`].
pub struct Call {
    function: &'static Function,
    /// `None` if nothing is recorded.
    entry: Option<Entry>,
    end: u64,
    /// The context of the call's communicator, and whom its ranks name.
    channel: Option<(u64, Group)>,
    /// The number that a receive posted at the call's start would have got.
    turn: u64,
    sent: u64,
    sizes: Sizes,
    /// Empty unless the call has taken long.
    awaited: Vec<Meeting>,
}

impl Call {
    /// The caller must hold no lock.
    #[inline(never)]
    pub fn begin(function: &'static Function, comm: Option<&CommCore>) -> Call {
        let (sizes, awaited) = Default::default();
        let mut call =
            Call { function, entry: None, end: 0, channel: None, turn: 0, sent: 0, sizes, awaited };
        let Some(row) = recorder().and_then(|_| function.row()) else { return call };
        let site = sites::here(row, &|place| with(|it| it.sites.number(&mut it.book, row, place)));
        call.channel = comm.map(|comm| (comm.context(), comm.peers().clone()));
        let title = comm.map(super::Title::of);
        call.entry = with(|recorder| {
            let communicator = title.and_then(|title| recorder.communicator_row(title, row));
            let thread = THREAD.get().unwrap_or_else(|| {
                THREAD.set(Some(recorder.threads_seen));
                recorder.threads_seen += 1;
                recorder.threads_seen - 1
            });
            call.turn = recorder.requests.next_turn();
            let entry = Entry { thread, function: row, communicator, site, start: now() };
            if DEPTH.replace(DEPTH.get() + 1) == 0 {
                recorder.threads_inside += 1;
                recorder.book.enter(entry, recorder.threads_inside == 1);
            }
            Some(entry)
        });
        call
    }

    /// A message to a rank of the call's communicator. A partitioned one gives no tag, and gets no arrow.
    pub fn message(&self, dest: i32, tag: Option<i32>, bytes: u64) -> Option<Outgoing> {
        let (context, peers) = self.channel.as_ref()?;
        Some(Outgoing { peer: member(peers, dest)?, bytes, envelope: tag.map(|tag| (*context, tag)) })
    }

    /// A one-sided access, whichever way its data goes.
    pub fn access(&self, group: &Group, target: i32, bytes: u64) -> Option<Outgoing> {
        Some(Outgoing { peer: member(group, target)?, bytes, envelope: None })
    }

    pub fn receive(&self, source: i32, tag: i32) -> Option<Receive> {
        let (context, peers) = self.channel.clone()?;
        Some(Receive { context, peers, source, tag })
    }

    /// What each of these requests waits for, by its place among them. Ask before the call, which may free them.
    pub fn pending(
        &self,
        requests: &mut dyn Iterator<Item = RequestKey>,
    ) -> Vec<(usize, RequestKey, Pending)> {
        let find = |recorder: &mut Recorder| {
            let known = |(place, request)| Some((place, request, recorder.requests.pending(request)?));
            Some(requests.enumerate().filter_map(known).collect())
        };
        with(find).unwrap_or_default()
    }

    /// Stops the clock.
    pub fn stop(&mut self) {
        if self.entry.is_some() {
            self.end = now();
        }
    }

    fn note(&mut self, work: impl FnOnce(&mut Call, &mut Recorder, Entry) -> Option<()>) {
        _ = self.entry.and_then(|entry| with(|recorder| work(self, recorder, entry)));
    }

    /// The call has waited for that meeting, or else the one that completes its request will.
    fn expect(
        &mut self,
        recorder: &mut Recorder,
        entry: Entry,
        meeting: Meeting,
        request: Option<RequestKey>,
    ) {
        let is_long = self.end - entry.start >= recorder.meetings.shortest_wait;
        match request {
            Some(request) => recorder.requests.expect(request, meeting),
            None if is_long && self.awaited.len() < MOST_AWAITED => self.awaited.push(meeting),
            None => {}
        }
    }

    fn count_size(&mut self, recorder: &mut Recorder, traffic: Traffic, bytes: u64) {
        self.sizes.add(Sizes::of_one(bytes));
        recorder.book.count_size(traffic, bytes);
    }

    /// The size of a collective or of an access to a file.
    pub fn moved(&mut self, traffic: Traffic, bytes: u64) {
        self.note(|call, recorder, _| {
            call.count_size(recorder, traffic, bytes);
            Some(())
        });
    }

    /// All members of the communicator with that context make this call.
    pub fn met(&mut self, context: u64, request: Option<RequestKey>) {
        self.note(|call, recorder, entry| {
            let meeting = recorder.meetings.collective(&mut recorder.book, context, entry.start);
            call.expect(recorder, entry, meeting, request);
            Some(())
        });
    }

    pub fn sent(&mut self, message: Outgoing, request: Option<RequestKey>) {
        self.note(|call, recorder, entry| call.note_send(recorder, entry, message, request));
    }

    fn note_send(
        &mut self,
        recorder: &mut Recorder,
        entry: Entry,
        message: Outgoing,
        request: Option<RequestKey>,
    ) -> Option<()> {
        let (Outgoing { peer, bytes, envelope }, Entry { thread, start, .. }) = (message, entry);
        self.sent = self.sent.saturating_add(bytes);
        self.count_size(recorder, Traffic::Message, bytes);
        // Other jobs' processes are in neither the map nor the trace.
        if (peer as usize) < recorder.book.ranks() {
            recorder.book.count_message(peer, bytes);
            let (context, tag) = envelope?;
            let meeting =
                recorder.meetings.message(&mut recorder.book, Side::Send, peer, (context, tag), start);
            self.expect(recorder, entry, meeting, request);
            if recorder.book.is_tracing() {
                recorder.book.push(Event::Sent(Transfer { thread, time: start, peer, context, tag, bytes }));
            }
        }
        Some(())
    }

    /// The end of a blocking receive.
    pub fn received(&mut self, receive: &Receive, receipt: Receipt) {
        self.note(|call, recorder, entry| {
            call.note_receipt(recorder, entry, receive, (call.turn, entry.start), receipt)
        });
    }

    /// The end of a probe that leaves the message where it is.
    pub fn probed(&mut self, receive: &Receive, Receipt { source, tag, .. }: Receipt) {
        self.note(|call, recorder, entry| {
            let meeting =
                recorder.meetings.next_send(member(&receive.peers, source)?, (receive.context, tag));
            call.expect(recorder, entry, meeting, None);
            Some(())
        });
    }

    fn note_receipt(
        &mut self,
        recorder: &mut Recorder,
        entry: Entry,
        receive: &Receive,
        (turn, since): (u64, Moment),
        Receipt { source, tag, bytes }: Receipt,
    ) -> Option<()> {
        let (peer, context) = (member(&receive.peers, source)?, receive.context);
        self.sizes.add(Sizes::of_one(bytes));
        if peer as usize >= recorder.book.ranks() {
            return None;
        }
        let meeting =
            recorder.meetings.message(&mut recorder.book, Side::Receive, peer, (context, tag), since);
        self.expect(recorder, entry, meeting, None);
        if recorder.book.is_tracing() {
            // Perfetto would stack the marks of messages that end at the very same time.
            self.end += MIN_NANOSECONDS;
            LAST_MOMENT.set(self.end);
            let transfer = Transfer { thread: entry.thread, time: self.end, peer, context, tag, bytes };
            let overtaken = recorder.requests.waiting_before(turn, (context, source, tag));
            recorder.book.push(Event::Received { transfer, overtaken });
        }
        Some(())
    }

    /// The start of a nonblocking receive.
    pub fn posted(&mut self, request: RequestKey, receive: Receive) {
        self.note(|_, recorder, entry| {
            recorder.requests.post(request, receive, entry.start);
            Some(())
        });
    }

    /// The end of a request. A receive has a receipt unless it was cancelled.
    pub fn completed(&mut self, request: RequestKey, pending: &Pending, receipt: Option<Receipt>) {
        self.note(|call, recorder, entry| {
            recorder.requests.end(request, pending);
            pending.meeting.into_iter().for_each(|meeting| call.expect(recorder, entry, meeting, None));
            let Posted { receive, turn, since } = pending.posted.as_ref()?;
            call.note_receipt(recorder, entry, receive, (*turn, *since), receipt?)
        });
    }

    pub fn planned_send(&self, request: RequestKey, message: Outgoing) {
        change(|recorder| recorder.requests.plan(request, Plan::Send(message)));
    }

    pub fn planned_receive(&self, request: RequestKey, receive: Receive) {
        change(|recorder| recorder.requests.plan(request, Plan::Receive(receive)));
    }

    pub fn planned_collective(&self, request: RequestKey, bytes: u64) {
        change(|recorder| recorder.requests.plan(request, Plan::Collective(bytes)));
    }

    /// The start of a persistent request.
    pub fn started(&mut self, request: RequestKey) {
        self.note(|call, recorder, entry| {
            match recorder.requests.plan_of(request)? {
                Plan::Send(message) => call.note_send(recorder, entry, message, Some(request))?,
                Plan::Receive(receive) => recorder.requests.post(request, receive, entry.start),
                Plan::Collective(bytes) => call.count_size(recorder, Traffic::Collective, bytes),
            }
            Some(())
        });
    }

    pub fn finalized(&self) {
        change(|recorder| recorder.book.mark_finalized());
    }

    #[inline(never)]
    pub fn end(&mut self) {
        let Some(entry) = self.entry.take() else { return };
        change(|Recorder { book, threads_inside, .. }| {
            let (is_outermost, Entry { start, .. }, end) =
                (DEPTH.replace(DEPTH.get() - 1) == 1, entry, self.end);
            if is_outermost {
                *threads_inside -= 1;
                book.leave(entry.thread, end, *threads_inside == 0);
            }
            // The time of a call from a callback is part of the outer call's.
            let time = if is_outermost { end - start } else { 0 };
            for row in [entry.function].into_iter().chain(entry.communicator) {
                book.count_call(row, time, self.sent);
            }
            if let Some(site) = entry.site {
                book.count_at_site(site, time, self.sizes);
                for (left, meeting) in self.awaited.iter().enumerate().rev().filter(|_| is_outermost) {
                    book.push(Event::Waited { meeting: meeting.key(), site, start, end, is_last: left == 0 });
                }
            }
            if book.is_tracing() {
                book.push(Event::Call { entry, end, is_poll: self.function.is_poll && is_outermost });
            }
        });
    }
}

/// `None` for `MPI_PROC_NULL`, and for any other number that is no rank.
fn member(group: &Group, rank: i32) -> Option<u32> {
    group.get(usize::try_from(rank).ok()?)
}
