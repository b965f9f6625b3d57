//! A few ranks in one process, each with a sink that records what it is told.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rankwire_datatype::{Buffer, Datatype, Named};
use rankwire_settings::Settings;
use rankwire_transport::fabric::Endpoint;
use rankwire_transport::network::{ALWAYS_WHOLE, Ending, Haste, Malformed, Network, Sink, Token};
use rankwire_transport::{Contact, Header, Peer, Secret};

/// Only a hang should reach this, even on an emulated machine.
const TIME_LIMIT: Duration = Duration::from_secs(120);

/// The record refuses frames with this header.
pub const REFUSED: Header = [u64::MAX; 3];

#[derive(Default)]
pub struct Record {
    pub frames: BTreeMap<Peer, Vec<(Header, Vec<u8>)>>,
    unfinished: BTreeMap<Peer, (Header, usize, Vec<u8>)>,
    pub finished: BTreeSet<Token>,
    /// The text of a loss, or `None` for a peer that has left.
    pub endings: BTreeMap<Peer, Option<String>>,
}

impl Record {
    pub fn count_from(&self, peer: Peer) -> usize {
        self.frames.get(&peer).map_or(0, Vec::len)
    }
}

impl Sink for Record {
    fn frame(&mut self, peer: Peer, header: Header, len: usize, start: &[u8]) -> Result<(), Malformed> {
        assert!(len > ALWAYS_WHOLE || start.len() == len);
        assert!(!self.endings.contains_key(&peer));
        if header == REFUSED {
            return Err(Malformed);
        }
        assert!(self.unfinished.insert(peer, (header, len, Vec::new())).is_none());
        self.more(peer, start)
    }

    fn more(&mut self, peer: Peer, bytes: &[u8]) -> Result<(), Malformed> {
        let (header, len, mut payload) = self.unfinished.remove(&peer).unwrap();
        payload.extend_from_slice(bytes);
        if payload.len() == len {
            self.frames.entry(peer).or_default().push((header, payload));
        } else {
            self.unfinished.insert(peer, (header, len, payload));
        }
        Ok(())
    }

    fn place_for_more(&mut self, _: Peer) -> Option<Buffer> {
        None
    }

    fn placed(&mut self, _: Peer, _: usize) {
        unreachable!("no place was given")
    }

    fn finished(&mut self, token: Token) {
        assert!(self.finished.insert(token), "{token} finished twice");
    }

    fn ended(&mut self, peer: Peer, ending: Ending) {
        let text = match ending {
            Ending::Left => None,
            Ending::Lost(text) => Some(text),
        };
        assert!(self.endings.insert(peer, text).is_none(), "{peer} ended twice");
    }
}

/// A buffer of zeroes that is never freed. With holes, it is every other byte.
pub fn buffer(len: usize, has_holes: bool) -> Buffer {
    let stride = 1 + usize::from(has_holes);
    let datatype = Datatype::vector(len as i64, 1, stride as i64, &Datatype::from(Named::Byte)).unwrap();
    // SAFETY: the memory is long enough, lasts for ever, and is reached through this buffer alone.
    unsafe { Buffer::new(vec![0; len * stride].leak().as_mut_ptr(), 1, &datatype) }
}

/// A buffer whose bytes depend on the seed, and do not repeat at any power of two.
pub fn pattern(len: usize, has_holes: bool, seed: u64) -> Buffer {
    let period = Vec::from_iter((0..251).map(|byte: u8| byte ^ seed as u8));
    let data = buffer(len, has_holes);
    data.unpack(0, &period.repeat(len / 251 + 1)[..len]);
    data
}

pub fn settings(descriptors: usize) -> Settings {
    Settings { fabric_descriptors: descriptors, iface: Some("lo".into()), ..Settings::default() }
}

pub struct Job {
    /// `None` once the rank's process would have ended.
    pub endpoints: Vec<Option<Endpoint>>,
    pub records: Vec<Record>,
    pub contacts: Arc<Mutex<Vec<Contact>>>,
    last_token: Token,
}

impl Job {
    pub fn new(ranks: usize, settings: &Settings) -> Job {
        Job::with_secrets(&vec![Secret([1, 2]); ranks], settings)
    }

    pub fn with_secrets(secrets: &[Secret], settings: &Settings) -> Job {
        let contacts = Arc::new(Mutex::new(Vec::new()));
        let open = |(me, &secret)| {
            let known = contacts.clone();
            let lookup = move |peer| {
                known
                    .lock()
                    .unwrap()
                    .get(peer as usize)
                    .cloned()
                    .ok_or(io::Error::other("it published nothing"))
            };
            let endpoint = Endpoint::open(
                settings,
                false,
                me,
                me as usize,
                secrets.len() as u32,
                secret,
                Arc::new(lookup),
            )
            .unwrap();
            contacts.lock().unwrap().push(Contact {
                host: format!("host{me}"),
                provider: endpoint.provider().into(),
                fabric_name: endpoint.name().into(),
                ..Contact::default()
            });
            Some(endpoint)
        };
        let endpoints = (0..).zip(secrets).map(open).collect();
        Job {
            endpoints,
            records: secrets.iter().map(|_| Record::default()).collect(),
            contacts,
            last_token: 0,
        }
    }

    pub fn rank(&mut self, rank: usize) -> &mut Endpoint {
        self.endpoints[rank].as_mut().unwrap()
    }

    pub fn token(&mut self) -> Token {
        self.last_token += 1;
        self.last_token
    }

    pub fn send(&mut self, from: usize, to: usize, header: Header, data: &Buffer) -> Token {
        self.send_with(Haste::Now, from, to, header, data)
    }

    pub fn send_with(
        &mut self,
        haste: Haste,
        from: usize,
        to: usize,
        header: Header,
        data: &Buffer,
    ) -> Token {
        let token = self.token();
        let (rank, to) = (self.rank(from), to as Peer);
        // The engine does the same.
        if haste == Haste::Now && rank.try_send(to, header, data) || rank.send(to, header, data, token, haste)
        {
            self.records[from].finished(token);
        }
        token
    }

    /// Starts a transfer of `len` bytes, and returns the sender's token and the receiver's.
    pub fn bulk(&mut self, from: usize, to: usize, data: &Buffer, into: &Buffer, len: usize) -> [Token; 2] {
        let [sent, expected] = [self.token(), self.token()];
        let landing = self.rank(to).expect_bulk(from as Peer, into, len, expected);
        self.rank(from).send_bulk(to as Peer, expected, landing, data, len, sent);
        [sent, expected]
    }

    /// Has rank 0 send rank 1 a frame, so that the provider has connected them.
    pub fn greet(&mut self) {
        let token = self.send(0, 1, [0; 3], &Buffer::empty());
        self.until(&[0, 1], |job| {
            job.records[1].count_from(0) == 1 && job.records[0].finished.contains(&token)
        });
        self.records[1].frames.clear();
    }

    pub fn poll(&mut self, rank: usize) -> bool {
        let endpoint = self.endpoints[rank].as_mut();
        endpoint.is_some_and(|endpoint| endpoint.poll(&mut self.records[rank]).unwrap())
    }

    /// Polls these ranks until `holds`. The others are computing.
    #[track_caller]
    pub fn until(&mut self, ranks: &[usize], mut holds: impl FnMut(&mut Job) -> bool) {
        let start = Instant::now();
        while !holds(self) {
            assert!(start.elapsed() < TIME_LIMIT, "gave up waiting");
            if ranks.iter().filter(|&&rank| self.poll(rank)).count() == 0 {
                std::thread::sleep(Duration::from_micros(50));
            }
        }
    }

    pub fn run_for(&mut self, ranks: &[usize], time: Duration) {
        let start = Instant::now();
        self.until(ranks, |_| start.elapsed() >= time);
    }
}
