//! Receives from any source that have a choice.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use rankwire_mpi::Comm;
use rankwire_mpi::p2p::Source;

use super::findings::{self, Origin};
use crate::abi;
use crate::process::{self, INITIALIZED};
use crate::table::lock;

/// The first few receives at a place wait this long for the senders, since only messages that are here can be seen.
const PATIENCE: Duration = Duration::from_millis(50);
const PATIENT_VISITS: u64 = 2;
const PAUSE: Duration = Duration::from_millis(1);
/// For all places together, of which a program may have hundreds.
const MOST_PAUSES: usize = 200;

static PAUSES: AtomicUsize = AtomicUsize::new(0);
static VISITS: LazyLock<Mutex<HashMap<Origin, u64>>> = LazyLock::new(Mutex::default);

/// The source that `RANKWIRE_MATCH_SEED` picks, if it is set and there is a choice.
pub fn choose(function: &'static str, comm: &Comm, tag: i32) -> Option<i32> {
    let tag =
        if tag == abi::MPI_ANY_TAG { rankwire_engine::ANY_TAG } else { Some(tag).filter(|&it| it >= 0)? };
    let ours = (comm.peers().len() > if comm.is_inter() { 1 } else { 2 }).then(|| Origin::here(function))?;
    let seed = process::with_settings(|settings| settings.match_seed);
    let visit = *lock(&VISITS).entry(ours.clone()).and_modify(|visits| *visits += 1).or_default();
    if visit >= PATIENT_VISITS && seed == 0 {
        return None;
    }
    let has_sent =
        |&rank: &usize| comm.probe(Source::Rank(rank), tag).is_some_and(|status| status.fault.is_none());
    let deadline = Instant::now() + if visit < PATIENT_VISITS { PATIENCE } else { Duration::ZERO };
    let senders = loop {
        comm.lane().progress();
        let senders = Vec::from_iter((0..comm.peers().len()).filter(has_sent));
        // Two make a note, but a seed should have the choice among all.
        let is_enough = senders.len() + 1 >= comm.peers().len() || seed == 0 && senders.len() > 1;
        if is_enough || Instant::now() >= deadline || PAUSES.fetch_add(1, Ordering::Relaxed) >= MOST_PAUSES {
            break senders;
        }
        std::thread::sleep(PAUSE);
    };
    let [first, second, ..] = senders[..] else { return None };
    findings::note(("race", &ours), || {
        format!(
            "{ours} could take the message of rank {first} or of rank {second}; RANKWIRE_MATCH_SEED varies that"
        )
    });
    // Another thread could take the message that we pick.
    let is_alone = INITIALIZED.get().is_some_and(|it| it.thread_level != abi::MPI_THREAD_MULTIPLE);
    let mut hasher = DefaultHasher::new();
    (seed, visit).hash(&mut hasher);
    (seed != 0 && is_alone).then(|| senders[hasher.finish() as usize % senders.len()] as i32)
}

/// A nonblocking receive from any source. It may be posted long before its senders are there.
pub struct Wildcard {
    /// The communicator and the tag.
    pattern: (u32, i32),
    posted: Instant,
}

struct Ended {
    pattern: (u32, i32),
    time: Instant,
    source: i32,
}

impl Wildcard {
    pub fn new(comm: u32, tag: i32) -> Wildcard {
        Wildcard { pattern: (comm, tag), posted: Instant::now() }
    }

    /// Two that are alike and under way together could have taken each other's messages.
    pub fn end(&self, ours: &Origin, source: i32) {
        static LAST: Mutex<Option<Ended>> = Mutex::new(None);
        let ended = Ended { pattern: self.pattern, time: Instant::now(), source };
        // One that was cancelled has no source.
        let last = (source >= 0).then(|| lock(&LAST).replace(ended)).flatten();
        let is_rival =
            |it: &Ended| it.pattern == self.pattern && it.time > self.posted && it.source != source;
        if let Some(Ended { source: other, .. }) = last.filter(is_rival) {
            let (first, second) = (source.min(other), source.max(other));
            findings::note(("race", ours), || {
                format!("{ours} could take the message of rank {first} or of rank {second}")
            });
        }
    }
}
