//! An agent that this one has started, with all the hosts below it.

use std::io;
use std::os::fd::OwnedFd;

use mio::{Registry, Token};
use rankwire_sys::process::{self, Pid, Signal, Spawner};

use super::failure::Failure;
use super::message::{Message, News, Progress, Put, Report};
use super::neighbour::Neighbour;
use super::streams::{Stream, Streams};
use crate::job::Assignment;
use crate::launcher::Launcher;
use crate::link::Broken;
use crate::pool;
use crate::profile::Duct;

pub struct Branch {
    pub agent: Neighbour,
    /// The command that carries the link, such as ssh.
    pub carrier: Option<Pid>,
    pub progress: Progress,
    pub in_barrier: bool,
    host: String,
}

/// Our ends of a branch's standard streams.
pub struct Pipes {
    pub input: Option<OwnedFd>,
    pub outputs: [OwnedFd; 2],
    pub records: Option<Duct>,
}

impl Branch {
    /// Does not wait for the host.
    pub fn start(
        mut assignment: Assignment,
        launcher: &Launcher,
        spawner: &mut Spawner,
        Pipes { input, outputs: [output, errors], records }: Pipes,
        (registry, token): (&Registry, Token),
    ) -> io::Result<Self> {
        let host = assignment.share.host.clone();
        let direct = match assignment.tickets.remove(&host) {
            Some(ticket) => Some(ticket.call()?),
            None if launcher.method.is_none() => pool::start_agent(&host, &launcher.binary)?,
            None => None,
        };
        let (mut link, carrier) = match direct {
            Some(link) => (link, None),
            None => launcher.start(&host, "agent", spawner).map(|(link, pid)| (link, Some(pid)))?,
        };
        link.send(&Message::Start(Box::new(assignment)));
        let mut streams = Streams::default();
        input.into_iter().for_each(|pipe| streams.send_from(Stream::Input, pipe));
        streams.receive_into(Stream::Output, output);
        streams.receive_into(Stream::Errors, errors);
        streams.carry_records(records);
        let agent = Neighbour::new(link, streams, registry, token)?;
        Ok(Self { agent, carrier, progress: Progress::default(), in_barrier: false, host })
    }

    /// Takes in what the agent has sent, up to the next news. `index` is ours among the branches.
    pub fn hear(&mut self, index: usize, puts: &mut Vec<Put>) -> Option<News> {
        loop {
            match self.agent.receive().transpose()? {
                Ok(Message::Puts(more)) => puts.extend(more),
                Ok(Message::Report(Report::InBarrier)) => self.in_barrier = true,
                Ok(Message::Report(Report::Progress(progress))) => self.progress = progress,
                Ok(Message::Report(Report::Started(roster))) => return Some(News::Roster(roster)),
                Ok(Message::Report(Report::Crashed(backtrace))) => return Some(News::Backtrace(backtrace)),
                Ok(Message::Report(Report::Failed(failure))) => return Some(News::Failure(failure)),
                Ok(Message::Report(Report::Replies(question, replies))) => {
                    return Some(News::Replies(question, replies));
                }
                Ok(Message::Report(Report::Departed(departure))) => return Some(News::Departure(departure)),
                Ok(Message::Report(Report::Stepped(outcome))) => return Some(News::Outcome(outcome)),
                Ok(Message::Report(Report::Errand(errand))) => return Some(News::Errand(index, errand)),
                Ok(Message::Report(Report::Done)) => self.close(),
                Ok(_) => {
                    return Some(News::Failure(self.lose(Broken("its agent speaks out of turn".into()))));
                }
                Err(broken) => return Some(News::Failure(self.lose(broken))),
            }
        }
    }

    pub fn lose(&mut self, Broken(cause): Broken) -> Failure {
        let (host, was_reached) = (self.host.clone(), !self.agent.awaits_greeting());
        self.close();
        // Left alone, ssh would wait for a silent host as long as TCP does.
        self.carrier
            .filter(|&pid| process::is_child(pid))
            .inspect(|&pid| process::signal_child(pid, Signal::TERM));
        if was_reached { Failure::Lost { host, cause } } else { Failure::Unreachable { host, cause } }
    }

    pub fn close(&mut self) {
        self.agent.close();
        self.progress = Progress { all_ended: true, is_quiet: true, leftover: None, ..self.progress.clone() };
    }

    pub fn is_done(&self) -> bool {
        !self.agent.is_linked() && self.agent.streams.all_delivered()
    }
}
