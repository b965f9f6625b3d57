#!/usr/bin/env python3
"""Times IMB-MPI1, which comes with Intel MPI, on an installed Rankwire and on the peers that share its ABI."""

import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from driver.jobs import JobError
from driver.mpis import CORES, OURS, Mpi, argument_parser, find_all, peer_prefix
from driver.rounds import in_turn, lower_quartile

LIMIT_S = 600
BENCHMARKS = (
    "PingPong PingPing Sendrecv Exchange Allreduce Reduce Allgather Gather Scatter Alltoall Bcast Barrier"
)

# Times, by benchmark and size.
Figures = dict[tuple[str, str], float]


def imb(program: Path, ranks: int, mpi: Mpi) -> Figures:
    # The first two take two ranks, however many there are.
    names = BENCHMARKS.split()[2 if ranks > 2 else 0 :]
    sizes = ["-msglog", "2:20", "-iter", "1000,4"] if ranks <= CORES else ["-msglog", "2:16", "-iter", "20"]
    figures: Figures = {}
    output = mpi.launch_prebuilt(
        ranks,
        [
            str(program),
            "-npmin",
            str(ranks),
            "-iter_policy",
            "off" if ranks > CORES else "multiple_np",
            *sizes,
            *names,
        ],
        LIMIT_S,
    )
    for table in output.split("# Benchmarking ")[1:]:
        lines = [line.split() for line in table.splitlines()]
        columns = next(words for words in lines if "#repetitions" in words)
        for words in lines:
            row = dict(zip(columns, words))
            if words and words[0].isdigit() and row.get("#bytes") != "0":
                figures[lines[0][0], row.get("#bytes", "")] = float(row.get("t_max[usec]") or row["t[usec]"])
    return figures


def compare(mpis: list[Mpi], ranks: int, measure: Callable[[Mpi], Figures], rounds: int) -> None:
    """Prints our lead over each peer, as the geometric mean over a benchmark's sizes."""
    runs: dict[str, list[Figures]] = defaultdict(list)
    for turn in range(rounds):
        for mpi in in_turn(mpis, turn):
            try:
                runs[mpi.name].append(measure(mpi))
            except JobError as error:
                if mpi.name == OURS:
                    raise
                print(f"left out: {error}")
    times = {
        name: {key: lower_quartile([run[key] for run in found]) for key in found[0]}
        for name, found in runs.items()
        if found
    }
    ours = times.pop(OURS)
    for benchmark in dict.fromkeys(name for name, _ in ours):
        keys = [key for key in ours if key[0] == benchmark]
        leads = {
            name: statistics.geometric_mean(peer[key] / ours[key] for key in keys)
            for name, peer in times.items()
        }
        cells = "".join(f"{name:>8}{lead:6.2f}" for name, lead in sorted(leads.items()))
        print(f"{f'{benchmark} on {ranks}':20}{cells}", flush=True)


def main() -> None:
    args = argument_parser(__doc__, rounds=5, peers=["mpich", "intel"]).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        mpis = find_all(args.prefix, args.peers, Path(folder))
        for ranks in 2, 8 * CORES:
            compare(mpis, ranks, partial(imb, peer_prefix("intel") / "bin/IMB-MPI1", ranks), args.rounds)


if __name__ == "__main__":
    main()
