//! Giving an error to the right handler.

use rankwire_mpi::runtime::Place;
use rankwire_mpi::{Error, runtime};
use rankwire_sys::host;

use crate::objects::errhandler::Handler;
use crate::objects::{file, with_extras};
use crate::{abi, checker, codes, process};

/// The handler of the object with that handle, if there is such an object.
fn handler_if_any(handle: u32) -> Option<Option<(Handler, u32)>> {
    with_extras(handle, |extras| Some((extras.handler()?, handle)))
}

fn handler_of(handle: u32) -> Option<(Handler, u32)> {
    handler_if_any(handle).flatten()
}

/// For errors that belong to no object. Since MPI 4.0 that is the handler of `MPI_COMM_SELF`, but
/// older programs set that of `MPI_COMM_WORLD`.
fn default_handler() -> Option<(Handler, u32)> {
    let initial = || Some((process::with_settings(Handler::initial)?, abi::MPI_COMM_NULL));
    handler_of(abi::MPI_COMM_SELF).or_else(|| handler_of(abi::MPI_COMM_WORLD)).or_else(initial)
}

/// The handler that was passed to a call that makes an object from none. It hears of a null object.
fn given_handler(handle: Option<u32>, call: &str) -> Option<(Handler, u32)> {
    let object = match call {
        "MPI_Session_init" => abi::MPI_SESSION_NULL,
        "MPI_Comm_create_from_group" | "MPI_Intercomm_create_from_groups" => abi::MPI_COMM_NULL,
        _ => return None,
    };
    Some((Handler::find(handle?)?, object))
}

/// Returns the code for the call to return, unless the handler ends the job.
#[cold]
#[inline(never)]
pub fn raise(error: Error, call: &str, culprit: Option<u32>) -> i32 {
    give_to_handler(error, call, culprit, checker::note_error)
}

/// `note` sees the error first, unless the handler ends the job.
#[inline(always)]
pub fn give_to_handler(error: Error, call: &str, culprit: Option<u32>, note: fn(&Error, &str)) -> i32 {
    let code = codes::register(&error, call);
    let without_object =
        || given_handler(culprit, call).or_else(|| file::default_handler(call)).or_else(default_handler);
    match error.owner.or(culprit).and_then(handler_if_any).unwrap_or_else(without_object) {
        Some((Handler::Return, _)) => {
            note(&error, call);
            code
        }
        Some((Handler::User(function), handle)) => {
            note(&error, call);
            (function.call)(handle, code)
        }
        Some((Handler::Fatal | Handler::Abort, _)) | None => {
            let rank = process::world_rank().map_or(String::new(), |rank| format!("rank {rank}: "));
            let place = Place::here().words().map_or(String::new(), |words| format!("\n  called {words}"));
            host::warn(format_args!("{rank}{call}: {error}{place}"));
            abort(codes::number(error.class))
        }
    }
}

pub fn abort(code: i32) -> ! {
    match process::runtime() {
        Ok(runtime) => runtime.abort(code),
        Err(_) => runtime::exit_with(code),
    }
}
