//! Views, file pointers and data representations.

use std::sync::{Arc, Mutex};

use rankwire_mpi::file::Whence;
use rankwire_mpi::{Result, ensure, error};

use super::extents::in_file;
use crate::abi;
use crate::objects::datarep::{Datarep, UserDatarep};
use crate::objects::file::GivenView;
use crate::objects::recipe::Ingredient;
use crate::roles::*;
use crate::table::lock;

static REGISTERED: Mutex<Vec<Datarep>> = Mutex::new(Vec::new());

fn find_datarep(registered: &[Datarep], name: Text) -> Option<Datarep> {
    let predefined = [Datarep::Native, Datarep::Internal, Datarep::External32];
    predefined.iter().chain(registered).find(|datarep| datarep.name() == name).cloned()
}

pub fn MPI_Register_datarep(
    is_large: Form,
    datarep: Text,
    read_conversion_fn: ConversionFn,
    write_conversion_fn: ConversionFn,
    dtype_file_extent_fn: FileExtentFn,
    extra_state: Address,
) -> Result {
    let (len, most) = (datarep.len(), abi::MPI_MAX_DATAREP_STRING as usize - 1);
    ensure!((1..=most).contains(&len), Arg, "datarep has {len} bytes, but must have 1 to {most}");
    let extent = dtype_file_extent_fn.ok_or_else(|| error!(Arg, "dtype_file_extent_fn is NULL"))?;
    let mut registered = lock(&REGISTERED);
    ensure!(find_datarep(&registered, datarep).is_none(), DupDatarep, "{datarep:?} is defined already");
    registered.push(Datarep::User(Arc::new(UserDatarep {
        name: datarep.to_owned(),
        read: read_conversion_fn,
        write: write_conversion_fn,
        extent,
        is_large,
        state: extra_state.value(),
    })));
    Ok(())
}

pub fn MPI_File_set_view(
    fh: File,
    disp: Offset,
    etype: CommittedType,
    filetype: CommittedType,
    datarep: Text,
    info: Hints,
) -> Result {
    super::forms::ensure_no_split(&fh)?;
    let found = find_datarep(&lock(&REGISTERED), datarep);
    let datarep =
        found.ok_or_else(|| error!(UnsupportedDatarep, "datarep is {datarep:?}, which is not registered"));
    let types =
        datarep.clone().and_then(|datarep| Ok((in_file(&etype, &datarep)?, in_file(&filetype, &datarep)?)));
    fh.set_view((disp != abi::MPI_DISPLACEMENT_CURRENT).then_some(disp), types)?;
    *lock(&fh.view) =
        GivenView { etype: Ingredient::of(&etype), filetype: Ingredient::of(&filetype), datarep: datarep? };
    fh.set_hints(&info);
    Ok(())
}

pub fn MPI_File_get_view(
    fh: File,
    disp: Out<Offset>,
    etype: Out<Type>,
    filetype: Out<Type>,
    datarep: OutText,
) -> Result {
    let view = lock(&fh.view);
    datarep.set(view.datarep.name(), abi::MPI_MAX_DATAREP_STRING as usize)?;
    etype.give(view.etype.lend()?)?;
    filetype.give(view.filetype.lend()?)?;
    disp.set(fh.displacement() as i64)
}

pub fn MPI_File_get_type_extent(fh: File, datatype: Type, extent: Out<Extent>) -> Result {
    let datarep = lock(&fh.view).datarep.clone();
    extent.set(in_file(&datatype, &datarep)?.extent())
}

pub fn MPI_File_get_byte_offset(fh: File, offset: Offset, disp: Out<Offset>) -> Result {
    disp.set(fh.byte_offset(offset)? as i64)
}

fn origin(whence: Int) -> Result<Whence> {
    match whence {
        abi::MPI_SEEK_SET => Ok(Whence::Start),
        abi::MPI_SEEK_CUR => Ok(Whence::Current),
        abi::MPI_SEEK_END => Ok(Whence::End),
        _ => Err(error!(Arg, "whence is {whence}, but must be MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END")),
    }
}

pub fn MPI_File_seek(fh: File, offset: Offset, whence: Int) -> Result {
    fh.seek(offset, origin(whence)?)
}

pub fn MPI_File_seek_shared(fh: File, offset: Offset, whence: Int) -> Result {
    fh.seek_shared(offset, origin(whence)?)
}

pub fn MPI_File_get_position(fh: File, offset: Out<Offset>) -> Result {
    offset.set(fh.position()? as i64)
}

pub fn MPI_File_get_position_shared(fh: File, offset: Out<Offset>) -> Result {
    offset.set(fh.shared_position()? as i64)
}
