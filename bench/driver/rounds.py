"""Rounds in which the programs take turns, so that drift in the machine hits all alike."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from driver.mpis import OURS
from driver.table import Figure, Row

T = TypeVar("T")
Case = TypeVar("Case")

# The usual placements of two cores differ by at least 2.4 in the time that a cache line takes to cross.
STEADY_WITHIN = 2
TRIES = 6


def in_turn(runners: list[T], turn: int) -> list[T]:
    return runners[turn % len(runners) :] + runners[: turn % len(runners)]


def lower_quartile(figures: list[float]) -> float:
    """Noise only adds time."""
    return sorted(figures)[len(figures) // 4]


class Rounds:
    """A virtual machine's host moves the cores apart and together every few seconds, and that changes times threefold.

    So given a way to time a cache line's `crossing`, a round is repeated unless that took about as long before and
    after each of its jobs.
    """

    def __init__(self, count: int, crossing: Callable[[], float] = lambda: 1) -> None:
        self.count = count
        self.crossing = crossing
        self.unsteady = 0

    def measure(
        self, runners: Mapping[str, Callable[[list[Case]], Mapping[Case, Figure]]], cases: Sequence[Case]
    ) -> dict[Case, Row]:
        """Any fault spoils our figure, even in a round that is repeated. A peer is judged on its good rounds, unless
        its data was wrong. A runner is not asked again for a case with a fault, but for one that has `crashed`."""
        faults: dict[tuple[str, Case], str] = {}
        times: dict[tuple[str, Case], list[float]] = defaultdict(list)

        def attempt(name: str) -> dict[Case, float]:
            sound = [case for case in cases if faults.get((name, case)) in (None, "crashed")]
            figures = runners[name](sound) if sound else {}
            faults.update({(name, case): it for case, it in figures.items() if isinstance(it, str)})
            return {case: it for case, it in figures.items() if not isinstance(it, str)}

        def summary(name: str, case: Case) -> Figure:
            fault, found = faults.get((name, case)), times[name, case]
            is_spoilt = name == OURS or fault == "wrong" or not found
            return fault if fault and is_spoilt else lower_quartile(found)

        for turn in range(self.count):
            for name, figures in self.run({name: partial(attempt, name) for name in runners}, turn).items():
                for case, figure in figures.items():
                    times[name, case].append(figure)
        return {case: {name: summary(name, case) for name in runners} for case in cases}

    def run(self, jobs: Mapping[str, Callable[[], T]], turn: int) -> dict[str, T]:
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
