//! A job as every host's agent is told of it, and which ranks each host runs.

mod arrangement;
mod recording;
mod spread;
mod terms;

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::Path;
use std::time::Duration;

use rankwire_job::bulletin;
use rankwire_settings::Settings;
use rankwire_sys::{cpu, host, process};
use rankwire_tuning::Tuning;
use serde::{Deserialize, Serialize};

use self::arrangement::Arrangement;
pub use self::spread::Spread;
pub use self::terms::Terms;
use crate::environment::{self, Environment};
use crate::error::Error;
use crate::hosts::Here;
use crate::hosts::layout::Share;
use crate::input::Readers;
use crate::launcher::{Launcher, Method, Tickets};
use crate::mpir;
use crate::options::profile::Wishes;
use crate::options::{Options, Section, Variables};
use crate::placement::Policy;
use crate::style::Style;
use crate::universe::Universe;

/// What is the same on every host.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    pub sections: Vec<Section>,
    pub variables: Variables,
    /// mpiexec's own, without those that are specific to its host.
    pub environment: Environment,
    pub size: usize,
    pub slots: usize,
    /// If it may use several hosts, or was spawned by a job that may.
    pub universe: Option<Universe>,
    pub process_mapping: String,
    /// If the user has chosen one. 0 leaves `MPI_UNIVERSE_SIZE` unset.
    pub universe_size: Option<usize>,
    pub placement: Policy,
    pub reports_bindings: bool,
    pub style: Style,
    pub readers: Readers,
    pub prints_exit_codes: bool,
    /// The size of mpiexec's standard output, if that is a terminal.
    pub terminal: Option<[u16; 2]>,
    /// Whether its standard error is one.
    pub is_watched: bool,
    pub timeout: Option<Duration>,
    pub wishes: Wishes,
    pub looks_for_deadlocks: bool,
    pub gives_backtraces: bool,
    /// One has started mpiexec, and is going to attach to the ranks.
    pub awaits_debugger: bool,
    /// The one that starts under gdb.
    pub debugged_rank: Option<usize>,
    pub survives_deaths: bool,
    pub checkpoints: Option<Terms>,
    /// Unless all ranks are on mpiexec's host.
    pub spread: Option<Spread>,
}

impl Job {
    pub fn is_resumed(&self) -> bool {
        self.checkpoints.as_ref().is_some_and(|terms| terms.resumes.is_some())
    }
}

/// One agent's part in a job.
#[derive(Clone, Serialize, Deserialize)]
pub struct Assignment {
    pub job: Job,
    /// On mpiexec's host it may have no ranks.
    pub share: Share,
    /// This host's ranks, if they have an agent of their own below us.
    pub local: Option<Share>,
    /// The hosts whose agents this one starts, or has started by others.
    pub below: Vec<Share>,
    /// Where the ranks start, if not in the agent's own working directory.
    pub directory: Option<OsString>,
    /// For those of the hosts below whose agents wait in a Slurm step.
    pub tickets: Tickets,
}

impl Assignment {
    fn new(job: Job, mut share: Share, below: Vec<Share>, directory: Option<OsString>) -> Self {
        // Ranks with checkpoints live in namespaces, in which ssh would mistrust the owners of its files.
        let is_split = job.checkpoints.is_some() && !below.is_empty() && share.len() > 0;
        let local =
            is_split.then(|| Share { host: share.host.clone(), runs: std::mem::take(&mut share.runs) });
        Self { job, share, local, below, directory, tickets: Tickets::new() }
    }

    /// That of mpiexec's own agent, which has the whole job below it.
    pub fn whole(mut options: Options, binary: &Path) -> Result<Self, Error> {
        if let Some(spawner) = env::var(rankwire_pmi::SPAWNER_VARIABLE).ok().and_then(|pid| pid.parse().ok())
        {
            // We have the share of the one rank that started us. If the wider mask is denied, it has to do.
            _ = cpu::adopt_mask_of(spawner);
        }
        let environment = environment::travelling();
        let read_settings =
            |options: &Options| Settings::from_variables(environment.iter().chain(&options.variables.set));
        let is_a_schedulers = Method::chosen(&read_settings(&options)?)?.is_some_and(Method::is_a_schedulers);
        let command = options.launcher_command.take_if(|_| is_a_schedulers);
        // As a variable, it also holds for the jobs that this one spawns.
        options.variables.set.extend(options.launcher_command.take().map(|ssh| ("RANKWIRE_SSH".into(), ssh)));
        options.variables.set.extend(recording::inherit(&mut options.wishes));
        let settings = read_settings(&options)?;
        Tuning::check(&settings)?;

        let (checkpoints, here) = (Terms::of(&options, &settings)?, Here::new());
        let Arrangement { layout, slots, universe } =
            arrangement::arrange(&mut options, &environment, &settings, &here)?;
        let (size, process_mapping, mut below) = (layout.size, layout.process_mapping(), layout.shares);
        let mut share = match below.iter().position(|share| share.host == here.name) {
            Some(place) => below.remove(place),
            None => Share { host: here.name, runs: Vec::new() },
        };
        let spread =
            || Spread::new((&share, &below), command.as_deref(), options.survives_deaths, &settings, binary);
        let spread = (!below.is_empty()).then(spread).transpose()?;
        if spread.as_ref().is_some_and(|spread| spread.step.contains(&share.host)) {
            // As the first it is our own branch, which matters if Slurm knows it by a loopback address.
            below.insert(0, Share { host: share.host.clone(), runs: std::mem::take(&mut share.runs) });
        }
        if options.survives_deaths && size > bulletin::MOST_ENDS {
            return Err(Error::Usage(format!(
                "-disable-auto-cleanup takes at most {} ranks",
                bulletin::MOST_ENDS
            )));
        }
        if let Some(rank) = options.debugged_rank {
            if rank >= size {
                return Err(Error::Usage(format!(
                    "-gdb-rank names rank {rank}, but the last is {}",
                    size - 1
                )));
            } else if checkpoints.is_some() {
                return Err(Error::Usage("a job with checkpoints cannot have a rank under gdb".into()));
            }
            options.readers = if rank == 0 { Readers::First } else { Readers::Ranks(vec![rank]) };
        }
        if let Readers::Ranks(ranks) = &options.readers
            && let Some(rank) = ranks.last().filter(|&&rank| rank >= size)
        {
            return Err(Error::Usage(format!("-stdin names rank {rank}, but the last is {}", size - 1)));
        }
        if !options.ignored.is_empty() {
            crate::say(format_args!(
                "warning: ignoring what is meant for another MPI: {}",
                options.ignored.join(", ")
            ));
        }
        let timeout = options.timeout.unwrap_or(settings.timeout);
        let job = Job {
            name: format!("job{:016x}", host::random()),
            spread,
            sections: options.sections,
            variables: options.variables,
            environment,
            size,
            slots,
            universe,
            process_mapping,
            universe_size: options.universe_size,
            placement: options.placement,
            reports_bindings: options.reports_bindings,
            wishes: options.wishes,
            terminal: process::terminal_size(io::stdout()).filter(|_| options.style.files[0].is_none()),
            style: options.style,
            readers: options.readers,
            prints_exit_codes: options.prints_exit_codes,
            is_watched: io::stderr().is_terminal(),
            looks_for_deadlocks: settings.deadlock,
            // CRIU has to trace the ranks, and gdb needs the terminal's signals.
            gives_backtraces: settings.backtrace && checkpoints.is_none() && options.debugged_rank.is_none(),
            awaits_debugger: mpir::is_being_debugged() && checkpoints.is_none(),
            debugged_rank: options.debugged_rank,
            survives_deaths: options.survives_deaths,
            checkpoints,
            timeout: (timeout > 0).then(|| Duration::from_secs(timeout as u64)),
        };
        Ok(Self::new(job, share, below, None))
    }

    /// Those of the agents that this one starts. Each has an equal part of the other hosts below it.
    /// A part's tickets include its own.
    pub fn branches<'a>(&'a self, tickets: &'a Tickets) -> impl Iterator<Item = (Launcher, Assignment)> + 'a {
        self.job.spread.iter().flat_map(move |spread| {
            let count = spread.fanout.min(self.below.len());
            let start = move |branch| branch * self.below.len() / count;
            let local = self.local.iter().map(|share| {
                let mut launcher = spread.launcher.clone();
                launcher.method = Some(Method::Fork);
                (launcher, Self::new(self.job.clone(), share.clone(), Vec::new(), self.directory.clone()))
            });
            local.chain((0..count).map(move |branch| {
                let (share, below) =
                    (self.below[start(branch)].clone(), &self.below[start(branch) + 1..start(branch + 1)]);
                let directory = Some(spread.directory.clone());
                let ticket = |share: &Share| Some((share.host.clone(), tickets.get(&share.host)?.clone()));
                let tickets = below.iter().chain([&share]).filter_map(ticket).collect();
                let part = Self::new(self.job.clone(), share, below.to_vec(), directory);
                (spread.launcher.clone(), Self { tickets, ..part })
            }))
        })
    }

    /// Those of this host and of all below it.
    pub fn shares(&self) -> impl Iterator<Item = &Share> {
        [&self.share].into_iter().chain(&self.local).chain(&self.below)
    }

    /// Whether a rank here or below gets mpiexec's standard input.
    pub fn has_readers(&self) -> bool {
        self.shares().flat_map(Share::ranks).any(|(rank, _)| self.job.readers.include(rank))
    }

    /// Whether it is on this host.
    pub fn has_rank_zero(&self) -> bool {
        self.local.as_ref().unwrap_or(&self.share).runs.first().is_some_and(|run| run.first == 0)
    }

    /// The host, if messages have to name it.
    pub fn named_host(&self) -> Option<String> {
        self.job.spread.as_ref().map(|_| self.share.host.clone())
    }

    /// Says where an error arose, if that is not plain.
    pub fn locate(&self, error: Error) -> Error {
        match self.named_host() {
            Some(host) => Error::OnHost { host, cause: Box::new(error) },
            None => error,
        }
    }
}
