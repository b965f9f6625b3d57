//! `rankwire run`: compiles and launches, from a tree in the user's cache.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use elf::ElfStream;
use elf::endian::AnyEndian;
use elf::note::Note;

use crate::compiler::Language;
use crate::install;
use crate::tree::{Tree, cache, this_binary};
use crate::wrapper;

#[derive(clap::Args)]
pub struct Options {
    /// The number of ranks
    #[arg(short = 'n', long = "np", value_name = "COUNT", default_value_t = 1)]
    ranks: u32,
    /// A program or its source files, then its arguments. `--` marks the end of the sources
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(Options { ranks, mut command }: Options) -> Result<ExitCode> {
    let home = cache()?.join(build_id()?);
    let tree = Tree::at(&home)?;
    // Two runs may install at once. They write the same bytes, and each file appears in one step.
    if !install::is_installed(&tree) {
        install::install(&tree)?;
    }

    let sources: Vec<_> =
        command.iter().map(PathBuf::from).take_while(|word| language_of(word).is_some()).collect();
    if !sources.is_empty() {
        let end = sources.len() + usize::from(command.get(sources.len()).is_some_and(|word| word == "--"));
        command.splice(..end, [compile(&tree, &sources, &home.join("programs"))?.into()]);
    }
    let options = ["-n".into(), ranks.to_string().into(), "--".into()];
    Ok(rankwire_launch::mpiexec(options.into_iter().chain(command).collect(), &tree.installation()))
}

fn language_of(file: &Path) -> Option<Language> {
    match file.extension().and_then(OsStr::to_str)? {
        "c" => Some(Language::C),
        "cc" | "cpp" | "cxx" | "c++" | "C" => Some(Language::Cxx),
        "f" | "F" | "for" | "f90" | "F90" | "f95" | "F95" | "f03" | "F03" | "f08" | "F08" => {
            Some(Language::Fortran)
        }
        _ => None,
    }
}

/// Always compiles afresh, since any header may have changed. The result replaces the last one from
/// the same files.
fn compile(tree: &Tree, sources: &[PathBuf], programs: &Path) -> Result<PathBuf> {
    let locate =
        |source: &PathBuf| source.canonicalize().with_context(|| format!("cannot read {}", source.display()));
    let places = sources.iter().map(locate).collect::<Result<Vec<_>>>()?;
    let directory =
        programs.join(format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(places)));
    let scratch = fs::create_dir_all(&directory).and_then(|()| tempfile::tempdir_in(&directory));
    let scratch = scratch.with_context(|| format!("cannot write in {}", directory.display()))?;
    let name = sources[0].file_stem().unwrap_or_default();
    let (built, program) = (scratch.path().join(name), directory.join(name));

    let mut arguments: Vec<OsString> = vec!["-O2".into(), "-g".into(), "-o".into(), built.clone().into()];
    for source in sources {
        // Said outright, or a C++ compiler would take C files for C++.
        let language = if language_of(source) == Some(Language::C) { "-xc" } else { "-xnone" };
        arguments.extend([language.into(), source.into()]);
    }
    let has = |language| sources.iter().any(|source| language_of(source) == Some(language));
    let driver =
        [Language::Fortran, Language::Cxx].into_iter().find(|&each| has(each)).unwrap_or(Language::C);
    if driver == Language::Fortran {
        // The program's own module files must not land in the user's directory.
        arguments.extend(["-J".into(), scratch.path().into()]);
        arguments.extend(has(Language::Cxx).then(|| "-lstdc++".into()));
    }
    arguments.push("-lm".into());
    ensure!(wrapper::build(tree, driver, arguments)?, "the sources did not compile");
    fs::rename(built, &program).with_context(|| format!("cannot write {}", program.display()))?;
    Ok(program)
}

/// The linker's digest of this binary, and so of everything that it carries.
fn build_id() -> Result<String> {
    let mut binary = ElfStream::<AnyEndian, _>::open_stream(File::open(this_binary()?)?)?;
    let missing = "this binary has no build ID";
    let section = *binary.section_header_by_name(".note.gnu.build-id")?.context(missing)?;
    let id = binary.section_data_as_notes(&section)?.find_map(|note| match note {
        Note::GnuBuildId(id) => Some(id.0.iter().map(|byte| format!("{byte:02x}")).collect()),
        _ => None,
    });
    id.context(missing)
}
