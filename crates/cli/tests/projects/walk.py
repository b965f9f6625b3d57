"""A random walk whose end depends on every message, and on their order."""

import random
import time

from mpi4py import MPI

world = MPI.COMM_WORLD
dice = random.Random(world.rank)
place = 0.0
for step in range(300):
    sending = world.isend([place + dice.random()] * (1 + step % 7 * 3000), (world.rank + 1) % world.size)
    time.sleep(0.02)
    place = place / 3 + world.recv()[-1] / 2 + world.allreduce(place) / 100
    sending.wait()
    if step == 0 and world.rank == 0:
        print("running", flush=True)
if world.rank == 0:
    print(place.hex())
