"""Figures, leads, and the tables that show them."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from typing import Union

from driver.mpis import OURS, PEERS

# A time, or a word for why there is none.
Figure = Union[float, str]  # noqa: UP007 (what `bench/pack` packs runs on Python 3.9)
# By the name of an MPI. Other names, such as a floor's, are not judged.
Row = dict[str, Figure]


def lead_in(row: Row) -> float | None:
    """The best peer's figure divided by ours. It is 0 if we have none, and else `None` if no peer has one."""
    ours = row[OURS]
    if isinstance(ours, str):
        return 0.0
    peers = [figure for name, figure in row.items() if name in PEERS and not isinstance(figure, str)]
    return min(peers) / ours if peers else None


def mean_of(leads: Iterable[float]) -> float:
    """The geometric one. A lead of 0 stays out of it, since it would hide all others."""
    timed = [lead for lead in leads if lead > 0]
    return statistics.geometric_mean(timed) if timed else 0.0


def summary_of(leads: Sequence[float]) -> str:
    return f"geometric mean {mean_of(leads):.2f}, least {min(leads, default=0):.2f}"


def show(figure: Figure) -> str:
    return figure if isinstance(figure, str) else f"{figure:.{3 if figure < 100 else 0}f}"


def show_ratio(ratio: float | str | None) -> str:
    return "-" if ratio is None else ratio if isinstance(ratio, str) else f"{ratio:.2f}"


def print_row(
    title: str, figures: Iterable[Figure], ratios: Iterable[float | str | None], remark: str = ""
) -> None:
    """With words for the figures and ratios, it is a heading."""
    cells = [f"{show(figure):>11}" for figure in figures] + [f"{show_ratio(ratio):>8}" for ratio in ratios]
    print(f"{title}{''.join(cells)}  {remark}".rstrip(), flush=True)


def print_markdown(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"\n| {' | '.join(heading)} |\n{'|---' * len(heading)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |")
    print()
