//! A wave's files, and their checksums.

use std::fs::{File, Permissions};
use std::io::{self, BufRead, BufReader, Read};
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

/// The length and the CRC-32 of all that there is to read.
pub fn checksum(source: impl Read) -> io::Result<(u64, u32)> {
    let mut reader = BufReader::with_capacity(256 << 10, source);
    let (mut hasher, mut len) = (crc32fast::Hasher::new(), 0);
    while let piece @ [_, ..] = reader.fill_buf()? {
        let count = piece.len();
        hasher.update(piece);
        reader.consume(count);
        len += count as u64;
    }
    Ok((len, hasher.finalize()))
}

/// The CRC-32 of a stream, once these bytes have been added to it.
pub fn extend_checksum(crc32: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc32);
    hasher.update(bytes);
    hasher.finalize()
}

impl Entry {
    pub fn of(path: &Path, name: &str) -> io::Result<Entry> {
        checksum(File::open(path)?).map(|(len, crc32)| Entry { name: name.into(), len, crc32 })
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
