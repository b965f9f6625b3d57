//! Puts our library under programs that were built for MPICH or Open MPI.
//!
//! An RPATH beats `LD_LIBRARY_PATH`, and `LD_PRELOAD` would bypass profilers that are linked in. So
//! the loader is given an audit module, which answers its searches for their names with our files.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use elf::endian::AnyEndian;
use elf::{ElfStream, abi};

use crate::environment::Environment;
use crate::error::Error;

/// The audit module's file name. It lies beside the libraries.
pub const AUDIT_MODULE: &str = "librankwire-audit.so";

const OWN_MACHINE: u16 = if cfg!(target_arch = "x86_64") { abi::EM_X86_64 } else { abi::EM_AARCH64 };

/// glibc silently skips an entry of `LD_AUDIT` that is longer.
const MAX_MODULE_PATH: usize = 254;

/// With an audit module, glibc sizes static thread-local storage before it has seen the program's
/// libraries, which then have to fit in this reserve. It is taken from every thread's stack.
const TLS_TUNABLE: &str = "glibc.rtld.optional_static_tls";
const USUAL_TLS: usize = 16 << 10;
const SANITIZER_TLS: usize = 1 << 20;
const SANITIZERS: [&[u8]; 2] = [b"libtsan.", b"liblsan."];

/// Those of Open MPI 1.5 to 1.8 and of 2, and of IBM's Spectrum MPI.
const OTHER_OPEN_MPIS: [&str; 3] = ["libmpi.so.1", "libmpi.so.20", "libmpi_ibm.so.3"];

/// Every Open MPI takes the first for a component that it lacks, prints it, and stops in `MPI_Init`. That catches those that
/// we cannot see into. Job scripts do not set it, and Open MPI's own launcher does not read it. Without the second, the
/// text would go to a daemon that is about to end.
const TRIPWIRE: [(&str, &str); 2] = [
    ("OMPI_MCA_op", "Rankwire_cannot_replace_this_Open_MPI_so_each_rank_would_run_alone"),
    ("OMPI_MCA_ess_singleton_isolated", "1"),
];

/// Adds the module to `environment`, unless `program`, run in `directory`, finds us anyway. One rank `is_alone` with any MPI.
pub fn arrange(
    program: &Path,
    directory: &Path,
    library_dir: &Path,
    is_alone: bool,
    environment: &mut Environment,
) -> Result<(), Error> {
    // Under an emulator, it can load neither our module nor our libraries.
    if machine_of(program).is_some_and(|machine| machine != OWN_MACHINE) {
        return Ok(());
    }
    let linkage = Linkage::read(program).unwrap_or_default();
    if let Some(mpi) = linkage.irreplaceable_mpi(program).filter(|_| !is_alone) {
        return Err(Error::ForeignMpi { program: program.components().collect(), mpi });
    }
    let library_path = environment.get(OsStr::new("LD_LIBRARY_PATH"));
    if linkage.finds_only(library_dir, &linkage.search_path(program, directory, library_path)) {
        return Ok(());
    }

    let module = library_dir.join(AUDIT_MODULE);
    if let Some(reason) = obstacle(&module) {
        return Err(Error::Redirect { module, reason });
    }
    if !is_alone {
        environment.extend(TRIPWIRE.map(|(name, value)| (name.into(), value.into())));
    } else if environment.get(OsStr::new(TRIPWIRE[0].0)).is_some_and(|value| value == TRIPWIRE[0].1) {
        // It is from an outer job.
        environment.retain(|name, _| TRIPWIRE.iter().all(|(ours, _)| name != ours));
    }
    // Ours goes last, so that it has the last word. One from an outer job may belong to another tree.
    let mut modules = list(environment, "LD_AUDIT");
    modules.retain(|other| Path::new(other).file_name() != Some(AUDIT_MODULE.as_ref()));
    modules.push(module.into());
    environment.insert("LD_AUDIT".into(), modules.join(OsStr::new(":")));

    let mut tunables = list(environment, "GLIBC_TUNABLES");
    if !tunables.iter().any(|tunable| tunable.as_bytes().starts_with(TLS_TUNABLE.as_bytes())) {
        let sanitized =
            linkage.needed.iter().any(|name| SANITIZERS.iter().any(|s| name.as_bytes().starts_with(s)));
        tunables.push(format!("{TLS_TUNABLE}={}", if sanitized { SANITIZER_TLS } else { USUAL_TLS }).into());
        environment.insert("GLIBC_TUNABLES".into(), tunables.join(OsStr::new(":")));
    }
    Ok(())
}

/// The program that a command runs under Valgrind. Beside an audit module, Valgrind reports errors in glibc,
/// so it too should get one only if that program needs it.
pub fn valgrinds_guest(command: &[OsString]) -> Option<&Path> {
    let (tool, arguments) = command.split_first()?;
    let guest = arguments.iter().find(|argument| !argument.as_bytes().starts_with(b"-"))?;
    (Path::new(tool).file_name()? == "valgrind").then_some(Path::new(guest))
}

/// The kind of processor that a program is for. `None` for a script.
pub fn machine_of(program: &Path) -> Option<u16> {
    Some(open(program)?.ehdr.e_machine)
}

fn open(program: &Path) -> Option<ElfStream<AnyEndian, File>> {
    ElfStream::open_stream(File::open(program).ok()?).ok()
}

fn obstacle(module: &Path) -> Option<&'static str> {
    let path = module.as_os_str().as_bytes();
    if !module.is_file() {
        Some("it is missing")
    } else if path.contains(&b':') {
        Some("the loader cannot take a path with a colon")
    } else if path.len() > MAX_MODULE_PATH {
        Some("the loader cannot take so long a path")
    } else {
        None
    }
}

/// The entries of a variable that is separated by colons.
fn list(environment: &Environment, name: &str) -> Vec<OsString> {
    let entries = environment.get(OsStr::new(name)).into_iter().flat_map(env::split_paths);
    entries.map(OsString::from).filter(|entry| !entry.is_empty()).collect()
}

/// `None` if it has no symbols to tell by.
fn has_open_mpi_inside(program: &Path) -> Option<bool> {
    let mut file = open(program)?;
    let (symbols, names) = file.symbol_table().ok()??;
    let mut defined = symbols.iter().filter(|symbol| !symbol.is_undefined());
    Some(
        defined.any(|symbol| {
            names.get_raw(symbol.st_name as usize).is_ok_and(|it| it == b"ompi_mpi_comm_world")
        }),
    )
}

/// What a program asks of the loader.
#[derive(Default)]
struct Linkage {
    needed: Vec<OsString>,
    rpath: Option<OsString>,
    runpath: Option<OsString>,
}

impl Linkage {
    /// `None` for a script, or anything else that we cannot see into.
    fn read(program: &Path) -> Option<Self> {
        let mut file = open(program)?;
        let entries: Vec<_> = file.dynamic().ok()??.iter().collect();
        let header = *file.section_header_by_name(".dynstr").ok()??;
        let strings = file.section_data_as_strtab(&header).ok()?;
        let texts = |tag| {
            let tagged = entries.iter().filter(move |entry| entry.d_tag == tag);
            tagged.filter_map(|entry| {
                Some(OsStr::from_bytes(strings.get_raw(entry.d_val() as usize).ok()?).into())
            })
        };
        Some(Self {
            needed: texts(abi::DT_NEEDED).collect(),
            rpath: texts(abi::DT_RPATH).next(),
            runpath: texts(abi::DT_RUNPATH).next(),
        })
    }

    /// Names the program's MPI if it is an Open MPI that no library of ours can stand in for. An MPICH of any age speaks
    /// PMI, and needs none.
    fn irreplaceable_mpi(&self, program: &Path) -> Option<String> {
        let files = self.needed.iter().filter_map(|name| Path::new(name).file_name());
        let mut libraries = files.filter(|name| name.as_bytes().starts_with(b"libmpi")).peekable();
        if libraries.peek().is_none() {
            return has_open_mpi_inside(program)?.then(|| "a static or renamed Open MPI".into());
        }
        let other = libraries.find(|name| OTHER_OPEN_MPIS.iter().any(|other| other == name))?;
        Some(other.display().to_string())
    }

    /// The directories that the loader tries first, in its order, as far as we can foresee them.
    fn search_path(&self, program: &Path, directory: &Path, library_path: Option<&OsString>) -> Vec<PathBuf> {
        let rpath = self.rpath.as_ref().filter(|_| self.runpath.is_none());
        let lists = [rpath, library_path, self.runpath.as_ref()].into_iter().flatten();
        let expand = |entry: PathBuf| match entry.strip_prefix("$ORIGIN") {
            Ok(rest) => Some(program.canonicalize().ok()?.parent()?.join(rest)),
            Err(_) if entry.as_os_str().as_bytes().contains(&b'$') => None,
            Err(_) => Some(directory.join(entry)),
        };
        lists.filter(|list| !list.is_empty()).flat_map(env::split_paths).map_while(expand).collect()
    }

    /// Whether the program needs our libraries, and `search_path` leads to our copy of each.
    fn finds_only(&self, library_dir: &Path, search_path: &[PathBuf]) -> bool {
        let identity = |path: PathBuf| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        // The libraries' directory may be shared with others, so the name has to be MPI's too.
        // A program for Open MPI's ABI always gets the module, for its libraries may need Open MPI's other names.
        let mut wanted = (self.needed.iter().filter(|name| name.as_bytes().starts_with(b"libmpi")))
            .filter_map(|name| Some((name, identity(library_dir.join(name))?)))
            .peekable();
        wanted.peek().is_some()
            && wanted
                .all(|(name, ours)| search_path.iter().find_map(|dir| identity(dir.join(name))) == Some(ours))
    }
}
