#!/usr/bin/env python3
"""Times an installed Rankwire beside its peers at every power of two and its neighbours.

For each pattern and number of ranks it prints the geometric mean of the lead over the best peer, and the sizes
where that is below 0.9.
"""

import argparse
import statistics
import subprocess
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path

from mpis import CORES, PEERS, Mpi, build_all, lower_quartile
from rounds import Rounds

LIMIT_S = 120
LEAST_LEAD = 0.9

# Microseconds, by MPI and by bytes.
Curves = dict[str, dict[int, float]]


def sweep(mpis: list[Mpi], pattern: str, ranks: int, most: int, rounds: Rounds, count: int) -> Curves:
    def output(mpi: Mpi) -> str:
        try:
            return mpi.run("crowd" if ranks > CORES else "", ranks, [pattern, str(most)], LIMIT_S)
        except subprocess.SubprocessError as error:
            if mpi.name == "ours":
                raise
            print(f"left out: {error}")
            return ""

    times: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for turn in range(count):
        for name, lines in rounds.run({mpi.name: partial(output, mpi) for mpi in mpis}, turn).items():
            for size, took in map(str.split, lines.splitlines()):
                times[name][int(size)].append(float(took))
    return {
        name: {size: lower_quartile(took) for size, took in by_size.items()}
        for name, by_size in times.items()
    }


def report(title: str, curves: Curves) -> None:
    peers = [curve for name, curve in curves.items() if name != "ours"]
    leads = {size: min(curve[size] for curve in peers) / took for size, took in curves["ours"].items()}
    losses = [f"{size}:{lead:.2f}" for size, lead in leads.items() if lead < LEAST_LEAD]
    mean = statistics.geometric_mean(leads.values())
    print(
        f"{title}: lead {mean:.2f}, least {min(leads.values()):.2f}; {len(losses)} of {len(leads)} lose",
        *losses,
        flush=True,
    )


def plot(curves: Curves, path: Path) -> None:
    from matplotlib import pyplot

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, (latency, bandwidth) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
    names = {"ours": "Rankwire", "mpich": "MPICH", "openmpi": "Open MPI", "intel": "Intel MPI"}
    for name, curve in curves.items():
        short, long = (
            [size for size in curve if 0 < size <= 16 << 10],
            [size for size in curve if size >= 1 << 10],
        )
        latency.loglog(short, [curve[size] for size in short], label=names[name])
        bandwidth.semilogx(long, [size / curve[size] / 1000 for size in long])
    latency.set(xlabel="bytes", ylabel="µs, one way", title="Latency")
    bandwidth.set(xlabel="bytes", ylabel="GB/s", title="Bandwidth")
    latency.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where Rankwire is installed")
    parser.add_argument("--patterns", default="pingpong,exchange,allreduce,alltoall")
    parser.add_argument("--ranks", default="2,3,5,16,17")
    parser.add_argument(
        "--most", type=int, default=64 << 20, help="the longest message on two ranks; more share it"
    )
    parser.add_argument("--peers", default=PEERS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--plot", type=Path, help="draws the ping-pong into this SVG file, with matplotlib")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        mpis = build_all(args.prefix, args.peers, "sweep.c", Path(folder))
        rounds = Rounds(Path(folder))
        for ranks in map(int, args.ranks.split(",")):
            for pattern in args.patterns.split(","):
                if pattern == "pingpong" and ranks != 2:
                    continue
                most = args.most * 2 // ranks // (ranks if pattern == "alltoall" else 1)
                curves = sweep(mpis, pattern, ranks, most, rounds, args.rounds)
                report(f"{pattern} on {ranks} ranks", curves)
                if args.plot and pattern == "pingpong":
                    plot(curves, args.plot)
    rounds.report()


if __name__ == "__main__":
    main()
