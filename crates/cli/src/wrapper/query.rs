//! The questions that build systems put to a wrapper, in MPICH's words and in Open MPI's.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use anyhow::{Result, bail};

#[derive(Clone, Copy, PartialEq)]
pub enum Query {
    LinkCommand,
    CompileCommand,
    Compiler,
    CompileFlags,
    LinkFlags,
    /// What follows this option, wherever it is given.
    ValuesOf(&'static str),
}

impl Query {
    /// `None` for an argument of the compiler's.
    pub fn named(argument: &OsStr) -> Result<Option<Query>> {
        let word = argument.to_str().unwrap_or_default();
        let word = word.strip_prefix('-').filter(|rest| rest.starts_with("-showme")).unwrap_or(word);
        Ok(Some(match word {
            "-show" | "-link-info" | "-link_info" | "-showme" => Query::LinkCommand,
            "-compile-info" | "-compile_info" => Query::CompileCommand,
            "-show-compile-info" | "-showme:compile" => Query::CompileFlags,
            "-show-link-info" | "-showme:link" => Query::LinkFlags,
            "-showme:command" => Query::Compiler,
            "-showme:incdirs" => Query::ValuesOf("-I"),
            "-showme:libdirs" => Query::ValuesOf("-L"),
            "-showme:libs" => Query::ValuesOf("-l"),
            // Build systems take an answer to `-showme:version` to mean that we are Open MPI.
            _ if word.starts_with("-showme") => {
                bail!("cannot answer {}: this is Rankwire, not Open MPI; use -show", argument.display())
            }
            _ => return Ok(None),
        }))
    }

    pub fn is_about_linking(self) -> bool {
        !matches!(self, Query::CompileCommand | Query::CompileFlags)
    }

    pub fn wants_the_command(self) -> bool {
        matches!(self, Query::LinkCommand | Query::CompileCommand)
    }

    /// `command` is `compiler` with more arguments.
    pub fn answer<'a>(self, compiler: &Command, command: &'a Command) -> Vec<&'a [u8]> {
        let words = || [command.get_program()].into_iter().chain(command.get_args()).map(OsStr::as_bytes);
        let start_of_flags = 1 + compiler.get_args().len();
        let flags = words().skip(start_of_flags);
        match self {
            Query::LinkCommand | Query::CompileCommand => words().collect(),
            Query::Compiler => words().take(start_of_flags).collect(),
            Query::CompileFlags => flags.collect(),
            Query::LinkFlags => flags.skip_while(|flag| !flag.starts_with(b"-L")).collect(),
            Query::ValuesOf(option) => {
                flags.filter_map(|flag| flag.strip_prefix(option.as_bytes())).collect()
            }
        }
    }
}
