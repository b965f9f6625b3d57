//! The journal on disk. Only the release that has written it reads it.
//!
//! Each epoch has a directory. In it, each path that the job has changed has one note, and perhaps a backup.
//! Each host has a log.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::ops::RangeBounds;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rankwire_store::{self as store, Store};
use serde::{Deserialize, Serialize};

use super::failed_to;
use super::state::{Stamp, State, since_1970};

/// It stands for a path, and for the machine too if other hosts have other files there.
pub type Key = u64;

/// How a path was before the first change of an epoch.
#[derive(Serialize, Deserialize)]
pub struct Note {
    pub key: Key,
    pub path: OsString,
    /// The host with this rank puts it back.
    pub rank: usize,
    pub was_open: bool,
    /// That change was to remove it.
    pub is_removal: bool,
    pub state: State,
}

impl Note {
    pub fn is_of_an_empty_file_removed(&self) -> bool {
        self.is_removal && matches!(self.state.stamp(), Stamp::File { len: 0, .. })
    }
}

/// A line of a host's log.
#[derive(Serialize, Deserialize)]
pub enum Event {
    /// By the clock that stamps the files.
    Began(Duration),
    /// Its ranks are able to change the file.
    Opened(Key),
    Written(Key),
    /// They are able to change its permissions, or to put a file with others in its place.
    Permitted(Key),
    /// A process that is not one of them has changed it.
    Disturbed(Key),
    /// How it was when the epoch ended.
    Left(Key, Stamp),
    /// The host has not been lost.
    End,
}

/// What the logs of an epoch say of one file.
#[derive(Default)]
pub struct Fate {
    pub hosts: usize,
    pub is_disturbed: bool,
    pub is_permitted: bool,
    pub left: Vec<Stamp>,
    /// When a host that wrote to it, and was then lost, was last alive.
    pub lost: Option<Duration>,
}

pub struct Epoch {
    pub number: u64,
    pub began: Option<Duration>,
    pub notes: Vec<Note>,
    pub fates: HashMap<Key, Fate>,
    pub is_complete: bool,
    /// The one empty file that the job has removed, if it did so just before its end.
    pub last_sign: Option<Key>,
}

#[derive(Clone)]
pub struct Journal {
    pub store: PathBuf,
}

/// How long a job may take to end once it has been given a sign to.
const TIME_TO_STOP: Duration = Duration::from_secs(5);

pub const LOG: &str = "log";
/// What a log is renamed to if something could not be noted. That takes no room.
pub const BROKEN: &str = "broken";
pub const NOTE: &str = "note";

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn numbered(directory: &Path) -> Vec<u64> {
    let names = directory.read_dir().into_iter().flatten().flatten();
    let mut numbers: Vec<_> = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

impl Journal {
    pub fn of(store: &Store) -> Journal {
        Journal { store: store.directory().into() }
    }

    fn root(&self) -> PathBuf {
        self.store.join("journal")
    }

    pub fn directory(&self, epoch: u64) -> PathBuf {
        self.root().join(format!("{epoch:06}"))
    }

    pub fn shelters(&self) -> PathBuf {
        self.store.join("taken-back")
    }

    /// Where a restart keeps what it takes back. Nothing removes that.
    pub fn shelter(&self, epoch: u64) -> PathBuf {
        self.shelters().join(format!("{epoch:06}"))
    }

    pub fn entry(&self, epoch: u64, number: u64, kind: &str) -> PathBuf {
        self.directory(epoch).join(format!("{number:x}.{kind}"))
    }

    fn entries(&self, epoch: u64, kind: &str) -> io::Result<Vec<PathBuf>> {
        let paths = self.directory(epoch).read_dir()?.map(|entry| Ok(entry?.path()));
        paths.filter(|path| path.as_ref().map_or(true, |it| it.extension() == Some(kind.as_ref()))).collect()
    }

    pub fn epochs(&self) -> Vec<u64> {
        numbered(&self.root())
    }

    /// Makes the place for the next epoch, and returns its number.
    pub fn begin(&self) -> store::Result<u64> {
        let epoch =
            self.epochs().into_iter().chain(numbered(&self.shelters())).max().map_or(1, |last| last + 1);
        store::make_directory(&self.directory(epoch))?;
        store::sync(&self.root()).map(|()| epoch)
    }

    /// What cannot be removed only takes room.
    pub fn discard(&self, epochs: impl RangeBounds<u64>) {
        let unwanted = self.epochs().into_iter().filter(|epoch| epochs.contains(epoch));
        unwanted.for_each(|epoch| _ = fs::remove_dir_all(self.directory(epoch)));
    }

    pub fn read(&self, number: u64) -> io::Result<Epoch> {
        let read = || {
            let is_complete = self.entries(number, BROKEN)?.is_empty();
            let (notes, fates) = Default::default();
            let mut epoch = Epoch { number, began: None, notes, fates, is_complete, last_sign: None };
            for path in self.entries(number, NOTE)? {
                serde_json::from_slice(&fs::read(path)?)
                    .map_or_else(|_| epoch.is_complete = false, |it| epoch.notes.push(it));
            }
            self.entries(number, LOG)?.iter().try_for_each(|log| read_log(log, &mut epoch))?;
            epoch.last_sign = self.last_sign(&epoch)?;
            Ok(epoch)
        };
        read().map_err(failed_to("read", &self.directory(number)))
    }

    /// A job that removes several is working through them, and one that goes on for long has not been stopped by it.
    fn last_sign(&self, epoch: &Epoch) -> io::Result<Option<Key>> {
        let removed = Vec::from_iter(epoch.notes.iter().filter(|note| note.is_of_an_empty_file_removed()));
        let [note] = removed[..] else { return Ok(None) };
        let removal = self.entry(epoch.number, note.key, NOTE).metadata()?.modified()?;
        for log in self.entries(epoch.number, LOG)? {
            if log.metadata()?.modified()? > removal + TIME_TO_STOP {
                return Ok(None);
            }
        }
        Ok(Some(note.key))
    }
}

fn read_log(path: &Path, Epoch { began, fates, .. }: &mut Epoch) -> io::Result<()> {
    let bytes = fs::read(path)?;
    // A lost host may have left half a line.
    let events: Vec<Event> =
        serde_json::Deserializer::from_slice(&bytes).into_iter().map_while(Result::ok).collect();
    let last_beat = since_1970(path.metadata()?.modified()?);
    let lost = (!matches!(events.last(), Some(Event::End))).then_some(last_beat);
    for event in events {
        match event {
            Event::Began(time) => *began = Some(time).max(*began),
            Event::Opened(key) => fates.entry(key).or_default().hosts += 1,
            Event::Written(key) => {
                let fate = fates.entry(key).or_default();
                fate.lost = fate.lost.max(lost);
            }
            Event::Permitted(key) => fates.entry(key).or_default().is_permitted = true,
            Event::Disturbed(key) => fates.entry(key).or_default().is_disturbed = true,
            Event::Left(key, stamp) => fates.entry(key).or_default().left.push(stamp),
            Event::End => {}
        }
    }
    Ok(())
}
