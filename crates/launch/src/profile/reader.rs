//! Reads one rank's logbook. The program may have written over it, so no number in it is trusted.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::mem;

use rankwire_job::logbook::{Entry, Event, Logbook, Transfer};

use super::clock::Clock;
use super::events::{self, Slice, Track};
use super::note::{Batch, End, Envelope, Note, Row, Summary};
use super::text;

const EVENTS_PER_BATCH: usize = 2048;
/// Polls that follow each other within this many nanoseconds are drawn as one.
const POLL_GAP: u64 = 10_000;
const MAX_NAMED_THREADS: u32 = 1024;

pub struct Reader {
    book: Logbook,
    rank: u32,
    host: String,
    /// The name of its process in the trace, until that has been written.
    title: Option<String>,
    named_threads: u32,
    /// The names of the logbook's rows, as JSON.
    names: Vec<String>,
    is_drained: bool,
    has_summed_up: bool,
}

/// One call, or a run of polls.
struct Span {
    entry: Entry,
    end: u64,
    /// Zero for a call that never returned.
    returns: u64,
}

impl Reader {
    pub fn new(book: Logbook, rank: usize, host: &str, command: &[OsString]) -> Self {
        let title = book.is_tracing().then(|| format!("rank {rank} on {host} ({})", text::command(command)));
        let (rank, host, names) = (rank as u32, host.into(), Vec::new());
        Self { book, rank, host, title, named_threads: 0, names, is_drained: true, has_summed_up: false }
    }

    pub fn is_drained(&self) -> bool {
        self.is_drained
    }

    /// With a `stop_time` the rank is gone, and `None` is the end.
    pub fn next_note(&mut self, clock: &Clock, stop_time: Option<u64>) -> Option<Note> {
        // First, since a job that is ended in a hurry may not have time for the rest.
        if let Some(now) = stop_time
            && !mem::replace(&mut self.has_summed_up, true)
        {
            return self.summary(now).map(Note::Summary);
        }
        let mut batch = Batch::default();
        self.read_events(clock, &mut batch);
        if let Some(end) = stop_time.filter(|_| self.is_drained && self.book.is_tracing()) {
            self.book.stop_tracing();
            for entry in self.book.open_calls().collect::<Vec<_>>() {
                self.draw(Span { entry, end, returns: 0 }, clock, &mut batch);
            }
        }
        (!batch.text.is_empty() || !batch.ends.is_empty()).then_some(Note::Batch(batch))
    }

    fn read_events(&mut self, clock: &Clock, batch: &mut Batch) {
        let (me, mut polls) = (self.rank, BTreeMap::<u32, Span>::new());
        let end_of = |Transfer { thread, time, peer, context, tag, bytes }, overtaken: Option<u32>| {
            let (from, to) = if overtaken.is_some() { (peer, me) } else { (me, peer) };
            End {
                envelope: Envelope { context, from, to, tag },
                thread,
                time: clock.convert(time),
                bytes,
                overtaken,
            }
        };
        self.is_drained = false;
        for _ in 0..EVENTS_PER_BATCH {
            match self.book.next_event() {
                Some(Event::Call { entry, end, is_poll }) => {
                    let mut span = Span { entry, end, returns: 1 };
                    match polls.remove(&entry.thread) {
                        Some(run) if is_poll && run.goes_on_with(entry) => {
                            (span.entry, span.returns) = (run.entry, run.returns + 1)
                        }
                        run => run.into_iter().for_each(|run| self.draw(run, clock, batch)),
                    }
                    match is_poll {
                        true => _ = polls.insert(entry.thread, span),
                        false => self.draw(span, clock, batch),
                    }
                }
                Some(Event::Sent(transfer)) => batch.ends.push(end_of(transfer, None)),
                Some(Event::Received { transfer, overtaken }) => {
                    batch.ends.push(end_of(transfer, Some(overtaken)))
                }
                None => {
                    self.is_drained = true;
                    break;
                }
            }
        }
        polls.into_values().for_each(|run| self.draw(run, clock, batch));
    }

    fn draw(&mut self, Span { entry, end, returns }: Span, clock: &Clock, Batch { text, .. }: &mut Batch) {
        if let Some(title) = self.title.take() {
            events::name_process(text, self.rank, &title);
        }
        while self.named_threads <= entry.thread.min(MAX_NAMED_THREADS) {
            events::name_thread(text, Track { rank: self.rank, thread: self.named_threads });
            self.named_threads += 1;
        }
        while self.names.len() <= entry.function.max(entry.communicator.unwrap_or(0)).into() {
            let Some(row) = self.book.row(self.names.len()) else { return };
            self.names.push(events::quoted(&text::decode(&row.name)));
        }
        let slice = Slice {
            track: Track { rank: self.rank, thread: entry.thread },
            name: &self.names[usize::from(entry.function)],
            communicator: entry.communicator.map(|row| self.names[usize::from(row)].as_str()),
            start: clock.convert(entry.start),
            end: clock.convert(end),
            returns,
        };
        events::call(text, slice);
    }

    fn summary(&self, now: u64) -> Option<Summary> {
        let (run, inside) = self.book.times(now)?;
        let mut rows: Vec<_> = (0..)
            .map_while(|number| self.book.row(number))
            .map(|row| Row {
                name: text::decode(&row.name),
                is_communicator: row.is_communicator,
                calls: row.calls,
                time: row.nanoseconds,
                bytes: row.bytes,
            })
            .collect();
        for entry in self.book.open_calls() {
            for number in [entry.function].into_iter().chain(entry.communicator) {
                if let Some(row) = rows.get_mut(usize::from(number)) {
                    row.calls = row.calls.saturating_add(1);
                    row.time = row.time.saturating_add(now.saturating_sub(entry.start));
                }
            }
        }
        let traffic = self.book.traffic().into();
        Some(Summary { rank: self.rank as usize, host: self.host.clone(), run, inside, rows, traffic })
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.book.stop_tracing();
    }
}

impl Span {
    fn goes_on_with(&self, next: Entry) -> bool {
        (self.entry.function, self.entry.communicator) == (next.function, next.communicator)
            && next.start.saturating_sub(self.end) < POLL_GAP
    }
}
