"""Passes a CuPy array round a ring and sums one over all ranks. MPI takes the arrays where they are, on the GPU.

pip install mpi4py cupy-cuda13x
mpiexec -n 2 python examples/gpu.py
"""

import cupy  # type: ignore
from mpi4py import MPI

LENGTH = 1_000_000


def main() -> None:
    world = MPI.COMM_WORLD
    left, right = (world.rank - 1) % world.size, (world.rank + 1) % world.size
    cupy.cuda.Device(world.rank % cupy.cuda.runtime.getDeviceCount()).use()

    ramp = cupy.arange(LENGTH, dtype=cupy.float64)
    ours = ramp + world.rank
    theirs, total = cupy.empty_like(ours), cupy.empty_like(ours)
    # MPI knows nothing of CuPy's stream, so the kernels that write a buffer must have ended.
    cupy.cuda.get_current_stream().synchronize()

    world.Sendrecv(ours, dest=right, recvbuf=theirs, source=left)
    world.Allreduce(ours, total, op=MPI.SUM)

    assert (theirs == ramp + left).all()
    assert (total == ramp * world.size + sum(range(world.size))).all()
    if world.rank == 0:
        print(f"{world.size} ranks passed and summed {LENGTH} numbers on the GPU")


if __name__ == "__main__":
    main()
