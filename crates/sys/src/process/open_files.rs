//! The named files that another process has open.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

use super::maps::{Mapped, Maps};

/// The flags of `open`.
#[derive(Clone, Copy)]
pub struct OpenFlags(pub u32);

impl OpenFlags {
    fn get(self) -> OFlags {
        OFlags::from_bits_retain(self.0)
    }

    pub fn reads(self) -> bool {
        !self.get().contains(OFlags::WRONLY)
    }

    pub fn writes(self) -> bool {
        self.get().intersects(OFlags::WRONLY | OFlags::RDWR)
    }

    pub fn appends(self) -> bool {
        self.get().contains(OFlags::APPEND)
    }

    /// Opens a file as another process had it open.
    pub fn open_at(self, path: &Path, position: u64) -> io::Result<File> {
        let flags = self.get().difference(OFlags::CREATE | OFlags::TRUNC) | OFlags::CLOEXEC;
        let mut file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        file.seek(SeekFrom::Start(position)).map(|_| file)
    }
}

pub struct OpenFile {
    pub path: PathBuf,
    /// Its entry in `/proc`, unless it is a mapping.
    pub descriptor: Option<PathBuf>,
    pub flags: OpenFlags,
    pub position: u64,
}

/// The regular files with a name that it has a descriptor of, or can write through a mapping.
pub fn open_files(process: i32) -> Vec<OpenFile> {
    let is_named = |path: &Path| path.metadata().is_ok_and(|file| file.is_file() && file.nlink() > 0);
    let of_descriptor = |entry: fs::DirEntry| {
        let link = Some(entry.path()).filter(|link| is_named(link))?;
        let info =
            fs::read_to_string(format!("/proc/{process}/fdinfo/{}", entry.file_name().display())).ok()?;
        let field = |name| info.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let flags = OpenFlags(u32::from_str_radix(field("flags:")?, 8).ok()?);
        let (path, position) = (link.read_link().ok()?, field("pos:")?.parse().ok()?);
        Some(OpenFile { path, descriptor: Some(link), flags, position })
    };
    let of_mapping = |Mapped { path, is_shared, is_writable, .. }| {
        let flags = OpenFlags(OFlags::RDWR.bits());
        (is_shared && is_writable && is_named(&path)).then_some(OpenFile {
            path,
            descriptor: None,
            flags,
            position: 0,
        })
    };
    let descriptors = fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
    let mappings = Maps::of(process).0.into_iter().filter_map(of_mapping);
    descriptors.filter_map(of_descriptor).chain(mappings).collect()
}
