//! Carries the standard streams over a link, from a pipe at one end to a pipe at the other.
//!
//! The sender may have only so much under way. So a slow reader holds back the ranks that write,
//! while the link stays free for other messages and no queue grows.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;

use mio::unix::pipe::{Receiver, Sender};
use mio::{Interest, Registry, Token};
use serde::{Deserialize, Serialize};

use crate::profile::Duct;

const WINDOW: usize = 256 << 10;
const READ_SIZE: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stream {
    Input,
    Output,
    Errors,
    /// Between the threads that collect a profile, in both directions.
    Records,
}

#[derive(Serialize, Deserialize)]
pub enum Flow {
    Data(Stream, #[serde(with = "serde_bytes")] Vec<u8>),
    End(Stream),
    /// That many bytes have left the receiver's queue.
    Taken(Stream, usize),
}

/// The streams that have not ended.
#[derive(Default)]
pub struct Streams {
    sources: Vec<Source>,
    sinks: Vec<Sink>,
}

struct Source {
    stream: Stream,
    pipe: Receiver,
    under_way: usize,
}

struct Sink {
    stream: Stream,
    pipe: Sender,
    queue: VecDeque<u8>,
    has_ended: bool,
}

impl Streams {
    pub fn send_from(&mut self, stream: Stream, pipe: OwnedFd) {
        self.sources.push(Source { stream, pipe: pipe.into(), under_way: 0 });
    }

    pub fn receive_into(&mut self, stream: Stream, pipe: OwnedFd) {
        self.sinks.push(Sink { stream, pipe: pipe.into(), queue: VecDeque::new(), has_ended: false });
    }

    pub fn carry_records(&mut self, duct: Option<Duct>) {
        if let Some(Duct { outgoing, incoming }) = duct {
            self.send_from(Stream::Records, outgoing);
            self.receive_into(Stream::Records, incoming);
        }
    }

    pub fn register(&mut self, registry: &Registry, token: Token) -> io::Result<()> {
        for Source { pipe, .. } in &mut self.sources {
            pipe.set_nonblocking(true)?;
            registry.register(pipe, token, Interest::READABLE)?;
        }
        for Sink { pipe, .. } in &mut self.sinks {
            pipe.set_nonblocking(true)?;
            registry.register(pipe, token, Interest::WRITABLE)?;
        }
        Ok(())
    }

    pub fn accept(&mut self, flow: Flow) {
        let (Flow::Data(stream, _) | Flow::End(stream) | Flow::Taken(stream, _)) = flow;
        let source = self.sources.iter_mut().find(|source| source.stream == stream);
        let sink = self.sinks.iter_mut().find(|sink| sink.stream == stream);
        match (flow, source, sink) {
            (Flow::Taken(_, count), Some(source), _) => {
                source.under_way = source.under_way.saturating_sub(count)
            }
            (Flow::Data(_, bytes), _, Some(sink)) => sink.queue.extend(bytes),
            (Flow::End(_), _, Some(sink)) => sink.has_ended = true,
            _ => {}
        }
    }

    /// Reads and writes the pipes as far as they allow.
    pub fn pump(&mut self, mut send: impl FnMut(Flow)) {
        self.sources.retain_mut(|source| source.pump(&mut send));
        self.sinks.retain_mut(|sink| sink.pump(&mut send));
    }

    /// Without the link, only what has arrived can still be delivered.
    pub fn cut(&mut self) {
        self.sources.clear();
        self.sinks.iter_mut().for_each(|sink| sink.has_ended = true);
    }

    pub fn all_sent(&self) -> bool {
        self.sources.is_empty()
    }

    pub fn all_delivered(&self) -> bool {
        self.sinks.is_empty()
    }
}

impl Source {
    /// Whether the stream goes on.
    fn pump(&mut self, send: &mut impl FnMut(Flow)) -> bool {
        let mut bytes = [0; READ_SIZE];
        while self.under_way < WINDOW {
            match self.pipe.read(&mut bytes) {
                Ok(count @ 1..) => {
                    self.under_way += count;
                    send(Flow::Data(self.stream, bytes[..count].to_vec()));
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                _ => {
                    send(Flow::End(self.stream));
                    return false;
                }
            }
        }
        true
    }
}

impl Sink {
    /// Whether the stream goes on.
    fn pump(&mut self, send: &mut impl FnMut(Flow)) -> bool {
        let queued = self.queue.len();
        while !self.queue.is_empty() {
            match self.pipe.write(self.queue.as_slices().0) {
                Ok(count) => drop(self.queue.drain(..count)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                // Input that nobody wants stays unread, but output has to be drained for the job to end.
                Err(_) if self.stream == Stream::Input => return false,
                Err(_) => self.queue.clear(),
            }
        }
        if self.queue.len() < queued {
            send(Flow::Taken(self.stream, queued - self.queue.len()));
        }
        !(self.has_ended && self.queue.is_empty())
    }
}
