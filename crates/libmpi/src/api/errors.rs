//! Error handlers, codes and classes.

use rankwire_mpi::{Class, Result, ensure};

use crate::objects::comm::UNFINISHED;
use crate::objects::errhandler::{Handler, UserHandler};
use crate::objects::{HANDLERS, Kind};
use crate::raise::give_to_handler;
use crate::roles::{self, *};
use crate::table::lock;
use crate::{abi, codes};

#[doc(alias = "MPI_Errhandler_create")]
pub fn MPI_Comm_create_errhandler(comm_errhandler_fn: CommErrorFn, errhandler: Out<Errhandler>) -> Result {
    errhandler.give(UserHandler::create(Kind::Comm, comm_errhandler_fn)?)
}

/// mpi4py calls it straight after `MPI_Comm_idup`, when the communicator may not be finished.
#[doc(alias = "MPI_Errhandler_set")]
pub fn MPI_Comm_set_errhandler(comm: MaybeUnfinishedComm, errhandler: Errhandler) -> Result {
    let handler = errhandler.suited_to(Kind::Comm)?;
    if let Some(extras) = lock(&UNFINISHED).get(&(comm.value as u32)) {
        extras.set_handler(handler);
        return Ok(());
    }
    roles::comm(comm).map(|comm| comm.extras.set_handler(handler))
}

#[doc(alias = "MPI_Errhandler_get")]
pub fn MPI_Comm_get_errhandler(comm: Comm, errhandler: Out<Errhandler>) -> Result {
    errhandler.give(comm.extras.handler().unwrap_or(Handler::Fatal).lend())
}

/// The call itself succeeds if the handler returns.
pub(super) fn call_handler(owner: u32, code: i32, call: &str) -> Result {
    let class = codes::class_of(code).ok().and_then(codes::class_numbered).unwrap_or(Class::Other);
    let text = codes::text_of(code).unwrap_or_default();
    let error = class.error(format_args!("the program has raised the error {code}: {}", text.display()));
    // The program may raise what it likes, so this is no finding.
    give_to_handler(error.with_code(code), call, Some(owner), |_, _| ());
    Ok(())
}

pub fn MPI_Comm_call_errhandler(comm: Comm, errorcode: Int) -> Result {
    call_handler(comm.handle, errorcode, "MPI_Comm_call_errhandler")
}

pub fn MPI_Errhandler_free(errhandler: InOut<Errhandler>) -> Result {
    if let Handler::User(handler) = &errhandler.value {
        let handle = handler.handle();
        ensure!(HANDLERS.free(handle), Errhandler, "errhandler is {handle:#x}, which has been freed before");
    }
    errhandler.give(abi::MPI_ERRHANDLER_NULL)
}

pub fn MPI_Error_class(errorcode: Int, errorclass: Out<Int>) -> Result {
    errorclass.set(codes::class_of(errorcode)?)
}

pub fn MPI_Error_string(errorcode: Int, string: OutText, resultlen: Out<Size>) -> Result {
    resultlen.set(string.set(codes::text_of(errorcode)?, abi::MPI_MAX_ERROR_STRING as usize)?)
}

pub fn MPI_Add_error_class(errorclass: Out<Int>) -> Result {
    errorclass.set(codes::add(None)?)
}

pub fn MPI_Add_error_code(errorclass: Int, errorcode: Out<Int>) -> Result {
    errorcode.set(codes::add(Some(errorclass))?)
}

pub fn MPI_Add_error_string(errorcode: Int, string: Text) -> Result {
    let (len, most) = (string.len(), abi::MPI_MAX_ERROR_STRING as usize);
    ensure!(len <= most, Arg, "string has {len} bytes, but may have at most {most}");
    codes::set_text(errorcode, Some(string))
}

pub fn MPI_Remove_error_class(errorclass: Int) -> Result {
    codes::remove(errorclass, true)
}

pub fn MPI_Remove_error_code(errorcode: Int) -> Result {
    codes::remove(errorcode, false)
}

pub fn MPI_Remove_error_string(errorcode: Int) -> Result {
    codes::set_text(errorcode, None)
}
