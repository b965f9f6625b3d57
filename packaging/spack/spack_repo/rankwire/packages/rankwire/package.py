from pathlib import Path
from types import ModuleType

from spack.package import (
    EnvironmentModifications,
    Executable,
    Prefix,
    Spec,
    depends_on,
    license,
    provides,
    requires,
    version,
)
from spack_repo.builtin.build_systems.generic import Package


class Rankwire(Package):
    """An implementation of MPI 5.0 in Rust, with MPICH's binary interface."""

    # The checkout that this file is in.
    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT OR Apache-2.0")

    version("main", branch="main")

    provides("mpi@:5.0")

    requires("platform=linux")

    depends_on("c", type="build")
    depends_on("fortran", type="build")
    depends_on("rust@1.89:", type="build")

    def install(self, spec: Spec, prefix: Prefix) -> None:
        cargo = Executable("cargo")
        # The Fortran modules are written by the compiler of the spec.
        cargo.add_default_env("RANKWIRE_FC", self.module.spack_fc)
        jobs = f"--jobs={self.module.make_jobs}"
        cargo("run", "--locked", "--release", jobs, "--", "install", "--prefix", prefix)

    def setup_run_environment(self, env: EnvironmentModifications) -> None:
        for name in ("mpicc", "mpicxx", "mpif77", "mpif90"):
            env.set(name.upper(), self.prefix.bin.join(name))

    def setup_dependent_build_environment(self, env: EnvironmentModifications, dependent_spec: Spec) -> None:
        """The wrappers run the compilers of the package that is being built."""
        for language in ("cc", "cxx", "fc"):
            if compiler := getattr(dependent_spec.package.module, f"spack_{language}", None):
                env.set(f"RANKWIRE_{language.upper()}", compiler)

    def setup_dependent_package(self, module: ModuleType, dependent_spec: Spec) -> None:
        self.spec.mpicc = self.prefix.bin.mpicc
        self.spec.mpicxx = self.prefix.bin.mpicxx
        self.spec.mpif77 = self.prefix.bin.mpif77
        self.spec.mpifc = self.prefix.bin.mpifort
