//! This process's connections to and from the ranks of other jobs.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::os::fd::RawFd;
use std::sync::Arc;

use rankwire_sys::socket::{Kind, Socket, Watcher};

use super::directory::{Card, Directory, Job};
use crate::{Header, Peer};

/// A few of these fit in a socket's default buffer.
pub const LARGEST_FRAME: usize = 48 << 10;
const HEADER: usize = size_of::<Header>();
/// The frames to take from one connection before the others have their turn.
const FRAMES_PER_TURN: usize = 16;

/// Names this protocol and the engine's frames. It changes with either.
const VERSION: u64 = u64::from_le_bytes(*b"rankwir1");
/// Shorter than any frame.
const FAREWELL: &[u8] = b"bye";

pub enum Event<'a> {
    Frame(Peer, Header, &'a [u8]),
    /// The peer takes no more frames, and all that it has sent has been reported.
    Left(Peer),
    /// That rank of a leased job has ended without a farewell.
    Died(u32),
}

struct Inbound {
    socket: Socket,
    /// `None` until its greeting has come.
    sender: Option<(Peer, Arc<Job>)>,
}

struct Outbound {
    socket: Socket,
    job: Arc<Job>,
    is_full: bool,
}

/// An error from it is a lack of resources here, never a peer's doing.
pub struct Endpoint {
    directory: Arc<Directory>,
    me: Peer,
    listener: Option<Socket>,
    watcher: Arc<Watcher>,
    inbound: HashMap<RawFd, Inbound>,
    outbound: HashMap<Peer, Outbound>,
    /// The peers to report as having left.
    left: Vec<Peer>,
    /// There may be connections that nothing needs.
    is_untidy: bool,
    packet: Box<[u8]>,
}

fn name(job: u64, rank: u32) -> String {
    format!("rankwire-{job:016x}-{rank}")
}

fn words<const N: usize>(bytes: &[u8]) -> Option<[u64; N]> {
    let (words, []) = bytes.as_chunks() else { return None };
    Some(<[[u8; 8]; N]>::try_from(words).ok()?.map(u64::from_le_bytes))
}

fn is_absence(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, NotConnected, PermissionDenied};
    matches!(error.kind(), BrokenPipe | ConnectionRefused | ConnectionReset | NotConnected | PermissionDenied)
}

impl Endpoint {
    pub fn new(directory: Arc<Directory>, me: Peer, watcher: Arc<Watcher>) -> Endpoint {
        let (listener, inbound, outbound, left) = Default::default();
        let packet = vec![0; HEADER + LARGEST_FRAME].into();
        Endpoint { directory, me, listener, watcher, inbound, outbound, left, is_untidy: false, packet }
    }

    /// Other jobs can dial this process from now on.
    pub fn listen(&mut self) -> io::Result<()> {
        if self.listener.is_none() {
            let listener = Socket::listen(Kind::Packets, &name(self.directory.own.id, self.me))?;
            self.watcher.add(&listener)?;
            self.listener = Some(listener);
        }
        Ok(())
    }

    /// Other jobs see this process as having left, and so wait for no answer from it.
    pub fn stop_listening(&mut self) {
        let inbound = self.inbound.drain().map(|(_, inbound)| inbound.socket);
        self.listener.take().into_iter().chain(inbound).for_each(|socket| self.watcher.close(socket));
    }

    /// Whether there is any other job to hear from.
    pub fn is_in_use(&self) -> bool {
        !(self.inbound.is_empty() && self.outbound.is_empty())
            || self.has_news()
            || self.directory.knows_others()
    }

    /// Returns false if there is no room yet. A frame for a peer that has left is dropped.
    pub fn try_send(
        &mut self,
        peer: Peer,
        header: Header,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> io::Result<bool> {
        let sent = self.dial(peer).and_then(|()| {
            let outbound = self.outbound.get_mut(&peer).ok_or(ErrorKind::NotConnected)?;
            if outbound.is_full {
                return Ok(false);
            }
            let packet = &mut self.packet[..HEADER + len];
            packet[..HEADER].copy_from_slice(header.map(u64::to_le_bytes).as_flattened());
            fill(&mut packet[HEADER..]);
            match outbound.socket.send(packet) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    outbound.is_full = true;
                    self.watcher.watch_for_room(&outbound.socket, true).map(|()| false)
                }
                other => other.map(|_| true),
            }
        });
        match sent {
            // So many are dialling the peer that its queue is full.
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(false),
            Err(error) if is_absence(&error) => {
                self.note_leaving(peer);
                Ok(true)
            }
            other => other,
        }
    }

    fn dial(&mut self, peer: Peer) -> io::Result<()> {
        if self.outbound.contains_key(&peer) {
            return Ok(());
        }
        let job = self.directory.job_of(peer).ok_or(ErrorKind::NotConnected)?;
        let socket = Socket::connect(Kind::Packets, &name(job.card.id, peer - job.first))?;
        let [id, secret, ranks] = self.directory.own.to_words();
        let greeting = [VERSION, job.card.secret, id, secret, ranks, self.me.into()];
        socket.send(greeting.map(u64::to_le_bytes).as_flattened())?;
        self.watcher.add(&socket)?;
        self.is_untidy |= !job.is_leased();
        self.outbound.insert(peer, Outbound { socket, job, is_full: false });
        Ok(())
    }

    fn note_leaving(&mut self, peer: Peer) {
        if let Some(outbound) = self.outbound.remove(&peer) {
            self.watcher.close(outbound.socket);
        }
        self.left.push(peer);
        self.is_untidy = true;
    }

    /// Whether [`Endpoint::poll`] has news that no socket will announce.
    pub fn has_news(&self) -> bool {
        !self.left.is_empty()
    }

    /// Reports what has happened, each peer's frames in order. Returns whether anything has.
    pub fn poll(&mut self, report: &mut dyn FnMut(Event)) -> io::Result<bool> {
        let mut moved = self.has_news();
        for number in self.watcher.ready() {
            moved = true;
            if self.listener.as_ref().is_some_and(|listener| listener.number() == number) {
                self.accept(report)?;
            } else if self.inbound.contains_key(&number) {
                self.read(number, FRAMES_PER_TURN, report);
            } else {
                self.attend_outbound(number)?;
            }
        }
        if self.has_news() {
            self.accept(report)?;
            for number in self.inbound.keys().copied().collect::<Vec<_>>() {
                self.read(number, usize::MAX, report);
            }
            self.left.drain(..).for_each(|peer| report(Event::Left(peer)));
        }
        Ok(moved)
    }

    /// The socket has room again, or its receiver has closed it.
    fn attend_outbound(&mut self, number: RawFd) -> io::Result<()> {
        let found = self.outbound.iter_mut().find(|(_, outbound)| outbound.socket.number() == number);
        let Some((&peer, outbound)) = found else { return Ok(()) };
        if outbound.socket.receive(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
            outbound.is_full = false;
            return self.watcher.watch_for_room(&outbound.socket, false);
        }
        self.note_leaving(peer);
        Ok(())
    }

    fn accept(&mut self, report: &mut dyn FnMut(Event)) -> io::Result<()> {
        while let Some(socket) = self.listener.as_ref().map_or(Ok(None), Socket::accept)? {
            self.watcher.add(&socket)?;
            let number = socket.number();
            self.inbound.insert(number, Inbound { socket, sender: None });
            // In the order of their coming, so that a peer's earlier connection is known before its next.
            self.read(number, 1, report);
        }
        Ok(())
    }

    fn read(&mut self, number: RawFd, most: usize, report: &mut dyn FnMut(Event)) {
        for _ in 0..most {
            let Some(Inbound { socket, sender }) = self.inbound.get(&number) else { return };
            let packet = match socket.receive(&mut self.packet) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                received => &self.packet[..received.unwrap_or(0)],
            };
            let header = packet.get(..HEADER).and_then(words);
            match (sender, header) {
                (Some((peer, _)), Some(header)) => report(Event::Frame(*peer, header, &packet[HEADER..])),
                (Some((peer, job)), None) => {
                    if packet != FAREWELL && job.is_leased() {
                        report(Event::Died(peer - job.first));
                    }
                    return self.close_inbound(number);
                }
                (None, _) => match self.greeter(packet) {
                    Some(sender) => self.admit(number, sender, report),
                    None => return self.close_inbound(number),
                },
            }
        }
    }

    fn greeter(&self, packet: &[u8]) -> Option<(Peer, Arc<Job>)> {
        let [version, proof, id, secret, ranks, rank] = words(packet)?;
        let is_valid = version == VERSION && proof == self.directory.own.secret && rank < ranks;
        let job = self.directory.meet(Card::from_words([id, secret, ranks]).filter(|_| is_valid)?)?;
        Some((job.first + rank as u32, job))
    }

    fn admit(&mut self, number: RawFd, sender: (Peer, Arc<Job>), report: &mut dyn FnMut(Event)) {
        // It has closed any earlier connection, whose frames come first.
        if let Some(earlier) = self.inbound_from(sender.0) {
            self.read(earlier, usize::MAX, report);
        }
        self.inbound.entry(number).and_modify(|inbound| inbound.sender = Some(sender));
    }

    fn close_inbound(&mut self, number: RawFd) {
        if let Some(inbound) = self.inbound.remove(&number) {
            self.watcher.close(inbound.socket);
        }
        self.is_untidy = true;
    }

    /// Whether it is worth calling [`Endpoint::hang_up`].
    pub fn is_untidy(&mut self) -> bool {
        self.is_untidy |= self.directory.take_released();
        self.is_untidy
    }

    /// Closes the connections to jobs without a lease, or to all, except where a peer `is_busy` or has
    /// no room for the farewell. Returns the peers whose connections it closed.
    pub fn hang_up(&mut self, on_all: bool, is_busy: impl Fn(Peer) -> bool) -> io::Result<Vec<Peer>> {
        self.is_untidy = false;
        let mut closed = Vec::new();
        for (&peer, outbound) in self.outbound.iter_mut().filter(|(_, to)| on_all || !to.job.is_leased()) {
            if is_busy(peer) || outbound.is_full {
                self.is_untidy = true;
            } else if outbound.socket.send(FAREWELL).is_err_and(|error| !is_absence(&error)) {
                (self.is_untidy, outbound.is_full) = (true, true);
                self.watcher.watch_for_room(&outbound.socket, true)?;
            } else {
                closed.push(peer);
            }
        }
        for outbound in closed.iter().filter_map(|peer| self.outbound.remove(peer)) {
            self.watcher.close(outbound.socket);
        }
        Ok(closed)
    }

    pub fn is_connected(&self, peer: Peer) -> bool {
        self.outbound.contains_key(&peer) || self.inbound_from(peer).is_some()
    }

    fn inbound_from(&self, peer: Peer) -> Option<RawFd> {
        let is_it = |inbound: &Inbound| inbound.sender.as_ref().is_some_and(|(sender, _)| *sender == peer);
        self.inbound.iter().find_map(|(&number, inbound)| is_it(inbound).then_some(number))
    }

    pub fn has_hung_up(&self) -> bool {
        self.outbound.is_empty()
    }
}
