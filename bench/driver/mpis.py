"""Building and running one C program on Rankwire and on its peers."""

import os
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

HERE = Path(__file__).resolve().parent
CORES = len(os.sched_getaffinity(0))
PEERS = "mpich,openmpi,intel"

# The fastest settings found for each peer. The product gets none but the switch to TCP.
SETTINGS = {
    "ours": {"tcp": "MPIR_CVAR_NOLOCAL=1"},
    "mpich": {
        "": "HYDRA_BINDING=core",
        "crowd": "HYDRA_BINDING=none MPIR_CVAR_CH4_PROGRESS_THROTTLE=1 MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=32",
        "job": "HYDRA_BINDING=none MPIR_CVAR_CH4_PROGRESS_THROTTLE=1 MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT=32",
        "threads": "HYDRA_BINDING=none",
        "tcp": "MPIR_CVAR_NOLOCAL=1 UCX_TLS=tcp,self",
    },
    "openmpi": {
        "": "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1"
        " OMPI_MCA_btl=self,sm OMPI_MCA_osc=^ucx PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
        "threads": "PRTE_MCA_hwloc_default_binding_policy=none",
        "tcp": "OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo",
    },
    "intel": {
        "": "I_MPI_FABRICS=shm",
        "tcp": "I_MPI_FABRICS=ofi FI_PROVIDER=tcp FI_TCP_IFACE=lo",
    },
}


@dataclass
class Mpi:
    name: str
    prefix: Path
    program: Path

    def run(self, group: str, ranks: int, arguments: list[str], limit: float) -> str:
        """The output of one job, with the settings for that group."""
        return self.launch(group, ranks, [str(self.program), *arguments], limit)

    def launch(self, group: str, ranks: int, command: list[str], limit: float) -> str:
        settings = SETTINGS[self.name]
        words = f"{settings.get('', '')} {settings.get(group, '')}".split()
        env = os.environ | dict(word.split("=", 1) for word in words)
        env |= {"LD_LIBRARY_PATH": f"{self.prefix}/lib", "PATH": f"{self.prefix}/bin:{env['PATH']}"}
        if self.name == "intel":
            env |= {"I_MPI_ROOT": str(self.prefix), "FI_PROVIDER_PATH": f"{self.prefix}/lib"}
        if self.name == "openmpi":
            # It may have been moved since it was installed.
            env |= dict.fromkeys(["OPAL_PREFIX", "PRTE_PREFIX", "PMIX_PREFIX"], str(self.prefix))
        return run([f"{self.prefix}/bin/mpiexec", "-n", str(ranks), *command], limit, env)


def run(command: list[str], limit: float, env: dict[str, str] | None = None) -> str:
    """Raises `TimeoutExpired` or `CalledProcessError`."""
    job = subprocess.Popen(
        command,
        env=env,
        text=True,
        start_new_session=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    try:
        out, err = job.communicate(timeout=limit)
    except subprocess.TimeoutExpired:
        os.killpg(job.pid, signal.SIGTERM)
        job.communicate()
        raise
    if job.returncode:
        print(f"{' '.join(command)} failed: {err.strip()[-300:]}", file=sys.stderr)
        raise subprocess.CalledProcessError(job.returncode, command)
    return out


def build_all(ours: Path, peers: str, source: str, scratch: Path) -> list[Mpi]:
    """Installs the peers if need be, and compiles the source for us and for each of them."""
    prefixes = {"ours": ours.resolve()}
    for peer in filter(None, peers.split(",")):
        prefixes[peer] = Path(subprocess.check_output([HERE / "peers", peer], text=True).splitlines()[-1])
    for name, prefix in prefixes.items():
        flags = [
            "-O2",
            "-pthread",
            "-DONE_SIDED",
            f"-I{prefix}/include",
            f"-L{prefix}/lib",
            f"-Wl,-rpath-link,{prefix}/lib",
        ]
        subprocess.run(["gcc", HERE / source, *flags, "-lmpi", "-o", scratch / name], check=True)
    return [Mpi(name, prefix, scratch / name) for name, prefix in prefixes.items()]


def in_turn(runners: list[T], turn: int) -> list[T]:
    return runners[turn % len(runners) :] + runners[: turn % len(runners)]


def lower_quartile(figures: list[float]) -> float:
    """Noise only adds time."""
    return sorted(figures)[len(figures) // 4]
