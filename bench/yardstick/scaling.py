#!/usr/bin/env python3
"""Times an installed Rankwire beside its peers on 2, 4, 8 and all cores, and threads against ranks.

A figure is the best of the rounds, in microseconds, and the lead is the best peer's divided by ours. In the
point-to-point cases all pairs of ranks are at work at once. `threads-N` has two ranks with N threads each, which
do what the ranks of `pingpong-8` do.
"""

import math
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

sys.path.append(str(Path(__file__).resolve().parents[1]))

from builds import Build, build_all
from driver.jobs import JobError
from driver.mpis import CORES, OURS, argument_parser
from driver.rounds import in_turn
from driver.table import Row, lead_in, print_row, summary_of

CASES = [
    "pingpong-8",
    "pingpong-256k",
    "stream-8",
    "halo-32k",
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
LIMIT_S = 40
THREADS_LIMIT_S = 5


class Job(NamedTuple):
    cores: int
    ranks: int
    group: str
    cases: list[str]
    limit: float


# By cores and case, and by MPI.
Figures = dict[tuple[int, str], dict[str, float]]


def jobs_on(cores: int) -> list[Job]:
    return [
        Job(cores, cores, "", CASES, LIMIT_S),
        Job(cores, 2, "threads", [f"threads-{cores // 2}"], THREADS_LIMIT_S),
    ]


def add_run(figures: Figures, mpi: Build, job: Job, seconds_left: float) -> bool:
    """Returns whether the job has ended well, or has been cut off only because time is up."""
    try:
        output = mpi.run(job.group, job.ranks, job.cases, min(job.limit, seconds_left))
    except JobError as error:
        print(error, file=sys.stderr)
        return error.is_late and seconds_left < job.limit
    for case, took in map(str.split, output.splitlines()):
        row = figures[job.cores, case]
        row[mpi.name] = min(float(took), row.get(mpi.name, math.inf))
    return True


def report(figures: Figures, jobs: list[Job], names: list[str]) -> None:
    print_row(f"{'cores':>5} {'microseconds':20}", names, ["lead"])
    leads: dict[int, list[float]] = defaultdict(list)
    for cores, case in ((job.cores, case) for job in jobs for case in job.cases):
        row: Row = {name: figures[cores, case].get(name, "-") for name in names}
        lead = lead_in(row) or None
        leads[cores] += [lead] if lead else []
        print_row(f"{cores:5} {case:20}", row.values(), [lead])
    for cores, found in leads.items():
        if found:
            print(f"lead on {cores} cores: {summary_of(found)}")


def main() -> int:
    parser = argument_parser(__doc__, rounds=3)
    parser.add_argument("--minutes", type=float, default=7.5, help="after which it prints what it has")
    args = parser.parse_args()
    deadline = time.monotonic() + 60 * args.minutes
    # The cases pair the ranks up. The most cores come first, in case time runs out.
    counts = sorted({cores for cores in (2, 4, 8, CORES // 2 * 2) if 2 <= cores <= CORES}, reverse=True)
    if not counts:
        parser.error("it takes two cores")
    jobs = [job for cores in counts for job in jobs_on(cores)]
    figures: Figures = defaultdict(dict)
    failed: list[tuple[str, Job]] = []
    with tempfile.TemporaryDirectory() as folder:
        mpis = build_all(args.prefix, args.peers, "cases.c", Path(folder))
        for turn, job in ((turn, job) for turn in range(args.rounds) for job in jobs):
            for mpi in in_turn(mpis, turn):
                left = deadline - time.monotonic()
                if left > 0 and (mpi.name, job) not in failed and not add_run(figures, mpi, job, left):
                    failed.append((mpi.name, job))
    if time.monotonic() > deadline:
        print("Time ran out before the last round had ended.")
    report(figures, jobs, [mpi.name for mpi in mpis])
    return int(any(name == OURS for name, _ in failed))


if __name__ == "__main__":
    sys.exit(main())
