"""Estimates pi by throwing darts at a square, and counting those that land in the circle within it.

pip install mpi4py
mpiexec -n 4 python examples/pi.py [DARTS]
"""

import argparse
import random

from mpi4py import MPI


def count_hits(darts: int, seed: int) -> int:
    aim = random.Random(seed)
    return sum(aim.random() ** 2 + aim.random() ** 2 < 1 for _ in range(darts))


def main() -> None:
    parser = argparse.ArgumentParser(description="Estimates pi by throwing darts.")
    parser.add_argument("darts", type=int, nargs="?", default=2_000_000)
    darts = parser.parse_args().darts
    if darts < 1:
        parser.error("the number of darts must be 1 or more")

    world = MPI.COMM_WORLD
    our_darts = len(range(world.rank, darts, world.size))
    hits = world.allreduce(count_hits(our_darts, seed=world.rank), op=MPI.SUM)
    if world.rank == 0:
        print(f"pi is about {4 * hits / darts:.2f} ({darts} darts, {world.size} ranks)")


if __name__ == "__main__":
    main()
