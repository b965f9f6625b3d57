//! Checkpoints that the program makes itself. These are Rankwire's own.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

use rankwire_datatype::Buffer;
use rankwire_mpi::checkpoint::{Checkpoints, Region};
use rankwire_mpi::{Class, Result, ensure, error};
use rankwire_sys::host;

use crate::process;
use crate::roles::*;
use crate::table::lock;

static OPEN: Mutex<Option<Checkpoints>> = Mutex::new(None);
static REGIONS: Mutex<BTreeMap<String, Buffer>> = Mutex::new(BTreeMap::new());

fn with_regions<R>(act: impl FnOnce(&mut Checkpoints, &[Region]) -> Result<R>) -> Result<R> {
    process::ensure_in_use()?;
    let (mut open, regions) = (lock(&OPEN), lock(&REGIONS));
    let open = open.as_mut().ok_or_else(|| error!(Other, "MPIX_Checkpoint_open has not been called"))?;
    act(open, &regions.iter().map(|(name, buffer)| (name.as_str(), buffer)).collect::<Vec<_>>())
}

pub fn MPIX_Checkpoint_open(directory: Text, is_restart: Out<Flag>) -> Result {
    process::ensure_in_use()?;
    let mut open = lock(&OPEN);
    // It may be the same directory, which only one can claim.
    *open = None;
    is_restart.set(open.insert(Checkpoints::open(process::runtime()?, Path::new(directory))?).is_restart())
}

pub fn MPIX_Checkpoint_register(name: Text, base: Address, size: Aint) -> Result {
    ensure!(size >= 0, Size, "size is {size}, but must not be negative");
    lock(&REGIONS).insert(name.to_string_lossy().into(), base.bytes(size as usize)?);
    Ok(())
}

pub fn MPIX_Checkpoint_unregister(name: Text) -> Result {
    let removed = lock(&REGIONS).remove(&*name.to_string_lossy());
    removed.map(drop).ok_or_else(|| error!(Arg, "no region has the name {name:?}"))
}

pub fn MPIX_Checkpoint_size(name: Text, size: Out<Aint>) -> Result {
    let len = with_regions(|open, _| Ok(open.saved_len(&name.to_string_lossy())))?;
    size.set(len.map_or(crate::abi::MPI_UNDEFINED as _, |len| len as _))
}

pub fn MPIX_Checkpoint_restore() -> Result {
    with_regions(Checkpoints::restore)
}

pub fn MPIX_Checkpoint_save(is_saved: Out<Flag>) -> Result {
    match with_regions(Checkpoints::save) {
        // A full disk must not end the job, as an error would by default.
        Err(error) if error.class == Class::Io => {
            if process::world_rank() == Some(0) {
                host::warn(format_args!("warning: no checkpoint was saved: {}", error.message));
            }
            is_saved.set(false)
        }
        outcome => outcome.and_then(|()| is_saved.set(true)),
    }
}
