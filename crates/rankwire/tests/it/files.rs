use std::error::Error;
use std::path::{Path, PathBuf};

use rankwire::ErrorKind::{AlreadyExists, InvalidData, NotFound, PermissionDenied};
use rankwire::{Access, Communicator};

use crate::{Cell, assert_fails, cell};

type Outcome = Result<(), Box<dyn Error>>;

/// Gives all ranks one path that does not exist yet.
pub fn with_path(world: &Communicator, test: impl FnOnce(&Path) -> Outcome) -> Outcome {
    let folder = tempfile::tempdir()?;
    let mut name = folder.path().join("data").to_string_lossy().into_owned().into_bytes();
    world.broadcast(&mut name, 0)?;
    test(&PathBuf::from(String::from_utf8(name)?))?;
    Ok(world.barrier()?)
}

#[rankwire::test(ranks = 2)]
fn each_rank_writes_its_columns(world: &Communicator) -> Outcome {
    with_path(world, |path| {
        let (rank, mut file) = (world.rank(), world.open(path, Access::CreateNew)?);
        let (ours, mut read) = ([1, 2, 3, 4].map(|number| number + 10 * rank as u16), [0u16; 8]);
        file.view_block::<u16>(6, &[2, 4], &[2, 2], &[0, 2 * rank])?;
        file.write_at_all(&ours, 0)?;
        file.sync()?;
        file.view_from(6)?;
        assert_eq!((file.read_at_all(&mut read, 0)?, read), (8, [1, 2, 11, 12, 3, 4, 13, 14]));
        file.close()?;
        assert_eq!(world.open(path, Access::Create)?.size()?, 0);
        Ok(())
    })
}

#[rankwire::test(ranks = 2)]
fn structs_are_stored_without_padding_and_checked(world: &Communicator) -> Outcome {
    with_path(world, |path| {
        assert_fails(world.open(path, Access::Read), NotFound, "data");
        let mut file = world.open(path, Access::Create)?;
        file.write_ordered(&[cell(world.rank())])?;
        file.close()?;
        assert_fails(world.open(path, Access::CreateNew), AlreadyExists, "data");

        let (mut file, mut cells) = (world.open(path, Access::Read)?, [Cell::default(); 3]);
        assert_eq!((file.size()?, file.read_at(&mut cells, 0)?), (20, 2));
        assert_eq!(cells, [cell(0), cell(1), Cell::default()]);
        assert_eq!((file.read_ordered(&mut cells[2..])?, cells[2]), (1, cell(world.rank())));
        assert_fails(file.read_at(&mut [true], 0), InvalidData, "`bool`");
        assert_fails(file.write_at(&[1u8], 0), PermissionDenied, "only for reading");
        Ok(file.close()?)
    })
}
