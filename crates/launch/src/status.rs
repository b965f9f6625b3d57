//! `rankwire status`: asking the running jobs of this user how they stand.
//!
//! mpiexec's agent listens on an abstract socket that is named for mpiexec's process. To each caller it
//! writes one text, and hangs up.

use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rankwire_sys::host;
use rankwire_sys::socket::{Kind, Socket};

use crate::job::Job;

/// Longer than a survey takes.
const PATIENCE: Duration = Duration::from_secs(15);
const MOST_CALLERS: usize = 16;

const SOCKETS: &str = "job";

fn name_start(kind: &str) -> String {
    format!("rankwire-{kind}-{}-", host::user())
}

pub(crate) fn listen(kind: &str, mpiexec: u32) -> io::Result<Socket> {
    // The random part keeps apart the jobs of several PID namespaces, and cannot be taken first.
    Socket::listen(Kind::Stream, &format!("{}{mpiexec}-{:x}", name_start(kind), host::random()))
}

/// The jobs that were started on this host, each with the number of its mpiexec and its socket's name.
pub fn jobs() -> io::Result<Vec<(u32, String)>> {
    listening(SOCKETS)
}

pub(crate) fn listening(kind: &str) -> io::Result<Vec<(u32, String)>> {
    let (sockets, start) = (std::fs::read("/proc/net/unix")?, name_start(kind));
    let job = |line: &str| {
        let (_, name) = line.rsplit_once(" @")?;
        Some((name.strip_prefix(&start)?.split_once('-')?.0.parse().ok()?, name.to_owned()))
    };
    let mut jobs: Vec<_> = String::from_utf8_lossy(&sockets).lines().filter_map(job).collect();
    jobs.sort();
    jobs.dedup();
    Ok(jobs)
}

/// `None` if the job has ended meanwhile, or is not this user's.
pub fn ask(name: &str) -> io::Result<Option<String>> {
    let Ok(socket) = Socket::connect(Kind::Stream, name) else { return Ok(None) };
    let (mut stream, mut text) = (UnixStream::from(socket.as_fd().try_clone_to_owned()?), String::new());
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    match stream.read_to_string(&mut text) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Err(io::Error::other("it does not answer")),
        Err(error) if error.kind() != ErrorKind::ConnectionReset => Err(error),
        _ => Ok(Some(text).filter(|text| !text.is_empty())),
    }
}

/// The agent's end.
pub(crate) struct Desk {
    listener: Socket,
    heading: String,
    /// Each with what is left to write, once there is an answer.
    callers: Vec<(Socket, Option<Vec<u8>>)>,
}

impl Desk {
    pub fn open(job: &Job, mpiexec: u32, registry: &Registry, token: Token) -> io::Result<Desk> {
        let listener = listen(SOCKETS, mpiexec)?;
        registry.register(&mut SourceFd(&listener.as_fd().as_raw_fd()), token, Interest::READABLE)?;
        let programs: Vec<_> =
            job.sections.iter().map(|section| format!("{:?}", section.command[0])).collect();
        let heading = format!("job {mpiexec}: {} on {} ranks", programs.join(" and "), job.size);
        Ok(Desk { listener, heading, callers: Vec::new() })
    }

    /// Returns whether there is a new caller.
    pub fn serve(&mut self, registry: &Registry, token: Token) -> bool {
        self.write();
        let before = self.callers.len();
        while let Ok(Some(caller)) = self.listener.accept() {
            let watch =
                || registry.register(&mut SourceFd(&caller.as_fd().as_raw_fd()), token, Interest::WRITABLE);
            if self.callers.len() < MOST_CALLERS && watch().is_ok() {
                self.callers.push((caller, None));
            }
        }
        self.callers.len() > before
    }

    pub fn answer(&mut self, table: &str) {
        for (_, unsent) in &mut self.callers {
            unsent.get_or_insert_with(|| format!("{}\n{table}\n", self.heading).into_bytes());
        }
        self.write();
    }

    fn write(&mut self) {
        self.callers.retain_mut(|(socket, unsent)| {
            let Some(unsent) = unsent else { return true };
            while !unsent.is_empty() {
                match socket.send(unsent) {
                    Ok(sent) => _ = unsent.drain(..sent),
                    Err(error) => return error.kind() == ErrorKind::WouldBlock,
                }
            }
            false
        });
    }
}
