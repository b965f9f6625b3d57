//! Carries the ranks' output to ours.
//!
//! Each destination has a thread, which simply blocks when the reader is slow. That holds back the
//! ranks that write, while the agent goes on watching signals, deaths and the clock.

mod merger;
mod relay;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, mpsc};
use std::thread;

use mio::Waker;
use rankwire_sys::process;

use self::relay::{Relay, Stopper};
use crate::job::Job;

/// A machine has few terminals, and nobody follows more ranks than this by eye.
const MAX_TERMINALS: usize = 256;

/// The output of a job that is being started.
pub struct Output {
    /// For standard output and then standard error, or one for both if they are the same file.
    relays: Vec<Relay>,
    prepend_rank: bool,
    /// The size of mpiexec's standard output, if that is a terminal.
    terminal: Option<[u16; 2]>,
    ranks: usize,
}

impl Output {
    /// Writes to our own standard output and standard error.
    pub fn direct(job: &Job) -> io::Result<Self> {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let identity = |file: &File| file.metadata().map(|metadata| (metadata.dev(), metadata.ino()));
        let files =
            if identity(&stdout)? == identity(&stderr)? { vec![stdout] } else { vec![stdout, stderr] };
        Self::new(job, files.into_iter().map(|file| (file.is_terminal(), file)))
    }

    /// Writes to two pipes, whose contents are bound for mpiexec's host.
    pub fn piped(job: &Job, pipes: [OwnedFd; 2]) -> io::Result<Self> {
        Self::new(job, pipes.into_iter().map(|pipe| (job.terminal.is_some(), pipe.into())))
    }

    fn new(job: &Job, files: impl Iterator<Item = (bool, File)>) -> io::Result<Self> {
        let relays =
            files.map(|(is_watched, file)| Relay::new(file, is_watched)).collect::<io::Result<_>>()?;
        Ok(Self { relays, prepend_rank: job.prepend_rank, terminal: job.terminal, ranks: 0 })
    }

    /// Makes a rank's standard output and standard error.
    pub fn connect(&mut self, rank: usize) -> io::Result<[OwnedFd; 2]> {
        self.ranks += 1;
        // C's stdio flushes each line only to a terminal, so where we have one the ranks get one too.
        let stdout = match self.terminal.filter(|_| self.ranks <= MAX_TERMINALS) {
            Some(size) => process::pseudo_terminal(size).or_else(|_| pipe())?,
            None => pipe()?,
        };
        self.add(stdout, if self.prepend_rank { format!("[{rank}] ") } else { String::new() })
    }

    /// The same for the output of other hosts, whose lines have their labels already.
    pub fn connect_branch(&mut self) -> io::Result<[OwnedFd; 2]> {
        self.add(pipe()?, String::new())
    }

    fn add(
        &mut self,
        (stdout_reader, stdout): (OwnedFd, OwnedFd),
        label: String,
    ) -> io::Result<[OwnedFd; 2]> {
        let (stderr_reader, stderr) = pipe()?;
        let last = self.relays.len() - 1;
        self.relays[0].add(stdout_reader, label.clone())?;
        self.relays[last].add(stderr_reader, label)?;
        Ok([stdout, stderr])
    }

    /// Starts the threads. Each uses `waker` when it ends.
    pub fn relay(self, waker: Waker) -> io::Result<Relays> {
        let waker = Arc::new(waker);
        let (sender, results) = mpsc::channel();
        let mut stoppers = Vec::new();
        for mut relay in self.relays {
            stoppers.push(relay.stopper());
            let (sender, waker) = (sender.clone(), waker.clone());
            thread::Builder::new().spawn(move || {
                // Report before closing the pipes, or ranks would die of SIGPIPE and take the blame.
                let _ = sender.send(relay.run());
                let _ = waker.wake();
            })?;
        }
        Ok(Relays { running: stoppers.len(), stoppers, results, _waker: waker })
    }
}

/// A reading and a writing end.
pub fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

/// The output of a running job.
pub struct Relays {
    stoppers: Vec<Stopper>,
    results: mpsc::Receiver<io::Result<()>>,
    running: usize,
    /// Closing a waker withdraws its wake-up, so it has to outlive the threads.
    _waker: Arc<Waker>,
}

impl Relays {
    /// Has the relays pass on what has been written so far, then `last_words` on standard error, and end.
    pub fn finish(&self, last_words: String) -> io::Result<()> {
        let mut last_words = Some(last_words);
        self.stoppers.iter().rev().try_for_each(|stopper| stopper.stop(last_words.take().unwrap_or_default()))
    }

    /// Collects the relays that have ended, up to the first that failed.
    pub fn next_error(&mut self) -> Option<io::Error> {
        self.results.try_iter().inspect(|_| self.running -= 1).find_map(Result::err)
    }

    pub fn are_done(&self) -> bool {
        self.running == 0
    }
}
