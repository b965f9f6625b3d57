//! Notes how each file was before the ranks of this host change it, and watches for other writers.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::path::{Path, PathBuf};

use rankwire_sys::file_system::{FileEvent, FileWatcher};
use rankwire_sys::process::OpenFile;

use super::backup::Backup;
use super::failed_to;
use super::journal::{Event, Key, Note};
use super::scribe::{Log, Scribe};
use super::state::{Stamp, State};
use super::writers::Writers;

/// What a rank is about to do.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    /// These four open the file. With `Update` the rank can also read it.
    Append,
    Write,
    Update,
    Truncate,
    /// The name is going to mean something else, or the file is going to have another name.
    Replace,
    Remove,
    Permit,
    /// This one has happened already, under a name that nothing had.
    Made,
}

pub struct Recorder {
    scribe: Scribe,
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
    /// The bytes that have yet to be backed up. All, if another host has noted it at the wave.
    at_risk: u64,
    was_open: bool,
    is_permitted: bool,
    is_written: bool,
    /// Unless we have lost count of them, or have found another.
    writers: Option<Writers>,
}

impl Recorder {
    pub fn new(scribe: Scribe) -> Recorder {
        Recorder { scribe, present: None, next: None }
    }

    pub fn ignores(&self, path: &Path) -> bool {
        super::is_virtual(path) || self.scribe.is_in_journal_or_wave(path)
    }

    pub fn record(&mut self, path: &Path, change: Change) {
        self.catch_up();
        let Some(epoch) = &mut self.present else { return };
        // The job goes on all the same.
        if epoch.record(&mut self.scribe, path, change, false).is_err() {
            return epoch.log.give_up();
        }
        if change != Change::Permit {
            epoch.count(path, |writers| writers.opens(path));
        }
    }

    pub fn prepare(&mut self, number: u64, open: &[OpenFile]) -> io::Result<()> {
        let mut epoch = Epoch::new(&self.scribe, number)?;
        let mut written: Vec<_> =
            open.iter().filter(|it| it.flags.writes() && !self.ignores(&it.path)).collect();
        // The first of each file decides how it is watched.
        written.sort_by_key(|it| (it.flags.appends(), !it.flags.reads()));
        for OpenFile { path, descriptor, flags, .. } in written {
            let change = match () {
                () if flags.appends() => Change::Append,
                () if flags.reads() => Change::Update,
                () => Change::Write,
            };
            epoch.record(&mut self.scribe, path, change, true).map_err(failed_to("take note of", path))?;
            epoch.count(path, |writers| {
                writers.holds(*descriptor);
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
        let renames = matches!(change, Change::Replace | Change::Remove);
        let overwrites = matches!(change, Change::Write | Change::Update | Change::Truncate);
        if overwrites {
            scribe.journal.back_up_links_to(path)?;
        }
        if file.at_risk > 0
            && (renames || overwrites)
            && (!was_open || scribe.claim(self.number, file.key, "backup")?)
        {
            let backup = Backup::of(&scribe.journal, self.number, file.key);
            let is_lost = renames || change == Change::Truncate;
            if renames && backup.make_link(path) || backup.make_copy(path, file.at_risk, is_lost)? {
                file.at_risk = 0;
            }
        }
        if renames || change == Change::Made {
            file.writers = None;
        }
        if (renames || change == Change::Permit) && !std::mem::replace(&mut file.is_permitted, true) {
            self.log.add([Event::Permitted(file.key)]);
        }
        // Fortran opens every file so, also those that it only reads.
        if !matches!(change, Change::Update | Change::Permit) {
            self.mark_written(path);
        }
        Ok(())
    }

    fn track(&mut self, scribe: &mut Scribe, path: &Path, change: Change, was_open: bool) -> io::Result<()> {
        let key = scribe.key(path);
        let make = || {
            let count_names = |file: &_| scribe.journal.count_names(file);
            let state = if change == Change::Made { State::Absent } else { State::of(path, count_names)? };
            let is_removal = change == Change::Remove;
            Ok(Note { key, path: path.into(), rank: scribe.rank, was_open, is_removal, state })
        };
        let is_anothers = was_open && !scribe.claim(self.number, key, "note")?;
        let state = (!is_anothers).then(|| scribe.note(self.number, key, make)).transpose()?;
        let names = match &state {
            Some(State::File(content)) => content.names,
            Some(_) => 1,
            None => scribe.journal.count_names(&path.metadata()?),
        };
        if names > 1 {
            // It may be changed by any of them, and has to stay the same file.
            Backup::of(&scribe.journal, self.number, key).make_link(path);
        }
        let at_risk = state.map_or(u64::MAX, |state| state.stamp().len().unwrap_or(0));
        self.log.add([Event::Opened(key)]);
        let writers = path.parent().and_then(|above| self.watch(above, FileWatcher::watch_closes));
        self.files.insert(
            path.into(),
            Tracked {
                key,
                at_risk,
                was_open,
                is_permitted: false,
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
            // Watches are too few to spend one on every file.
            if let Some(watcher) = self.watcher.as_ref().filter(|_| file.was_open) {
                let _ = watcher.part_closes(path);
            }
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
