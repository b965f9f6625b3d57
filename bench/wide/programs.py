"""Building the cases for one MPI, and running them."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from driver.jobs import JobError
from driver.mpis import OURS, Mpi
from driver.table import Figure
from groups import Case, Group, Program

HERE = Path(__file__).resolve().parent
# Ranks end themselves after 15 s in one case. This is for a launcher that does not notice.
JOB_LIMIT_S = 60
FORTRAN = os.environ.get("FC", "gfortran")


def build_c(mpi: Mpi) -> str:
    program = mpi.folder / "bench"
    if program.exists():
        return str(program)
    return mpi.link(program.name, "-fvisibility=hidden", *sorted(HERE.glob("cases/*.c")))


def build_fortran(mpi: Mpi) -> str:
    mpi.compile(FORTRAN, "-c", "-fallow-argument-mismatch", HERE / "fortran/legacy.f90")
    parts = ["legacy.o"]
    # A library's module suits only some versions of one compiler.
    with suppress(subprocess.CalledProcessError):
        mpi.compile(FORTRAN, "-c", HERE / "fortran/modern.f90")
        parts += ["modern.o", "-DHAS_F08"]
    bindings = ["-lmpi_usempif08", "-lmpi_mpifh"] if mpi.name == "openmpi" else ["-lmpifort"]
    sources = [HERE / name for name in ("cases/main.c", "cases/data.c", "fortran/cases.c")]
    return mpi.link("bench-fortran", "-fvisibility=hidden", *sources, *parts, *bindings, "-lgfortran")


def build_rust() -> str:
    command = ["cargo", "build", "--quiet", "--release", "-p", "rankwire", "--example", "wide"]
    command += ["--message-format", "json-render-diagnostics"]
    messages = subprocess.run(command, cwd=HERE, check=True, capture_output=True, text=True).stdout
    programs = [json.loads(line).get("executable") for line in messages.splitlines()]
    return str(next(filter(None, programs)))


def build(mpi: Mpi, program: Program, python: str) -> list[str] | None:
    """Returns the command that runs the cases, unless they do not compile."""
    try:
        if program == "python":
            return [python, str(HERE / "python/bench.py")]
        if program == "fortran":
            return [build_fortran(mpi)]
        # The peers have no Rust API, and run the same cases in C.
        return [build_rust() if program == "rust" and mpi.name == OURS else build_c(mpi)]
    except subprocess.CalledProcessError as error:
        print(f"{mpi.name}: cannot build the {program} cases: {error.stderr[-500:]}", file=sys.stderr)
        return None


def measure(mpi: Mpi, command: list[str] | None, group: Group, cases: list[Case]) -> dict[Case, Figure]:
    """One job runs them all. If it dies, the case that it was in has failed, and another job goes on."""
    if command is None:
        return dict.fromkeys(cases, "absent")
    figures: dict[Case, Figure] = {}
    while rest := [case for case in cases if case not in figures]:
        arguments = ["--threads"] * (group.kind == "crowded-threads") + [case.word for case in rest]
        try:
            output, reason = (
                mpi.launch(group.kind, group.ranks, command + arguments, JOB_LIMIT_S),
                "no figure",
            )
        except JobError as error:
            output, reason = error.output, str(error)[-300:]
        reported = dict(line.partition(" ")[::2] for line in output.splitlines())
        for case in rest:
            text = reported.get(case.word, "failed")
            figures[case] = text if text.isalpha() else float(text)
            if text == "failed":
                print(f"{mpi.name} failed in {case.group} on {case.word}: {reason}", file=sys.stderr)
                break
    return figures
