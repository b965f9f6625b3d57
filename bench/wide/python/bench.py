"""The cases that go through mpi4py, timed and reported as by cases/main.c.

bench.py NAME:SIZE...    prints "NAME:SIZE FIGURE" for each, on rank 0
"""

import signal
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np  # type: ignore[import-not-found, unused-ignore]
from mpi4py import MPI

BATCHES = 5
BATCH_S = 0.010
SLOW_S = 0.3
LIMIT_S = 15

WORLD = MPI.COMM_WORLD
RANK, RANKS = WORLD.rank, WORLD.size
LEFT, RIGHT = (RANK - 1) % RANKS, (RANK + 1) % RANKS

# A step takes its number, and returns a test of what it has received. Only the last test is run.
Step = Callable[[int], Callable[[], bool]]


def record(rank: int, turn: int, length: int) -> dict[str, object]:
    return {"rank": rank, "turn": turn, "payload": bytes([rank % 256]) * length}


def pickled_shift(size: int) -> Step:
    def step(turn: int) -> Callable[[], bool]:
        received = WORLD.sendrecv(record(RANK, turn, size), RIGHT, source=LEFT)
        return lambda: bool(received == record(LEFT, turn, size))

    return step


def pickled_gather(size: int) -> Step:
    """Parameters go out from a root, and results come back."""

    def step(turn: int) -> Callable[[], bool]:
        order = WORLD.bcast(turn if RANK == 0 else None)
        results = WORLD.gather(record(RANK, order, size))
        return lambda: RANK != 0 or results == [record(rank, turn, size) for rank in range(RANKS)]

    return step


def buffer_halo(size: int) -> Step:
    sent, received = np.zeros((2, 2, max(1, size // 8)))

    def step(turn: int) -> Callable[[], bool]:
        receives = [WORLD.Irecv(received[0], LEFT, 0), WORLD.Irecv(received[1], RIGHT, 1)]
        sent.fill(turn + RANK)
        MPI.Request.Waitall([*receives, WORLD.Isend(sent[0], RIGHT, 0), WORLD.Isend(sent[1], LEFT, 1)])
        return lambda: bool((received == [[turn + LEFT], [turn + RIGHT]]).all())

    return step


def buffer_allreduce(size: int) -> Step:
    values = np.zeros(max(1, size // 8))

    def step(turn: int) -> Callable[[], bool]:
        values.fill(turn + RANK)
        WORLD.Allreduce(MPI.IN_PLACE, values)
        return lambda: bool((values == sum(range(turn, turn + RANKS))).all())

    return step


CASES = {
    "pickled-shift": pickled_shift,
    "pickled-gather": pickled_gather,
    "buffer-halo": buffer_halo,
    "buffer-allreduce": buffer_allreduce,
}


def time_batch(step: Step, steps: int) -> float:
    """The seconds of the slowest rank."""
    WORLD.Barrier()
    start = time.perf_counter()
    for turn in range(steps):
        step(turn)
    return float(WORLD.allreduce(time.perf_counter() - start, MPI.MAX))


def time_step(step: Step) -> float:
    each: list[float] = []
    steps, spent = 1, 0.0
    time_batch(step, 1)
    while len(each) < BATCHES and (not each or spent < SLOW_S):
        took = time_batch(step, steps)
        spent += took
        if took >= BATCH_S / 2:
            each.append(took / steps)
        else:
            steps = int(steps * min(8, BATCH_S / took))
            each.clear()
    return statistics.median_low(each)


def run(word: str) -> str:
    name, size = word.split(":")
    if name not in CASES:
        return "absent"
    step = CASES[name](int(size))
    seconds = time_step(step)
    is_right = WORLD.allreduce(step(-7)(), MPI.LAND)
    return f"{seconds * 1e6:.5f}" if is_right else "wrong"


def main() -> None:
    if RANKS == 1:
        sys.exit("bench.py: there is one rank only; has mpi4py loaded another library than mpiexec's?")
    for word in sys.argv[1:]:
        signal.alarm(LIMIT_S)
        figure = run(word)
        if RANK == 0:
            print(word, figure, flush=True)


if __name__ == "__main__":
    main()
