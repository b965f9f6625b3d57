//! The files that ranks have open for writing. A restart cuts off what they have appended since, and will again.

use std::ffi::OsString;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rankwire_store::{self as store, failed_to};

/// Syncs those of these stopped processes, and lists them with their lengths.
pub fn sync(family: &[i32]) -> store::Result<Vec<(OsString, u64)>> {
    let links =
        family.iter().flat_map(|process| fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten());
    let written = |link: io::Result<fs::DirEntry>| {
        let link = link.ok()?.path();
        let (file, is_writable) = (link.metadata().ok()?, link.symlink_metadata().ok()?.mode() & 0o200 != 0);
        link.read_link().ok().filter(|_| is_writable && file.is_file() && file.nlink() > 0)
    };
    let mut paths: Vec<PathBuf> = links.filter_map(written).collect();
    paths.sort();
    paths.dedup();
    let measure = |path: PathBuf| {
        // Only opening it makes a network file system tell the length that other hosts have given it.
        let sync = |file: File| match file.metadata()?.len() {
            0 => Ok(0),
            len => file.sync_all().map(|()| len),
        };
        let len = File::open(&path).and_then(sync).map_err(failed_to("sync", &path))?;
        Ok((path.into(), len))
    };
    paths.into_iter().map(measure).collect()
}

/// The end of a file, and a copy of it for the case that the restart fails.
pub struct Tail {
    path: PathBuf,
    start: u64,
    copy: PathBuf,
}

impl Tail {
    /// `None` if the file has not grown, or if another rank has put that tail in `shelter` already.
    pub fn copy(path: &Path, start: u64, shelter: &Path) -> store::Result<Option<Tail>> {
        let copy = || {
            let mut file = File::open(path)?;
            let (now, mut hasher) = (file.metadata()?, DefaultHasher::new());
            if now.len() < start {
                return Err(io::Error::other(format!("it had {start} bytes, and now has {}", now.len())));
            }
            // Hosts may share the file, or each have one of that name.
            (path, now.ino(), now.len(), now.mtime(), now.mtime_nsec()).hash(&mut hasher);
            let copy = shelter.join(format!("tail-{:016x}", hasher.finish()));
            match (now.len() > start).then(|| File::create_new(&copy)).transpose() {
                Ok(Some(mut into)) => {
                    file.seek(SeekFrom::Start(start)).and_then(|_| io::copy(&mut file, &mut into))?
                }
                Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => return Err(cause),
                _ => return Ok(None),
            };
            Ok(Some(Tail { path: path.into(), start, copy }))
        };
        copy().map_err(failed_to("go on writing", path))
    }

    fn open(&self) -> io::Result<File> {
        File::options().write(true).open(&self.path)
    }

    pub fn cut(&self) -> store::Result<()> {
        self.open().and_then(|file| file.set_len(self.start)).map_err(failed_to("truncate", &self.path))
    }

    pub fn put_back(&self) -> store::Result<()> {
        let append = |mut file: File| {
            file.seek(SeekFrom::Start(self.start))?;
            io::copy(&mut File::open(&self.copy)?, &mut file).and_then(|_| file.sync_all())
        };
        self.open().and_then(append).map_err(failed_to("mend", &self.path))
    }
}
