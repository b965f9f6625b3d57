//! The `rankwire` binary. Called by another of its names, it is mpiexec or a compiler wrapper.

mod compiler;
mod dialect;
mod info;
mod install;
mod manual;
mod modules;
mod mpichversion;
mod pool;
mod probe;
mod run;
mod status;
mod tree;
mod wrapper;

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use compiler::Language;
use tree::{Abi, Tree};

/// What the binary does under one of its other names.
#[derive(Clone, Copy)]
enum Tool {
    Launcher,
    MpichVersion,
    Compiler(Language, Abi),
}

const TOOLS: [(&str, Tool); 15] = [
    ("mpiexec", Tool::Launcher),
    ("mpirun", Tool::Launcher),
    ("mpiexec.hydra", Tool::Launcher),
    ("mpichversion", Tool::MpichVersion),
    ("mpicc", Tool::Compiler(Language::C, Abi::Mpich)),
    ("mpicxx", Tool::Compiler(Language::Cxx, Abi::Mpich)),
    ("mpic++", Tool::Compiler(Language::Cxx, Abi::Mpich)),
    ("mpifort", Tool::Compiler(Language::Fortran, Abi::Mpich)),
    ("mpif90", Tool::Compiler(Language::Fortran, Abi::Mpich)),
    ("mpif77", Tool::Compiler(Language::Fortran, Abi::Mpich)),
    ("mpicc_abi", Tool::Compiler(Language::C, Abi::Standard)),
    ("mpicxx_abi", Tool::Compiler(Language::Cxx, Abi::Standard)),
    ("mpifort_abi", Tool::Compiler(Language::Fortran, Abi::Standard)),
    ("mpicc_openmpi", Tool::Compiler(Language::C, Abi::OpenMpi)),
    ("mpicxx_openmpi", Tool::Compiler(Language::Cxx, Abi::OpenMpi)),
];

const EXAMPLES: &str = "\
Examples:
  rankwire run -n 4 pi.c                  compile a program, and run it on four ranks
  rankwire install --prefix ~/rankwire    get mpiexec, mpicc, mpifort and the libraries
  rankwire pool start --hosts a,b,c       make jobs on those hosts start at once

`mpiexec -help` tells how to run jobs.";

/// Rankwire, an implementation of MPI.
#[derive(Parser)]
#[command(name = "rankwire", version, after_help = EXAMPLES)]
enum Command {
    /// Run a program, or compile C, C++ or Fortran sources and run them, with nothing installed
    Run(run::Options),
    /// Write mpiexec, the compiler wrappers, the headers and the libraries to a directory
    Install {
        /// The directory that gets bin/, include/ and lib/. It can be moved afterwards
        #[arg(long, value_name = "DIR")]
        prefix: PathBuf,
    },
    /// Print the version, the settings, this machine's topology and the tuning that follows from them
    Info {
        /// The ranks on this machine to tune for. Without it, there is one for each core
        #[arg(short = 'n', long, value_name = "N")]
        ranks: Option<std::num::NonZero<u16>>,
    },
    /// Show what each rank of a running job is doing
    Status {
        /// The process number of the job's mpiexec. Without it, all your jobs from this host are shown
        job: Option<u32>,
    },
    /// Save a running job that was started with `mpiexec -checkpoint-dir`
    Checkpoint {
        /// The process number of the job's mpiexec. It may be left out if you have one such job
        job: Option<u32>,
        /// End the job once it is saved
        #[arg(long)]
        stop: bool,
    },
    /// Resume a job from its last checkpoint
    Restart {
        /// The job's -checkpoint-dir
        #[arg(value_name = "DIR")]
        directory: PathBuf,
        /// `-wave N` for an earlier checkpoint, `-changed-files rewind|keep`, `-input same|rest`,
        /// and mpiexec's options for hosts, settings, output and time
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        options: Vec<OsString>,
    },
    /// Keep agents running on a set of hosts, so that jobs start there without ssh
    #[command(subcommand)]
    Pool(pool::Command),
    /// What mpiexec runs on other hosts
    #[command(hide = true)]
    Agent { key: Option<String> },
    /// What a rank runs to put its stack into words. Each frame is a file, and an offset in it
    #[command(hide = true)]
    Locate { frames: Vec<OsString> },
    /// What `pool start` runs on every host
    #[command(hide = true)]
    PoolDaemon,
}

fn main() -> ExitCode {
    let mut arguments = env::args_os();
    let called_as = PathBuf::from(arguments.next().unwrap_or_default());
    // Distributions add a suffix to tell MPIs apart, as in `mpicc.rankwire`.
    let stem = called_as.file_stem().unwrap_or_default();
    let (name, result) = match TOOLS.into_iter().find(|(name, _)| stem == *name) {
        Some((name, tool)) => (name, act_as(tool, arguments.collect())),
        None => ("rankwire", execute(parse_command())),
    };
    result.unwrap_or_else(|error| {
        let reader_left =
            error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe);
        if !reader_left {
            let _ = writeln!(io::stderr(), "{name}: {error:#}");
        }
        ExitCode::FAILURE
    })
}

fn parse_command() -> Command {
    let mut words: Vec<_> = env::args_os().collect();
    // The habits of every MPI user, which clap would read as `-n p` and so on.
    let (place, habits): (_, &[&str]) = match words.get(1).and_then(|command| command.to_str()) {
        Some("run") => (2, &["-np"]),
        Some("pool") => (3, &["-hosts", "-host", "-hostfile", "-machinefile"]),
        _ => (0, &[]),
    };
    if let Some(option) = words.get_mut(place).filter(|option| habits.iter().any(|habit| option == habit)) {
        *option = format!("-{}", option.display()).into();
    }
    Command::parse_from(words)
}

fn act_as(tool: Tool, arguments: Vec<OsString>) -> Result<ExitCode> {
    let tree = Tree::around_this_binary()?;
    match tool {
        Tool::Launcher => Ok(rankwire_launch::mpiexec(arguments, &tree.installation())),
        Tool::MpichVersion => mpichversion::print(&tree, arguments).map(|()| ExitCode::SUCCESS),
        Tool::Compiler(language, abi) => {
            wrapper::run(&tree, language, abi, arguments).map(|()| ExitCode::SUCCESS)
        }
    }
}

fn execute(command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(options) => return run::run(options),
        Command::Install { prefix } => {
            let tree = Tree::at(&prefix)?;
            install::install(&tree)?;
            modules::install(&tree)?;
        }
        Command::Info { ranks } => info::print(ranks.map(|ranks| ranks.get().into()))?,
        Command::Status { job } => status::print(job)?,
        Command::Checkpoint { job, stop } => {
            let show_progress = |text: &str| _ = writeln!(io::stderr(), "{text}");
            writeln!(io::stdout(), "{}", rankwire_launch::ask_for_checkpoint(job, stop, show_progress)?)?
        }
        Command::Restart { directory, options } => {
            return Ok(rankwire_launch::restart(&directory, options, &env::current_exe()?));
        }
        Command::Pool(command) => return pool::run(command),
        Command::Locate { frames } => {
            let frame = |[file, offset]: &[OsString; 2]| Some((file.clone(), offset.to_str()?.parse().ok()?));
            let place = rankwire_launch::place_of(frames.as_chunks().0.iter().map_while(frame));
            write!(io::stdout(), "{}", place.unwrap_or_default())?;
            // The rank closes this once it is ready for our end: see `spawn_errand`.
            io::copy(&mut io::stdin(), &mut io::sink())?;
        }
        Command::Agent { key } => {
            return Ok(rankwire_launch::agent(&Tree::around_this_binary()?.installation(), key.as_deref()));
        }
        Command::PoolDaemon => rankwire_launch::pool::serve()?,
    }
    Ok(ExitCode::SUCCESS)
}
