//! Where the ranks of a host announce their changes to files. `cli/embedded/recorder.c` is the other end.
//!
//! A caller sends four ints and two paths, and gets a byte. If that is 1, it hangs up once it has made the change,
//! and until then it may announce more.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::FileType;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use rankwire_sys::mutex::lock;
use rankwire_sys::socket::{Kind, Socket};

use super::Files;
use super::recorder::{Change, Recorder};
use super::state::length;

/// How often the journal is told that we are alive.
pub const BEAT: Duration = Duration::from_secs(2);
/// How long a wave waits for the calls that are under way.
const PATIENCE: Duration = Duration::from_secs(20);
const HEADING: usize = 4 * size_of::<i32>();
const LONGEST_REQUEST: usize = HEADING + 2 * 4096;
/// As Linux allows.
const MOST_LINKS: usize = 40;

// The tokens below these are the callers' descriptors.
const LISTENER: Token = Token(usize::MAX - 1);
const WATCHER: Token = Token(usize::MAX - 2);

#[derive(Clone)]
pub struct Desk {
    files: Files,
    lines: Arc<Mutex<Lines>>,
}

struct Lines {
    name: String,
    registry: Registry,
    /// Until the thread takes it.
    poll: Option<Poll>,
    /// Unless a wave is under way.
    listener: Option<Socket>,
    /// By this, a caller that is refused knows to wait.
    _sign_of_life: Socket,
    callers: HashMap<Token, Socket>,
    /// Those that have been answered.
    busy: HashMap<Token, Socket>,
}

impl Desk {
    /// We must be the first process of the ranks' PID namespace.
    pub fn new(files: Files) -> io::Result<Desk> {
        let name = format!("rankwire-files-1-{}", Path::new("/proc/self/ns/pid").read_link()?.display());
        let (poll, _sign_of_life) = (Poll::new()?, Socket::listen(Kind::Datagrams, &name)?);
        let (registry, (listener, callers, busy)) = (poll.registry().try_clone()?, Default::default());
        let lines = Lines { name, registry, poll: Some(poll), listener, _sign_of_life, callers, busy };
        let desk = Desk { files, lines: Arc::new(Mutex::new(lines)) };
        desk.open().map(|()| desk)
    }

    fn lines(&self) -> MutexGuard<'_, Lines> {
        lock(&self.lines)
    }

    pub fn start(&self) -> io::Result<()> {
        let (desk, poll) = (self.clone(), self.lines().poll.take());
        thread::Builder::new().spawn(move || poll.map(|poll| desk.serve(poll))).map(drop)
    }

    pub fn open(&self) -> io::Result<()> {
        self.files.lock().recorder.drop_prepared();
        let mut lines = self.lines();
        if lines.listener.is_none() {
            let listener = Socket::listen(Kind::Stream, &lines.name)?;
            lines.registry.register(&mut SourceFd(&listener.number()), LISTENER, Interest::READABLE)?;
            lines.listener = Some(listener);
        }
        Ok(())
    }

    /// Returns once no rank is in the middle of a change. Further ones wait until the desk is open again.
    pub fn close(&self) -> io::Result<()> {
        let mut lines = self.lines();
        (lines.listener, lines.callers) = Default::default();
        drop(lines);
        let start = Instant::now();
        while !self.lines().busy.is_empty() {
            if start.elapsed() > PATIENCE {
                return Err(io::Error::other("a call that opens, moves or removes a file does not return"));
            }
            thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Begins the epoch that has been prepared.
    pub fn turn(&self) -> io::Result<()> {
        let Some(watcher) = self.files.unless_over()?.recorder.turn() else { return Ok(()) };
        self.lines().registry.register(&mut SourceFd(&watcher), WATCHER, Interest::READABLE)
    }

    fn serve(&self, mut poll: Poll) {
        let (mut events, mut last_beat) = (Events::with_capacity(64), Instant::now());
        loop {
            let _ = poll.poll(&mut events, Some(BEAT.saturating_sub(last_beat.elapsed())));
            for token in events.iter().map(|event| event.token()) {
                match token {
                    WATCHER => self.files.lock().recorder.catch_up(),
                    LISTENER => self.lines().accept(),
                    caller => self.lines().hear(caller, &mut self.files.lock().recorder),
                }
            }
            if last_beat.elapsed() >= BEAT {
                self.files.lock().recorder.beat();
                // Some may have been left waiting for lack of descriptors.
                self.lines().accept();
                last_beat = Instant::now();
            }
        }
    }
}

impl Lines {
    fn accept(&mut self) {
        while let Some(Ok(Some(caller))) = self.listener.as_ref().map(Socket::accept) {
            let token = Token(caller.number() as usize);
            if self.registry.register(&mut SourceFd(&caller.number()), token, Interest::READABLE).is_ok() {
                self.callers.insert(token, caller);
            }
        }
    }

    fn hear(&mut self, token: Token, recorder: &mut Recorder) {
        let Some(caller) = self.callers.get(&token).or(self.busy.get(&token)) else { return };
        // It is short enough to come in one piece.
        let mut request = [0; LONGEST_REQUEST];
        let len = match caller.receive(&mut request) {
            Err(cause) if cause.kind() == ErrorKind::WouldBlock => return,
            other => other.unwrap_or(0),
        };
        let busy = self.busy.remove(&token);
        let was_busy = busy.is_some();
        if let Some(caller) = self.callers.remove(&token).or(busy).filter(|_| len > 0) {
            let matters = take_note(&request[..len], recorder).is_some() || was_busy;
            if caller.send(&[matters.into()]).is_ok() && matters {
                self.busy.insert(token, caller);
            }
        }
    }
}

/// Returns nothing if the call cannot change any file that we keep.
fn take_note(request: &[u8], recorder: &mut Recorder) -> Option<()> {
    const CREATES: i32 = 0x100;
    let (heading, paths) = request.split_at_checked(HEADING)?;
    let [kind, thread, directory, other_directory] =
        <[_; 4]>::try_from(heading.as_chunks().0).ok()?.map(i32::from_ne_bytes);
    let mut paths = paths.split(|&byte| byte == 0).map(|path| Path::new(OsStr::from_bytes(path)));
    // The numbers are those of `enum change`. Only the last few can succeed on a path such as `.`.
    let is_possible = |path: &&Path| path.file_name().is_some() || matches!(kind, 9..=11);
    let mut next_path = |directory| as_seen_by(thread, directory, paths.next().filter(is_possible)?);
    let path = next_path(directory);
    if let 9 | 10 = kind {
        // What is written under the new name lands in the old file.
        let old = if kind == 10 { path.and_then(|path| follow_links(thread, path)) } else { path };
        let new = next_path(other_directory).filter(|new| new.symlink_metadata().is_err())?;
        let names = old.into_iter().filter(|old| length(old).is_some()).chain([new]);
        let names: Vec<_> = names.filter(|path| !recorder.ignores(path)).collect();
        names.iter().for_each(|path| recorder.record(path, Change::Replace));
        return Some(());
    }
    let opening = [Change::Append, Change::Write, Change::Update, Change::Truncate]
        .get(((kind & !CREATES) - 1) as usize);
    let path = if opening.is_some() || kind == 11 { follow_links(thread, path?)? } else { path? };
    let found = path.symlink_metadata().ok().map(|it| it.file_type());
    let is_kept = |it: FileType| it.is_file() || it.is_dir() || it.is_symlink() || it.is_fifo();
    if recorder.ignores(&path) || !found.is_none_or(is_kept) {
        return None;
    }
    match (opening, kind, found) {
        (Some(&change), _, Some(found)) if found.is_file() => recorder.record(&path, change),
        (Some(&change), _, None) if kind & CREATES != 0 => recorder.record(&path, change),
        (_, 5, Some(_)) => recorder.record(&path, Change::Remove),
        (_, 6, Some(_)) => record_move(&path, &next_path(other_directory)?, recorder),
        (_, 7, None) => recorder.record(&path, Change::Replace),
        (_, 8, _) => recorder.record(&path, Change::Made),
        (_, 11, Some(_)) => recorder.record(&path, Change::Permit),
        _ => return None,
    }
    Some(())
}

/// With a directory, all that is in it moves. The two may also change places.
fn record_move(from: &Path, to: &Path, recorder: &mut Recorder) {
    let entries = |path: &Path| {
        let listing =
            path.symlink_metadata().is_ok_and(|it| it.is_dir()).then(|| path.read_dir().ok()).flatten();
        listing.into_iter().flatten().flatten().map(|entry| entry.file_name())
    };
    [from, to].iter().for_each(|path| recorder.record(path, Change::Replace));
    entries(from)
        .chain(entries(to))
        .for_each(|name| record_move(&from.join(&name), &to.join(&name), recorder));
}

/// The one name that we know it by. A link at its end stays.
fn as_seen_by(thread: i32, directory: i32, path: &Path) -> Option<PathBuf> {
    let base =
        if directory < 0 { format!("/proc/{thread}/cwd") } else { format!("/proc/{thread}/fd/{directory}") };
    let whole = Path::new(&base).join(path);
    match path.file_name() {
        Some(_) => within_real_directory(thread, whole),
        // It is `.`, `..`, or the descriptor itself.
        None if path.as_os_str().is_empty() => Path::new(&base).canonicalize().ok(),
        None => whole.canonicalize().ok(),
    }
}

fn within_real_directory(thread: i32, path: PathBuf) -> Option<PathBuf> {
    let own = |(prefix, more): (&str, &str)| {
        Some(Path::new(&format!("/proc/{thread}/{more}")).join(path.strip_prefix(prefix).ok()?))
    };
    let path = [("/proc/self", ""), ("/proc/thread-self", ""), ("/dev/fd", "fd")]
        .into_iter()
        .find_map(own)
        .unwrap_or(path);
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

/// Also to a file that is not there yet.
fn follow_links(thread: i32, mut path: PathBuf) -> Option<PathBuf> {
    for _ in 0..MOST_LINKS {
        let Ok(target) = path.read_link() else { return Some(path) };
        path = within_real_directory(thread, path.parent()?.join(target))?;
    }
    None
}
