//! Reads the streams that are bound for one file, and writes their lines to it.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

use mio::unix::pipe::Receiver;
use mio::{Events, Interest, Poll, Token, Waker};
use rankwire_sys::{host, process};

use super::merger::{Merger, Unfinished};

/// How long whole lines wait for another rank to finish one. A person at a terminal would rather see
/// them soon, and may well have ended that line by pressing Enter.
const PATIENCE: Duration = Duration::from_secs(10);
const PATIENCE_ON_TERMINAL: Duration = Duration::from_millis(500);

/// A pipe's usual capacity.
const READ_SIZE: usize = 64 << 10;

// The tokens below this are sources.
const WAKE: Token = Token(usize::MAX - 1);

/// A rank, and 0 for its standard output or 1 for its standard error.
pub type Stream = (usize, usize);
type Question = mpsc::SyncSender<Vec<(Stream, Unfinished)>>;

pub struct Relay {
    /// Written before all else.
    pub first_words: String,
    file: File,
    poll: Poll,
    sources: Vec<Source>,
    /// The sources that may have more to read.
    readable: BTreeSet<usize>,
    merger: Merger,
    remote: Remote,
    questions: mpsc::Receiver<Question>,
}

struct Source {
    pipe: Receiver,
    /// If it is a rank's, and has not ended.
    stream: Option<Stream>,
    /// Whether a wave has its unfinished line.
    is_saved: bool,
}

/// Another thread's access to a relay.
#[derive(Clone)]
pub struct Remote {
    waker: Arc<Waker>,
    questions: mpsc::Sender<Question>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    last_words: OnceLock<String>,
    open_streams: AtomicUsize,
    will_resume: AtomicBool,
}

impl Remote {
    pub fn stop(&self, last_words: String) -> io::Result<()> {
        self.shared.last_words.get_or_init(|| last_words);
        self.waker.wake()
    }

    /// Whether any process can still write to a rank's stream.
    pub fn has_open_streams(&self) -> bool {
        self.shared.open_streams.load(Ordering::SeqCst) > 0
    }

    /// The job is saved and stops, so its unfinished lines are for the restart to show.
    pub fn withhold_saved_lines(&self) {
        self.shared.will_resume.store(true, Ordering::SeqCst);
    }

    /// The ranks must be stopped. A relay whose reader takes nothing does not answer.
    pub fn unfinished_lines(&self, patience: Duration) -> Option<Vec<(Stream, Unfinished)>> {
        let (question, answer) = mpsc::sync_channel(0);
        self.questions.send(question).ok().and_then(|()| self.waker.wake().ok())?;
        answer.recv_timeout(patience).ok()
    }
}

impl Relay {
    /// The file `is_watched` if what is written to it ends up on a terminal.
    pub fn new(file: File, is_watched: bool) -> io::Result<Self> {
        let poll = Poll::new()?;
        let (waker, (asker, questions)) = (Arc::new(Waker::new(poll.registry(), WAKE)?), mpsc::channel());
        let remote = Remote { waker, questions: asker, shared: Arc::default() };
        let merger = Merger::new(if is_watched { PATIENCE_ON_TERMINAL } else { PATIENCE });
        Ok(Self {
            first_words: String::new(),
            file,
            poll,
            sources: Vec::new(),
            readable: BTreeSet::new(),
            merger,
            remote,
            questions,
        })
    }

    /// Adds a source, whose lines will start with `label`. A rank's comes with the line that it goes on with.
    pub fn add(
        &mut self,
        reader: OwnedFd,
        label: Vec<String>,
        own: Option<(Stream, Unfinished)>,
    ) -> io::Result<()> {
        let (mut pipe, index, (stream, line)) = (Receiver::from(reader), self.merger.add(label), own.unzip());
        pipe.set_nonblocking(true)?;
        self.poll.registry().register(&mut pipe, Token(index), Interest::READABLE)?;
        self.remote.shared.open_streams.fetch_add(stream.is_some().into(), Ordering::SeqCst);
        self.sources.push(Source { pipe, stream, is_saved: false });
        line.into_iter().for_each(|line| self.merger.resume(index, line));
        Ok(())
    }

    pub fn remote(&self) -> Remote {
        self.remote.clone()
    }

    /// Relays until it is stopped, or cannot write. It uses `waker` when the ranks' streams have all ended.
    pub fn run(&mut self, waker: &Waker) -> io::Result<()> {
        let (mut events, mut buffer) = (Events::with_capacity(256), vec![0; READ_SIZE]);
        process::write_all(self.file.as_fd(), self.first_words.as_bytes())?;
        let last_words = loop {
            if let Some(last_words) = self.remote.shared.last_words.get() {
                break last_words.clone();
            }
            let was_open = self.remote.has_open_streams();
            self.wait(&mut events)?;
            self.take_turns(&mut buffer, false)?;
            while let Ok(question) = self.questions.try_recv() {
                self.answer(&question, &mut buffer)?;
            }
            if was_open && !self.remote.has_open_streams() {
                waker.wake()?;
            }
        };
        // End of file may never come, if a rank has handed its stream to a process outside the job.
        self.readable = (0..self.sources.len()).collect();
        while !self.readable.is_empty() {
            self.take_turns(&mut buffer, true)?;
        }
        let own = self.merger.add(Vec::new());
        self.merger.push(own, last_words.as_bytes());
        self.write()
    }

    fn answer(&mut self, question: &Question, buffer: &mut [u8]) -> io::Result<()> {
        self.readable = (0..self.sources.len()).collect();
        while self.readable.iter().any(|&source| self.merger.has_room(source)) {
            self.take_turns(buffer, false)?;
        }
        let drained = || (0..self.sources.len()).filter(|source| !self.readable.contains(source));
        let line = |source: usize| Some((self.sources[source].stream?, self.merger.unfinished(source)));
        let is_heard = question.send(drained().filter_map(line).collect()).is_ok();
        for (index, source) in self.sources.iter_mut().enumerate() {
            source.is_saved = is_heard && !self.readable.contains(&index);
        }
        Ok(())
    }

    fn wait(&mut self, events: &mut Events) -> io::Result<()> {
        let timeout = if self.readable.iter().any(|&source| self.merger.has_room(source)) {
            Some(Duration::ZERO)
        } else {
            self.merger.deadline().map(|deadline| deadline.saturating_duration_since(Instant::now()))
        };
        match self.poll.poll(events, timeout) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
            _ => self
                .readable
                .extend(events.iter().map(|event| event.token()).filter(|&t| t != WAKE).map(usize::from)),
        }
        Ok(())
    }

    /// Reads once from each source, so that a flood from one starves no other.
    fn take_turns(&mut self, buffer: &mut [u8], is_last_call: bool) -> io::Result<()> {
        let Self { readable, merger, sources, remote: Remote { shared, .. }, .. } = self;
        readable.retain(|&source| {
            if !merger.has_room(source) {
                return true;
            }
            let Source { pipe, stream, is_saved } = &mut sources[source];
            match pipe.read(buffer) {
                Ok(count @ 1..) => {
                    merger.push(source, &buffer[..count]);
                    *is_saved = false;
                    return true;
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock && !is_last_call => {}
                _ => {
                    if stream.take().is_some() {
                        shared.open_streams.fetch_sub(1, Ordering::SeqCst);
                        if *is_saved && shared.will_resume.load(Ordering::SeqCst) {
                            merger.withhold(source);
                        }
                    }
                    merger.end(source);
                }
            }
            false
        });
        self.write()
    }

    fn write(&mut self) -> io::Result<()> {
        self.merger.set_time(host::local_time);
        process::write_all(self.file.as_fd(), self.merger.take(Instant::now()))
    }
}
