#!/usr/bin/env python3
"""Times collectives between hosts whose links are slow, beside MPICH and Open MPI. It needs root.

The hosts are network namespaces, each of which sends at a rate that `tbf` limits. A figure is the best of the rounds,
in microseconds, and the lead is the best peer's divided by ours.
"""

import math
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from builds import Build, build_all
from driver import jobs
from driver.mpis import OURS, argument_parser
from driver.rounds import in_turn
from driver.table import Row, lead_in, print_row, summary_of

CASES = [
    "barrier",
    "allreduce-8",
    "iallreduce-8",
    "allreduce-16k",
    "allreduce-1m",
    "reduce-1m",
    "reduce-scatter-4k",
    "bcast-1m",
    "allgather-8",
    "allgather-64k",
    "alltoall-64",
    "alltoall-64k",
    "split",
]
LIMIT_S = 180
INSIDE = "LINKS_HAS_NAMESPACES"
# A host's name is its address. The rest of the line is ssh's: options, the host, and a command for its shell.
LOGIN = """#!/bin/sh
while case $1 in -o | -l | -p) shift ;; -*) ;; *) false ;; esac do shift; done
host=$1 && shift
exec ip netns exec "$host" unshare --uts --ipc sh -c "hostname host${host##*.}; $*"
"""
SETTINGS = {
    OURS: {},
    "mpich": {"MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_MAX_SAVED": "65535"},
    "openmpi": {"OMPI_MCA_btl": "self,sm,tcp", "OMPI_MCA_mpi_yield_when_idle": "1"},
}


def make_hosts(count: int, rate: str) -> list[str]:
    hosts = [f"10.77.0.{number}" for number in range(1, count + 1)]
    lines = ["mount -t tmpfs tmpfs /run", "ip link set lo up", "ip link add switch up type bridge"]
    lines.append("ip address add 10.77.0.254/24 dev switch")
    for number, host in enumerate(hosts):
        lines += [
            f"ip netns add {host}",
            f"ip link add port{number} up master switch type veth peer name eth0 netns {host}",
            f"ip -n {host} address add {host}/24 dev eth0",
            f"ip -n {host} link set eth0 up",
            f"ip -n {host} link set lo up",
            f"tc -n {host} qdisc add dev eth0 root tbf rate {rate} burst 16kb limit 8mb",
            f"tc qdisc add dev port{number} root tbf rate {rate} burst 16kb limit 8mb",
        ]
    for line in lines:
        subprocess.run(line.split(), check=True)
    return hosts


def run(build: Build, hosts: list[str], each: int, login: Path) -> str:
    slots = ",".join(f"{host}:{each}" for host in hosts)
    hydra = ["-launcher", "ssh", "-launcher-exec", str(login), "-hosts", slots]
    options = {
        OURS: hydra,
        "mpich": [*hydra, "-iface", "switch", "-genv", "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", "eth0"],
        "openmpi": ["--prtemca", "plm_ssh_agent", str(login), "--prtemca", "plm_ssh_no_tree_spawn", "1"]
        + ["--host", slots, "--bind-to", "none"],
    }[build.name]
    command = [f"{build.mpi.prefix}/bin/mpiexec", *options, "-n", str(len(hosts) * each), build.program]
    environment = build.mpi.environment("crowd") | SETTINGS[build.name]
    return jobs.run(command + CASES, LIMIT_S, environment, build.mpi.folder)


def main() -> int:
    parser = argument_parser(__doc__, rounds=2, peers=["mpich", "openmpi"])
    parser.add_argument("--hosts", type=int, default=4)
    parser.add_argument("--each", type=int, default=4, help="the ranks on a host")
    parser.add_argument("--rate", default="500mbit", help="of a link, as tc takes it")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        builds = build_all(args.prefix, args.peers, "cases.c", Path(folder))
        if INSIDE not in os.environ:
            # The peers are installed by now, for which the namespaces would have no network.
            private = ["unshare", "--net", "--mount", sys.executable, *sys.argv]
            return subprocess.run(private, env=os.environ | {INSIDE: "1"}, check=False).returncode
        hosts, login = make_hosts(args.hosts, args.rate), Path(folder, "login")
        login.write_text(LOGIN)
        login.chmod(0o755)
        figures: dict[str, dict[str, float]] = defaultdict(dict)
        for build in (build for turn in range(args.rounds) for build in in_turn(builds, turn)):
            for case, took in map(str.split, run(build, hosts, args.each, login).splitlines()):
                figures[case][build.name] = min(float(took), figures[case].get(build.name, math.inf))
    print_row(f"{'microseconds':20}", [build.name for build in builds], ["lead"])
    leads = []
    for case in CASES:
        row: Row = {build.name: figures[case][build.name] for build in builds}
        lead = lead_in(row) or None
        leads += [lead] if lead else []
        print_row(f"{case:20}", row.values(), [lead])
    if leads:
        print(f"lead: {summary_of(leads)}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
