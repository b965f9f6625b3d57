use std::error::Error;

use rankwire::ErrorKind::{InvalidArgument, InvalidData};
use rankwire::{Checkpoints, Communicator, Region};

use crate::files::with_path;
use crate::{assert_fails, cell};

#[rankwire::test(ranks = 2)]
fn padded_items_and_a_message_come_back(world: &Communicator) -> Result<(), Box<dyn Error>> {
    with_path(world, |path| {
        let (other, named) = (1 - world.rank(), world.duplicate()?);
        let mut saved = Vec::from_iter((0..100_000).map(|number| cell(number % 100)));
        assert_fails(Checkpoints::open(&world.split(other, 0)?, path), InvalidArgument, "of all 2 ranks");
        named.set_name("named");
        named.send(&[world.rank()], other, 3)?;
        Checkpoints::open(world, path)?
            .save(&[Region::new("cells", &mut saved), Region::value("two", &mut 2u8)])?;
        assert_eq!(named.receive_value::<usize>(other, 3)?.0, other);

        let mut checkpoints = Checkpoints::open(world, path)?;
        assert!(
            checkpoints.is_restart() && checkpoints.saved_len::<crate::Cell>("cells") == Some(saved.len())
        );
        let (mut cells, mut flag) = (vec![cell(0); saved.len()], true);
        assert_fails(
            checkpoints.restore(&[Region::new("cells", &mut cells)]),
            InvalidArgument,
            "has a region \"two\"",
        );
        let outcome =
            checkpoints.restore(&[Region::value("two", &mut flag), Region::new("cells", &mut cells)]);
        assert_fails(outcome, InvalidData, "no valid `bool`");
        assert!(cells == saved && !flag);
        assert_eq!(named.receive_value::<usize>(other, 3)?.0, other);
        Ok(())
    })
}
