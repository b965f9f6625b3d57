//! Where the records end up, on mpiexec's host.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rankwire_sys::host;

use super::arrows::MAX_WAITING;
use super::lateness::Lateness;
use super::note::{Batch, Note};
use super::totals::Totals;
use super::trace_file::TraceFile;
use super::{page, table};
use crate::error::Error;
use crate::job::Job;

/// What is left to say once the job is over.
#[derive(Default)]
pub struct Epilogue {
    /// For standard error.
    pub text: String,
    pub has_failed: bool,
}

impl Epilogue {
    pub fn failed(reason: String) -> Self {
        Self { text: crate::line(reason), has_failed: true }
    }

    fn check(&mut self, written: io::Result<()>, path: &Path) {
        if let Err(cause) = written {
            self.text += &crate::line(unwritable(path, cause));
            self.has_failed = true;
        }
    }
}

pub struct Results {
    /// The moment that the trace calls zero.
    pub origin: u64,
    totals: Totals,
    lateness: Lateness,
    prints_profile: bool,
    trace: Option<(PathBuf, TraceFile)>,
    report: Option<(PathBuf, File)>,
}

impl Results {
    pub fn open(job: &Job) -> Result<Self, Error> {
        let (trace, report) = (open(&job.wishes.trace)?, open(&job.wishes.report)?);
        let files = || trace.iter().chain(&report).filter(|(path, _)| path.is_file());
        let identity = |file: &File| file.metadata().map(|metadata| (metadata.dev(), metadata.ino())).ok();
        if let [(_, one), (_, other)] = files().collect::<Vec<_>>()[..]
            && identity(one) == identity(other)
        {
            return Err(Error::Usage("-trace and -report name the same file".into()));
        }
        // Only now, so that a mistake in one name leaves the other file as it was.
        files().try_for_each(|(path, file)| file.set_len(0).map_err(|cause| unwritable(path, cause)))?;
        let start = |(path, file): (PathBuf, File)| {
            TraceFile::new(file).map_err(|cause| unwritable(&path, cause)).map(|trace| (path, trace))
        };
        let trace = trace.map(start).transpose()?;
        let (origin, totals) = (host::nanoseconds(), Totals::new(job));
        Ok(Self {
            origin,
            totals,
            lateness: Lateness::new(job.size),
            prints_profile: job.wishes.profile,
            trace,
            report,
        })
    }

    pub fn take(&mut self, note: Note) {
        match note {
            Note::Summary(summary) => self.totals.add(*summary),
            Note::Batch(Batch { text, ends, meetings }) => {
                self.lateness.add(meetings);
                if let Some((_, trace)) = &mut self.trace {
                    trace.add(text, ends);
                }
            }
            Note::Question | Note::Answer(_) => {}
        }
    }

    pub fn finish(mut self) -> Epilogue {
        self.lateness.finish();
        self.totals.add_lateness(self.lateness);
        let mut epilogue = Epilogue::default();
        if self.prints_profile {
            epilogue.text += &table::write(&self.totals);
        }
        epilogue.text.extend(self.totals.gap().map(crate::line));
        if let Some((path, trace)) = self.trace {
            if trace.arrows.has_given_up() {
                epilogue.text += &crate::line(format_args!(
                    "the trace's arrows stop where more than {MAX_WAITING} messages were under way"
                ));
            }
            epilogue.check(trace.finish(), &path);
        }
        if let Some((path, mut file)) = self.report {
            epilogue.check(file.write_all(page::write(&self.totals).as_bytes()), &path);
        }
        epilogue
    }
}

fn open(name: &Option<OsString>) -> Result<Option<(PathBuf, File)>, Error> {
    let Some(path) = name.as_ref().map(PathBuf::from) else { return Ok(None) };
    // If the file's name is forgotten, the program's takes its place.
    if is_program(&path) {
        return Err(unwritable(&path, io::Error::other("it is a program")));
    }
    let file = fs::OpenOptions::new().write(true).create(true).truncate(false).open(&path);
    file.map_err(|cause| unwritable(&path, cause)).map(|file| Some((path, file)))
}

fn is_program(path: &Path) -> bool {
    let mut start = [0; 4];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && (start == *b"\x7fELF" || start.starts_with(b"#!"))
}

fn unwritable(path: &Path, cause: io::Error) -> Error {
    Error::Usage(format!("cannot write {}: {cause}", path.display()))
}
