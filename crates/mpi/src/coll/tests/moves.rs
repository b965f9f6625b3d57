//! The algorithms that only move data.

use super::*;

pub fn check_bcast(comm: &Comm, root: usize, count: usize, run: impl FnOnce(Buffer)) {
    // Ranks may describe the same data with different types.
    let (layout, data) = (LAYOUTS[comm.rank() / 2 % 2], words(root, count));
    let array = if comm.rank() == root { layout.array(&data) } else { layout.blank(count) };
    run(array.buffer());
    array.assert_is(&data);
}

#[test]
fn broadcasts() {
    with_each_algorithm(Operation::Bcast, |comm| {
        for (root, count) in (0..comm.size()).flat_map(|root| COUNTS.map(|count| (root, count))) {
            check_bcast(comm, root, count, |buffer| {
                comm.run(&Bcast { buffer, root: Root::Rank(root) }).unwrap()
            });
        }
    });
}

pub type Case = (Lengths, Layout, bool);

pub fn check_gather(comm: &Comm, root: usize, (lengths, layout, in_place): Case, run: impl FnOnce(Rooted)) {
    let (is_root, blocks) = (comm.rank() == root, blocks_for(comm, lengths, root));
    let own = Layout::Dense.array(&blocks[comm.rank()]);
    let (array, all) = lengths.lay_out(layout, &blanked(&blocks, in_place.then_some(root)));
    let own_buffer = (!is_root || !in_place).then(|| own.buffer());
    run(Rooted {
        root: Root::Rank(root),
        own: own_buffer,
        all: is_root.then_some(all),
        is_even: lengths.is_even(),
    });
    own.assert_is(&blocks[comm.rank()]);
    if is_root {
        array.assert_is(&blocks.concat());
    }
}

pub fn check_scatter(comm: &Comm, root: usize, (lengths, layout, in_place): Case, run: impl FnOnce(Rooted)) {
    let (is_root, blocks) = (comm.rank() == root, blocks_for(comm, lengths, root));
    let own = (!is_root || !in_place).then(|| Layout::Sparse.blank(blocks[comm.rank()].len()));
    let (array, all) = lengths.lay_out(layout, &blocks);
    let own_buffer = own.as_ref().map(Array::buffer);
    run(Rooted {
        root: Root::Rank(root),
        own: own_buffer,
        all: is_root.then_some(all),
        is_even: lengths.is_even(),
    });
    array.assert_is(&blocks.concat());
    if let Some(own) = own {
        own.assert_is(&blocks[comm.rank()]);
    }
}

/// What each peer has for one rank.
pub fn blocks_for(comm: &Comm, lengths: Lengths, to: usize) -> Vec<Vec<u64>> {
    comm.peers().peers().map(|from| lengths.block(from as usize, to)).collect()
}

#[test]
fn gathers() {
    with_each_algorithm(Operation::Gather, |comm| {
        for root in 0..comm.size() {
            for case in cases(&LENGTHS, &[LAYOUTS[root % 2]]) {
                check_gather(comm, root, case, |ends| comm.run(&Gather(ends)).unwrap());
            }
        }
    });
}

#[test]
fn scatters() {
    with_each_algorithm(Operation::Scatter, |comm| {
        for root in 0..comm.size() {
            for case in cases(&LENGTHS, &[LAYOUTS[root % 2]]) {
                check_scatter(comm, root, case, |ends| comm.run(&Scatter(ends)).unwrap());
            }
        }
    });
}

pub fn check_allgather(comm: &Comm, (lengths, layout, in_place): Case, run: impl FnOnce(Allgather)) {
    let blocks = blocks_for(comm, lengths, 0);
    let own = Layout::Sparse.array(&lengths.block(comm.runtime.me as usize, 0));
    let (array, all) = lengths.lay_out(layout, &blanked(&blocks, in_place.then_some(comm.rank())));
    run(Allgather { own: (!in_place).then(|| own.buffer()), all });
    array.assert_is(&blocks.concat());
}

#[test]
fn allgathers() {
    with_each_algorithm(Operation::Allgather, |comm| {
        for case in cases(&LENGTHS, &LAYOUTS) {
            check_allgather(comm, case, |plan| comm.run(&plan).unwrap());
        }
    });
}

pub fn check_alltoall(comm: &Comm, (lengths, layout, in_place): Case, run: impl FnOnce(Alltoall)) {
    let me = comm.runtime.me as usize;
    let outgoing: Vec<_> = comm.peers().peers().map(|to| lengths.block(me, to as usize)).collect();
    let (data, send) = lengths.lay_out(Layout::Dense, &outgoing);
    let (array, receive) =
        lengths.lay_out(layout, &if in_place { outgoing.clone() } else { blanked(&outgoing, None) });
    run(Alltoall { send: (!in_place).then_some(send), receive });
    data.assert_is(&outgoing.concat());
    array.assert_is(&blocks_for(comm, lengths, me).concat());
}

#[test]
fn alltoalls() {
    with_each_algorithm(Operation::Alltoall, |comm| {
        for case in cases(&LENGTHS, &LAYOUTS) {
            check_alltoall(comm, case, |plan| comm.run(&plan).unwrap());
        }
    });
}

#[test]
fn neighbours_in_a_ring_get_the_blocks_that_face_them() {
    on_1_to_9_ranks(|comm| {
        let (rank, size, lengths) = (comm.rank(), comm.size(), Lengths::Even(3));
        let [below, above] = [(rank + size - 1) % size, (rank + 1) % size];
        // The second dimension is one rank wide, and not periodic.
        let peers = vec![Some(below), Some(above), None, None];
        let outgoing: Vec<_> = (0..4).map(|side| lengths.block(rank, side)).collect();
        let (_data, send) = lengths.lay_out(Layout::Dense, &outgoing);
        let (array, receive) = lengths.lay_out(Layout::Sparse, &blanked(&outgoing, None));
        let neighbors =
            crate::topology::Neighbors { sources: peers.clone(), destinations: peers, is_cartesian: true };
        comm.run(&NeighborExchange { neighbors: neighbors.into(), send, receive }).unwrap();
        array.assert_is(&[lengths.block(below, 1), lengths.block(above, 0), vec![BLANK; 6]].concat());
    });
}

#[test]
fn the_library_s_own_words() {
    on_1_to_9_ranks(|comm| {
        let (rank, last) = (comm.rank(), comm.size() - 1);
        drive(comm, async |team| {
            assert_eq!(team.greatest(u64::MAX - rank.abs_diff(last / 2) as u64).await, u64::MAX);
            let entries: Vec<_> = (0..=last as u64).map(|rank| [rank, !rank]).collect();
            assert_eq!(team.allgather_words(entries[rank]).await, entries);
            assert_eq!(team.bcast_words(words(rank, rank), last).await, words(last, last));
            let lists = (0..=last).map(|to| Lengths::Uneven.block(rank, to)).collect();
            assert_eq!(team.alltoall_words(lists).await, blocks_for(comm, Lengths::Uneven, rank));
        });
    });
}
