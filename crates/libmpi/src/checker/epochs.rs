//! Which epoch an access belongs to, and those that are kept for a comparison with other origins'.
//!
//! Under shared locks, programs order accesses by any means. So we count the calls in which a rank *talks*, and between
//! two barriers keep only the accesses that come before all of those, or after all.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rankwire_mpi::Group;

use super::conflicts::{Access, Epoch, Exposures};
use super::findings::Origin;
use crate::abi;
use crate::objects::window::WINDOWS;
use crate::table::lock;

/// Beyond this many since the last fence, further accesses and posts are not compared.
const MOST_KEPT: usize = 1 << 14;

static TALKS: AtomicU64 = AtomicU64::new(0);
/// An access may be a signal that earlier ones are complete.
static ACCESSES: AtomicU64 = AtomicU64::new(0);
static HISTORIES: Mutex<BTreeMap<u32, History>> = Mutex::new(BTreeMap::new());

struct Lock {
    is_exclusive: bool,
    talks_before: u64,
}

/// What has happened in a window since its last fence.
#[derive(Default)]
pub struct History {
    /// By target. `None` stands for all.
    locks: BTreeMap<Option<usize>, Lock>,
    is_started: bool,
    /// How often each rank has been in the group of a start, and of a post.
    starts: BTreeMap<usize, u64>,
    posts: BTreeMap<usize, u64>,
    all_posts: u64,
    barriers: u64,
    talks_at_barrier: u64,
    /// The accesses that were completed last, and the counts of talks and accesses then.
    latest: (Vec<Access>, [u64; 2]),
    pub kept: Vec<Access>,
    pub exposures: Exposures,
    /// The last fence may have begun an epoch.
    pub is_fenced: bool,
    /// An access in an epoch of another kind.
    pub unfenced: Option<Origin>,
}

fn talks() -> u64 {
    TALKS.load(Ordering::Relaxed)
}

fn counts() -> [u64; 2] {
    [talks(), ACCESSES.load(Ordering::Relaxed)]
}

pub fn talk() {
    TALKS.fetch_add(1, Ordering::Relaxed);
}

fn with_history<T>(window: u32, act: impl FnOnce(&mut History) -> T) -> Option<T> {
    lock(&HISTORIES).get_mut(&window).map(act)
}

/// It passes over the handles of other objects.
pub fn begin_history(window: u32) {
    if WINDOWS.get(window).is_some() {
        lock(&HISTORIES).insert(window, History { talks_at_barrier: talks(), ..History::default() });
    }
}

/// For a fence with those assertions, which begins a new history. Without them, the window has been freed.
pub fn end_history(window: u32, assertions: Option<i32>) -> Option<History> {
    let mut old = lock(&HISTORIES).remove(&window)?;
    old.keep_latest(counts());
    if let Some(assertions) = assertions {
        let is_fenced = assertions & abi::MPI_MODE_NOSUCCEED == 0;
        let mut new = History { is_fenced, ..History::default() };
        new.exposures.promises.extend(promise("MPI_Win_fence", assertions).map(|it| (Epoch::Fence, it)));
        lock(&HISTORIES).insert(window, new);
    }
    Some(old)
}

fn promise(function: &'static str, assertions: i32) -> Option<Origin> {
    (assertions & abi::MPI_MODE_NOPUT != 0).then(|| Origin::here(function))
}

impl History {
    fn keep(&mut self, accesses: impl Iterator<Item = Access>) {
        self.kept.extend(accesses.take(MOST_KEPT - self.kept.len()));
    }

    /// Their epoch ends if the counts are those of `now`.
    fn keep_latest(&mut self, now: [u64; 2]) {
        let ((latest, then), epoch) = (std::mem::take(&mut self.latest), Epoch::Shared(self.barriers));
        let marked = latest.into_iter().map(|it| Access { is_last: then == now && it.epoch == epoch, ..it });
        self.keep(marked.filter(|it| it.is_first || it.is_last));
    }
}

/// The group has passed a barrier.
pub fn meet(group: &Group) {
    let (before, mut all) = (counts(), lock(&HISTORIES));
    talk();
    let find = std::cell::LazyCell::new(|| group.finder());
    for (&window, history) in all.iter_mut() {
        if WINDOWS.get(window).is_some_and(|win| win.comm().group().peers().all(|it| find(it).is_some())) {
            history.keep_latest(before);
            (history.barriers, history.talks_at_barrier) = (history.barriers + 1, talks());
        }
    }
}

pub fn lock_rank(window: u32, rank: Option<i32>, is_exclusive: bool) {
    if is_exclusive {
        talk();
    }
    let lock = Lock { is_exclusive, talks_before: talks() };
    with_history(window, |it| it.locks.insert(rank.map(|rank| rank as usize), lock));
}

/// Returns whether another rank may have known of the lock, and so learns something from its release.
pub fn unlock_rank(window: u32, rank: Option<i32>) -> bool {
    let lock = with_history(window, |it| it.locks.remove(&rank.map(|rank| rank as usize))).flatten();
    lock.is_some_and(|lock| lock.is_exclusive || lock.talks_before != talks())
}

/// The ranks that the group's members have in the window.
fn ranks_in(window: u32, group: &Group) -> Option<Vec<usize>> {
    let win = WINDOWS.get(window)?;
    group.peers().map(win.comm().group().finder()).collect()
}

fn count_up(counts: &mut BTreeMap<usize, u64>, rank: usize) -> u64 {
    *counts.entry(rank).and_modify(|count| *count += 1).or_default()
}

pub fn start(window: u32, group: &Group) -> Option<()> {
    let targets = ranks_in(window, group)?;
    with_history(window, |it| {
        it.is_started = true;
        targets.into_iter().for_each(|rank| _ = count_up(&mut it.starts, rank));
    })
}

pub fn post(window: u32, group: &Group, assertions: i32) -> Option<()> {
    let (origins, promise) = (ranks_in(window, group)?, promise("MPI_Win_post", assertions));
    with_history(window, |it| {
        if it.exposures.posts.len() < MOST_KEPT {
            it.all_posts += 1;
            let epoch = Epoch::Posted(it.all_posts);
            let starts =
                origins.into_iter().map(|rank| (rank, Epoch::Started(count_up(&mut it.posts, rank))));
            it.exposures.posts.extend(starts.map(|start| (start, epoch)));
            it.exposures.promises.extend(promise.map(|call| (epoch, call)));
        }
    })
}

/// The epoch of an access that begins now, and whether it is among the first. There is none under an exclusive lock.
pub fn begin_access(window: u32, target: usize, origin: &Origin) -> Option<(Epoch, bool)> {
    ACCESSES.fetch_add(1, Ordering::Relaxed);
    with_history(window, |it| {
        let lock = it.locks.get(&Some(target)).or(it.locks.get(&None));
        if lock.is_some() || it.is_started {
            it.unfenced.get_or_insert_with(|| origin.clone());
        }
        match lock {
            Some(Lock { is_exclusive: true, .. }) => None,
            Some(_) => Some((Epoch::Shared(it.barriers), it.talks_at_barrier == talks())),
            None if it.is_started => Some((Epoch::Started(*it.starts.get(&target)?), true)),
            None => Some((Epoch::Fence, true)),
        }
    })?
}

/// They are complete at their targets, or will be when the epoch ends there.
pub fn end_accesses(window: u32, accesses: Vec<Access>) {
    // What has been fetched may be a signal.
    talk();
    with_history(window, |history| {
        history.keep_latest(counts());
        let (shared, others): (Vec<_>, Vec<_>) =
            accesses.into_iter().partition(|it| matches!(it.epoch, Epoch::Shared(_)));
        history.latest = (shared, counts());
        history.keep(others.into_iter());
    });
}

pub fn end_start(window: u32) {
    with_history(window, |it| it.is_started = false);
}
