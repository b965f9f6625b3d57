#!/usr/bin/env python3
"""Times what should cost little or nothing on an installed Rankwire: derived types, threads and busy neighbours."""

import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from builds import Build, build_all
from driver.jobs import JobError
from driver.mpis import CORES, argument_parser
from driver.rounds import in_turn, lower_quartile

LIMIT_S = 60
CROWDED_CASES = ["barrier", "allreduce-8", "halo-32k", "alltoall-64k"]


def contrast(ours: Build, ranks: int, kind: str, rounds: int) -> None:
    """Each run times both ways, so it is their ratio that takes the median."""
    ratios: dict[str, list[float]] = defaultdict(list)
    for _ in range(rounds):
        for name, first, second in map(str.split, ours.run("", ranks, [kind], LIMIT_S).splitlines()):
            ratios[name].append(float(second) / float(first))
    for name, found in ratios.items():
        print(f"{name:26}{statistics.median(found):8.2f}", flush=True)


@contextmanager
def busy_cores() -> Iterator[None]:
    spin = [sys.executable, "-c", "while True: pass"]
    loops = [subprocess.Popen(["taskset", "-c", str(cpu), *spin]) for cpu in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def time_crowd(mpi: Build, case: str) -> float:
    try:
        return float(mpi.run("crowd", 8 * CORES, [case], LIMIT_S).split()[-1])
    except JobError as error:
        if not error.is_late:
            raise
        return math.inf


def neighbours(mpis: list[Build], rounds: int) -> None:
    print(f"{'µs, busy (and times idle)':26}" + "".join(f"{mpi.name:>18}" for mpi in mpis))
    for case in CROWDED_CASES:
        idle: dict[str, list[float]] = defaultdict(list)
        busy: dict[str, list[float]] = defaultdict(list)
        for turn in range(rounds):
            for mpi in in_turn(mpis, turn):
                idle[mpi.name].append(time_crowd(mpi, case))
                with busy_cores():
                    busy[mpi.name].append(time_crowd(mpi, case))
        pairs = [(lower_quartile(busy[mpi.name]), lower_quartile(idle[mpi.name])) for mpi in mpis]
        cells = [f"{slow:.0f} ({slow / fast:.1f})" for slow, fast in pairs]
        print(f"{'crowd/' + case:26}" + "".join(f"{cell:>18}" for cell in cells), flush=True)


def main() -> None:
    parser = argument_parser(__doc__, rounds=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        [ours] = build_all(args.prefix, [], "contrasts.c", Path(folder))
        print("The lead of a derived type over packing by hand, by shape and items")
        contrast(ours, 2, "types", args.rounds)
        print("The lead of two threads over one, by ranks")
        for ranks in 1, 2:
            contrast(ours, ranks, "threads", args.rounds)
        neighbours(build_all(args.prefix, args.peers, "cases.c", Path(folder)), args.rounds)


if __name__ == "__main__":
    main()
