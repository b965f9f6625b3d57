//! The layout of an installed tree. No file in it records where it is, so it can be moved.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rankwire_launch::Installation;

/// The audit module knows this name too.
const OPEN_MPI_FOLDER: &str = "rankwire-openmpi";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Abi {
    Mpich,
    Standard,
    OpenMpi,
}

impl Abi {
    /// The options that link a program with it.
    pub fn libraries(self, is_fortran: bool) -> &'static [&'static str] {
        let both =
            if self == Abi::Standard { &["-lmpifort_abi", "-lmpi_abi"] } else { &["-lmpifort", "-lmpi"] };
        &both[usize::from(!is_fortran)..]
    }
}

pub struct Tree {
    prefix: PathBuf,
}

impl Tree {
    /// The place for a new tree.
    pub fn at(prefix: &Path) -> Result<Self> {
        let prefix = path::absolute(prefix).with_context(|| format!("cannot install in {prefix:?}"))?;
        ensure!(
            !prefix.as_os_str().as_bytes().contains(&b':'),
            "cannot install in {}: the loader cannot take a path with a colon",
            prefix.display()
        );
        Ok(Self { prefix })
    }

    /// The tree whose `bin` holds the running binary, whatever links led to it.
    pub fn around_this_binary() -> Result<Self> {
        let binary = this_binary()?;
        let prefix =
            binary.ancestors().nth(2).with_context(|| format!("{} is in no tree", binary.display()))?;
        Ok(Self { prefix: prefix.into() })
    }

    pub fn bin(&self) -> PathBuf {
        self.prefix.join("bin")
    }

    pub fn include(&self) -> PathBuf {
        self.prefix.join("include")
    }

    pub fn lib(&self) -> PathBuf {
        self.prefix.join("lib")
    }

    pub fn open_mpi_include(&self) -> PathBuf {
        self.include().join(OPEN_MPI_FOLDER)
    }

    /// It is apart from `lib`, so that installing Rankwire takes no program away from an Open MPI that is there.
    pub fn open_mpi_lib(&self) -> PathBuf {
        self.lib().join(OPEN_MPI_FOLDER)
    }

    pub fn share(&self) -> PathBuf {
        self.prefix.join("share")
    }

    pub fn installation(&self) -> Installation {
        Installation { binary: self.bin().join("rankwire"), library_dir: self.lib() }
    }
}

pub fn this_binary() -> Result<PathBuf> {
    env::current_exe().context("cannot find this program's own file")
}

/// What is in it can be deleted whenever no job runs from it.
pub fn cache() -> Result<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let base = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("there is no cache directory; set XDG_CACHE_HOME")?.join("rankwire"))
}
