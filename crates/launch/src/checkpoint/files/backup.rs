//! What the journal has of the bytes of a file that the job is able to overwrite or lose.
//!
//! | Entry | What it is |
//! |---|---|
//! | `KEY.copy` | A copy, or a symbolic link to `INODE.link` |
//! | `INODE.link` | A hard link, which is enough for a file that is only moved, linked or removed |
//! | `INODE.copy` | A copy of that, from before the job first opened it to overwrite it, under any name |
//! | `KEY.sum`, `INODE.sum` | In place of a copy that is too long: a checksum, by which a restart sees any change |

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use rankwire_sys::file_system;

use super::journal::{Journal, Key};
use super::scribe::publish;
use super::state::{Sum, checksum, is_same_file, length};

/// A longer file is copied only if it is certain to be lost. If the job overwrites part of it, a restart has to ask.
const LONGEST_COPY: u64 = 256 << 20;

const COPY: &str = "copy";
const LINK: &str = "link";
const SUM: &str = "sum";

/// That of one path in one epoch.
pub struct Backup<'a> {
    journal: &'a Journal,
    epoch: u64,
    copy: PathBuf,
}

impl<'a> Backup<'a> {
    pub fn of(journal: &'a Journal, epoch: u64, key: Key) -> Backup<'a> {
        Backup { journal, epoch, copy: journal.entry(epoch, key, COPY) }
    }

    /// Returns whether there is a link or a copy now.
    pub fn make_link(&self, path: &Path) -> bool {
        let link = || {
            let found =
                Some(path.symlink_metadata()?).filter(Metadata::is_file).ok_or(ErrorKind::NotFound)?;
            let link = self.journal.entry(self.epoch, found.ino(), LINK);
            // Another name or another host may have come first.
            fs::hard_link(path, &link)
                .or_else(|cause| is_link_to(&link, &found).then_some(()).ok_or(cause))?;
            symlink(link.file_name().unwrap_or_default(), &self.copy)
        };
        self.copy.exists() || link().is_ok()
    }

    /// Of the first `len` bytes. Returns whether there is a copy, and not just a checksum.
    pub fn make_copy(&self, path: &Path, len: u64, is_lost: bool) -> io::Result<bool> {
        let fits = |len| len <= LONGEST_COPY || is_lost && self.journal.can_spare(len);
        if self.copy.exists() || length(path).is_some_and(fits) && copy(path, &self.copy).is_ok() {
            return Ok(true);
        }
        let sum = self.copy.with_extension(SUM);
        if !sum.exists() && length(path).is_some() {
            let found = serde_json::to_vec(&checksum(path, 0, len)?)?;
            publish(&sum, true, |file| file.write_all(&found))?;
        }
        Ok(false)
    }

    /// The file itself, wherever the job has put it.
    pub fn link(&self) -> Option<PathBuf> {
        Some(self.copy.with_file_name(self.copy.read_link().ok()?))
    }

    pub fn copy(&self) -> Option<PathBuf> {
        let link = self.link();
        let copy = link.as_ref().map_or(&self.copy, |link| link).with_extension(COPY);
        Some(copy).filter(|copy| copy.exists()).or(link)
    }

    /// If there is one, the file may have changed before any copy was made.
    pub fn sum(&self) -> io::Result<Option<Sum>> {
        let mut places = [self.copy.clone()].into_iter().chain(self.link()).map(|it| it.with_extension(SUM));
        places.find(|it| it.exists()).map(|it| Ok(serde_json::from_slice(&fs::read(it)?)?)).transpose()
    }
}

impl Journal {
    /// Whether a copy of that length leaves the job most of the room that there is.
    fn can_spare(&self, len: u64) -> bool {
        file_system::free_bytes(&self.store).is_ok_and(|free| len <= free / 10)
    }

    /// The epochs that have a link to it.
    fn holders(&self, file: &Metadata) -> Vec<u64> {
        let mut epochs = if file.is_file() && file.nlink() > 1 { self.epochs() } else { Vec::new() };
        epochs.retain(|&epoch| is_link_to(&self.entry(epoch, file.ino(), LINK), file));
        epochs
    }

    pub fn count_names(&self, file: &Metadata) -> u64 {
        file.nlink().saturating_sub(self.holders(file).len() as u64)
    }

    /// The job is about to be able to overwrite that file, and with it any of our links to it.
    pub fn back_up_links_to(&self, path: &Path) -> io::Result<()> {
        let Ok(file) = path.symlink_metadata() else { return Ok(()) };
        for epoch in self.holders(&file) {
            let backup = Backup::of(self, epoch, file.ino());
            if !backup.copy.with_extension(SUM).exists() {
                // mpiexec may be discarding that epoch.
                let is_discarded = || !self.entry(epoch, file.ino(), LINK).exists();
                backup
                    .make_copy(path, file.len(), true)
                    .or_else(|it| is_discarded().then_some(false).ok_or(it))?;
            }
        }
        Ok(())
    }
}

fn is_link_to(link: &Path, file: &Metadata) -> bool {
    link.symlink_metadata().is_ok_and(|found| is_same_file(&found, file))
}

fn copy(original: &Path, copy: &Path) -> io::Result<()> {
    publish(copy, true, |file| io::copy(&mut File::open(original)?, file).map(drop))
}
