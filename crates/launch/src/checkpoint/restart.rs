//! `rankwire restart`: the job that a wave holds, laid out on the hosts that there are now.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rankwire_settings::Settings;
use rankwire_store::{Contents, Store};

use super::files::tails;
use super::{Saved, offer};
use crate::error::Error;
use crate::hosts::layout::{Mapping, Share, merge_repeats};
use crate::hosts::{self, Entry, Source};
use crate::job::Assignment;
use crate::options::{self, Options, Section};
use crate::quoted;

/// Also returns the claim on the directory. If another release has saved the wave, that takes over this process.
pub fn assignment(
    directory: &Path,
    arguments: Vec<OsString>,
    binary: &Path,
) -> Result<(Assignment, File), Error> {
    let (mut options, hosts) = options::parse_for_restart(&arguments)?;
    let (store, place) = (Store::at(directory)?, quoted(directory));
    let last = || {
        store.waves()?.pop().ok_or_else(|| Error::Checkpoints(format!("{place} has no complete checkpoint")))
    };
    // Before the claim makes a file there, and again once the last job has let go.
    last()?;
    let claim = store.claim()?;
    let wave = options.checkpoints.wave.map_or_else(last, Ok)?;
    let refuse = |cause| Error::Checkpoints(format!("{cause}{}", offer(&store, wave)));
    let manifest = store.manifest(wave).map_err(refuse)?;
    let Contents::Images { launcher, job } = &manifest.contents else {
        return Err(Error::Checkpoints(format!(
            "a program has saved {place} itself; to resume, run it as before"
        )));
    };
    if launcher.flaw_in("/proc/self/exe".as_ref()).is_some() {
        let kept = store.verify(wave, launcher).map_err(refuse)?;
        let tails = tails::keep(&store, job)
            .map_err(|cause| Error::Checkpoints(format!("cannot resume: {cause}")))?;
        if let Some(tails) = tails {
            crate::say(format_args!(
                "wave {wave} has no journal, so files that it had open are cut back; their ends are in {}",
                quoted(&tails)
            ));
        }
        let cause =
            Command::new(&kept).args(["restart".as_ref(), directory.as_os_str()]).args(arguments).exec();
        return Err(Error::Program { program: kept, cause });
    }

    let saved = Saved::of(&store, &manifest).map_err(refuse)?;
    let hosts = Some(choose_hosts(&saved, hosts, &options)?);
    let section = |(index, program): (usize, &String)| {
        let runs = saved.shares.iter().flat_map(|share| &share.runs).filter(|run| run.section == index);
        let ranks = Some(runs.map(|run| run.count).sum());
        Section { ranks, command: vec![program.into()], hosts: hosts.clone(), ..Section::default() }
    };
    options.sections = saved.programs.iter().enumerate().map(section).collect();
    let wishes = &mut options.checkpoints;
    (wishes.directory, wishes.wave) = (Some(directory.into()), Some(wave));
    (wishes.every, wishes.signal) = (wishes.every.or(saved.every), wishes.signal.or(saved.signal));
    let mut assignment = Assignment::whole(options, binary)?;
    // A rank that had a terminal must get one again.
    assignment.job.terminal = saved.terminal;
    check_layout(&saved, assignment.shares())?;
    Ok((assignment, claim))
}

/// Ranks that had a host in common keep that, unless the user says how many each host is to take.
fn choose_hosts(saved: &Saved, given: Option<Source>, options: &Options) -> Result<Source, Error> {
    let given = given.map(|source| source.read()).transpose()?;
    let has_counts =
        options.mapping != Mapping::default() || given.iter().flatten().any(|entry| entry.slots > 1);
    let settings = Settings::from_variables(std::env::vars_os().chain(options.variables.set.clone()))?;
    let as_before = |share: &Share| {
        let name = if share.host == saved.home { "localhost" } else { &share.host };
        Entry { name: name.into(), slots: share.len() }
    };
    let entries = match given.map_or_else(|| hosts::from_environment(&settings), |given| Ok(Some(given)))? {
        Some(entries) if has_counts => return Ok(Source::List(entries)),
        Some(entries) if !entries.is_empty() => merge_repeats(entries),
        _ => saved.shares.iter().map(as_before).collect(),
    };
    let host_of =
        |index: usize| &entries[index * entries.len().min(saved.shares.len()) / saved.shares.len()].name;
    let shares = saved.shares.iter().enumerate();
    let mut runs: Vec<_> =
        shares.flat_map(|(index, share)| share.runs.iter().map(move |run| (index, run))).collect();
    runs.sort_by_key(|(_, run)| run.first);
    Ok(Source::List(
        runs.iter().map(|&(index, run)| Entry { name: host_of(index).clone(), slots: run.count }).collect(),
    ))
}

fn check_layout<'a>(saved: &Saved, shares: impl Iterator<Item = &'a Share>) -> Result<(), Error> {
    let mut new_hosts = HashMap::new();
    for share in shares {
        let mut owners = HashMap::new();
        for (rank, _) in share.ranks() {
            new_hosts.insert(rank, &share.host);
            if let Some(other) =
                saved.images[rank].numbers.iter().find_map(|number| owners.insert(number, rank))
            {
                return Err(Error::Usage(format!(
                    "ranks {other} and {rank} cannot both be on {}, for they use the same process numbers",
                    share.host
                )));
            }
        }
    }
    for share in &saved.shares {
        let images = || share.ranks().map(|(rank, _)| &saved.images[rank]);
        let anchors: HashMap<_, _> =
            images().filter(|it| it.is_tied).map(|it| (it.clique, it.rank)).collect();
        let mut pairs = images().filter_map(|image| Some((image.rank, *anchors.get(&image.clique)?)));
        if let Some((rank, other)) = pairs.find(|(rank, other)| new_hosts.get(rank) != new_hosts.get(other)) {
            return Err(Error::Usage(format!(
                "ranks {rank} and {other} share memory, and must stay on one host"
            )));
        }
    }
    Ok(())
}
