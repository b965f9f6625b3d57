//! A spawned job has an mpiexec of its own, which records what the first was asked to, in files of its own.

use std::ffi::OsString;
use std::path::{self, Path};
use std::{env, process};

use rankwire_pmi::SPAWNER_VARIABLE;

use crate::options::profile::Wishes;

/// Holds the first job's wishes.
const VARIABLE: &str = "PMI_RANKWIRE_RECORD";

/// Gives a spawned job its wishes, and returns the variable that passes a job's on to those that it spawns.
pub(super) fn inherit(wishes: &mut Wishes) -> Option<(OsString, OsString)> {
    let inherited = env::var(VARIABLE).ok();
    if env::var_os(SPAWNER_VARIABLE).is_some() {
        let Wishes { profile, trace, report } =
            postcard::from_bytes(&hex::decode(inherited.as_ref()?).ok()?).ok()?;
        *wishes = Wishes { profile, trace: trace.and_then(own_file), report: report.and_then(own_file) };
        return Some((VARIABLE.into(), inherited?.into()));
    }
    // Nothing can be put beside a pipe.
    let shared = |name: &Option<OsString>| {
        let path = path::absolute(name.as_ref()?).ok()?;
        (!path.starts_with("/dev") && !path.starts_with("/proc") || path.starts_with("/dev/shm"))
            .then_some(path)
            .filter(|path| path.is_file() || !path.exists())
            .map(OsString::from)
    };
    let passed =
        Wishes { profile: wishes.profile, trace: shared(&wishes.trace), report: shared(&wishes.report) };
    let value = hex::encode(postcard::to_stdvec(&passed).ok()?);
    (passed != Wishes::default() || inherited.is_some()).then(|| (VARIABLE.into(), value.into()))
}

/// `app.html` becomes `app.spawned-PID.html`.
fn own_file(first: OsString) -> Option<OsString> {
    let first = Path::new(&first);
    let mut extension = OsString::from(format!("spawned-{}", process::id()));
    first.extension().into_iter().for_each(|old| extension.extend([".".as_ref(), old]));
    let own = first.with_extension(extension);
    // The program has not asked for it, so its spawn must not fail.
    match std::fs::File::options().append(true).create(true).open(&own) {
        Ok(_) => Some(own.into()),
        Err(cause) => {
            crate::say(format_args!("warning: a spawned job cannot write {}: {cause}", own.display()));
            None
        }
    }
}
