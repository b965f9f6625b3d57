#!/usr/bin/env python3
"""Times real programs, as others have built them, on an installed Rankwire and on its peers.

Rankwire, MPICH and Intel MPI run the same binaries, if they can. Open MPI has another ABI, and runs a program only
if the same version is built for it too. A figure is the seconds of the program's main loop, as the lower quartile of rounds in
which the libraries take turns. A run whose result differs from the expected one is `wrong`.
"""

import math
import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from driver.jobs import JobError
from driver.mpis import TITLES, Mpi, argument_parser, find_all
from driver.rounds import Rounds
from driver.table import Figure, lead_in, print_markdown, show, show_ratio
from packages import from_conda, from_pypi

HERE = Path(__file__).resolve().parent
LIMIT_S = 300
# The order of a sum's terms differs between libraries, and between numbers of ranks.
TOLERANCE = 1e-5

# The MPI to launch with and the command, if there is a build for that MPI.
Job = tuple[Mpi, list[str]] | None


def lammps(mpi: Mpi) -> Job:
    if mpi.name == "openmpi":
        return None
    home = from_pypi("lammps", "lammps==2025.7.22.4.0")
    return mpi, [f"{home}/lammps/lmp", "-log", "none", "-in", f"{HERE}/salt.lammps"]


def meep(mpi: Mpi) -> Job:
    if mpi.name == "openmpi":
        return None
    home = from_conda("meep", "pymeep=1.34.0=mpi_mpich*")
    return mpi, [f"{home}/bin/python", f"{HERE}/waveguide.py"]


def petsc(mpi: Mpi) -> Job:
    # The build for MPICH needs that library's MPIX_Isend_enqueue, which Intel MPI lacks.
    if mpi.name == "intel":
        return None
    is_open_mpi = mpi.name == "openmpi"
    library = "openmpi=5.0.11" if is_open_mpi else "mpich"
    home = from_conda(f"petsc-{library.partition('=')[0]}", "petsc=3.26.0=real*", library)
    # That installation has the headers that PETSc insists on, and Open MPI runs from it.
    builder = replace(mpi, prefix=home)
    rpath = f"-Wl,--disable-new-dtags,-rpath,{home}/lib"
    program = builder.link("poisson", HERE / "poisson.c", "-lpetsc", rpath)
    return builder if is_open_mpi else mpi, [program]


@dataclass(frozen=True)
class App:
    title: str
    prepare: Callable[[Mpi], Job]
    # It prints this after the word "result".
    result: float
    # Its last match has the seconds.
    timing: str = r"^seconds (\S+)"


APPS = {
    "lammps": App("LAMMPS: a molten salt with long-range forces", lammps, -4.825639, r"^Loop time of (\S+)"),
    "meep": App("Meep: light in a waveguide, by finite differences", meep, 1.052823),
    "petsc": App("PETSc: Poisson's equation, by conjugate gradients", petsc, 11329.21),
}


def measure(job: Job, ranks: int, apps: list[App]) -> dict[App, Figure]:
    [app] = apps
    if job is None:
        return {app: "-"}
    mpi, command = job
    try:
        output = mpi.launch_prebuilt(ranks, command, LIMIT_S)
    except JobError as error:
        print(error, file=sys.stderr)
        return {app: "failed"}
    results, times = (re.findall(it, output, re.MULTILINE) for it in (r"^result (\S+)", app.timing))
    # Ranks that each took themselves for the whole job would each print one.
    if len(results) != 1 or not times or not math.isclose(float(results[0]), app.result, rel_tol=TOLERANCE):
        print(f"{mpi.name} gives {results} in {app.title}, and not {app.result}", times, file=sys.stderr)
        return {app: "wrong"}
    return {app: float(times[-1])}


def main() -> int:
    parser = argument_parser(__doc__, rounds=5)
    parser.add_argument("only", nargs="*", help=f"any of {', '.join(APPS)}")
    parser.add_argument("--ranks", type=int, default=2)
    args = parser.parse_intermixed_args()
    if unknown := set(args.only) - set(APPS):
        parser.error(f"no program named {', '.join(sorted(unknown))}")
    rows = {}
    with tempfile.TemporaryDirectory(prefix="apps-") as scratch:
        mpis = find_all(args.prefix, args.peers, Path(scratch))
        for app in (APPS[name] for name in args.only or APPS):
            runners = {mpi.name: partial(measure, app.prepare(mpi), args.ranks) for mpi in mpis}
            rows[app.title] = Rounds(args.rounds).measure(runners, [app])[app]
    print_markdown(
        [f"Seconds on {args.ranks} ranks", *(TITLES[mpi.name] for mpi in mpis), "Lead"],
        ([title, *map(show, row.values()), show_ratio(lead_in(row))] for title, row in rows.items()),
    )
    return int(any(lead_in(row) == 0 for row in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
