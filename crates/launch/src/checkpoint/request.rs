//! `rankwire checkpoint`: asking a running job of this user for a wave.
//!
//! The caller writes whether the job is to stop. It then reads lines, of which the first character says what they are.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rankwire_sys::socket::{Kind, Socket};

use crate::status;

pub(crate) const SOCKETS: &str = "waves";
const PROGRESS: char = '.';
const SUCCESS: char = '+';
const FAILURE: char = '-';
/// A caller must not hold up the waves.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) enum Request {
    Signal { stops: bool },
    Call(Caller),
}

fn blocking(socket: &Socket) -> io::Result<UnixStream> {
    let stream = UnixStream::from(socket.as_fd().try_clone_to_owned()?);
    stream.set_nonblocking(false).map(|()| stream)
}

/// Returns what the job says once the wave is on disk. Without a number, there must be just one job.
pub fn ask(wanted: Option<u32>, stops: bool, mut show_progress: impl FnMut(&str)) -> io::Result<String> {
    let is_wanted = |(job, _): &(u32, String)| wanted.is_none_or(|wanted| *job == wanted);
    let jobs: Vec<_> = status::listening(SOCKETS)?.into_iter().filter(is_wanted).collect();
    let fail = |reason: String| Err(io::Error::other(reason));
    let name = match (&jobs[..], wanted) {
        ([(_, name)], _) => name,
        ([], Some(job)) if status::jobs()?.iter().any(is_wanted) => {
            return fail(format!("job {job} was started without -checkpoint-dir"));
        }
        ([], Some(job)) => {
            return fail(format!("no mpiexec of yours has the process number {job} on this host"));
        }
        ([], None) => return fail("no job of yours with -checkpoint-dir is running from this host".into()),
        (jobs, _) => {
            return fail(format!("name one of the jobs {:?}", Vec::from_iter(jobs.iter().map(|it| it.0))));
        }
    };
    let mut stream = blocking(&Socket::connect(Kind::Stream, name)?)?;
    stream.write_all(&[stops.into()])?;
    let mut lines = BufReader::new(stream).lines().map_while(Result::ok);
    while let Some(line) = lines.next() {
        if let Some(text) = line.strip_prefix(PROGRESS) {
            show_progress(text);
        } else if let Some(text) = line.strip_prefix([SUCCESS, FAILURE]) {
            let text = lines.fold(text.to_owned(), |text, more| text + "\n" + &more);
            return if line.starts_with(SUCCESS) { Ok(text) } else { fail(text) };
        }
    }
    fail("the job has ended before the checkpoint was complete".into())
}

/// The job's end. A caller that has left changes nothing.
pub(crate) struct Caller(UnixStream);

impl Caller {
    pub fn new(socket: &Socket) -> io::Result<Caller> {
        let stream = blocking(socket)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE)).map(|()| Caller(stream))
    }

    pub fn wants_stop(&mut self) -> io::Result<bool> {
        let mut byte = [0];
        self.0.read_exact(&mut byte).map(|()| byte != [0])
    }

    pub fn tell_progress(&mut self, text: &str) {
        let _ = writeln!(self.0, "{PROGRESS}{text}");
    }

    pub fn finish(mut self, is_saved: bool, text: &str) {
        let _ = writeln!(self.0, "{}{text}", if is_saved { SUCCESS } else { FAILURE });
    }
}
