//! Reductions. All are compared bit for bit with one tree, and so with each other.

use super::*;

pub type Case = (Arithmetic, usize, bool);

#[test]
fn the_test_data_shows_a_wrong_association() {
    for (arithmetic, ranks) in
        ARITHMETIC[..3].iter().flat_map(|&each| (4..=9).map(move |ranks| (each, ranks)))
    {
        let add =
            |sum: Vec<u64>, next: Vec<u64>| (0..37).map(|at| arithmetic.combine(sum[at], next[at])).collect();
        let from_the_left = (0..ranks).map(|rank| words(rank, 37)).reduce(add).unwrap();
        assert_ne!(from_the_left, arithmetic.expected(0..ranks, 37));
    }
}

/// Runs a reduction of `count` items, and returns an output of `room` items, or the input if in place.
fn reduce_with(
    comm: &Comm,
    (arithmetic, count, in_place): Case,
    room: usize,
    run: impl FnOnce(Reduction, Items),
) -> Array {
    let data = words(comm.rank(), count);
    let (input, output) = (arithmetic.layout().array(&data), arithmetic.layout().blank(room));
    run(arithmetic.of(&input), if in_place { input.items.slice(0..room) } else { output.items.clone() });
    if in_place {
        return input;
    }
    input.assert_is(&data);
    output
}

pub fn check_reduce(comm: &Comm, root: usize, (arithmetic, count, in_place): Case, run: impl FnOnce(Reduce)) {
    let is_root = comm.rank() == root;
    let output = reduce_with(comm, (arithmetic, count, in_place && is_root), count, |reduction, output| {
        run(Reduce { reduction, output: is_root.then_some(output), root: Root::Rank(root) })
    });
    if is_root {
        output.assert_is(&arithmetic.expected(0..comm.size(), count));
    }
}

#[test]
fn reduces() {
    with_each_algorithm(Operation::Reduce, |comm| {
        for root in 0..comm.size() {
            for case in cases(&ARITHMETIC, &COUNTS) {
                check_reduce(comm, root, case, |plan| comm.run(&plan).unwrap());
            }
        }
    });
}

pub fn check_allreduce(comm: &Comm, case @ (arithmetic, count, _): Case, run: impl FnOnce(Allreduce)) {
    let output = reduce_with(comm, case, count, |reduction, output| run(Allreduce { reduction, output }));
    output.assert_is(&arithmetic.expected(0..comm.size(), count));
}

#[test]
fn allreduces() {
    with_each_algorithm(Operation::Allreduce, |comm| {
        for case in cases(&ARITHMETIC, &COUNTS) {
            check_allreduce(comm, case, |plan| comm.run(&plan).unwrap());
        }
    });
}

pub fn check_scan(
    comm: &Comm,
    case @ (arithmetic, count, in_place): Case,
    is_inclusive: bool,
    run: impl FnOnce(Scan),
) {
    let output = reduce_with(comm, case, count, |reduction, output| {
        // The C interface ignores that rank's output.
        let is_ignored = comm.rank() == 0 && !is_inclusive && !in_place;
        run(Scan { reduction, output: output.slice(0..if is_ignored { 0 } else { count }), is_inclusive })
    });
    output.assert_is(&match comm.rank() + usize::from(is_inclusive) {
        0 if in_place => words(0, count),
        0 => vec![BLANK; count],
        ranks => arithmetic.expected(0..ranks, count),
    });
}

#[test]
fn scans() {
    with_each_algorithm(Operation::Scan, |comm| {
        for (case, is_inclusive) in
            cases(&ARITHMETIC, &COUNTS).into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            check_scan(comm, case, is_inclusive, |plan| comm.run(&plan).unwrap());
        }
    });
}

/// `division` gives each rank's count.
pub fn check_reduce_scatter(
    comm: &Comm,
    (arithmetic, division, in_place): (Arithmetic, impl Fn(usize) -> usize, bool),
    run: impl FnOnce(ReduceScatter),
) {
    let starts = starts((0..comm.size()).map(division));
    let (count, ours) = (starts[comm.size()], starts[comm.rank()]..starts[comm.rank() + 1]);
    let output = reduce_with(comm, (arithmetic, count, in_place), ours.len(), |reduction, output| {
        run(ReduceScatter { reduction, output, starts, is_even: false })
    });
    let rest = words(comm.rank(), if in_place { count } else { ours.len() }).split_off(ours.len());
    output.assert_is(&[&arithmetic.expected(0..comm.size(), count)[ours], &rest].concat());
}

#[test]
fn reduce_scatters() {
    with_each_algorithm(Operation::ReduceScatter, |comm| {
        let divisions: [fn(usize) -> usize; 5] =
            [|_| 0, |_| 1, |_| 5, |rank| rank * 3 % 5, |rank| if rank == 2 { 3 } else { 0 }];
        for case in cases(&ARITHMETIC, &divisions) {
            check_reduce_scatter(comm, case, |plan| comm.run(&plan).unwrap());
        }
    });
}
