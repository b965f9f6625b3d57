//! The collectives of inter-communicators.

use super::moves::{blocks_for, check_allgather, check_alltoall};
use super::*;

/// Joins the first ranks of a world to the rest. `test` also gets the remote side's ranks in the world.
fn on_two_sides(test: impl Fn(&Comm, Range<usize>) + Copy + Send + 'static) {
    for (first, second) in [(1, 1), (1, 4), (2, 2), (3, 2), (3, 6), (5, 4)] {
        for credits in [0, 100] {
            job(first + second, 1, Settings { credits, ..Settings::default() }, move |world| {
                let remote = if world.rank() < first { first..world.size() } else { 0..first };
                let side = split(world, Some(remote.start as u32), 0).unwrap().unwrap();
                let bridge = (side.rank() == 0).then_some((&**world, remote.start, 7));
                test(&create_inter(&side, 0, bridge).unwrap(), remote);
            });
        }
    }
}

/// Every rank of the world, and what this rank calls it as a root.
fn roots(comm: &Comm) -> impl Iterator<Item = (usize, Root)> {
    (0..comm.size() + comm.peers().len()).map(|root| match comm.peers().rank_of(root as u32) {
        Some(rank) => (root, Root::Rank(rank)),
        None if root == comm.runtime.me as usize => (root, Root::Here),
        None => (root, Root::Beside),
    })
}

#[test]
fn broadcasts_and_reduces() {
    on_two_sides(|comm, remote| {
        for ((seed, root), count) in roots(comm).flat_map(|root| [0, 3, 2100].map(|count| (root, count))) {
            let (data, blank) = (words(seed, count), vec![BLANK; count]);
            let array = Layout::Sparse.array(if root == Root::Here { &data } else { &blank });
            comm.run(&Bcast { buffer: array.buffer(), root }).unwrap();
            array.assert_is(if root == Root::Beside { &blank } else { &data });

            let (input, output) =
                (Layout::Sparse.array(&words(comm.runtime.me as usize, count)), Layout::Sparse.blank(count));
            let reduction = Arithmetic::Mix.of(&input);
            comm.run(&Reduce { reduction, output: (root == Root::Here).then(|| output.items.clone()), root })
                .unwrap();
            if root == Root::Here {
                output.assert_is(&Arithmetic::Mix.expected(remote.clone(), count));
            }
        }
    });
}

#[test]
fn gathers_and_scatters() {
    on_two_sides(|comm, _| {
        for ((seed, root), lengths) in roots(comm).flat_map(|root| LENGTHS.map(|lengths| (root, lengths))) {
            let (blocks, block) =
                (blocks_for(comm, lengths, seed), lengths.block(comm.runtime.me as usize, seed));
            let (array, all) = lengths.lay_out(Layout::Sparse, &blanked(&blocks, None));
            let ends = |own: &Array| Rooted {
                root,
                own: matches!(root, Root::Rank(_)).then(|| own.buffer()),
                all: (root == Root::Here).then(|| all.clone()),
                is_even: lengths.is_even(),
            };
            let (sent, returned) = (Layout::Dense.array(&block), Layout::Dense.blank(block.len()));
            comm.run(&Gather(ends(&sent))).unwrap();
            comm.run(&Scatter(ends(&returned))).unwrap();
            match root {
                Root::Here => array.assert_is(&blocks.concat()),
                Root::Rank(_) => returned.assert_is(&block),
                Root::Beside => {}
            }
        }
    });
}

#[test]
fn allgathers_and_alltoalls() {
    on_two_sides(|comm, _| {
        for case in cases(&LENGTHS, &LAYOUTS).into_iter().filter(|&(_, _, in_place)| !in_place) {
            check_allgather(comm, case, |plan| comm.run(&plan).unwrap());
            check_alltoall(comm, case, |plan| comm.run(&plan).unwrap());
        }
    });
}

#[test]
fn each_side_gets_the_reduction_of_the_other() {
    on_two_sides(|comm, remote| {
        for (arithmetic, count) in
            ARITHMETIC.into_iter().flat_map(|each| [0, 1, 37, 2100].map(|count| (each, count)))
        {
            let (layout, expected) = (arithmetic.layout(), arithmetic.expected(remote.clone(), count));
            let (input, output) =
                (layout.array(&words(comm.runtime.me as usize, count)), layout.blank(count));
            comm.run(&Allreduce { reduction: arithmetic.of(&input), output: output.items.clone() }).unwrap();
            output.assert_is(&expected);

            let starts: Vec<_> = (0..=comm.size()).map(|rank| rank * count / comm.size()).collect();
            let ours = &expected[starts[comm.rank()]..starts[comm.rank() + 1]];
            let output = layout.blank(ours.len());
            comm.run(&ReduceScatter {
                is_even: false,
                reduction: arithmetic.of(&input),
                output: output.items.clone(),
                starts,
            })
            .unwrap();
            output.assert_is(ours);
        }
    });
}

#[test]
fn a_barrier_waits_for_both_sides() {
    static ARRIVALS: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
    on_two_sides(|comm, _| super::calls::check_barriers(comm, comm.size() + comm.peers().len(), &ARRIVALS));
}
