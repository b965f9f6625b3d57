//! Reads mpiexec's command line.
//!
//! The usual parsers do not fit: options are words with one dash, some take two values, and they
//! start again after each `:`.

pub mod checkpoint;
mod config_file;
mod flag;
pub mod profile;

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use rankwire_settings::{Kind, Value};
use serde::{Deserialize, Serialize};

use self::checkpoint::{Choice, Sequel};
use self::flag::Flag;
use crate::error::Error;
use crate::hosts::layout::Mapping;
use crate::hosts::{Entry, Source};
use crate::launcher::Method;
use crate::placement::Binding;

const TIME: &str = "a time such as 90, 5m or 2h";
const RANKS: &str = "a number of ranks from 1 up";

/// What a command line asks for.
#[derive(Debug, PartialEq)]
pub enum Request {
    Help,
    Version,
    Job(Box<Options>),
}

#[derive(Debug, Default, PartialEq)]
pub struct Options {
    pub sections: Vec<Section>,
    pub variables: Variables,
    pub prepend_rank: bool,
    pub binding: Binding,
    pub wishes: profile::Wishes,
    pub checkpoints: checkpoint::Wishes,
    /// In seconds, with 0 for no limit.
    pub timeout: Option<usize>,
    pub survives_deaths: bool,
    pub mapping: Mapping,
    pub launcher: Option<Method>,
    pub launcher_command: Option<OsString>,
}

/// Ranks that run the same command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Section {
    /// One for each slot, if the user does not say.
    pub ranks: Option<usize>,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// How many words of `command` to take as they are, even if one is `:`.
    pub literal_words: usize,
    pub directory: Option<OsString>,
    pub search_path: Option<OsString>,
    pub variables: Variables,
    /// Other hosts are told only which ranks are theirs.
    #[serde(skip)]
    pub hosts: Option<Source>,
}

impl Section {
    fn add_hosts(&mut self, more: Vec<Entry>) {
        match &mut self.hosts {
            Some(Source::List(entries)) => entries.extend(more),
            hosts => *hosts = Some(Source::List(more)),
        }
    }
}

/// Changes to the environment, for a section or for the job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Variables {
    pub inherit: Option<Inherit>,
    pub set: BTreeMap<OsString, OsString>,
}

/// Which of mpiexec's own variables the ranks get.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Inherit {
    All,
    Only(Vec<OsString>),
}

pub fn parse(arguments: Vec<OsString>) -> Result<Request, Error> {
    let mut parser = Parser::default();
    let unfinished = parser.read(&arguments, &Section::default()).map_err(Error::Usage)?;
    if let Some(request) = parser.question {
        return Ok(request);
    }
    match (parser.config_file.take(), unfinished) {
        // Options beside `-configfile` are the defaults of its sections.
        (Some(file), Some(defaults)) if parser.options.sections.is_empty() => {
            config_file::read(&file, |words| parser.read_line(words, &defaults))?;
            if parser.options.sections.is_empty() {
                return Err(Error::Usage(format!("{} names no program", file.display())));
            }
        }
        (Some(_), _) => return Err(Error::Usage("give either -configfile or a program, not both".into())),
        (None, Some(_)) => return Err(Error::Usage("no program to run; try `mpiexec -help`".into())),
        (None, None) => {}
    }
    Ok(Request::Job(Box::new(parser.options)))
}

/// Those of `rankwire restart`, which has its programs already, and the hosts that they name.
pub fn parse_for_restart(arguments: &[OsString]) -> Result<(Options, Option<Source>), Error> {
    let mut parser = Parser { is_restart: true, ..Parser::default() };
    let section = parser.read(arguments, &Section::default()).map_err(Error::Usage)?;
    let Parser { mut options, config_file, question, hosts, .. } = parser;
    let is_plain = config_file.is_none() && question.is_none() && options.checkpoints.directory.is_none();
    match section {
        Some(Section { ranks: None, directory: None, search_path: None, variables, hosts: own, .. })
            if is_plain && options.sections.is_empty() =>
        {
            options.variables.set.extend(variables.set);
            Ok((options, own.or(hosts)))
        }
        _ => Err(Error::Usage(
            "a restart keeps the job's programs, ranks and directories; try `rankwire restart --help`".into(),
        )),
    }
}

#[derive(Default)]
struct Parser {
    is_restart: bool,
    options: Options,
    config_file: Option<PathBuf>,
    question: Option<Request>,
    /// The last `-hosts` or `-f`, which holds for the sections that follow too.
    hosts: Option<Source>,
}

impl Parser {
    /// Adds the sections in `words`. If the last has no program, it is returned instead.
    fn read(&mut self, words: &[OsString], defaults: &Section) -> Result<Option<Section>, String> {
        let mut words = words.iter();
        let mut section = defaults.clone();
        while let Some(word) = words.next() {
            if word == ":" {
                return Err("a section has no program before its `:`".into());
            }
            if word != "--" && word.as_bytes().starts_with(b"-") {
                self.apply(Flag::new(word, &mut words), &mut section)?;
                continue;
            }
            let rest = words.as_slice();
            let literal = section.literal_words.saturating_sub(usize::from(word != "--"));
            let colon = (literal..rest.len()).find(|&place| rest[place] == ":");
            section.command.extend((word != "--").then(|| word.clone()));
            section.command.extend_from_slice(&rest[..colon.unwrap_or(rest.len())]);
            if section.command.is_empty() {
                return Err("no program follows `--`".into());
            }
            section.hosts = section.hosts.or_else(|| self.hosts.clone());
            self.options.sections.push(section);
            let Some(colon) = colon else { return Ok(None) };
            (words, section) = (rest[colon + 1..].iter(), defaults.clone());
        }
        Ok(Some(section))
    }

    /// A line of a config file holds sections, or nothing but options for the whole job.
    fn read_line(&mut self, words: &[OsString], defaults: &Section) -> Result<(), String> {
        let unfinished = self.read(words, defaults)?;
        if self.config_file.is_some() || self.question.is_some() {
            return Err("-configfile, -help and -version belong on the command line".into());
        }
        if unfinished.is_some_and(|section| section != *defaults) {
            return Err("no program to run".into());
        }
        Ok(())
    }

    fn apply(&mut self, mut flag: Flag<'_, '_>, section: &mut Section) -> Result<(), String> {
        let options = &mut self.options;
        match flag.name {
            b"n" | b"np" | b"c" => section.ranks = Some(flag.parsed(RANKS, rank_count)?),
            b"argc" => section.literal_words = flag.parsed("a number of words from 1 up", rank_count)?,
            b"wdir" | b"wd" => section.directory = Some(flag.value()?.into()),
            b"path" => section.search_path = Some(flag.value()?.into()),
            b"env" => section.variables.set.extend([flag.assignment()?]),
            b"genv" => options.variables.set.extend([flag.assignment()?]),
            b"envall" => section.variables.inherit = Some(Inherit::All),
            b"genvall" => options.variables.inherit = Some(Inherit::All),
            b"envnone" => section.variables.inherit = Some(Inherit::Only(Vec::new())),
            b"genvnone" => options.variables.inherit = Some(Inherit::Only(Vec::new())),
            b"envlist" => section.variables.inherit = Some(Inherit::Only(flag.names()?)),
            b"genvlist" => options.variables.inherit = Some(Inherit::Only(flag.names()?)),
            // For the whole job, but each section may give the variable a value of its own.
            b"x" => {
                let (name, value) = flag.variable()?;
                if let Some(value) = value.map(OsStr::to_owned).or_else(|| env::var_os(name)) {
                    options.variables.set.entry(name.into()).or_insert_with(|| value.clone());
                    section.variables.set.insert(name.into(), value);
                }
            }
            b"host" | b"H" => section.add_hosts(flag.hosts()?),
            b"hosts" => self.hosts = Some(Source::List(flag.hosts()?)),
            b"f" | b"hostfile" | b"machinefile" => self.hosts = Some(Source::File(flag.value()?.into())),
            b"ppn" | b"N" | b"npernode" => options.mapping.per_host = Some(flag.parsed(RANKS, rank_count)?),
            b"map-by" => {
                let Mapping { per_host, by_node } =
                    flag.parsed("slot, core, node or ppr:COUNT:node", mapping)?;
                options.mapping = Mapping { per_host: per_host.or(options.mapping.per_host), by_node };
            }
            b"launcher" => options.launcher = Some(flag.parsed("ssh, slurm or fork", Method::named)?),
            b"launcher-exec" => options.launcher_command = Some(flag.value()?.into()),
            b"iface" => _ = options.variables.set.insert("RANKWIRE_IFACE".into(), flag.value()?.into()),
            b"memory-alloc-kinds" | b"mpi-memory-alloc-kinds" => {
                options.variables.set.insert("RANKWIRE_MEMORY_ALLOC_KINDS".into(), flag.value()?.into());
            }
            b"configfile" | b"app" => self.config_file = Some(flag.value()?.into()),
            b"l" | b"prepend-rank" | b"tag-output" => options.prepend_rank = true,
            b"profile" => options.wishes.profile = true,
            b"trace" => options.wishes.trace = Some(flag.value()?.into()),
            b"report" => options.wishes.report = Some(flag.value()?.into()),
            b"bind-to" => {
                options.binding = flag.parsed("none, hwthread, core, numa or socket", Binding::named)?
            }
            b"timeout" => options.timeout = Some(flag.parsed(TIME, seconds)?),
            b"strict" => _ = options.variables.set.insert("RANKWIRE_STRICT".into(), "1".into()),
            b"disable-auto-cleanup" => options.survives_deaths = true,
            b"checkpoint-dir" => options.checkpoints.directory = Some(flag.value()?.into()),
            b"checkpoint-every" => options.checkpoints.every = Some(flag.parsed(TIME, seconds)?),
            b"checkpoint-signal" => {
                options.checkpoints.signal =
                    Some(flag.parsed(checkpoint::SIGNAL_NAMES, checkpoint::signal_named)?)
            }
            b"wave" if self.is_restart => {
                options.checkpoints.wave =
                    Some(flag.parsed("a wave's number", |text| text.trim().parse().ok())?)
            }
            b"changed-files" if self.is_restart => {
                options.checkpoints.changed_files = Some(flag.parsed("rewind or keep", Choice::named)?)
            }
            b"input" if self.is_restart => {
                options.checkpoints.sequel = Some(flag.parsed("same or rest", Sequel::named)?)
            }
            // Open MPI has to be asked for what we do anyway.
            b"oversubscribe" | b"allow-run-as-root" => {}
            b"h" | b"help" => self.question = Some(Request::Help),
            b"V" | b"version" => self.question = Some(Request::Version),
            _ => return Err(format!("unknown option {}; try `mpiexec -help`", flag.typed.display())),
        }
        match flag.attached {
            Some(_) => Err(format!("{} takes no value", flag.typed.display())),
            None => Ok(()),
        }
    }
}

/// Ranks are C ints.
fn rank_count(text: &str) -> Option<usize> {
    text.trim().parse::<i32>().ok().filter(|&count| count > 0)?.try_into().ok()
}

fn mapping(text: &str) -> Option<Mapping> {
    let text = text.to_ascii_lowercase();
    match text.strip_suffix(":oversubscribe").unwrap_or(&text).split(':').collect::<Vec<_>>()[..] {
        ["slot" | "core" | ""] => Some(Mapping::default()),
        ["node"] => Some(Mapping { per_host: None, by_node: true }),
        ["ppr", count, "node"] => Some(Mapping { per_host: Some(rank_count(count)?), by_node: false }),
        _ => None,
    }
}

fn seconds(text: &str) -> Option<usize> {
    match Kind::Seconds.parse(text.as_ref())? {
        Value::Number(seconds) => Some(seconds),
        _ => None,
    }
}

#[cfg(test)]
mod tests;
