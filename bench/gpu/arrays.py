"""Checks mpi4py on the arrays of CuPy or PyTorch, which is imported before or after MPI starts.

mpiexec -n 2 python arrays.py cupy|cupy-async|torch|torch-expandable before|after
"""

import argparse
import importlib
import os
import sys
import traceback
from typing import Any

numpy = importlib.import_module("numpy")
COUNTS = 2, 1000, 1 << 18, 1 << 22


class CuPy:
    def __init__(self, is_pooled_by_driver: bool) -> None:
        self.cupy = importlib.import_module("cupy")
        self.pool = self.cupy.cuda.MemoryAsyncPool() if is_pooled_by_driver else self.cupy.cuda.MemoryPool()
        self.cupy.cuda.set_allocator(self.pool.malloc)

    def upload(self, values: Any) -> Any:
        array = self.cupy.asarray(values)
        self.cupy.cuda.get_current_stream().synchronize()
        return array

    def download(self, array: Any) -> Any:
        return array.get()

    def release(self) -> None:
        self.pool.free_all_blocks()


class Torch:
    def __init__(self, is_expandable: bool) -> None:
        if is_expandable:
            os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
        self.torch = importlib.import_module("torch")

    def upload(self, values: Any) -> Any:
        array = self.torch.from_numpy(values).cuda()
        self.torch.cuda.synchronize()
        return array

    def download(self, array: Any) -> Any:
        return array.cpu().numpy()

    def release(self) -> None:
        self.torch.cuda.empty_cache()


def load(name: str) -> "CuPy | Torch":
    """The first array starts the context."""
    gpu = CuPy(name == "cupy-async") if name.startswith("cupy") else Torch(name == "torch-expandable")
    gpu.upload(numpy.zeros(1))
    return gpu


def wrong_calls(gpu: "CuPy | Torch", count: int, seed: int) -> list[str]:
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    left, right = (world.rank - 1) % world.size, (world.rank + 1) % world.size
    length = count * world.size
    values = [
        ((numpy.arange(length) * 7 + seed + rank * 1009) % 65521).astype("f4") for rank in range(world.size)
    ]
    total, ours = sum(values), gpu.upload(values[world.rank])
    wrong = []

    def blank() -> Any:
        return gpu.upload(numpy.full(length, -1, "f4"))

    def expect(call: str, array: Any, expected: Any) -> None:
        if not numpy.array_equal(gpu.download(array), expected):
            wrong.append(f"{call} of {length} floats")

    world.Sendrecv(ours, right, recvbuf=(result := blank()), source=left)
    expect("Sendrecv", result, values[left])

    result = blank()
    MPI.Request.Waitall([world.Irecv(result[:-1], left), world.Isend(ours[1:], right)])
    expect("Isend of a slice", result, numpy.append(values[left][1:], -1))

    world.Sendrecv(values[world.rank], right, recvbuf=(result := blank()), source=left)
    expect("Sendrecv from the host", result, values[left])

    world.Bcast(result := ours if world.rank == 0 else blank())
    expect("Bcast", result, values[0])

    world.Alltoall(ours, result := blank())
    expect("Alltoall", result, numpy.concatenate([it[count * world.rank :][:count] for it in values]))

    world.Allreduce(ours, result := blank())
    expect("Allreduce", result, total)

    world.Iallreduce(ours, result := blank()).Wait()
    expect("Iallreduce", result, total)

    world.Allreduce(MPI.IN_PLACE, ours, MPI.MAX)
    expect("Allreduce in place", ours, numpy.max(values, axis=0))
    return wrong


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["cupy", "cupy-async", "torch", "torch-expandable"])
    parser.add_argument("when", choices=["before", "after"])
    args = parser.parse_args()
    early = load(args.library) if args.when == "before" else None

    from mpi4py import MPI

    world, title = MPI.COMM_WORLD, f"{args.library}, imported {args.when} MPI starts"
    # MPI then sees host buffers before there is a driver.
    world.Allreduce(MPI.IN_PLACE, numpy.ones(1000))
    wrong = []
    try:
        gpu = early or load(args.library)
        # The second time, new allocations may have the addresses of freed ones.
        for seed, count in enumerate(2 * COUNTS):
            wrong += wrong_calls(gpu, count, seed)
            gpu.release()
    except Exception:  # noqa: BLE001 (the other ranks would wait for ever)
        print(f"{title}: {traceback.format_exc()}", end="", flush=True)
        world.Abort(1)
    wrong = sorted(set(world.allreduce(wrong)))
    if world.rank == 0:
        print(f"{title}: {'wrong data in ' + ', '.join(wrong) if wrong else 'right'}", flush=True)
    world.Barrier()
    sys.exit(bool(wrong))


if __name__ == "__main__":
    main()
