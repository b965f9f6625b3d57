//! Every collective with one rank's size wrong, in every form and on every path.

use super::*;
use crate::Class;
use crate::topology::Neighbors;

/// In doubles. Between them lie the thresholds of all algorithms and protocols.
const COUNTS: [usize; 7] = [0, 1, 40, 300, 2100, 2101, 10_000];
const FORMS: [Form; 3] = [Form::Blocking, Form::Nonblocking, Form::Persistent];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Bcast,
    Gather(bool),
    Scatter(bool),
    Reduce(Named),
    Allreduce(Named),
    Allgather(bool),
    Alltoall(bool),
    ReduceScatter(bool),
    AlltoallInPlace,
    Scan(bool),
    Neighbor(bool),
}

/// Integers are reduced in any order, and so by other algorithms. The last five are only for intra-communicators.
const KINDS: [Kind; 20] = [
    Kind::Bcast,
    Kind::Gather(true),
    Kind::Gather(false),
    Kind::Scatter(true),
    Kind::Scatter(false),
    Kind::Reduce(Named::Double),
    Kind::Reduce(Named::Int64T),
    Kind::Allreduce(Named::Double),
    Kind::Allreduce(Named::Int64T),
    Kind::Allgather(true),
    Kind::Allgather(false),
    Kind::Alltoall(true),
    Kind::Alltoall(false),
    Kind::ReduceScatter(true),
    Kind::ReduceScatter(false),
    Kind::AlltoallInPlace,
    Kind::Scan(true),
    Kind::Scan(false),
    Kind::Neighbor(true),
    Kind::Neighbor(false),
];

fn sum(input: Items) -> Reduction {
    Reduction { op: Op::predefined(Operator::Sum, input.datatype()).unwrap(), input }
}

/// Memory for the longest call.
struct Arrays([Scratch<u64>; 2]);

impl Arrays {
    fn new(ranks: usize) -> Arrays {
        Arrays([(); 2].map(|()| vec![0; 2 * ranks * COUNTS[COUNTS.len() - 1]].into()))
    }

    fn items(&self, named: Named, count: usize) -> [Items; 2] {
        // SAFETY: the items lie in the arrays, which outlive every call.
        self.0.each_ref().map(|array| unsafe { Items::new(array.start(), count, named.into()) })
    }

    fn blocks(&self, blocks: usize, each: usize, is_even: bool) -> [Blocks; 2] {
        self.items(Named::Double, blocks * each).map(|items| match is_even {
            true => Blocks::Even(items, each),
            false => Blocks::Uneven((0..blocks).map(|at| items.part(at * each..(at + 1) * each)).collect()),
        })
    }

    fn call(&self, comm: &Arc<Comm>, (kind, form, root): (Kind, Form, Root), count: usize) -> Result {
        let (rank, size, peers) = (comm.rank(), comm.size(), comm.peers().len());
        let is_root = root == Root::Here || !comm.is_inter() && root == Root::Rank(rank);
        let [input, output] = self.items(Named::Double, count);
        let ends = |is_even| Rooted {
            root,
            own: matches!(root, Root::Rank(_)).then(|| input.buffer()),
            all: is_root.then(|| self.blocks(peers, count, is_even)[1].clone()),
            is_even,
        };
        match kind {
            Kind::Bcast => run_as(comm, form, Bcast { buffer: input.buffer(), root }),
            Kind::Gather(is_even) => run_as(comm, form, Gather(ends(is_even))),
            Kind::Scatter(is_even) => run_as(comm, form, Scatter(ends(is_even))),
            Kind::Reduce(named) => {
                let [input, output] = self.items(named, count);
                run_as(comm, form, Reduce { reduction: sum(input), output: is_root.then_some(output), root })
            }
            Kind::Allreduce(named) => {
                let [input, output] = self.items(named, count);
                run_as(comm, form, Allreduce { reduction: sum(input), output })
            }
            Kind::Allgather(is_even) => {
                let [_, all] = self.blocks(peers, count, is_even);
                run_as(comm, form, Allgather { own: Some(input.buffer()), all })
            }
            Kind::Alltoall(is_even) => {
                let [send, receive] = self.blocks(peers, count, is_even);
                run_as(comm, form, Alltoall { send: Some(send), receive })
            }
            Kind::ReduceScatter(is_even) => {
                // Both sides of an inter-communicator must have the same total.
                let each = if comm.is_inter() { count.div_ceil(size + peers) * peers } else { count };
                let [all, output] = [size * each, each].map(|count| self.items(Named::Double, count));
                let (reduction, output) = (sum(all[0].clone()), output[1].clone());
                let starts = (0..=size).map(|rank| rank * each).collect();
                run_as(comm, form, ReduceScatter { reduction, output, starts, is_even })
            }
            Kind::AlltoallInPlace => {
                let [_, receive] = self.blocks(size, count, true);
                run_as(comm, form, Alltoall { send: None, receive })
            }
            Kind::Scan(is_inclusive) => {
                run_as(comm, form, Scan { reduction: sum(input), output, is_inclusive })
            }
            Kind::Neighbor(is_even) => {
                let [sources, destinations] = [size - 1, 1].map(|step| vec![Some((rank + step) % size)]);
                let (neighbors, [send, receive]) = (
                    Arc::new(Neighbors { sources, destinations, is_cartesian: false }),
                    self.blocks(1, count, is_even),
                );
                run_as(comm, form, NeighborExchange { neighbors, send, receive })
            }
        }
    }
}

/// On how many ranks it holds: of the other side, on an inter-communicator.
fn tally(comm: &Comm, holds: bool) -> u64 {
    let words = Scratch::from(vec![u64::from(holds), 0]);
    // SAFETY: each is one of the words, which outlive the call.
    let [input, output] =
        [0, 8].map(|at| unsafe { Items::new(words.start().add(at), 1, Named::Uint64T.into()) });
    comm.run(&Allreduce { reduction: sum(input), output }).unwrap();
    words.into_vec()[1]
}

/// A duplicate that has no flags for that form, is about to set some up, or has them.
fn aged(comm: &Comm, form: Form, age: usize) -> Arc<Comm> {
    let (comm, warm_up) = (dup(comm).unwrap(), comm.coll_tuning.warm_up);
    let form = if matches!(form, Form::Persistent) { Form::Blocking } else { form };
    (0..[0, warm_up, warm_up + 1][age]).for_each(|_| run_as(&comm, form, Barrier).unwrap());
    comm
}

/// Every kind meets every pair of counts. The wrong rank, the root, the form and the age are drawn, and
/// `MISMATCH_ROUNDS` draws them that many times. With a `border`, the ranks below it are one side.
fn sweep(world: &Arc<Comm>, kinds: &[Kind], counts: &[usize], border: Option<usize>) {
    let (me, size, arrays) = (world.rank(), world.size(), Arrays::new(world.size()));
    let whole = border.map_or(world.clone(), |border| {
        let side = split(world, Some((me < border).into()), 0).unwrap().unwrap();
        create_inter(
            &side,
            0,
            Some((&**world, if me < border { border } else { 0 }, 0)).filter(|_| side.rank() == 0),
        )
        .unwrap()
    });
    let mut seed = size as u64;
    let mut draw = |choices: usize| {
        seed = mix(seed, 1);
        (seed >> 32) as usize % choices
    };
    let rounds = std::env::var("MISMATCH_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let pairs: Vec<_> =
        counts.iter().flat_map(|&usual| counts.iter().map(move |&odd| (usual, odd))).collect();
    for &kind in kinds.repeat(rounds).iter() {
        // An empty broadcast or reduction returns at once, and checks nothing.
        let checks_empty = border.is_some()
            || !matches!(
                kind,
                Kind::Bcast | Kind::Reduce(_) | Kind::Allreduce(_) | Kind::ReduceScatter(_) | Kind::Scan(_)
            );
        for &(usual, odd) in
            pairs.iter().filter(|&&(usual, odd)| usual != odd && (checks_empty || usual.min(odd) > 0))
        {
            let (root, form, age) = (draw(size), draw(4) % 3, draw(3));
            let is_with_root = |rank: usize| border.is_some_and(|border| (rank < border) == (root < border));
            // The root is the wrong one more often, and those beside it have no part.
            let wrong =
                Some(draw(size + 1)).filter(|&rank| rank < size && !is_with_root(rank)).unwrap_or(root);
            let named_root = match border {
                Some(_) if me == root => Root::Here,
                Some(_) if is_with_root(me) => Root::Beside,
                Some(border) if root >= border => Root::Rank(root - border),
                _ => Root::Rank(root),
            };
            let (comm, call) = (aged(&whole, FORMS[form], age), (kind, FORMS[form], named_root));
            let trial =
                format!("{kind:?}, {usual} but {odd} on {wrong}, root {root}, form {form}, age {age}");
            let result = arrays.call(&comm, call, if me == wrong { odd } else { usual });
            assert_eq!(tally(&comm, true), comm.peers().len() as u64, "{trial}");
            arrays.call(&comm, call, usual.min(odd)).expect(&trial);
            assert!(tally(world, result.is_err()) > 0, "{trial}");
        }
    }
}

#[test]
fn unlike_sizes_fail_and_spoil_nothing_with_a_core_each() {
    job(2, 2, Settings::default(), |world| sweep(world, &KINDS, &COUNTS, None));
    job(3, 3, Settings::default(), |world| sweep(world, &KINDS, &[0, 40, 2100], None));
    // Only these have rings. More ranks than real cores spin slowly.
    let kinds = [Kind::Bcast, Kind::Allgather(true), Kind::Allgather(false), Kind::Reduce(Named::Double)];
    job(8, 8, Settings::default(), move |world| sweep(world, &kinds, &[0, 1, 10_000], None));
}

#[test]
fn unlike_sizes_fail_and_spoil_nothing_when_oversubscribed() {
    job(6, 1, Settings::default(), |world| sweep(world, &KINDS, &COUNTS, None));
    job(5, 1, Settings { credits: 0, ..Settings::default() }, |world| {
        sweep(world, &KINDS, &[0, 1, 2100], None)
    });
}

#[test]
fn unlike_sizes_fail_and_spoil_nothing_among_many_ranks() {
    let kinds = [
        Kind::Gather(true),
        Kind::Scatter(true),
        Kind::Allgather(true),
        Kind::Alltoall(true),
        Kind::AlltoallInPlace,
    ];
    job(35, 1, Settings::default(), move |world| sweep(world, &kinds, &[0, 1, 300], None));
}

#[test]
fn unlike_sizes_fail_and_spoil_nothing_across_cliques() {
    for (ranks, cliques) in [(6, "(0..3)(4,5)"), (7, "(0,3,6)(1,4)(2,5)"), (9, "(0..2)(3..5)(6..8)")] {
        let settings =
            Settings { cliques: Some(cliques.into()), ..tuned("coll.bcast_pipelined=16k,coll.segment=16k") };
        job(ranks, 1, settings, |world| sweep(world, &KINDS, &[0, 1, 2100, 10_000], None));
    }
}

#[test]
fn unlike_sizes_fail_and_spoil_nothing_where_few_ranks_count_as_many() {
    let kinds = [
        Kind::Gather(true),
        Kind::Scatter(true),
        Kind::Allreduce(Named::Double),
        Kind::Allreduce(Named::Int64T),
        Kind::Allgather(true),
    ];
    for cliques in ["*", "(0..2)(3..5)", "(0,1)(2,3)(4,5)", "(0,2,4)(1,3)"] {
        let settings =
            Settings { cliques: Some(cliques.into()), ..tuned("coll.forward_ranks=3,wait.spins=0") };
        job(6, 6, settings, move |world| sweep(world, &kinds, &[0, 1, 2100], None));
    }
}

#[test]
fn unlike_sizes_fail_and_spoil_nothing_with_each_algorithm_forced() {
    for (operation, kind) in [
        (Operation::Bcast, Kind::Bcast),
        (Operation::Gather, Kind::Gather(true)),
        (Operation::Scatter, Kind::Scatter(true)),
        (Operation::Allgather, Kind::Allgather(false)),
        (Operation::Alltoall, Kind::Alltoall(true)),
        (Operation::Reduce, Kind::Reduce(Named::Int64T)),
        (Operation::Allreduce, Kind::Allreduce(Named::Double)),
        (Operation::ReduceScatter, Kind::ReduceScatter(true)),
        (Operation::Scan, Kind::Scan(true)),
    ] {
        for &(algorithm, _) in operation.algorithms() {
            let cliques = (algorithm != Algorithm::Node).then(|| "(0..3)(4..7)".into());
            let settings = Settings { cliques, ..forcing(operation, algorithm) };
            job(8, 1, settings, move |world| sweep(world, &[kind], &[0, 1, 2100], None));
        }
    }
}

#[test]
fn unlike_sizes_fail_and_spoil_nothing_between_groups() {
    job(8, 1, Settings::default(), |world| sweep(world, &KINDS[..15], &[0, 1, 2100, 10_000], Some(3)));
}

#[test]
fn counts_that_differ_but_have_one_sum_fail() {
    job(8, 8, Settings::default(), |world| {
        let arrays = Arrays::new(8);
        let mut counts = [2; 8];
        if world.rank() == 0 {
            (counts[2], counts[3]) = (1, 3);
        }
        let (starts, [all, other]) = (starts(counts.into_iter()), arrays.items(Named::Double, 16));
        let blocks = Blocks::Uneven(starts.windows(2).map(|ends| all.part(ends[0]..ends[1])).collect());
        assert!(tally(world, world.run(&Allgather { own: None, all: blocks }).is_err()) > 0);
        let plan = ReduceScatter { reduction: sum(all), output: other.slice(0..2), starts, is_even: false };
        assert!(tally(world, world.run(&plan).is_err()) > 0);
    });
}

#[test]
fn calls_that_are_nearly_alike_do_not_match_and_spoil_nothing() {
    for (ranks, cores, cliques) in [(2, 2, "*"), (5, 1, "*"), (5, 1, "(0..2)(3,4)")] {
        job(ranks, cores, Settings { cliques: Some(cliques.into()), ..Settings::default() }, |world| {
            let arrays = Arrays::new(world.size());
            let twins: [fn(bool) -> Kind; 7] = [
                Kind::Gather,
                Kind::Scatter,
                Kind::Allgather,
                Kind::Alltoall,
                Kind::ReduceScatter,
                Kind::Scan,
                Kind::Neighbor,
            ];
            // A root that only sends goes on to the flags, which the others have left.
            let strangers = |is_first| if is_first { Kind::Bcast } else { Kind::Allreduce(Named::Double) };
            for twin in twins.into_iter().chain([strangers as _]) {
                for (age, form) in (0..3).flat_map(|age| FORMS.map(|form| (age, form))) {
                    let (comm, kind) = (aged(world, form, age), twin(world.rank() == 0));
                    let result = arrays.call(&comm, (kind, form, Root::Rank(0)), 1);
                    let is_told = result.is_err_and(|error| error.class == Class::NotSame);
                    assert!(tally(&comm, is_told) > 0, "{kind:?} at age {age}");
                }
            }
        });
    }
}

#[test]
fn an_empty_broadcast_or_reduction_waits_for_nobody() {
    job(2, 2, Settings::default(), |world| {
        let arrays = Arrays::new(2);
        let call_all = || {
            for kind in
                [Kind::Bcast, Kind::Reduce(Named::Double), Kind::Allreduce(Named::Double), Kind::Scan(true)]
            {
                FORMS
                    .into_iter()
                    .for_each(|form| arrays.call(world, (kind, form, Root::Rank(1)), 0).unwrap());
            }
        };
        if world.rank() == 0 {
            call_all();
            world.send(&Buffer::empty(), Some(1), 0, crate::p2p::Mode::Standard).unwrap();
        } else {
            world.receive(&Buffer::empty(), crate::p2p::Source::Rank(0), 0);
            call_all();
        }
        assert_eq!(tally(world, true), 2);
    });
}
