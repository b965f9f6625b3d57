use rankwire::{Communicator, Result};

#[rankwire::test(ranks = 4)]
fn communicators_are_divided(world: &Communicator) -> Result {
    let rank = world.rank();
    assert_eq!(world.split(0, 9 - rank)?.rank(), 3 - rank);
    assert_eq!(world.subset(&[3, 1])?.map(|pair| pair.rank()), [None, Some(1), None, Some(0)][rank]);
    assert_eq!(world.split_shared()?.size(), 4);
    let copy = world.duplicate()?;
    world.send(&[1], rank, 0)?;
    copy.send(&[2], rank, 0)?;
    assert_eq!((copy.receive_value::<i32>(rank, 0)?.0, world.receive_value::<i32>(rank, 0)?.0), (2, 1));
    Ok(())
}

#[rankwire::test(ranks = 4)]
fn a_grid_knows_its_neighbours(world: &Communicator) -> Result {
    let (rank, grid) = (world.rank(), world.grid(&[2, 2], &[false, true])?);
    assert_eq!(grid.coordinates(rank)?, [rank / 2, rank % 2]);
    assert_eq!((grid.rank_at(&[1, 3])?, grid.rank_at(&[2, 0])?), (Some(3), None));
    let mut heard = [9; 4];
    grid.neighbor_all_gather(&[rank], &mut heard)?;
    assert_eq!(heard, [[9, 2, 1, 1], [9, 3, 0, 0], [0, 9, 3, 3], [1, 9, 2, 2]][rank]);
    let column = grid.subgrid(&[true, false])?;
    assert_eq!((column.sizes(), column.rank()), (vec![2], rank / 2));
    assert_eq!(rankwire::balanced_sizes(12, 2)?, [4, 3]);
    Ok(())
}

#[rankwire::test(ranks = 3)]
fn a_graph_may_be_a_star(world: &Communicator) -> Result {
    let mut heard = [0];
    if world.rank() == 0 {
        return world.graph(&[], &[2, 1])?.neighbor_all_to_all(&[20usize, 10], &mut []);
    }
    world.graph(&[0], &[])?.neighbor_all_to_all(&[], &mut heard)?;
    assert_eq!(heard, [world.rank() * 10]);
    Ok(())
}
