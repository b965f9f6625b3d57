//! Cuts a config file into lines of words, quoted as in the shell.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use crate::error::Error;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Passes the words of each line to `take`, and adds the file and the line to what it complains of.
pub fn read(file: &Path, mut take: impl FnMut(&[OsString]) -> Result<(), String>) -> Result<(), Error> {
    let text = fs::read(file).map_err(|cause| Error::File { file: file.into(), cause })?;
    for (line, text) in lines(&text) {
        let taken = words(&text).and_then(|words| take(&words));
        taken.map_err(|problem| Error::Line { file: file.into(), line, problem })?;
    }
    Ok(())
}

/// The lines that are not comments, each with its number. A final backslash joins the next one on.
fn lines(text: &[u8]) -> Vec<(usize, Vec<u8>)> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let lines = text.split(|&byte| byte == b'\n');
    let lines = lines.flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'));
    let mut joined: Vec<(usize, Vec<u8>)> = Vec::new();
    let mut continued = false;
    for (number, line) in (1..).zip(lines).filter(|(_, line)| !line.trim_ascii_start().starts_with(b"#")) {
        let line = line.trim_ascii_end();
        let continues = line.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
        let line = &line[..line.len() - usize::from(continues)];
        match joined.last_mut() {
            Some((_, text)) if continued => text.extend(line),
            _ => joined.push((number, line.to_vec())),
        }
        continued = continues;
    }
    joined
}

fn words(line: &[u8]) -> Result<Vec<OsString>, String> {
    if line.contains(&0) {
        return Err("there is a NUL byte; if the file is in UTF-16, save it as UTF-8".into());
    }
    let words = shlex::bytes::split(line).ok_or("a quote is not closed")?;
    Ok(words.into_iter().map(OsString::from_vec).collect())
}
