//! Finding the launcher, and through it the job's hosts and the memory that this host's ranks share.

use std::env::consts::ARCH;
use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};

use rankwire_datatype::LongDouble;
use rankwire_engine::{Card, Partition, Peer, Secret, World};
use rankwire_job::control::{Control, Terms};
use rankwire_pmi::Client;
use rankwire_pmi::checkpoint::{Cue, Line};
use rankwire_settings::Settings;
use rankwire_sys::topology::Topology;
use rankwire_sys::{handover, host};

use crate::error;

pub(super) type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// Every launcher's store takes a value this long.
const LONGEST_VALUE: usize = 768;

/// It waits for no other rank. There is a line if the job has checkpoints, and a control file if the launcher is ours.
pub fn connect() -> crate::Result<(Option<Client>, Option<Line>, Option<Control>)> {
    let launcher = Client::from_env().map_err(|cause| error!(Other, "{cause}"))?;
    let mut line = launcher.as_ref().and_then(|_| Line::inherited());
    let inherited = match &mut line {
        Some(line) => {
            Some(first_control(line).map_err(|cause| error!(Other, "cannot hear mpiexec: {cause}"))?)
        }
        None => launcher.as_ref().and_then(|_| Control::inherited()),
    };
    // Our own launcher has given these warnings already.
    if inherited.is_none() && launcher.as_ref().is_none_or(|launcher| launcher.rank() == 0) {
        rankwire_settings::warnings_from_env().iter().for_each(|warning| eprintln!("rankwire: {warning}"));
    }
    if inherited.is_none()
        && launcher.as_ref().is_some_and(|it| it.rank() == 0)
        && Control::is_of_another_build()
    {
        host::warn(format_args!(
            "warning: mpiexec is of another build of Rankwire, so it cannot find deadlocks, give a status or profile"
        ));
    }
    Ok((launcher, line, inherited))
}

fn first_control(line: &mut Line) -> Result<Control> {
    let (Cue::Start, Some(file)) = line.hear()? else { return Err("it is of another release".into()) };
    Ok(Control::of_file(file)?)
}

/// What a job runs on.
pub(super) struct Processors {
    /// The ranks, by their kind of processor.
    pub kinds: Partition,
    /// Whether there are several kinds, or a rank's settings say that there may be.
    pub is_heterogeneous: bool,
}

pub(super) fn join(
    launcher: Option<&mut Client>,
    inherited: Option<Control>,
    settings: &Settings,
) -> Result<(Control, World, Processors)> {
    let ranks_here = inherited.as_ref().map_or(1, |control| control.pages().len());
    let is_heterogeneous = settings.heterogeneous;
    let are_all_here = launcher.as_ref().is_none_or(|launcher| launcher.size() as usize == ranks_here);
    // Such ranks do not wait for each other, so they would learn too late that they differ.
    let terms = if is_heterogeneous { 0 } else { 2 << LongDouble::NATIVE as u32 };
    if are_all_here && inherited.as_ref().is_some_and(|control| !control.agree_on(Terms::Processor, terms)) {
        return Err("this host runs programs for unlike processors, or only some ranks have RANKWIRE_HETEROGENEOUS; set that to 1 for all".into());
    }
    let Some(launcher) = launcher.filter(|it| !are_all_here || is_heterogeneous && it.size() > 1) else {
        let control = inherited.map_or_else(|| Control::create(1, &Topology::flat(1)), Ok)?;
        let world = World::on_one_host(&control, settings);
        return Ok((
            control,
            world,
            Processors { kinds: Partition::whole(ranks_here as u32), is_heterogeneous },
        ));
    };
    // Launchers' own maps put two containers on one node, though they cannot pass each other memory.
    let mut hasher = DefaultHasher::new();
    (inherited.as_ref().map(|control| control.job()[0]), host::neighbourhood(), host::user())
        .hash(&mut hasher);
    let (card, hosts, processors) = survey(launcher, hasher.finish(), is_heterogeneous)?;
    let control = inherited.map_or_else(|| share_memory(launcher, &hosts), Ok)?;
    Ok((control, World::new(card, hosts, settings), processors))
}

/// Stores a value under our rank, for others to [`fetch`] after the next barrier.
pub(super) fn publish(launcher: &mut Client, name: &str, value: &str) -> Result<()> {
    // Each piece ends by saying whether another follows.
    let pieces = value.len().div_ceil(LONGEST_VALUE).max(1);
    for piece in 0..pieces {
        let text = &value[piece * LONGEST_VALUE..value.len().min((piece + 1) * LONGEST_VALUE)];
        let key = format!("rankwire-{name}-{}-{piece}", launcher.rank());
        launcher.put(&key, &format!("{text}{}", if piece + 1 < pieces { '+' } else { '.' }))?;
    }
    Ok(())
}

pub(super) fn fetch(launcher: &mut Client, rank: Peer, name: &str) -> Result<String> {
    let mut value = String::new();
    for piece in 0.. {
        let text = launcher.get_from(rank, &format!("rankwire-{name}-{rank}-{piece}"))?;
        value += &text.ok_or_else(|| {
            format!("rank {rank} has not published its {name}; it may use another MPI or release")
        })?;
        if value.pop() != Some('+') {
            break;
        }
    }
    Ok(value)
}

/// Puts the ranks with equal keys together, in a few words. Ranks that are dealt out to the hosts in turn repeat a
/// pattern, and only its first lap is told.
fn summarise(keys: &[&str]) -> Vec<u64> {
    let lap = (1..keys.len()).find(|&rank| keys[rank] == keys[0] && keys[rank - 1] != keys[0]);
    let lap = lap.filter(|&lap| keys[lap..] == keys[..keys.len() - lap]).map_or(keys, |lap| &keys[..lap]);
    Partition::by(lap).runs().flat_map(|(len, part)| [len, part].map(u64::from)).collect()
}

fn expand(summary: &[u64], ranks: u32) -> Option<Partition> {
    let parts = summary.as_chunks().0.iter().flat_map(|&[len, part]| (0..len.max(1)).map(move |_| part));
    Some(Partition::by(parts.cycle().take(ranks as usize))).filter(|it| it.ranks() == ranks)
}

/// Rank 0 reads where each rank is and what it runs on, and tells all. It also names the job.
fn survey(
    launcher: &mut Client,
    place: u64,
    is_heterogeneous: bool,
) -> Result<(Card, Partition, Processors)> {
    let ranks = launcher.size();
    publish(launcher, "place", &format!("{place:x}/{ARCH}/{is_heterogeneous}"))?;
    launcher.barrier()?;
    if launcher.rank() == 0 {
        let places: Vec<_> = (0..ranks).map(|rank| fetch(launcher, rank, "place")).collect::<Result<_>>()?;
        let column =
            |index| Vec::from_iter(places.iter().map(|it| it.split('/').nth(index).unwrap_or_default()));
        let (hosts, kinds) = (summarise(&column(0)), summarise(&column(1)));
        let head = [
            host::random(),
            host::random(),
            host::random(),
            column(2).contains(&"true").into(),
            hosts.len() as u64,
        ];
        let words = [&head[..], &hosts, &kinds].concat();
        publish(launcher, "survey", &Vec::from_iter(words.iter().map(|word| format!("{word:x}"))).join("/"))?;
    }
    launcher.barrier()?;
    let survey = fetch(launcher, 0, "survey")?;
    let words = survey
        .split('/')
        .map(|word| u64::from_str_radix(word, 16))
        .collect::<std::result::Result<Vec<_>, _>>()?;
    let read = || {
        let (&[id, secret @ .., is_asked_for, len], summaries) = words.split_first_chunk::<5>()?;
        let (hosts, kinds) = summaries.split_at_checked(len as usize)?;
        let (hosts, kinds) = (expand(hosts, ranks)?, expand(kinds, ranks)?);
        let is_heterogeneous = is_asked_for != 0 || !kinds.is_whole();
        Some((Card { id, secret: Secret(secret), ranks }, hosts, Processors { kinds, is_heterogeneous }))
    };
    Ok(read().ok_or("rank 0's survey is cut short")?)
}

/// Under another launcher, each host's first rank makes the memory and hands it to the others.
fn share_memory(launcher: &mut Client, hosts: &Partition) -> Result<Control> {
    let (first, ranks) = (hosts.part_of(launcher.rank()), hosts.mates_of(launcher.rank()).all().len());
    if launcher.rank() != first {
        launcher.barrier()?;
        let file = handover::take(&fetch(launcher, first, "memory")?);
        return Ok(Control::open(
            file.map_err(|cause| format!("rank {first} passes no memory: {cause}"))?,
            ranks,
        )?);
    }
    // That launcher may have bound us to one core, so our own mask says nothing about the job's.
    let (control, giver) = (Control::create(ranks, &Topology::whole())?, handover::Giver::listen()?);
    publish(launcher, "memory", giver.name())?;
    launcher.barrier()?;
    giver.give(control.fd(), ranks - 1)?;
    Ok(control)
}
