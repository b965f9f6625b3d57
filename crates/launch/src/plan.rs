//! Works out what each rank runs, so that mistakes are found before any has started.

mod program;
pub mod redirect;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, io};

use rankwire_settings::Settings;

use crate::error::Error;
use crate::options::{Inherit, Options, Section, Variables};
use crate::placement::Binding;

type Environment = BTreeMap<OsString, OsString>;

/// The variables that the agent sets itself, and those by which an outer launcher would mislead a rank.
const LAUNCHERS_VARIABLES: [&str; 10] = [
    rankwire_pmi::FD_VARIABLE,
    rankwire_pmi::RANK_VARIABLE,
    rankwire_pmi::SIZE_VARIABLE,
    rankwire_pmi::SPAWNER_VARIABLE,
    rankwire_sys::control::FD_VARIABLE,
    LOCAL_RANK_VARIABLE,
    LOCAL_SIZE_VARIABLE,
    "PMI_PORT",
    "PMI_ID",
    "PMI_SPAWNED",
];

/// Scripts written for MPICH's launcher pick a GPU or a scratch disk by these two.
pub const LOCAL_RANK_VARIABLE: &str = "MPI_LOCALRANKID";
pub const LOCAL_SIZE_VARIABLE: &str = "MPI_LOCALNRANKS";

/// A job that is ready to start.
pub struct Plan {
    pub apps: Vec<App>,
    pub prepend_rank: bool,
    pub binding: Binding,
    pub timeout: Option<Duration>,
    pub warnings: BTreeSet<String>,
}

/// A section, in the form that `exec` takes.
pub struct App {
    pub ranks: usize,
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
    pub fn new(options: &Options, library_dir: &Path) -> Result<Self, Error> {
        let mut own: Environment = env::vars_os().collect();
        match env::var(rankwire_pmi::SPAWNER_VARIABLE).ok().and_then(|process| process.parse().ok()) {
            // We have the share of the one rank that started us. If the wider mask is denied, it has to do.
            Some(process) => _ = rankwire_sys::cpu::adopt_mask_of(process),
            None => _ = own.remove(OsStr::new(rankwire_pmi::PARENT_VARIABLE)),
        }
        let settings = Settings::from_variables(own.iter().chain(&options.variables.set))?;
        let timeout = options.timeout.unwrap_or(settings.timeout);
        let mut plan = Self {
            apps: Vec::new(),
            prepend_rank: options.prepend_rank,
            binding: options.binding,
            timeout: (timeout > 0).then(|| Duration::from_secs(timeout as u64)),
            warnings: BTreeSet::new(),
        };
        for section in &options.sections {
            let environment = environment(&own, &options.variables, &section.variables);
            plan.warnings.extend(rankwire_settings::warnings(environment.keys()));
            plan.apps.push(App::new(section, environment, library_dir)?);
        }
        Ok(plan)
    }

    pub fn ranks(&self) -> usize {
        self.apps.iter().map(|app| app.ranks).sum()
    }

    /// The index of each rank's app.
    pub fn appnums(&self) -> Vec<usize> {
        self.apps.iter().enumerate().flat_map(|(appnum, app)| vec![appnum; app.ranks]).collect()
    }
}

impl App {
    fn new(section: &Section, mut environment: Environment, library_dir: &Path) -> Result<Self, Error> {
        let settings = Settings::from_variables(&environment)?;
        let directory = section.directory.as_deref().map(working_directory).transpose()?;
        environment.extend(directory.iter().map(|directory| ("PWD".into(), directory.into())));
        let here = directory.as_deref().unwrap_or(Path::new("."));

        let name = PathBuf::from(&section.command[0]);
        let path_variable = environment.get(OsStr::new("PATH")).cloned().or_else(|| env::var_os("PATH"));
        let search = section.search_path.iter().chain(&path_variable).flat_map(env::split_paths);
        let path = program::find(&name, here, search)
            .map_err(|cause| Error::Program { program: name.clone(), cause })?;
        if settings.redirect {
            redirect::arrange(&path, here, library_dir, &mut environment)?;
        }
        Ok(Self {
            ranks: section.ranks,
            threads: openmp_threads(&environment).unwrap_or(1),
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

fn environment(own: &Environment, job: &Variables, section: &Variables) -> Environment {
    let mut environment = own.clone();
    if let Some(Inherit::Only(names)) = section.inherit.as_ref().or(job.inherit.as_ref()) {
        environment.retain(|name, _| names.contains(name));
    }
    environment.extend(job.set.clone());
    environment.extend(section.set.clone());
    for name in LAUNCHERS_VARIABLES {
        environment.remove(OsStr::new(name));
    }
    environment
}

fn working_directory(directory: &Path) -> Result<PathBuf, Error> {
    // Looking up `.` in it proves that it is a directory, and that we may enter it.
    let entered = directory.join(".").metadata().and_then(|_| directory.canonicalize());
    entered.map_err(|cause| Error::Directory { directory: directory.into(), cause })
}

/// `OMP_NUM_THREADS` has a number for each level of nesting.
fn openmp_threads(environment: &Environment) -> Option<usize> {
    let levels = environment.get(OsStr::new("OMP_NUM_THREADS"))?.to_str()?.split(',');
    levels
        .map(|level| level.trim().parse().ok())
        .try_fold(1, |all: usize, level| Some(all.saturating_mul(level?)))
}

/// `NAME=value`.
pub fn entry(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> io::Result<CString> {
    c_string([name.as_ref(), value.as_ref()].join(OsStr::new("=")))
}

fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
}
