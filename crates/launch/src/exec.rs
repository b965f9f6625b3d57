//! Puts a command in the form that `exec` takes, or runs it for its output.

use std::ffi::{CString, OsStr};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Runs a scheduler's tool. If it fails, the error has its last words.
pub fn output_of(program: &str, arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    let output = output.map_err(|cause| format!("cannot run {program}: {cause}"))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into());
    }
    let complaints = String::from_utf8_lossy(&output.stderr);
    Err(complaints
        .trim()
        .lines()
        .last()
        .map_or_else(|| format!("{program}: {}", output.status), String::from))
}

/// Looks as a shell in `directory` would, and then in `directory` itself, since `mpiexec a.out` is
/// an old habit.
pub fn find_program(
    name: &Path,
    directory: &Path,
    search: impl Iterator<Item = PathBuf>,
) -> io::Result<PathBuf> {
    let local = directory.join(name);
    if name.as_os_str().as_bytes().contains(&b'/') {
        return check(&local).map(|()| local);
    }
    match search.map(|entry| directory.join(entry).join(name)).find(|path| check(path).is_ok()) {
        Some(path) => Ok(path),
        None if local.is_file() => check(&local).map(|()| local),
        None => Err(io::Error::new(io::ErrorKind::NotFound, "not found in PATH or the working directory")),
    }
}

fn check(path: &Path) -> io::Result<()> {
    let metadata = path.metadata()?;
    if metadata.is_dir() {
        Err(io::ErrorKind::IsADirectory.into())
    } else if metadata.permissions().mode() & 0o111 == 0 {
        Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is not executable"))
    } else {
        Ok(())
    }
}

/// `NAME=value`.
pub fn entry(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> io::Result<CString> {
    c_string([name.as_ref(), value.as_ref()].join(OsStr::new("=")))
}

pub fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
}
