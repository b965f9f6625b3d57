#!/usr/bin/env python3
"""Times an installed Rankwire on CUDA buffers, beside staging by hand and three configurations of Open MPI.

A figure is the median in microseconds: of one way for ping-pong, of one message for the stream, and else of
one call or exchange. `lead` is Open MPI's best figure divided by ours, and `by hand` is the same for staging.
`stack` and `mmap` are ping-pong on host buffers, and `copy` is the driver's own, without MPI.
It fails only if Rankwire has a fault.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from driver import jobs
from driver.mpis import OURS, Mpi, find_all, peer_prefix
from driver.table import Figure, Row, lead_in, print_row, summary_of

HERE = Path(__file__).resolve().parent
# The one most likely to stall comes last, where it cannot use up the time of the others.
OPEN_MPI = ["ob1", "ucx", "ucc"]
# For one case. Our first kernel may have to be compiled.
CASE_LIMITS_S = {OURS: 10, "openmpi": 5}


def sized(kind: str, sizes: str) -> list[str]:
    return [f"{kind}-{size}" for size in sizes.split()]


HOST = ["stack-8", "mmap-8"]
COPIES = {"pingpong-16m": "copy-16m", "pingpong-256m": "copy-256m"}
COLLECTIVES = sized("allreduce", "8 4k 64k 1m 16m 128m") + sized("alltoall", "8 64k 4m")
MESSAGES = [*sized("pingpong", "8 4k 64k 1m 16m 256m"), "stream-1m", "stream-16m"]
# The size is an array's edge, or the number of blocks. Those with many pieces come last, as a peer may be slow.
HALOS = [
    *sized("zface", "32 256"),
    *sized("yface", "32 256"),
    *sized("column", "256 4k"),
    *sized("indexed", "256 16k"),
    *sized("xface", "32 256"),
]

# group: (ranks, seconds for each column, cases). In `host` the program never loads the driver.
GROUPS = {
    "host": (2, 8, HOST),
    "four": (4, 15, COLLECTIVES),
    "two": (2, 25, [*HOST, *COPIES.values(), *MESSAGES, *COLLECTIVES, *HALOS]),
}


@dataclass
class Column:
    name: str
    mpi: Mpi
    settings: dict[str, str] = field(default_factory=dict)

    def takes(self, group: str, case: str) -> bool:
        if self.name == "ucc":
            return case in COLLECTIVES
        if self.name == "staged":
            return case not in HOST and case not in COPIES.values()
        return group != "host" or self.name != "ucx"

    def launch(self, group: str, cases: list[str], limit: float) -> str:
        is_peer = self.name in OPEN_MPI
        env = self.mpi.environment(f"cuda-{self.name}" if is_peer and group != "host" else "")
        # Containers often name the driver's folder in the variable.
        folders = [env["LD_LIBRARY_PATH"], os.environ.get("LD_LIBRARY_PATH", "")]
        folders += [f"{peer_prefix(runtime)}/lib" for runtime in ("cudart12", "cudart13") if is_peer]
        env["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))
        mode = "host" if group == "host" else "staged" if self.name == "staged" else "device"
        mpiexec = [f"{self.mpi.prefix}/bin/mpiexec", "-n", str(GROUPS[group][0])]
        program = ["./cases", mode, str(CASE_LIMITS_S[self.mpi.name])]
        return jobs.run(mpiexec + program + cases, limit, env | self.settings, self.mpi.folder)


def measure(column: Column, group: str, cases: list[str], deadline: float) -> tuple[dict[str, Figure], bool]:
    """The figures, and whether all went well. After a case that ends its job, another job runs the rest."""
    figures: dict[str, Figure] = {}
    start, loaded, is_sound = time.monotonic(), "", True
    deadline = min(deadline, start + GROUPS[group][1])
    while (rest := [case for case in cases if case not in figures]) and time.monotonic() + 1 < deadline:
        fault = "crashed"
        try:
            output = column.launch(group, rest, deadline - time.monotonic())
        except jobs.JobError as error:
            output, is_sound, fault = error.output, False, "no time" if error.is_late else fault
            if " slow\n" not in output:
                print(f"  {column.name} {'ran out of time' if error.is_late else 'failed'}: {error.said}")
        said = {name: text for name, _, text in (line.partition(" ") for line in output.splitlines())}
        found = {case: said[case] for case in rest if case in said}
        figures |= {case: text if text.isalpha() else float(text) for case, text in found.items()}
        loaded = said.get("ready", loaded)
        if "ready" not in said:
            figures |= dict.fromkeys(rest, "no start")
        elif len(found) < len(rest) and "slow" not in found.values():
            figures[next(case for case in rest if case not in found)] = fault
    figures = {case: figures.get(case, "no time") for case in cases}
    timed = sum(isinstance(figure, float) for figure in figures.values())
    seconds = time.monotonic() - start
    print(f"  {column.name}: {timed} of {len(cases)} timed in {seconds:.1f} s; loaded: {loaded or 'no CUDA'}")
    return figures, is_sound and timed == len(cases)


def best(row: Row, names: list[str]) -> float | None:
    return min((it for name, it in row.items() if name in names and isinstance(it, float)), default=None)


def print_table(group: str, rows: dict[str, Row], names: list[str]) -> list[float]:
    """Returns the leads."""
    leads = []
    print_row(f"{'microseconds':20}", names, ["lead", "by hand"])
    for case, row in rows.items():
        if case in COPIES.values():
            print_row(f"{f'{group}/{case}':20}", row.values(), [])
            continue
        ours, peer, remark = row.get(OURS, "-"), best(row, OPEN_MPI), ""
        lead, over_staging = (
            lead_in({OURS: ours, "openmpi": other}) if other and OURS in row else None
            for other in (peer, best(row, ["staged"]))
        )
        if case in COPIES and (copy := best(rows[COPIES[case]], names)):
            times = {OURS: best(row, [OURS]), "Open MPI": peer}
            remark = "of a copy: " + ", ".join(f"{name} {copy / it:.2f}" for name, it in times.items() if it)
        print_row(f"{f'{group}/{case}':20}", row.values(), [lead, over_staging], remark)
        leads += [] if lead is None else [lead]
    return leads


def variant(text: str) -> tuple[str, dict[str, str]]:
    name, _, settings = text.partition(":")
    if name in ("", OURS, "staged", *OPEN_MPI) or not all("=" in word for word in settings.split() or [""]):
        raise argparse.ArgumentTypeError("give a new name, a colon, and VARIABLE=VALUE with spaces between")
    return name, dict(word.split("=", 1) for word in settings.split())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="where Rankwire is installed")
    parser.add_argument("cases", nargs="*", help="any part of GROUP/CASE, such as four/ or pingpong")
    parser.add_argument("--only", help=f"columns, with commas: {OURS},staged,{','.join(OPEN_MPI)} or openmpi")
    parser.add_argument(
        "--variant",
        type=variant,
        action="append",
        default=[],
        metavar="NAME:VARIABLE=VALUE",
        help="one more column for Rankwire, with these settings",
    )
    parser.add_argument("--limit", type=float, help="seconds for it all (default: 95, and 15 for a variant)")
    args = parser.parse_intermixed_args()
    deadline = time.monotonic() + (args.limit or 95 + 15 * len(args.variant))

    if not (args.prefix / "bin/mpiexec").exists():
        parser.error(f"{args.prefix} has no bin/mpiexec")
    variants = dict(args.variant)
    names = [OURS, *variants, "staged", *OPEN_MPI]
    if args.only:
        only = set(args.only.replace("openmpi", ",".join(OPEN_MPI)).split(","))
        if unknown := only - set(names):
            parser.error(f"no column named {', '.join(sorted(unknown))}")
        names = [name for name in names if name in only or name in variants]
    titles = [f"{group}/{case}" for group, (_, _, cases) in GROUPS.items() for case in cases]
    if unmatched := [part for part in args.cases if not any(part in title for title in titles)]:
        parser.error(f"no case matches {', '.join(unmatched)}")
    chosen = {title for title in titles if any(part in title for part in args.cases or [""])}
    chosen |= {f"two/{copy}" for case, copy in COPIES.items() if f"two/{case}" in chosen}

    leads, failed = [], []
    with tempfile.TemporaryDirectory() as folder:
        mpis = find_all(args.prefix, ["openmpi"] if set(names) & set(OPEN_MPI) else [], Path(folder))
        for mpi in mpis:
            mpi.link("cases", "-O3", HERE / "cases.c", "-ldl")
        columns = [Column(name, mpis[name in OPEN_MPI], variants.get(name, {})) for name in names]
        for group, (_, _, cases) in GROUPS.items():
            rows: dict[str, Row] = {
                case: dict.fromkeys(names, "-") for case in cases if f"{group}/{case}" in chosen
            }
            for column in columns:
                if taken := [case for case in rows if column.takes(group, case)]:
                    figures, is_sound = measure(column, group, taken, deadline)
                    sys.stdout.flush()
                    for case, figure in figures.items():
                        rows[case][column.name] = figure
                    if not is_sound and column.mpi.name == OURS:
                        failed.append(f"{column.name} in {group}")
            leads += print_table(group, rows, names) if rows else []
    if leads:
        print(f"lead: {summary_of(leads)}")
    if failed:
        print(f"Rankwire failed: {', '.join(failed)}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
