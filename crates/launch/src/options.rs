//! Reads mpiexec's command line.
//!
//! The usual parsers do not fit: options are words with one dash, some take two values, and they
//! start again after each `:`.

pub mod checkpoint;
mod config_file;
mod flag;
pub mod help;
mod placement;
pub mod profile;
mod table;
mod values;

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use self::flag::Flag;
use self::table::{Action, Row};
use crate::error::Error;
use crate::hosts::layout::Mapping;
use crate::hosts::{Entry, Source};
use crate::input::Readers;
use crate::placement::Policy;
use crate::style::Style;

/// What a command line asks for.
#[derive(Debug, PartialEq)]
pub enum Request {
    Help,
    FullHelp,
    Version,
    Job(Box<Options>),
}

#[derive(Debug, Default, PartialEq)]
pub struct Options {
    pub sections: Vec<Section>,
    pub variables: Variables,
    pub style: Style,
    pub readers: Readers,
    pub prints_exit_codes: bool,
    pub placement: Policy,
    pub rank_file: Option<PathBuf>,
    pub avoids_this_host: bool,
    pub reports_bindings: bool,
    /// Whether to draw the placement and start nothing.
    pub is_rehearsal: bool,
    pub universe_size: Option<usize>,
    pub wishes: profile::Wishes,
    pub checkpoints: checkpoint::Wishes,
    /// In seconds, with 0 for no limit.
    pub timeout: Option<usize>,
    pub debugged_rank: Option<usize>,
    pub survives_deaths: bool,
    pub mapping: Mapping,
    pub launcher_command: Option<OsString>,
    /// Other launchers' options that mean nothing to us.
    pub ignored: Vec<String>,
}

impl Options {
    fn set(&mut self, variable: &str, value: impl Into<OsString>) {
        self.variables.set.insert(variable.into(), value.into());
    }
}

/// Ranks that run the same command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Section {
    /// One for each slot, if the user does not say.
    pub ranks: Option<usize>,
    /// The counts of `-soft`, until the parser has chosen one.
    #[serde(skip)]
    pub soft: Option<String>,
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
    /// We can start any number of ranks, so the largest count wins.
    fn soften(&mut self) -> Result<(), String> {
        let Some(counts) = self.soft.take() else { return Ok(()) };
        let count = values::softest(&counts, self.ranks.unwrap_or(i32::MAX as usize));
        let problem =
            || format!("-soft needs counts such as 1,2:16:2, one of which -n allows, not {counts:?}");
        self.ranks = Some(count.ok_or_else(problem)?);
        Ok(())
    }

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
    AllBut(Vec<OsString>),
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
    let is_plain = config_file.is_none()
        && question.is_none()
        && options.checkpoints.directory.is_none()
        && !options.is_rehearsal;
    match section {
        Some(Section {
            ranks: None,
            soft: None,
            directory: None,
            search_path: None,
            variables,
            hosts: own,
            ..
        }) if is_plain && options.sections.is_empty() => {
            options.variables.set.extend(variables.set);
            Ok((options, own.or(hosts)))
        }
        _ => Err(Error::Usage(
            "a restart keeps the job's programs, ranks and directories; try `rankwire restart --help`".into(),
        )),
    }
}

#[derive(Default)]
pub struct Parser {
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
            section.soften()?;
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
        let typed = flag.typed.display();
        let Some(row @ Row(_, text, action)) = table::find(flag.name, self.is_restart) else {
            return Err(format!("unknown option {typed}; try `mpiexec -help`"));
        };
        match action {
            Action::Switch(act) => act(&mut self.options),
            Action::ForJob(act) => act(&mut self.options, &mut flag)?,
            Action::ForSection(act) => act(section, &mut flag)?,
            Action::ForParser(act) => act(self, section, &mut flag)?,
            Action::Question(request) => self.question = Some(request()),
            Action::Synonym => {
                let value = row.placeholders().next().map(|name| flag.value().map(|value| (name, value)));
                let words = expand(text, value.transpose()?);
                self.apply(Flag::new(&words[0], &mut words[1..].iter()), section)
                    .map_err(|problem| format!("{typed} stands for {text}, and {problem}"))?;
            }
            Action::Usual => {}
            Action::Ignored => {
                let values = row.placeholders().filter_map(|name| match name.starts_with('[') {
                    true => flag.value_unless_option().map(Ok),
                    false => Some(flag.value()),
                });
                let values = values.collect::<Result<Vec<_>, _>>()?;
                self.ignore(flag.typed, values.first().copied());
            }
            Action::Refused => return Err(format!("{typed} is not supported; {text}")),
        }
        match flag.attached {
            Some(_) => Err(format!("{typed} takes no value")),
            None => Ok(()),
        }
    }

    /// The first value tells one `--mca` from the next.
    fn ignore(&mut self, typed: &OsStr, value: Option<&OsStr>) {
        let value = value.map(|value| format!(" {}", value.display())).unwrap_or_default();
        self.options.ignored.push(format!("{}{value}", typed.display()));
    }

    /// Of Open MPI's parameters, one changes what the ranks get: a list of what `-x` takes.
    fn parameter(&mut self, section: &mut Section, flag: &mut Flag<'_, '_>) -> Result<(), String> {
        let (name, value) = (flag.value()?, flag.value()?);
        if name != "mca_base_env_list" {
            self.ignore(flag.typed, Some(name));
            return Ok(());
        }
        for variable in value.as_bytes().split(|&byte| byte == b';').filter(|it| !it.is_empty()) {
            let words = [OsStr::from_bytes(variable).to_owned()];
            self.export(section, &mut Flag::new(flag.typed, &mut words.iter()))?;
        }
        Ok(())
    }

    /// `-x` is for the whole job, but each section may give the variable a value of its own.
    fn export(&mut self, section: &mut Section, flag: &mut Flag<'_, '_>) -> Result<(), String> {
        let (name, value) = flag.variable()?;
        if let Some(value) = value.map(OsStr::to_owned).or_else(|| env::var_os(name)) {
            self.options.variables.set.entry(name.into()).or_insert_with(|| value.clone());
            section.variables.set.insert(name.into(), value);
        }
        Ok(())
    }
}

/// The words that a synonym stands for, with its value in the place of the placeholder.
fn expand(text: &str, value: Option<(&str, &OsStr)>) -> Vec<OsString> {
    let fill = |word: &str| {
        let (placeholder, value) = value?;
        let (before, after) = word.split_once(placeholder)?;
        Some([before, after].map(OsStr::new).join(value))
    };
    text.split(' ').map(|word| fill(word).unwrap_or_else(|| word.into())).collect()
}

#[cfg(test)]
mod tests;
