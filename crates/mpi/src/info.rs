//! Info objects: hints as keys and values, kept in the order in which they were first set.

use std::ffi::{OsStr, OsString};

#[derive(Clone, Debug, Default)]
pub struct Info(Vec<(OsString, OsString)>);

impl Info {
    pub fn get(&self, key: impl AsRef<OsStr>) -> Option<&OsStr> {
        self.iter().find_map(|(name, value)| (name == key.as_ref()).then_some(value))
    }

    pub fn set(&mut self, key: impl AsRef<OsStr>, value: impl AsRef<OsStr>) {
        let (key, value) = (key.as_ref(), value.as_ref().to_owned());
        match self.0.iter_mut().find(|(name, _)| name == key) {
            Some(entry) => entry.1 = value,
            None => self.0.push((key.to_owned(), value)),
        }
    }

    /// Returns whether the key was there.
    pub fn remove(&mut self, key: &OsStr) -> bool {
        self.0.extract_if(.., |(name, _)| name == key).count() > 0
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&OsStr, &OsStr)> {
        self.0.iter().map(|(key, value)| (key.as_os_str(), value.as_os_str()))
    }

    /// The alignment that memory from MPI must have: at least a cache line's.
    pub fn alignment(&self) -> usize {
        let asked = self.get("mpi_minimum_memory_alignment").and_then(|value| value.to_str()?.parse().ok());
        asked.filter(|bytes: &usize| bytes.is_power_of_two()).unwrap_or(0).max(64)
    }

    /// Takes the other's values for the keys that are here already: the hints that an object knows.
    pub fn update_known(&mut self, other: &Info) {
        for (key, value) in &mut self.0 {
            if let Some(given) = other.get(&key) {
                given.clone_into(value);
            }
        }
    }
}

impl<K: AsRef<OsStr>, V: AsRef<OsStr>> FromIterator<(K, V)> for Info {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Info {
        let mut info = Info::default();
        entries.into_iter().for_each(|(key, value)| info.set(key, value));
        info
    }
}
