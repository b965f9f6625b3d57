//! Reads one rank's logbook. The program may have written over it, so no number in it is trusted.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::mem;

use rankwire_job::logbook::{Entry, Event, Logbook, Subject, Transfer};

use super::clock::Clock;
use super::events::{self, Slice, Track};
use super::names::Names;
use super::note::{Arrival, Batch, End, Envelope, Meetings, Note, Row, Site, SiteKey, Summary, Wait};
use super::text;

const EVENTS_PER_BATCH: usize = 2048;
/// Polls that follow each other within this many nanoseconds are drawn as one.
const POLL_GAP: u64 = 10_000;
const MAX_NAMED_THREADS: u32 = 1024;
const MOST_MEETINGS_OF_A_WAIT: usize = 1024;

pub struct Reader {
    book: Logbook,
    rank: u32,
    host: String,
    /// The name of its process in the trace, until that has been written.
    title: Option<String>,
    named_threads: u32,
    /// The names of the logbook's rows, as JSON.
    names: Vec<String>,
    site_keys: Vec<SiteKey>,
    /// One whose last event is yet to come.
    wait: Option<Wait>,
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
        Self {
            book,
            rank,
            host,
            title,
            named_threads: 0,
            names,
            site_keys: Vec::new(),
            wait: None,
            is_drained: true,
            has_summed_up: false,
        }
    }

    pub fn is_drained(&self) -> bool {
        self.is_drained
    }

    /// With a `stop_time` the rank is gone, and `None` is the end.
    pub fn next_note(&mut self, clock: &Clock, names: &mut Names, stop_time: Option<u64>) -> Option<Note> {
        self.meet_new_sites(names);
        // First, since a job that is ended in a hurry may not have time for the rest.
        if let Some(now) = stop_time
            && !mem::replace(&mut self.has_summed_up, true)
        {
            return self.summary(now, names).map(|summary| Note::Summary(Box::new(summary)));
        }
        let mut batch = Batch::default();
        (batch.meetings.rank, batch.meetings.host) = (self.rank, hash_of(&self.host));
        self.read_events(clock, names, &mut batch);
        if let Some(end) = stop_time.filter(|_| self.is_drained && self.book.is_tracing()) {
            self.book.stop_tracing();
            for entry in self.book.open_calls().collect::<Vec<_>>() {
                self.draw(Span { entry, end, returns: 0 }, clock, &mut batch);
            }
        }
        let Meetings { arrivals, waits, .. } = &batch.meetings;
        let is_empty =
            batch.text.is_empty() && batch.ends.is_empty() && arrivals.is_empty() && waits.is_empty();
        (!is_empty).then_some(Note::Batch(batch))
    }

    fn meet_new_sites(&mut self, names: &mut Names) {
        while let Some(site) = self.book.site(self.site_keys.len()) {
            names.ask(&site.origin);
            self.site_keys
                .push(hash_of((self.book.row(site.function.into()).map(|row| row.name), site.origin)));
        }
    }

    fn read_events(&mut self, clock: &Clock, names: &mut Names, batch: &mut Batch) {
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
                Some(Event::Arrived { meeting, time }) => {
                    batch.meetings.arrivals.push(Arrival { meeting, time: clock.convert(time) })
                }
                Some(Event::Waited { meeting, site, start, end, is_last }) => {
                    self.meet_new_sites(names);
                    let Some(&site) = self.site_keys.get(usize::from(site)) else { continue };
                    let (start, end) = (clock.convert(start), clock.convert(end));
                    self.wait.take_if(|it| it.start != start || it.meetings.len() == MOST_MEETINGS_OF_A_WAIT);
                    self.wait
                        .get_or_insert(Wait { site, start, end, meetings: Vec::new() })
                        .meetings
                        .push(meeting);
                    batch.meetings.waits.extend(self.wait.take_if(|_| is_last));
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

    fn summary(&self, now: u64, names: &mut Names) -> Option<Summary> {
        let (run, inside) = self.book.times(now)?;
        let site = |(number, &key)| {
            let site = self.book.site(number)?;
            let (function, place) =
                (text::decode(&self.book.row(site.function.into())?.name), names.get(&site.origin));
            Some(Site { key, function, place, calls: site.calls, time: site.nanoseconds, sizes: site.sizes })
        };
        let mut sites: Vec<_> = self.site_keys.iter().enumerate().map_while(site).collect();
        let row = |number| {
            let row = self.book.row(number)?;
            let site =
                if let Subject::MadeAt(site) = row.subject { sites.get(usize::from(site)) } else { None };
            let origin = site.and_then(|site| Some(format!("made {}", site.place.here.as_ref()?)));
            let (name, is_communicator) =
                (origin.unwrap_or_else(|| text::decode(&row.name)), row.subject != Subject::Function);
            Some(Row { name, is_communicator, calls: row.calls, time: row.nanoseconds, bytes: row.bytes })
        };
        let mut rows: Vec<_> = (0..).map_while(row).collect();
        for entry in self.book.open_calls() {
            let count = |calls: &mut u64, time: &mut u64| {
                (*calls, *time) =
                    (calls.saturating_add(1), time.saturating_add(now.saturating_sub(entry.start)));
            };
            for number in [entry.function].into_iter().chain(entry.communicator) {
                rows.get_mut(usize::from(number))
                    .into_iter()
                    .for_each(|it| count(&mut it.calls, &mut it.time));
            }
            let site = entry.site.and_then(|number| sites.get_mut(usize::from(number)));
            site.into_iter().for_each(|it| count(&mut it.calls, &mut it.time));
        }
        // The others only say where a communicator was made.
        sites.retain(|site| site.calls > 0);
        let (rank, host, traffic) = (self.rank as usize, self.host.clone(), self.book.traffic().into());
        let (sizes, lost_events) = (self.book.sizes(), self.book.lost_events());
        Some(Summary { rank, host, run, inside, rows, traffic, sites, sizes, lost_events })
    }
}

fn hash_of(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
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
