//! Windows over messages alone. This is the origin's side, and [`server`] is the target's.

mod exposed;
mod link;
mod lock_queue;
mod server;
mod sync;
mod wire;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use atomic_waker::AtomicWaker;
pub use exposed::{Attached, Exposed};
use rankwire_datatype::Buffer;
use rankwire_engine::Operation;
use rankwire_sys::lock::BiasedLock;
pub use wire::Tag;

use self::link::{Link, Sequel};
use self::server::Server;
use self::wire::{Command, MOST_DATA, Strip, encode, pieces};
use super::Shape;
use super::access::Place;
use super::update::Update;
use crate::Comm;
use crate::p2p::{Mode, Source};
use crate::request::Promise;
use crate::scratch::Scratch;

pub struct Remote {
    comm: Arc<Comm>,
    exposed: Exposed,
    /// The shape of every rank's part, if they are all alike.
    common_shape: Option<Shape>,
    /// Only for the ranks that have been targets. Replies are matched in order, so a request and the
    /// receive of its reply start under this lock. Nothing waits under it.
    links: BiasedLock<BTreeMap<usize, Link>>,
    /// Whether the epoch is that of an `MPI_Win_lock_all`, which locks a target at its first access.
    locks_on_access: AtomicBool,
    is_closed: AtomicBool,
    /// Wakes the server when that changes.
    closing: AtomicWaker,
    server: OnceLock<Promise>,
}

impl Remote {
    /// Serves other origins from now until [`Remote::close`].
    pub fn start(comm: Arc<Comm>, exposed: Exposed, common_shape: Option<Shape>) -> Arc<Remote> {
        let (locks_on_access, is_closed, closing, server) = Default::default();
        let links = BiasedLock::new(BTreeMap::new());
        let remote = Arc::new(Remote {
            comm,
            exposed,
            common_shape,
            links,
            locks_on_access,
            is_closed,
            closing,
            server,
        });
        let serving = Server::new(remote.clone()).run();
        remote.server.get_or_init(|| {
            Promise::spawn(remote.comm.lane, async {
                serving.await;
                crate::Result::Ok(())
            })
        });
        remote
    }

    pub fn attached(&self) -> Option<&Attached> {
        if let Exposed::Dynamic(attached) = &self.exposed { Some(attached) } else { None }
    }

    fn with_link<R>(&self, rank: usize, act: impl FnOnce(&mut Link) -> R) -> R {
        act(self.links.lock().entry(rank).or_default())
    }

    /// `None` if the message has gone already.
    fn send(&self, rank: usize, tag: Tag, data: &Buffer) -> Option<Operation> {
        let send = self.comm.start_send(data, Some(rank), tag as i32, Mode::Standard, 0);
        let mut send = send.expect("only a buffered send can fail");
        send.check().is_none().then_some(send)
    }

    fn receive(&self, rank: usize, tag: Tag, room: Buffer) -> Operation {
        self.comm.start_receive(room, Source::Rank(rank), tag as i32, 0)
    }

    fn send_request(&self, rank: usize, link: &mut Link, request: Vec<u8>) {
        let request = Scratch::from(request);
        if let Some(send) = self.send(rank, Tag::Request, &request.buffer()) {
            link.push(send, Sequel::Sent { _from: Some(request) });
        }
    }

    /// Waits until the link has room, and then starts transfers on it.
    fn issue(&self, rank: usize, start: impl FnOnce(&mut Link)) {
        let mut start = Some(start);
        self.comm.lane.wait_for(|| {
            self.with_link(rank, |link| start.take_if(|_| link.has_room()).map(|start| start(link)))
        });
    }

    /// Sends a request that has no reply.
    fn write(&self, rank: usize, request: Vec<u8>) {
        self.issue(rank, |link| {
            link.needs_flush = true;
            self.send_request(rank, link, request);
        });
    }

    /// Sends a request whose reply is those bytes of a buffer. A receive can fill only its start.
    fn fetch(&self, place: Place, request: Vec<u8>, into: &Buffer, bytes: Range<usize>) {
        let (rank, disp) = (place.target.rank, place.target.disp);
        let staged =
            (bytes.start > 0).then(|| (Scratch::from(vec![0; bytes.len()]), into.clone(), bytes.start));
        let room = staged.as_ref().map_or_else(|| into.clone(), |(scratch, ..)| scratch.buffer());
        self.issue(rank, |link| {
            link.push(self.receive(rank, Tag::Reply, room), Sequel::Fetched { disp, staged });
            self.send_request(rank, link, request);
        });
    }

    pub fn put(&self, origin: &Buffer, place: Place) {
        let rank = place.target.rank;
        if origin.len() > MOST_DATA
            && let Some(run) = single_run(place, origin.len())
        {
            return self.issue(rank, |link| {
                link.needs_flush = true;
                self.send_request(rank, link, encode(Command::LongPut, &[run], 0, |_| ()));
                if let Some(send) = self.send(rank, Tag::Data, origin) {
                    link.push(send, Sequel::Sent { _from: None });
                }
            });
        }
        for (bytes, strips) in pieces(place, 0..origin.len(), 1) {
            self.write(
                rank,
                encode(Command::Put, &strips, bytes.len(), |data| origin.pack(bytes.start, data)),
            );
        }
    }

    pub fn get(&self, origin: &Buffer, place: Place, len: usize) {
        let get = |bytes, strips: &[Strip]| {
            self.fetch(place, encode(Command::Get, strips, 0, |_| ()), origin, bytes)
        };
        match single_run(place, len) {
            Some(run) => get(0..len, &[run]),
            None => pieces(place, 0..len, 1).for_each(|(bytes, strips)| get(bytes, &strips)),
        }
    }

    pub fn update(
        &self,
        update: Update,
        origin: &Buffer,
        result: Option<&Buffer>,
        place: Place,
        bytes: Range<usize>,
    ) {
        let command = Command::Update { update, fetches: result.is_some() };
        for (bytes, strips) in pieces(place, bytes, update.element.size()) {
            let pack = |operand: &mut [u8]| update.pack_operand(origin, bytes.start, operand);
            let request = encode(command, &strips, update.operand_len(bytes.len()), pack);
            match result {
                Some(result) => self.fetch(place, request, result, bytes),
                None => self.write(place.target.rank, request),
            }
        }
    }
}

/// The first `len` bytes of a place, if they are one run.
fn single_run(place: Place, len: usize) -> Option<Strip> {
    place.runs(0..len).next().filter(|&(_, first)| first == len).map(|(offset, len)| Strip::run(offset, len))
}
