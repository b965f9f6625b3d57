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

#[rankwire::test(ranks = 2)]
fn accesses_run_in_the_background(world: &Communicator) -> Outcome {
    // Long enough for the thread that reads and writes.
    const LEN: usize = 1 << 20;
    with_path(world, |path| {
        let (rank, mut file) = (world.rank(), world.open(path, Access::CreateNew)?);
        let (own, other) = ((rank * LEN) as u64, ((1 - rank) * LEN) as u64);
        drop(file.start_write_at(vec![rank as u8 + 2; LEN], own)?);
        std::mem::forget(file.start_write_at_all(vec![cell(rank); 2], (2 * LEN + 20 * rank) as u64)?);
        file.sync()?;
        let (theirs, cells) = (
            file.start_read_at(vec![0u8; LEN], other)?,
            file.start_read_at_all(vec![cell(9); 5], 2 * LEN as u64)?,
        );
        assert_eq!(futures_lite::future::block_on(cells)?, ([0, 0, 1, 1, 9].map(cell).to_vec(), 4));
        assert!(theirs.wait()? == (vec![3 - rank as u8; LEN], LEN));
        assert_fails(file.start_read_at(vec![true], 0)?.wait(), InvalidData, "no valid `bool`");
        file.close()?;
        assert_fails(world.open(path, Access::Read)?.start_write_at(vec![1], 0), PermissionDenied, "");
        Ok(())
    })
}
