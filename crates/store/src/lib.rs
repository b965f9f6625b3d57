//! Checkpoints on disk. `docs/checkpoint-format.md` has the format, which every later release must read.
//!
//! A wave is written under a name that ends in `.partial`, and renamed once all of it is synced. So
//! whatever has a wave's proper name was whole once, and is damaged if it is not now.

mod entry;
mod manifest;
pub mod program;

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use entry::{Entry, checksum, extend_checksum};
pub use manifest::{Contents, Manifest};

const MANIFEST: &str = "manifest";
const PARTIAL: &str = ".partial";
/// A job that has just been killed holds the lock for a moment longer.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {verb} {}: {cause}", path.display())]
    Io { verb: &'static str, path: PathBuf, cause: io::Error },
    #[error("wave {wave} in {} is damaged: {flaw}", directory.display())]
    Damaged { directory: PathBuf, wave: u64, flaw: String },
    #[error("wave {wave} in {} has format {format}, which needs a later release of Rankwire", directory.display())]
    TooNew { directory: PathBuf, wave: u64, format: u32 },
    #[error("{} has no wave {wave}", directory.display())]
    NoSuchWave { directory: PathBuf, wave: u64 },
    #[error("a running job uses {}", .0.display())]
    InUse(PathBuf),
}

pub type Result<T> = std::result::Result<T, Error>;

/// For `map_err`.
pub fn failed_to(verb: &'static str, path: &Path) -> impl Fn(io::Error) -> Error + use<> {
    let path = path.to_owned();
    move |cause| Error::Io { verb, path: path.clone(), cause }
}

/// It and any missing parents are private.
pub fn make_directory(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(failed_to("create", path))
}

/// It is private, and empty.
pub fn create_file(path: &Path) -> Result<File> {
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true).mode(0o600).open(path).map_err(failed_to("create", path))
}

pub fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).map_err(failed_to("sync", path))
}

/// One job's checkpoints.
#[derive(Clone)]
pub struct Store {
    directory: PathBuf,
}

impl Store {
    /// It touches nothing yet. A later change of the working directory does not move it.
    pub fn at(directory: &Path) -> Result<Store> {
        Ok(Store { directory: std::path::absolute(directory).map_err(failed_to("use", directory))? })
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Makes the directory if need be, and keeps other jobs out for as long as the file is open.
    pub fn claim(&self) -> Result<File> {
        make_directory(&self.directory)?;
        let (lock, start) = (create_file(&self.directory.join("lock"))?, Instant::now());
        // Some parallel file systems have no locks, and checkpoints work without.
        while let Err(TryLockError::WouldBlock) = lock.try_lock() {
            if start.elapsed() > LOCK_PATIENCE {
                return Err(Error::InUse(self.directory.clone()));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(lock)
    }

    fn numbers_ending_in(&self, ending: &str) -> Result<Vec<u64>> {
        let entries = fs::read_dir(&self.directory).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let number = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let number = name.strip_prefix("wave-")?.strip_suffix(ending)?.parse().ok()?;
            (name == format!("wave-{number:06}{ending}")).then_some(number)
        };
        let mut numbers: Vec<u64> =
            entries.map_err(failed_to("read", &self.directory))?.into_iter().filter_map(number).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Those that were completed, the oldest first.
    pub fn waves(&self) -> Result<Vec<u64>> {
        self.numbers_ending_in("")
    }

    /// The one to offer if that one is damaged.
    pub fn wave_before(&self, wave: u64) -> Option<u64> {
        self.waves().ok()?.into_iter().rfind(|&other| other < wave)
    }

    pub fn wave(&self, wave: u64) -> PathBuf {
        self.directory.join(format!("wave-{wave:06}"))
    }

    /// Where a wave is written.
    pub fn partial(&self, wave: u64) -> PathBuf {
        self.directory.join(format!("wave-{wave:06}{PARTIAL}"))
    }

    /// Makes the place for the next wave, and returns its number.
    pub fn begin(&self) -> Result<u64> {
        self.discard_partial()?;
        let wave = self.waves()?.last().map_or(1, |last| last.saturating_add(1));
        make_directory(&self.partial(wave)).map(|()| wave)
    }

    pub fn discard_partial(&self) -> Result<()> {
        let mut paths = self.numbers_ending_in(PARTIAL)?.into_iter().map(|wave| self.partial(wave));
        paths.try_for_each(|path| fs::remove_dir_all(&path).map_err(failed_to("remove", &path)))
    }

    /// Makes a wave count, once its files are sealed. Then only it and the one that it `follows` stay.
    pub fn commit(&self, manifest: &Manifest, follows: Option<u64>) -> Result<()> {
        let (partial, whole) = (self.partial(manifest.wave), self.wave(manifest.wave));
        let path = partial.join(MANIFEST);
        create_file(&path)?.write_all(&manifest.encode()).map_err(failed_to("write", &path))?;
        sync(&path)?;
        sync(&partial)?;
        fs::rename(&partial, &whole).map_err(failed_to("rename", &partial))?;
        sync(&self.directory)?;
        // What cannot be removed now only takes room, and the next wave tries again.
        for old in self.waves()?.into_iter().filter(|&old| old != manifest.wave && Some(old) != follows) {
            let _ = fs::rename(self.wave(old), self.partial(old));
        }
        let _ = self.discard_partial();
        Ok(())
    }

    pub fn damaged(&self, wave: u64, flaw: impl ToString) -> Error {
        Error::Damaged { directory: self.directory.clone(), wave, flaw: flaw.to_string() }
    }

    pub fn manifest(&self, wave: u64) -> Result<Manifest> {
        let directory = self.directory.clone();
        if !self.waves()?.contains(&wave) {
            return Err(Error::NoSuchWave { directory, wave });
        }
        let path = self.wave(wave).join(MANIFEST);
        match fs::read(&path).map(|bytes| Manifest::decode(&bytes)) {
            Ok(Ok(manifest)) if manifest.wave == wave => Ok(manifest),
            Ok(Ok(other)) => {
                Err(self.damaged(wave, format_args!("its manifest is that of wave {}", other.wave)))
            }
            Ok(Err(manifest::Flaw::Format(format))) => Err(Error::TooNew { directory, wave, format }),
            Ok(Err(manifest::Flaw::Garbled)) => Err(self.damaged(wave, "its manifest fails its checksum")),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                Err(self.damaged(wave, "it has no manifest"))
            }
            Err(cause) => Err(failed_to("read", &path)(cause)),
        }
    }

    /// Reads a file of a wave, and returns its path if it is as it was sealed.
    pub fn verify(&self, wave: u64, entry: &Entry) -> Result<PathBuf> {
        let path = self.wave(wave).join(&entry.name);
        entry.flaw_in(&path).map_or(Ok(path), |flaw| Err(self.damaged(wave, flaw)))
    }

    /// Keeps a copy of a program or library beside the waves, unless there is one. The entry holds for any wave.
    pub fn keep(&self, original: &Path, name: &str) -> Result<Entry> {
        let Entry { len, crc32, .. } = Entry::of(original, name).map_err(failed_to("read", original))?;
        let place = format!("kept/{crc32:08x}/{name}");
        let (path, entry) = (self.directory.join(&place), Entry { name: format!("../{place}"), len, crc32 });
        if entry.flaw_in(&path).is_some() {
            let parent = path.parent().unwrap_or(&self.directory);
            make_directory(parent)?;
            // Several hosts may be at it at once.
            let copy = || {
                let mut builder = tempfile::Builder::new();
                let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
                let mut copy = builder.permissions(private).tempfile_in(parent)?;
                io::copy(&mut File::open(original)?, copy.as_file_mut())?;
                copy.as_file().sync_all()?;
                copy.persist(&path).map(drop).map_err(io::Error::from)
            };
            copy().map_err(failed_to("write", &path))?;
            parent.ancestors().take_while(|above| above.starts_with(&self.directory)).try_for_each(sync)?;
        }
        Ok(entry)
    }
}
