//! What the program can hang on an object: a name, an error handler, hints and attributes.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;

use rankwire_mpi::Info;

use super::attributes::Attributes;
use super::errhandler::Handler;
use super::stream::StreamObject;
use crate::table::{Held, lock};

#[derive(Default)]
pub struct Extras {
    name: Mutex<OsString>,
    handler: Mutex<Option<Handler>>,
    /// The hints that the object knows, with their present values.
    pub hints: Mutex<Info>,
    pub attributes: Attributes,
    /// Those of a communicator that was made with streams.
    pub streams: Vec<Option<Held<StreamObject>>>,
}

impl Extras {
    pub fn new(handler: Option<Handler>, hints: Info) -> Extras {
        Extras { handler: Mutex::new(handler), hints: Mutex::new(hints), ..Extras::default() }
    }

    pub fn name(&self) -> OsString {
        lock(&self.name).clone()
    }

    /// Spaces at the end do not count.
    pub fn set_name(&self, name: &OsStr) {
        *lock(&self.name) = OsStr::from_bytes(name.as_bytes().trim_ascii_end()).to_owned();
    }

    /// `None` if nobody has chosen one, which means that errors are fatal.
    pub fn handler(&self) -> Option<Handler> {
        lock(&self.handler).clone()
    }

    pub fn set_handler(&self, handler: Handler) {
        *lock(&self.handler) = Some(handler);
    }
}
