//! Works out what each rank of this host runs, so that mistakes are found before any has started.

pub mod redirect;

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rankwire_settings::Settings;

use crate::checkpoint::files::preload;
use crate::environment::{self, Environment};
use crate::error::Error;
use crate::exec::{c_string, entry, find_program};
use crate::identity::Identity;
use crate::job::{Assignment, Job};
use crate::options::{Inherit, Section, Variables};

/// The variables that the agent sets itself, and those by which an outer launcher would mislead a rank.
const LAUNCHERS_VARIABLES: [&str; 8] = [
    rankwire_pmi::FD_VARIABLE,
    rankwire_pmi::SPAWNER_VARIABLE,
    rankwire_pmi::UNIVERSE_VARIABLE,
    rankwire_job::control::FD_VARIABLE,
    rankwire_job::logbook::FD_VARIABLE,
    "PMI_PORT",
    "PMI_ID",
    "PMI_SPAWNED",
];

/// A host's part of a job, ready to start.
pub struct Plan {
    /// By section, for those that have ranks here.
    pub apps: BTreeMap<usize, App>,
    /// For the rank that is to start under gdb, if it is here.
    pub gdb_command: Option<Vec<CString>>,
    pub warnings: BTreeSet<String>,
}

/// A section, in the form that `exec` takes.
pub struct App {
    /// The threads that each rank is expected to run.
    pub threads: usize,
    /// The program as the user named it.
    pub name: PathBuf,
    pub path: CString,
    pub arguments: Vec<CString>,
    pub environment: Vec<CString>,
    pub directory: Option<CString>,
}

impl Plan {
    pub fn new(assignment: &Assignment, library_dir: &Path) -> Result<Self, Error> {
        let Assignment { job, share, .. } = assignment;
        let mut own = job.environment.clone();
        own.extend(environment::resident());
        let wanted: BTreeSet<_> = share.runs.iter().map(|run| run.section).collect();
        let mut plan = Self { apps: BTreeMap::new(), gdb_command: None, warnings: BTreeSet::new() };
        for (index, section) in job.sections.iter().enumerate() {
            let mut environment = environment(&own, &job.variables, &section.variables);
            plan.warnings.extend(rankwire_settings::warnings(environment.keys()));
            if wanted.contains(&index) && !job.is_resumed() {
                if job.checkpoints.is_some() {
                    preload::arrange(library_dir, &mut environment)?;
                }
                make_room_for_peers(job.size, &mut environment);
                cache_registrations(&mut environment);
                let base = assignment.directory.as_deref().map(Path::new);
                plan.apps.insert(index, App::new(section, environment, base, library_dir, job.size == 1)?);
            }
        }
        plan.note_unlike_programs();
        let debugged = job.debugged_rank.and_then(|wanted| share.ranks().find(|&(rank, _)| rank == wanted));
        let debugged = debugged.and_then(|(_, section)| plan.apps.get(&section));
        plan.gdb_command = debugged.map(|app| app.under_gdb(&own)).transpose()?;
        Ok(plan)
    }

    /// An emulator lets one host run programs for unlike processors. Its ranks must know that before they meet.
    fn note_unlike_programs(&mut self) {
        let path = |app: &App| PathBuf::from(OsStr::from_bytes(app.path.as_bytes()));
        let machines =
            || BTreeSet::from_iter(self.apps.values().filter_map(|app| redirect::machine_of(&path(app))));
        if self.apps.len() > 1 && machines().len() > 1 {
            for app in self.apps.values_mut() {
                app.environment.retain(|entry| !entry.as_bytes().starts_with(b"RANKWIRE_HETEROGENEOUS="));
                app.environment.push(c"RANKWIRE_HETEROGENEOUS=1".into());
            }
        }
    }
}

impl App {
    fn under_gdb(&self, environment: &Environment) -> Result<Vec<CString>, Error> {
        let search = environment.get(OsStr::new("PATH")).into_iter().flat_map(env::split_paths);
        let gdb = find_program("gdb".as_ref(), &env::current_dir()?, search)
            .map_err(|cause| Error::Program { program: "gdb".into(), cause })?;
        let options = [c"-quiet", c"-return-child-result", c"--args", &self.path].map(CString::from);
        Ok([&[c_string(gdb)?], &options[..], &self.arguments[1..]].concat())
    }

    /// `base` is mpiexec's working directory, if it is not ours.
    fn new(
        section: &Section,
        mut environment: Environment,
        base: Option<&Path>,
        library_dir: &Path,
        is_alone: bool,
    ) -> Result<Self, Error> {
        let settings = Settings::from_variables(&environment)?;
        let directory = base.into_iter().chain(section.directory.as_deref().map(Path::new));
        let directory = directory.map(PathBuf::from).reduce(|base, rest| base.join(rest));
        let directory = directory.as_deref().map(working_directory).transpose()?;
        environment.extend(directory.iter().map(|directory| ("PWD".into(), directory.into())));
        let here = directory.as_deref().unwrap_or(Path::new("."));

        let name = PathBuf::from(&section.command[0]);
        let path_variable = environment.get(OsStr::new("PATH")).cloned().or_else(|| env::var_os("PATH"));
        let search = || section.search_path.iter().chain(&path_variable).flat_map(env::split_paths);
        let path = find_program(&name, here, search())
            .map_err(|cause| Error::Program { program: name.clone(), cause })?;
        if settings.redirect {
            let guest = redirect::valgrinds_guest(&section.command)
                .and_then(|guest| find_program(guest, here, search()).ok());
            redirect::arrange(
                guest.as_ref().unwrap_or(&path),
                here,
                library_dir,
                is_alone,
                &mut environment,
            )?;
        }
        Ok(Self {
            threads: environment::openmp_threads(&environment).unwrap_or(1),
            name,
            path: c_string(path)?,
            arguments: section.command.iter().map(c_string).collect::<Result<_, _>>()?,
            environment: environment
                .iter()
                .map(|(name, value)| entry(name, value))
                .collect::<Result<_, _>>()?,
            directory: directory.map(c_string).transpose()?,
        })
    }
}

/// How many each rank of a section is expected to run.
pub fn threads(job: &Job, section: &Section) -> usize {
    environment::openmp_threads(&environment(&job.environment, &job.variables, &section.variables))
        .unwrap_or(1)
}

fn environment(own: &Environment, job: &Variables, section: &Variables) -> Environment {
    let mut environment = own.clone();
    match section.inherit.as_ref().or(job.inherit.as_ref()) {
        Some(Inherit::Only(names)) => environment.retain(|name, _| names.contains(name)),
        Some(Inherit::AllBut(names)) => environment.retain(|name, _| !names.contains(name)),
        Some(Inherit::All) | None => {}
    }
    environment.extend(job.set.clone());
    environment.extend(section.set.clone());
    for name in LAUNCHERS_VARIABLES.into_iter().chain(Identity::names()) {
        environment.remove(OsStr::new(name));
    }
    environment
}

/// libfabric's cache of registrations needs a monitor that does not hook the allocator, which only a variable can choose.
fn cache_registrations(environment: &mut Environment) {
    if rankwire_sys::adapters::has_adapter() {
        environment.entry("FI_MR_CACHE_MONITOR".into()).or_insert_with(|| "userfaultfd".into());
    }
}

/// libfabric's `verbs;ofi_rxm` sizes its completion queue by a variable, and takes no more connections than that.
fn make_room_for_peers(ranks: usize, environment: &mut Environment) {
    const ITS_DEFAULT: usize = 1024;
    /// A queue that is too long for the adapter would cost the job the whole provider.
    const MOST: usize = 8192;
    if ranks > ITS_DEFAULT {
        environment.entry("FI_UNIVERSE_SIZE".into()).or_insert_with(|| ranks.min(MOST).to_string().into());
    }
}

fn working_directory(directory: &Path) -> Result<PathBuf, Error> {
    // Looking up `.` in it proves that it is a directory, and that we may enter it.
    let entered = directory.join(".").metadata().and_then(|_| directory.canonicalize());
    entered.map_err(|cause| Error::Directory { directory: directory.into(), cause })
}
