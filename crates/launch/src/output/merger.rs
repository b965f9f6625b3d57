//! Merges streams into one without mixing their lines. It has no I/O and no clock.
//!
//! An unfinished line is shown at once, as it may be a prompt. Its source then has the floor, and the
//! others wait until the line is finished, or until their patience runs out and it is broken off.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// A source with this much waiting is not read, which in time blocks its rank.
const MAX_PENDING: usize = 1 << 20;

/// stdio empties a full buffer into a pipe in multiples of this, wherever in a line that falls.
const STDIO_BLOCK: usize = 4096;

/// The line that a source is in the middle of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Unfinished {
    /// Whether the output ends with its start.
    is_begun: bool,
    /// What has not been shown.
    held: Vec<u8>,
}

pub struct Merger {
    sources: Vec<Source>,
    /// The sources with something pending.
    waiting: BTreeSet<usize>,
    /// The source whose unfinished line ends the output.
    floor: Option<usize>,
    patience: Duration,
    /// When the floor will be taken away, if anyone is kept waiting.
    deadline: Option<Instant>,
    output: Vec<u8>,
    /// If a label shows it.
    time: Option<String>,
}

#[derive(Default)]
struct Source {
    /// The time goes between its pieces.
    label: Vec<String>,
    pending: Vec<u8>,
    /// The length of the whole lines in `pending`.
    whole: usize,
    /// The unfinished line looks cut by stdio, and not flushed. Its rest could be hours away.
    was_cut: bool,
    has_ended: bool,
}

impl Source {
    fn is_full(&self) -> bool {
        self.pending.len() >= MAX_PENDING
    }

    fn wants_floor(&self) -> bool {
        !self.was_cut || self.has_ended || self.is_full()
    }

    fn is_impatient(&self) -> bool {
        self.whole > 0 || self.is_full()
    }
}

impl Merger {
    pub fn new(patience: Duration) -> Self {
        Self {
            sources: Vec::new(),
            waiting: BTreeSet::new(),
            floor: None,
            patience,
            deadline: None,
            output: Vec::new(),
            time: None,
        }
    }

    /// Adds a source whose lines will start with `label`. Sources are numbered from 0.
    pub fn add(&mut self, label: Vec<String>) -> usize {
        if label.len() > 1 {
            self.time = Some(String::new());
        }
        self.sources.push(Source { label, ..Source::default() });
        self.sources.len() - 1
    }

    /// `clock` is read only if a label shows the time.
    pub fn set_time(&mut self, clock: fn() -> String) {
        self.time.iter_mut().for_each(|time| *time = clock());
    }

    pub fn unfinished(&self, index: usize) -> Unfinished {
        let source = &self.sources[index];
        Unfinished { is_begun: self.floor == Some(index), held: source.pending[source.whole..].into() }
    }

    /// Leaves what is held of that line to a later merger.
    pub fn withhold(&mut self, index: usize) {
        let source = &mut self.sources[index];
        source.pending.truncate(source.whole);
        if source.pending.is_empty() {
            self.waiting.remove(&index);
        }
    }

    /// A new source goes on with the line that an earlier merger has left.
    pub fn resume(&mut self, index: usize, Unfinished { is_begun, held }: Unfinished) {
        self.push(index, &held);
        self.sources[index].was_cut = true;
        self.floor = self.floor.or(is_begun.then_some(index));
    }

    pub fn has_room(&self, source: usize) -> bool {
        !self.sources[source].is_full()
    }

    /// Takes the result of one read.
    pub fn push(&mut self, index: usize, bytes: &[u8]) {
        let source = &mut self.sources[index];
        if let Some(newline) = bytes.iter().rposition(|&byte| byte == b'\n') {
            source.whole = source.pending.len() + newline + 1;
        }
        source.was_cut = bytes.len().is_multiple_of(STDIO_BLOCK);
        source.pending.extend_from_slice(bytes);
        if !bytes.is_empty() {
            self.waiting.insert(index);
        }
    }

    pub fn end(&mut self, source: usize) {
        self.sources[source].has_ended = true;
    }

    /// When to call `take` even if nothing has been read.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// The bytes to write now.
    pub fn take(&mut self, now: Instant) -> &[u8] {
        self.output.clear();
        while self.free_the_floor(now) {
            self.deadline = None;
            for source in self.waiting.clone() {
                self.emit(source, self.sources[source].whole);
            }
            let Some(&next) = self.waiting.iter().find(|&&source| self.sources[source].wants_floor()) else {
                break;
            };
            self.emit(next, self.sources[next].pending.len());
        }
        &self.output
    }

    /// Continues the unfinished line, if there is one, and says whether a new line may start.
    fn free_the_floor(&mut self, now: Instant) -> bool {
        let Some(holder) = self.floor else { return true };
        let pending = &self.sources[holder].pending;
        self.emit(
            holder,
            pending.iter().position(|&byte| byte == b'\n').map_or(pending.len(), |end| end + 1),
        );
        if self.floor.is_none() {
            return true;
        }
        let mut others = self.waiting.iter().map(|&source| &self.sources[source]);
        let must_yield = if self.sources[holder].has_ended {
            others.any(|other| other.is_impatient() || other.wants_floor())
        } else {
            others.any(Source::is_impatient) && now >= *self.deadline.get_or_insert(now + self.patience)
        };
        if must_yield {
            self.output.push(b'\n');
            self.floor = None;
        }
        must_yield
    }

    /// Moves the first `len` pending bytes of a source to the output.
    fn emit(&mut self, index: usize, len: usize) {
        let source = &mut self.sources[index];
        let bytes = &source.pending[..len];
        let Some(&last) = bytes.last() else { return };
        let label = source.label.join(self.time.as_deref().unwrap_or_default());
        if label.is_empty() || self.floor.is_some() {
            self.output.extend_from_slice(bytes);
        } else {
            for line in bytes.split_inclusive(|&byte| byte == b'\n') {
                self.output.extend_from_slice(label.as_bytes());
                self.output.extend_from_slice(line);
            }
        }
        self.floor = (last != b'\n').then_some(index);
        source.pending.drain(..len);
        source.whole = source.whole.saturating_sub(len);
        if source.pending.is_empty() {
            self.waiting.remove(&index);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(1);

    fn merger(sources: usize) -> Merger {
        let mut merger = Merger::new(PATIENCE);
        for source in 0..sources {
            merger.add(vec![format!("{source}:")]);
        }
        merger
    }

    fn feed(merger: &mut Merger, source: usize, text: &str, now: Instant) -> String {
        merger.push(source, text.as_bytes());
        String::from_utf8(merger.take(now).to_vec()).unwrap()
    }

    #[test]
    fn a_prompt_shows_at_once_and_others_wait_for_its_end() {
        let (mut merger, now) = (merger(2), Instant::now());
        assert_eq!(feed(&mut merger, 0, "name? ", now), "0:name? ");
        assert_eq!(feed(&mut merger, 1, "other\n", now), "");
        assert_eq!(feed(&mut merger, 0, "ok\nage? ", now), "ok\n1:other\n0:age? ");
        assert_eq!(merger.deadline(), None);
    }

    #[test]
    fn a_line_that_keeps_others_waiting_is_broken_off() {
        let (mut merger, now) = (merger(2), Instant::now());
        feed(&mut merger, 0, "stuck", now);
        feed(&mut merger, 1, "other\n", now);
        assert_eq!(merger.deadline(), Some(now + PATIENCE));
        assert_eq!(merger.take(now + PATIENCE), b"\n1:other\n");
    }

    #[test]
    fn a_line_cut_by_stdio_keeps_nobody_waiting() {
        let (mut merger, now) = (merger(2), Instant::now());
        let start = "x".repeat(STDIO_BLOCK - 2);
        assert_eq!(feed(&mut merger, 0, &format!("a\n{start}"), now), "0:a\n");
        assert_eq!(feed(&mut merger, 1, "other\n", now), "1:other\n");
        assert_eq!(feed(&mut merger, 0, "y\n", now), format!("0:{start}y\n"));
    }

    #[test]
    fn an_endless_line_does_not_pile_up() {
        let (mut merger, now) = (merger(1), Instant::now());
        assert_eq!(feed(&mut merger, 0, &"x".repeat(MAX_PENDING), now).len(), MAX_PENDING + 2);
        assert!(merger.has_room(0));
    }

    #[test]
    fn a_later_merger_finishes_the_lines() {
        let (mut first, mut second, now) = (merger(2), merger(2), Instant::now());
        assert_eq!(feed(&mut first, 0, "a\nbeg", now), "0:a\n0:beg");
        assert_eq!(feed(&mut first, 1, "hel", now), "");
        for source in 0..2 {
            second.resume(source, first.unfinished(source));
            first.withhold(source);
            first.end(source);
        }
        assert_eq!(first.take(now), b"");
        assert_eq!(feed(&mut second, 1, "d\n", now), "");
        assert_eq!(feed(&mut second, 0, "un\n", now), "un\n1:held\n");
    }

    proptest! {
        #[test]
        fn every_source_keeps_its_lines(reads in vec((0..3usize, "[ab\n]{1,6}"), 0..40)) {
            let (mut merger, now) = (merger(3), Instant::now());
            let mut merged: String = reads.iter().map(|(source, text)| feed(&mut merger, *source, text, now)).collect();
            (0..3).for_each(|source| merger.end(source));
            merged += str::from_utf8(merger.take(now))?;
            for source in 0..3 {
                let sent: String = reads.iter().filter(|read| read.0 == source).map(|read| read.1.as_str()).collect();
                let label = format!("{source}:");
                let received: Vec<_> = merged.lines().filter_map(|line| line.strip_prefix(&label)).collect();
                prop_assert_eq!(received, sent.lines().collect::<Vec<_>>());
            }
        }
    }
}
