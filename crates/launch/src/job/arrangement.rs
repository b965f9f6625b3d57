//! Settles where the ranks go, from the options, the files that they name, and the environment.

use rankwire_settings::Settings;
use rankwire_sys::topology::Topology;

use crate::environment::Environment;
use crate::error::Error;
use crate::hosts::layout::{Layout, Mapping, Slots, merge_repeats};
use crate::hosts::{self, Entry, Here, Source};
use crate::options::Options;
use crate::placement::policy::Binding;
use crate::placement::{Policy, count_units, imagined_topology, intel, rank_file};
use crate::pool;
use crate::universe::{Lease, Universe};

/// Dealing out ranks takes memory for each, so a mistyped count is refused first.
const MAX_RANKS_ON_SEVERAL_HOSTS: usize = 1 << 24;

pub struct Arrangement {
    pub layout: Layout,
    /// Those of all hosts. For a spawned job they are its universe's.
    pub slots: usize,
    pub universe: Option<Universe>,
}

/// Completes the options' policy, and deals out the ranks.
pub fn arrange(
    options: &mut Options,
    environment: &Environment,
    settings: &Settings,
    here: &Here,
) -> Result<Arrangement, Error> {
    let (is_rehearsal, lease) = (options.is_rehearsal, Lease::open(here)?);
    // No other host has been reached yet, so we take them to be like this one.
    let count = |policy: &Policy, unit| {
        let topology = if is_rehearsal { imagined_topology(settings)? } else { Topology::allowed()? };
        count_units(policy, topology.cpus(), unit).map_err(Error::Usage)
    };
    if options.placement == Policy::default() && options.rank_file.is_none() {
        let mut environment = environment.clone();
        environment.extend(options.variables.set.clone());
        environment.extend(options.sections[0].variables.set.clone());
        options.placement = intel::policy(&environment).map_err(Error::Usage)?;
        // A restart has its ranks on their hosts already, and a universe has counted its slots by this.
        if options.mapping == Mapping::default() && options.checkpoints.wave.is_none() && lease.is_none() {
            options.mapping.per_host = intel::per_host(&environment, |unit| count(&options.placement, unit))?;
        }
    }
    if let Some((unit, each)) = options.placement.domain.zip(options.placement.per_domain) {
        options.mapping.per_host.get_or_insert(each * count(&options.placement, unit)?);
    }
    let Some(path) = options.rank_file.clone() else { return lay_out(options, settings, here, lease) };

    let known = merge_repeats(hosts_of(&options.sections[0].hosts, options, settings, here)?);
    let (hosts, slots) = rank_file::read(&path, &known)?;
    options.sections.iter_mut().for_each(|section| section.hosts = Some(Source::List(hosts.clone())));
    (options.mapping, options.avoids_this_host) = (Mapping::default(), false);
    options.placement.binding = Binding::Slots(slots);
    let arrangement = lay_out(options, settings, here, lease)?;
    if arrangement.layout.size > hosts.len() {
        return Err(Error::Usage(format!("{} has no line for rank {}", path.display(), hosts.len())));
    }
    Ok(arrangement)
}

/// Sections with the same list go on where the last left off.
fn lay_out(
    options: &Options,
    settings: &Settings,
    here: &Here,
    mut lease: Option<Lease>,
) -> Result<Arrangement, Error> {
    let (mut layout, mut home) = (Layout::default(), None);
    let mut lists: Vec<(&Option<Source>, Slots)> = Vec::new();
    for (index, section) in options.sections.iter().enumerate() {
        let place = lists.iter().position(|(source, _)| **source == section.hosts).unwrap_or(lists.len());
        if place == lists.len() {
            let entries = match lease.as_mut().filter(|_| section.hosts.is_none()) {
                Some(lease) => {
                    let hostless = options.sections.iter().filter(|section| section.hosts.is_none());
                    let ranks: usize = hostless.map(|section| section.ranks.unwrap_or(1)).sum();
                    lease.take(ranks.min(MAX_RANKS_ON_SEVERAL_HOSTS), options.mapping)?
                }
                None => hosts_of(&section.hosts, options, settings, here)?,
            };
            home = home.or_else(|| here.public_name(&entries));
            lists.push((&section.hosts, Slots::new(entries, options.mapping, here)));
        }
        // Sections that share a list cannot all have the whole of it.
        let is_shared = options.sections.iter().filter(|other| other.hosts == section.hosts).count() > 1;
        let slots = &mut lists[place].1;
        let ranks = section.ranks.unwrap_or(if is_shared { 1 } else { slots.count() });
        let limit = if slots.is_one_host() && !options.is_rehearsal {
            i32::MAX as usize
        } else {
            MAX_RANKS_ON_SEVERAL_HOSTS
        };
        if layout.size + ranks > limit {
            return Err(Error::Usage(format!(
                "{} ranks are more than the limit of {limit}",
                layout.size + ranks
            )));
        }
        layout.add(index, ranks, slots);
    }
    if let Some(lease) = lease {
        let (universe, slots) = lease.settle(&layout.shares)?;
        return Ok(Arrangement { layout, slots, universe: Some(universe) });
    }
    let hosts = merge_repeats(lists.iter().flat_map(|(_, slots)| slots.entries()).cloned().collect());
    let (slots, home) =
        (hosts.iter().map(|entry| entry.slots).sum(), home.unwrap_or_else(|| here.name.clone()));
    let universe = (hosts.len() > 1).then(|| Universe::found(hosts, &layout.shares, here, home));
    Ok(Arrangement { layout, slots, universe })
}

fn hosts_of(
    source: &Option<Source>,
    options: &Options,
    settings: &Settings,
    here: &Here,
) -> Result<Vec<Entry>, Error> {
    let mut entries = source.as_ref().map_or_else(|| default_hosts(settings, here), Source::read)?;
    if options.avoids_this_host {
        here.normalize(&mut entries);
        entries.retain(|entry| entry.name != here.name);
    }
    if entries.is_empty() { Err(Error::Usage("-nolocal leaves the job no host".into())) } else { Ok(entries) }
}

fn default_hosts(settings: &Settings, here: &Here) -> Result<Vec<Entry>, Error> {
    let mut entries = hosts::from_environment(settings)?.unwrap_or_default();
    if entries.is_empty() && settings.launcher.is_none() {
        entries = pool::hosts()?;
    }
    if entries.is_empty() {
        entries.push(Entry { name: here.name.clone(), slots: 1 });
    }
    Ok(entries)
}
