//! `rankwire install`: writes out the tree that this binary carries.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;
use tempfile::Builder;

use crate::dialect::Dialect;
use crate::tree::{Abi, Tree, this_binary};
use crate::{Command, TOOLS, manual};

macro_rules! built {
    ($name:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $name)).as_slice()
    };
}

static LIBRARIES: [(&str, &[u8]); 11] = [
    ("libmpi.so.12", built!("libmpi.so.12")),
    ("libmpi_abi.so.1", built!("libmpi_abi.so.1")),
    ("libmpicxx.so.12", built!("libmpicxx.so.12")),
    ("libmpich.so.12", built!("libmpich.so.12")),
    ("libmpichcxx.so.12", built!("libmpichcxx.so.12")),
    ("libmpifort.so.12", built!("libmpifort.so.12")),
    ("libmpifort_abi.so.1", built!("libmpifort_abi.so.1")),
    ("libmpichfort.so.12", built!("libmpichfort.so.12")),
    ("librankwire-sentinels.so", built!("sentinels.so")),
    (rankwire_launch::AUDIT_MODULE, built!("audit.so")),
    (rankwire_launch::RECORDER_LIBRARY, built!("recorder.so")),
];

static OPEN_MPI_LIBRARIES: [(&str, &[u8]); 6] = [
    ("libmpi.so.40", built!("libmpi.so.40")),
    ("libmpi_cxx.so.40", built!("libmpi_cxx.so.40")),
    ("libmpi_mpifh.so.40", built!("libmpi_mpifh.so.40")),
    ("libmpi_usempif08.so.40", built!("libmpi_usempif08.so.40")),
    ("libmpi_usempi_ignore_tkr.so.40", built!("libmpi_usempi_ignore_tkr.so.40")),
    ("librankwire-sentinels.so", built!("sentinels-openmpi.so")),
];

/// The names that `-l` looks for. The linker takes symbols only from the file that it is given.
const LINK_NAMES: [(&str, &str); 8] = [
    ("libmpi_abi.so", "libmpi_abi.so.1"),
    ("libmpifort_abi.so", "libmpifort_abi.so.1"),
    ("libmpi.so", "libmpi.so.12"),
    ("libmpich.so", "libmpi.so.12"),
    ("libmpicxx.so", "libmpicxx.so.12"),
    ("libmpichcxx.so", "libmpicxx.so.12"),
    ("libmpifort.so", "libmpifort.so.12"),
    ("libmpichfort.so", "libmpifort.so.12"),
];

/// The names by which build systems ask pkg-config for an MPI.
const PACKAGES: [&str; 5] = ["rankwire.pc", "mpi.pc", "mpi-c.pc", "mpi-cxx.pc", "mpich.pc"];

// The umask applies to both.
const PROGRAM: u32 = 0o777;
pub const DATA: u32 = 0o666;

/// Each file is replaced in one step, so jobs that run from the tree keep the files that they have open.
pub fn install(tree: &Tree) -> Result<()> {
    let (bin, include, lib) = (tree.bin(), tree.include(), tree.lib());
    write(&include, "mpi.h", DATA, built!("mpi.h"))?;
    write(&include, "mpi_abi.h", DATA, built!("mpi_abi.h"))?;
    write(&tree.open_mpi_include(), "mpi.h", DATA, built!("mpi_openmpi.h"))?;
    write(&tree.open_mpi_include(), "mpi-ext.h", DATA, &include_bytes!("../embedded/mpi-ext.h")[..])?;
    write(&include, "mpif.h", DATA, Dialect::gfortran(Abi::Mpich).header().as_bytes())?;
    for (name, contents) in LIBRARIES {
        write(&lib, name, PROGRAM, contents)?;
    }
    for (name, contents) in OPEN_MPI_LIBRARIES {
        write(&tree.open_mpi_lib(), name, PROGRAM, contents)?;
    }
    link(&tree.open_mpi_lib(), "libmpi.so", "libmpi.so.40")?;
    for (name, target) in LINK_NAMES {
        link(&lib, name, target)?;
    }
    let package = include_str!("../embedded/rankwire.pc").replace("@VERSION@", env!("CARGO_PKG_VERSION"));
    for name in PACKAGES {
        write(&lib.join("pkgconfig"), name, DATA, package.as_bytes())?;
    }
    let fortran = package.replace("-lmpi", "-lmpifort -lmpi");
    write(&lib.join("pkgconfig"), "mpi-fort.pc", DATA, fortran.as_bytes())?;
    write(
        &tree.share().join("modulefiles"),
        "rankwire",
        DATA,
        &include_bytes!("../embedded/modulefile")[..],
    )?;
    for (directory, name, text) in manual::files(Command::command())? {
        write(&tree.share().join(directory), &name, DATA, text.as_bytes())?;
    }
    for (name, _) in TOOLS {
        link(&bin, name, "rankwire")?;
    }
    // Last, since `is_installed` takes it to mean that the rest is there.
    write(
        &bin,
        "rankwire",
        PROGRAM,
        File::open(this_binary()?).context("cannot read this program's own file")?,
    )
}

pub fn is_installed(tree: &Tree) -> bool {
    tree.bin().join("rankwire").is_file()
}

pub fn write(directory: &Path, name: &str, mode: u32, mut contents: impl Read) -> Result<()> {
    replace(directory, name, |path| {
        let mut file = Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(directory)?;
        io::copy(&mut contents, file.as_file_mut())?;
        // Closed first: a program cannot be run while it is open for writing.
        Ok(file.into_temp_path().persist(path)?)
    })
}

fn link(directory: &Path, name: &str, target: &str) -> Result<()> {
    replace(directory, name, |path| {
        Ok(Builder::new().make_in(directory, |new| symlink(target, new))?.persist(path)?)
    })
}

fn replace(directory: &Path, name: &str, create: impl FnOnce(&Path) -> io::Result<()>) -> Result<()> {
    fs::create_dir_all(directory).with_context(|| format!("cannot create {}", directory.display()))?;
    let path = directory.join(name);
    create(&path).with_context(|| format!("cannot write {}", path.display()))
}
