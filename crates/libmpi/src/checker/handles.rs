//! Objects that the program makes and never frees.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use rankwire_mpi::Runtime;

use super::findings::{self, Origin};
use crate::objects::file::FILES;
use crate::objects::window::WINDOWS;
use crate::objects::{COMMS, GROUPS, INFOS, MESSAGES, OPS, TYPES};
use crate::table::lock;

/// The places that a rank lists.
const MOST_PLACES: usize = 10;

/// Freed ones stay until there are this many in all.
static MADE: Mutex<(BTreeMap<u32, Origin>, usize)> = Mutex::new((BTreeMap::new(), 0));

/// What kind of object has that handle, unless it is predefined or has been freed.
fn kind_of(handle: u32) -> Option<&'static str> {
    (COMMS.get(handle).map(|_| "communicator"))
        .or_else(|| TYPES.get(handle).map(|_| "datatype"))
        .or_else(|| GROUPS.get(handle).map(|_| "group"))
        .or_else(|| OPS.get(handle).map(|_| "operation"))
        .or_else(|| WINDOWS.get(handle).map(|_| "window"))
        .or_else(|| FILES.get(handle).map(|_| "file"))
        .or_else(|| INFOS.get(handle).map(|_| "info object"))
        .or_else(|| MESSAGES.get(handle).map(|_| "message"))
}

pub fn add(handle: u32, origin: Origin) {
    let (made, limit) = &mut *lock(&MADE);
    if made.len() >= *limit {
        made.retain(|&handle, _| kind_of(handle).is_some());
        *limit = 2 * made.len() + 64;
    }
    made.insert(handle, origin);
}

/// Ranks mostly leak alike, so one on each host speaks.
pub fn check_at_end(runtime: &Runtime, requests: Vec<Origin>) {
    let objects = std::mem::take(&mut lock(&MADE).0).into_iter();
    let (messages, objects): (Vec<_>, Vec<_>) =
        objects.partition(|(handle, _)| MESSAGES.get(*handle).is_some());
    for (_, ours) in &messages {
        findings::error(("forgotten", ours), || format!("the message from {ours} was never received"));
    }
    let objects = objects.into_iter().filter_map(|(handle, origin)| Some((kind_of(handle)?, origin)));
    let mut counts = HashMap::new();
    for (number, leak) in objects.chain(requests.into_iter().map(|it| ("persistent request", it))).enumerate()
    {
        counts.entry(leak).or_insert((0, number)).0 += 1;
    }
    if counts.is_empty() || !runtime.engine.bulletin().claim_warning() {
        return;
    }
    let mut leaks = Vec::from_iter(counts);
    leaks.sort_unstable_by_key(|&(_, (count, number))| (usize::MAX - count, number));
    // Stacks that differ may have the call on one line.
    let mut lines = BTreeMap::new();
    for ((kind, origin), (count, _)) in leaks.iter().take(MOST_PLACES) {
        *lines.entry((kind, origin.to_string())).or_insert(0) += count;
    }
    for (leak @ (kind, origin), count) in &lines {
        findings::note(("leak", leak), || match count {
            1 => format!("the {kind} from {origin} was never freed"),
            _ => format!("{count} {kind}s from {origin} were never freed"),
        });
    }
    if let Some(rest) = leaks.get(MOST_PLACES..).filter(|rest| !rest.is_empty()) {
        let count: usize = rest.iter().map(|(_, (count, _))| count).sum();
        findings::note("leaks", || format!("{count} more objects were never freed"));
    }
}
