"""Finding Rankwire and its peers, building programs for each, and running those under its mpiexec."""

from __future__ import annotations

import argparse
import os
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from driver import jobs

CORES = len(os.sched_getaffinity(0))
OURS = "ours"
TITLES = {OURS: "Rankwire", "mpich": "MPICH", "openmpi": "Open MPI", "intel": "Intel MPI"}
PEERS = [name for name in TITLES if name != OURS]

MPICH_YIELDS = (
    "HYDRA_BINDING=none MPIR_CVAR_CH4_PROGRESS_THROTTLE=1"
    " MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=32"
)
OPEN_MPI_TCP = "OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo"
OPEN_MPI_CUDA = "OMPI_MCA_opal_cuda_support=1 OMPI_MCA_accelerator=cuda"
# It passes over UCX on a machine with no adapter, unless it is told to take any.
OPEN_MPI_UCX = (
    f"{OPEN_MPI_CUDA} OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any"
    " UCX_TLS=self,sm,cuda_copy,cuda_ipc"
)
TCP_PROVIDER = "FI_PROVIDER=tcp FI_TCP_IFACE=lo"
# By default that provider stops reading after 64 unexpected messages, which hangs MPICH and Intel MPI.
PEERS_PROVIDER = f"{TCP_PROVIDER} FI_TCP_MAX_SAVED=65535"

# The fastest settings found for each peer: for every job, and on top of those by the kind of job. Under `threads`
# each thread has a core, and under `crowded-threads` it may not. Rankwire gets none but the choice of transport.
SETTINGS = {
    OURS: {"tcp": "MPIR_CVAR_NOLOCAL=1", "fabric": f"RANKWIRE_TRANSPORTS=fabric {TCP_PROVIDER}"},
    "mpich": {
        "": "HYDRA_BINDING=core",
        "crowd": MPICH_YIELDS,
        "job": MPICH_YIELDS,
        "threads": "HYDRA_BINDING=none",
        "crowded-threads": MPICH_YIELDS,
        "tcp": "MPIR_CVAR_NOLOCAL=1 UCX_TLS=tcp,self",
        "fabric": f"MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_CH4_NETMOD=ofi {PEERS_PROVIDER}",
    },
    "openmpi": {
        "": "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1"
        " OMPI_MCA_btl=self,sm OMPI_MCA_osc=^ucx PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
        "threads": "PRTE_MCA_hwloc_default_binding_policy=none",
        "crowded-threads": "OMPI_MCA_mpi_yield_when_idle=1",
        "tcp": OPEN_MPI_TCP,
        # It starts only with ofi_rxm on top, and its windows stay on its own TCP.
        "fabric": f"{OPEN_MPI_TCP} OMPI_MCA_pml=cm OMPI_MCA_mtl=ofi FI_PROVIDER=tcp;ofi_rxm FI_TCP_IFACE=lo"
        " OMPI_MCA_opal_common_ofi_provider_include=tcp;ofi_rxm",
        "cuda-ob1": f"{OPEN_MPI_CUDA} OMPI_MCA_btl=self,smcuda",
        "cuda-ucx": OPEN_MPI_UCX,
        "cuda-ucc": f"{OPEN_MPI_UCX} OMPI_MCA_coll_ucc_enable=1 OMPI_MCA_coll_ucc_priority=100",
    },
    "intel": {
        "": "I_MPI_FABRICS=shm",
        "crowded-threads": "I_MPI_THREAD_YIELD=2 I_MPI_SPIN_COUNT=32",
        "tcp": f"I_MPI_FABRICS=ofi {PEERS_PROVIDER}",
        "fabric": f"I_MPI_FABRICS=ofi {PEERS_PROVIDER}",
    },
}


@dataclass
class Mpi:
    name: str
    prefix: Path
    # Its programs are built and run here.
    folder: Path

    def compile(self, compiler: str, *arguments: str | Path) -> None:
        """Raises `CalledProcessError`, with the compiler's messages as its `stderr`."""
        lib = self.prefix / "lib"
        paths = [f"-I{self.prefix}/include", f"-L{lib}", f"-Wl,-rpath-link,{lib}"]
        command = [compiler, "-O2", *paths, *map(str, arguments)]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, text=True)

    def link(self, program: str, *arguments: str | Path) -> str:
        """Returns the program's path."""
        self.compile("gcc", "-pthread", *arguments, "-lmpi", "-lm", "-o", program)
        return str(self.folder / program)

    def launch(self, kind: str, ranks: int, command: list[str], limit: float) -> str:
        """The output of one job, with the settings for that kind. It may raise `JobError`."""
        mpiexec = [f"{self.prefix}/bin/mpiexec", "-n", str(ranks)]
        return jobs.run(mpiexec + command, limit, self.environment(kind), self.folder)

    def launch_prebuilt(self, ranks: int, command: list[str], limit: float) -> str:
        """The same for a program whose search path leads to another library of this ABI."""
        libraries = [
            self.prefix / "lib" / name for name in ("libmpi.so.12", "libmpifort.so.12", "libmpicxx.so.12")
        ]
        preloaded = ":".join(str(library) for library in libraries if library.exists())
        # Our mpiexec sees to that itself.
        preload = [] if self.name == OURS else ["env", f"LD_PRELOAD={preloaded}"]
        return self.launch("crowd" if ranks > CORES else "", ranks, preload + command, limit)

    def environment(self, kind: str) -> dict[str, str]:
        settings, lib = SETTINGS[self.name], f"{self.prefix}/lib"
        words = f"{settings.get('', '')} {settings.get(kind, '')}".split()
        env = os.environ | dict(word.split("=", 1) for word in words)
        env |= {"LD_LIBRARY_PATH": lib, "PATH": f"{self.prefix}/bin:{env['PATH']}"}
        env |= {"MPI4PY_LIBMPI": f"{lib}/libmpi.so", "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        if self.name == "intel":
            env |= {"I_MPI_ROOT": str(self.prefix), "FI_PROVIDER_PATH": lib}
        if self.name == "openmpi":
            # It may have been moved since it was installed.
            env |= dict.fromkeys(["OPAL_PREFIX", "PRTE_PREFIX", "PMIX_PREFIX"], str(self.prefix))
        if self.name == OURS and kind == "fabric":
            env["LD_LIBRARY_PATH"] += f":{peer_prefix('mpich')}/lib"  # for its libfabric
        return env


@cache
def peer_prefix(name: str) -> Path:
    """Installs the peer if need be."""
    return Path(
        subprocess.check_output([Path(__file__).with_name("peers"), name], text=True).splitlines()[-1]
    )


def find_all(ours: Path, peers: list[str], scratch: Path) -> list[Mpi]:
    """Ours comes first."""
    prefixes = {OURS: ours.resolve()} | {peer: peer_prefix(peer) for peer in peers}
    for name in prefixes:
        (scratch / name).mkdir(exist_ok=True)
    return [Mpi(name, prefix, scratch / name) for name, prefix in prefixes.items()]


def argument_parser(
    description: str | None, rounds: int, peers: list[str] = PEERS
) -> argparse.ArgumentParser:
    """It has the arguments of every comparison: `prefix`, `--peers` and `--rounds`."""

    def prefix(text: str) -> Path:
        if not Path(text, "bin/mpiexec").exists():
            raise argparse.ArgumentTypeError(f"{text} has no bin/mpiexec")
        return Path(text)

    def names(text: str) -> list[str]:
        chosen = [name for name in text.split(",") if name]
        if unknown := set(chosen) - set(peers):
            raise argparse.ArgumentTypeError(f"no peer named {', '.join(sorted(unknown))}")
        return chosen

    def count(text: str) -> int:
        if int(text) < 1:
            raise argparse.ArgumentTypeError("there must be at least one")
        return int(text)

    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("prefix", type=prefix, help="where Rankwire is installed")
    parser.add_argument("--peers", type=names, default=peers, help=f"any of {','.join(peers)}")
    parser.add_argument("--rounds", type=count, default=rounds)
    return parser
