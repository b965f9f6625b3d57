//! mpicc, mpicxx and mpifort: the system's compiler, with our header and library.

mod query;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::query::Query;
use crate::compiler::{Compiler, Language, cannot_run};
use crate::modules::{self, Modules};
use crate::tree::{Abi, Tree};

/// With one of these the compiler stops before linking, and some warn of unused linker options.
const STOPS_EARLY: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];

const COMPILER_OPTIONS: [&str; 5] = ["-cc=", "-cxx=", "-fc=", "-f90=", "-f77="];

/// Becomes the compiler, or prints the command if asked to show it.
pub fn run(tree: &Tree, language: Language, abi: Abi, arguments: Vec<OsString>) -> Result<()> {
    let (mut query, mut compiler) = (None, None);
    let mut passed = Vec::new();
    for argument in arguments {
        if let Some(asked) = Query::named(&argument)? {
            query = Some(asked);
            continue;
        }
        let word = argument.as_bytes();
        match COMPILER_OPTIONS.iter().find_map(|option| word.strip_prefix(option.as_bytes())) {
            Some(name) => compiler = Some(OsStr::from_bytes(name).to_owned()),
            None => passed.push(argument),
        }
    }
    // With nothing to link, our library would turn the compiler's plain answer into a linker error.
    let links = query.map_or(!(passed.is_empty() || passed == ["-v"]), Query::is_about_linking);
    let compiler = Compiler::choose(language, compiler)?;
    let modules = modules_for(tree, &compiler, abi, &passed)?;
    let lacks_f08 = language == Language::Fortran && !modules.has_f08 && passed.iter().any(mentions_f08);
    // A question about our flags is not about the user's.
    passed.retain(|_| query.is_none_or(Query::wants_the_command));
    let mut command = command(tree, abi, &compiler, &modules, passed, links);
    if let Some(query) = query {
        let words = query.answer(&compiler.command(), &command).into_iter();
        let line = words.map(quote).collect::<Result<Vec<_>>>()?.join(&b' ');
        return Ok(io::stdout().write_all(&[&line[..], b"\n"].concat())?);
    }
    if lacks_f08 {
        // A comment or a preprocessor may hide the word, so only a failure shows that the module was wanted.
        ensure!(
            command.status().with_context(|| cannot_run(&command))?.success(),
            "{} failed. It has `use mpi` and mpif.h but no mpi_f08, for the library cannot read its array descriptors",
            compiler.name()
        );
        return Ok(());
    }
    Err(command.exec()).with_context(|| cannot_run(&command))
}

/// Runs the compiler, and waits for it. A program's own module files go in `scratch`.
pub fn build(tree: &Tree, language: Language, mut arguments: Vec<OsString>, scratch: &Path) -> Result<bool> {
    let compiler = Compiler::choose(language, None)?;
    let modules = modules_for(tree, &compiler, Abi::Mpich, &arguments)?;
    arguments.extend(modules.module_option.iter().flat_map(|option| [option.into(), scratch.into()]));
    let mut command = command(tree, Abi::Mpich, &compiler, &modules, arguments, true);
    Ok(command.status().with_context(|| cannot_run(&command))?.success())
}

fn modules_for(tree: &Tree, compiler: &Compiler, abi: Abi, arguments: &[OsString]) -> Result<Modules> {
    match compiler.language {
        Language::Fortran => modules::find(tree, compiler, abi, arguments),
        Language::C | Language::Cxx => Ok(Modules::default()),
    }
}

fn mentions_f08(argument: &OsString) -> bool {
    let (file, word) = (Path::new(argument), b"mpi_f08");
    Language::of(file) == Some(Language::Fortran)
        && fs::read(file)
            .is_ok_and(|text| text.windows(word.len()).any(|part| part.eq_ignore_ascii_case(word)))
}

fn command(
    tree: &Tree,
    abi: Abi,
    compiler: &Compiler,
    modules: &Modules,
    arguments: Vec<OsString>,
    may_link: bool,
) -> Command {
    let mut command = compiler.command();
    command.args(&modules.options).args(modules.directory.iter().map(|directory| joined("-I", directory)));
    let (include, lib) = match abi {
        Abi::OpenMpi => (tree.open_mpi_include(), tree.open_mpi_lib()),
        _ => (tree.include(), tree.lib()),
    };
    // Ours come first, so that another MPI in a directory that the user names cannot take their place.
    command.arg(joined("-I", &include)).args((abi == Abi::Standard).then_some("-DMPI_ABI"));
    if !may_link || arguments.iter().any(|argument| STOPS_EARLY.iter().any(|stop| argument == stop)) {
        command.args(arguments);
        return command;
    }
    command.arg(joined("-L", &lib));
    // `-Wl,` is what build systems understand, but it splits at commas.
    if lib.as_os_str().as_bytes().contains(&b',') {
        command.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(&lib);
    } else {
        command.arg(joined("-Wl,-rpath,", &lib));
    }
    command.args(arguments);
    if let Some((directory, library)) = modules.directory.as_ref().zip(modules.library.as_ref()) {
        command.arg(joined("-L", directory)).arg(library);
    }
    command.args(abi.libraries(compiler.language == Language::Fortran));
    command
}

fn joined(option: &str, path: &Path) -> OsString {
    [option.as_ref(), path.as_os_str()].join(OsStr::new(""))
}

/// Quotes only where the shell needs it, since many tools just split the line at spaces.
fn quote(word: &[u8]) -> Result<Vec<u8>> {
    let is_plain =
        |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"-_+=/.,:@%".contains(byte);
    if !word.is_empty() && word.iter().all(is_plain) {
        return Ok(word.to_vec());
    }
    // CMake understands only double quotes, and those only after the option.
    if !word.iter().any(|byte| b"\"$`\\!".contains(byte)) {
        let option = [&b"-I"[..], b"-L", b"-Wl,"].into_iter().find(|option| word.starts_with(option));
        let (option, rest) = word.split_at(option.map_or(0, <[u8]>::len));
        return Ok([option, b"\"", rest, b"\""].concat());
    }
    Ok(shlex::bytes::try_quote(word)?.into_owned())
}
