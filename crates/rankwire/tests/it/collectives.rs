use rankwire::op::{And, Max, Min, Or, Product, Replace, Sum, Xor};
use rankwire::{Communicator, ErrorKind, Result};

use crate::{Cell, assert_fails, cell};

#[rankwire::test(ranks = 3)]
fn blocks_reach_their_places(world: &Communicator) -> Result {
    let (rank, cells) = (world.rank(), [0, 1, 2].map(cell));
    let (mut own, mut all) = ([cell(rank)], [Cell::default(); 3]);
    world.gather(&own, &mut all, 1)?;
    assert_eq!(all == cells, rank == 1);
    world.broadcast(&mut all, 1)?;
    assert_eq!(all, cells);
    world.scatter(&[5, 6, 7].map(cell), &mut own, 2)?;
    world.all_gather(&own, &mut all)?;
    assert_eq!(all, [5, 6, 7].map(cell));
    world.all_to_all(&cells, &mut all)?;
    assert_eq!(all, [cell(rank); 3]);
    Ok(())
}

#[rankwire::test(ranks = 3)]
fn blocks_may_vary(world: &Communicator) -> Result {
    let (rank, counts) = (world.rank(), [0, 1, 2]);
    let (mut own, mut all) = (vec![rank; rank], [9; 3]);
    world.gather_varying(&own, &mut all, &counts, 0)?;
    assert_eq!(all, if rank == 0 { [1, 2, 2] } else { [9; 3] });
    world.scatter_varying(&[4, 5, 6], &counts, &mut own, 1)?;
    world.all_gather_varying(&own, &mut all, &counts)?;
    assert_eq!(all, [4, 5, 6]);
    let mut heard = vec![9; 3 * rank];
    world.all_to_all_varying(&[rank; 3], &counts, &mut heard, &[rank; 3])?;
    assert_eq!(heard, (0..3).flat_map(|from| vec![from; rank]).collect::<Vec<_>>());
    Ok(())
}

#[rankwire::test(ranks = 3)]
fn predefined_operations(world: &Communicator) -> Result {
    let (rank, number) = (world.rank(), world.rank() as i32 + 2);
    // Twice, for a busy communicator changes to shared memory.
    for _ in 0..2 {
        assert_eq!(world.all_reduce_value(i128::from(number), Product)?, 24);
        assert_eq!(world.all_reduce_value(-number, Min)?, -4);
        assert_eq!(world.all_reduce_value(f64::from(number), Max)?, 4.0);
        assert_eq!(world.all_reduce_value(number, Xor)?, 5);
        assert_eq!(world.all_reduce_value(number, Replace)?, 4);
        assert!(world.all_reduce_value(rank == 1, Or)? && !world.all_reduce_value(rank == 1, And)?);
    }
    let [mut reduced, mut inclusive, mut exclusive, mut share] = [[number]; 4];
    world.reduce(&mut reduced, Sum, 1)?;
    world.scan(&mut inclusive, Sum)?;
    world.exclusive_scan(&mut exclusive, Sum)?;
    world.reduce_scatter(&[number, 1, 2], &mut share, Sum)?;
    let expected = [[2, 2, 2, 9], [9, 5, 2, 3], [4, 9, 5, 6]];
    assert_eq!([reduced, inclusive, exclusive, share].concat(), expected[rank]);
    Ok(())
}

#[rankwire::test(ranks = 4)]
fn a_closure_may_borrow_and_keeps_rank_order(world: &Communicator) -> Result {
    let bonus = Box::new(0.5);
    for count in [1, 5000] {
        let mut cells: Vec<_> = (0..count).map(|index| cell(index + world.rank())).collect();
        world.all_reduce(&mut cells, |a: Cell, b: Cell| Cell { mass: a.mass + b.mass + *bonus, ..a })?;
        let expected = (0..count).map(|index| Cell { mass: 4.0 * index as f64 + 7.5, ..cell(index) });
        assert!(cells.into_iter().eq(expected));
    }
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn a_closure_gets_every_field_of_nested_items(world: &Communicator) -> Result {
    #[derive(Clone, Copy, Debug, PartialEq, rankwire::Data)]
    #[repr(C)]
    struct Row(u8, [Cell; 3], [u64; 0]);

    let row = |first| Row(first as u8, [first, first + 1, first + 2].map(cell), []);
    let mut rows = [row(world.rank()), row(world.rank() + 10)];
    world.all_reduce(&mut rows, |a: Row, b: Row| Row(a.0, b.1, []))?;
    assert_eq!(rows, [Row(0, row(1).1, []), Row(10, row(11).1, [])]);
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn a_collective_within_another_is_refused(world: &Communicator) -> Result {
    let add = |a: u8, b: u8| {
        assert_fails(world.barrier(), ErrorKind::Other, "has not returned yet");
        a + b
    };
    assert_eq!(world.all_reduce_value(1, add)?, 2);
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn a_closure_keeps_out_of_long_padding(world: &Communicator) -> Result {
    #[derive(Clone, Copy, rankwire::Data)]
    #[repr(align(4096))]
    struct Page(u8);

    assert_eq!(world.all_reduce_value(Page(3), |a: Page, b: Page| Page(a.0 + b.0))?.0, 6);
    Ok(())
}

#[rankwire::test(ranks = 2)]
fn a_closure_keeps_out_of_padding_that_is_longer_than_the_alignment(world: &Communicator) -> Result {
    #[derive(Clone, Copy, rankwire::Data)]
    #[repr(align(65536))]
    struct Aligned(u8);

    #[derive(Clone, Copy, rankwire::Data)]
    #[repr(C, packed)]
    struct Packed<T>(u8, T);

    let mut items = vec![Packed(1, Aligned(3))];
    let add = |a: Packed<Aligned>, b: Packed<Aligned>| Packed(a.0 + b.0, Aligned({ a.1 }.0 + { b.1 }.0));
    world.all_reduce(&mut items, add)?;
    assert_eq!((items[0].0, { items[0].1 }.0), (2, 6));
    Ok(())
}
