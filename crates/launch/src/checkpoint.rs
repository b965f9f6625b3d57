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

use std::io::{self, Write};
use std::sync::{Arc, mpsc};

use mio::unix::pipe;
use rankwire_store::{Contents, Entry, Manifest, Store};
use serde::{Deserialize, Serialize};

use self::image::Image;
use crate::hosts::layout::Share;
use crate::quoted;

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
