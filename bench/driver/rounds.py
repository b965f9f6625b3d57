"""Rounds in which every program meets the same machine.

A virtual machine's host moves the cores apart and together every few seconds, and that changes times threefold.
So a round is repeated unless a cache line took about as long to cross before and after each of its jobs.
"""

import subprocess
from collections.abc import Callable
from pathlib import Path

from mpis import HERE, T, in_turn, run

# The usual placements differ by at least 2.4.
STEADY_WITHIN = 2
TRIES = 6
LIMIT_S = 20


class Rounds:
    def __init__(self, scratch: Path) -> None:
        self.floor = scratch / "floor"
        self.unsteady = 0
        subprocess.run(["gcc", "-O2", HERE / "floor.c", "-o", self.floor], check=True)

    def crossing(self) -> float:
        return float(run([str(self.floor), "pingpong-8"], LIMIT_S).split()[1])

    def run(self, jobs: dict[str, Callable[[], T]], turn: int) -> dict[str, T]:
        """Each turn starts with another job. The last try counts even if it is unsteady."""
        for tries_left in reversed(range(TRIES)):
            results: dict[str, T] = {}
            crossings = [self.crossing()]
            for name in in_turn(list(jobs), turn):
                results[name] = jobs[name]()
                crossings.append(self.crossing())
                is_steady = max(crossings) < STEADY_WITHIN * min(crossings)
                if tries_left and not is_steady:
                    break
            if is_steady:
                return results
        self.unsteady += 1
        return results

    def report(self) -> None:
        if self.unsteady:
            print(f"The cores moved during {self.unsteady} rounds, in each of {TRIES} tries.")
