"""Installing a program once, into a directory of its own under MPI_APPS or the user's cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
HOMES = Path(os.environ.get("MPI_APPS") or CACHE / "mpi-apps").absolute()


def install(name: str, installer: list[str], packages: tuple[str, ...]) -> Path:
    """The installer takes the directory, and then the packages."""
    home, wanted = HOMES / name, " ".join(packages)
    stamp = home / "installed"
    if not stamp.exists() or stamp.read_text() != wanted:
        print(f"installing {wanted} in {home}", file=sys.stderr)
        shutil.rmtree(home, ignore_errors=True)
        subprocess.run([*installer, str(home), *packages], check=True, stdout=sys.stderr)
        stamp.write_text(wanted)
    return home


def from_conda(name: str, *packages: str) -> Path:
    return install(name, ["micromamba", "create", "-y", "-q", "-c", "conda-forge", "-p"], packages)


def from_pypi(name: str, *packages: str) -> Path:
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--only-binary=:all:", "--target"]
    return install(name, pip, packages)
