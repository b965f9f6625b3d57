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

/// A machine has few terminals, and nobody follows more ranks than this by eye.
const MAX_TERMINALS: usize = 256;

/// The output of a job that is being started.
pub struct Output {
    /// For standard output and then standard error, or one for both if they are the same file.
    relays: Vec<Relay>,
    prepend_rank: bool,
    on_terminal: bool,
}

impl Output {
    pub fn new(prepend_rank: bool) -> io::Result<Self> {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let identity = |file: &File| file.metadata().map(|metadata| (metadata.dev(), metadata.ino()));
        let on_terminal = stdout.is_terminal();
        let files =
            if identity(&stdout)? == identity(&stderr)? { vec![stdout] } else { vec![stdout, stderr] };
        Ok(Self {
            relays: files.into_iter().map(Relay::new).collect::<io::Result<_>>()?,
            prepend_rank,
            on_terminal,
        })
    }

    /// Makes a rank's standard output and standard error.
    pub fn connect(&mut self, rank: usize) -> io::Result<[OwnedFd; 2]> {
        let pipe = || io::pipe().map(|(reader, writer)| (reader.into(), writer.into()));
        // C's stdio flushes each line only to a terminal, so where we have one the ranks get one too.
        let (stdout_reader, stdout) = if self.on_terminal && rank < MAX_TERMINALS {
            process::pseudo_terminal(io::stdout()).or_else(|_| pipe())?
        } else {
            pipe()?
        };
        let (stderr_reader, stderr) = pipe()?;
        let label = if self.prepend_rank { format!("[{rank}] ") } else { String::new() };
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
