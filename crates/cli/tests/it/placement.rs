//! Where ranks are put on made-up machines, as `-do-not-launch` draws it.

use std::fs;
use std::process::Command;

use crate::support::{Run, scratch, shell};

/// Two sockets of two NUMA nodes of two L3 caches of two cores.
fn rehearse(options: &str) -> Command {
    let mut command = shell(&format!("mpiexec -do-not-launch {options} app"));
    command.env("RANKWIRE_TOPOLOGY", "socket:2 numa:2 l3:2 core:2");
    command
}

/// Each rank's host and CPUs, in the order of the ranks.
fn places(command: &mut Command) -> String {
    let place = |line: &str| {
        let words: Vec<_> = line.split(' ').collect();
        format!("{}{}", words[3], words[5])
    };
    Vec::from_iter(command.succeeds().sorted_lines().into_iter().map(place)).join(" ")
}

#[test]
fn the_map_is_drawn() {
    assert_eq!(
        rehearse("-H a -n 2 --map-by socket:PE=2").succeeds().stdout,
        "rank 0 on a: CPUs 0-1 [B/B/./././././.][./././././././.]\n\
         rank 1 on a: CPUs 8-9 [./././././././.][B/B/./././././.]\n"
    );
}

#[test]
fn ranks_are_dealt_to_hosts_and_to_their_parts() {
    for (options, wanted) in [
        ("-H a,b --map-by ppr:1:socket", "a:0-7 a:8-15 b:0-7 b:8-15"),
        ("-H a,b --map-by ppr:1:socket:PE=2 --rank-by node", "a:0-1 b:0-1 a:8-9 b:8-9"),
        ("-H a:9,b:9 -n 3 --map-by node:PE=4 --rank-by core", "a:0-3 a:4-7 b:0-3"),
        ("-H localhost:4,a:0,b:2 -nolocal -bind-to core", "b:0 b:1"),
        ("-H a,b -genv I_MPI_PERHOST 2 -genv I_MPI_PIN_DOMAIN numa", "a:0-3 a:8-11 b:0-3 b:8-11"),
        ("-H a -genv I_MPI_PIN_DOMAIN numa -bind-to core", "a:0"),
    ] {
        assert_eq!(places(&mut rehearse(options)), wanted, "{options}");
    }
}

#[test]
fn intels_count_for_each_host_may_be_its_cores() {
    assert_eq!(rehearse("-H a,b -genv I_MPI_PERHOST allcores").succeeds().stdout.lines().count(), 32);
    rehearse("-genv I_MPI_PERHOST some").fails(2, "I_MPI_PERHOST needs a number");
}

#[test]
fn the_parts_are_those_that_hwloc_finds() {
    for (ours, theirs, count) in [("socket", "package", 2), ("numa", "numa", 4), ("l3cache", "l3", 8)] {
        let script = format!(
            "for part in $(seq 0 {}); do hwloc-calc -i 'package:2 numa:2 l3:2 core:2 pu:1' {theirs}:$part -I pu; done 2>/dev/null",
            count - 1
        );
        let range = |list: &str| {
            format!("a:{}-{}", list.split(',').next().unwrap(), list.rsplit(',').next().unwrap())
        };
        let wanted = Vec::from_iter(shell(&script).succeeds().stdout.lines().map(range)).join(" ");
        assert_eq!(places(&mut rehearse(&format!("-H a -map-by ppr:1:{ours}"))), wanted);
    }
}

#[test]
fn a_rank_file_gives_hosts_and_cores() {
    let directory = scratch();
    let run = |text: &str, options: &str| {
        fs::write(directory.path().join("ranks"), text).unwrap();
        let mut command = rehearse(&format!("{options} --rankfile ranks"));
        command.current_dir(&directory);
        command
    };
    let text = "\u{feff}# by hand\r\nRank 1 = b Slot = 1:0-1\r\n\r\nrank 0=a slot=3,5 # two\r\nrank 2=+n1 slot=0:*;1:7\r\n";
    assert_eq!(places(&mut run(text, "-H x,a")), "a:3,5 b:8-9 a:0-7,15");
    assert_eq!(places(&mut run(text, "-H x,a -n 1")), "a:3,5");
    for (text, options, problem) in [
        (text, "-H x,a -n 4", "ranks has no line for rank 3"),
        (text, "", "ranks, line 5: +n1 is not among the job's 1 hosts"),
        ("", "", "ranks has no line for rank 0"),
        ("rank 0=a slot=0\nrank 0=a slot=1", "", "line 2: rank 0 is given twice"),
        ("rank 0=a", "", "line 1: a line is `rank N=HOST"),
        ("rank 0=-a slot=0", "", "is not a host name"),
        ("rank 0=a slot=2:0", "", "there is no socket 2"),
    ] {
        run(text, options).fails(2, problem);
    }
}
