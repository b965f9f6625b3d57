//! The files that a rank has open in its image.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::path::Path;

use rankwire_sys::process::{self, OpenFile, OpenFlags};
use serde::{Deserialize, Serialize};

use super::state::Stamp;
use super::{failed_to, is_virtual};
use crate::options::checkpoint::Choice;

#[derive(Clone, Serialize, Deserialize)]
pub struct Opened {
    path: OsString,
    flags: u32,
    position: u64,
    stamp: Stamp,
}

/// Others may add to an input at any time.
impl PartialEq for Opened {
    fn eq(&self, other: &Opened) -> bool {
        (&self.path, self.position) == (&other.path, other.position)
            && (self.stamp == other.stamp || !OpenFlags(self.flags).writes())
    }
}

/// Those of that process and its descendants.
pub fn of_family(root: i32) -> Vec<OpenFile> {
    let files = process::family_of(root).into_iter().flat_map(process::open_files);
    files.filter(|file| !is_virtual(&file.path)).collect()
}

/// What a wave counts on must be on the disk, and other hosts must see it.
pub fn sync(files: &[OpenFile]) -> io::Result<()> {
    let sync = |file: File| if file.metadata()?.len() > 0 { file.sync_all() } else { Ok(()) };
    let mut written = files.iter().filter(|file| file.flags.writes()).map(|file| &file.path);
    written.try_for_each(|path| File::open(path).and_then(sync).map_err(failed_to("sync", path)))
}

pub fn describe(files: &[OpenFile]) -> io::Result<Vec<Opened>> {
    let describe = |OpenFile { path, flags, position, .. }: &OpenFile| {
        let stamp = Stamp::of(path).map_err(failed_to("examine", path))?;
        Ok(Opened { path: path.into(), flags: flags.0, position: *position, stamp })
    };
    files.iter().map(describe).collect()
}

/// CRIU refuses a file whose length has changed, so we open those for it. Call it after the rewind.
pub fn stand_ins(files: &[Opened], choice: Option<Choice>) -> io::Result<Vec<(&Path, File)>> {
    let mut stand_ins: Vec<(&Path, File)> = Vec::new();
    for file in files {
        let (path, flags) = (Path::new(&file.path), OpenFlags(file.flags));
        let refuse = |reason: String| Err(failed_to("go on with", path)(io::Error::other(reason)));
        let len = File::open(path).and_then(|it| it.metadata()).map_err(failed_to("go on with", path))?.len();
        let old = file.stamp.len().unwrap_or(len);
        if len < old && choice.is_none() {
            return refuse(format!("it had {old} bytes, and now has {len}; {}", Choice::ADVICE));
        }
        let is_only_a_log = flags.appends() && !flags.reads();
        if len == old || is_only_a_log || stand_ins.iter().any(|(other, _)| *other == path) {
            continue;
        }
        if files.iter().any(|other| other.path == file.path && other.position != file.position) {
            return refuse(format!("the rank has it open twice, so it must have {old} bytes, and not {len}"));
        }
        stand_ins.push((path, flags.open_at(path, file.position).map_err(failed_to("go on with", path))?));
    }
    Ok(stand_ins)
}
