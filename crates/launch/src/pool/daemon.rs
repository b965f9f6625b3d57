//! A pool's daemon: starts agents on its host, and carries their links to the other hosts.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};
use std::{env, iter, thread};

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};
use rankwire_sys::process::{self, Pid, Signal, Signals, Spawner};
use rankwire_sys::socket::{Kind, Socket};

use super::message::{Member, Message, SUBCOMMAND, Setup, State, socket_name};
use super::switch::{End, Role, Switch};
use crate::error::Error;
use crate::launcher::{self, Launcher};
use crate::link::{Broken, Link};
use crate::pulse::Pulse;

const SETUP_PATIENCE: Duration = Duration::from_secs(60);
/// How long agents and other daemons get to end by themselves, once their links are closed.
const STOP_PATIENCE: Duration = Duration::from_secs(3);

// The tokens below these are peers.
const LISTENER: Token = Token(usize::MAX - 1);
const SIGNALS: Token = Token(usize::MAX - 2);

/// Runs a daemon for whoever is at the other end of the standard streams, until the pool stops.
pub fn serve() -> Result<(), Error> {
    let mut founder = Link::over_standard_streams()?;
    founder.greet();
    let Message::Setup(setup) = founder.wait(SETUP_PATIENCE).map_err(io::Error::other)? else {
        return Err(Error::Usage("only `rankwire pool start` can start a daemon".into()));
    };
    let listener = Socket::listen(Kind::Stream, &socket_name()).inspect_err(|error| {
        let is_taken = error.kind() == ErrorKind::AddrInUse;
        founder.send(&Message::Refusal(if is_taken {
            format!("{} has a pool already", setup.host)
        } else {
            error.to_string()
        }));
        founder.flush();
    })?;
    // Under some shells this process leads a session already.
    let _ = process::stand_apart(c"rankwire-pool");
    process::adopt_orphans()?;

    let (poll, signals) = (Poll::new()?, Signals::capture(&[Signal::HUP, Signal::INT, Signal::TERM])?);
    poll.registry().register(&mut SourceFd(&listener.number()), LISTENER, Interest::READABLE)?;
    poll.registry().register(&mut SourceFd(&signals.as_raw_fd()), SIGNALS, Interest::READABLE)?;
    let mut switch = Switch::new(poll.registry().try_clone()?);
    let Setup { host, network_timeout, hub } = *setup;
    let mut daemon = Daemon {
        host,
        is_hub: hub.is_some(),
        founder: switch.add(founder, Role::Founder)?,
        switch,
        spawner: Spawner::new()?,
        roster: Vec::new(),
        roster_has_changed: false,
        carriers: HashMap::new(),
        next_channel: hub.is_some().into(),
        is_stopping: false,
    };
    match hub {
        Some((launcher, members)) => daemon.start_members(&launcher, members, network_timeout),
        // It tells the hub that we are up.
        None => daemon.switch.send(daemon.founder, &Message::Beat),
    }
    // A daemon must not keep a file system busy.
    env::set_current_dir("/")?;
    let result = daemon.run(poll, &listener, signals, Pulse::new(network_timeout));
    drop(listener);
    daemon.stop();
    Ok(result?)
}

struct Daemon {
    host: String,
    is_hub: bool,
    founder: Token,
    switch: Switch,
    spawner: Spawner,
    roster: Vec<Member>,
    roster_has_changed: bool,
    /// The place in the roster of each ssh or srun that has not been reaped.
    carriers: HashMap<Pid, usize>,
    /// The hub's are odd and the others' even, so that the two ends of a link never pick the same.
    next_channel: u64,
    is_stopping: bool,
}

impl Daemon {
    fn start_members(&mut self, launcher: &Launcher, members: Vec<Member>, network_timeout: Duration) {
        (self.roster, self.roster_has_changed) = (members, true);
        for (place, Member { host, state, .. }) in self.roster.iter_mut().enumerate() {
            if *host == self.host {
                *state = State::Up;
                continue;
            }
            let started = launcher.start(host, SUBCOMMAND, &mut self.spawner).and_then(|(mut link, pid)| {
                self.carriers.insert(pid, place);
                link.send(&Message::Setup(Box::new(Setup {
                    host: host.clone(),
                    network_timeout,
                    hub: None,
                })));
                self.switch.add(link, Role::Member(place))
            });
            if let Err(cause) = started {
                *state = State::Lost(cause.to_string());
            }
        }
    }

    fn run(
        &mut self,
        mut poll: Poll,
        listener: &Socket,
        mut signals: Signals,
        mut pulse: Pulse,
    ) -> io::Result<()> {
        let mut events = Events::with_capacity(256);
        while !self.is_stopping {
            self.announce_roster();
            self.switch.flush();
            match poll.poll(
                &mut events,
                pulse.next_tick().map(|tick| tick.saturating_duration_since(Instant::now())),
            ) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                other => other?,
            }
            for event in &events {
                match event.token() {
                    LISTENER => self.accept(listener),
                    SIGNALS => {
                        self.is_stopping |= signals.wait()?.signal != Signal::CHILD;
                        iter::from_fn(process::reap).for_each(|(pid, _)| _ = self.carriers.remove(&pid));
                        // Another signal may be waiting behind this one.
                        poll.registry().reregister(
                            &mut SourceFd(&signals.as_raw_fd()),
                            SIGNALS,
                            Interest::READABLE,
                        )?;
                    }
                    token => self.hear(token).unwrap_or_else(|broken| self.lose(token, broken)),
                }
            }
            if pulse.ticks() {
                self.tick(&pulse);
            }
        }
        Ok(())
    }

    /// A client that cannot be served, for lack of descriptors, finds its connection closed.
    fn accept(&mut self, listener: &Socket) {
        while let Ok(Some(socket)) = listener.accept() {
            if let Ok(client) = Link::over(socket).and_then(|link| self.switch.add(link, Role::Client)) {
                self.switch.send(client, &Message::Roster(self.roster.clone()));
            }
        }
    }

    fn hear(&mut self, token: Token) -> Result<(), Broken> {
        while let Some(peer) = self.switch.peers.get_mut(&token) {
            if matches!(peer.role, Role::Tap | Role::Spent) {
                let Some(bytes) = peer.link.receive_bytes()? else { break };
                self.switch.forward((token, 0), bytes);
                continue;
            }
            let Some(message) = peer.link.receive()? else { break };
            match (message, peer.role) {
                (Message::Beat, Role::Member(place)) => self.set_state(place, State::Up),
                (Message::Beat, _) => {}
                (Message::Refusal(cause), _) => return Err(Broken(cause)),
                (Message::Roster(roster), Role::Founder) if !self.is_hub => self.roster = roster,
                (Message::Open { host, binary, .. }, Role::Client) => {
                    peer.role = Role::Tap;
                    self.open((token, 0), host, binary);
                }
                (Message::Open { channel, host, binary }, _) => self.open((token, channel), host, binary),
                (Message::Data { channel, bytes }, _) => self.switch.forward((token, channel), bytes),
                (Message::Close { channel }, _) => self.switch.part((token, channel)),
                (Message::Stop, _) if self.is_hub => self.is_stopping = true,
                (Message::Stop, _) => self.switch.send(self.founder, &Message::Stop),
                _ => return Err(Broken("its daemon speaks out of turn".into())),
            }
        }
        Ok(())
    }

    /// Starts an agent here, or has the next daemon on the way see to it.
    fn open(&mut self, from: End, host: String, binary: OsString) {
        let to = if host == self.host {
            let agent = launcher::run(
                &launcher::command_for(&binary, launcher::AGENT),
                &env::vars_os().collect(),
                &mut self.spawner,
            );
            agent.and_then(|(link, _)| Ok((self.switch.add(link, Role::Tap)?, 0)))
        } else {
            let place = self.roster.iter().position(|member| member.host == host);
            let next = if self.is_hub {
                place.and_then(|place| self.switch.find(&Role::Member(place)))
            } else {
                Some(self.founder)
            };
            next.ok_or_else(|| io::Error::other("the pool has lost it")).map(|next| {
                self.next_channel += 2;
                self.switch.send(next, &Message::Open { channel: self.next_channel, host, binary });
                (next, self.next_channel)
            })
        };
        match to {
            Ok(to) => self.switch.join(from, to),
            // What comes in place of an agent's greeting is shown to the user.
            Err(cause) => {
                self.switch.write(from, cause.to_string().into_bytes());
                self.switch.close(from);
            }
        }
    }

    fn tick(&mut self, pulse: &Pulse) {
        let mut silent = Vec::new();
        for (&token, peer) in &mut self.switch.peers {
            if matches!((peer.role, self.is_hub), (Role::Member(_), _) | (Role::Founder, false)) {
                silent.extend(pulse.beat(&mut peer.link, &Message::Beat).err().map(|broken| (token, broken)));
            }
        }
        silent.into_iter().for_each(|(token, broken)| self.lose(token, broken));
    }

    fn lose(&mut self, token: Token, Broken(cause): Broken) {
        match self.switch.remove(token).map(|peer| peer.role) {
            Some(Role::Member(place)) => {
                // Left alone, ssh would wait for a silent host as long as TCP does.
                let carrier = self.carriers.iter().filter(|&(_, &carried)| carried == place);
                carrier.for_each(|(&pid, _)| process::signal_child(pid, Signal::KILL));
                self.set_state(place, State::Lost(cause));
            }
            // `pool start` leaves once all are up. Before that, the user has interrupted it.
            Some(Role::Founder) => {
                self.is_stopping |=
                    !self.is_hub || self.roster.iter().any(|member| member.state == State::Starting);
            }
            _ => {}
        }
    }

    fn set_state(&mut self, place: usize, state: State) {
        self.roster_has_changed |= self.roster[place].state != state;
        self.roster[place].state = state;
    }

    fn announce_roster(&mut self) {
        let is = |wanted: fn(&State) -> bool| self.roster.iter().any(|member| wanted(&member.state));
        // A large pool would send a roster to each host for each login.
        if !self.roster_has_changed
            || is(|state| *state == State::Starting) && !is(|state| matches!(state, State::Lost(_)))
        {
            return;
        }
        self.roster_has_changed = false;
        let roster = Message::Roster(self.roster.clone());
        let hearers = self
            .switch
            .peers
            .values_mut()
            .filter(|peer| matches!(peer.role, Role::Member(_) | Role::Founder));
        hearers.for_each(|peer| peer.link.send(&roster));
    }

    /// Agents and other daemons end when their links close.
    fn stop(mut self) {
        self.switch
            .peers
            .retain(|_, peer| peer.role == Role::Client || self.is_hub && peer.role == Role::Founder);
        let start = Instant::now();
        while process::has_children() && start.elapsed() < STOP_PATIENCE {
            if process::reap().is_none() {
                thread::sleep(Duration::from_millis(5));
            }
        }
        process::kill_descendants();
        self.switch.peers.values_mut().for_each(|peer| peer.link.send(&Message::Stop));
        self.switch.flush();
    }
}
