//! Roles of the calls on files.

use std::ops::Deref;

use rankwire_mpi::{Class, Result, ensure};

use super::Arg;
use super::handles::found;
use crate::abi::MPI_FILE_NULL;
pub use crate::objects::datarep::{ConversionFn, FileExtentFn};
use crate::objects::extras::Extras;
use crate::objects::file::{DEFAULT_EXTRAS, FILES, FileObject};
use crate::table::Ref;

pub type File = Ref<FileObject>;

pub fn file(handle: Arg) -> Result<File> {
    ensure!(handle.value as u32 != MPI_FILE_NULL, File, "{} is MPI_FILE_NULL", handle.name);
    found(handle, |handle| FILES.get(handle), Class::File, "a file")
}

/// What has an error handler: a file, or `MPI_FILE_NULL`.
pub struct FileOrNull {
    pub handle: u32,
    file: Option<File>,
}

impl Deref for FileOrNull {
    type Target = Extras;

    fn deref(&self) -> &Extras {
        self.file.as_ref().map_or(&DEFAULT_EXTRAS, |file| &file.extras)
    }
}

pub fn file_or_null(handle: Arg) -> Result<FileOrNull> {
    let file = (handle.value as u32 != MPI_FILE_NULL).then(|| file(handle)).transpose()?;
    Ok(FileOrNull { handle: handle.value as u32, file })
}
