//! Telling from a thread's stack which MPI call it is in, and where the program has made it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Symbolized, Symbolizer};
use rankwire_job::answer::{Frames, Scene, Whereabouts};

#[derive(Default)]
struct Frame {
    function: String,
    source: Option<String>,
    /// The file and the offset in it, for code that has no name.
    address: Option<String>,
    /// Its whole source file. With line tables alone, Rust's names have no paths, and only this tells whose a function is.
    path: PathBuf,
}

impl Frame {
    /// Such as "at app.c:12 in main".
    fn place(&self) -> Option<String> {
        let line = self.source.as_ref().map(|source| format!("at {source}"));
        let function = (!self.function.is_empty()).then(|| format!("in {}", self.function));
        Some(Vec::from_iter(line.into_iter().chain(function)).join(" ")).filter(|it| !it.is_empty())
    }

    /// The name of the C function, if it is one of the interface.
    fn c_call(&self) -> Option<&str> {
        let name = self.function.strip_prefix('P').unwrap_or(&self.function);
        let rest = name.strip_prefix("MPI_").or(name.strip_prefix("MPIX_"))?;
        rest.starts_with(char::is_uppercase).then_some(name)
    }

    /// Whether its source is the crate `rankwire`, in a checkout or from a registry.
    fn is_in_rust_api(&self) -> bool {
        let folder = self.path.parent().filter(|it| it.ends_with("src")).and_then(Path::parent);
        let name = folder.and_then(|it| it.file_name()?.to_str()?.strip_prefix("rankwire-"));
        folder.is_some_and(|it| it.ends_with("crates/rankwire"))
            || name.is_some_and(|it| it.starts_with(char::is_numeric))
    }

    fn rust_call(&self) -> Option<&str> {
        let bare = self.function.split('<').next().filter(|it| !it.is_empty() && !it.contains([':', '{']));
        if bare.is_some() && self.is_in_rust_api() {
            return bare;
        }
        let path = self.function.strip_prefix("rankwire::").filter(|path| !path.contains("{{closure}}"))?;
        path.rsplit("::").next()
    }

    /// Whether it may stand between a call and the program: Fortran's wrappers, or Rust's closures.
    fn is_plumbing(&self) -> bool {
        let name = self.function.trim_start_matches('<');
        let is_fortran = name.trim_start_matches('p').starts_with("mpi") && name.ends_with('_');
        is_fortran
            || self.is_in_rust_api()
            || self.path.starts_with("/rustc")
            || name.contains("entry_points::")
            || self.path.ends_with("out/entry_points.rs")
            || ["rankwire", "core::", "alloc::"].iter().any(|start| name.starts_with(start))
    }
}

/// The way to a file that a rank has mapped. It may be in a container, and its program may have been rebuilt.
pub(super) fn path_of(file: &Path, process: Option<i32>) -> PathBuf {
    let Some(folder) = process.map(|process| PathBuf::from(format!("/proc/{process}"))) else {
        return file.into();
    };
    match fs::read_link(folder.join("exe")) {
        Ok(program) if program == file && !file.exists() => folder.join("exe"),
        _ => folder.join("root").join(file.strip_prefix("/").unwrap_or(file)),
    }
}

/// It leaves names mangled: its own way takes a C function `f` for the type `float`.
pub(super) fn symbolizer() -> Symbolizer {
    Symbolizer::builder().enable_demangling(false).build()
}

fn demangled(name: &str) -> String {
    let of_rust = rustc_demangle::try_demangle(name).ok().map(|it| format!("{it:#}"));
    let of_cxx = || cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"))?.demangle().ok();
    of_rust.or_else(of_cxx).unwrap_or_else(|| name.into())
}

/// The functions at one address, innermost first.
fn functions_at(symbolizer: &Symbolizer, file: &Source, offset: u64) -> Vec<Frame> {
    let Ok(Symbolized::Sym(symbol)) = symbolizer.symbolize_single(file, Input::FileOffset(offset)) else {
        let name = if let Source::Elf(elf) = file { elf.path.file_name() } else { None };
        return vec![Frame {
            address: name.map(|it| format!("{}+{offset:#x}", it.display())),
            ..Frame::default()
        }];
    };
    let frame = |function: &str, code: Option<&CodeInfo>| {
        let line = |code: &CodeInfo| {
            Some(format!("{}:{}", Path::new(&code.file).file_name()?.display(), code.line?))
        };
        Frame {
            function: demangled(function),
            source: code.and_then(line),
            address: None,
            path: code.map(|code| code.to_path().into()).unwrap_or_default(),
        }
    };
    let inlined = symbol.inlined.iter().rev().map(|inlined| frame(&inlined.name, inlined.code_info.as_ref()));
    inlined.chain([frame(&symbol.name, symbol.code_info.as_deref())]).collect()
}

/// Innermost first. `process` is the rank's, if we can look into it. A file is read only once its frames are asked for.
fn functions_in(
    symbolizer: &Symbolizer,
    stack: Vec<Frames>,
    process: Option<i32>,
) -> impl Iterator<Item = Frame> {
    stack.into_iter().flat_map(move |Frames { file, offsets }| {
        let file = Source::Elf(Elf::new(path_of(file.as_ref(), process)));
        offsets.into_iter().flat_map(move |offset| functions_at(symbolizer, &file, offset))
    })
}

/// Takes MPI's frames from the top of a stack. Returns the call that they are in, and the frames of the program.
fn leave_mpi(frames: impl Iterator<Item = Frame>) -> (Option<String>, impl Iterator<Item = Frame>) {
    let mut frames = frames.peekable();
    let ours =
        Vec::from_iter(std::iter::from_fn(|| frames.next_if(|it| it.c_call().is_some() || it.is_plumbing())));
    let call = ours.iter().find_map(Frame::c_call).or_else(|| ours.iter().rev().find_map(Frame::rust_call));
    (call.map(String::from), frames)
}

/// The same for a stack that begins within the call, maybe in another library.
fn call_in(
    symbolizer: &Symbolizer,
    stack: Vec<Frames>,
    process: Option<i32>,
) -> (Option<String>, impl Iterator<Item = Frame>) {
    leave_mpi(
        functions_in(symbolizer, stack, process).skip_while(|it| it.c_call().or(it.rust_call()).is_none()),
    )
}

fn first_place(mut frames: impl Iterator<Item = Frame>) -> Option<String> {
    frames.next()?.place()
}

/// Puts the scene's stacks into words.
pub(super) fn locate(symbolizer: &Symbolizer, scene: &mut Scene, process: Option<i32>) {
    let (call, frames) = call_in(symbolizer, std::mem::take(&mut scene.stack), process);
    (scene.call, scene.source) = (call, scene.source.take().or_else(|| first_place(frames)));
    for need in &mut scene.needs {
        need.origin = need.origin.take().and_then(|origin| match origin {
            Whereabouts::Stack(stack) => {
                first_place(call_in(symbolizer, stack, process).1).map(Whereabouts::Words)
            }
            words => Some(words),
        });
    }
}

/// A line for each function, from the innermost to `main`. One without a name is shown by its place in its file.
pub(super) fn backtrace(symbolizer: &Symbolizer, stack: Vec<Frames>, process: i32) -> Vec<String> {
    let mut lines = Vec::new();
    for frame in functions_in(symbolizer, stack, Some(process)).filter(|it| !it.is_plumbing()) {
        let source = frame.source.map_or(String::new(), |source| format!(" at {source}"));
        lines.push(frame.address.unwrap_or_else(|| frame.function.clone() + &source));
        if frame.function == "main" {
            break;
        }
    }
    lines
}

/// The functions from `main` on, and their lines. It leaves out those without a name, and what lies within an MPI call.
pub(super) fn outline(
    symbolizer: &Symbolizer,
    stack: Vec<Frames>,
    process: i32,
) -> Vec<(String, Option<String>)> {
    let mut frames = Vec::new();
    for frame in functions_in(symbolizer, stack, Some(process)) {
        if frame.c_call().is_some() {
            frames.clear();
        }
        let is_last = frame.function == "main";
        frames.push(frame);
        if is_last {
            break;
        }
    }
    let named = frames.into_iter().filter(|frame| !frame.function.is_empty());
    named.map(|frame| (frame.function, frame.source)).rev().collect()
}

/// For the profile: where the program has made the call that a stack is in, and where that function was called.
pub(super) fn namer() -> crate::profile::Namer {
    let symbolizer = symbolizer();
    Box::new(move |stack| {
        let (_, mut frames) = call_in(&symbolizer, stack, None);
        let here = frames.next();
        let caller = here.as_ref().filter(|it| it.function != "main").and_then(|_| frames.next());
        let words = |frame: Frame| frame.place().or(frame.address.map(|address| format!("in {address}")));
        here.into_iter().chain(caller.filter(|it| !it.is_plumbing())).map_while(words).collect()
    })
}

/// Where the program has made the MPI call that this stack of a rank on this host is in.
pub fn place_of(addresses: impl Iterator<Item = (OsString, u64)>) -> Option<String> {
    let stack = addresses.map(|(file, offset)| Frames { file, offsets: vec![offset] }).collect();
    // The stack begins outside the library, but maybe in a binding or a profiling layer.
    first_place(leave_mpi(functions_in(&symbolizer(), stack, None)).1).as_deref().map(super::table::text)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_mangled_names_are_demangled() {
        let names = ["f", "_ZN4mesh5relaxEi", "_ZN3app5solve17h0123456789abcdefE"].map(super::demangled);
        assert_eq!(names, ["f", "mesh::relax(int)", "app::solve"]);
    }
}
