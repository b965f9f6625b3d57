//! The agent at the other end of a link: our parent, or one that we have started.

use std::io;

use mio::{Registry, Token};

use super::message::{Message, Put};
use super::streams::Streams;
use crate::link::{Broken, Link};
use crate::pulse::Pulse;

/// Keeps frames short, however large the job.
const PUTS_PER_MESSAGE: usize = 512;

pub struct Neighbour {
    link: Option<Link>,
    pub streams: Streams,
}

impl Neighbour {
    pub fn new(mut link: Link, mut streams: Streams, registry: &Registry, token: Token) -> io::Result<Self> {
        link.register(registry, token)?;
        streams.register(registry, token)?;
        Ok(Self { link: Some(link), streams })
    }

    pub fn is_linked(&self) -> bool {
        self.link.is_some()
    }

    /// Until it has greeted, it has been told nothing, and so has started nothing.
    pub fn awaits_greeting(&self) -> bool {
        self.link.as_ref().is_some_and(Link::awaits_greeting)
    }

    pub fn send(&mut self, message: &Message) {
        self.link.iter_mut().for_each(|link| link.send(message));
    }

    pub fn send_puts(&mut self, puts: &[Put]) {
        puts.chunks(PUTS_PER_MESSAGE).for_each(|chunk| self.send(&Message::Puts(chunk.to_vec())));
    }

    pub fn flush(&mut self) {
        self.link.iter_mut().for_each(Link::flush);
    }

    pub fn is_flushed(&self) -> bool {
        self.link.as_ref().is_none_or(Link::is_flushed)
    }

    /// The next message, but for beats and streams, which it sees to itself.
    pub fn receive(&mut self) -> Result<Option<Message>, Broken> {
        while let Some(message) = self.link.as_mut().map_or(Ok(None), Link::receive)? {
            match message {
                Message::Beat => {}
                Message::Flow(flow) => self.streams.accept(flow),
                other => return Ok(Some(other)),
            }
        }
        self.streams.pump(|flow| {
            if let Some(link) = &mut self.link {
                link.send(&Message::Flow(flow));
            }
        });
        Ok(None)
    }

    pub fn tick(&mut self, pulse: &Pulse) -> Result<(), Broken> {
        self.link.as_mut().map_or(Ok(()), |link| pulse.beat(link, &Message::Beat))
    }

    pub fn close(&mut self) {
        self.link = None;
        self.streams.cut();
        self.streams.pump(drop);
    }
}
