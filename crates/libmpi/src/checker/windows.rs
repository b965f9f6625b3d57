//! One-sided accesses that are not complete.
//!
//! An origin compares its own with each other. `conflicts` compares those of all origins.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rankwire_datatype::{Buffer, Digest};
use rankwire_mpi::rma::Window;
use rankwire_settings::Progress;

use super::conflicts::{self, Access, Effect, Epoch};
use super::epochs;
use super::findings::{self, Origin};
use super::operations::Operation;
use super::runs::{Runs, Shelf};
use crate::objects::datatype;
use crate::objects::window::WINDOWS;
use crate::table::lock;
use crate::{abi, process};

/// Beyond this many for one target, an epoch's further accesses are not compared.
const MOST_ACCESSES: usize = 1 << 12;
/// Among so many first accesses to a target, a get waits for its data, after which a store to its buffer shows.
const AWAITED_GETS: usize = 4;

/// Ours to one rank.
#[derive(Default)]
struct Accesses {
    at_target: Shelf<(Effect, Arc<Operation>)>,
    /// Those whose buffers are still MPI's.
    here: Vec<Arc<Operation>>,
    /// For the comparison with other origins'.
    told: Vec<Access>,
}

/// By window and target.
static ACCESSES: Mutex<BTreeMap<(u32, usize), Accesses>> = Mutex::new(BTreeMap::new());

pub fn add(
    window: u32,
    (rank, disp): (i32, i64),
    (count, datatype): (i64, u32),
    effect: Effect,
    operation: &Arc<Operation>,
) -> Option<()> {
    let (rank, datatype) = (usize::try_from(rank).ok()?, datatype::find(datatype)?);
    let win = WINDOWS.get(window)?;
    let unit = win.shape_of(rank).ok()?.map_or(1, |shape| shape.unit);
    // SAFETY: it only describes bytes, and none of them is touched.
    let target = unsafe { Buffer::new(std::ptr::null_mut(), count as usize, &datatype.datatype) };
    let target = target.native();
    let (runs, has_doubles) =
        Runs::of(&target, (disp as usize).wrapping_mul(unit).wrapping_add(target.host_origin()?.addr()));
    let earlier = lock(&ACCESSES).get(&(window, rank)).map_or(0, |it| it.here.len());
    (earlier < MOST_ACCESSES).then(|| operation.outlast_call())?;
    // Without a helper, the target may not answer before the program wants it to.
    let may_wait = || earlier < AWAITED_GETS && process::with_settings(|it| it.progress != Progress::Polling);
    if effect == Effect::Read && (win.copies_at_once() || may_wait()) {
        win.await_gets(rank);
        operation.watch_results();
    }
    let ours = operation.origin.get()?;
    if has_doubles && effect != Effect::Read {
        findings::error(("doubles", ours), || format!("target_datatype in {ours} has some bytes twice"));
    }
    for (name, buffer) in operation.buffers() {
        let len = buffer.len().min(target.len());
        if let Some((here, there)) =
            buffer.digest(len).zip(target.digest(len)).filter(|(here, there)| here != there)
        {
            let [here, there] = [here, there].map(|it| Digest::describe(it.kind()));
            findings::error(("types", ours), || {
                format!("{name} in {ours} has {here}, but the target has {there}")
            });
        }
    }
    let epoch = epochs::begin_access(window, rank, ours);
    if operation.function.starts_with("MPI_R") && matches!(epoch, Some((Epoch::Fence | Epoch::Started(_), _)))
    {
        findings::error(("unlocked", ours), || {
            format!("{ours} has a request, which only an epoch of a lock allows")
        });
    }
    let mut all = lock(&ACCESSES);
    let Accesses { at_target, here, told } = all.entry((window, rank)).or_default();
    here.push(operation.clone());
    let rival = at_target.find(&runs, |(theirs, it)| effect.conflicts_with(*theirs) && !it.has_fetched());
    let rival = rival.and_then(|((_, (_, rival)), byte)| Some((rival.origin.get()?.clone(), byte)));
    if at_target.len() < MOST_ACCESSES {
        let access = |(epoch, is_first)| Access {
            origin: ours.clone(),
            target: rank,
            runs: runs.clone(),
            effect,
            epoch,
            is_first,
            is_last: true,
        };
        told.extend(epoch.map(access));
        at_target.insert(runs, (effect, operation.clone()));
    }
    drop(all);
    let (other, byte) = rival?;
    findings::note(("conflict", ours, &other), || {
        format!("{ours} and {other} reach byte {byte} of rank {rank}'s window with nothing to order them")
    });
    Some(())
}

/// Takes out the accesses to those ranks.
fn take(window: u32, rank: Option<i32>) -> Vec<(usize, Accesses)> {
    let ranks = rank.map_or((0, usize::MAX), |rank| (rank as usize, rank as usize));
    let mut all = lock(&ACCESSES);
    let keys = Vec::from_iter(all.range((window, ranks.0)..=(window, ranks.1)).map(|(&key, _)| key));
    keys.into_iter().filter_map(|key| Some((key.1, all.remove(&key)?))).collect()
}

pub fn complete(completer: &'static str, window: u32, rank: Option<i32>, is_local: bool) {
    // A thread must not return, and reuse its buffers, while another that has taken its accesses still looks at them.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = lock(&TURN);
    let (taken, mut ended) = (take(window, rank), Vec::new());
    let has_any = !taken.is_empty();
    for (rank, Accesses { at_target, here, told }) in taken {
        here.iter().for_each(|operation| operation.release(Some(completer)));
        // A get that is complete here is so at its target.
        for (runs, access) in at_target.iter().filter(|(_, (effect, _))| is_local && *effect == Effect::Write)
        {
            lock(&ACCESSES).entry((window, rank)).or_default().at_target.insert(runs.clone(), access.clone());
        }
        ended.extend(told);
    }
    if has_any {
        epochs::end_accesses(window, ended);
    }
    if completer == "MPI_Win_complete" {
        epochs::end_start(window);
    }
}

pub fn unlock(completer: &'static str, window: u32, rank: Option<i32>) {
    let is_signal = epochs::unlock_rank(window, rank);
    complete(completer, window, rank, false);
    if is_signal {
        epochs::talk();
    }
}

/// Reports the accesses that are under way when that happens.
pub fn abandon(window: u32, event: &str) {
    for operation in take(window, None).into_iter().flat_map(|(_, accesses)| accesses.here) {
        operation.release(None);
        if let Some(ours) = operation.origin.get() {
            findings::error(("unfinished", ours), || format!("no call has completed {ours}, but {event}"));
        }
    }
}

pub fn check_at_end() {
    let windows = Vec::from_iter(lock(&ACCESSES).keys().map(|&(window, _)| window));
    windows.into_iter().for_each(|window| abandon(window, "MPI has ended"));
}

pub fn free(window: u32, win: &Window) {
    let history = epochs::end_history(window, None).unwrap_or_default();
    epochs::meet(win.comm().group());
    conflicts::compare(win.comm(), &history.kept, &history.exposures, 0);
}

pub fn fence(window: u32, assertions: i32) -> Option<()> {
    let (win, accesses) = (WINDOWS.get(window)?, take(window, None));
    let mut history = epochs::end_history(window, Some(assertions)).unwrap_or_default();
    epochs::meet(win.comm().group());
    let (here, may_end_epoch) = (|| Origin::here("MPI_Win_fence"), assertions & abi::MPI_MODE_NOPRECEDE == 0);
    if !may_end_epoch && !accesses.is_empty() {
        let ours = here();
        findings::error(("noprecede", &ours), || {
            format!("{ours} asserts MPI_MODE_NOPRECEDE, but completes accesses")
        });
    }
    if let Some(theirs) = history.unfenced.as_ref().filter(|_| history.is_fenced && may_end_epoch) {
        findings::note(("mixed", theirs), || {
            format!(
                "the epoch of {theirs} lies within one that {} seems to end; assert MPI_MODE_NOPRECEDE there",
                here()
            )
        });
    }
    for (_, Accesses { here, told, .. }) in accesses {
        here.iter().for_each(|operation| operation.release(Some("MPI_Win_fence")));
        history.kept.extend(told);
    }
    conflicts::compare(win.comm(), &history.kept, &history.exposures, assertions)
}
