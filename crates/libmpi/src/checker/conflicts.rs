//! Comparing the one-sided accesses of several origins.
//!
//! At a fence, and when a window is freed, each origin tells its targets what it has done. They answer with a conflict,
//! so that the origins can name their own places.

use std::collections::BTreeMap;

use rankwire_mpi::Comm;
use rankwire_mpi::coll::exchange_lists;

use super::findings::{self, Origin};
use super::runs::{Runs, Shelf};
use crate::abi;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Read,
    Write,
    /// By that operation, or else a compare-and-swap.
    Update(Option<u32>),
}

impl Effect {
    /// Updates are atomic among each other.
    pub fn conflicts_with(self, other: Effect) -> bool {
        let only_reads = |effect| matches!(effect, Effect::Read | Effect::Update(Some(abi::MPI_NO_OP)));
        !(only_reads(self) && only_reads(other)
            || matches!((self, other), (Effect::Update(_), Effect::Update(_))))
    }

    const KINDS: [(Effect, &str); 4] = [
        (Effect::Read, "a get"),
        (Effect::Write, "a put"),
        (Effect::Update(Some(abi::MPI_NO_OP)), "an atomic read"),
        (Effect::Update(None), "an accumulate"),
    ];

    /// Its place in [`Effect::KINDS`].
    fn kind(self) -> usize {
        Effect::KINDS.iter().position(|&(effect, _)| effect == self).unwrap_or(Effect::KINDS.len() - 1)
    }
}

/// Only accesses of the same epoch are compared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Epoch {
    Fence,
    /// Under a shared lock, after that many barriers.
    Shared(u64),
    /// The origin's start with that number, among those that have this target.
    Started(u64),
    /// The target's post with that number.
    Posted(u64),
}

impl Epoch {
    fn to_word(self) -> u64 {
        match self {
            Epoch::Shared(number) => number << 2 | 1,
            Epoch::Started(number) => number << 2 | 2,
            Epoch::Fence | Epoch::Posted(_) => 0,
        }
    }

    fn from_word(word: u64) -> Epoch {
        match word & 3 {
            1 => Epoch::Shared(word >> 2),
            2 => Epoch::Started(word >> 2),
            _ => Epoch::Fence,
        }
    }
}

#[derive(Clone)]
pub struct Access {
    pub origin: Origin,
    pub target: usize,
    pub runs: Runs,
    pub effect: Effect,
    pub epoch: Epoch,
    /// Whether its rank has talked to nobody in the epoch before it began, and after it was complete.
    pub is_first: bool,
    pub is_last: bool,
}

/// What a target knows of its own epochs.
#[derive(Default)]
pub struct Exposures {
    /// The post that each origin's starts have matched.
    pub posts: BTreeMap<(usize, Epoch), Epoch>,
    /// The calls that have asserted `MPI_MODE_NOPUT`.
    pub promises: BTreeMap<Epoch, Origin>,
}

/// One run of an access, as its target sees it.
#[derive(Clone, Copy)]
struct Arrival {
    rank: usize,
    /// The access's place in its origin's list.
    number: u64,
    kind: usize,
    is_first: bool,
    is_last: bool,
}

impl Arrival {
    /// Whether a chain of calls may lead from its end to the other's start.
    fn may_precede(self, other: Arrival) -> bool {
        self.rank == other.rank || !(self.is_last || other.is_first)
    }
}

/// Collective. The fence, if it is one, has those assertions.
pub fn compare(comm: &Comm, accesses: &[Access], exposures: &Exposures, assertions: i32) -> Option<()> {
    let shared = (assertions & (abi::MPI_MODE_NOPRECEDE | abi::MPI_MODE_NOSUCCEED)) as u64;
    let mut lists = vec![Vec::new(); comm.size()];
    for (number, it) in accesses.iter().enumerate() {
        let marks = (it.effect.kind() as u64) << 2 | u64::from(it.is_first) << 1 | u64::from(it.is_last);
        let words = |run: &std::ops::Range<usize>| {
            [number as u64, it.epoch.to_word(), marks, run.start as u64, run.end as u64]
        };
        lists[it.target].extend(it.runs.0.iter().flat_map(words));
    }
    lists[(comm.rank() + 1) % comm.size()].push(shared);
    let lists = exchange_lists(comm, lists).ok()?;
    let previous = (comm.rank() + comm.size() - 1) % comm.size();
    if lists.get(previous)?.last() != Some(&shared) {
        let ours = Origin::here("MPI_Win_fence");
        findings::error(("assertions", &ours), || {
            format!("{ours} and rank {previous}'s fence differ in MPI_MODE_NOPRECEDE or MPI_MODE_NOSUCCEED")
        });
    }
    let mut answers = vec![Vec::new(); comm.size()];
    if let Some((one, other, byte)) = find_conflict(&lists, exposures) {
        for (ours, theirs) in [(one, other), (other, one)] {
            answers[ours.rank] = vec![ours.number, theirs.kind as u64, theirs.rank as u64, byte as u64];
        }
    }
    for (target, answer) in exchange_lists(comm, answers).ok()?.into_iter().enumerate() {
        let [number, kind, rank, byte] = answer[..] else { continue };
        let (ours, (_, theirs)) = (&accesses.get(number as usize)?.origin, Effect::KINDS.get(kind as usize)?);
        findings::note(("conflict", ours), || {
            format!(
                "{ours} and {theirs} by rank {rank} reach byte {byte} of rank {target}'s window with nothing to order them"
            )
        });
    }
    Some(())
}

/// Two accesses, and a byte of both.
fn find_conflict(lists: &[Vec<u64>], exposures: &Exposures) -> Option<(Arrival, Arrival, usize)> {
    // Reads are apart, since many of the same bytes would be compared with each other.
    let mut epochs = BTreeMap::<Epoch, [Shelf<Arrival>; Effect::KINDS.len()]>::new();
    for (rank, list) in lists.iter().enumerate() {
        for &[number, epoch, marks, start, end] in list.as_chunks().0 {
            let ours = Arrival {
                rank,
                number,
                kind: marks as usize >> 2,
                is_first: marks & 2 != 0,
                is_last: marks & 1 != 0,
            };
            let (run, (effect, name)) =
                (Runs::one(start as usize..end as usize), Effect::KINDS.get(ours.kind)?);
            let epoch = match Epoch::from_word(epoch) {
                started @ Epoch::Started(_) => exposures.posts.get(&(rank, started)).copied(),
                other => Some(other),
            };
            let Some(epoch) = epoch else { continue };
            if let Some(call) = exposures.promises.get(&epoch).filter(|_| effect.conflicts_with(Effect::Read))
            {
                findings::error(("noput", call), || {
                    format!("{call} asserts MPI_MODE_NOPUT, but {name} by rank {rank} follows")
                });
            }
            let shelves = epochs.entry(epoch).or_default();
            let is_unordered = |&theirs: &Arrival| !ours.may_precede(theirs) && !theirs.may_precede(ours);
            let mut rivals =
                shelves.iter().zip(Effect::KINDS).filter(|(_, (theirs, _))| effect.conflicts_with(*theirs));
            if let Some(((_, theirs), byte)) = rivals.find_map(|(shelf, _)| shelf.find(&run, is_unordered)) {
                return Some((ours, *theirs, byte));
            }
            shelves[ours.kind].insert(run, ours);
        }
    }
    None
}
