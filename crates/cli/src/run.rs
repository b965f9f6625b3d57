//! `rankwire run`: compiles and launches, from a tree in the user's cache.

use std::ffi::OsString;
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
        command.iter().map(PathBuf::from).take_while(|word| Language::of(word).is_some()).collect();
    if !sources.is_empty() {
        let end = sources.len() + usize::from(command.get(sources.len()).is_some_and(|word| word == "--"));
        command.splice(..end, [compile(&tree, &sources, &home.join("programs"))?.into()]);
    }
    let options = ["-n".into(), ranks.to_string().into(), "--".into()];
    Ok(rankwire_launch::mpiexec(options.into_iter().chain(command).collect(), &tree.installation()))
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

    let has = |language| sources.iter().any(|source| Language::of(source) == Some(language));
    let driver =
        [Language::Fortran, Language::Cxx].into_iter().find(|&each| has(each)).unwrap_or(Language::C);
    let build = |language, output: &Path, inputs: Vec<OsString>| {
        let arguments = ["-O2".into(), "-g".into(), "-o".into(), output.into()].into_iter().chain(inputs);
        ensure!(
            wrapper::build(tree, language, arguments.collect(), scratch.path())?,
            "the sources did not compile"
        );
        Ok(())
    };
    let mut inputs: Vec<OsString> = Vec::new();
    for (index, source) in sources.iter().enumerate() {
        // Few Fortran compilers take other languages, and a C++ compiler would take C for C++.
        if let Some(language) = Language::of(source).filter(|&language| language != driver) {
            let object = scratch.path().join(format!("{index}.o"));
            build(language, &object, vec!["-c".into(), source.into()])?;
            inputs.push(object.into());
        } else {
            inputs.push(source.into());
        }
    }
    inputs.extend((driver == Language::Fortran && has(Language::Cxx)).then(|| "-lstdc++".into()));
    inputs.push("-lm".into());
    build(driver, &built, inputs)?;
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
