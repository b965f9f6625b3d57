//! An agent's part in its universe: passes requests towards the ledger, and answers back the way that they came.

use std::collections::HashMap;
use std::io;

use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rankwire_pmi::NameRequest;
use rankwire_sys::host;
use rankwire_sys::socket::{Kind, Socket};

use super::ledger::Ledger;
use super::message::{Answer, Errand, Owner, Request, Response};
use super::{Seat, Universe, connect};
use crate::link::Link;

/// Where an owner's requests come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// By its place on this host.
    Rank(usize),
    Branch(usize),
    /// The mpiexec of a spawned job.
    Caller(u64),
}

/// What the agent has to send for us, and to whom.
pub enum Post {
    Parent(Errand),
    Branch(usize, Answer),
    Rank(usize, Option<String>),
}

enum Above {
    Parent,
    Ledger(Ledger),
    /// The agent of the rank that has spawned this job.
    Spawner(Box<Link>),
}

pub struct Exchange {
    /// What ranks are told, and pass on to the jobs that they spawn.
    pub address: String,
    pub posts: Vec<Post>,
    universe: Universe,
    above: Above,
    listener: Socket,
    callers: HashMap<u64, Link>,
    sources: HashMap<Owner, Source>,
    /// Our ranks count from it as owners.
    first_owner: Owner,
}

impl Exchange {
    /// `host` is ours. All its sockets have that one token.
    pub fn open(universe: &Universe, host: &str, registry: &Registry, token: Token) -> io::Result<Exchange> {
        let socket = format!("rankwire-universe-{:016x}", host::random());
        let listener = Socket::listen(Kind::Stream, &socket)?;
        registry.register(&mut SourceFd(&listener.number()), token, Interest::READABLE)?;
        let above = match &universe.seat {
            None => Above::Parent,
            Some(Seat::Ledger(spare, total)) => Above::Ledger(Ledger::new(spare.clone(), *total)),
            Some(Seat::Parent(socket)) => {
                let mut link = connect(socket)?;
                link.register(registry, token)?;
                Above::Spawner(Box::new(link))
            }
        };
        Ok(Exchange {
            address: format!("{}/{socket}/{}", universe.id, universe.name_of(host)),
            posts: Vec::new(),
            universe: universe.clone(),
            above,
            listener,
            callers: HashMap::new(),
            sources: HashMap::new(),
            first_owner: host::random(),
        })
    }

    pub fn ask_for_rank(&mut self, place: usize, request: NameRequest) {
        let owner = self.first_owner.wrapping_add(place as u64);
        self.pass_up(Source::Rank(place), Errand { owner, request: Request::Name(request) });
    }

    pub fn pass_up(&mut self, source: Source, errand: Errand) {
        let owner = errand.owner;
        match errand.request {
            Request::Leave => self.sources.remove(&owner),
            _ => self.sources.insert(owner, source),
        };
        match &mut self.above {
            Above::Parent => self.posts.push(Post::Parent(errand)),
            Above::Ledger(ledger) => ledger
                .handle(errand)
                .into_iter()
                .for_each(|response| self.pass_down(Answer { owner, response })),
            Above::Spawner(link) => {
                link.send(&errand);
                link.flush();
            }
        }
    }

    pub fn pass_down(&mut self, answer: Answer) {
        match (self.sources.get(&answer.owner), answer) {
            (Some(&Source::Rank(place)), Answer { response: Response::Name(port), .. }) => {
                self.posts.push(Post::Rank(place, port))
            }
            (Some(&Source::Branch(index)), answer) => self.posts.push(Post::Branch(index, answer)),
            (Some(Source::Caller(number)), answer) => {
                self.callers.get_mut(number).into_iter().for_each(|link| {
                    link.send(&answer);
                    link.flush();
                })
            }
            _ => {}
        }
    }

    /// Gives up all that was taken through a source that has ended.
    pub fn forget(&mut self, source: Source) {
        let owners: Vec<_> =
            self.sources.iter().filter(|(_, it)| **it == source).map(|(&owner, _)| owner).collect();
        owners.into_iter().for_each(|owner| self.pass_up(source, Errand { owner, request: Request::Leave }));
    }

    /// No later job is sent to a host that is lost.
    pub fn lose(&mut self, host: &str) {
        if let Above::Ledger(ledger) = &mut self.above {
            ledger.lose(self.universe.name_of(host));
        }
    }

    /// Call it after an event.
    pub fn serve(&mut self, registry: &Registry, token: Token) {
        self.hear_spawner();
        // Those that have ended go first, so that a new caller finds their slots free.
        self.hear_callers();
        // A caller that cannot be served, for lack of descriptors, finds its connection closed.
        while let Ok(Some(socket)) = self.listener.accept() {
            if let Ok(mut link) = Link::over(socket)
                && link.register(registry, token).is_ok()
            {
                self.callers.insert(host::random(), link);
            }
        }
    }

    fn hear_spawner(&mut self) {
        while let Above::Spawner(link) = &mut self.above {
            link.flush();
            match link.receive() {
                Ok(Some(answer)) => self.pass_down(answer),
                Ok(None) => break,
                // The names have gone with that job, and we keep later ones ourselves.
                Err(_) => self.above = Above::Ledger(Ledger::default()),
            }
        }
    }

    fn hear_callers(&mut self) {
        for number in Vec::from_iter(self.callers.keys().copied()) {
            while let Some(link) = self.callers.get_mut(&number) {
                link.flush();
                match link.receive() {
                    Ok(Some(errand)) => self.pass_up(Source::Caller(number), errand),
                    Ok(None) => break,
                    Err(_) => {
                        self.callers.remove(&number);
                        self.forget(Source::Caller(number));
                    }
                }
            }
        }
    }
}
