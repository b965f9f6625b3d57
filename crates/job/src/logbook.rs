//! What a rank records for `mpiexec -profile`, `-trace` and `-report`.
//!
//! It is memory that the rank shares with its agent, so nothing is lost when the rank is killed. The rank
//! is the one writer, and its threads take turns. Times are those of [`rankwire_sys::host::nanoseconds`].

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::fs::fstat;
use serde::{Deserialize, Serialize};

use rankwire_sys::memory::{Mapping, Shareable, View, anonymous_file};
use rankwire_sys::sync::Ordering::{Acquire, Relaxed, Release};
use rankwire_sys::sync::{AtomicU64, Padded, sleep};

use crate::answer::Frames;

/// Holds the number of the descriptor that a rank inherits.
pub const FD_VARIABLE: &str = "PMI_RANKWIRE_LOGBOOK";

/// Traffic is counted by blocks of neighbouring ranks, of which there are at most this many.
pub const BLOCKS: usize = if cfg!(loom) { 1 } else { 64 };

pub const SITES: usize = if cfg!(loom) { 1 } else { 1 << 14 };
/// Sizes are counted by their number of decimal digits. The last class has all the rest.
pub const SIZE_CLASSES: usize = if cfg!(loom) { 1 } else { 10 };

/// Names this layout. A library that has another records nothing.
const MAGIC: u64 = crate::control::LAYOUT ^ u64::from_le_bytes(*b"logbook ");
const ROWS: usize = if cfg!(loom) { 1 } else { 2048 };
const NAME_WORDS: usize = if cfg!(loom) { 1 } else { 16 };
const ORIGIN_WORDS: usize = if cfg!(loom) { 1 } else { 32 * SITES };
const LONGEST_ORIGIN: usize = 1 << 14;
const THREADS: usize = if cfg!(loom) { 1 } else { 256 };
const EVENTS: usize = if cfg!(loom) { 1 } else { 1 << 14 };
const FULL_PAUSE: Duration = Duration::from_micros(200);

#[cfg_attr(loom, derive(Default))]
#[repr(C)]
struct Layout {
    magic: AtomicU64,
    rank: AtomicU64,
    ranks: AtomicU64,
    /// Whether the agent wants every event, and will make room for more.
    is_tracing: AtomicU64,
    /// Zero until a process claims the logbook.
    start: AtomicU64,
    last_return: AtomicU64,
    has_finalized: AtomicU64,
    /// The time for which some thread was in MPI, up to `inside_since`, which is zero while none is.
    inside: AtomicU64,
    inside_since: AtomicU64,
    rows_used: AtomicU64,
    sites_used: AtomicU64,
    origin_words_used: AtomicU64,
    /// The events for which there was no room.
    lost: AtomicU64,
    written: Padded<AtomicU64>,
    read: Padded<AtomicU64>,
    /// The call that each thread is in.
    open: [[AtomicU64; 3]; THREADS],
    traffic: [[AtomicU64; 2]; BLOCKS],
    sizes: [[[AtomicU64; 2]; SIZE_CLASSES]; Traffic::ALL.len()],
    rows: [SharedRow; ROWS],
    sites: [SharedSite; SITES],
    origins: [AtomicU64; ORIGIN_WORDS],
    events: [[AtomicU64; 6]; EVENTS],
}

#[cfg_attr(loom, derive(Default))]
#[repr(C)]
struct SharedRow {
    subject: AtomicU64,
    sums: [AtomicU64; 3],
    name: [AtomicU64; NAME_WORDS],
}

#[cfg_attr(loom, derive(Default))]
#[repr(C)]
struct SharedSite {
    function: AtomicU64,
    /// Its first word in `origins`, and its length in bytes.
    origin: [AtomicU64; 2],
    /// Calls and their time.
    sums: [AtomicU64; 2],
    /// As in [`Sizes`].
    sizes: [AtomicU64; 4],
}

// SAFETY: atomic integers only.
unsafe impl Shareable for Layout {}

/// What a row is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Function,
    /// The communicators of one name.
    Communicator,
    /// The communicators without a name that were made at that site.
    MadeAt(u16),
}

/// What has a size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Traffic {
    Message,
    Collective,
    File,
}

impl Traffic {
    pub const ALL: [Traffic; 3] = [Traffic::Message, Traffic::Collective, Traffic::File];
}

/// Where the program calls a function.
#[derive(Serialize, Deserialize)]
pub enum Origin {
    Unknown,
    Stack(Vec<Frames>),
    Words(String),
}

impl Origin {
    pub fn decode(bytes: &[u8]) -> Origin {
        postcard::from_bytes(bytes).unwrap_or(Origin::Unknown)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sizes {
    pub count: u64,
    pub bytes: u64,
    pub least: u64,
    pub most: u64,
}

impl Sizes {
    pub fn of_one(bytes: u64) -> Sizes {
        Sizes { count: 1, bytes, least: bytes, most: bytes }
    }

    pub fn add(&mut self, other: Sizes) {
        if other.count > 0 {
            self.least = if self.count == 0 { other.least } else { self.least.min(other.least) };
            self.most = self.most.max(other.most);
            self.count = self.count.saturating_add(other.count);
            self.bytes = self.bytes.saturating_add(other.bytes);
        }
    }

    fn from_words([count, bytes, least, most]: [u64; 4]) -> Sizes {
        Sizes { count, bytes, least, most }
    }
}

/// The sums for the calls of one function from one place.
pub struct Site {
    /// The function's row.
    pub function: u16,
    /// For [`Origin::decode`].
    pub origin: Vec<u8>,
    pub calls: u64,
    pub nanoseconds: u64,
    pub sizes: Sizes,
}

/// The sums for one function, or for some communicators.
pub struct Row {
    pub name: Vec<u8>,
    pub subject: Subject,
    pub calls: u64,
    pub nanoseconds: u64,
    pub bytes: u64,
}

/// The start of a call, with the numbers of its rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Entry {
    pub thread: u32,
    pub function: u16,
    pub communicator: Option<u16>,
    pub site: Option<u16>,
    pub start: u64,
}

/// One end of a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transfer {
    pub thread: u32,
    pub time: u64,
    /// The rank at the other end, in the world.
    pub peer: u32,
    pub context: u64,
    pub tag: i32,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    /// A poll is a call such as `MPI_Test`, which programs repeat in a loop.
    Call {
        entry: Entry,
        end: u64,
        is_poll: bool,
    },
    Sent(Transfer),
    /// `overtaken` counts the unfinished receives that have earlier messages with the same envelope.
    Received {
        transfer: Transfer,
        overtaken: u32,
    },
    /// The rank has come to a meeting, at which another may have waited for it.
    Arrived {
        meeting: MeetingKey,
        time: u64,
    },
    /// A long call has waited for that meeting. It has one such event for each, in a row.
    Waited {
        meeting: MeetingKey,
        site: u16,
        start: u64,
        end: u64,
        is_last: bool,
    },
}

/// Names a send, the posting of a receive, or a collective, alike on all ranks that take part in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MeetingKey(u64);

impl MeetingKey {
    pub fn new(hash: u64, is_needed: bool) -> MeetingKey {
        MeetingKey(hash << 1 | u64::from(is_needed))
    }

    /// Whether a call that waits for it cannot end before. A short send does not need its receive.
    pub fn is_needed(self) -> bool {
        self.0 & 1 != 0
    }
}

/// Shorter waits are not looked into, in nanoseconds. It grows with the job, so that what mpiexec has to read does not.
pub fn shortest_wait(ranks: usize) -> u64 {
    20_000 * ranks.div_ceil(16) as u64
}

/// How many neighbouring ranks make a block.
pub fn block_len(ranks: usize) -> usize {
    ranks.div_ceil(BLOCKS).max(1)
}

pub type Histogram = [[[u64; 2]; SIZE_CLASSES]; Traffic::ALL.len()];

pub struct Logbook(View<Layout>);

/// The agent's side.
impl Logbook {
    /// Also returns the file for the rank to inherit.
    pub fn create(rank: usize, ranks: usize, is_tracing: bool) -> io::Result<(Logbook, OwnedFd)> {
        let file = anonymous_file(size_of::<Layout>())?;
        let book = Logbook::map(file.as_fd())?;
        book.0.magic.store(MAGIC, Relaxed);
        book.0.rank.store(rank as u64, Relaxed);
        book.0.ranks.store(ranks as u64, Relaxed);
        book.0.is_tracing.store(is_tracing.into(), Relaxed);
        Ok((book, file))
    }

    fn map(file: BorrowedFd) -> io::Result<Logbook> {
        Ok(Logbook(Mapping::new(file, 0, size_of::<Layout>())?.view(0)))
    }

    /// Lets the rank go on without a reader.
    pub fn stop_tracing(&self) {
        self.0.is_tracing.store(0, Relaxed);
    }

    pub fn next_event(&self) -> Option<Event> {
        let read = self.0.read.load(Relaxed);
        // Acquires the event, and the rows that it names, from `push`.
        if self.0.written.load(Acquire) <= read {
            return None;
        }
        let event = Event::from_words(load(&self.0.events[read as usize % EVENTS]));
        // Releases the slot to `push`.
        self.0.read.store(read + 1, Release);
        Some(event)
    }

    pub fn row(&self, number: usize) -> Option<Row> {
        // Acquires the name from `add_row`.
        let row = self.0.rows.get(number).filter(|_| (number as u64) < self.0.rows_used.load(Acquire))?;
        let name = load(&row.name).into_iter().flat_map(u64::to_le_bytes).take_while(|&byte| byte != 0);
        let [calls, nanoseconds, bytes] = load(&row.sums);
        let subject = Subject::from_word(row.subject.load(Relaxed));
        Some(Row { name: name.collect(), subject, calls, nanoseconds, bytes })
    }

    pub fn site(&self, number: usize) -> Option<Site> {
        // Acquires the origin from `add_site`.
        let site = self.0.sites.get(number).filter(|_| (number as u64) < self.0.sites_used.load(Acquire))?;
        let ([first, len], [calls, nanoseconds]) = (load(&site.origin), load(&site.sums));
        let words = self.0.origins.iter().skip(first as usize).map(|word| word.load(Relaxed));
        let origin = words.flat_map(u64::to_le_bytes).take((len as usize).min(LONGEST_ORIGIN)).collect();
        let (function, sizes) = (site.function.load(Relaxed) as u16, Sizes::from_words(load(&site.sizes)));
        Some(Site { function, origin, calls, nanoseconds, sizes })
    }

    /// For each kind of [`Traffic`] and each class of size, the count and the bytes.
    pub fn sizes(&self) -> Histogram {
        self.0.sizes.each_ref().map(|classes| classes.each_ref().map(load))
    }

    pub fn lost_events(&self) -> u64 {
        self.0.lost.load(Relaxed)
    }

    /// The messages and bytes that have gone to each block.
    pub fn traffic(&self) -> [[u64; 2]; BLOCKS] {
        self.0.traffic.each_ref().map(load)
    }

    /// The calls that have not returned. Ask once the rank has ended.
    pub fn open_calls(&self) -> impl Iterator<Item = Entry> {
        self.0.open.iter().map(load).filter(|words| words[0] != 0).map(Entry::from_words)
    }

    /// How long a rank that was gone by `now` ran, and how much of that in MPI. `None` if it never started MPI.
    pub fn times(&self, now: u64) -> Option<(u64, u64)> {
        let Layout { start, last_return, has_finalized, inside, inside_since, .. } = &*self.0;
        let [start, last_return, has_finalized, inside, since] =
            [start, last_return, has_finalized, inside, inside_since].map(|word| word.load(Relaxed));
        let end = if has_finalized != 0 && since == 0 { last_return } else { now };
        let unfinished = if since == 0 { 0 } else { now.saturating_sub(since) };
        let run = end.saturating_sub(start);
        (start != 0).then_some((run, inside.saturating_add(unfinished).min(run)))
    }
}

/// The rank's side.
impl Logbook {
    /// The one that our launcher passed down, unless there is none or another process has it.
    pub fn inherited() -> Option<Logbook> {
        rankwire_sys::process::take_inherited(FD_VARIABLE, |file| Logbook::claim(file.as_fd()))
    }

    fn claim(file: BorrowedFd) -> Option<Logbook> {
        if (fstat(file).ok()?.st_size as usize) < size_of::<Layout>() {
            return None;
        }
        let book = Logbook::map(file).ok().filter(|book| book.0.magic.load(Relaxed) == MAGIC)?;
        book.0.start.compare_exchange(0, rankwire_sys::host::nanoseconds(), Relaxed, Relaxed).ok()?;
        Some(book)
    }

    pub fn rank(&self) -> u32 {
        self.0.rank.load(Relaxed) as u32
    }

    pub fn ranks(&self) -> usize {
        self.0.ranks.load(Relaxed) as usize
    }

    pub fn is_tracing(&self) -> bool {
        self.0.is_tracing.load(Relaxed) != 0
    }

    /// Returns its number, unless there is no room. A long name is cut short.
    pub fn add_row(&mut self, name: &[u8], subject: Subject) -> Option<u16> {
        let number = self.0.rows_used.load(Relaxed);
        let row = self.0.rows.get(number as usize)?;
        store_bytes(&row.name, name);
        row.subject.store(subject.to_word(), Relaxed);
        self.0.rows_used.store(number + 1, Release);
        Some(number as u16)
    }

    /// Returns its number, unless there is no room. An origin for which there is none becomes unknown.
    pub fn add_site(&mut self, function: u16, origin: &Origin) -> Option<u16> {
        let (number, first) = (self.0.sites_used.load(Relaxed), self.0.origin_words_used.load(Relaxed));
        let (site, room) = (self.0.sites.get(number as usize)?, self.0.origins.get(first as usize..)?);
        let bytes =
            postcard::to_stdvec(origin).ok().filter(|it| it.len() <= LONGEST_ORIGIN.min(8 * room.len()));
        let bytes = bytes.unwrap_or_default();
        store_bytes(room, &bytes);
        store(&site.origin, [first, bytes.len() as u64]);
        site.function.store(function.into(), Relaxed);
        self.0.origin_words_used.store(first + bytes.len().div_ceil(8) as u64, Relaxed);
        self.0.sites_used.store(number + 1, Release);
        Some(number as u16)
    }

    /// Counts one call, with the sizes of what it has moved.
    pub fn count_at_site(&mut self, site: u16, nanoseconds: u64, sizes: Sizes) {
        let site = &self.0.sites[usize::from(site)];
        add(&site.sums, [1, nanoseconds]);
        let mut all = Sizes::from_words(load(&site.sizes));
        all.add(sizes);
        store(&site.sizes, [all.count, all.bytes, all.least, all.most]);
    }

    pub fn count_size(&mut self, traffic: Traffic, bytes: u64) {
        let class = (bytes.max(1).ilog10() as usize).min(SIZE_CLASSES - 1);
        add(&self.0.sizes[traffic as usize][class], [1, bytes]);
    }

    /// Counts one call.
    pub fn count_call(&mut self, row: u16, nanoseconds: u64, bytes: u64) {
        add(&self.0.rows[usize::from(row)].sums, [1, nanoseconds, bytes]);
    }

    /// Counts one message to a rank of the world.
    pub fn count_message(&mut self, peer: u32, bytes: u64) {
        if let Some(sums) = self.0.traffic.get(peer as usize / block_len(self.ranks())) {
            add(sums, [1, bytes]);
        }
    }

    /// `is_first` says that no other thread is in MPI.
    pub fn enter(&mut self, entry: Entry, is_first: bool) {
        let ([rows, rest @ ..], words) = (&self.0.open[entry.thread as usize % THREADS], entry.to_words());
        store(rest, [words[1], words[2]]);
        // Last, since a kill may come between them.
        rows.store(words[0], Release);
        if is_first {
            self.0.inside_since.store(entry.start, Relaxed);
        }
    }

    /// `is_last` says that no other thread is in MPI.
    pub fn leave(&mut self, thread: u32, now: u64, is_last: bool) {
        self.0.open[thread as usize % THREADS][0].store(0, Relaxed);
        self.0.last_return.store(now, Relaxed);
        if is_last {
            let since = self.0.inside_since.load(Relaxed);
            self.0.inside_since.store(0, Relaxed);
            add(std::array::from_ref(&self.0.inside), [now.saturating_sub(since)]);
        }
    }

    /// From now on, the rank's time ends with its last call and not with the job.
    pub fn mark_finalized(&mut self) {
        self.0.has_finalized.store(1, Relaxed);
    }

    /// During a trace it waits for room. Otherwise it would rather lose the event than hold up the rank.
    pub fn push(&mut self, event: Event) {
        let written = self.0.written.load(Relaxed);
        // Acquires the slot from `next_event`.
        while written.wrapping_sub(self.0.read.load(Acquire)) >= EVENTS as u64 {
            if !self.is_tracing() {
                return add(std::array::from_ref(&self.0.lost), [1]);
            }
            sleep(FULL_PAUSE);
        }
        store(&self.0.events[written as usize % EVENTS], event.to_words());
        self.0.written.store(written + 1, Release);
    }
}

fn store<const N: usize>(words: &[AtomicU64; N], values: [u64; N]) {
    words.iter().zip(values).for_each(|(word, value)| word.store(value, Relaxed));
}

/// It leaves out what does not fit.
fn store_bytes(words: &[AtomicU64], bytes: &[u8]) {
    for (word, part) in words.iter().zip(bytes.chunks(8)) {
        word.store(part.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), Relaxed);
    }
}

fn load<const N: usize>(words: &[AtomicU64; N]) -> [u64; N] {
    words.each_ref().map(|word| word.load(Relaxed))
}

/// With one writer, a sum needs no atomic addition.
fn add<const N: usize>(sums: &[AtomicU64; N], parts: [u64; N]) {
    sums.iter().zip(parts).for_each(|(sum, part)| sum.store(sum.load(Relaxed).saturating_add(part), Relaxed));
}

fn pair(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

impl Subject {
    fn to_word(self) -> u64 {
        match self {
            Subject::Function => 0,
            Subject::Communicator => 1,
            Subject::MadeAt(site) => pair(site.into(), 2),
        }
    }

    fn from_word(word: u64) -> Subject {
        match (word as u32, (word >> 32) as u16) {
            (0, _) => Subject::Function,
            (2, site) => Subject::MadeAt(site),
            _ => Subject::Communicator,
        }
    }
}

impl Entry {
    /// Rows count from 1 here, so the first word is never zero.
    fn to_words(self) -> [u64; 3] {
        let communicator = self.communicator.map_or(0, |row| u32::from(row) + 1);
        let site = self.site.map_or(0, |site| u64::from(site) + 1);
        [pair(self.thread, communicator << 16 | (u32::from(self.function) + 1)), self.start, site]
    }

    fn from_words([rows, start, site]: [u64; 3]) -> Entry {
        let (function, communicator) = ((rows as u16).wrapping_sub(1), ((rows >> 16) as u16).checked_sub(1));
        Entry {
            thread: (rows >> 32) as u32,
            function,
            communicator,
            site: (site as u16).checked_sub(1),
            start,
        }
    }
}

impl Event {
    fn to_words(self) -> [u64; 6] {
        let (kind, Transfer { thread, time, peer, context, tag, bytes }) = match self {
            Event::Call { entry, end, is_poll } => {
                let [rows, start, site] = entry.to_words();
                return [0, rows, start, end, is_poll.into(), site];
            }
            Event::Arrived { meeting, time } => return [3, meeting.0, time, 0, 0, 0],
            Event::Waited { meeting, site, start, end, is_last } => {
                return [4, meeting.0, site.into(), start, end, is_last.into()];
            }
            Event::Sent(transfer) => (pair(0, 1), transfer),
            Event::Received { transfer, overtaken } => (pair(overtaken, 2), transfer),
        };
        [kind, thread.into(), time, pair(peer, tag as u32), context, bytes]
    }

    fn from_words(words: [u64; 6]) -> Event {
        let [kind, thread, time, envelope, context, bytes] = words;
        let (peer, tag) = ((envelope >> 32) as u32, envelope as i32);
        let transfer = Transfer { thread: thread as u32, time, peer, context, tag, bytes };
        match words {
            [0, rows, start, end, is_poll, site] => {
                Event::Call { entry: Entry::from_words([rows, start, site]), end, is_poll: is_poll != 0 }
            }
            [1, ..] => Event::Sent(transfer),
            [3, meeting, time, ..] => Event::Arrived { meeting: MeetingKey(meeting), time },
            [4, meeting, site, start, end, is_last] => Event::Waited {
                meeting: MeetingKey(meeting),
                site: site as u16,
                start,
                end,
                is_last: is_last != 0,
            },
            _ => Event::Received { transfer, overtaken: (kind >> 32) as u32 },
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    fn event(number: u64) -> Event {
        let entry = Entry {
            thread: 7,
            function: 0,
            communicator: number.is_multiple_of(2).then_some(0),
            site: number.is_multiple_of(7).then_some(0),
            start: number,
        };
        let transfer =
            Transfer { thread: 1, time: number, peer: 9, context: !0, tag: i32::MAX, bytes: 1 << 40 };
        let meeting = MeetingKey(!number);
        match number % 5 {
            0 => Event::Call { entry, end: number + 1, is_poll: number.is_multiple_of(3) },
            2 => Event::Arrived { meeting, time: number },
            3 => {
                Event::Waited { meeting, site: 9, start: number, end: !0, is_last: number.is_multiple_of(2) }
            }
            1 => Event::Sent(transfer),
            _ => Event::Received { transfer, overtaken: number as u32 },
        }
    }

    #[test]
    fn more_events_than_fit_arrive_whole_and_in_order() {
        let (reader, file) = Logbook::create(0, 10, true).unwrap();
        let mut writer = Logbook::claim(file.as_fd()).unwrap();
        let numbers = 0..3 * EVENTS as u64;
        std::thread::scope(|scope| {
            scope.spawn(|| numbers.clone().for_each(|number| writer.push(event(number))));
            let events = std::iter::repeat_with(|| reader.next_event()).flatten();
            assert!(numbers.clone().zip(events).all(|(number, read)| read == event(number)));
        });
    }

    #[test]
    fn without_a_trace_a_full_logbook_counts_what_it_loses() {
        let (reader, file) = Logbook::create(0, 1, false).unwrap();
        let mut writer = Logbook::claim(file.as_fd()).unwrap();
        (0..EVENTS as u64 + 5).for_each(|number| writer.push(event(number)));
        assert_eq!((std::iter::from_fn(|| reader.next_event()).count(), reader.lost_events()), (EVENTS, 5));
    }

    #[test]
    fn only_a_logbook_is_claimed_and_only_once() {
        let (_reader, file) = Logbook::create(0, 1, false).unwrap();
        let others = [8, size_of::<Layout>()].map(|len| anonymous_file(len).unwrap());
        let claims =
            [&others[0], &others[1], &file, &file].map(|file| Logbook::claim(file.as_fd()).is_some());
        assert_eq!(claims, [false, false, true, false]);
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use rankwire_sys::sync::{UnsafeCell, check_model, race, yield_now};

    use super::*;

    fn pair() -> (Logbook, Logbook) {
        let layout = View::from(Box::<Layout>::default());
        layout.is_tracing.store(1, Relaxed);
        (Logbook(layout.clone()), Logbook(layout))
    }

    fn call(start: u64) -> Event {
        let entry = Entry { thread: 0, function: 0, communicator: None, site: None, start };
        Event::Call { entry, end: start + 1, is_poll: false }
    }

    #[test]
    fn events_go_through_one_slot_whole_and_after_their_row() {
        check_model(|| {
            let (agent, mut rank) = pair();
            let writer = loom::thread::spawn(move || {
                rank.add_row(b"MPI_Send", Subject::Function);
                (1..3).for_each(|start| rank.push(call(start)));
            });
            for start in 1..3 {
                let event = loop {
                    match agent.next_event() {
                        Some(event) => break event,
                        None => yield_now(),
                    }
                };
                assert_eq!((event, agent.row(0).unwrap().name), (call(start), b"MPI_Send".to_vec()));
            }
            writer.join().unwrap();
        });
    }

    #[test]
    fn a_row_is_never_seen_without_its_name() {
        check_model(|| {
            let (agent, mut rank) = pair();
            let reader = loom::thread::spawn(move || agent.row(0));
            rank.add_row(b"world", Subject::Communicator);
            assert!(
                reader
                    .join()
                    .unwrap()
                    .is_none_or(|row| row.name == b"world" && row.subject == Subject::Communicator)
            );
        });
    }

    /// Both sides' memory, and a cell that stands for the slot of the events, for loom to check its accesses.
    struct Book(View<Layout>, UnsafeCell<()>);

    impl Default for Book {
        /// It is full, and so loses an event unless the agent has made room.
        fn default() -> Book {
            let layout = View::from(Box::<Layout>::default());
            Logbook(layout.clone()).push(call(1));
            Book(layout, UnsafeCell::default())
        }
    }

    #[test]
    fn a_site_is_never_seen_without_its_function() {
        race(
            |Book(layout, _)| Logbook(layout.clone()).add_site(5, &Origin::Unknown),
            |Book(layout, _)| Logbook(layout.clone()).site(0),
            |_, site| site.is_none_or(|site| site.function == 5),
        );
    }

    /// Loom never lets a load see a later store, so only a cell shows that the slot is reused too early.
    #[test]
    fn a_slot_is_reused_only_after_it_was_read() {
        race(
            |Book(layout, slot)| {
                let mut rank = Logbook(layout.clone());
                rank.push(call(2));
                (rank.lost_events() == 0).then(|| slot.with_mut(|_| ()))
            },
            |Book(layout, slot)| {
                slot.with(|_| ());
                Logbook(layout.clone()).next_event()
            },
            |_, event| event == Some(call(1)),
        );
    }

    #[test]
    fn an_open_call_is_never_seen_without_its_start() {
        const ENTRY: Entry = Entry { thread: 0, function: 1, communicator: None, site: None, start: 9 };
        race(
            |Book(layout, _)| Logbook(layout.clone()).enter(ENTRY, true),
            // The kernel completes the stores of a rank that it kills, in whatever order the compiler has left them.
            |Book(layout, _)| {
                (layout.open[0][0].load(Acquire) != 0).then(|| Logbook(layout.clone()).open_calls().next())
            },
            |(), call| call.is_none_or(|call| call == Some(ENTRY)),
        );
    }
}
