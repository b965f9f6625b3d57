//! Saving a job as images of its processes, and resuming it.
//!
//! mpiexec's agent has a `conductor`, which takes the job through a wave one [`Step`] at a time. On each
//! host a `crew` carries the steps out, with the ranks' keepers and `criu`. Both are threads that simply
//! wait, while the agent passes their words along the tree and goes on watching the job.

pub mod conductor;
pub mod crew;
mod criu;
pub mod files;
mod image;
pub mod input;
mod member;
pub mod request;
pub mod restart;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::{Arc, mpsc};

use mio::unix::pipe;
use rankwire_settings::Settings;
use rankwire_store::{Contents, Entry, Manifest, Store};
use rankwire_sys::process::{Signal, signal_name};
use serde::{Deserialize, Serialize};

use self::files::Choice;
use self::image::Image;
use self::input::Sequel;
use crate::error::Error;
use crate::hosts::layout::Share;
use crate::options::Options;

const SIGNALS: [Signal; 7] =
    [Signal::HUP, Signal::INT, Signal::USR1, Signal::USR2, Signal::ALARM, Signal::TERM, Signal::XCPU];
pub const SIGNAL_NAMES: &str = "HUP, INT, USR1, USR2, ALRM, TERM or XCPU";

/// By its number or name.
pub fn signal_named(text: &str) -> Option<i32> {
    let name = text.trim().to_ascii_uppercase();
    let has_name = |number| signal_name(number).is_some_and(|known| known == name || known[3..] == name);
    SIGNALS.map(Signal::as_raw).into_iter().find(|&number| has_name(number) || name == number.to_string())
}

/// What the user has asked for.
#[derive(Debug, Default, PartialEq)]
pub struct Wishes {
    pub directory: Option<OsString>,
    /// In seconds, with 0 for never.
    pub every: Option<usize>,
    pub signal: Option<i32>,
    /// The one to resume from.
    pub wave: Option<u64>,
    pub changed_files: Option<Choice>,
    pub sequel: Option<Sequel>,
}

/// What every agent knows of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    directory: OsString,
    criu: OsString,
    every: Option<usize>,
    signal: Option<i32>,
    pub resumes: Option<u64>,
    /// The path of mpiexec's standard input and the place in it, if that is a file. An image can hold that.
    input: Option<(OsString, u64)>,
    input_is_terminal: bool,
    changed_files: Option<Choice>,
    sequel: Option<Sequel>,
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

    fn store(&self) -> Store {
        Store::at(self.directory.as_ref()).expect("the path is absolute")
    }

    pub fn signal(&self) -> Option<Signal> {
        self.signal.and_then(Signal::from_named_raw)
    }

    pub fn has_input_file(&self) -> bool {
        self.input.is_some()
    }

    /// For rank 0, on its host and in its namespace.
    fn open_input(&self) -> Result<Option<File>, Error> {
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

/// As one would type it.
fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), String::from)
}

/// The job, in a manifest.
#[derive(Clone, Serialize, Deserialize)]
struct Saved {
    /// Each section's.
    programs: Vec<String>,
    shares: Vec<Share>,
    /// mpiexec's host.
    home: String,
    terminal: Option<[u16; 2]>,
    every: Option<usize>,
    signal: Option<i32>,
    /// That of the journal which begins with this wave.
    epoch: u64,
    /// By rank.
    images: Vec<Image>,
}

impl Saved {
    fn of(store: &Store, manifest: &Manifest) -> rankwire_store::Result<Saved> {
        let Contents::Images { job, .. } = &manifest.contents else {
            return Err(store.damaged(manifest.wave, "it has no images"));
        };
        let saved = Saved::deserialize(job).map_err(|cause| store.damaged(manifest.wave, cause))?;
        let mut ranks: Vec<_> = saved.shares.iter().flat_map(Share::ranks).map(|(rank, _)| rank).collect();
        ranks.sort_unstable();
        let is_complete = ranks.into_iter().eq(0..saved.images.len());
        is_complete.then_some(saved).ok_or_else(|| store.damaged(manifest.wave, "its ranks do not add up"))
    }
}

/// What to add when a wave cannot be used.
fn offer(store: &Store, wave: u64) -> String {
    let offer = |earlier| {
        format!(
            "; `rankwire restart {} -wave {earlier}` resumes from the one before",
            quoted(store.directory())
        )
    };
    store.wave_before(wave).map(offer).unwrap_or_default()
}

/// All hosts finish one before any begins the next.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// The first five are the keepers' cues.
    Ready(u64),
    Release,
    Drain,
    Halt,
    Close,
    /// Once all are stopped, the files that they write keep their lengths.
    Freeze,
    /// Notes those files for that epoch of the journal, which begins with `Turn`.
    Note(u64),
    Dump(u64),
    Turn,
    Thaw,
    /// Sums and syncs the images, which need not hold up the ranks.
    Seal(u64),
    /// A restart is these five, and then `Note`, `Turn`, `Thaw` and `Settle`. The first three change no file.
    Verify,
    Examine,
    FindInput,
    Rewind(u64),
    Restore,
    Settle,
    /// These undo a restart that has failed: the ranks, what they have written, and `Rewind`.
    Kill,
    Retract,
    Mend,
}

/// What a step has yielded for one rank.
pub type Outcome = Result<Yield, String>;

#[derive(Default, Serialize, Deserialize)]
pub struct Yield {
    /// About how large its image is going to be.
    bytes: u64,
    sealed: Option<(Image, Vec<Entry>)>,
}

/// From the two threads to their agent.
pub enum Word {
    Outcomes(Step, Vec<Outcome>),
    Order(Step),
    Say(String),
    /// These two end the job.
    Stop(String),
    Fail(String),
}

/// It wakes the agent too.
#[derive(Clone)]
pub struct Outbox(mpsc::Sender<Word>, Arc<pipe::Sender>);

impl Outbox {
    pub fn new() -> io::Result<(Outbox, mpsc::Receiver<Word>, pipe::Receiver)> {
        let ((words, inbox), (bell, ring)) = (mpsc::channel(), pipe::new()?);
        Ok((Outbox(words, Arc::new(bell)), inbox, ring))
    }

    /// If nobody listens, the job is ending.
    fn send(&self, word: Word) {
        let _ = self.0.send(word);
        let _ = (&*self.1).write(&[0]);
    }
}
