//! Jobs on several hosts, through real ssh.

use crate::ssh_hosts::{on_hosts, on_slurm_hosts};
use crate::support::{Run, compile};

#[test]
fn ranks_run_on_their_hosts_directly_or_down_a_tree() {
    let script = r#"
        mpiexec -hosts n1,n2:2,n3 sh -c "$WHERE" | sort
        RANKWIRE_FANOUT=1 mpiexec -l -hosts n3,n2 sh -c 'echo $(hostname) from ${SSH_CLIENT%% *} >&2' 2>&1 | sort
        leftovers"#;
    let wanted = "0 n1\n1 n2\n2 n2\n3 n3\n[0] n3 from 10.9.0.1\n[1] n2 from 10.9.0.3\n0\n";
    assert_eq!(on_hosts(script).succeeds().stdout, wanted);
}

#[test]
fn arguments_and_variables_cross_intact_and_in_no_command_line() {
    let script = r#"
        odd=$(printf 'it'\''s "a" $x `y` \\ *;\n\377 end')
        mkdir 'a dir' && cd 'a dir' && cp -R "$TREE" "my tree's"
        export ODD="$odd" HOSTNAME=n1 TOKEN=hush$$
        show='printf "<%s>" "$@" "$ODD" "$SET" "$PWD" "$RANKWIRE_IFACE"; echo "$TOKEN" | grep -lsf - /proc/*/cmdline | wc -l'
        for host in n1 n2; do
            "my tree's/bin/mpiexec" -host $host -iface eth0 -env SET "$odd" sh -c "$show" sh "$odd" '' >$host
        done
        cmp n1 n2
        tail -c 37 n2
        mpiexec -hosts n1,n2 sh -c 'echo $PMI_RANK ${HOSTNAME:-unset}' | sort"#;
    // Standard output is read as UTF-8, so the stray byte was compared within the script.
    assert_eq!(
        on_hosts(script).succeeds().stdout.split_once(" end>").unwrap().1,
        "</run/tester/a dir><eth0>0\n0 n1\n1 unset\n"
    );
}

#[test]
fn input_reaches_rank_zero_and_output_comes_back_byte_for_byte() {
    let script = r#"
        head -c 3000000 /dev/urandom >data
        mpiexec -hosts n2,n1,n3 cat <data | cmp - data
        yes | mpiexec -host n2 head -n 1"#;
    assert_eq!(on_hosts(script).succeeds().stdout, "y\n");
}

#[test]
fn lines_of_different_hosts_are_never_mixed() {
    let line = r#"yes $(printf %0300d 0 | tr 0 $PMI_RANK) | head -n 5000"#;
    let script = r#"RANKWIRE_FANOUT=1 mpiexec -hosts n1,n2:2,n3:2 sh -c "$1" | sort | uniq -c | cut -c 1-10"#;
    let wanted: String = (0..5).map(|rank| format!("   5000 {rank}{rank}\n")).collect();
    assert_eq!(on_hosts(script).arg(line).succeeds().stdout, wanted);
}

#[test]
fn a_login_that_prints_and_dawdles_does_no_harm() {
    let script = r#"
        echo 'printf "Welcome\nto n2"; echo Quota is low >&2; sleep 2.5' >.ssh/rc
        RANKWIRE_NETWORK_TIMEOUT=2 mpiexec -host n2 sh -c 'sleep 0.5; hostname'"#;
    assert_eq!(on_hosts(script).succeeds().stdout, "n2\n");
}

#[test]
fn signals_reach_every_host() {
    let script = r#"
        mpiexec -hosts n1,n2,n3 sh -c "$1" >out 2>err &
        await '[ $(grep -c ready out) = 3 ]' 2>/dev/null
        kill -USR1 $!
        await '[ $(grep -c usr1 out) = 3 ]'
        kill -TERM $!
        wait $! 2>/dev/null || echo $? $(grep -c term out) $(leftovers) $(cat err)"#;
    let rank = "trap 'echo usr1' USR1; trap 'echo term; exit' TERM; tail -f /dev/null & echo ready; while :; do wait; done";
    let outcome = on_hosts(script).arg(rank).succeeds();
    assert_eq!(outcome.stdout, "143 3 0 mpiexec: the job was ended by signal 15 (SIGTERM)\n");
}

#[test]
fn a_suspended_job_stops_everywhere_and_is_not_taken_for_lost() {
    let script = r#"
        export RANKWIRE_NETWORK_TIMEOUT=2
        bash -c 'set -m; mpiexec -hosts n1,n2,n3 sh -c "tail -f /dev/null; true" >out 2>&1 & echo $! >job; exec sleep 1000' 2>/dev/null &
        await_count 3 tail
        kill -TSTP -$(cat job)
        await_count 4 'tail|mpiexec' T
        sleep 3
        kill -CONT -$(cat job)
        await_count 4 'tail|mpiexec' S
        kill $(cat job)
        await_no_leftovers
        cat out"#;
    assert_eq!(on_hosts(script).succeeds().stdout, "mpiexec: the job was ended by signal 15 (SIGTERM)\n");
}

#[test]
fn a_stalled_reader_holds_the_ranks_back_and_loses_nothing() {
    let script = r#"
        export RANKWIRE_NETWORK_TIMEOUT=2
        mpiexec -hosts n2,n3 sh -c 'yes | head -c 20000000; touch finished' | { sleep 3; ls finished 2>/dev/null || wc -c; }"#;
    assert_eq!(on_hosts(script).succeeds().stdout, "40000000\n");
}

#[test]
fn an_mpi_program_spans_the_hosts() {
    let script = r#"
        mpiexec -hosts n1:2,n2,n3:2 "$1" exchange n1 n1 n2 n3 n3
        RANKWIRE_FANOUT=1 mpiexec -hosts n3,n2 -n 4 "$1" exchange n3 n2 n3 n2
        mpiexec -host n2:2 "$1" exchange n2 n2"#;
    assert_eq!(on_hosts(script).arg(compile("hosts.c")).succeeds().stdout, "ok\n".repeat(3));
}

#[test]
fn a_rank_spawns_onto_another_host() {
    let script = r#"
        mpiexec -hosts n1,n2 "$1" spawn n3
        mpiexec "$1" spawn n2
        await_no_leftovers"#;
    assert_eq!(on_hosts(script).arg(compile("hosts.c")).succeeds().stdout, "ok\nok\n");
}

#[test]
fn spawned_ranks_take_the_free_slots_and_names_hold_on_every_host() {
    let script = r#"
        export RANKWIRE_NAMES_DIR=$HOME/local/names RANKWIRE_FANOUT=1
        mpiexec -hosts n1,n2,n3 "$1" names
        mpiexec -hosts n1:2,n2:2,n3 -n 1 "$1" fill 5 n1 n2 n2 n3
        mpiexec -hosts n1,n2:2,n3:3 -map-by node -n 3 "$1" fill 6 n2 n3 n3
        await_no_leftovers"#;
    assert_eq!(on_hosts(script).arg(compile("hosts.c")).succeeds().stdout, "ok\nok\nok\n");
}

#[test]
fn within_slurm_the_hosts_are_found_and_reached_without_ssh() {
    let batch = r#"
        mpiexec sh -c 'echo $PMI_RANK $(hostname) $SLURMD_NODENAME' | sort
        head -c 300000 /dev/urandom >data
        mpiexec -host n3 mpiexec -hosts n2,n3 cat <data | cmp - data
        mpiexec "$0" exchange n1 n1 n2 n2 n3 n3
        mpiexec -hosts n1,n2 "$0" spawn n3
        mpiexec -n 3 "$0" fill 6 n2 n3 n3
        mpiexec -n 3 tail -f /dev/null : sh -c 'exit 4' 2>&1 || echo $?"#;
    let script = r#"
        RANKWIRE_SSH=false salloc --quiet --nodes 3 --ntasks-per-node 2 sh -ec "$1" "$2"
        await_no_leftovers"#;
    let wanted = "0 n1 n1\n1 n1 n1\n2 n2 n2\n3 n2 n2\n4 n3 n3\n5 n3 n3\nok\nok\nok\nmpiexec: rank 3 on n2 exited with status 4\n4\n";
    assert_eq!(on_slurm_hosts(script).arg(batch).arg(compile("hosts.c")).succeeds().stdout, wanted);
}
