use rankwire::ErrorKind::InvalidArgument;
use rankwire::op::Sum;
use rankwire::{BESIDE_ROOT, Communicator, Grid, ROOT, Result, ViewMut};

use crate::assert_fails;

#[rankwire::test(ranks = 3)]
fn one_rank_talks_to_a_pair(world: &Communicator) -> Result {
    let (me, is_pair) = (world.rank(), world.rank() > 0);
    let side = world.split(is_pair.into(), 0)?;
    assert!(side.link(0, world, 3, 0).is_err());
    let original = side.link(0, world, (!is_pair).into(), 0)?;
    original.set_attribute(me);
    let link = original.duplicate()?;
    original.set_attribute(9usize);
    link.set_name("link");
    assert_eq!((link.attribute(), link.attribute::<u8>(), &*link.name()), (Some(me.into()), None, "link"));
    let others: &[usize] = if is_pair { &[0] } else { &[1, 2] };
    assert_eq!((link.remote_size(), world.remote_size()), (Some(others.len()), None));
    assert_eq!(link.remote_group(), Some(world.group().include(others)?));

    for (rank, &other) in others.iter().enumerate() {
        let mut heard = [9];
        link.send_receive(&[me], rank, &mut heard, rank, 0)?;
        assert_eq!(heard, [other]);
    }
    assert_fails(link.send(&[0], others.len(), 0), InvalidArgument, "the destination");
    assert_eq!(link.all_reduce_value(me + 1, Sum)?, [5, 1, 1][me]);
    assert_eq!(link.start_all_reduce(vec![me + 1; 9999], |a, b| a * b)?.wait()?, [[6, 1, 1][me]; 9999]);
    assert_eq!(link.start_all_gather(vec![me])?.wait()?, others);
    let mut heard = vec![9; others.len()];
    link.all_to_all(&vec![me; others.len()], &mut heard)?;
    assert_eq!(heard, others);

    // The root is the second of the pair, and then the single rank.
    let (root, mut number) = ([1, BESIDE_ROOT, ROOT][me], [me + 10]);
    link.broadcast(&mut number, root)?;
    assert_eq!(number[0], [12, 11, 12][me]);
    link.scatter(&[20], &mut number, root)?;
    assert_eq!(number[0], [20, 11, 12][me]);
    link.reduce(&mut number, Sum, root)?;
    assert_eq!(number[0], [20, 11, 20][me]);
    let (root, mut all) = ([ROOT, 0, 0][me], [0; 3]);
    link.gather_varying(&vec![me; me], &mut all, &[1, 2], root)?;
    link.reduce(&mut number, Sum, root)?;
    assert!(is_pair || (all, number) == ([1, 2, 2], [31]));

    let mut pair = [me + 1; 2];
    link.scope(|scope| scope.all_reduce_view(ViewMut::picked(&mut pair, &[1]), Sum).map(drop))?;
    link.reduce_view(ViewMut::picked(&mut pair, &[0]), Sum, root)?;
    assert_eq!(pair, [[5, 5], [2, 1], [3, 1]][me]);

    assert_fails(link.scan(&mut number, Sum), InvalidArgument, "inter-communicator");
    assert_fails(link.window::<u8>(1), InvalidArgument, "inter-communicator");
    assert_fails(world.merge(true), InvalidArgument, "only an inter-communicator");
    assert_fails(world.broadcast(&mut number, ROOT), InvalidArgument, "the root is");
    assert_eq!(link.split(me / 2, 0).map(|it| it.remote_size()).ok(), (me < 2).then_some(Some(1)));
    assert_eq!(link.merge(!is_pair)?.rank(), [2, 0, 1][me]);
    link.disconnect()?;

    let ring = world.reordered_grid(&[3], &[true])?;
    assert_eq!((ring.all_reduce_value(me, Sum)?, ring.shifted(0, 1)?), (3, Some((ring.rank() + 1) % 3)));

    assert_eq!(Grid::try_from(ring.duplicate()?).unwrap().periodic(), [true]);
    assert!(Grid::try_from(world.duplicate()?).is_err());

    let (all, ends) = (world.group(), world.group().include(&[2, 0])?);
    assert_eq!((all.difference(&ends), all.intersection(&ends).size()), (all.exclude(&[0, 2])?, 2));
    assert_eq!((ends.union(&all).rank(), ends.translate(0, &all)), (Some([1, 2, 0][me]), Some(2)));
    let sum = ends.communicator("ends")?.map(|ends| ends.all_reduce_value(me + 1, Sum)).transpose()?;
    assert_eq!(sum, [Some(4), None, Some(4)][me]);
    Ok(())
}
