#!/usr/bin/env python3
"""Times an installed Rankwire beside MPICH, Open MPI and Intel MPI on a wide range of features.

They take turns, a group at a time. A figure is the lower quartile of the rounds, and `lead` is the best peer's
figure divided by ours. It is 0 if we have none, and a case that no peer can run is not judged.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from driver.mpis import argument_parser, find_all
from driver.rounds import Rounds
from driver.table import lead_in, mean_of, print_markdown, print_row, show_ratio, summary_of
from groups import GROUPS, NOTES, Case, Program
from programs import FORTRAN, build, measure

# The table by group names the cases whose lead is below this.
LOSS = 0.9


def parse_arguments() -> argparse.Namespace:
    parser = argument_parser(__doc__, rounds=3)
    parser.add_argument("only", nargs="*", help=f"GROUP or GROUP/CASE; groups: {', '.join(GROUPS)}")
    parser.add_argument("--seed", type=int, default=0, help="any but 0 changes each size by up to 40%%")
    parser.add_argument("--lead", type=float, default=1.0, help="the lead to ask of every case")
    parser.add_argument("--mean", type=float, default=0.0, help="the geometric mean to ask of the leads")
    parser.add_argument("--python", default=sys.executable, help="an interpreter with mpi4py and numpy")
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.only if name.partition("/")[0] not in GROUPS]:
        parser.error(f"no group for {', '.join(unknown)}")
    if malformed := [name for name in args.only if "/" in name and not Case.is_label(name.partition("/")[2])]:
        parser.error(f"a case ends in its size, as in window/create-put-4k, unlike {', '.join(malformed)}")
    # The jobs run in another directory.
    args.python = str(Path(shutil.which(args.python) or args.python).absolute())
    return args


def choose(only: list[str], seed: int) -> dict[str, list[Case]]:
    """A GROUP/CASE need not be in the group's list: any name runs at any size, in the group's kind of job."""
    chosen: dict[str, list[Case]] = {}
    for name in only or GROUPS:
        group, _, label = name.partition("/")
        cases = [Case(group, each, seed) for each in (label or GROUPS[group].labels).split()]
        chosen[group] = list(dict.fromkeys(chosen.get(group, []) + cases))
    return chosen


def missing_tool(program: Program, python: str) -> str | None:
    tool = {"c": "gcc", "fortran": FORTRAN, "rust": "cargo", "python": python}[program]
    if not shutil.which(tool):
        return f"there is no {tool}"
    if program == "python":
        probe = subprocess.run([python, "-c", "import mpi4py, numpy"], capture_output=True, check=False)
        return "--python names no interpreter with mpi4py and numpy" if probe.returncode else None
    return None


def print_groups(leads: dict[Case, float]) -> None:
    def cells(found: list[float]) -> list[str]:
        return [str(len(found)), show_ratio(mean_of(found)), show_ratio(min(found, default=0))]

    rows = []
    for group in dict.fromkeys(case.group for case in leads):
        own = {case.label: lead for case, lead in leads.items() if case.group == group}
        losses = [f"`{label}` {lead:.2f}" for label, lead in own.items() if lead < LOSS]
        rows.append([f"`{group}`", *cells(list(own.values())), ", ".join(losses)])
    rows.append(["All", *cells(list(leads.values())), str(sum(lead < LOSS for lead in leads.values()))])
    print_markdown(["Group", "Cases", "Geometric mean", "Least lead", f"Below {LOSS}"], rows)


def main() -> int:
    args = parse_arguments()
    chosen = choose(args.only, args.seed)
    for name in list(chosen):
        if reason := missing_tool(GROUPS[name].program, args.python):
            print(f"{name} is left out: {reason}", file=sys.stderr)
            del chosen[name]
    leads: dict[Case, float] = {}
    with tempfile.TemporaryDirectory(prefix="wide-") as scratch:
        mpis = find_all(args.prefix, args.peers, Path(scratch))
        programs = {GROUPS[name].program for name in chosen}
        commands = {(mpi.name, it): build(mpi, it, args.python) for mpi in mpis for it in programs}
        print_row(f"{'microseconds a step':38}{'size':>9}", [mpi.name for mpi in mpis], ["lead"])
        for name, cases in chosen.items():
            group = GROUPS[name]
            runners = {
                mpi.name: partial(measure, mpi, commands[mpi.name, group.program], group) for mpi in mpis
            }
            for case, row in Rounds(args.rounds).measure(runners, cases).items():
                lead = lead_in(row)
                print_row(f"{case!s:38}{case.size:9}", row.values(), [lead], NOTES.get(case.name, ""))
                if lead is not None:
                    leads[case] = lead
    print_groups(leads)
    found = list(leads.values())
    below = sum(lead < args.lead or lead == 0 for lead in found)
    print(f"lead: {summary_of(found)}; {below} of {len(found)} below {args.lead:.2f}")
    return int(not found or below > 0 or mean_of(found) < args.mean)


if __name__ == "__main__":
    sys.exit(main())
