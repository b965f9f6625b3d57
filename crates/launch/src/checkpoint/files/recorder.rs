//! Notes how each file was before the ranks of this host change it, and watches for other writers.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};

use rankwire_sys::file_system::{FileEvent, FileWatcher};
use rankwire_sys::process::OpenFile;

use super::failed_to;
use super::journal::{Event, Key, Note, hash};
use super::scribe::{Log, Scribe};
use super::state::{Stamp, State, length};
use super::writers::Writers;

/// A longer file is copied only if it is certain to be lost. If the job overwrites part of it, a restart has to ask.
const LONGEST_COPY: u64 = 256 << 20;

/// What a rank is about to do.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    /// These four open the file. With `Update` the rank can also read it.
    Append,
    Write,
    Update,
    Truncate,
    /// The name is going to mean something else, or nothing.
    Replace,
    /// This one has happened already, under a name that nothing had.
    Made,
}

pub struct Recorder {
    scribe: Scribe,
    /// The hashes of the paths at which the job has made something.
    made: HashSet<u64>,
    present: Option<Epoch>,
    /// During a wave: the epoch that begins if it succeeds, and how the present one then leaves its files.
    next: Option<(Epoch, Vec<Event>)>,
}

struct Epoch {
    number: u64,
    log: Log,
    files: HashMap<PathBuf, Tracked>,
    /// Without it, other writers go unseen while the job runs.
    watcher: Option<FileWatcher>,
    watches: HashMap<i32, PathBuf>,
}

struct Tracked {
    key: Key,
    /// Another host has undertaken to note it at the wave.
    is_anothers: bool,
    /// There is a copy, or none is needed.
    is_safe: bool,
    is_written: bool,
    /// Unless we have lost count of them, or have found another.
    writers: Option<Writers>,
}

impl Recorder {
    pub fn new(scribe: Scribe) -> Recorder {
        Recorder { scribe, made: HashSet::new(), present: None, next: None }
    }

    pub fn inherit(&mut self, epoch: u64) {
        self.made.extend(self.scribe.journal.made_before(epoch));
    }

    pub fn ignores(&self, path: &Path) -> bool {
        super::is_virtual(path) || self.scribe.is_in_journal_or_wave(path)
    }

    /// Whether it is an empty file that someone else has made, to give the job a sign. One that the job has
    /// taken away must not be given again.
    pub fn is_a_sign(&self, path: &Path) -> bool {
        let Some(epoch) = &self.present else { return false };
        length(path) == Some(0)
            && !epoch.files.contains_key(path)
            && !self.made.contains(&hash(path))
            && !self.scribe.journal.made_before(epoch.number).any(|made| made == hash(path))
    }

    pub fn record(&mut self, path: &Path, change: Change) {
        let is_new = change == Change::Made || path.symlink_metadata().is_err();
        if is_new {
            self.made.insert(hash(path));
        } else if change == Change::Replace {
            self.made.remove(&hash(path));
        }
        self.catch_up();
        let Some(epoch) = &mut self.present else { return };
        // The job goes on all the same.
        if epoch.record(&mut self.scribe, path, change, false).is_err() {
            return epoch.log.give_up();
        }
        epoch.count(path, |writers| writers.opens(path));
    }

    pub fn prepare(&mut self, number: u64, open: &[OpenFile]) -> io::Result<()> {
        let mut epoch = Epoch::new(&self.scribe, number)?;
        self.scribe
            .list_made(number, &self.made)
            .map_err(failed_to("write in", &self.scribe.journal.directory(number)))?;
        let mut written: Vec<_> =
            open.iter().filter(|it| it.flags.writes() && !self.ignores(&it.path)).collect();
        // The first of each file decides how closely it is checked.
        written.sort_by_key(|it| (it.flags.appends(), !it.flags.reads()));
        for OpenFile { path, descriptor, flags, .. } in written {
            let change = match () {
                () if flags.appends() => Change::Append,
                () if flags.reads() => Change::Update,
                () => Change::Write,
            };
            epoch.record(&mut self.scribe, path, change, true).map_err(failed_to("take note of", path))?;
            epoch.count(path, |writers| {
                writers.holds(descriptor.clone());
                true
            });
            if descriptor.is_none() {
                // The kernel tells nobody of a write through a mapping.
                epoch.mark_written(path);
            }
        }
        epoch.log.beat();
        self.next = Some((epoch, self.present.iter().flat_map(Epoch::as_left).collect()));
        Ok(())
    }

    /// Begins the epoch that has been prepared. Returns what to poll for [`Recorder::catch_up`].
    pub fn turn(&mut self) -> Option<RawFd> {
        self.catch_up();
        let (next, left) = self.next.take()?;
        self.present.replace(next).into_iter().zip([left]).for_each(|(last, left)| last.end(left));
        self.present.as_ref()?.watcher.as_ref().map(AsRawFd::as_raw_fd)
    }

    /// The wave has failed, and the present epoch goes on.
    pub fn drop_prepared(&mut self) {
        self.next = None;
    }

    /// Returns the number of the epoch that this ends.
    pub fn end(&mut self) -> Option<u64> {
        self.turn();
        let epoch = self.present.take()?;
        let (number, left) = (epoch.number, epoch.as_left());
        epoch.end(left);
        Some(number)
    }

    /// A whole epoch, in which `act` changes these paths.
    pub fn record_apart<'a>(
        &mut self,
        number: u64,
        paths: impl Iterator<Item = &'a Path>,
        act: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let mut epoch = Epoch::new(&self.scribe, number)?;
        for path in paths {
            epoch
                .record(&mut self.scribe, path, Change::Append, false)
                .map_err(failed_to("take note of", path))?;
        }
        let (outcome, left) = (act(), epoch.as_left());
        epoch.end(left);
        outcome
    }

    pub fn beat(&mut self) {
        self.present.iter_mut().for_each(|epoch| epoch.log.beat());
    }

    pub fn catch_up(&mut self) {
        let Some(epoch) = &mut self.present else { return };
        for event in epoch.watcher.as_ref().map(FileWatcher::events).unwrap_or_default() {
            match event {
                FileEvent::Written(watch) => {
                    epoch.watches.remove(&watch).iter().for_each(|it| epoch.mark_written(it))
                }
                FileEvent::Closed(watch, name) => {
                    let path = epoch.watches.get(&watch).map(|directory| directory.join(name));
                    path.iter().for_each(|path| epoch.count(path, |writers| writers.has_closed(path)));
                }
            }
        }
    }
}

impl Epoch {
    fn new(scribe: &Scribe, number: u64) -> io::Result<Epoch> {
        let (files, watches) = Default::default();
        Ok(Epoch { number, log: scribe.open_log(number)?, files, watcher: FileWatcher::new().ok(), watches })
    }

    fn record(&mut self, scribe: &mut Scribe, path: &Path, change: Change, was_open: bool) -> io::Result<()> {
        if !self.files.contains_key(path) {
            self.track(scribe, path, change, was_open)?;
        }
        let Some(file) = self.files.get_mut(path) else { return Ok(()) };
        if !(file.is_safe || change == Change::Append || was_open && file.is_anothers) {
            // Without a copy, a restart that needs one says so.
            let (copy, is_lost) = (
                scribe.journal.copy(self.number, file.key),
                matches!(change, Change::Truncate | Change::Replace),
            );
            let fits = |len| len <= LONGEST_COPY || is_lost && scribe.can_spare(len);
            file.is_safe = copy.exists()
                || change == Change::Replace && fs::hard_link(path, copy).is_ok()
                || length(path).is_some_and(fits) && scribe.copy(self.number, file.key, path).is_ok();
        }
        if matches!(change, Change::Replace | Change::Made) {
            file.writers = None;
        }
        // Fortran opens every file so, also those that it only reads.
        if change != Change::Update {
            self.mark_written(path);
        }
        Ok(())
    }

    fn track(&mut self, scribe: &mut Scribe, path: &Path, change: Change, was_open: bool) -> io::Result<()> {
        let key = scribe.key(path);
        let make = || {
            // What the program can read back must be right to the last byte.
            let checks_all = change == Change::Update;
            let state = if change == Change::Made { State::Absent } else { State::of(path, checks_all)? };
            Ok(Note { key, path: path.into(), rank: scribe.rank, was_open, state })
        };
        let is_anothers = was_open && !scribe.claim(self.number, key)?;
        let state = (!is_anothers).then(|| scribe.note(self.number, key, make)).transpose()?;
        let is_safe = state.is_some_and(|state| state.stamp().len().unwrap_or(0) == 0);
        self.log.add([Event::Opened(key)]);
        let writers = path.parent().and_then(|above| self.watch(above, FileWatcher::watch_closes));
        self.files.insert(
            path.into(),
            Tracked {
                key,
                is_anothers,
                is_safe,
                is_written: false,
                writers: writers.map(|()| Writers::default()),
            },
        );
        if change == Change::Update && self.watch(path, FileWatcher::watch_next_write).is_none() {
            self.mark_written(path);
        }
        Ok(())
    }

    fn watch(&mut self, path: &Path, add: fn(&FileWatcher, &Path) -> io::Result<i32>) -> Option<()> {
        self.watches.insert(add(self.watcher.as_ref()?, path).ok()?, path.into());
        Some(())
    }

    fn mark_written(&mut self, path: &Path) {
        if let Some(file) = self.files.get_mut(path).filter(|file| !file.is_written) {
            file.is_written = true;
            self.log.add([Event::Written(file.key)]);
        }
    }

    fn count(&mut self, path: &Path, is_ours_alone: impl FnOnce(&mut Writers) -> bool) {
        if let Some(file) = self.files.get_mut(path)
            && file.writers.take_if(|writers| !is_ours_alone(writers)).is_some()
        {
            self.log.add([Event::Disturbed(file.key)]);
        }
    }

    fn as_left(&self) -> Vec<Event> {
        let left = |(path, file): (&PathBuf, &Tracked)| {
            let stamp = Stamp::of(path).ok()?;
            let is_disturbed = file.writers.as_ref().is_some_and(|it| it.cannot_explain(stamp.len()));
            Some(
                [Event::Left(file.key, stamp)]
                    .into_iter()
                    .chain(is_disturbed.then_some(Event::Disturbed(file.key))),
            )
        };
        self.files.iter().filter_map(left).flatten().collect()
    }

    fn end(mut self, left: Vec<Event>) {
        self.log.add(left.into_iter().chain([Event::End]));
        self.log.beat();
    }
}
