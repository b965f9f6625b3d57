use rankwire::ErrorKind::{InvalidArgument, InvalidData, Truncated};
use rankwire::op::{DynamicOp, Min, Or, Sum};
use rankwire::{Communicator, Data, Datatype, Result, ScopedRequest, SendMode, View, ViewMut};

use crate::{Cell, Color, assert_fails, cell};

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

/// Every other item, from the first.
fn evens<T: Data>(all: &mut [T]) -> ViewMut<'_, T> {
    let blocks = all.len().div_ceil(2);
    ViewMut::strided(all, blocks, 1, 2)
}

#[rankwire::test(ranks = 3)]
fn all_collectives_take_views_blocking_and_in_a_scope(world: &Communicator) -> Result {
    let (rank, counts, table) = (world.rank(), [0, 1, 2], [1, 2, 3, 4]);
    let (own, backwards) = (View::strided(&table[rank..], rank, 1, 1), View::picked(&table, &[2, 1, 0]));
    macro_rules! calls {
        ($on:expr, $rows:expr) => {{
            let [a, b, c, d, e, f, g, h] = $rows;
            $on.scan_view(evens(a), Sum)?;
            $on.exclusive_scan_view(evens(b), |a, b| 10 * a + b)?;
            $on.reduce_scatter_view(backwards.clone(), ViewMut::picked(c, &[1]), Sum)?;
            $on.gather_varying_view(own.clone(), evens(d), &counts, 1)?;
            $on.scatter_varying_view(backwards.clone(), &counts, ViewMut::strided(e, rank, 1, 3), 0)?;
            $on.all_gather_varying_view(own.clone(), ViewMut::picked(f, &[4, 0, 1]), &counts)?;
            $on.all_to_all_varying_view(
                backwards.clone(),
                &counts,
                ViewMut::strided(g, 1, 3 * rank, 6),
                &[rank; 3],
            )?;
            $on.broadcast_view(evens(h), 2)?;
            Ok(())
        }};
    }
    let r = rank + 1;
    let (mut blocking, mut scoped) = ([[r; 6]; 8], [[r; 6]; 8]);
    let outcome: Result = calls!(world, &mut blocking);
    outcome.and(world.scope(|scope| calls!(scope, &mut scoped)))?;
    let spread = |it| [it, r, it, r, it, r];
    let wanted = [
        spread([1, 3, 6][rank]),
        spread([1, 1, 12][rank]),
        [r, [9, 6, 3][rank], r, r, r, r],
        if rank == 1 { [2, r, 3, r, 4, r] } else { [r; 6] },
        [[1; 6], [3, 2, 2, 2, 2, 2], [2, 3, 3, 1, 3, 3]][rank],
        [3, 4, r, r, 2, r],
        [[1; 6], [3, 3, 3, 2, 2, 2], [2, 1, 2, 1, 2, 1]][rank],
        spread(3),
    ];
    assert_eq!((blocking, scoped), (wanted, wanted));

    // What a forgotten call leaves in a view is checked, and a view out of range holds up no other rank.
    let (mut flags, mut bytes) = ([true; 5], [0u8; 3]);
    let outcome = world.scope(|scope| {
        match rank {
            0 => std::mem::forget(scope.all_gather_view(&[false][..], evens(&mut flags))?),
            _ => drop(scope.all_gather(&[7u8], &mut bytes)?),
        }
        Ok(())
    });
    assert!(rank > 0 || outcome.is_err() && flags == [false, true, false, true, false]);
    let mut number = [0];
    assert!(
        world.scope(|it| it.all_reduce_view(ViewMut::picked(&mut number, &[rank]), Sum).map(drop)).is_err()
    );
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn datatypes_are_made_at_run_time(world: &Communicator) -> Result {
    let (rank, other, [byte, double]) =
        (world.rank(), 1 - world.rank(), [Datatype::of::<u8>(), Datatype::of::<f64>()]);
    // It has the fields of a `Cell`, in records of 16 bytes.
    let record = Datatype::structure(&[(9, 1, &byte), (0, 1, &double), (8, 1, &byte)])?;
    assert_eq!((record.size(), record.extent()), (10, 16));
    let mut words = [u64::MAX; 6];
    let status = world.send_receive_view(
        &[cell(2), cell(3)][..],
        other,
        ViewMut::dynamic(&mut words, 3, &record),
        other,
        0,
    )?;
    let filled = [2f64.to_bits(), !0xffff | 0x701, 3f64.to_bits(), !0xffff | 0x700, !0, !0];
    assert_eq!((status.unwrap().count, words), (2, filled));
    let mut cells = [cell(0); 2];
    world.all_gather_view(
        View::dynamic(&words[2 * rank..], 1, &record),
        ViewMut::from(&mut cells[..]).erase(),
    )?;
    assert_eq!(cells, [cell(2), cell(3)]);
    let mut erased = ViewMut::from(&mut cells[..]).erase();
    assert_fails(erased.reborrow().unpack(&[1; 20]), InvalidData, "Cell");
    assert!(erased.items()?.1 == 2 && erased.as_view().downcast::<u8>().is_none());
    assert_eq!(erased.downcast::<Cell>().unwrap()[0].color, Color::Red);

    // The two sides differ in their type: columns of a matrix, and numbers in a row.
    let column = double.strided(2, 1, 16)?.resized(0, 8)?;
    let (matrix, mut heard) = ([1.0, 2.0, 3.0, 4.0].map(|it| it + 10.0 * rank as f64), [0.0; 4]);
    world.all_to_all_view(View::dynamic(&matrix, 2, &column), ViewMut::dynamic(&mut heard, 4, &double))?;
    assert_eq!(heard, [[1.0, 3.0, 11.0, 13.0], [2.0, 4.0, 12.0, 14.0]][rank]);
    world.reduce_scatter_view(
        View::dynamic(&matrix, 2, &column),
        ViewMut::dynamic(&mut heard, 1, &double.repeated(2)?),
        Sum,
    )?;
    assert_eq!(heard[..2], [[12.0, 16.0], [14.0, 18.0]][rank]);

    // Numbers need not be aligned, and an operation may go by the type.
    for len in [1, 9999] {
        let mut bytes = [vec![0], 1.5f64.to_ne_bytes().repeat(len)].concat();
        world.all_reduce_view(ViewMut::dynamic(&mut bytes[1..], len, &double), Sum)?;
        assert_eq!(bytes[1..], 3f64.to_ne_bytes().repeat(len));
    }
    let first = DynamicOp::new(|datatype, left, right| right[..datatype.size()].copy_from_slice(&left[..10]));
    words = [rank as u64 * 0x10101; 6];
    world.scope(|scope| scope.all_reduce_view(ViewMut::dynamic(&mut words, 1, &record), first).map(drop))?;
    assert_eq!(words[..2], [0, rank as u64 * 0x10000]);
    world.reduce_local(View::picked(&matrix, &[1, 0]), &mut heard[2..], DynamicOp::from(Min))?;
    assert_eq!(heard[2..], [[2.0, 1.0], [12.0, 11.0]][rank]);

    let send = |len, datatype: &Datatype| world.send_view(View::dynamic(&[0u8; 16], len, datatype), 0, 0);
    assert_fails(send(2, &record), InvalidArgument, "the bytes 0..26, but the slice has 16");
    assert_fails(send(2, &byte.resized(0, -1)?), InvalidArgument, "the bytes -1..1");
    assert_fails(send(usize::MAX, &double), InvalidArgument, "the slice has 16");
    assert_fails(send(usize::MAX, &double.resized(0, 0)?), InvalidArgument, "too large");
    assert_fails(send(1, &byte.repeated(0)?), InvalidArgument, "no bytes");
    assert_fails(double.repeated(1 << 62), InvalidArgument, "cannot be made");
    assert_fails(
        world.all_reduce_view(ViewMut::dynamic(&mut words, 1, &record), Sum),
        InvalidArgument,
        "MPI_SUM",
    );
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn an_operation_chosen_at_run_time_is_right_or_refused(world: &Communicator) -> Result {
    let rank = world.rank();
    assert!(world.all_reduce_value(rank == 1, DynamicOp::from(Or))?);
    assert_eq!(world.all_reduce_value(1u128 << (64 * rank), DynamicOp::from(Or))?, 1 << 64 | 1);
    assert_fails(
        world.all_reduce_value(u128::from(u64::MAX), DynamicOp::from(Sum)),
        InvalidArgument,
        "MPI_SUM",
    );
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn sends_have_modes_and_can_be_cancelled(world: &Communicator) -> Result {
    let (other, long) = (1 - world.rank(), vec![1u8; 1 << 20]);
    let (mut ready, mut never, mut heard) = ([0; 3], [9], [0; 3]);
    world.send_with(SendMode::Buffered, View::strided(&long, 1 << 19, 1, 2), other, 0)?;
    world.scope(|scope| {
        scope.send_with(SendMode::Buffered, &long[..], other, 1)?.wait()?;
        let mut receives = vec![
            scope.receive_view(&mut never[..], other, 9)?,
            scope.receive_view(evens(&mut ready), other, 2)?,
        ];
        let kept = scope.send_with(SendMode::Synchronous, &[5][..], other, 3)?;
        let withdrawn = scope.send(&long, other, 3)?;
        assert!(withdrawn.cancel() && !kept.is_complete());
        world.barrier()?;
        world.send_ready(&[3, 4], other, 2)?;
        assert_eq!(ScopedRequest::wait_any(&mut receives).unwrap().0, 1);
        assert!(receives[0].cancel() && receives.remove(0).wait()?.count == 0);
        scope.receive_message(world.claim(other, 3)?, ViewMut::picked(&mut heard, &[1]))?.wait()?;
        world.barrier()?;
        assert!(!kept.cancel() && world.try_probe::<u8>(other, 3)?.is_none());
        Ok(())
    })?;
    assert_eq!((ready, never, heard), ([3, 0, 4], [9], [0, 5, 0]));
    assert_eq!(world.receive_vec::<u8>(other, 0)?.0, long[1 << 19..]);
    assert_eq!(world.claim(other, 1)?.receive_view(&mut long.clone()[..])?.count, long.len());
    let mut numbers = [world.rank(); 3];
    world.send_receive_replace_view(evens(&mut numbers), other, other, 0)?;
    assert_eq!(numbers, [other, world.rank(), other]);
    Ok(())
}
