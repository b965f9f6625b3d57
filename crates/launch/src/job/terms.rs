//! The terms on which a job takes checkpoints.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Seek, SeekFrom};
use std::os::fd::AsFd;

use rankwire_settings::Settings;
use rankwire_store::Store;
use rankwire_sys::process::Signal;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::options::Options;
use crate::options::checkpoint::{Choice, Sequel, Wishes};
use crate::quoted;

/// What every agent knows of the job's checkpoints.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    directory: OsString,
    pub criu: OsString,
    pub every: Option<usize>,
    pub signal: Option<i32>,
    pub resumes: Option<u64>,
    /// The path of mpiexec's standard input and the place in it, if that is a file. An image can hold that.
    input: Option<(OsString, u64)>,
    pub input_is_terminal: bool,
    pub changed_files: Option<Choice>,
    pub sequel: Option<Sequel>,
}

impl Terms {
    pub fn of(options: &Options, settings: &Settings) -> Result<Option<Terms>, Error> {
        let Wishes { ref directory, every, signal, wave, changed_files, sequel } = options.checkpoints;
        let refuse = |reason: &str| Err(Error::Usage(reason.into()));
        match directory {
            None if options.checkpoints == Wishes::default() => Ok(None),
            None => refuse("-checkpoint-every and -checkpoint-signal need -checkpoint-dir"),
            _ if options.wishes != Default::default() => {
                refuse("a job with checkpoints cannot have -profile, -trace or -report")
            }
            _ if options.survives_deaths => {
                refuse("a job with checkpoints cannot have -disable-auto-cleanup")
            }
            _ if options.readers != Default::default() => {
                refuse("in a job with checkpoints, only rank 0 can have the standard input")
            }
            Some(directory) => {
                let directory = Store::at(directory.as_ref())?.directory().into();
                // Other hosts' agents have other working directories.
                let criu = match settings.criu.as_encoded_bytes().contains(&b'/') {
                    true => std::path::absolute(&settings.criu)?.into(),
                    false => settings.criu.clone(),
                };
                Ok(Some(Terms {
                    directory,
                    criu,
                    every,
                    signal,
                    resumes: wave,
                    input: find_input().filter(|_| wave.is_none()),
                    input_is_terminal: io::stdin().is_terminal(),
                    changed_files,
                    sequel,
                }))
            }
        }
    }

    pub fn store(&self) -> Store {
        Store::at(self.directory.as_ref()).expect("the path is absolute")
    }

    pub fn signal(&self) -> Option<Signal> {
        self.signal.and_then(Signal::from_named_raw)
    }

    pub fn has_input_file(&self) -> bool {
        self.input.is_some()
    }

    /// For rank 0, on its host and in its namespace.
    pub fn open_input(&self) -> Result<Option<File>, Error> {
        let open = |(path, place): &(OsString, u64)| {
            let file = File::open(path).and_then(|mut file| file.seek(SeekFrom::Start(*place)).map(|_| file));
            file.map_err(|cause| Error::File { file: path.into(), cause })
        };
        self.input.as_ref().map(open).transpose()
    }

    /// For a new job. It must not take the place of another's waves.
    pub fn claim(&self) -> Result<File, Error> {
        let store = self.store();
        let (claim, place) = (store.claim()?, quoted(store.directory()));
        match store.waves()?.last() {
            None => Ok(claim),
            Some(wave) => Err(Error::Usage(format!(
                "{place} has wave {wave} of an earlier job; resume it with `rankwire restart {place}`, or remove it"
            ))),
        }
    }
}

fn find_input() -> Option<(OsString, u64)> {
    let path =
        std::fs::read_link("/proc/self/fd/0").ok().filter(|path| path.is_absolute() && path.is_file())?;
    Some((path.into(), File::from(io::stdin().as_fd().try_clone_to_owned().ok()?).stream_position().ok()?))
}
