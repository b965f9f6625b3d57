use std::thread;

use rankwire::ErrorKind::InvalidArgument;
use rankwire::{Any, Communicator, Data, Result};

use crate::{Cell, assert_fails, cell};

#[rankwire::test(ranks = 2)]
fn structs_arrive_at_every_length(world: &Communicator) -> Result {
    for count in [0, 1, 700, 60_000] {
        let cells: Vec<_> = (0..count).map(cell).collect();
        if world.rank() == 0 {
            world.send(&cells, 1, 5)?;
            world.send_synchronous(&cells, 1, 6)?;
        } else {
            assert_eq!(world.probe::<u8>(0, 5)?.count, count * 10);
            assert_eq!(world.try_probe::<Cell>(Any, 5)?.map(|status| status.count), Some(count));
            let mut buffer = vec![Cell::default(); count + 1];
            let status = world.receive(&mut buffer, Any, Any)?;
            assert_eq!((status.source, status.tag, &buffer[..status.count]), (0, 5, &cells[..]));
            assert_eq!(world.receive_vec::<Cell>(0, 6)?.0, cells);
        }
    }
    assert_eq!(world.try_probe::<u8>(Any, Any)?, None);
    Ok(())
}

#[rankwire::test(ranks = 1)]
fn fields_travel_in_the_order_of_their_declaration(world: &Communicator) -> Result {
    #[derive(Clone, Copy, Data)]
    struct Pair<T>(u8, T, u8);
    #[derive(Clone, Copy, Data)]
    #[repr(C, packed)]
    struct Packed(u8, char);

    world.send(&[Pair(1, 0x0302u16, 4)], 0, 0)?;
    world.send(&[Pair(1, [Pair(2, 0x0403u16, 5); 2], 6)], 0, 0)?;
    world.send(&[Packed(1, 'a')], 0, 0)?;
    assert_eq!(world.receive_vec::<u8>(0, 0)?.0, [1, 2, 3, 4]);
    assert_eq!(world.receive_vec::<u8>(0, 0)?.0, [1, 2, 3, 4, 5, 2, 3, 4, 5, 6]);
    assert_eq!({ world.receive_value::<Packed>(0, 0)?.0.1 }, 'a');
    Ok(())
}

#[rankwire::test(ranks = 1)]
fn bad_arguments_are_named(world: &Communicator) {
    assert_fails(world.send(&[1], 1, 0), InvalidArgument, "the destination is 1");
    assert_fails(world.send(&[1], 0, 1 << 31), InvalidArgument, "tag is 2147483648");
    assert_fails(world.receive(&mut [1], usize::MAX, 0), InvalidArgument, "the source is");
    assert_fails(world.broadcast(&mut [1], 1), InvalidArgument, "the root is 1");
    assert_fails(world.all_gather(&[1], &mut [0; 2]), InvalidArgument, "all has 2 items");
    assert_fails(world.gather_varying(&[1], &mut [0], &[2], 0), InvalidArgument, "add up to 2");
    assert_fails(world.all_gather_varying(&[1], &mut [0; 2], &[2]), InvalidArgument, "own has 1 items");
    assert_fails(world.subset(&[0, 0]), InvalidArgument, "0");
    assert_fails(world.grid(&[2], &[false]), InvalidArgument, "sizes is [2]");
    assert_fails(world.neighbor_all_gather(&[1], &mut []), InvalidArgument, "no topology");
}

#[rankwire::test(ranks = 2)]
fn threads_share_a_communicator(world: &Communicator) {
    let other = 1 - world.rank();
    let talk = |tag: u32| {
        for round in 0..200 {
            let mut heard = [0; 2];
            world.send_receive(&[tag, round], other, &mut heard, other, tag).unwrap();
            assert_eq!(heard, [tag, round]);
        }
    };
    thread::scope(|threads| (0..3).for_each(|tag| _ = threads.spawn(move || talk(tag))));
}
