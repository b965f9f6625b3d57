//! Applies a policy to a host's CPUs: deals the ranks to its domains, and binds each within its own.

use rankwire_sys::topology::Cpu;

use super::CpuList;
use super::policy::{Binding, Level, Policy, Slot, Unit};
use crate::numbers::show_list;

/// A rank that is to be placed.
pub struct Guest {
    /// In the world.
    pub rank: usize,
    /// How many it is expected to run.
    pub threads: usize,
}

/// Takes those CPUs, unless another job has one of them.
type Claim<'a> = dyn FnMut(&[usize]) -> bool + 'a;

/// One list for each guest, or none if they are not to be bound. `all` are sorted.
pub fn assign(
    policy: &Policy,
    all: &[Cpu],
    guests: &[Guest],
    claim: &mut Claim,
) -> Result<Vec<CpuList>, String> {
    let unit = match &policy.binding {
        Binding::None => return Ok(Vec::new()),
        Binding::Cpus(lists) => {
            return lists.iter().cycle().take(guests.len()).map(|list| checked(list, all)).collect();
        }
        Binding::Slots(slots) => {
            return guests.iter().map(|guest| in_slots(&slots[guest.rank], all, policy.cell())).collect();
        }
        _ if policy.width.is_some() => policy.width.map(|width| policy.cell().times(width)),
        Binding::To(unit) => Some(*unit),
        Binding::Share => None,
    };
    let (cpus, spares_efficiency_cores) = usable(policy, all)?;
    let least = unit.filter(|unit| unit.level <= Level::Core).unwrap_or(policy.cell().times(1));
    if spares_efficiency_cores && units(&cpus, least).len() < guests.len() {
        // Left alone, the kernel does better than ranks piled on the fast cores.
        return Ok(Vec::new());
    }

    let domains = some_units(&cpus, policy.domain.unwrap_or(Level::Host.times(1)))?;
    let room = |domain: &Vec<Cpu>| policy.per_domain.unwrap_or_else(|| units(domain, least).len().max(1));
    let fills = policy.fills.unwrap_or(policy.per_domain.is_some());
    let homes =
        deal(&Vec::from_iter(domains.iter().map(room)), guests.len(), policy.per_domain.is_some(), fills);
    let mut lists = vec![Vec::new(); guests.len()];
    for (index, domain) in domains.iter().enumerate() {
        let places: Vec<_> = (0..guests.len()).filter(|&place| homes[place] == index).collect();
        let given = match unit {
            _ if places.is_empty() => continue,
            // Cores that are named are meant, whoever else has them.
            Some(unit) if unit == least && policy.cores.is_some() => {
                one_each(&some_units(domain, unit)?, places.len(), &mut |_| true)
            }
            Some(unit) if unit == least => one_each(&some_units(domain, unit)?, places.len(), claim),
            Some(unit) => blocks(&some_units(&cpus, unit)?, domain, places.len()),
            None => {
                shares(domain, policy.cell(), &Vec::from_iter(places.iter().map(|&at| guests[at].threads)))
            }
        };
        places.into_iter().zip(given).for_each(|(place, list)| lists[place] = list);
    }
    // A share of the whole host binds nothing, and must not shut out the efficiency cores either.
    let is_unasked =
        unit.is_none() && policy.domain.is_none() && policy.cores.is_none() && policy.excluded.is_empty();
    Ok(if is_unasked && lists.iter().all(|list| list.len() == cpus.len()) { Vec::new() } else { lists })
}

/// How many such units the policy may use.
pub fn count_units(policy: &Policy, all: &[Cpu], unit: Unit) -> Result<usize, String> {
    Ok(some_units(&usable(policy, all)?.0, unit)?.len())
}

/// Also says whether efficiency cores are left out.
fn usable(policy: &Policy, all: &[Cpu]) -> Result<(Vec<Cpu>, bool), String> {
    let mut cpus = match &policy.cores {
        Some(cores) => pick(all, policy.cell(), cores)?,
        None => all.to_vec(),
    };
    cpus.retain(|cpu| !policy.excluded.contains(&cpu.number));
    let slow = cpus.iter().filter(|cpu| cpu.is_efficiency_core).count();
    let spares = !policy.uses_efficiency_cores && policy.cores.is_none() && (1..cpus.len()).contains(&slow);
    cpus.retain(|cpu| !(spares && cpu.is_efficiency_core));
    if cpus.is_empty() {
        Err("all the CPUs that the job may use are excluded".into())
    } else {
        Ok((cpus, spares))
    }
}

pub fn parts(cpus: &[Cpu], level: Level) -> impl Iterator<Item = &[Cpu]> {
    let key = move |cpu: &Cpu| match level {
        Level::Thread => cpu.number,
        Level::Core => cpu.core,
        Level::L3 => cpu.place.l3,
        Level::Numa => cpu.place.numa_node,
        Level::Socket => cpu.place.socket,
        Level::Host => 0,
    };
    cpus.chunk_by(move |a, b| key(a) == key(b))
}

fn units(cpus: &[Cpu], Unit { level, count }: Unit) -> Vec<Vec<Cpu>> {
    Vec::from_iter(parts(cpus, level)).chunks_exact(count).map(<[_]>::concat).collect()
}

/// At least one.
fn some_units(cpus: &[Cpu], unit: Unit) -> Result<Vec<Vec<Cpu>>, String> {
    Some(units(cpus, unit)).filter(|units| !units.is_empty()).ok_or_else(|| {
        let (name, there) = (unit.level.name(), parts(cpus, unit.level).count());
        format!(
            "cannot place a rank on {name}:{}, as there is only {name}:{there} to choose from",
            unit.count
        )
    })
}

/// The CPUs of the parts with these indices.
fn pick(cpus: &[Cpu], level: Level, indices: &[usize]) -> Result<Vec<Cpu>, String> {
    let parts = Vec::from_iter(parts(cpus, level));
    let missing =
        |index| format!("there is no {} {index} to bind to; the last is {}", level.name(), parts.len() - 1);
    let chosen = indices.iter().map(|&index| parts.get(index).copied().ok_or_else(|| missing(index)));
    Ok(chosen.collect::<Result<Vec<_>, _>>()?.concat())
}

fn numbers(cpus: &[Cpu]) -> CpuList {
    cpus.iter().map(|cpu| cpu.number).collect()
}

fn checked(list: &[usize], all: &[Cpu]) -> Result<CpuList, String> {
    let known = numbers(all);
    match list.iter().find(|number| !known.contains(number)) {
        Some(number) => Err(format!("cannot bind to CPU {number}; the job may use {}", show_list(&known))),
        None => Ok(list.to_vec()),
    }
}

fn in_slots(slots: &[Slot], all: &[Cpu], cell: Level) -> Result<CpuList, String> {
    let mut list = Vec::new();
    for Slot { socket, cores } in slots {
        let within = socket.map_or_else(|| Ok(all.to_vec()), |socket| pick(all, Level::Socket, &[socket]))?;
        list.extend(numbers(
            &cores.as_ref().map_or_else(|| Ok(within.clone()), |cores| pick(&within, cell, cores))?,
        ));
    }
    Ok(list)
}

/// Each rank's domain. Domains take one rank in turn, or all that they have room for if `at_once`.
/// When all are full it starts again.
fn deal(room: &[usize], ranks: usize, at_once: bool, fills: bool) -> Vec<usize> {
    let (mut seats, mut left) = (Vec::new(), room.to_vec());
    while seats.len() < ranks {
        if left.iter().all(|&left| left == 0) {
            left = room.to_vec();
        }
        for (domain, left) in left.iter_mut().enumerate() {
            let taken = (if at_once { *left } else { 1 }).min(*left).min(ranks - seats.len());
            seats.extend((0..taken).map(|turn| (turn, domain)));
            *left -= taken;
        }
    }
    // The sort is stable.
    seats.sort_by_key(|&(turn, domain)| if fills { domain } else { turn });
    seats.into_iter().map(|(_, domain)| domain).collect()
}

/// Divides a domain's cells among the ranks. If one would have fewer CPUs than threads, all get the whole.
fn shares(domain: &[Cpu], cell: Level, threads: &[usize]) -> Vec<CpuList> {
    let cells = Vec::from_iter(parts(domain, cell));
    let start = |rank| rank * cells.len() / threads.len();
    let shares: Vec<_> =
        (0..threads.len()).map(|rank| numbers(&cells[start(rank)..start(rank + 1)].concat())).collect();
    let roomy = shares.iter().zip(threads).all(|(share, &threads)| share.len() >= threads.max(1));
    if roomy { shares } else { vec![numbers(domain); threads.len()] }
}

/// Gives each rank a unit: first the free ones, then those of other jobs, then round again.
fn one_each(units: &[Vec<Cpu>], ranks: usize, claim: &mut Claim) -> Vec<CpuList> {
    let (mut free, mut others) = (Vec::new(), Vec::new());
    for unit in units.iter().map(|unit| numbers(unit)) {
        if free.len() < ranks && claim(&unit) { free.push(unit) } else { others.push(unit) }
    }
    free.iter().chain(&others).cycle().take(ranks).cloned().collect()
}

/// Spreads the ranks evenly over the units that overlap their domain, with neighbours together.
fn blocks(units: &[Vec<Cpu>], domain: &[Cpu], ranks: usize) -> Vec<CpuList> {
    let near: Vec<_> = units.iter().filter(|unit| unit.iter().any(|cpu| domain.contains(cpu))).collect();
    // A domain may lie in what is left over when the host is cut into units.
    let unit = |rank: usize| near.get(rank * near.len() / ranks).map_or(domain, |unit| unit.as_slice());
    (0..ranks).map(|rank| numbers(unit(rank))).collect()
}
