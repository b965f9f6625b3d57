//! One call, from its start to its return.

use std::cell::Cell;
use std::sync::OnceLock;

use rankwire_job::logbook::{Entry, Event, Transfer};
use rankwire_mpi::Group;
use rankwire_sys::host;

use super::requests::{Outgoing, Plan, Receive};
use super::{Recorder, with};
use crate::abi::{self, RawStatus};
use crate::codes;
use crate::objects::window::WINDOWS;
use crate::objects::{comm, datatype};

/// Keeps a thread's moments this far apart even on a coarse clock, so that an arrow fits inside a call.
const MIN_NANOSECONDS: u64 = 8;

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
    pub const fn new(name: &'static str, is_poll: bool) -> Function {
        Function { name, is_poll, row: OnceLock::new() }
    }
}

/// The length of a buffer. The call itself refuses bad arguments.
#[inline(never)]
pub fn bytes(count: i64, datatype: u32) -> u64 {
    let size = datatype::find(datatype).map_or(0, |found| found.datatype.size());
    (count.max(0) as u64).saturating_mul(size as u64)
}

/// Hundreds of entry points use its methods, so none of them is inlined.
pub struct Call {
    function: &'static Function,
    entry: Option<Entry>,
    end: u64,
    /// The context of the call's communicator, and whom its ranks name.
    channel: Option<(u64, Group)>,
    /// The number that a receive posted at the call's start would have got.
    turn: u64,
    sent: u64,
    pub(super) is_tracing: bool,
}

impl Call {
    #[inline(never)]
    pub fn begin(function: &'static Function, comm: Option<u32>) -> Call {
        let comm = comm.and_then(comm::find);
        let channel = comm.as_ref().map(|comm| (comm.context(), comm.peers().clone()));
        let mut call = Call { function, entry: None, end: 0, channel, turn: 0, sent: 0, is_tracing: false };
        call.entry = with(|recorder| {
            let row = function.row.get_or_init(|| recorder.book.add_row(function.name.as_bytes(), false));
            let communicator = comm.and_then(|comm| recorder.communicator_row(comm.extras.name()));
            let thread = THREAD.get().unwrap_or_else(|| {
                THREAD.set(Some(recorder.threads_seen));
                recorder.threads_seen += 1;
                recorder.threads_seen - 1
            });
            (call.turn, call.is_tracing) = (recorder.requests.next_turn(), recorder.book.is_tracing());
            let entry = Entry { thread, function: (*row)?, communicator, start: now() };
            if DEPTH.replace(DEPTH.get() + 1) == 0 {
                recorder.threads_inside += 1;
                recorder.book.enter(entry, recorder.threads_inside == 1);
            }
            Some(entry)
        });
        call
    }

    /// A message to a rank of the call's communicator. A partitioned one gives no tag, and gets no arrow.
    #[inline(never)]
    pub fn message(&self, dest: i32, tag: Option<i32>, bytes: u64) -> Option<Outgoing> {
        let (context, peers) = self.channel.as_ref()?;
        Some(Outgoing { peer: member(peers, dest)?, bytes, envelope: tag.map(|tag| (*context, tag)) })
    }

    /// A one-sided access, whichever way its data goes.
    #[inline(never)]
    pub fn access(&self, window: u32, target: i32, bytes: u64) -> Option<Outgoing> {
        Some(Outgoing { peer: member(WINDOWS.get(window)?.comm().group(), target)?, bytes, envelope: None })
    }

    /// Only a trace needs to know of receives.
    #[inline(never)]
    pub fn receive(&self, source: i32, tag: i32) -> Option<Receive> {
        let (context, peers) =
            self.channel.clone().filter(|_| self.is_tracing && source != abi::MPI_PROC_NULL)?;
        Some(Receive { context, peers, source, tag })
    }

    /// Stops the clock, and says whether the call has done its work and set its outputs.
    #[inline(never)]
    pub fn returned(&mut self, code: i32) -> bool {
        self.end = now();
        code == abi::MPI_SUCCESS
            || matches!(codes::class_of(code), Ok(abi::MPI_ERR_TRUNCATE | abi::MPI_ERR_IN_STATUS))
    }

    #[inline(never)]
    pub fn sent(&mut self, message: Option<Outgoing>) {
        _ = message.and_then(|message| with(|recorder| self.note_send(recorder, message)));
    }

    fn note_send(&mut self, recorder: &mut Recorder, message: Outgoing) -> Option<()> {
        let (Outgoing { peer, bytes, envelope }, Entry { thread, start, .. }) = (message, self.entry?);
        self.sent = self.sent.saturating_add(bytes);
        // Other jobs' processes are in neither the map nor the trace.
        if (peer as usize) < recorder.book.ranks() {
            recorder.book.count_message(peer, bytes);
            let (context, tag) = envelope?;
            recorder.book.push(Event::Sent(Transfer { thread, time: start, peer, context, tag, bytes }));
        }
        Some(())
    }

    /// The end of a blocking receive.
    #[inline(never)]
    pub fn received(&mut self, receive: Option<Receive>, status: Option<RawStatus>) {
        if let Some((receive, status)) = receive.zip(status) {
            with(|recorder| self.note_receipt(recorder, &receive, self.turn, status));
        }
    }

    pub(super) fn note_receipt(
        &mut self,
        recorder: &mut Recorder,
        receive: &Receive,
        turn: u64,
        status: RawStatus,
    ) -> Option<()> {
        let peer = member(&receive.peers, status.source);
        let peer = peer.filter(|&peer| !status.is_cancelled() && (peer as usize) < recorder.book.ranks())?;
        // Perfetto would stack the marks of messages that end at the very same time.
        self.end += MIN_NANOSECONDS;
        LAST_MOMENT.set(self.end);
        let (context, tag, bytes) = (receive.context, status.tag, status.bytes() as u64);
        let transfer = Transfer { thread: self.entry?.thread, time: self.end, peer, context, tag, bytes };
        let overtaken = recorder.requests.waiting_before(turn, (context, status.source, tag));
        recorder.book.push(Event::Received { transfer, overtaken });
        Some(())
    }

    /// The start of a nonblocking receive.
    #[inline(never)]
    pub fn posted(&self, request: Option<u32>, receive: Option<Receive>) {
        if let Some((request, receive)) = request.zip(receive) {
            change(|recorder| recorder.requests.post(request, receive));
        }
    }

    #[inline(never)]
    pub fn planned_send(&self, request: Option<u32>, message: Option<Outgoing>) {
        plan(request, message.map(Plan::Send));
    }

    #[inline(never)]
    pub fn planned_receive(&self, request: Option<u32>, receive: Option<Receive>) {
        plan(request, receive.map(Plan::Receive));
    }

    /// The start of a persistent request.
    #[inline(never)]
    pub fn started(&mut self, request: Option<u32>) {
        with(|recorder| {
            let message = recorder.requests.start(request?)?;
            self.note_send(recorder, message)
        });
    }

    #[inline(never)]
    pub fn cancelled(&self, request: Option<u32>) {
        request.into_iter().for_each(|request| change(|recorder| recorder.requests.leave_line(request)));
    }

    /// It comes before the call, after which another thread may be given the same handle.
    #[inline(never)]
    pub fn frees(&self, request: Option<u32>) {
        request.into_iter().for_each(|request| change(|recorder| recorder.requests.forget(request)));
    }

    #[inline(never)]
    pub fn finalized(&self) {
        change(|recorder| recorder.book.mark_finalized());
    }

    #[inline(never)]
    pub fn end(self) {
        let Some(entry) = self.entry else { return };
        change(|recorder| {
            let is_outermost = DEPTH.replace(DEPTH.get() - 1) == 1;
            if is_outermost {
                recorder.threads_inside -= 1;
                recorder.book.leave(entry.thread, self.end, recorder.threads_inside == 0);
            }
            // The time of a call from a callback is part of the outer call's.
            let time = if is_outermost { self.end - entry.start } else { 0 };
            for row in [entry.function].into_iter().chain(entry.communicator) {
                recorder.book.count_call(row, time, self.sent);
            }
            let is_poll = self.function.is_poll && is_outermost;
            recorder.book.push(Event::Call { entry, end: self.end, is_poll });
        });
    }
}

fn change(work: impl FnOnce(&mut Recorder)) {
    with(|recorder| {
        work(recorder);
        Some(())
    });
}

fn plan(request: Option<u32>, plan: Option<Plan>) {
    if let Some((request, plan)) = request.zip(plan) {
        change(|recorder| recorder.requests.plan(request, plan));
    }
}

/// `None` for `MPI_PROC_NULL`, and for any other number that is no rank.
fn member(group: &Group, rank: i32) -> Option<u32> {
    usize::try_from(rank).ok().filter(|&rank| rank < group.len()).map(|rank| group.peer(rank))
}
