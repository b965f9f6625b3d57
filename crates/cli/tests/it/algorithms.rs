//! The algorithms of collectives, on made-up machines and across cliques. Every result is compared bit for bit.

use rankwire_tuning::Operation;

use crate::support::{Run, compile, mpiexec, passes, tool};

const FILE: &str = "algorithms.c";
/// Its caches and sockets hold no power of two of cores.
const MACHINE: &str = "socket:2 l3:3 core:6";
/// The made-up cores are not there to spin on.
const NO_SPINNING: &str = "wait.spins=0,wait.watch_spins=0,node.eager_looks=0";

#[track_caller]
fn is_exact(ranks: usize, topology: &str, cliques: &str, tuning: &str) {
    let variables = [
        ("RANKWIRE_TOPOLOGY", topology),
        ("RANKWIRE_CLIQUES", cliques),
        ("RANKWIRE_TUNING", &format!("{NO_SPINNING},{tuning}")),
    ];
    let outcome = mpiexec(ranks, compile(FILE)).arg("exact_results").envs(variables).run();
    assert!(outcome.status == 0 && outcome.stdout == "ok\n", "{ranks} ranks with {variables:?}: {outcome}");
}

#[test]
fn more_than_thirty_two_ranks_get_the_same_bits_on_every_machine() {
    for (ranks, topology) in
        [(36, MACHINE), (37, MACHINE), (37, "core:2"), (64, "socket:2 numa:2 l3:4 core:4")]
    {
        is_exact(ranks, topology, "*", "");
    }
}

#[test]
fn they_get_the_same_bits_across_cliques() {
    let in_turn = |first| {
        format!("({})", Vec::from_iter((first..36).step_by(3).map(|it: u32| it.to_string())).join(","))
    };
    for cliques in ["(0..11)(12..23)(24..35)", "(0..32)(33,34)", &[0, 1, 2].map(in_turn).concat()] {
        is_exact(36, MACHINE, cliques, "");
    }
}

#[test]
fn every_algorithm_can_be_forced_and_gives_way_where_it_cannot_run() {
    // The first job forces the first algorithm of every operation, and so on.
    for number in 0..Operation::ALL.iter().map(|it| it.algorithms().len()).max().unwrap() {
        let forced = Operation::ALL.iter().filter_map(|operation| {
            let (algorithm, _) = operation.algorithms().get(number)?;
            Some(format!("coll.{}={}", operation.name(), algorithm.name()))
        });
        let tuning = Vec::from_iter(forced).join(",");
        for (ranks, cliques) in [(7, "*"), (8, "(0..3)(4..7)")] {
            is_exact(ranks, MACHINE, cliques, &tuning);
        }
    }
}

const FOUR_HOSTS: [(&str, &str); 1] = [("RANKWIRE_CLIQUES", "(0..5)(6..11)(12..17)(18..23)")];

#[test]
fn little_crosses_between_hosts() {
    passes(24, "across_hosts.c", "little_crosses", &FOUR_HOSTS);
}

#[test]
fn reordering_keeps_neighbours_on_a_host() {
    passes(
        24,
        "across_hosts.c",
        "reordering",
        &[FOUR_HOSTS[0], ("RANKWIRE_TUNING", "coll.reorder_distributed=on")],
    );
}

#[test]
fn info_prints_the_table() {
    let text = tool("rankwire").arg("info").env("RANKWIRE_TUNING", "coll.scan=doubling").succeeds().stdout;
    assert!(text.contains("\nscan\n    1. doubling\n    2. hierarchical\n"), "{text}");
}
