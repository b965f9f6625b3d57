//! Reads settings from environment variables.

use std::collections::{BTreeMap, HashMap};
use std::env;
use std::ffi::{OsStr, OsString};
use std::iter;
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::table::{OPPOSITES, Setting, Settings, TABLE};
use crate::value::{Kind, Value};

const PREFIX: &str = "RANKWIRE_";

/// The values that the program has chosen for itself, by the settings' names. The environment is left alone, for
/// other threads may be reading it.
fn overrides() -> MutexGuard<'static, BTreeMap<&'static str, OsString>> {
    static OVERRIDES: Mutex<BTreeMap<&str, OsString>> = Mutex::new(BTreeMap::new());
    OVERRIDES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The variables that choose this process's settings: those of its environment, unless they are overridden.
pub fn own_variables() -> Vec<(OsString, OsString)> {
    let overrides = overrides();
    let in_force = || TABLE.iter().filter(|setting| !overrides.contains_key(setting.name)).flat_map(names);
    let inherited = env::vars_os().filter(|(name, _)| in_force().any(|known| known == name));
    inherited.chain(overrides.iter().map(|(&name, value)| (name.into(), value.clone()))).collect()
}

impl Setting {
    /// Has this process go by `typed` in place of the variable and its aliases. An empty value counts as not set.
    pub fn override_with(&self, typed: OsString) -> Result<(), SettingError> {
        Settings::from_variables([(self.name, &typed)])?;
        overrides().insert(self.name, typed);
        Ok(())
    }
}

/// A variable whose value is malformed or out of range.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{variable}={value:?} is not {wanted}")]
pub struct SettingError {
    /// The name or alias that the user set.
    pub variable: &'static str,
    pub value: OsString,
    pub wanted: Kind,
}

impl Settings {
    /// The settings that [`own_variables`] ask for.
    pub fn from_env() -> Result<Self, SettingError> {
        Self::from_variables(own_variables())
    }

    /// The settings that these variables ask for. An empty value counts as not set.
    pub fn from_variables(
        variables: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>,
    ) -> Result<Self, SettingError> {
        let typed: HashMap<&str, OsString> = variables
            .into_iter()
            .filter_map(|(name, value)| Some((known_name(name.as_ref())?, value.as_ref().to_owned())))
            .collect();
        let mut settings = Self::default();
        for setting in TABLE {
            let given =
                names(setting).find_map(|name| Some((name, typed.get(name).filter(|v| !v.is_empty())?)));
            if let Some((variable, value)) = given {
                let is_opposite = OPPOSITES.contains(&variable);
                let wanted = if is_opposite { Kind::Switch } else { setting.kind };
                let value = match wanted.parse(value) {
                    Some(Value::Switch(is_on)) => Value::Switch(is_on != is_opposite),
                    Some(value) => value,
                    None => return Err(SettingError { variable, value: value.clone(), wanted }),
                };
                (setting.write)(&mut settings, value);
            }
        }
        Ok(settings)
    }
}

/// The [`warnings`] about this process's environment.
pub fn warnings_from_env() -> Vec<String> {
    warnings(env::vars_os().map(|(name, _)| name))
}

/// One line for each of these variables that looks like a setting but is none.
pub fn warnings(variables: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<String> {
    let warn = |name: &OsStr| {
        let start = name.as_encoded_bytes().get(..PREFIX.len())?;
        if !start.eq_ignore_ascii_case(PREFIX.as_bytes()) || known_name(name).is_some() {
            return None;
        }
        let upper = name.to_string_lossy().to_ascii_uppercase();
        let nearest = TABLE.iter().min_by_key(|setting| distance(&upper, setting.name))?;
        Some(format!("{} is not a setting; the nearest is {}", name.display(), nearest.name))
    };
    variables.into_iter().filter_map(|name| warn(name.as_ref())).collect()
}

/// Words left out are forgiven before typing errors, so `EAGER` is nearer to `EAGER_LIMIT` than to `CC`.
fn distance(typed: &str, real: &str) -> (usize, usize) {
    let foreign_letters = |word| real.split('_').map(|other| strsim::osa_distance(word, other)).min();
    let edits = strsim::osa_distance(typed, real);
    (typed.split('_').filter_map(foreign_letters).sum::<usize>().min(edits), edits)
}

fn names(setting: &Setting) -> impl Iterator<Item = &'static str> {
    iter::once(setting.name).chain(setting.aliases.iter().copied())
}

pub fn is_setting(name: &OsStr) -> bool {
    known_name(name).is_some()
}

fn known_name(name: &OsStr) -> Option<&'static str> {
    TABLE.iter().flat_map(names).find(|known| *known == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_set_their_fields() {
        let settings = Settings::from_variables([
            ("MPICH_SHORTLONGTHRESH", "1"),
            ("MPICH_LONGVLONGTHRESH", "2"),
            ("MPICH_SHMLONGVLONGTHRESH", "3"),
            ("MPICH_MAXSHMMSG", "4"),
            ("MPICH_SHMQSIZE", "5k"),
            ("MPI_BUF_THRESH", "6"),
            ("MPI_MEM_THRESH", "7"),
        ]);
        let wanted = Settings {
            short_limit: 1,
            eager_limit: 2,
            shm_eager_limit: Some(3),
            shm_direct_threshold: Some(4),
            shm_queue_size: 5120,
            credits: 6,
            memory_cap: 7,
            ..Settings::default()
        };
        assert_eq!(settings, Ok(wanted));
    }

    #[test]
    fn the_name_beats_an_alias_unless_it_is_empty() {
        let credits = |variables: [(&str, &str); 2]| Settings::from_variables(variables).unwrap().credits;
        assert_eq!(credits([("RANKWIRE_CREDITS", "1"), ("MPI_BUF_THRESH", "2")]), 1);
        assert_eq!(credits([("MPI_BUF_THRESH", "2"), ("RANKWIRE_CREDITS", "1")]), 1);
        assert_eq!(credits([("MPI_BUF_THRESH", "2"), ("RANKWIRE_CREDITS", "")]), 2);
    }

    #[test]
    fn an_error_is_one_line_with_the_variable_as_typed() {
        let error = |name, value| Settings::from_variables([(name, value)]).unwrap_err().to_string();
        assert_eq!(error("MPICH_SHMQSIZE", "1"), r#"MPICH_SHMQSIZE="1" is not a size from 4 KiB to 1 GiB"#);
        assert_eq!(error("RANKWIRE_SHM_DIRECT", "a\nb"), r#"RANKWIRE_SHM_DIRECT="a\nb" is not on or off"#);
    }

    #[test]
    fn a_warning_offers_the_nearest_name() {
        for (typed, meant) in [
            ("RANKWIRE_EAGRE_LIMIT", "RANKWIRE_EAGER_LIMIT"),
            ("RANKWIRE_EAGERLIMIT", "RANKWIRE_EAGER_LIMIT"),
            ("RANKWIRE_EAGER", "RANKWIRE_EAGER_LIMIT"),
            ("RANKWIRE_QUEUE_SIZE", "RANKWIRE_SHM_QUEUE_SIZE"),
            ("rankwire_credits", "RANKWIRE_CREDITS"),
        ] {
            assert_eq!(warnings([typed]), [format!("{typed} is not a setting; the nearest is {meant}")]);
        }
        assert!(warnings(["PATH", "RANKWIRE_CREDITS", "MPICH_UNKNOWN"]).is_empty());
    }
}
