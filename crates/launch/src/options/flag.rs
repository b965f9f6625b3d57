//! Takes an option's name and values from the command line.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::slice;

use crate::hosts::{self, Entry};

/// One option, with the means to take its values.
pub struct Flag<'a, 'rest> {
    /// With its dashes, for messages.
    pub typed: &'a OsStr,
    pub name: &'a [u8],
    /// The value in `--name=value` or `-n4`, until it is taken.
    pub attached: Option<&'a OsStr>,
    rest: &'rest mut slice::Iter<'a, OsString>,
}

impl<'a, 'rest> Flag<'a, 'rest> {
    pub fn new(word: &'a OsStr, rest: &'rest mut slice::Iter<'a, OsString>) -> Self {
        let (typed, attached) = match word.as_bytes() {
            [b'-', b'n', count @ ..] if count.first().is_some_and(u8::is_ascii_digit) => {
                (OsStr::new("-n"), Some(OsStr::from_bytes(count)))
            }
            _ => split_assignment(word),
        };
        let name = typed.as_bytes().strip_prefix(b"--").unwrap_or(&typed.as_bytes()[1..]);
        Self { typed, name, attached, rest }
    }

    pub fn value(&mut self) -> Result<&'a OsStr, String> {
        let value = self.attached.take().or_else(|| self.rest.next().map(OsString::as_os_str));
        value.ok_or_else(|| format!("{} needs a value", self.typed.display()))
    }

    /// For an option that another launcher has without a value.
    pub fn value_unless_option(&mut self) -> Option<&'a OsStr> {
        let is_option = |word: &OsString| word.as_bytes().starts_with(b"-");
        (self.attached.is_some() || !self.rest.as_slice().first().is_some_and(is_option))
            .then(|| self.value().ok())?
    }

    pub fn parsed<T>(&mut self, wanted: &str, parse: impl FnOnce(&str) -> Option<T>) -> Result<T, String> {
        let value = self.value()?;
        value
            .to_str()
            .and_then(parse)
            .ok_or_else(|| format!("{} needs {wanted}, not {value:?}", self.typed.display()))
    }

    /// `NAME` or `NAME=VALUE`.
    pub fn variable(&mut self) -> Result<(&'a OsStr, Option<&'a OsStr>), String> {
        match split_assignment(self.value()?) {
            (name, _) if name.is_empty() => Err(format!("{} needs a variable's name", self.typed.display())),
            variable => Ok(variable),
        }
    }

    /// `NAME VALUE` or `NAME=VALUE`.
    pub fn assignment(&mut self) -> Result<(OsString, OsString), String> {
        let (name, value) = self.variable()?;
        Ok((name.into(), value.map_or_else(|| self.value(), Ok)?.into()))
    }

    /// `NAME,NAME,...`
    pub fn names(&mut self) -> Result<Vec<OsString>, String> {
        let names = self.value()?.as_bytes().split(|&byte| byte == b',');
        Ok(names.map(|name| OsStr::from_bytes(name.trim_ascii()).into()).collect())
    }

    /// `HOST,HOST:COUNT,...`
    pub fn hosts(&mut self) -> Result<Vec<Entry>, String> {
        let list = hosts::parse_list(&self.value()?.to_string_lossy());
        list.map_err(|problem| format!("{}: {problem}", self.typed.display()))
    }
}

fn split_assignment(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or(word), parts.next())
}
