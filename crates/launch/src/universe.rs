//! What a job that may use several hosts shares with the jobs that it spawns: the hosts' slots, and published names.
//!
//! The first mpiexec's agent keeps the `ledger`. Requests climb the tree of agents to it, through each one's
//! `exchange`. A spawned job's mpiexec joins that tree at its host's agent, over a Unix socket.

pub mod exchange;
mod ledger;
pub mod message;

use std::io;
use std::time::Duration;

use rankwire_pmi::UNIVERSE_VARIABLE;
use rankwire_sys::host;
use rankwire_sys::socket::{Kind, Socket};
use serde::{Deserialize, Serialize};

use self::message::{Answer, Errand, Request, Response};
use crate::environment::variable;
use crate::error::Error;
use crate::hosts::layout::{Mapping, Share};
use crate::hosts::{Entry, Here};
use crate::link::Link;

/// For the first mpiexec to answer.
const PATIENCE: Duration = Duration::from_secs(120);

/// What a job's agents know of their universe.
#[derive(Clone, Serialize, Deserialize)]
pub struct Universe {
    id: String,
    /// mpiexec's host as the job calls it, and as the ledger does. Other hosts must be able to reach the second.
    home: (String, String),
    /// Only mpiexec's agent has it.
    #[serde(skip)]
    seat: Option<Seat>,
}

#[derive(Clone)]
enum Seat {
    /// The slots that the job's own ranks leave free, and the number of all.
    Ledger(Vec<Entry>, usize),
    /// The socket of the agent above us.
    Parent(String),
}

impl Universe {
    /// That of a job that nobody has spawned, with these slots and ranks. `home` is the ledger's name for this host.
    pub fn found(mut slots: Vec<Entry>, shares: &[Share], here: &Here, home: String) -> Universe {
        let total = slots.iter().map(|entry| entry.slots).sum();
        let mut universe =
            Universe { id: format!("{:016x}", host::random()), home: (here.name.clone(), home), seat: None };
        let taken = ledger::by_host(&universe.entries_of(shares));
        for Entry { name, slots } in &mut slots {
            *name = universe.name_of(name).into();
            *slots = slots.saturating_sub(taken.get(&name.to_ascii_lowercase()).copied().unwrap_or(0));
        }
        universe.seat = Some(Seat::Ledger(slots, total));
        universe
    }

    /// The ledger's name for one of the job's hosts.
    pub fn name_of<'a>(&'a self, host: &'a str) -> &'a str {
        if host == self.home.0 { &self.home.1 } else { host }
    }

    fn entries_of(&self, shares: &[Share]) -> Vec<Entry> {
        shares
            .iter()
            .map(|share| Entry { name: self.name_of(&share.host).into(), slots: share.len() })
            .collect()
    }
}

/// A spawned job's hold on its slots, which lasts as long as its mpiexec.
pub struct Lease {
    universe: Universe,
    link: Link,
    owner: u64,
}

impl Lease {
    /// `None` unless a rank of a job with a universe has started us.
    pub fn open(here: &Here) -> Result<Option<Lease>, Error> {
        let Some(address) = variable(UNIVERSE_VARIABLE) else { return Ok(None) };
        let [id, socket, home] = address.split('/').collect::<Vec<_>>()[..] else {
            return Err(Error::Usage(format!("{UNIVERSE_VARIABLE}={address:?} is not from an agent")));
        };
        let home = (here.name.clone(), home.into());
        let universe = Universe { id: id.into(), home, seat: Some(Seat::Parent(socket.into())) };
        Ok(Some(Lease { universe, link: connect(socket)?, owner: host::random() }))
    }

    /// The hosts for so many ranks. If the first job has left no slot free, that is this one.
    pub fn take(&mut self, ranks: usize, mapping: Mapping) -> Result<Vec<Entry>, Error> {
        let (mut hosts, _) = self.ask(Request::Take { ranks, mapping })?;
        let (ours, ledgers) = &self.universe.home;
        hosts.iter_mut().filter(|entry| entry.name == *ledgers).for_each(|entry| entry.name.clone_from(ours));
        Ok(if hosts.is_empty() { vec![Entry { name: ours.clone(), slots: ranks }] } else { hosts })
    }

    /// Tells where all ranks have gone, also those whose hosts were named. Returns the number of all slots too.
    pub fn settle(mut self, shares: &[Share]) -> Result<(Universe, usize), Error> {
        let (_, total) = self.ask(Request::Occupy(self.universe.entries_of(shares)))?;
        // The slots are free again when the socket closes, however this process ends.
        std::mem::forget(self.link);
        Ok((self.universe, total))
    }

    fn ask(&mut self, request: Request) -> Result<(Vec<Entry>, usize), Error> {
        self.link.send(&Errand { owner: self.owner, request });
        match self.link.wait(PATIENCE).map_err(unreachable)? {
            Answer { response: Response::Slots { hosts, total }, .. } => Ok((hosts, total)),
            _ => Err(unreachable("it speaks out of turn").into()),
        }
    }
}

fn connect(socket: &str) -> io::Result<Link> {
    Socket::connect(Kind::Stream, socket).and_then(Link::over).map_err(unreachable)
}

fn unreachable(cause: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("cannot ask the spawning job's agent for slots: {cause}"))
}
