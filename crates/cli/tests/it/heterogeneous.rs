//! The conversions of a job of unlike processors, between like ones. `scripts/test-arm` runs the same cases between unlike.

use crate::support::{NETWORKS, Run, compile, mpiexec, passes};

const HETEROGENEOUS: (&str, &str) = ("RANKWIRE_HETEROGENEOUS", "1");

#[test]
fn long_doubles_keep_their_values_on_the_way() {
    for case in ["messages", "collectives", "sums", "windows", "files", "spawn"] {
        for network in &NETWORKS[..2] {
            passes(3, "heterogeneous.c", case, &[network, &[HETEROGENEOUS][..]].concat());
        }
    }
}

#[test]
fn a_number_may_be_cut_between_rounds_in_shared_memory() {
    let tuning = ("RANKWIRE_TUNING", "coll.allgather=node,coll.alltoall=node,node.buffer_share=64k");
    passes(3, "heterogeneous.c", "collectives", &[HETEROGENEOUS, tuning]);
}

#[test]
fn ranks_of_one_host_that_disagree_are_told_what_to_set() {
    let program = compile("heterogeneous.c");
    let mut command = mpiexec(1, &program);
    command.args(["sums", ":", "-env", HETEROGENEOUS.0, "1"]).arg(&program).arg("sums");
    let outcome = command.run();
    assert!(outcome.status != 0 && outcome.stderr.contains("set that to 1 for all"), "{outcome}");
}

#[test]
fn jobs_that_disagree_do_not_meet() {
    let outcome = mpiexec(1, compile("heterogeneous.c")).arg("spawn_unlike").run();
    assert!(outcome.status != 0 && outcome.stderr.contains("start both jobs with RANKWIRE_HET"), "{outcome}");
}
