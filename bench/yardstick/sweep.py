#!/usr/bin/env python3
"""Times an installed Rankwire beside its peers at every power of two and its neighbours.

For each pattern and number of ranks it prints the geometric mean of the lead over the best peer, and the sizes
where that is below 0.9.
"""

import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

sys.path.append(str(Path(__file__).resolve().parents[1]))

from builds import Build, build_all
from driver.jobs import JobError
from driver.mpis import CORES, OURS, TITLES, argument_parser
from driver.rounds import in_turn, lower_quartile

LIMIT_S = 120
LEAST_LEAD = 0.9
# The usual placements of two cores differ by at least 2.4 in the time that a cache line takes to cross.
SAME_PLACEMENT = 1.6


class Sample(NamedTuple):
    microseconds: float
    crossing: float


# By MPI and by bytes.
Curves = dict[str, dict[int, float]]
# By bytes and by MPI.
Samples = dict[int, dict[str, list[Sample]]]


def are_alike(first: float, second: float) -> bool:
    return max(first, second) < SAME_PLACEMENT * min(first, second)


def add_run(samples: Samples, mpi: Build, ranks: int, arguments: list[str]) -> None:
    try:
        output = mpi.run("crowd" if ranks > CORES else "", ranks, arguments, LIMIT_S)
    except JobError as error:
        if mpi.name == OURS:
            raise
        print(f"left out: {error}")
        return
    for size, took, before, after in map(str.split, output.splitlines()):
        of_size = samples[int(size)][mpi.name]
        if are_alike(float(before), float(after)):
            of_size.append(Sample(float(took), float(after)))


def at_one_placement(by_mpi: dict[str, list[Sample]]) -> dict[str, float]:
    """The figures at the placement that all MPIs have met most often. It is empty if they have none in common."""

    def near(crossing: float) -> dict[str, list[float]]:
        return {
            name: [it.microseconds for it in samples if are_alike(it.crossing, crossing)]
            for name, samples in by_mpi.items()
        }

    def least_count(times: dict[str, list[float]]) -> int:
        return min(map(len, times.values()), default=0)

    best = max((near(it.crossing) for it in by_mpi[OURS]), key=least_count, default={})
    return {name: lower_quartile(times) for name, times in best.items()} if least_count(best) else {}


def sweep(mpis: list[Build], pattern: str, ranks: int, most: int, rounds: int) -> Curves:
    """It adds rounds, up to as many again, until each size can be compared."""
    samples: Samples = defaultdict(lambda: defaultdict(list))
    for turn in range(2 * rounds):
        if turn >= rounds and all(map(at_one_placement, samples.values())):
            break
        for mpi in in_turn(mpis, turn):
            add_run(samples, mpi, ranks, [pattern, str(most)])
    curves: Curves = defaultdict(dict)
    for size, by_mpi in samples.items():
        figures = at_one_placement(by_mpi)
        if not figures:
            print(f"left out: {size} bytes, for the cores kept moving")
        for name, took in figures.items():
            curves[name][size] = took
    return curves


def report(title: str, curves: Curves) -> None:
    peers = [curve for name, curve in curves.items() if name != OURS]
    leads = {size: min(curve[size] for curve in peers) / took for size, took in curves[OURS].items()}
    losses = [f"{size}:{lead:.2f}" for size, lead in leads.items() if lead < LEAST_LEAD]
    mean = statistics.geometric_mean(leads.values())
    print(
        f"{title}: lead {mean:.2f}, least {min(leads.values()):.2f}; {len(losses)} of {len(leads)} lose",
        *losses,
        flush=True,
    )


def plot(curves: Curves, path: Path) -> None:
    from matplotlib import pyplot  # type: ignore[import-not-found, unused-ignore]

    pyplot.rcParams["svg.fonttype"] = "none"
    figure, (latency, bandwidth) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")
    for name, curve in curves.items():
        short, long = (
            [size for size in curve if 0 < size <= 16 << 10],
            [size for size in curve if size >= 1 << 10],
        )
        latency.loglog(short, [curve[size] for size in short], label=TITLES[name])
        bandwidth.semilogx(long, [size / curve[size] / 1000 for size in long])
    latency.set(xlabel="bytes", ylabel="µs, one way", title="Latency")
    bandwidth.set(xlabel="bytes", ylabel="GB/s", title="Bandwidth")
    latency.legend()
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argument_parser(__doc__, rounds=5)
    parser.add_argument("--patterns", default="pingpong,exchange,allreduce,alltoall")
    parser.add_argument("--ranks", default="2,3,5,16,17")
    parser.add_argument(
        "--most", type=int, default=64 << 20, help="the longest message on two ranks; more share it"
    )
    parser.add_argument("--plot", type=Path, help="draws the ping-pong into this SVG file, with matplotlib")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        mpis = build_all(args.prefix, args.peers, "sweep.c", Path(folder))
        for ranks in map(int, args.ranks.split(",")):
            for pattern in args.patterns.split(","):
                if pattern == "pingpong" and ranks != 2:
                    continue
                most = args.most * 2 // ranks // (ranks if pattern == "alltoall" else 1)
                curves = sweep(mpis, pattern, ranks, most, args.rounds)
                report(f"{pattern} on {ranks} ranks", curves)
                if args.plot and pattern == "pingpong":
                    plot(curves, args.plot)


if __name__ == "__main__":
    main()
