//! Which rank goes to which host. `-launcher fork` keeps them all on this machine.

use std::fs;
use std::process::Command;

use crate::support::{Run, scratch, shell, tool};

/// The parent is the agent, which tells the hosts apart.
const REPORT: &str = r#"sh -c 'echo $PPID $PMI_RANK $MPI_LOCALRANKID $MPI_LOCALNRANKS'"#;

/// The ranks of each host, as in "0,1 2".
fn groups(command: &mut Command) -> String {
    let numbers = |line: &str| line.split(' ').map(|word| word.parse().unwrap()).collect::<Vec<usize>>();
    let mut rows: Vec<_> = command.succeeds().stdout.lines().map(numbers).collect();
    rows.sort();
    let mut hosts: Vec<_> = rows.chunk_by(|a, b| a[0] == b[0]).collect();
    hosts.sort_by_key(|rows| rows[0][1]);
    for rows in &hosts {
        assert!(rows.iter().enumerate().all(|(place, row)| row[2..] == [place, rows.len()]), "{rows:?}");
    }
    let ranks =
        |rows: &&[Vec<usize>]| rows.iter().map(|row| row[1].to_string()).collect::<Vec<_>>().join(",");
    hosts.iter().map(ranks).collect::<Vec<_>>().join(" ")
}

fn mpiexec(options: &str) -> Command {
    shell(&format!("mpiexec -launcher fork {} {REPORT}", options.replace(" : ", &format!(" {REPORT} : "))))
}

#[test]
fn options_place_the_ranks() {
    for (options, wanted) in [
        ("-hosts a:2,b", "0,1 2"),
        ("-hosts a:2,localhost -n 7", "0,1,3,4,6 2,5"),
        ("-H a,a,b,b --map-by node", "0,2 1,3"),
        ("-hosts 'n[1-3]' -ppn 2 -n 5", "0,1 2,3 4"),
        ("-ppn 3", "0,1,2"),
        ("-hosts a:2,b:2 -n 1 : -n 2", "0,1 2"),
        ("-hosts a -n 1 : -host b -n 2 : -n 1", "0,3 1,2"),
        ("-n 1 -hosts a,b : -n 2 -hosts localhost : -hosts b:2", "0 1,2 3,4"),
    ] {
        assert_eq!(groups(&mut mpiexec(options)), wanted, "{options}");
    }
}

#[test]
fn a_file_is_read_as_people_write_it() {
    let directory = scratch();
    let text = "\u{feff}# cluster\r\na:2\r\n\r\n  b slots=1 max_slots=4 # small\r\nn[09-10]\r\na";
    fs::write(directory.path().join("hosts"), text).unwrap();
    for (options, variable) in [("-f hosts", "NONE"), ("", "HYDRA_HOST_FILE"), ("", "PBS_NODEFILE")] {
        assert_eq!(groups(mpiexec(options).env(variable, "hosts").current_dir(&directory)), "0,1,5 2 3 4");
    }
}

#[test]
fn slurms_allocation_is_the_default() {
    let allocation = [("SLURM_JOB_NODELIST", "a[1-2],b"), ("SLURM_TASKS_PER_NODE", "2(x2),1")];
    assert_eq!(groups(mpiexec("").envs(allocation)), "0,1 2,3 4");
    assert_eq!(groups(mpiexec("-hosts x:2").envs(allocation)), "0,1");
    mpiexec("").envs(allocation).env("SLURM_TASKS_PER_NODE", "2").fails(2, "a count for each host");
}

#[test]
fn bad_hosts_are_refused_with_the_cause() {
    let directory = scratch();
    let run = |text: &[u8]| {
        fs::write(directory.path().join("hosts"), text).unwrap();
        let mut command = mpiexec("-f hosts");
        command.current_dir(&directory);
        command
    };
    run(b"a\n\n# b\nc slots=many\n").fails(2, r#"hosts, line 4: "many" is not a number of slots"#);
    run(b"a\n-oProxyCommand=x\n").fails(2, "line 2: \"-oProxyCommand=x\" is not a host name");
    run(b"n[1-99999999999]").fails(2, "line 1: \"n[1-99999999999]\" makes more than");
    run(b"\xff\xfea\0\n\0").fails(2, "UTF-16");
    run(b"# nothing\n").fails(2, "hosts names no host");
    mpiexec("-f /no/such/file").fails(2, "cannot read /no/such/file");
    mpiexec("-f /dev/zero").fails(2, "too large");
    mpiexec("-hosts a,b -n 2000000000").fails(2, "more than the limit");
}

#[test]
fn this_machine_needs_no_launcher() {
    let script = format!("mpiexec -launcher-exec false -hosts localhost,$(hostname),127.0.0.1 {REPORT}");
    assert_eq!(groups(&mut shell(&script)), "0,1,2");
}

/// Each rank puts a value before each of two barriers, and then gets one from the far side of the tree.
const EXCHANGE: &str = r#"
ask() { echo "cmd=$*" >&$PMI_FD; read -r reply <&$PMI_FD; }
ask init pmi_version=1 pmi_subversion=1
other=$(( (PMI_RANK + PMI_SIZE / 2) % PMI_SIZE ))
for round in 1 2; do
    ask put key=$round.$PMI_RANK value=$round-$PMI_RANK
    ask barrier_in
    ask get key=$round.$other
    [ "${reply##*=}" = $round-$other ] || exit 9
done
ask get key=PMI_process_mapping; mapping=${reply##*=}
ask get_universe_size; echo $mapping ${reply##*=}
ask finalize
"#;

#[test]
fn the_store_spans_a_tree_of_many_hosts() {
    for fanout in ["3", "32"] {
        let mut command = tool("mpiexec");
        command.args(["-launcher", "fork", "-hosts", "h[1-50]:2", "-n", "99", "bash", "-c", EXCHANGE]);
        let outcome = command.env("RANKWIRE_FANOUT", fanout).succeeds();
        assert_eq!(outcome.sorted_lines(), ["(vector,(0,49,2),(49,1,1)) 100"; 99]);
    }
}

#[test]
fn a_rank_that_skips_init_is_missed_on_another_host() {
    let mut command = tool("mpiexec");
    command.args(["-launcher", "fork", "-hosts", "a,b", "bash", "-c", EXCHANGE, ":", "true"]);
    command.fails(1, "rank 1 on b exited without calling MPI_Init");
}

#[test]
fn a_choice_of_gpus_travels_unless_slurm_has_made_one_on_that_host() {
    let script = r#"
        printf '#!/bin/sh\n[ $1 = b ] || export SLURM_STEP_GPUS=2\nCUDA_VISIBLE_DEVICES=2 exec sh -c "$2"' >login
        CUDA_VISIBLE_DEVICES=0 mpiexec -l -launcher-exec 'sh login' -hosts a,b printenv CUDA_VISIBLE_DEVICES"#;
    assert_eq!(shell(script).current_dir(scratch().path()).succeeds().sorted_lines(), ["[0] 2", "[1] 0"]);
}
