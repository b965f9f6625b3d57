//! Files.

use std::ops::Deref;
use std::sync::{Arc, LazyLock, Mutex};

use rankwire_mpi::Info;
use rankwire_mpi::file::{Direction, File};
use rankwire_mpi::request::Promise;

use super::comm::HasSite;
use super::datarep::Datarep;
use super::errhandler::Handler;
use super::extras::Extras;
use super::recipe::Ingredient;
use super::request::Site;
use crate::abi::{MPI_BYTE, MPI_FILE_NULL};
use crate::table::{Ref, Table};

pub static FILES: Table<FileObject> = Table::new(0x60..0x64);

/// Those of `MPI_FILE_NULL`, whose handler new files start with.
pub static DEFAULT_EXTRAS: LazyLock<Extras> =
    LazyLock::new(|| Extras::new(Some(Handler::Return), Info::default()));

pub struct FileObject {
    pub core: Arc<File>,
    pub extras: Extras,
    pub view: Mutex<GivenView>,
    /// The split collective that has begun.
    pub split: Mutex<Option<(Split, Promise)>>,
}

/// The view as the program has set it.
pub struct GivenView {
    pub etype: Ingredient,
    pub filetype: Ingredient,
    pub datarep: Datarep,
}

/// A pair of `_begin` and `_end` calls: its direction, and the rest of its name.
pub type Split = (Direction, &'static str);

impl FileObject {
    pub fn new(core: Arc<File>, hints: Info) -> FileObject {
        let [etype, filetype] = [MPI_BYTE; 2].map(Ingredient::Predefined);
        FileObject {
            core,
            extras: Extras::new(DEFAULT_EXTRAS.handler(), hints),
            view: Mutex::new(GivenView { etype, filetype, datarep: Datarep::Native }),
            split: Mutex::default(),
        }
    }
}

impl Deref for FileObject {
    type Target = File;

    fn deref(&self) -> &File {
        &self.core
    }
}

impl HasSite for Ref<FileObject> {
    fn site(&self) -> Site {
        Site { lane: self.comm().lane(), owner: self.handle }
    }
}

/// The handler for an error that belongs to no object, if the call is one of MPI-IO.
pub fn default_handler(call: &str) -> Option<(Handler, u32)> {
    let is_ours = call.starts_with("MPI_File_") || call.starts_with("MPI_Register_datarep");
    Some((DEFAULT_EXTRAS.handler().filter(|_| is_ours)?, MPI_FILE_NULL))
}
