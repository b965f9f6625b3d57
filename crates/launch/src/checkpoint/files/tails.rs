//! Waves that have no journal. Their launcher cuts back each file that was open for writing, and keeps nothing.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use rankwire_store::{self as store, Store};
use serde::Deserialize;

use super::{Journal, failed_to};

#[derive(Deserialize)]
struct Job {
    images: Vec<Image>,
}

#[derive(Deserialize)]
struct Image {
    /// The files that it has open for writing, with their lengths.
    written: Vec<(OsString, u64)>,
}

/// Copies what that launcher is going to cut off, as far as this host sees it. Returns where to, if there is any.
pub fn keep(store: &Store, job: &serde_json::Value) -> io::Result<Option<PathBuf>> {
    let images = Job::deserialize(job).map_or(Vec::new(), |job| job.images);
    let mut files: BTreeMap<_, _> = images.into_iter().flat_map(|image| image.written).collect();
    files.retain(|path, len| Path::new(path).metadata().is_ok_and(|found| found.len() > *len));
    if files.is_empty() {
        return Ok(None);
    }
    let shelters = Journal::of(store).shelters();
    store::make_directory(&shelters).map_err(io::Error::other)?;
    let shelter = tempfile::Builder::new().prefix("tails-").tempdir_in(&shelters);
    let shelter = shelter.map_err(failed_to("write to", &shelters))?;
    for (path, len) in files {
        let path = Path::new(&path);
        let tail = shelter.path().join(path.strip_prefix("/").unwrap_or(path));
        copy(path, len, &tail).map_err(failed_to("keep the end of", path))?;
    }
    Ok(Some(shelter.keep()))
}

fn copy(path: &Path, start: u64, tail: &Path) -> io::Result<()> {
    let directory = tail.parent().unwrap_or(tail);
    let copy = store::make_directory(directory).and_then(|()| store::create_file(tail));
    let (mut file, mut copy) = (File::open(path)?, copy.map_err(io::Error::other)?);
    file.seek(SeekFrom::Start(start))?;
    io::copy(&mut file, &mut copy).and_then(|_| copy.sync_all())?;
    store::sync(directory).map_err(io::Error::other)
}
