//! A wave's files, and their checksums.

use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Result, failed_to};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// From the wave's directory.
    pub name: String,
    pub len: u64,
    pub crc32: u32,
}

impl Entry {
    pub fn of(path: &Path, name: &str) -> io::Result<Entry> {
        let mut reader = BufReader::with_capacity(256 << 10, File::open(path)?);
        let (mut hasher, mut len) = (crc32fast::Hasher::new(), 0);
        while let piece @ [_, ..] = reader.fill_buf()? {
            let count = piece.len();
            hasher.update(piece);
            reader.consume(count);
            len += count as u64;
        }
        Ok(Entry { name: name.into(), len, crc32: hasher.finalize() })
    }

    /// Makes a file of a wave private and durable. It is summed while the device writes.
    pub fn seal(wave: &Path, name: &str) -> Result<Entry> {
        let path = wave.join(name);
        let seal = || {
            let file = File::open(&path)?;
            file.set_permissions(Permissions::from_mode(0o600))?;
            std::thread::scope(|scope| {
                let syncing = std::thread::Builder::new().spawn_scoped(scope, || file.sync_all())?;
                let entry = Entry::of(&path, name);
                syncing.join().expect("syncing does not panic").and(entry)
            })
        };
        seal().map_err(failed_to("sync", &path))
    }

    /// How the file at that path differs.
    pub fn flaw_in(&self, path: &Path) -> Option<String> {
        let name = &self.name;
        match Entry::of(path, name) {
            Ok(found) if found == *self => None,
            Ok(Entry { len, .. }) if len != self.len => {
                Some(format!("{name} has {len} bytes, not {}", self.len))
            }
            Ok(_) => Some(format!("{name} fails its checksum")),
            Err(cause) => Some(format!("{name} cannot be read: {cause}")),
        }
    }
}
