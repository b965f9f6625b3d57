//! The hosts that a job may use, as the user or the scheduler lists them.

pub mod allocation;
pub mod file;
pub mod layout;
mod list;

use std::path::PathBuf;

use rankwire_settings::Settings;
use serde::{Deserialize, Serialize};

use crate::error::Error;
pub use list::{check_name, parse as parse_list};

const LOOPBACK_NAMES: [&str; 4] = ["localhost", "localhost.localdomain", "127.0.0.1", "::1"];

/// One mention of a host. A list may mention it again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// As ssh takes it, perhaps with a user.
    pub name: String,
    pub slots: usize,
}

/// Where an option says that the hosts are.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    List(Vec<Entry>),
    File(PathBuf),
}

impl Source {
    /// The list is never empty.
    pub fn read(&self) -> Result<Vec<Entry>, Error> {
        match self {
            Source::List(entries) => Ok(entries.clone()),
            Source::File(path) => file::read(path),
        }
    }
}

/// The hosts that the environment names, if it does.
pub fn from_environment(settings: &Settings) -> Result<Option<Vec<Entry>>, Error> {
    match &settings.hostfile {
        Some(path) => file::read(path.as_ref()).map(Some),
        None => allocation::hosts(),
    }
}

/// The names of this machine. No name is resolved, so any other alias counts as another host.
pub struct Here {
    pub name: String,
    name_in_scheduler: Option<String>,
}

impl Here {
    pub fn new() -> Self {
        Self { name: rankwire_sys::host::name(), name_in_scheduler: allocation::own_name() }
    }

    /// Gives every mention of this machine the same name.
    pub fn normalize(&self, entries: &mut [Entry]) {
        entries
            .iter_mut()
            .filter(|entry| self.is(&entry.name))
            .for_each(|entry| entry.name.clone_from(&self.name));
    }

    /// What the list calls this machine, if other hosts could do the same.
    pub fn public_name(&self, entries: &[Entry]) -> Option<String> {
        let is_public =
            |name: &&String| self.is(name) && !LOOPBACK_NAMES.iter().any(|it| name.eq_ignore_ascii_case(it));
        entries.iter().map(|entry| &entry.name).find(is_public).cloned()
    }

    pub fn is(&self, host: &str) -> bool {
        let short_name = self.name.split('.').next();
        let names = LOOPBACK_NAMES.into_iter().chain([self.name.as_str()]);
        names
            .chain(short_name)
            .chain(self.name_in_scheduler.as_deref())
            .any(|name| host.eq_ignore_ascii_case(name))
    }
}
