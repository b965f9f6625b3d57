//! What a rank records for `mpiexec -profile`, `-trace` and `-report`.
//!
//! It is memory that the rank shares with its agent, so nothing is lost when the rank is killed. The rank
//! is the one writer, and its threads take turns. Times are those of [`rankwire_sys::host::nanoseconds`].

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::fs::fstat;

use rankwire_sys::memory::{Mapping, Shareable, View, anonymous_file};
use rankwire_sys::sync::Ordering::{Acquire, Relaxed, Release};
use rankwire_sys::sync::{AtomicU64, Padded, sleep};

/// Holds the number of the descriptor that a rank inherits.
pub const FD_VARIABLE: &str = "PMI_RANKWIRE_LOGBOOK";

/// Traffic is counted by blocks of neighbouring ranks, of which there are at most this many.
pub const BLOCKS: usize = if cfg!(loom) { 1 } else { 64 };

/// Names this layout. A library that has another records nothing.
const MAGIC: u64 = crate::control::LAYOUT ^ u64::from_le_bytes(*b"logbook ");
const ROWS: usize = if cfg!(loom) { 1 } else { 2048 };
const NAME_WORDS: usize = if cfg!(loom) { 1 } else { 16 };
const THREADS: usize = if cfg!(loom) { 1 } else { 256 };
const EVENTS: usize = if cfg!(loom) { 1 } else { 1 << 14 };
const FULL_PAUSE: Duration = Duration::from_micros(200);

#[cfg_attr(loom, derive(Default))]
#[repr(C)]
struct Layout {
    magic: AtomicU64,
    ranks: AtomicU64,
    /// Whether the agent wants events, and will make room for more.
    is_tracing: AtomicU64,
    /// Zero until a process claims the logbook.
    start: AtomicU64,
    last_return: AtomicU64,
    has_finalized: AtomicU64,
    /// The time for which some thread was in MPI, up to `inside_since`, which is zero while none is.
    inside: AtomicU64,
    inside_since: AtomicU64,
    rows_used: AtomicU64,
    written: Padded<AtomicU64>,
    read: Padded<AtomicU64>,
    /// The call that each thread is in.
    open: [[AtomicU64; 2]; THREADS],
    traffic: [[AtomicU64; 2]; BLOCKS],
    rows: [SharedRow; ROWS],
    events: [[AtomicU64; 6]; EVENTS],
}

#[cfg_attr(loom, derive(Default))]
#[repr(C)]
struct SharedRow {
    is_communicator: AtomicU64,
    sums: [AtomicU64; 3],
    name: [AtomicU64; NAME_WORDS],
}

// SAFETY: atomic integers only.
unsafe impl Shareable for Layout {}

/// The sums for one function, or for the communicators of one name.
pub struct Row {
    pub name: Vec<u8>,
    pub is_communicator: bool,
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
}

/// How many neighbouring ranks make a block.
pub fn block_len(ranks: usize) -> usize {
    ranks.div_ceil(BLOCKS).max(1)
}

pub struct Logbook(View<Layout>);

/// The agent's side.
impl Logbook {
    /// Also returns the file for the rank to inherit.
    pub fn create(ranks: usize, is_tracing: bool) -> io::Result<(Logbook, OwnedFd)> {
        let file = anonymous_file(size_of::<Layout>())?;
        let book = Logbook::map(file.as_fd())?;
        book.0.magic.store(MAGIC, Relaxed);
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
        let is_communicator = row.is_communicator.load(Relaxed) != 0;
        Some(Row { name: name.collect(), is_communicator, calls, nanoseconds, bytes })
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

    pub fn ranks(&self) -> usize {
        self.0.ranks.load(Relaxed) as usize
    }

    pub fn is_tracing(&self) -> bool {
        self.0.is_tracing.load(Relaxed) != 0
    }

    /// Returns its number, unless there is no room. A long name is cut short.
    pub fn add_row(&mut self, name: &[u8], is_communicator: bool) -> Option<u16> {
        let number = self.0.rows_used.load(Relaxed);
        let row = self.0.rows.get(number as usize)?;
        for (word, part) in row.name.iter().zip(name.chunks(8)) {
            word.store(part.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)), Relaxed);
        }
        row.is_communicator.store(is_communicator.into(), Relaxed);
        self.0.rows_used.store(number + 1, Release);
        Some(number as u16)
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
        let ([rows, start], words) = (&self.0.open[entry.thread as usize % THREADS], entry.to_words());
        start.store(words[1], Relaxed);
        // Last, since a kill may come between the two.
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

    /// Waits for room rather than lose the event. Without a trace it does nothing.
    pub fn push(&mut self, event: Event) {
        let written = self.0.written.load(Relaxed);
        while self.is_tracing() {
            if written.wrapping_sub(self.0.read.load(Acquire)) < EVENTS as u64 {
                let slot = &self.0.events[written as usize % EVENTS];
                slot.iter().zip(event.to_words()).for_each(|(word, value)| word.store(value, Relaxed));
                return self.0.written.store(written + 1, Release);
            }
            sleep(FULL_PAUSE);
        }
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

impl Entry {
    /// Rows count from 1 here, so the first word is never zero.
    fn to_words(self) -> [u64; 2] {
        let communicator = self.communicator.map_or(0, |row| u32::from(row) + 1);
        [pair(self.thread, communicator << 16 | (u32::from(self.function) + 1)), self.start]
    }

    fn from_words([rows, start]: [u64; 2]) -> Entry {
        let (function, communicator) = ((rows as u16).wrapping_sub(1), ((rows >> 16) as u16).checked_sub(1));
        Entry { thread: (rows >> 32) as u32, function, communicator, start }
    }
}

impl Event {
    fn to_words(self) -> [u64; 6] {
        let (kind, Transfer { thread, time, peer, context, tag, bytes }) = match self {
            Event::Call { entry, end, is_poll } => {
                let [rows, start] = entry.to_words();
                return [0, rows, start, end, is_poll.into(), 0];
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
            [0, rows, start, end, is_poll, _] => {
                Event::Call { entry: Entry::from_words([rows, start]), end, is_poll: is_poll != 0 }
            }
            [1, ..] => Event::Sent(transfer),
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
            start: number,
        };
        let transfer =
            Transfer { thread: 1, time: number, peer: 9, context: !0, tag: i32::MAX, bytes: 1 << 40 };
        match number % 3 {
            0 => Event::Call { entry, end: number + 1, is_poll: number.is_multiple_of(5) },
            1 => Event::Sent(transfer),
            _ => Event::Received { transfer, overtaken: number as u32 },
        }
    }

    #[test]
    fn more_events_than_fit_arrive_whole_and_in_order() {
        let (reader, file) = Logbook::create(10, true).unwrap();
        let mut writer = Logbook::claim(file.as_fd()).unwrap();
        let numbers = 0..3 * EVENTS as u64;
        std::thread::scope(|scope| {
            scope.spawn(|| numbers.clone().for_each(|number| writer.push(event(number))));
            let events = std::iter::repeat_with(|| reader.next_event()).flatten();
            assert!(numbers.clone().zip(events).all(|(number, read)| read == event(number)));
        });
    }

    #[test]
    fn only_a_logbook_is_claimed_and_only_once() {
        let (_reader, file) = Logbook::create(1, false).unwrap();
        let others = [8, size_of::<Layout>()].map(|len| anonymous_file(len).unwrap());
        let claims =
            [&others[0], &others[1], &file, &file].map(|file| Logbook::claim(file.as_fd()).is_some());
        assert_eq!(claims, [false, false, true, false]);
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use rankwire_sys::sync::{check_model, yield_now};

    use super::*;

    fn pair() -> (Logbook, Logbook) {
        let layout = View::from(Box::<Layout>::default());
        layout.is_tracing.store(1, Relaxed);
        (Logbook(layout.clone()), Logbook(layout))
    }

    fn call(start: u64) -> Event {
        let entry = Entry { thread: 0, function: 0, communicator: None, start };
        Event::Call { entry, end: start + 1, is_poll: false }
    }

    #[test]
    fn events_go_through_one_slot_whole_and_after_their_row() {
        check_model(|| {
            let (agent, mut rank) = pair();
            let writer = loom::thread::spawn(move || {
                rank.add_row(b"MPI_Send", false);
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
            rank.add_row(b"world", true);
            assert!(reader.join().unwrap().is_none_or(|row| row.name == b"world" && row.is_communicator));
        });
    }
}
