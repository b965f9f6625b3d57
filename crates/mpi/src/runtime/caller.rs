//! Reading from the stack which MPI call a thread is in. That costs the calls themselves nothing.

struct Frame {
    function: String,
    source: Option<String>,
}

impl Frame {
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

/// Innermost first, with those that were inlined.
fn frames() -> Vec<Frame> {
    let mut frames = Vec::new();
    backtrace::trace(|frame| {
        let before = frames.len();
        backtrace::resolve_frame(frame, |symbol| {
            let function = symbol.name().map(|name| format!("{name:#}")).unwrap_or_default();
            let file = symbol.filename().and_then(|path| path.file_name());
            let source = file.zip(symbol.lineno()).map(|(file, line)| format!("{}:{line}", file.display()));
            frames.push(Frame { function, source });
        });
        if frames.len() == before {
            frames.push(Frame { function: String::new(), source: None });
        }
        true
    });
    frames
}

/// The call, and the line that made it.
pub(super) fn locate() -> (Option<String>, Option<String>) {
    let frames = frames();
    let Some(start) = frames.iter().position(|frame| frame.c_call().or(frame.rust_call()).is_some()) else {
        return (None, None);
    };
    let ours = frames[start..].iter().take_while(|frame| frame.c_call().is_some() || frame.is_plumbing());
    let call =
        ours.clone().find_map(Frame::c_call).or_else(|| ours.clone().filter_map(Frame::rust_call).last());
    (call.map(String::from), frames.get(start + ours.count()).and_then(|frame| frame.source.clone()))
}
