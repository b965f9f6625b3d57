//! `rankwire pool`, on hosts with real ssh.

use crate::ssh_hosts::on_hosts;
use crate::support::{Run, compile};

#[test]
fn jobs_use_the_pool_from_any_of_its_hosts_and_skip_ssh() {
    let script = r#"
        rankwire pool start -hosts n1,n2:2,n3
        export RANKWIRE_SSH=false
        mpiexec sh -c "$WHERE" | sort
        mpiexec -host n2 mpiexec -hosts n3,n1 sh -c "$WHERE" | sort
        head -c 3000000 /dev/urandom >data
        mpiexec -host n2 mpiexec -host n3 cat <data | cmp - data
        mpiexec -host n3 rankwire pool status | wc -l
        rankwire pool stop
        await_no_leftovers
        rankwire pool stop
        rankwire pool status 2>&1 || mpiexec hostname"#;
    let wanted = "n1:1 up\nn2:2 up\nn3:1 up\n0 n1\n1 n2\n2 n2\n3 n3\n0 n3\n1 n1\n3\n\
                  no pool is running\nrankwire: no pool is running\nn1\n";
    assert_eq!(on_hosts(script).succeeds().stdout, wanted);
}

#[test]
fn mpi_programs_run_and_spawn_through_the_pool() {
    let script = r#"
        rankwire pool start --hosts n1,n2:2,n3 >/dev/null
        export RANKWIRE_SSH=false
        mpiexec "$1" exchange n1 n2 n2 n3
        mpiexec -hosts n1,n2 "$1" spawn n3
        mpiexec -host n3 "$1" spawn n1"#;
    assert_eq!(on_hosts(script).arg(compile("hosts.c")).succeeds().stdout, "ok\n".repeat(3));
}

#[test]
fn hosts_outside_the_pool_go_by_ssh_and_any_host_can_stop_it() {
    let script = r#"
        echo n2 slots=2 >list
        rankwire pool start -f list
        mpiexec hostname
        mpiexec -hosts n2,n3 hostname | sort
        mpiexec -host n2 $IDLE 2>err &
        await_count 1 tail
        ssh n2 "$TREE/bin/rankwire" pool stop
        wait $! || cut -d : -f 2 err
        await_no_leftovers"#;
    assert_eq!(on_hosts(script).succeeds().stdout, "n2:2 up\nn2\nn2\nn2\nn3\n lost host n2\n");
}

#[test]
fn a_pool_starts_whole_or_not_at_all() {
    let script = r#"
        try() { rankwire pool start "$@" 2>&1 || echo failed; }
        try
        try --hosts n2,n9 | cut -c 1-63
        await_no_leftovers
        try --hosts n2
        try --hosts n3
        ssh n3 "$TREE/bin/rankwire" pool start --hosts n2 2>&1 || mpiexec hostname"#;
    let wanted = [
        "rankwire: name the hosts with --hosts or --hostfile\nfailed",
        "rankwire: cannot start the pool on n9: ssh: Could not resolve h\nfailed",
        "n2:1 up",
        "rankwire: cannot start the pool: n1 has a pool already\nfailed",
        "rankwire: cannot start the pool on n2: n2 has a pool already",
        "n2\n",
    ];
    assert_eq!(on_hosts(script).succeeds().stdout, wanted.join("\n"));
}

#[test]
fn a_pool_outlives_a_killed_job_and_a_lost_host() {
    let script = r#"
        RANKWIRE_NETWORK_TIMEOUT=2 rankwire pool start --hosts n2,n3 >/dev/null
        mpiexec $IDLE &
        await_count 2 tail
        kill -9 $!
        await_count 0 'tail|rankwire-agent'
        mpiexec $IDLE 2>err &
        await_count 2 tail
        ip -n n3 link set eth0 down
        wait $! || cut -d : -f 2 err
        await_count 0 'tail|rankwire-agent'
        await_count 2 rankwire-pool
        await_count 1 ssh
        rankwire pool status || mpiexec hostname
        rankwire pool stop
        await_no_leftovers"#;
    let outcome = on_hosts(script).run();
    assert_eq!(outcome.stdout, " lost host n3\nn2:1 up\nn3:1 lost: no answer for 2 s\nn2\n", "{outcome}");
}
