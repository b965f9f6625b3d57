//! `-profile`, `-trace` and `-report`.
//!
//! Each rank writes a logbook in shared memory. A thread of each agent, the `collector`, reads those of its
//! host and passes them up the tree, with times on mpiexec's `clock`. There they become the `results`.

mod advice;
mod arrows;
mod clock;
mod collector;
mod events;
mod lateness;
mod names;
mod note;
mod page;
mod reader;
mod results;
mod table;
mod text;
mod totals;
mod trace_file;

use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};

use mio::{Poll, Token, Waker};
use rankwire_job::logbook::Logbook;
use rankwire_sys::host;

use self::collector::{Collector, Destination, Source};
pub use self::names::Namer;
use self::names::Names;
use self::reader::Reader;
pub use self::results::Epilogue;
use self::results::Results;
use crate::error::Error;
use crate::job::Assignment;
use crate::link::Link;
use crate::options::profile::Wishes;
use crate::output::pipe;

/// The ends of two pipes, for an agent to carry over a link in both directions.
pub struct Duct {
    pub outgoing: OwnedFd,
    pub incoming: OwnedFd,
}

/// The recording of a job that is being started. If none is wished for, all of this does nothing.
pub struct Preparation<'a> {
    assignment: &'a Assignment,
    is_wanted: bool,
    destination: Option<Destination>,
    sources: Vec<Source>,
}

impl<'a> Preparation<'a> {
    /// mpiexec's own agent opens the files here, before any rank starts.
    pub fn new(assignment: &'a Assignment, is_root: bool) -> Result<Self, Error> {
        let is_wanted = assignment.job.wishes != Wishes::default();
        let results = (is_wanted && is_root).then(|| Results::open(&assignment.job)).transpose()?;
        let destination = results.map(|results| Destination::Results(Box::new(results)));
        Ok(Self { assignment, is_wanted, destination, sources: Vec::new() })
    }

    /// The logbook for a rank to inherit.
    pub fn connect_rank(&mut self, rank: usize, section: usize) -> io::Result<Option<OwnedFd>> {
        let Assignment { job, share, .. } = self.assignment;
        if !self.is_wanted {
            return Ok(None);
        }
        let (book, file) = Logbook::create(rank, job.size, job.wishes.trace.is_some())?;
        let reader = Reader::new(book, rank, &share.host, &job.sections[section].command);
        self.sources.push(Source::Rank(reader));
        Ok(Some(file))
    }

    pub fn connect_parent(&mut self) -> io::Result<Option<Duct>> {
        let (link, duct) = self.is_wanted.then(connect).transpose()?.unzip();
        self.destination = link.map(Destination::Parent);
        Ok(duct)
    }

    pub fn connect_branch(&mut self) -> io::Result<Option<Duct>> {
        let (link, duct) = self.is_wanted.then(connect).transpose()?.unzip();
        self.sources.extend(link.map(Source::Branch));
        Ok(duct)
    }

    /// Starts the threads.
    pub fn start(self, new_namer: fn() -> Namer) -> io::Result<Option<Recording>> {
        let Some(destination) = self.destination else { return Ok(None) };
        let (poll, stop_time) = (Poll::new()?, Arc::new(OnceLock::new()));
        let waker = Waker::new(poll.registry(), Token(0))?;
        let is_tracing = self.assignment.job.wishes.trace.is_some();
        let collector =
            Collector::new(poll, self.sources, destination, Names::start(new_namer)?, is_tracing)?;
        let shared = stop_time.clone();
        let thread = thread::Builder::new().spawn(move || collector.run(&shared))?;
        Ok(Some(Recording { thread, waker, stop_time }))
    }
}

fn connect() -> io::Result<(Box<Link>, Duct)> {
    let ((outgoing, writer), (reader, incoming)) = (pipe()?, pipe()?);
    Ok((Box::new(Link::new(reader, writer)?), Duct { outgoing, incoming }))
}

/// The recording of a running job.
pub struct Recording {
    thread: JoinHandle<Epilogue>,
    waker: Waker,
    stop_time: Arc<OnceLock<u64>>,
}

impl Recording {
    /// Says that this host's ranks are gone. The thread ends once it has passed on all that they and
    /// the hosts below have recorded.
    pub fn stop(&self) -> io::Result<()> {
        self.stop_time.get_or_init(host::nanoseconds);
        self.waker.wake()
    }

    pub fn is_done(&self) -> bool {
        self.thread.is_finished()
    }

    /// It does not wait for a thread that is not done.
    pub fn finish(self) -> Epilogue {
        let epilogue = self.is_done().then(|| self.thread.join().ok()).flatten();
        epilogue.unwrap_or_else(|| Epilogue::failed("the recording was cut short".into()))
    }
}
