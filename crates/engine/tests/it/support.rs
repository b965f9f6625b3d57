//! Jobs, and transfers that own their memory.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use rankwire_datatype::{Buffer, Datatype, Named};
use rankwire_engine::{ANYONE, Engine, Envelope, Lane, Operation, Outcome, Outgoing, Peer, World};
use rankwire_job::control::Control;
use rankwire_settings::Settings;
use rankwire_sys::topology::Topology;

/// Only a test that hangs takes this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub const SHORT: usize = 100;
pub const EAGER: usize = 3000;
/// Many times what a channel holds under [`small`].
pub const LONG: usize = 40_000;

/// Low limits, and channels of a few 1 KiB frames.
pub fn small() -> Settings {
    let (shm_queue_size, shm_ring_size) = (4096, Some(4096));
    Settings { short_limit: SHORT, eager_limit: EAGER, shm_queue_size, shm_ring_size, ..Settings::default() }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cores {
    Plenty,
    Oversubscribed,
}

/// Direct copies on, off and forced, each oversubscribed and not.
pub fn variants(base: Settings) -> impl Iterator<Item = (Cores, Settings)> {
    let off = Settings { shm_direct: false, ..base.clone() };
    let forced = Settings { shm_direct_threshold: Some(base.eager_limit), ..base.clone() };
    [base, off, forced]
        .into_iter()
        .flat_map(|each| [(Cores::Plenty, each.clone()), (Cores::Oversubscribed, each)])
}

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// The bytes of the message with that number.
pub fn content(number: u32, len: usize) -> &'static [u8] {
    static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut random = Random(1);
        (0..3 << 20).map(|_| random.below(256) as u8).collect()
    });
    &NOISE[number as usize..][..len]
}

/// A buffer's length, and whether it has holes.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Dense(usize),
    /// Every other byte.
    Sparse(usize),
}

pub const SHAPES: [fn(usize) -> Shape; 2] = [Shape::Dense, Shape::Sparse];

const BLANK: u8 = 0xa5;

pub struct Memory {
    /// The data, its holes, and a margin behind it.
    bytes: Vec<u8>,
    stride: usize,
    pub buffer: Buffer,
}

impl Memory {
    pub fn blank(shape: Shape) -> Memory {
        let (len, stride) = match shape {
            Shape::Dense(len) => (len, 1),
            Shape::Sparse(len) => (len, 2),
        };
        let datatype = Datatype::resized(&Named::Byte.into(), 0, stride as isize).unwrap();
        let mut bytes = vec![BLANK; len * stride + 64];
        // SAFETY: the items lie in `bytes`, which the tests keep until the operation on it has ended.
        let buffer = unsafe { Buffer::new(bytes.as_mut_ptr(), len, &datatype) };
        Memory { bytes, stride, buffer }
    }

    pub fn of_message(number: u32, shape: Shape) -> Memory {
        let memory = Memory::blank(shape);
        memory.buffer.unpack(0, content(number, memory.buffer.len()));
        memory
    }

    /// Whether it starts with `data`, and every other byte is untouched.
    pub fn holds(&self, data: &[u8]) -> bool {
        let mut expected = vec![BLANK; self.bytes.len()];
        match self.stride {
            1 => expected[..data.len()].copy_from_slice(data),
            stride => (0..data.len()).for_each(|place| expected[place * stride] = data[place]),
        }
        self.bytes == expected
    }

    /// Overwrites the start, as a program may once its send is complete.
    pub fn reuse(&self, len: usize) {
        self.buffer.unpack(0, &vec![0; len]);
    }
}

/// An operation and its memory, which is dropped after it.
pub struct Transfer(Option<(Operation, Memory)>);

impl Transfer {
    pub fn new(shape: Shape, start: impl FnOnce(Buffer) -> Operation) -> Transfer {
        let memory = Memory::blank(shape);
        Transfer(Some((start(memory.buffer.clone()), memory)))
    }

    pub fn check(&mut self) -> Option<Outcome> {
        self.0.as_mut().unwrap().0.check()
    }

    pub fn cancel(&self) {
        self.0.as_ref().unwrap().0.cancel();
    }

    pub fn memory(&self) -> &Memory {
        &self.0.as_ref().unwrap().1
    }

    pub fn into_parts(mut self) -> (Operation, Memory) {
        self.0.take().unwrap()
    }

    /// Asserts that this receive has ended with as much of that message as fits.
    #[track_caller]
    pub fn assert_got(&mut self, number: u32, len: usize) {
        let outcome = self.check().expect("the receive has not ended");
        let received = len.min(self.memory().buffer.len());
        assert_eq!(
            outcome,
            Outcome { signature: number, cancelled: false, len, received, ..outcome },
            "the wrong message"
        );
        assert!(self.memory().holds(content(number, received)), "wrong bytes in {outcome:?}");
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        // Withdrawing would wait for a peer that a failed test no longer drives.
        if std::thread::panicking() {
            std::mem::forget(self.0.take());
        }
    }
}

pub fn envelope(source: i32, tag: i32) -> Envelope {
    Envelope { context: 8, source, tag }
}

/// One lane of one rank. A message's number is its signature, and chooses its bytes.
#[derive(Clone, Copy)]
pub struct Rank {
    pub lane: &'static Lane,
    pub me: Peer,
}

impl Rank {
    pub fn outgoing(self, to: Rank, tag: i32, number: u32) -> Outgoing {
        Outgoing { peer: to.me, envelope: envelope(self.me as i32, tag), signature: number }
    }

    pub fn start_send(self, to: Outgoing, shape: Shape, synchronous: bool) -> Transfer {
        let memory = Memory::of_message(to.signature, shape);
        Transfer(Some((self.lane.send(to, &memory.buffer, synchronous, 0), memory)))
    }

    pub fn send(self, to: Rank, tag: i32, number: u32, shape: Shape) -> Transfer {
        self.start_send(self.outgoing(to, tag, number), shape, false)
    }

    /// Tries the inline path first, as the layer above does.
    pub fn receive(self, source: i32, tag: i32, shape: Shape) -> Transfer {
        let pattern = envelope(source, tag);
        Transfer::new(shape, |buffer| {
            match self.lane.try_receive(Peer::try_from(source).unwrap_or(ANYONE), pattern, &buffer) {
                Some(outcome) => Operation::complete(self.lane, outcome),
                None => self.lane.receive(pattern, buffer, 0),
            }
        })
    }

    pub fn wait(self, transfer: &mut Transfer) -> Outcome {
        self.lane.wait_for(|| transfer.check())
    }

    pub fn in_lane(self, number: usize) -> Rank {
        Rank { lane: self.lane.engine().lane(number), ..self }
    }
}

fn controls<const N: usize>(cores: usize) -> [Control; N] {
    let first = Control::create(N, &Topology::flat(cores)).unwrap();
    std::array::from_fn(|_| Control::open(first.fd().try_clone_to_owned().unwrap(), N).unwrap())
}

pub fn start<const N: usize>(cores: Cores, settings: &Settings) -> [Rank; N] {
    let mut peers = 0..;
    controls(if cores == Cores::Oversubscribed { 1 } else { N }).map(|control| {
        let me = peers.next().unwrap();
        let world = World::on_one_host(&control, settings);
        Rank { lane: Engine::start(control, world, me, settings.clone()).unwrap().lane(0), me }
    })
}

/// Lets these ranks make progress until nothing moves.
pub fn settle<const N: usize>(ranks: [Rank; N]) {
    while ranks.iter().fold(false, |moved, rank| rank.lane.progress_everywhere() | moved) {}
}

/// Sends enough each way for a pair to leave the shared queue for rings.
pub fn make_busy(a: Rank, b: Rank) {
    for (from, to) in [(a, b), (b, a)].repeat(10) {
        let _send = from.send(to, 0, 0, Shape::Dense(1));
        let mut receive = to.receive(from.me as i32, 0, Shape::Dense(1));
        settle([a, b]);
        receive.assert_got(0, 1);
    }
}

/// Pauses all ranks, drains their channels in an order that the seed picks, and moves them to fresh shared memory.
pub fn move_house<const N: usize>(ranks: [Rank; N], seed: u64) {
    let (mut paused, mut is_done) = (ranks.map(|_| None), [false; N]);
    let mut random = Random(seed);
    until(|| {
        let (rank, drains) = (random.below(N), random.below(2) == 0);
        let engine = ranks[rank].lane.engine();
        match &mut paused[rank] {
            None if drains => paused[rank] = Some(engine.pause()),
            None => _ = ranks[rank].lane.progress(),
            Some(paused) if drains => is_done[rank] |= paused.drain(),
            Some(paused) => _ = paused.progress(),
        }
        is_done == [true; N]
    });
    paused.iter_mut().flatten().for_each(|rank| rank.close().unwrap());
    for ((paused, control), rank) in paused.iter_mut().flatten().zip(controls::<N>(N)).zip(ranks) {
        let settings = rank.lane.engine().settings().clone();
        let world = World::on_one_host(&control, &settings);
        paused.reopen(control, world, settings).unwrap();
    }
}

#[track_caller]
pub fn until(mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < PATIENCE, "the test hangs");
        std::thread::yield_now();
    }
}
