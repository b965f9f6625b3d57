//! The running ranks: answers their PMI requests, and judges how each one ends.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use mio::net::UnixStream;
use rankwire_pmi::{Action, Decoder, Message, Server, Stage};
use rankwire_sys::process::{self, Pid, Signal};

use super::failure::Failure;

pub struct Ranks {
    server: Server,
    connections: Vec<(UnixStream, Decoder)>,
    /// The rank of each process that has not been reaped.
    running: HashMap<Pid, usize>,
    uses_mpi: bool,
    /// The first rank that exited without a word. That is fine until another calls `MPI_Init`.
    absentee: Option<usize>,
}

impl Ranks {
    pub fn new(server: Server) -> Self {
        Self { server, connections: Vec::new(), running: HashMap::new(), uses_mpi: false, absentee: None }
    }

    /// Adds the next rank.
    pub fn push(&mut self, pid: Pid, socket: UnixStream) {
        self.running.insert(pid, self.connections.len());
        self.connections.push((socket, Decoder::default()));
    }

    pub fn all_ended(&self) -> bool {
        self.running.is_empty()
    }

    pub fn signal(&self, signal: Signal) {
        self.running.keys().for_each(|&pid| process::signal_child(pid, signal));
    }

    /// Kills the ranks and forgets them, so that their deaths are not taken for failures.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.running.clear();
    }

    /// Answers all that `rank` has sent.
    pub fn serve(&mut self, rank: usize) -> Result<(), Failure> {
        let broken = |cause| Failure::Protocol { rank, cause };
        let mut bytes = [0; 1024];
        // A closed socket means nothing yet: how the process ends will tell.
        while let Ok(count @ 1..) = self.connections[rank].0.read(&mut bytes) {
            self.connections[rank].1.feed(&bytes[..count]);
            while let Some(request) = self.connections[rank].1.take().map_err(broken)? {
                self.uses_mpi = true;
                match self.server.handle(rank, &request).map_err(broken)? {
                    Action::Wait => {}
                    Action::Reply(reply) => self.send(rank, &reply)?,
                    Action::ReplyToAll(reply) => {
                        (0..self.connections.len()).try_for_each(|rank| self.send(rank, &reply))?;
                    }
                    Action::Abort(code) => return Err(Failure::Aborted { rank, code }),
                }
            }
        }
        self.check_attendance()
    }

    /// Takes note of a child's end. It may be no rank, but an orphan that we adopted.
    pub fn ended(&mut self, pid: Pid, status: ExitStatus) -> Result<(), Failure> {
        let Some(rank) = self.running.remove(&pid) else { return Ok(()) };
        // Its last request may be an abort, which explains the exit.
        self.serve(rank)?;
        if let Some(signal) = status.signal() {
            return Err(Failure::Killed { rank, signal });
        }
        match (status.code().map_or(1, |code| code as u8), self.server.stage(rank)) {
            (0, Stage::Finalized) => Ok(()),
            (0, Stage::Initialized | Stage::InBarrier) => Err(Failure::SkippedFinalize { rank }),
            (0, Stage::Started) => {
                self.absentee.get_or_insert(rank);
                self.check_attendance()
            }
            (status, stage) => Err(Failure::Exited { rank, status, finalized: stage == Stage::Finalized }),
        }
    }

    fn check_attendance(&self) -> Result<(), Failure> {
        self.absentee.filter(|_| self.uses_mpi).map_or(Ok(()), |rank| Err(Failure::SkippedInit { rank }))
    }

    /// A rank awaits each reply before its next request, so there is always room for it.
    fn send(&mut self, rank: usize, reply: &Message) -> Result<(), Failure> {
        match self.connections[rank].0.write_all(reply.encode().as_bytes()) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(Failure::Deaf { rank }),
            _ => Ok(()),
        }
    }
}
