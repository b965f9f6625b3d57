//! TCP between hosts: finding an address that works, and losing it.

use crate::ssh_hosts::on_hosts;
use crate::support::{Outcome, Run, compile};

/// Gives n1 and n2 a second network, `fast`, whose addresses are `$A` and `$B`.
const SECOND_NETWORK: &str = r#"
    ip link add fast netns n1 type veth peer name fast netns n2
    ip -n n1 address add $A dev fast $FLAGS && ip -n n1 link set fast up
    ip -n n2 address add $B dev fast $FLAGS && ip -n n2 link set fast up
    for host in n1 n2; do await "ip -n $host link show fast | grep -q 'state UP'"; done
"#;

/// The ranks do, once its subnet is the only one that they share.
const PREFER_SECOND_NETWORK: &str = r#"
    for i in 1 2; do
        printf '%s\n' "address add 10.9.0.$i/32 dev eth0" "address del 10.9.0.$i/24 dev eth0" \
            'route add 10.9.0.0/24 dev eth0' | ip -n n$i -batch -
    done
"#;

fn run(script: &str) -> Outcome {
    on_hosts(script).arg(compile("network.c")).run()
}

fn on_second_network(script: &str) -> Outcome {
    run(&format!("A=10.8.0.1/24 B=10.8.0.2/24 {SECOND_NETWORK} export RANKWIRE_NETWORK_TIMEOUT=2\n{script}"))
}

#[test]
fn cliques_follow_the_hosts_and_never_join_two() {
    let outcome = run(r#"
        mpiexec -hosts n1:2,n2:2,n3 "$1" carriers tcp aabbc
        mpiexec -hosts n1,n2 -n 5 "$1" carriers tcp ababa
        RANKWIRE_CLIQUES='(1..4)' mpiexec -hosts n1:3,n2:2 "$1" carriers tcp abbcc"#);
    assert_eq!(outcome.stdout, "ok\nok\nok\n", "{outcome}");
}

#[test]
fn a_bridge_with_the_same_address_everywhere_and_a_dead_network_are_passed_over() {
    // Both come before the address that works, and the dead one is in a subnet that the hosts share.
    let outcome = run(r#"
        for i in 1 2 3; do
            printf '%s\n' 'link add docker0 index 2000 up type bridge' 'address add 172.17.0.1/16 dev docker0' \
                "address del 10.9.0.$i/24 dev eth0" 'link add dead up type veth peer name end' 'link set end up' \
                "address add 10.7.0.$i/24 dev eth0" 'route del 10.7.0.0/24' 'route add 10.7.0.0/24 dev dead' \
                'address add 192.168.122.1/24 dev eth0' "address add 10.9.0.$i/24 dev eth0" | ip -n n$i -batch -
        done
        mpiexec -hosts n1,n2,n3 "$1" carriers tcp abc"#);
    assert_eq!(outcome.stdout, "ok\n", "{outcome}");
}

#[test]
fn iface_chooses_a_network_which_may_be_ipv6() {
    let outcome = run(&format!(
        r#"A=fd00::1/64 B=fd00::2/64 FLAGS=nodad {SECOND_NETWORK}
        mpiexec -hosts n1,n2 -iface fast "$1" carriers tcp ab
        awk '$1 == "fast:" {{ print ($2 > 1000000) }}' /proc/net/dev"#
    ));
    assert_eq!(outcome.stdout, "ok\n1\n", "{outcome}");
}

#[test]
fn a_job_says_once_why_it_uses_tcp_beside_an_adapter() {
    let outcome = run(r#"
        pretend='mount -t tmpfs none /sys/class && mkdir -p /sys/class/cxi/cxi0'
        export FI_PROVIDER=nosuch
        for host in n2 n3; do ssh $host "$pretend"; done
        mpiexec -hosts n1,n2:2,n3:2 "$1" carriers tcp abbcc
        mpiexec -hosts n3:2,n1,n2 "$1" carriers tcp aabc
        RANKWIRE_TRANSPORTS=shm,tcp mpiexec -hosts n2,n3 "$1" carriers tcp ab"#);
    let warning = |host, rank| {
        format!(
            "rankwire: warning: {host} has an RDMA adapter, but rank {rank} uses TCP: libfabric has no suitable provider for \
             RDMA hardware with FI_PROVIDER=nosuch. RANKWIRE_TRANSPORTS=shm,tcp silences this.\n"
        )
    };
    assert!(
        outcome.stdout == "ok\nok\nok\n" && outcome.stderr == warning("n2", 1) + &warning("n3", 0),
        "{outcome}"
    );
}

#[test]
fn an_unreachable_rank_is_named_with_its_host_and_addresses() {
    let outcome = on_second_network(
        r#"ip -n n1 neighbour add 10.8.0.2 dev fast lladdr 2:0:0:0:0:1
        mpiexec -hosts n1,n2 -iface fast "$1" slow_receiver"#,
    );
    let is_named = outcome.stderr.contains("rank 0: rank 1 on n2 cannot be reached at 10.8.0.2:");
    assert!(outcome.status != 0 && is_named && outcome.stderr.contains("timed out"), "{outcome}");
}

#[test]
fn a_rank_that_is_cut_off_is_named_whether_or_not_data_is_under_way() {
    for case in ["talk_on", "wait_on"] {
        let outcome = on_second_network(&format!(
            r#"RANKWIRE_DEADLOCK=off mpiexec -hosts n1,n2 -iface fast "$1" {case} 'ip -n n2 link set fast down' || echo failed
            await_no_leftovers"#
        ));
        let is_named = ["rank 1 on n2 is lost (10.8.0.2)", "rank 0 on n1 is lost (10.8.0.1)"]
            .map(|text| outcome.stderr.contains(text));
        assert!(outcome.stdout == "failed\n" && is_named.contains(&true), "{outcome}");
    }
}

#[test]
fn traffic_goes_on_after_resets_and_moves_off_a_network_that_is_down() {
    let outcome = on_second_network(&format!(
        r#"{PREFER_SECOND_NETWORK}
        mpiexec -hosts n1,n2 "$1" disturbed 'ss -HK dst 10.8.0.2 | grep -q 10.8.0.2'
        mpiexec -hosts n1,n2 "$1" disturbed 'ip -n n2 link set fast down'"#
    ));
    assert_eq!(outcome.stdout, "ok\nok\n", "{outcome}");
}

#[test]
fn a_path_that_drops_long_packets_is_left_or_named() {
    let outcome = on_second_network(&format!(
        r#"narrow='for host in n1 n2; do ip netns exec $host tc qdisc replace dev fast root tbf rate 1gbit burst 1000 limit 1000000; done'
        mpiexec -hosts n1,n2 -iface fast "$1" disturbed "$narrow" || echo failed
        for host in n1 n2; do ip netns exec $host tc qdisc del dev fast root; done
        {PREFER_SECOND_NETWORK}
        mpiexec -hosts n1,n2 "$1" disturbed "$narrow""#
    ));
    assert!(
        outcome.stdout == "failed\nok\n" && outcome.stderr.contains("connections but no data"),
        "{outcome}"
    );
}

#[test]
fn a_client_whose_call_is_reset_dials_the_port_again() {
    let outcome = run(
        r#"mpiexec -hosts n1,n2 "$1" late_accept 'sleep 0.5; ss -HKt state established dport != 2222 and sport != 2222 | grep -q 10.9'"#,
    );
    assert_eq!(outcome.stdout, "ok\n", "{outcome}");
}

#[test]
fn transfers_over_libfabric_fail_when_their_host_is_lost() {
    let outcome = on_second_network(
        r#"for host in n1 n2; do ip netns exec $host tc qdisc add dev fast root tbf rate 50mbit burst 64k latency 20ms; done
        export RANKWIRE_TRANSPORTS=fabric FI_PROVIDER=tcp FI_TCP_IFACE=fast
        mpiexec -disable-auto-cleanup -hosts n1,n2 "$1" outlive_transfers 'ip -n n2 link set fast down; ip -n n2 link set eth0 down'"#,
    );
    assert!(outcome.stdout == "ok\n" && outcome.stderr.contains("lost host n2"), "{outcome}");
}

#[test]
fn a_link_that_breaks_during_the_handshake_is_noticed() {
    let outcome = on_second_network(
        r#"RANKWIRE_PROGRESS=polling mpiexec -hosts n1,n2 -iface fast "$1" cut_while_dialling 'ip link set fast down'"#,
    );
    assert!(
        outcome.status != 0 && outcome.stderr.contains("rank 1 on n2 cannot be reached at 10.8.0.2:"),
        "{outcome}"
    );
}

#[test]
fn callers_wait_for_a_rank_whose_queue_is_full() {
    let outcome = run(r#"
        echo 2 >/proc/sys/net/core/somaxconn
        RANKWIRE_PROGRESS=polling RANKWIRE_NETWORK_TIMEOUT=2 mpiexec -hosts n1,n2:8 "$1" busy_root"#);
    assert!(outcome.stdout == "ok\n" && outcome.stderr.contains("waiting for rank 0 on n1"), "{outcome}");
}

#[test]
fn hosts_that_differ_in_a_shared_setting_say_so() {
    let outcome = run(r#"mpiexec -host n1 "$1" burst : -host n2 -env RANKWIRE_CREDITS 5 "$1" burst"#);
    let message = "rank 1 on n2 differs from rank 0 in RANKWIRE_CREDITS";
    assert!(outcome.status != 0 && outcome.stderr.contains(message), "{outcome}");
    let outcome =
        run(r#"mpiexec -host n1 "$1" burst : -host n2 -env RANKWIRE_TUNING coll.bcast=linear "$1" burst"#);
    assert!(
        outcome.status != 0 && outcome.stderr.contains("in the `coll` values of RANKWIRE_TUNING"),
        "{outcome}"
    );
}

#[test]
fn a_client_finds_a_name_and_reaches_its_port_on_another_host() {
    let script = r#"
        export RANKWIRE_NAMES_DIR=$HOME/names
        mpiexec -host n2 "$1" server service >served &
        await 'grep -qs published served'
        RANKWIRE_NAMES_DIR= mpiexec "$1" client service 2>&1 | grep -o 'not published on this machine.*DIR'
        mpiexec -hosts n1:2 "$1" client service
        wait $! && cat served"#;
    let wanted =
        "not published on this machine; hosts share names through RANKWIRE_NAMES_DIR\nok\npublished\nok\n";
    assert_eq!(on_hosts(script).arg(compile("processes.c")).succeeds().stdout, wanted);
}
