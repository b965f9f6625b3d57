//! The thread that passes a host's records, and those of the hosts below it, towards mpiexec.
//!
//! It takes the next piece only once the last has left. So a slow disk or link holds back the ranks, and
//! no queue grows.

use std::collections::VecDeque;
use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use mio::{Events, Poll, Token};
use rankwire_sys::host;

use super::clock::Clock;
use super::names::Names;
use super::note::Note;
use super::reader::Reader;
use super::results::{Epilogue, Results};
use crate::link::{Broken, Link};

/// Ranks wake nobody when they record, so we look this often.
const TRACE_TICK: Duration = Duration::from_millis(4);
const TICK: Duration = Duration::from_millis(16);

pub enum Source {
    Rank(Reader),
    Branch(Box<Link>),
}

pub enum Destination {
    Results(Box<Results>),
    Parent(Box<Link>),
}

pub struct Collector {
    poll: Poll,
    /// Those that have not ended. They take turns.
    sources: VecDeque<Source>,
    destination: Destination,
    clock: Clock,
    names: Names,
    tick: Duration,
}

impl Collector {
    pub fn new(
        poll: Poll,
        mut sources: Vec<Source>,
        mut destination: Destination,
        names: Names,
        is_tracing: bool,
    ) -> io::Result<Self> {
        for source in &mut sources {
            if let Source::Branch(link) = source {
                link.register(poll.registry(), Token(1))?;
            }
        }
        let clock = match &mut destination {
            Destination::Results(results) => Clock::starting_at(results.origin),
            Destination::Parent(link) => {
                link.register(poll.registry(), Token(1))?;
                Clock::unset()
            }
        };
        let tick = if is_tracing { TRACE_TICK } else { TICK };
        Ok(Self { poll, sources: sources.into(), destination, clock, names, tick })
    }

    /// `stop_time` is set once this host's ranks are gone.
    pub fn run(mut self, stop_time: &OnceLock<u64>) -> Epilogue {
        let mut events = Events::with_capacity(64);
        // A parent that is gone is the agent's business.
        while self.talk_to_parent().is_ok() {
            let stop_time = stop_time.get().copied();
            let is_busy = self.clock.is_set() && self.take_turns(stop_time);
            if stop_time.is_some() && self.sources.is_empty() && self.has_room() {
                break;
            }
            // However it returns, we look at everything again.
            _ = self.poll.poll(&mut events, Some(if is_busy { Duration::ZERO } else { self.tick }));
        }
        match self.destination {
            Destination::Results(results) => results.finish(),
            Destination::Parent(_) => Epilogue::default(),
        }
    }

    fn talk_to_parent(&mut self) -> Result<(), Broken> {
        let Destination::Parent(link) = &mut self.destination else { return Ok(()) };
        while let Some(Note::Answer(time)) = link.receive()? {
            self.clock.hear(time, host::nanoseconds());
        }
        if self.clock.asks(host::nanoseconds()) {
            link.send(&Note::Question);
        }
        link.flush();
        Ok(())
    }

    fn has_room(&self) -> bool {
        !matches!(&self.destination, Destination::Parent(link) if !link.is_flushed())
    }

    /// Whether it is worth another round at once.
    fn take_turns(&mut self, stop_time: Option<u64>) -> bool {
        let mut is_busy = false;
        for _ in 0..self.sources.len() {
            let Some(mut source) = self.has_room().then(|| self.sources.pop_front()).flatten() else { break };
            let note = match &mut source {
                Source::Rank(reader) => {
                    match (reader.next_note(&self.clock, &mut self.names, stop_time), stop_time) {
                        (None, Some(_)) => continue,
                        (note, _) => note,
                    }
                }
                Source::Branch(link) => match link.receive() {
                    Ok(Some(Note::Question)) => {
                        link.send(&Note::Answer(self.clock.convert(host::nanoseconds())));
                        link.flush();
                        is_busy = true;
                        None
                    }
                    Ok(note) => note,
                    Err(_) => continue,
                },
            };
            // A rank's logbook that is far from full can wait for the tick.
            let can_wait =
                stop_time.is_none() && matches!(&source, Source::Rank(reader) if reader.is_drained());
            is_busy |= note.is_some() && !can_wait;
            note.into_iter().for_each(|note| self.pass_on(note));
            self.sources.push_back(source);
        }
        is_busy
    }

    fn pass_on(&mut self, note: Note) {
        match &mut self.destination {
            Destination::Results(results) => results.take(note),
            Destination::Parent(link) => {
                link.send(&note);
                link.flush();
            }
        }
    }
}
