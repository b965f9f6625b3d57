//! Sessions.

use std::error::Error;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{fmt, process};

use rankwire_mpi::Runtime;
use rankwire_mpi::session::PROCESS_SETS;
use rankwire_sys::host;

use crate::recording::call;
use crate::{Group, Result, job};

/// A way into the job that needs no world. [`session()`] makes one.
pub struct Session {
    core: rankwire_mpi::Session,
    runtime: &'static Runtime,
}

/// The process that leaves its job at its exit. A forked child does not.
static MEMBER: OnceLock<u32> = OnceLock::new();

/// Runs `body` with a session, so that a library can use MPI whether or not its program does.
///
/// A process may have any number: one after another, on several threads, and before or within [`run`](crate::run()). The
/// first joins the launcher's job, or makes a job of one. In a job of several hosts, that waits for the other ranks. The end
/// waits only for what this rank has sent. An error from `body` or a panic ends the job, as in `run`.
///
/// # Errors
/// If the process cannot join its job, or has left it at the end of a `run` that had no session.
pub fn session<T>(body: impl FnOnce(&Session) -> Result<T, Box<dyn Error>>) -> Result<T> {
    let (runtime, start) = job::enter(|| call!("session", None))?;
    rankwire_mpi::Session::start(runtime).inspect_err(|_| job::leave())?;
    MEMBER.get_or_init(|| {
        host::on_exit(at_exit);
        process::id()
    });
    drop(start);
    let session = Session { core: rankwire_mpi::Session::new(runtime.place()), runtime };
    let value = job::or_fail(runtime, || body(&session));
    call!("the end of session", None).around(|| session.core.finish(runtime));
    job::leave();
    Ok(value)
}

extern "C" fn at_exit(status: c_int, _: *mut c_void) {
    // If the launcher is gone, so is the job.
    if MEMBER.get() == Some(&process::id())
        && let Ok(Some(failure)) = job::sign_off()
        && status == 0
    {
        host::exit_again(failure);
    }
}

impl Session {
    /// The names of the sets of processes: `mpi://WORLD` and `mpi://SELF`.
    pub fn process_sets(&self) -> &[&str] {
        &PROCESS_SETS
    }

    /// The members of one, of which [`Group::communicator`] makes a communicator.
    pub fn group(&self, process_set: &str) -> Result<Group> {
        Ok(Group { core: self.core.group(process_set.as_ref())?, runtime: self.runtime })
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
