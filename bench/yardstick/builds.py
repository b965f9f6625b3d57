"""One of the yardstick's C programs, built for Rankwire and for its peers."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from driver.mpis import Mpi, find_all

HERE = Path(__file__).resolve().parent


@dataclass
class Build:
    mpi: Mpi
    program: str

    @property
    def name(self) -> str:
        return self.mpi.name

    def run(self, group: str, ranks: int, arguments: list[str], limit: float) -> str:
        """The output of one job, with the settings for that group."""
        return self.mpi.launch(group, ranks, [self.program, *arguments], limit)


def build_all(ours: Path, peers: list[str], source: str, scratch: Path) -> list[Build]:
    mpis = find_all(ours, peers, scratch)
    try:
        return [Build(mpi, mpi.link(Path(source).stem, HERE / source, "-DONE_SIDED")) for mpi in mpis]
    except subprocess.CalledProcessError as error:
        sys.exit(f"cannot build {source}: {error.stderr}")
