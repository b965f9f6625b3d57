//! What a process has mapped, and where.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

pub struct Mapped {
    pub addresses: Range<u64>,
    pub is_shared: bool,
    pub is_writable: bool,
    pub is_executable: bool,
    /// Where it starts in its file.
    pub offset: u64,
    /// Empty for anonymous memory. It ends in " (deleted)" if the file has lost that name.
    pub path: PathBuf,
}

fn parse(line: &[u8]) -> Option<Mapped> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let (addresses, permissions, offset) = (text()?.split_once('-')?, text()?, text()?);
    let number = |digits| u64::from_str_radix(digits, 16).ok();
    Some(Mapped {
        addresses: number(addresses.0)?..number(addresses.1)?,
        is_shared: permissions.ends_with('s'),
        is_writable: permissions.contains('w'),
        is_executable: permissions.contains('x'),
        offset: number(offset)?,
        path: OsStr::from_bytes(fields.nth(2).unwrap_or_default().trim_ascii_start()).into(),
    })
}

pub struct Maps(pub Vec<Mapped>);

impl Maps {
    /// They are empty if the kernel does not tell.
    pub fn read() -> Maps {
        // Those of `self` are gone once the first thread has ended.
        Maps::of("thread-self")
    }

    pub fn of(process: impl std::fmt::Display) -> Maps {
        let text = std::fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
        Maps(text.split(|&byte| byte == b'\n').filter_map(parse).collect())
    }

    pub fn find(&self, address: u64) -> Option<&Mapped> {
        self.0.iter().find(|mapped| mapped.addresses.contains(&address))
    }
}
