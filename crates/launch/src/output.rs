//! Carries the ranks' output to ours.
//!
//! Each destination has a thread, which simply blocks when the reader is slow. That holds back the
//! ranks that write, while the agent goes on watching signals, deaths and the clock.

mod files;
mod merger;
mod relay;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use mio::Waker;
use rankwire_sys::process;

use self::files::Files;
pub use self::merger::Unfinished;
use self::relay::{Relay, Remote, Stream};
use crate::job::Assignment;
use crate::style::Style;

/// A machine has few terminals, and nobody follows more ranks than this by eye.
const MAX_TERMINALS: usize = 256;
/// How long a wave waits for the reader of the output to catch up.
const WAVE_PATIENCE: Duration = Duration::from_secs(2);

/// The output of a job that is being started.
pub struct Output {
    /// For standard output and then standard error, or one for both if they are the same file.
    relays: Vec<Relay>,
    files: Files,
    style: Style,
    host: String,
    /// The size of mpiexec's standard output, if that is a terminal.
    terminal: Option<[u16; 2]>,
    ranks: usize,
    /// By rank, the lines that a wave has interrupted.
    unfinished: HashMap<usize, [Unfinished; 2]>,
}

impl Output {
    /// Writes to our own standard output and standard error.
    pub fn direct(assignment: &Assignment) -> io::Result<Self> {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let identity = |file: &File| file.metadata().map(|metadata| (metadata.dev(), metadata.ino()));
        let files =
            if identity(&stdout)? == identity(&stderr)? { vec![stdout] } else { vec![stdout, stderr] };
        Self::new(assignment, true, files.into_iter().map(|file| (file.is_terminal(), file)))
    }

    /// Writes to two pipes, whose contents are bound for mpiexec's host.
    pub fn piped(assignment: &Assignment, pipes: [OwnedFd; 2]) -> io::Result<Self> {
        Self::new(
            assignment,
            false,
            pipes.into_iter().map(|pipe| (assignment.job.terminal.is_some(), pipe.into())),
        )
    }

    fn new(
        assignment: &Assignment,
        is_root: bool,
        files: impl Iterator<Item = (bool, File)>,
    ) -> io::Result<Self> {
        let relays =
            files.map(|(is_watched, file)| Relay::new(file, is_watched)).collect::<io::Result<_>>()?;
        Ok(Self {
            relays,
            files: Files::new(assignment, is_root),
            style: assignment.job.style.clone(),
            host: assignment.share.host.clone(),
            terminal: assignment.job.terminal,
            ranks: 0,
            unfinished: HashMap::new(),
        })
    }

    /// Starts standard error with this.
    pub fn announce(&mut self, text: String) {
        let last = self.relays.len() - 1;
        self.relays[last].first_words = text;
    }

    /// Those ranks are going to go on with these lines.
    pub fn resume(&mut self, lines: impl Iterator<Item = (usize, [Unfinished; 2])>) {
        self.unfinished.extend(lines);
    }

    /// Makes a rank's standard output and standard error.
    pub fn connect(&mut self, rank: usize) -> io::Result<[OwnedFd; 2]> {
        self.ranks += 1;
        // C's stdio flushes each line only to a terminal, so where we have one the ranks get one too.
        let stdout = match self.terminal.filter(|_| self.ranks <= MAX_TERMINALS) {
            Some(size) => process::pseudo_terminal(size).or_else(|_| pipe())?,
            None => pipe()?,
        };
        self.add(stdout, Some(rank))
    }

    /// The same for the output of other hosts, whose lines have their labels already.
    pub fn connect_branch(&mut self) -> io::Result<[OwnedFd; 2]> {
        self.add(pipe()?, None)
    }

    fn add(
        &mut self,
        (stdout_reader, stdout): (OwnedFd, OwnedFd),
        rank: Option<usize>,
    ) -> io::Result<[OwnedFd; 2]> {
        let (stderr_reader, stderr) = pipe()?;
        let label = rank.map(|rank| self.style.label(rank, &self.host)).unwrap_or_default();
        let lines = rank.and_then(|rank| self.unfinished.remove(&rank)).unwrap_or_default();
        for (stream, (reader, line)) in [stdout_reader, stderr_reader].into_iter().zip(lines).enumerate() {
            let target = if self.style.merges && rank.is_some() { 0 } else { stream };
            let usual = target.min(self.relays.len() - 1);
            let relay = self.files.relay(target, rank)?.unwrap_or(&mut self.relays[usual]);
            relay.add(reader, label.clone(), rank.map(|rank| ((rank, stream), line)))?;
        }
        Ok([stdout, stderr])
    }

    /// Starts the threads. Each uses `waker` when it ends, and when the ranks' streams have.
    pub fn relay(self, waker: Waker) -> io::Result<Relays> {
        let waker = Arc::new(waker);
        let (sender, results) = mpsc::channel();
        let mut remotes = Vec::new();
        // Standard error comes last, where `finish` looks for it.
        for mut relay in self.files.into_relays().chain(self.relays) {
            remotes.push(relay.remote());
            let (sender, waker) = (sender.clone(), waker.clone());
            thread::Builder::new().spawn(move || {
                // Report before closing the pipes, or ranks would die of SIGPIPE and take the blame.
                let _ = sender.send(relay.run(&waker));
                let _ = waker.wake();
            })?;
        }
        Ok(Relays { running: remotes.len(), remotes, results, _waker: waker })
    }
}

/// A reading and a writing end.
pub fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

/// The output of a running job.
pub struct Relays {
    remotes: Vec<Remote>,
    results: mpsc::Receiver<io::Result<()>>,
    running: usize,
    /// Closing a waker withdraws its wake-up, so it has to outlive the threads.
    _waker: Arc<Waker>,
}

impl Relays {
    /// Has the relays pass on what has been written so far, then `last_words` on standard error, and end.
    pub fn finish(&self, last_words: String) -> io::Result<()> {
        let mut last_words = Some(last_words);
        self.remotes.iter().rev().try_for_each(|remote| remote.stop(last_words.take().unwrap_or_default()))
    }

    /// Collects the relays that have ended, up to the first that failed.
    pub fn next_error(&mut self) -> Option<io::Error> {
        self.results.try_iter().inspect(|_| self.running -= 1).find_map(Result::err)
    }

    pub fn are_done(&self) -> bool {
        self.running == 0
    }

    pub fn has_open_streams(&self) -> bool {
        self.remotes.iter().any(Remote::has_open_streams)
    }

    pub fn withhold_saved_lines(&self) {
        self.remotes.iter().for_each(Remote::withhold_saved_lines);
    }

    pub fn tap(&self) -> Tap {
        Tap(self.remotes.clone())
    }
}

/// A wave's view of the output.
#[derive(Default)]
pub struct Tap(Vec<Remote>);

impl Tap {
    /// All before them has been written. The ranks must be stopped.
    pub fn unfinished_lines(&self) -> HashMap<Stream, Unfinished> {
        self.0.iter().filter_map(|remote| remote.unfinished_lines(WAVE_PATIENCE)).flatten().collect()
    }
}
