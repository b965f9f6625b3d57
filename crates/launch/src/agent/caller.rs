//! Telling from a thread's stack which MPI call it is in, and where the program has made it.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Symbolized, Symbolizer};
use rankwire_job::answer::{Frames, Scene};

#[derive(Default)]
struct Frame {
    function: String,
    source: Option<String>,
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

    fn rust_call(&self) -> Option<&str> {
        let path = self.function.strip_prefix("rankwire::").filter(|path| !path.contains("{{closure}}"))?;
        path.rsplit("::").next()
    }

    /// Whether it may stand between a call and the program: Fortran's wrappers, or Rust's closures.
    fn is_plumbing(&self) -> bool {
        let name = self.function.trim_start_matches('<');
        let is_fortran = name.trim_start_matches('p').starts_with("mpi") && name.ends_with('_');
        is_fortran
            || name.contains("entry_points::")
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

/// The functions at one address, innermost first.
fn functions_at(symbolizer: &Symbolizer, file: &Source, offset: u64) -> Vec<Frame> {
    let Ok(Symbolized::Sym(symbol)) = symbolizer.symbolize_single(file, Input::FileOffset(offset)) else {
        return vec![Frame::default()];
    };
    let frame = |function: &str, code: Option<&CodeInfo>| {
        let line = |code: &CodeInfo| {
            Some(format!("{}:{}", Path::new(&code.file).file_name()?.display(), code.line?))
        };
        Frame { function: function.into(), source: code.and_then(line) }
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

/// Fills in the scene's call and source from its stack.
pub(super) fn locate(symbolizer: &Symbolizer, scene: &mut Scene, process: Option<i32>) {
    let frames = functions_in(symbolizer, std::mem::take(&mut scene.stack), process);
    let mut frames = frames.skip_while(|frame| frame.c_call().or(frame.rust_call()).is_none()).peekable();
    let ours =
        Vec::from_iter(std::iter::from_fn(|| frames.next_if(|it| it.c_call().is_some() || it.is_plumbing())));
    let call = ours.iter().find_map(Frame::c_call).or_else(|| ours.iter().rev().find_map(Frame::rust_call));
    (scene.call, scene.source) = (call.map(String::from), frames.next().and_then(|frame| frame.place()));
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

/// Where the program has made the MPI call that this stack of a rank on this host is in.
pub fn place_of(addresses: impl Iterator<Item = (OsString, u64)>) -> Option<String> {
    let stack = addresses.map(|(file, offset)| Frames { file, offsets: vec![offset] }).collect();
    // The stack begins outside the library, but maybe in a binding or a profiling layer.
    let symbolizer = Symbolizer::new();
    let frame = functions_in(&symbolizer, stack, None).find(|it| it.c_call().is_none() && !it.is_plumbing());
    frame?.place().as_deref().map(super::table::text)
}
