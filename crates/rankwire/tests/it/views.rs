use rankwire::ErrorKind::{InvalidArgument, InvalidData, Truncated};
use rankwire::op::Sum;
use rankwire::{Communicator, Result, View, ViewMut};

use crate::{assert_fails, cell};

#[rankwire::test(ranks = 2)]
fn views_touch_only_their_items(world: &Communicator) -> Result {
    let (rank, other) = (world.rank(), 1 - world.rank());
    let (ours, mut theirs) = ([0, 1, 2, 3, 4, 5].map(|it| cell(10 * rank + it)), [cell(99); 5]);
    world.scope(|scope| {
        std::mem::forget(scope.receive_view(ViewMut::picked(&mut theirs, &[4, 0, 2]), other, 0)?);
        scope.send_view(View::strided(&ours[1..], 3, 1, 2), other, 0).map(drop)
    })?;
    assert_eq!(theirs, [10 * other + 3, 99, 10 * other + 5, 99, 10 * other + 1].map(cell));

    let mut flags = [true; 5];
    world.send_view(&[0u8, 7, 0][..], rank, 0)?;
    assert_fails(world.receive_view(ViewMut::strided(&mut flags, 3, 1, 2), rank, 0), InvalidData, "item 1");
    assert_eq!(flags, [false, true, false, true, false]);
    let (data, room) = (View::picked(&[1, 2, 3], &[0, 1]), ViewMut::<i32>::picked(&mut [], &[]));
    assert_fails(world.send_receive_view(data, other, room, other, 0), Truncated, "holds 0");
    assert_fails(world.send_view(View::strided(&flags, 2, 2, 4), 0, 0), InvalidArgument, "ends at item 6");
    assert_fails(world.send_view(View::strided(&flags, usize::MAX, 1, 9), 0, 0), InvalidArgument, "ends at");
    assert_fails(world.send_view(View::picked(&flags, &[5]), 0, 0), InvalidArgument, "an index is 5");

    let mut numbers = [rank + 1; 4];
    world.all_reduce_view(ViewMut::strided(&mut numbers, 2, 1, 2), Sum)?;
    world.broadcast_view(ViewMut::picked(&mut numbers, &[3]), 1)?;
    assert_eq!(numbers, [3, rank + 1, 3, 2]);
    world.all_gather_view(&[rank + 5][..], ViewMut::picked(&mut numbers, &[3, 0]))?;
    world.all_to_all_view(View::picked(&[rank, 7, rank + 2], &[0, 2]), &mut numbers[1..3])?;
    assert_eq!(numbers, [6, 2 * rank, 2 * rank + 1, 5]);
    world.scatter_view(View::picked(&[1, 2, 3], &[2, 0]), ViewMut::picked(&mut numbers, &[1]), 0)?;
    world.gather_view(&[rank + 7][..], ViewMut::picked(&mut numbers, &[3, 2]), 1)?;
    world.reduce_view(ViewMut::picked(&mut numbers, &[1, 0]), Sum, 0)?;
    assert_eq!(numbers, [[12, 4, 1, 5], [6, 1, 8, 7]][rank]);

    let bytes = [View::picked(&ours, &[2]).pack()?, View::from(&[7u8][..]).pack()?].concat();
    assert_eq!((ViewMut::picked(&mut theirs, &[1]).unpack(&bytes)?, theirs[1]), (&[7][..], ours[2]));
    assert_fails(ViewMut::from(&mut theirs[..]).unpack(&bytes), InvalidData, "only 11 are left");
    assert_fails(ViewMut::from(&mut flags[..1]).unpack(&[7]), InvalidData, "no valid `bool`");

    // The rank whose view is in range does not wait for the other.
    assert!(world.all_reduce_view(ViewMut::picked(&mut numbers, &[4 * rank]), Sum).is_err());
    Ok(())
}
