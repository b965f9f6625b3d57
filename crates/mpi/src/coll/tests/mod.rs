//! Every algorithm against a plain reference, with a thread for each rank.

mod calls;
mod cliques;
mod inter;
mod mismatches;
mod moves;
mod node;
mod reductions;

use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use rankwire_datatype::{Buffer, Datatype, Named, Operator};
use rankwire_engine::Lookup;
use rankwire_job::control::Control;
use rankwire_settings::Settings;
use rankwire_sys::topology::Topology;

use super::select::{Algorithm, Operation};
use super::*;
use crate::constructors::{create_inter, dup, split};
use crate::scratch::Scratch;
use crate::{Runtime, world};

/// Only a test that hangs takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Runs `test` on every rank of a new world, and fails as soon as one of them does.
fn job(ranks: usize, cores: usize, settings: Settings, test: impl Fn(&Arc<Comm>) + Copy + Send + 'static) {
    let first = Control::create(ranks, &Topology::flat(cores)).unwrap();
    let (tell, told) = mpsc::channel();
    let control = || Control::open(first.fd().try_clone_to_owned().unwrap(), ranks).unwrap();
    let runtimes =
        Vec::from_iter((0..ranks as u32).map(|me| Runtime::attach(control(), me, settings.clone()).unwrap()));
    if !runtimes[0].engine.world.cliques.is_whole() {
        let contacts = Arc::new(std::sync::Mutex::new(Vec::new()));
        for runtime in &runtimes {
            let known = contacts.clone();
            let lookup: Lookup =
                Arc::new(move |rank| Ok(Clone::clone(&known.lock().unwrap()[rank as usize])));
            let (networks, contact) = runtime.engine.reach_cliques(lookup, None).unwrap();
            runtime.engine.connect(networks).unwrap();
            contacts.lock().unwrap().push(contact);
        }
    }
    for (me, runtime) in runtimes.into_iter().enumerate() {
        let tell = tell.clone();
        let rank = move || {
            let world = world::make_world(runtime);
            world::initialize(&world).unwrap();
            test(&world);
            world::finalize(&world).unwrap();
            runtime.engine.hang_up();
        };
        let report = move || tell.send(std::panic::catch_unwind(std::panic::AssertUnwindSafe(rank)).is_ok());
        std::thread::Builder::new().name(format!("rank {me} of {ranks}")).spawn(report).unwrap();
    }
    (0..ranks).for_each(|_| assert_eq!(told.recv_timeout(PATIENCE), Ok(true)));
}

fn tuned(tuning: &str) -> Settings {
    Settings { tuning: Some(tuning.into()), ..Settings::default() }
}

/// The flags are there from the first call.
fn forcing(operation: Operation, algorithm: Algorithm) -> Settings {
    tuned(&format!("coll.warm_up=0,coll.{}={}", operation.name(), algorithm.name()))
}

fn on_1_to_9_ranks(test: impl Fn(&Arc<Comm>) + Copy + Send + 'static) {
    within_a_clique(Settings::default(), test);
    across_cliques(Settings::default(), test);
}

/// Without credits every send waits for its receive, so an algorithm that counts on buffering hangs.
fn within_a_clique(settings: Settings, test: impl Fn(&Arc<Comm>) + Copy + Send + 'static) {
    for ranks in 1..=9 {
        job(ranks, 1, settings.clone(), test);
        job(ranks, 1, Settings { credits: 0, ..settings.clone() }, test);
    }
}

/// Whole subtrees, several in a clique, uneven cliques with loners, equal cliques, some that are dealt out in turn,
/// and some that are no subtrees.
fn across_cliques(settings: Settings, test: impl Fn(&Arc<Comm>) + Copy + Send + 'static) {
    for (ranks, cliques, credits) in [
        (7, "(0..3)(4,5)", 0),
        (8, "(0..5)(6,7)", 99),
        (8, "(0..2)(4..6)", 99),
        (8, "(0..3)(4..7)", 0),
        (6, "(0,3)(1,4)(2,5)", 0),
        (9, "(0..2)(3..5)(6..8)", 99),
        (12, "(0..2)(3,4)(5..7)(8,9)(10,11)", 0),
    ] {
        job(ranks, 1, Settings { credits, cliques: Some(cliques.into()), ..settings.clone() }, test);
    }
}

/// Forces each algorithm in turn. Those with phases run with the flags and without.
fn with_each_algorithm(operation: Operation, test: impl Fn(&Arc<Comm>) + Copy + Send + 'static) {
    for &(algorithm, _) in operation.algorithms() {
        if matches!(algorithm, Algorithm::Hierarchical | Algorithm::MultiLeader) {
            let forced = format!("coll.{}={}", operation.name(), algorithm.name());
            let always = "coll.warm_up=0,coll.node_ranks=2,coll.bcast_long=1,coll.reduction_long=1,coll.segment=64,coll.capsule=24,\
                coll.fold_bytes=8,coll.bcast_segments=3,coll.chain_cliques=4";
            across_cliques(tuned(&format!("{forced},{always}")), test);
            across_cliques(tuned(&format!("{forced},coll.warm_up=1000000")), test);
        } else {
            within_a_clique(forcing(operation, algorithm), test);
        }
    }
}

fn wait(comm: &Comm, promise: &Promise) -> Result {
    comm.lane.wait_for(|| promise.get().cloned()).result
}

fn run_as(comm: &Arc<Comm>, form: Form, plan: impl Collective) -> Result {
    match form {
        Form::Blocking => comm.run(&plan),
        Form::Nonblocking => wait(comm, &comm.clone().start(plan)),
        Form::Persistent => {
            let start = comm.clone().persist(plan);
            wait(comm, &start()).and(wait(comm, &start()))
        }
    }
}

/// Runs some steps as a blocking call.
fn drive(comm: &Comm, algorithm: impl AsyncFnOnce(&Team)) {
    let team = Team::new(comm, comm.next_call(Call::Barrier));
    comm.lane.block_on(algorithm(&team));
    team.result().unwrap();
}

/// Some are below the number of ranks, and the last divides evenly among none.
const COUNTS: [usize; 4] = [0, 1, 3, 37];

fn mix(left: u64, right: u64) -> u64 {
    (left.rotate_left(23) ^ right).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The bits of doubles of both signs and many magnitudes, whose sum depends on its association.
fn words(seed: usize, count: usize) -> Vec<u64> {
    let double = |noise: u64| noise & !(0x7f8 << 52) | 1 << 62;
    (0..count).map(|index| double(mix(mix(seed as u64, 0), index as u64))).collect()
}

/// How the words of an [`Array`] lie in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Dense,
    /// Each word follows a hole.
    Sparse,
    /// Dense, and not doubles.
    Integers,
}

const LAYOUTS: [Layout; 2] = [Layout::Dense, Layout::Sparse];
const BLANK: u64 = 0xa5a5_a5a5_a5a5_a5a5;

/// A user's array of doubles, with a margin behind it.
struct Array {
    memory: Scratch<u64>,
    layout: Layout,
    items: Items,
}

impl Layout {
    fn datatype(self) -> Datatype {
        let double = Named::Double.into();
        match self {
            Layout::Dense => double,
            Layout::Integers => Named::Uint64T.into(),
            Layout::Sparse => {
                Datatype::resized(&Datatype::hindexed_block(1, &[8], &double).unwrap(), 0, 16).unwrap()
            }
        }
    }

    fn image(self, words: &[u64]) -> Vec<u64> {
        let mut image = match self {
            Layout::Dense | Layout::Integers => words.to_vec(),
            Layout::Sparse => words.iter().flat_map(|&word| [BLANK, word]).collect(),
        };
        image.extend([BLANK; 2]);
        image
    }

    fn array(self, words: &[u64]) -> Array {
        let memory = Scratch::from(self.image(words));
        // SAFETY: the items lie in `memory`, and every test keeps its arrays until their collective has ended.
        let items = unsafe { Items::new(memory.start(), words.len(), self.datatype()) };
        Array { memory, layout: self, items }
    }

    fn blank(self, count: usize) -> Array {
        self.array(&vec![BLANK; count])
    }
}

impl Array {
    fn buffer(&self) -> Buffer {
        self.items.buffer()
    }

    /// Asserts that it holds these words, and that its holes and margin are untouched.
    #[track_caller]
    fn assert_is(self, expected: &[u64]) {
        assert_eq!(self.memory.into_vec(), self.layout.image(expected), "{:?}", self.layout);
    }
}

/// The lengths of the ranks' blocks.
#[derive(Clone, Copy)]
enum Lengths {
    Even(usize),
    /// From none to a few, by a rule that is the same for both ends of a message.
    Uneven,
}

const LENGTHS: [Lengths; 4] = [Lengths::Even(0), Lengths::Even(1), Lengths::Even(7), Lengths::Uneven];

impl Lengths {
    fn is_even(self) -> bool {
        matches!(self, Lengths::Even(_))
    }

    /// What one rank has for another.
    fn block(self, from: usize, to: usize) -> Vec<u64> {
        words(from * 1000 + to, if let Lengths::Even(count) = self { count } else { (from + to) * 3 % 5 })
    }

    /// An array of these blocks, and its division.
    fn lay_out(self, layout: Layout, blocks: &[Vec<u64>]) -> (Array, Blocks) {
        let array = layout.array(&blocks.concat());
        let starts = starts(blocks.iter().map(Vec::len));
        let blocks = match self {
            Lengths::Even(count) => Blocks::Even(array.items.clone(), count),
            Lengths::Uneven => {
                Blocks::Uneven(starts.windows(2).map(|ends| array.items.part(ends[0]..ends[1])).collect())
            }
        };
        (array, blocks)
    }
}

fn starts(lengths: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut starts = vec![0];
    lengths.for_each(|len| starts.push(starts[starts.len() - 1] + len));
    starts
}

/// Blank blocks of the same lengths, but for the one that is `kept`.
fn blanked(blocks: &[Vec<u64>], kept: Option<usize>) -> Vec<Vec<u64>> {
    let blank = |(rank, block): (usize, &Vec<u64>)| {
        if Some(rank) == kept { block.clone() } else { vec![BLANK; block.len()] }
    };
    blocks.iter().enumerate().map(blank).collect()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Arithmetic {
    Sum(Layout),
    /// A user's operation that neither commutes nor associates, so that any other order shows.
    Mix,
    /// A sum of integers, which may be in any order.
    Exact,
}

const ARITHMETIC: [Arithmetic; 4] =
    [Arithmetic::Sum(Layout::Dense), Arithmetic::Sum(Layout::Sparse), Arithmetic::Mix, Arithmetic::Exact];

impl Arithmetic {
    fn layout(self) -> Layout {
        match self {
            Arithmetic::Sum(layout) => layout,
            Arithmetic::Mix => Layout::Sparse,
            Arithmetic::Exact => Layout::Integers,
        }
    }

    fn of(self, input: &Array) -> Reduction {
        let op = match self {
            Arithmetic::Sum(_) | Arithmetic::Exact => {
                Op::predefined(Operator::Sum, input.items.datatype()).unwrap()
            }
            Arithmetic::Mix => Op::User(Arc::new(|left, right, count| {
                for index in 0..count {
                    let [left, right] =
                        [left, right].map(|base| base.cast::<u64>().wrapping_add(2 * index + 1));
                    // SAFETY: both are words of the `count` sparse items that a user function is given.
                    unsafe { *right = mix(*left, *right) };
                }
            })),
        };
        Reduction { input: input.items.clone(), op }
    }

    fn combine(self, left: u64, right: u64) -> u64 {
        match self {
            Arithmetic::Sum(_) => (f64::from_bits(left) + f64::from_bits(right)).to_bits(),
            Arithmetic::Mix => mix(left, right),
            Arithmetic::Exact => left.wrapping_add(right),
        }
    }

    /// The reduction of those ranks' [`words`], split at the largest power of two below their number.
    fn expected(self, ranks: Range<usize>, count: usize) -> Vec<u64> {
        if ranks.len() == 1 {
            return words(ranks.start, count);
        }
        let middle = ranks.start + (1 << (ranks.len() - 1).ilog2());
        let (left, right) =
            (self.expected(ranks.start..middle, count), self.expected(middle..ranks.end, count));
        left.into_iter().zip(right).map(|(left, right)| self.combine(left, right)).collect()
    }
}

/// Every combination of a member of each list, in place and not.
fn cases<A: Copy, B: Copy>(first: &[A], second: &[B]) -> Vec<(A, B, bool)> {
    let pairs = first.iter().flat_map(|&a| second.iter().map(move |&b| (a, b)));
    pairs.flat_map(|(a, b)| [(a, b, false), (a, b, true)]).collect()
}
