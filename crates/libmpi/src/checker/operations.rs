//! The buffers and the requests of the operations that are not complete.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use rankwire_datatype::Buffer;
use rustc_hash::FxHasher;

use super::findings::{self, Origin};
use super::runs::{Key, Runs, Shelf};
use super::threads;
use super::wildcards::Wildcard;
use crate::objects::request::{Look, Request, State};
use crate::table::lock;

/// Beyond this many, further buffers are not compared. An epoch may hold any number of accesses.
const MOST_BUFFERS: usize = 1 << 16;
/// Only so much of a receive's buffer is watched, since programs give more room than they have.
const WATCHED_OF_A_RECEIVE: usize = 256;
const SUMMED_AT_ONCE: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Immediate,
    OneSided,
    /// It `has_peer` if it is a send or receive, and not with `MPI_PROC_NULL`.
    Persistent {
        has_peer: bool,
    },
}

pub struct Operation {
    pub function: &'static str,
    pub kind: Kind,
    /// These two are set when the call returns, if the operation outlasts it.
    pub origin: OnceLock<Origin>,
    request: OnceLock<Request>,
    uses: Mutex<Vec<Use>>,
    /// Another operation may write to its buffers, which has been reported.
    is_disturbed: AtomicBool,
    /// What is known of the time when the sums of the buffers that it writes were taken.
    summed: Mutex<Summed>,
    /// The buffers that it reads are watched within its call too.
    pub is_watched_from_start: AtomicBool,
    pub wildcard: OnceLock<Wildcard>,
    /// A thread is in a wait for its request.
    is_awaited: AtomicBool,
}

#[derive(Clone, Copy)]
enum Summed {
    WhenComplete,
    /// With [`threads::activity`].
    UnderWay(Option<(u64, u64)>),
}

/// One of an operation's buffers.
struct Use {
    name: &'static str,
    buffer: Buffer,
    is_written: bool,
    /// While the operation is active.
    key: Option<Key>,
    /// Of its data up to that many bytes, while that must not change.
    sum: Option<(usize, u64)>,
}

/// An operation, and the name of one of its buffers.
type User = (Arc<Operation>, &'static str);

/// The buffers that active operations read, and those that they write. Many may read the same bytes.
static BUFFERS: Mutex<[Shelf<User>; 2]> = Mutex::new([Shelf::new(), Shelf::new()]);
/// Operations that are complete from the start share a handle.
static REQUESTS: Mutex<BTreeMap<u32, Vec<Arc<Operation>>>> = Mutex::new(BTreeMap::new());
/// The split collective that is under way on each file.
static SPLITS: Mutex<BTreeMap<u32, Arc<Operation>>> = Mutex::new(BTreeMap::new());

fn sum_of(buffer: &Buffer, most: usize) -> u64 {
    let len = buffer.len().min(most);
    let (mut hasher, mut room) = (FxHasher::default(), vec![0; len.min(SUMMED_AT_ONCE)]);
    for start in (0..len).step_by(SUMMED_AT_ONCE) {
        let piece = &mut room[..SUMMED_AT_ONCE.min(len - start)];
        buffer.pack(start, piece);
        hasher.write(piece);
    }
    hasher.finish()
}

impl Use {
    fn watch(&mut self, most: usize) {
        self.sum = self.key.map(|_| (most, sum_of(&self.buffer, most)));
    }

    fn has_changed(&self) -> bool {
        self.sum.is_some_and(|(most, sum)| sum != sum_of(&self.buffer, most))
    }
}

impl Operation {
    pub fn new(function: &'static str, kind: Kind) -> Arc<Operation> {
        Arc::new(Operation {
            function,
            kind,
            origin: OnceLock::new(),
            request: OnceLock::new(),
            uses: Mutex::default(),
            is_disturbed: AtomicBool::new(false),
            summed: Mutex::new(Summed::UnderWay(None)),
            is_watched_from_start: AtomicBool::new(false),
            wildcard: OnceLock::new(),
            is_awaited: AtomicBool::new(false),
        })
    }

    fn origin(&self) -> Origin {
        self.origin.get().cloned().unwrap_or(Origin { function: self.function, place: None })
    }

    pub fn buffers(&self) -> Vec<(&'static str, Buffer)> {
        lock(&self.uses).iter().map(|it| (it.name, it.buffer.clone())).collect()
    }

    pub fn add(self: &Arc<Self>, name: &'static str, buffer: Buffer, is_written: bool) {
        let is_active = !matches!(self.kind, Kind::Persistent { .. });
        let key = is_active.then(|| self.claim(name, &buffer, is_written)).flatten();
        let mut it = Use { name, buffer, is_written, key, sum: None };
        if !is_written && self.is_watched_from_start.load(Ordering::Relaxed) {
            it.watch(usize::MAX);
        }
        lock(&self.uses).push(it);
    }

    /// A partition of a send is MPI's from when it is ready until the round is over.
    pub fn add_partition(self: &Arc<Self>, buffer: Buffer) {
        let key = self.claim("buf", &buffer, false);
        let mut partition = Use { name: "buf", buffer, is_written: false, key, sum: None };
        partition.watch(usize::MAX);
        lock(&self.uses).push(partition);
    }

    /// Whether it has a buffer for each rank, which is a block at a displacement that the program gives.
    fn has_blocks(&self) -> bool {
        ["atherv", "lltoallv", "lltoallw", "eighbor"].iter().any(|part| self.function.contains(part))
    }

    /// Compares a buffer with those in use, and makes it one of them.
    fn claim(self: &Arc<Self>, name: &'static str, buffer: &Buffer, is_written: bool) -> Option<Key> {
        let buffer = &*buffer.native();
        let (runs, has_doubles) = Runs::of(buffer, buffer.host_origin()?.addr());
        let here = || self.origin.get().cloned().unwrap_or_else(|| Origin::here(self.function));
        if has_doubles && is_written {
            let ours = here();
            findings::error(("doubles", &ours), || {
                format!("the datatype of {name} in {ours} has some bytes twice")
            });
        }
        let (rival, key) = {
            let mut shelves = lock(&BUFFERS);
            // A call may look at an argument twice.
            let is_other = |(operation, theirs): &User| {
                (!(Arc::ptr_eq(operation, self) && *theirs == name) || self.has_blocks())
                    && operation.may_be_active()
            };
            let rival =
                shelves[usize::from(!is_written)..].iter().find_map(|shelf| shelf.find(&runs, is_other));
            let rival = rival.map(|((theirs, entry), _)| (entry.clone(), *theirs == runs));
            let shelf = &mut shelves[usize::from(is_written)];
            (rival, (shelf.len() < MOST_BUFFERS).then(|| shelf.insert(runs, (self.clone(), name))))
        };
        match rival {
            Some(((rival, theirs), _)) if Arc::ptr_eq(&rival, self) => {
                let ours = here();
                match name == theirs {
                    // The standard asks only that the origin and the result be apart.
                    false if [name, theirs].iter().all(|it| ["compare_addr", "result_addr"].contains(it)) => {
                        self.is_disturbed.store(true, Ordering::Relaxed)
                    }
                    // As below, it is mostly a place for data that nobody reads.
                    true => findings::note(("blocks", &ours), || {
                        format!("two blocks of {name} overlap in {ours}")
                    }),
                    false => {
                        findings::error(("alias", &ours), || format!("{name} and {theirs} overlap in {ours}"))
                    }
                }
            }
            Some(((rival, theirs), is_the_same)) => {
                [self, &rival].iter().for_each(|it| it.is_disturbed.store(true, Ordering::Relaxed));
                let (ours, other) = (here(), rival.origin());
                let text = || format!("{name} of {ours} overlaps {theirs} of {other}, which is not complete");
                // The standard only leaves the outcome of one-sided accesses open. And the very same bytes are mostly
                // a place for data that nobody reads, as in benchmarks.
                match is_the_same || [self.kind, rival.kind].contains(&Kind::OneSided) {
                    true => findings::note(("overlap", &ours, &other), text),
                    false => findings::error(("overlap", &ours, &other), text),
                }
            }
            None => {}
        }
        key
    }

    /// Fortran's bindings complete some requests without a call that we see.
    fn may_be_active(&self) -> bool {
        self.request.get().is_none_or(|request| request.exists())
    }

    /// The call returns, and the operation goes on.
    pub fn outlast_call(&self) {
        self.origin.get_or_init(|| Origin::here(self.function));
        let mut uses = lock(&self.uses);
        uses.iter_mut().filter(|it| !it.is_written && it.sum.is_none()).for_each(|it| it.watch(usize::MAX));
    }

    /// For a get whose data has come already.
    pub fn watch_results(&self) {
        lock(&self.uses).iter_mut().filter(|it| it.is_written).for_each(|it| it.watch(usize::MAX));
    }

    /// Whether it has fetched data, and so has been at its target.
    pub fn has_fetched(&self) -> bool {
        self.request.get().is_some() && lock(&self.uses).iter().any(|it| it.is_written && it.key.is_none())
    }

    /// For an operation that has just been started.
    fn watch_receive(&self) {
        let Some(request) = self.request.get().filter(|_| self.kind != Kind::OneSided) else { return };
        if lock(&self.uses).iter().any(|it| it.is_written) {
            *lock(&self.summed) = match request.look(Look::Peek) {
                Ok(State::Complete { is_persistent: false, .. }) => Summed::WhenComplete,
                // A thread of its own reads a file.
                _ => Summed::UnderWay(threads::activity().filter(|_| !self.function.starts_with("MPI_File"))),
            };
            lock(&self.uses)
                .iter_mut()
                .filter(|it| it.is_written)
                .for_each(|it| it.watch(WATCHED_OF_A_RECEIVE));
        }
    }

    /// A receive's buffer must stay as it is, which shows for as long as MPI cannot have stored to it.
    pub fn check_receive(&self, asker: &'static str) {
        let Some(request) = self.request.get().filter(|_| self.kind != Kind::OneSided) else { return };
        let summed = *lock(&self.summed);
        let is_still = || match summed {
            Summed::WhenComplete => true,
            // The one call since is the asker.
            Summed::UnderWay(then) => {
                then.is_some_and(|(calls, mark)| threads::activity() == Some((calls + 1, mark)))
                    || request.is_unmatched()
            }
        };
        if is_still() {
            let changed =
                lock(&self.uses).iter().find(|it| it.is_written && it.has_changed()).map(|it| it.name);
            changed.filter(|_| is_still()).inspect(|name| self.report_change(name, asker));
        }
    }

    /// Says whether a thread waits for it, and returns whether one did.
    pub fn set_awaited(&self, is_awaited: bool) -> bool {
        self.is_awaited.swap(is_awaited, Ordering::Relaxed)
    }

    fn report_change(&self, name: &str, completer: &'static str) {
        let ours = self.origin();
        let text = || match ours.place {
            Some(_) => {
                format!("{name} of {ours} has changed before {} completed it", Origin::here(completer))
            }
            None => format!("{name} has changed during {}", Origin::here(completer)),
        };
        if !self.is_disturbed.load(Ordering::Relaxed) {
            findings::error(("changed", &ours), text);
        }
    }

    pub fn start(self: &Arc<Self>) {
        self.release(None);
        let mut uses = std::mem::take(&mut *lock(&self.uses));
        // Its partitions join one by one in each round.
        uses.retain(|_| self.function != "MPI_Psend_init");
        uses.iter_mut().for_each(|it| it.key = self.claim(it.name, &it.buffer, it.is_written));
        *lock(&self.uses) = uses;
        self.outlast_call();
        self.watch_receive();
    }

    /// Its buffers are the program's again. `completer` is the call that says so, if there is one.
    pub fn release(&self, completer: Option<&'static str>) {
        let mut changed = None;
        for it in lock(&self.uses).iter_mut() {
            it.key.take().inspect(|&key| lock(&BUFFERS)[usize::from(it.is_written)].remove(key));
            // A receive has had its data by now.
            let must_be_as_it_was = completer.is_some() && (!it.is_written || self.kind == Kind::OneSided);
            changed = changed.or((must_be_as_it_was && it.has_changed()).then_some(it.name));
            it.sum = None;
        }
        changed.zip(completer).inspect(|(name, completer)| self.report_change(name, completer));
    }

    pub fn register(self: Arc<Self>, request: Request) {
        self.outlast_call();
        let _ = self.request.set(request);
        self.watch_receive();
        let mut requests = lock(&REQUESTS);
        let sharers = requests.entry(request.0).or_default();
        if request.is_shared() {
            // Nobody can tell which of them a wait is for.
            self.release(None);
            sharers.push(self);
        } else {
            let stale = std::mem::replace(sharers, vec![self]);
            drop(requests);
            stale.iter().for_each(|it| it.release(None));
        }
    }
}

/// The operation of a request that the program has made.
pub fn of(request: Request) -> Option<Arc<Operation>> {
    lock(&REQUESTS).get(&request.0)?.last().cloned()
}

/// Another thread may have got the handle since.
pub fn forget(request: Request, operation: &Arc<Operation>) {
    let mut requests = lock(&REQUESTS);
    let Some(sharers) = requests.get_mut(&request.0) else { return };
    sharers.pop_if(|last| request.is_shared() || Arc::ptr_eq(last, operation));
    if sharers.is_empty() {
        requests.remove(&request.0);
    }
}

/// The call that begins a split collective returns.
pub fn begin_split(file: u32, operation: &Arc<Operation>) {
    operation.outlast_call();
    lock(&SPLITS).insert(file, operation.clone());
}

pub fn end_split(file: u32, completer: &'static str) {
    let operation = lock(&SPLITS).remove(&file);
    operation.inspect(|it| it.release(Some(completer)));
}

/// Reports the requests that were never completed, and returns the persistent ones that were never freed.
pub fn check_at_end() -> Vec<Origin> {
    let (all, mut leaked) = (std::mem::take(&mut *lock(&REQUESTS)), Vec::new());
    for (request, operation) in
        all.iter().flat_map(|(&handle, sharers)| sharers.iter().map(move |it| (Request(handle), it)))
    {
        let ours = operation.origin();
        match request.exists().then(|| request.look(Look::Peek)) {
            None | Some(Err(_)) => {}
            Some(Ok(State::Inactive)) => leaked.push(ours),
            Some(Ok(_)) => {
                findings::error(("forgotten", &ours), || format!("the request of {ours} was never completed"))
            }
        }
    }
    for ours in std::mem::take(&mut *lock(&SPLITS)).values().map(|it| it.origin()) {
        findings::error(("forgotten", &ours), || format!("{ours} was never ended"))
    }
    leaked
}
