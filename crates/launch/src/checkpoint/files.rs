//! Keeping the job's files in step with its images.
//!
//! A preloaded library tells the `desk` of each host before a rank opens a file for writing, or makes, moves or
//! removes one. From the first wave on, the `recorder` then notes the file's `state` in the `journal`, once in each
//! epoch, which lasts from one wave to the next, with a `backup` if its bytes are at risk. A restart makes a `plan` from
//! the notes since its wave, and the `rewind` carries that out.

mod backup;
mod desk;
mod journal;
pub mod opened;
mod plan;
pub mod preload;
mod recorder;
mod rewind;
mod scribe;
pub mod sources;
mod state;
pub mod tails;
mod writers;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use rankwire_store::Store;
use rankwire_sys::mutex::lock;
use rankwire_sys::process::OpenFile;

pub use self::desk::Desk;
pub use self::journal::Journal;
use self::plan::Plan;
use self::recorder::Recorder;
use self::rewind::Rewind;
use self::scribe::Scribe;
use crate::options::checkpoint::Choice;

/// Whether the kernel makes up what is at that path. Most of those depend on who asks.
fn is_virtual(path: &Path) -> bool {
    ["/proc", "/sys", "/dev"].iter().any(|root| path.starts_with(root)) && !path.starts_with("/dev/shm")
}

/// For `map_err`.
fn failed_to(verb: &'static str, path: &Path) -> impl Fn(io::Error) -> io::Error + use<> {
    let explain = rankwire_store::failed_to(verb, path);
    move |cause| io::Error::other(explain(cause))
}

/// A host's part in it, which its crew, its desk and its agent share.
#[derive(Clone)]
pub struct Files(Arc<Mutex<Inner>>);

struct Inner {
    journal: Journal,
    /// This host's.
    ranks: Vec<usize>,
    recorder: Recorder,
    plan: Plan,
    /// Until the restart has succeeded.
    rewind: Option<Rewind>,
    is_over: bool,
}

impl Files {
    pub fn new(store: &Store, ranks: Vec<usize>, has_other_hosts: bool) -> io::Result<Files> {
        let journal = Journal::of(store);
        let recorder = Recorder::new(Scribe::new(&journal, ranks[0], has_other_hosts)?);
        let inner = Inner { journal, ranks, recorder, plan: Plan::default(), rewind: None, is_over: false };
        Ok(Files(Arc::new(Mutex::new(inner))))
    }

    fn lock(&self) -> MutexGuard<'_, Inner> {
        lock(&self.0)
    }

    fn unless_over(&self) -> io::Result<MutexGuard<'_, Inner>> {
        Some(self.lock()).filter(|inner| !inner.is_over).ok_or_else(|| io::Error::other("the job has ended"))
    }

    /// Notes the files that the stopped ranks have open.
    pub fn prepare(&self, epoch: u64, open: &[OpenFile]) -> io::Result<()> {
        self.unless_over()?.recorder.prepare(epoch, open)
    }

    /// Finds out how to get back to the start of that epoch. It changes nothing.
    pub fn examine(&self, epoch: u64, choice: Option<Choice>) -> io::Result<()> {
        let inner = &mut *self.unless_over()?;
        Plan::make(&inner.journal, epoch, &inner.ranks, choice).map(|plan| inner.plan = plan)
    }

    /// It takes an epoch of its own.
    pub fn rewind(&self, epoch: u64) -> io::Result<()> {
        let inner = &mut *self.unless_over()?;
        for sign in inner.plan.signs.iter().map(|sign| crate::quoted(sign)) {
            crate::say(format_args!(
                "the job ended just after it had removed the empty file {sign}, so that stays removed"
            ));
        }
        let rewind = inner.rewind.insert(Rewind::new(&inner.journal, epoch, inner.ranks[0]));
        inner.recorder.record_apart(epoch, inner.plan.paths(), || rewind.carry_out(&inner.plan))
    }

    /// From here on the restart is not undone.
    pub fn settle(&self) {
        self.lock().rewind = None;
    }

    /// Takes back what the ranks of a failed restart have done, once they are dead.
    pub fn retract(&self) -> io::Result<()> {
        self.lock().retract()
    }

    /// Then undoes the rewind.
    pub fn mend(&self) -> io::Result<()> {
        self.lock().rewind.take().map_or(Ok(()), Rewind::undo)
    }

    /// Notes how the job has left its files. Its processes must be dead.
    pub fn finish(&self) -> io::Result<()> {
        let inner = &mut *self.lock();
        inner.is_over = true;
        let retracted = inner.retract();
        let Some(rewind) = inner.rewind.take() else { return retracted };
        let epoch = rewind.epoch;
        retracted.and(rewind.undo()).map(|()| inner.journal.discard(epoch..))
    }
}

impl Inner {
    fn retract(&mut self) -> io::Result<()> {
        let Some(epoch) = self.recorder.end().filter(|_| self.rewind.is_some()) else { return Ok(()) };
        let plan = Plan::make(&self.journal, epoch, &self.ranks, Some(Choice::Rewind))?;
        Rewind::new(&self.journal, epoch, self.ranks[0]).carry_out(&plan)
    }
}
