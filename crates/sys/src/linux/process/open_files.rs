//! The named files that another process has open.

use std::collections::HashSet;
use std::fs::{self, File, FileType};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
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

#[derive(Clone, Copy)]
pub struct Descriptor {
    process: i32,
    number: i32,
}

impl Descriptor {
    pub fn leads_to(self, path: &Path) -> bool {
        fs::read_link(format!("/proc/{}/fd/{}", self.process, self.number)).is_ok_and(|target| target == path)
    }

    /// Whether both come from one opening, by `dup` or `fork`.
    pub fn is_copy_of(self, other: Descriptor) -> bool {
        const KCMP_FILE: libc::c_long = 0;
        let [one, two, first, second] =
            [self.process, other.process, self.number, other.number].map(libc::c_long::from);
        // SAFETY: it compares two objects of the kernel, and touches none of our memory.
        unsafe { libc::syscall(libc::SYS_kcmp, one, two, KCMP_FILE, first, second) == 0 }
    }
}

pub struct OpenFile {
    pub path: PathBuf,
    /// Unless it is a mapping.
    pub descriptor: Option<Descriptor>,
    pub flags: OpenFlags,
    pub position: u64,
}

fn is_named(path: &Path, is_wanted: fn(&FileType) -> bool) -> bool {
    path.metadata().is_ok_and(|file| is_wanted(&file.file_type()) && file.nlink() > 0)
}

fn descriptors(process: i32, is_wanted: fn(&FileType) -> bool) -> impl Iterator<Item = OpenFile> {
    let of_descriptor = move |entry: fs::DirEntry| {
        let link = Some(entry.path()).filter(|link| is_named(link, is_wanted))?;
        let info =
            fs::read_to_string(format!("/proc/{process}/fdinfo/{}", entry.file_name().display())).ok()?;
        let field = |name| info.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let flags = OpenFlags(u32::from_str_radix(field("flags:")?, 8).ok()?);
        let (path, position) = (link.read_link().ok()?, field("pos:")?.parse().ok()?);
        let number = entry.file_name().to_str()?.parse().ok()?;
        Some(OpenFile { path, descriptor: Some(Descriptor { process, number }), flags, position })
    };
    fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten().filter_map(of_descriptor)
}

/// The regular files with a name that it has a descriptor of, or can write through a mapping.
pub fn open_files(process: i32) -> Vec<OpenFile> {
    let of_mapping = |Mapped { path, is_shared, is_writable, .. }| {
        let flags = OpenFlags(OFlags::RDWR.bits());
        (is_shared && is_writable && is_named(&path, FileType::is_file)).then_some(OpenFile {
            path,
            descriptor: None,
            flags,
            position: 0,
        })
    };
    let mappings = Maps::of(process).0.into_iter().filter_map(of_mapping);
    descriptors(process, FileType::is_file).chain(mappings).collect()
}

/// The named pipes that it has a descriptor of.
pub fn open_pipes(process: i32) -> Vec<OpenFile> {
    descriptors(process, FileType::is_fifo).filter(|pipe| pipe.path.is_absolute()).collect()
}

/// The regular files with a name that it has mapped, but for its program and libraries.
pub fn mapped_data(process: i32) -> HashSet<PathBuf> {
    let (code, data): (Vec<_>, Vec<_>) = Maps::of(process).0.into_iter().partition(|it| it.is_executable);
    let paths = |mappings: Vec<Mapped>| mappings.into_iter().map(|it| it.path).collect::<HashSet<_>>();
    let mut data = &paths(data) - &paths(code);
    data.retain(|path| path.is_absolute() && is_named(path, FileType::is_file));
    data
}
