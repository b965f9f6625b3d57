//! Error handlers.

use rankwire_mpi::{Result, ensure};
use rankwire_settings::{Errhandler, Settings};

use super::{HANDLERS, Kind};
use crate::abi;
use crate::table::Held;

pub type ErrorFn = Option<unsafe extern "C" fn(*mut usize, *mut i32, ...)>;

pub struct UserHandler {
    kind: Kind,
    /// It takes the object's handle and the code, and returns the code, which it may change.
    pub call: Box<dyn Fn(u32, i32) -> i32 + Send + Sync>,
}

impl UserHandler {
    pub fn create(kind: Kind, function: ErrorFn) -> Result<u32> {
        let function = function.ok_or_else(|| rankwire_mpi::error!(Arg, "the handler's function is NULL"))?;
        UserHandler::from_closure(kind, move |object, mut code| {
            // On a little-endian machine this reads as the same handle at either width.
            let mut handle = abi::outward(object) as usize;
            // SAFETY: the program gave this function as an error handler, and both pointers are valid.
            unsafe { function(&raw mut handle, &raw mut code) };
            code
        })
    }

    pub fn from_closure(kind: Kind, call: impl Fn(u32, i32) -> i32 + Send + Sync + 'static) -> Result<u32> {
        HANDLERS.insert(UserHandler { kind, call: Box::new(call) })
    }
}

#[derive(Clone)]
pub enum Handler {
    Fatal,
    Abort,
    Return,
    User(Held<UserHandler>),
}

impl Handler {
    /// The initial error handler, unless it is the usual one.
    pub fn initial(settings: &Settings) -> Option<Handler> {
        match settings.initial_errhandler {
            Errhandler::Fatal => None,
            Errhandler::Return => Some(Handler::Return),
            Errhandler::Abort => Some(Handler::Abort),
        }
    }

    pub fn find(handle: u32) -> Option<Handler> {
        match handle {
            abi::MPI_ERRORS_ARE_FATAL => Some(Handler::Fatal),
            abi::MPI_ERRORS_ABORT => Some(Handler::Abort),
            abi::MPI_ERRORS_RETURN => Some(Handler::Return),
            _ => HANDLERS.hold(handle).map(Handler::User),
        }
    }

    /// A handle for the program to free.
    pub fn lend(&self) -> u32 {
        match self {
            Handler::Fatal => abi::MPI_ERRORS_ARE_FATAL,
            Handler::Abort => abi::MPI_ERRORS_ABORT,
            Handler::Return => abi::MPI_ERRORS_RETURN,
            Handler::User(handler) => handler.lend(),
        }
    }

    pub fn suited_to(self, kind: Kind) -> Result<Handler> {
        if let Handler::User(handler) = &self {
            let (made_for, wanted) = (handler.kind.plural(), kind.plural());
            ensure!(handler.kind == kind, Errhandler, "errhandler was made for {made_for}, not for {wanted}");
        }
        Ok(self)
    }
}
