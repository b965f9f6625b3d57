//! A host's writing of the journal, beside that of other hosts.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rankwire_sys::file_system;
use tempfile::NamedTempFile;

use super::failed_to;
use super::journal::{BROKEN, Event, Journal, Key, LOG, NOTE, Note, hash};
use super::state::{State, since_1970};

pub struct Scribe {
    pub journal: Journal,
    /// Its first.
    pub rank: usize,
    /// If the job has other hosts.
    machine: Option<Vec<u8>>,
    /// That of the journal, which all hosts share.
    device: u64,
    /// Whether each device is this machine's own.
    disks: HashMap<u64, bool>,
}

impl Scribe {
    pub fn new(journal: &Journal, rank: usize, has_other_hosts: bool) -> io::Result<Scribe> {
        let store = journal.store.canonicalize()?;
        let machine = has_other_hosts.then(|| fs::read("/proc/sys/kernel/random/boot_id")).transpose()?;
        let (device, disks) = (store.metadata()?.dev(), HashMap::new());
        Ok(Scribe { journal: Journal { store }, rank, machine, device, disks })
    }

    pub fn is_in_journal_or_wave(&self, path: &Path) -> bool {
        let first = path.strip_prefix(&self.journal.store).ok().and_then(|rest| rest.iter().next()?.to_str());
        first.is_some_and(|name| {
            ["journal", "taken-back", "kept"].contains(&name) || name.starts_with("wave-")
        })
    }

    pub fn key(&mut self, path: &Path) -> Key {
        let mut own_disk = |machine| {
            let (above, device) =
                path.ancestors().skip(1).find_map(|it| Some((it, it.metadata().ok()?.dev())))?;
            let is_own = *self.disks.entry(device).or_insert_with(|| file_system::is_on_own_disk(above));
            (is_own && device != self.device).then_some((machine, device))
        };
        hash((path, self.machine.as_ref().and_then(&mut own_disk)))
    }

    /// Whether we are the first host to ask. It spares the others the work while no rank runs.
    pub fn claim(&self, epoch: u64, key: Key, task: &str) -> io::Result<bool> {
        let create = || {
            File::options().write(true).create_new(true).mode(0o600).open(self.journal.entry(
                epoch,
                key,
                &format!("{task}-claim"),
            ))
        };
        match self.machine.is_some().then(create) {
            Some(Err(cause)) if cause.kind() == ErrorKind::AlreadyExists => Ok(false),
            other => other.transpose().map(|_| true),
        }
    }

    /// Returns the state that stands.
    pub fn note(&self, epoch: u64, key: Key, make: impl FnOnce() -> io::Result<Note>) -> io::Result<State> {
        let path = self.journal.entry(epoch, key, NOTE);
        if !path.exists() {
            let note = make()?;
            // A program may make thousands of files, and their bytes reach the disk no sooner than these.
            let syncs = note.state != State::Absent;
            publish(&path, syncs, |file| file.write_all(&serde_json::to_vec(&note)?))?;
        }
        Ok(serde_json::from_slice::<Note>(&fs::read(path)?)?.state)
    }

    pub fn open_log(&self, epoch: u64) -> io::Result<Log> {
        let path = self.journal.entry(epoch, self.rank as u64, LOG);
        let file = File::options().append(true).create(true).mode(0o600).open(&path);
        let mut log = Log { file: file.map_err(failed_to("create", &path))?, path, is_synced: true };
        log.add([Event::Began(since_1970(log.file.metadata()?.modified()?))]);
        Ok(log)
    }
}

/// If several hosts try, the first one's stands. All others wait for that before they change the file.
pub fn publish(path: &Path, syncs: bool, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    let mut file = NamedTempFile::new_in(directory)?;
    write(file.as_file_mut())?;
    syncs.then(|| file.as_file().sync_all()).transpose()?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ if syncs => File::open(directory)?.sync_all(),
        _ => Ok(()),
    }
}

pub struct Log {
    file: File,
    path: PathBuf,
    is_synced: bool,
}

impl Log {
    pub fn add(&mut self, events: impl IntoIterator<Item = Event>) {
        let line = |event| serde_json::to_string(&event).expect("it has no map") + "\n";
        self.is_synced = false;
        if self.file.write_all(events.into_iter().map(line).collect::<String>().as_bytes()).is_err() {
            self.give_up();
        }
    }

    pub fn give_up(&self) {
        let _ = fs::rename(&self.path, self.path.with_extension(BROKEN));
    }

    /// Shows that the host is alive, by the clock that stamps the files.
    pub fn beat(&mut self) {
        let _ = self.file.metadata().and_then(|it| self.file.set_len(it.len()));
        if !std::mem::replace(&mut self.is_synced, true) {
            let _ = self.file.sync_all();
        }
    }
}
