//! The running ranks: answers their PMI requests, and judges how each one ends.
//!
//! They are known by their places on this host, and only messages have their numbers in the world.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use mio::net::UnixStream;
use rankwire_pmi::{Action, Decoder, Message, NameRequest, ProtocolError, Server, Stage, UNIVERSE_VARIABLE};
use rankwire_sys::process::{self, Pid, Signal};

use super::failure::{Failure, Rank};
use super::message::{Absentee, Progress, Put};

pub struct Ranks {
    pub host: String,
    /// By place, for the agent to pass on. `None` says that the rank has ended.
    pub name_requests: Vec<(usize, Option<NameRequest>)>,
    server: Server,
    members: Vec<Member>,
    /// The place of each process that has not been reaped.
    running: HashMap<Pid, usize>,
    /// The first, which away from mpiexec's host founds a process group for all.
    founder: Option<Pid>,
    /// With checkpoints, each has a session of its own.
    pub are_apart: bool,
    /// Their requests wait, and so keep them in `MPI_Init`, until a debugger is ready.
    pub are_held: bool,
    /// The reply that lets the ranks out of the barrier, while they are all in it.
    release: Option<Message>,
    /// The same for ranks that have all started another program.
    welcome: Option<Message>,
    /// The most that a rank has started.
    programs: usize,
    uses_mpi: bool,
    absentee: Option<Absentee>,
}

struct Member {
    rank: Rank,
    socket: UnixStream,
    decoder: Decoder,
    /// Unless it runs, or we have killed it.
    end: Option<ExitStatus>,
}

impl Ranks {
    pub fn new(host: String, server: Server, are_apart: bool) -> Self {
        let (members, running) = Default::default();
        Self {
            host,
            name_requests: Vec::new(),
            server,
            members,
            running,
            founder: None,
            are_apart,
            are_held: false,
            release: None,
            welcome: None,
            programs: 0,
            uses_mpi: false,
            absentee: None,
        }
    }

    /// Adds the next rank.
    pub fn push(&mut self, rank: Rank, pid: Pid, socket: UnixStream) {
        self.founder.get_or_insert(pid);
        self.running.insert(pid, self.members.len());
        self.members.push(Member { rank, socket, decoder: Decoder::default(), end: None });
    }

    pub fn founder(&self) -> Option<Pid> {
        self.founder
    }

    pub fn running_places(&self) -> impl Iterator<Item = usize> {
        self.running.values().copied()
    }

    pub fn number_of(&self, place: usize) -> usize {
        self.members[place].rank.number
    }

    pub fn any_in_barrier(&self) -> bool {
        self.release.is_some()
            || self.running_places().any(|place| self.server.stage(place) == Stage::InBarrier)
    }

    pub fn progress(&self, is_quiet: bool) -> Progress {
        Progress {
            leftover: None,
            is_quiet,
            all_ended: self.running.is_empty(),
            uses_mpi: self.uses_mpi,
            programs: self.programs,
            absentee: self.absentee.clone(),
        }
    }

    pub fn signal(&self, signal: Signal) {
        self.running.keys().for_each(|&pid| process::signal_child(pid, signal));
    }

    pub fn signal_group(&self, signal: Signal) {
        if self.are_apart {
            // The kernel discards SIGTSTP for a group that no shell looks after.
            let signal = if signal == Signal::TSTP { Signal::STOP } else { signal };
            return self.running.keys().for_each(|&pid| process::signal_group(pid, signal));
        }
        // Once the ranks have gone, the group's id may be a stranger's.
        if let Some(founder) = self.founder.filter(|_| !self.running.is_empty()) {
            process::signal_group(founder, signal);
        }
    }

    /// Kills the ranks and forgets them, so that their deaths are not taken for failures.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.running.clear();
    }

    /// The ranks are going to meet anew after a wave. Returns how many they are.
    pub fn start_afresh(&mut self) -> usize {
        self.server.start_afresh();
        self.members.len()
    }

    /// If all are in the barrier, what they have put since the last one.
    pub fn enter_barrier(&mut self) -> Option<Vec<Put>> {
        (self.release.is_some() || self.members.is_empty()).then(|| self.server.take_news())
    }

    pub fn leave_barrier(&mut self, puts: Vec<Put>) -> Result<(), Failure> {
        self.server.learn(puts);
        let Some(reply) = self.release.take() else { return Ok(()) };
        self.members.iter_mut().try_for_each(|member| member.send(&reply))
    }

    /// If the ranks have all started another program, lets them in once `renew` has cleared their memory.
    pub fn admit_sequel(&mut self, renew: impl FnOnce() -> io::Result<()>) -> Result<(), Failure> {
        let Some(reply) = self.welcome.take() else { return Ok(()) };
        renew().map_err(|cause| Failure::NoSequel(cause.to_string()))?;
        self.members.iter_mut().try_for_each(|member| member.send(&reply))
    }

    /// From then on the ranks may use the name service.
    pub fn join_universe(&mut self, address: &str) {
        self.server.learn([(UNIVERSE_VARIABLE.into(), address.into())]);
    }

    pub fn answer_name(&mut self, place: usize, port: Option<String>) -> Result<(), Failure> {
        self.server.answer_name(place, port).map_or(Ok(()), |reply| self.members[place].send(&reply))
    }

    /// Answers all that a rank has sent. `on_start` gets a process that is starting MPI, and the answer that it waits for.
    pub fn serve(
        &mut self,
        place: usize,
        mut on_start: impl FnMut(&Rank, i32, Option<Welcome>),
    ) -> Result<(), Failure> {
        if self.are_held {
            return Ok(());
        }
        let (member, mut bytes) = (&mut self.members[place], [0; 1024]);
        // A closed socket means nothing yet: how the process ends will tell.
        while let Ok((count @ 1.., sender)) = process::receive_with_sender(&member.socket, &mut bytes) {
            member.decoder.feed(&bytes[..count]);
            while let Some(request) = member.decoder.take().map_err(|cause| member.broke(cause))? {
                self.uses_mpi = true;
                let action = self.server.handle(place, &request).map_err(|cause| member.broke(cause))?;
                self.programs = self.programs.max(self.server.programs(place));
                let starter = sender.filter(|_| request.command() == "init");
                let welcome = match (starter, &action) {
                    (Some(_), Action::Reply(reply)) => member.welcome(reply),
                    _ => None,
                };
                let is_answered = welcome.is_some();
                starter.inspect(|&process| on_start(&member.rank, process, welcome));
                match action {
                    Action::Reply(_) if is_answered => {}
                    Action::Wait => {}
                    Action::Reply(reply) => member.send(&reply)?,
                    Action::ReplyToAll(reply) => self.release = Some(reply),
                    Action::Renew(reply) => self.welcome = Some(reply),
                    Action::Name(request) => self.name_requests.push((place, Some(request))),
                    Action::Abort(code) => return Err(Failure::Aborted { rank: member.rank.clone(), code }),
                }
            }
        }
        Ok(())
    }

    /// Takes note of a child's end, and returns its place. It may be no rank, but an orphan that we adopted.
    pub fn ended(&mut self, pid: Pid, status: ExitStatus) -> Option<(usize, Option<Failure>)> {
        let place = self.running.remove(&pid)?;
        self.members[place].end = Some(status);
        let failure = self.judge(place, status).err();
        self.name_requests.push((place, None));
        Some((place, failure))
    }

    /// How each rank has ended, if this host has any.
    pub fn exit_codes(&self) -> Option<String> {
        let code = |end: ExitStatus| end.code().or(end.signal().map(|signal| 128 + signal));
        let codes = self.members.iter().map(|member| {
            let code = member.end.and_then(code).map_or("killed".into(), |code| code.to_string());
            format!("rank {}: {code}", member.rank.number)
        });
        let codes = codes.collect::<Vec<_>>().join(", ");
        (!codes.is_empty()).then(|| format!("exit codes on {}: {codes}", self.host))
    }

    fn judge(&mut self, place: usize, status: ExitStatus) -> Result<(), Failure> {
        // Its last request may be an abort, which explains the exit.
        self.serve(place, |_, _, _| {})?;
        let rank = self.members[place].rank.clone();
        if let Some(signal) = status.signal() {
            return Err(Failure::Killed { rank, signal });
        }
        let (status, stage) = (status.code().map_or(1, |code| code as u8), self.server.stage(place));
        if matches!((status, stage), (0, Stage::Started) | (_, Stage::Finalized)) {
            let own = Absentee { rank: rank.clone(), programs: self.server.programs(place) };
            self.absentee = Absentee::earliest(self.absentee.take(), Some(own));
        }
        match (status, stage) {
            (0, Stage::Started | Stage::Finalized) => Ok(()),
            (0, _) => Err(Failure::SkippedFinalize { rank }),
            (status, stage) => Err(Failure::Exited { rank, status, finalized: stage == Stage::Finalized }),
        }
    }
}

/// The answer to a rank's first request. It is sent when it is dropped, by whichever thread.
pub struct Welcome(File, String);

impl Drop for Welcome {
    fn drop(&mut self) {
        // If the rank has gone, its end will tell.
        let _ = self.0.write_all(self.1.as_bytes());
    }
}

impl Member {
    fn welcome(&self, reply: &Message) -> Option<Welcome> {
        Some(Welcome(self.socket.as_fd().try_clone_to_owned().ok()?.into(), reply.encode()))
    }

    fn broke(&self, cause: ProtocolError) -> Failure {
        Failure::Protocol { rank: self.rank.clone(), cause: cause.to_string() }
    }

    /// A rank awaits each reply before its next request, so there is always room for it.
    fn send(&mut self, reply: &Message) -> Result<(), Failure> {
        match self.socket.write_all(reply.encode().as_bytes()) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                Err(Failure::Deaf { rank: self.rank.clone() })
            }
            _ => Ok(()),
        }
    }
}
