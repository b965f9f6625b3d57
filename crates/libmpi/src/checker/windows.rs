//! One-sided accesses that are not complete.
//!
//! An origin compares its own with each other. At a fence it also tells the targets, which compare those of all origins.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use rankwire_datatype::{Buffer, Digest};
use rankwire_mpi::coll::exchange_lists;

use super::findings::{self, Origin};
use super::operations::Operation;
use super::runs::{Runs, Shelf};
use crate::abi;
use crate::objects::datatype;
use crate::objects::window::WINDOWS;
use crate::table::lock;

/// Beyond this many for one target, an epoch's further accesses are not compared.
const MOST_ACCESSES: usize = 1 << 12;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Read,
    Write,
    /// By that operation, or else a compare-and-swap.
    Update(Option<u32>),
}

impl Effect {
    /// Updates are atomic among each other.
    fn conflicts_with(self, other: Effect) -> bool {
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

/// Ours to one rank.
#[derive(Default)]
struct Accesses {
    at_target: Shelf<(Effect, Arc<Operation>)>,
    /// Those whose buffers are still MPI's.
    here: Vec<Arc<Operation>>,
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
    let (runs, has_doubles) =
        Runs::of(&target, (disp as usize).wrapping_mul(unit).wrapping_add(target.host_origin()?.addr()));
    let is_full = lock(&ACCESSES).get(&(window, rank)).is_some_and(|it| it.here.len() >= MOST_ACCESSES);
    (!is_full).then(|| operation.outlast_call())?;
    if effect == Effect::Read && win.copies_at_once() {
        operation.watch_results();
    }
    let ours = operation.origin.get()?;
    if has_doubles && effect != Effect::Read {
        findings::error(("doubles", ours), || format!("target_datatype in {ours} has some bytes twice"));
    }
    for (name, buffer) in
        operation.buffers().into_iter().filter(|_| matches!(effect, Effect::Read | Effect::Write))
    {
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
    let mut all = lock(&ACCESSES);
    let Accesses { at_target, here } = all.entry((window, rank)).or_default();
    here.push(operation.clone());
    let rival = at_target.find(&runs, |(theirs, it)| effect.conflicts_with(*theirs) && !it.has_fetched());
    let rival = rival.and_then(|((_, (_, rival)), byte)| Some((rival.origin.get()?.clone(), byte)));
    if at_target.len() < MOST_ACCESSES {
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
    for (rank, Accesses { at_target, here }) in take(window, rank) {
        here.iter().for_each(|operation| operation.release(Some(completer)));
        // A get that is complete here is so at its target.
        for (runs, access) in at_target.iter().filter(|(_, (effect, _))| is_local && *effect == Effect::Write)
        {
            lock(&ACCESSES).entry((window, rank)).or_default().at_target.insert(runs.clone(), access.clone());
        }
    }
}

pub fn free(window: u32) {
    for operation in take(window, None).into_iter().flat_map(|(_, accesses)| accesses.here) {
        operation.release(None);
        if let Some(ours) = operation.origin.get() {
            findings::error(("unfinished", ours), || {
                format!("no call has completed {ours}, but its window is freed")
            });
        }
    }
}

pub fn fence(window: u32, assertions: i32) -> Option<()> {
    let (win, accesses) = (WINDOWS.get(window)?, take(window, None));
    let here = || Origin::here("MPI_Win_fence");
    if assertions & abi::MPI_MODE_NOPRECEDE != 0 && !accesses.is_empty() {
        let ours = here();
        findings::error(("noprecede", &ours), || {
            format!("{ours} asserts MPI_MODE_NOPRECEDE, but completes accesses")
        });
    }
    let mut lists = vec![Vec::new(); win.ranks()];
    for (rank, Accesses { at_target, here }) in accesses {
        here.iter().for_each(|operation| operation.release(Some("MPI_Win_fence")));
        for (Runs(runs), (effect, _)) in at_target.iter() {
            lists[rank].extend(
                runs.iter().flat_map(|run| [effect.kind(), run.start, run.end].map(|word| word as u64)),
            );
        }
    }
    // Reads are apart, since many of the same bytes would be compared with each other.
    let mut shelves = Effect::KINDS.map(|_| Shelf::<usize>::new());
    for (origin, list) in exchange_lists(win.comm(), lists).ok()?.into_iter().enumerate() {
        for &[kind, start, end] in list.as_chunks().0 {
            let (run, (effect, name)) =
                (Runs::one(start as usize..end as usize), Effect::KINDS.get(kind as usize)?);
            let mut others =
                shelves.iter().zip(Effect::KINDS).filter(|(_, (theirs, _))| effect.conflicts_with(*theirs));
            if let Some((((_, other), byte), theirs)) =
                others.find_map(|(it, (_, name))| Some((it.find(&run, |&it| it != origin)?, name)))
            {
                let ours = here();
                findings::note(("conflict", &ours), || {
                    format!(
                        "{theirs} by rank {other} and {name} by rank {origin} reach byte {byte} of this rank's window in the epoch that {ours} ends"
                    )
                });
                return None;
            }
            shelves[kind as usize].insert(run, origin);
        }
    }
    Some(())
}
