//! A program as its own mpiexec.
//!
//! The launcher forks and takes over signals, so it needs a process without threads, which neither a test
//! nor every `main` is. So the program starts afresh with a variable set, and becomes mpiexec before `main`.

use std::env;
use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Command};

use rankwire_launch::{AGENT, EMBEDDED_VARIABLE};

use crate::error::{ensure, error};
use crate::{Communicator, Result, job, run};

/// Like [`run()`], but if no launcher has started this program, it starts that many ranks of
/// itself on this host. Under `mpiexec` or `srun`, the launcher's count holds instead.
///
/// Call it first in `main`: after a [`session`](crate::session()), the job is the one that that has joined.
/// The process turns into the launcher, which exits with the job's status, and
/// each rank runs `main` from its start with the same arguments. In tests use [`macro@crate::test`].
///
/// ```
/// rankwire::launch(3, |world| {
///     assert_eq!(world.all_reduce_value(1, rankwire::op::Sum)?, 3);
///     Ok(())
/// })
/// # .unwrap();
/// ```
///
/// # Errors
/// As for `run`, and if `ranks` is 0 or the program cannot be started again.
pub fn launch<T>(ranks: usize, rank: impl FnOnce(&Communicator) -> Result<T, Box<dyn Error>>) -> Result<T> {
    launch_with(ranks, "", rank)
}

/// Like [`launch()`], but the job goes on when a rank dies, as under `mpiexec -disable-auto-cleanup`. Its status is
/// that of the first to die. A panic, or an error from `rank`, still ends it.
///
/// The survivors get errors, and recover with [`Communicator::shrink`]. Under a launcher, that one's options hold.
pub fn launch_surviving<T>(
    ranks: usize,
    rank: impl FnOnce(&Communicator) -> Result<T, Box<dyn Error>>,
) -> Result<T> {
    launch_with(ranks, "-disable-auto-cleanup", rank)
}

fn launch_with<T>(
    ranks: usize,
    options: &str,
    rank: impl FnOnce(&Communicator) -> Result<T, Box<dyn Error>>,
) -> Result<T> {
    if job::has_joined() || rankwire_pmi::is_launched() {
        return run(rank);
    }
    let mut launcher = launcher(ranks, options)?;
    job::ensure_first_time()?;
    // A closed output is for the job to find.
    let _ = io::stdout().flush();
    let cause = launcher.args(env::args_os().skip(1)).exec();
    Err(error!(Spawn, "cannot start this program again: {cause}"))
}

/// The command that runs this program on that many ranks, with the arguments that are added to it.
pub(crate) fn launcher(ranks: usize, options: &str) -> Result<Command> {
    ensure!(ranks > 0, Arg, "ranks is 0, but a job needs at least one");
    let mut command = mpiexec()?;
    command.env(EMBEDDED_VARIABLE, format!("{ranks} {options}"));
    Ok(command)
}

/// The command that runs this program as mpiexec.
pub(crate) fn mpiexec() -> rankwire_mpi::Result<Command> {
    let failed = |cause| rankwire_mpi::error!(Spawn, "cannot find this program: {cause}");
    let mut command = Command::new(env::current_exe().map_err(failed)?);
    command.env(EMBEDDED_VARIABLE, "");
    Ok(command)
}

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = become_launcher_if_asked;

extern "C" fn become_launcher_if_asked() {
    let Some(ranks) = env::var_os(EMBEDDED_VARIABLE) else { return };
    // SAFETY: `main` has not begun, so the program has started no thread.
    unsafe { env::remove_var(EMBEDDED_VARIABLE) };
    let arguments: Vec<OsString> = env::args_os().skip(1).collect();
    if ranks == AGENT {
        process::exit(rankwire_launch::embedded_agent(arguments.get(1).and_then(|key| key.to_str())).into())
    }
    let words = |program: &Path| {
        if ranks.is_empty() {
            return arguments;
        }
        let options = format!("-host localhost -n {} -argc {}", ranks.display(), arguments.len() + 1);
        options.split_whitespace().map(OsString::from).chain([program.into()]).chain(arguments).collect()
    };
    process::exit(rankwire_launch::embedded(words).into())
}
