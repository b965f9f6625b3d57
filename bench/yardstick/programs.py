#!/usr/bin/env python3
"""Times programs that others have built for MPICH's ABI, on an installed Rankwire and on the peers that share it.

They are IMB-MPI1, which comes with Intel MPI, and LAMMPS if it is given.
"""

import argparse
import re
import statistics
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from mpis import CORES, HERE, Mpi, build_all, in_turn, lower_quartile

LIMIT_S = 600
BENCHMARKS = (
    "PingPong PingPing Sendrecv Exchange Allreduce Reduce Allgather Gather Scatter Alltoall Bcast Barrier"
)

# Times, by benchmark and size.
Figures = dict[tuple[str, str], float]


def launch(mpi: Mpi, ranks: int, command: list[str]) -> str:
    # The programs' own search paths lead to other libraries, and only our mpiexec mends that.
    preload = [] if mpi.name == "ours" else ["env", f"LD_PRELOAD={mpi.prefix}/lib/libmpi.so.12"]
    return mpi.launch("crowd" if ranks > CORES else "", ranks, preload + command, LIMIT_S)


def imb(program: Path, ranks: int, mpi: Mpi) -> Figures:
    # The first two take two ranks, however many there are.
    names = BENCHMARKS.split()[2 if ranks > 2 else 0 :]
    sizes = ["-msglog", "2:20", "-iter", "1000,4"] if ranks <= CORES else ["-msglog", "2:16", "-iter", "20"]
    figures: Figures = {}
    output = launch(
        mpi,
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
    )
    for table in output.split("# Benchmarking ")[1:]:
        lines = [line.split() for line in table.splitlines()]
        columns = next(words for words in lines if "#repetitions" in words)
        for words in lines:
            row = dict(zip(columns, words))
            if words and words[0].isdigit() and row.get("#bytes") != "0":
                figures[lines[0][0], row.get("#bytes", "")] = float(row.get("t_max[usec]") or row["t[usec]"])
    return figures


def lammps(program: Path, ranks: int, mpi: Mpi) -> Figures:
    output = launch(mpi, ranks, [str(program), "-log", "none", "-in", str(HERE.parent / "checkpoint.lammps")])
    return {("LAMMPS", ""): float(re.findall(r"^Loop time of (\S+)", output, re.MULTILINE)[-1])}


def compare(mpis: list[Mpi], ranks: int, measure: Callable[[Mpi], Figures], rounds: int) -> None:
    """Prints our lead over each peer, as the geometric mean over a benchmark's sizes."""
    runs: dict[str, list[Figures]] = defaultdict(list)
    for turn in range(rounds):
        for mpi in in_turn(mpis, turn):
            try:
                runs[mpi.name].append(measure(mpi))
            except subprocess.SubprocessError as error:
                if mpi.name == "ours":
                    raise
                print(f"left out: {error}")
    times = {
        name: {key: lower_quartile([run[key] for run in found]) for key in found[0]}
        for name, found in runs.items()
        if found
    }
    ours = times.pop("ours")
    for benchmark in dict.fromkeys(name for name, _ in ours):
        keys = [key for key in ours if key[0] == benchmark]
        leads = {
            name: statistics.geometric_mean(peer[key] / ours[key] for key in keys)
            for name, peer in times.items()
        }
        cells = "".join(f"{name:>8}{lead:6.2f}" for name, lead in sorted(leads.items()))
        print(f"{f'{benchmark} on {ranks}':20}{cells}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where Rankwire is installed")
    parser.add_argument("lmp", type=Path, nargs="?", help="LAMMPS's program")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        mpis = build_all(args.prefix, "mpich,intel", "cases.c", Path(folder))
        for ranks in 2, 8 * CORES:
            compare(mpis, ranks, partial(imb, mpis[-1].prefix / "bin/IMB-MPI1", ranks), args.rounds)
            if args.lmp:
                compare(mpis, ranks, partial(lammps, args.lmp, ranks), 3 * args.rounds)


if __name__ == "__main__":
    main()
