//! Reads mpiexec's command line.
//!
//! The usual parsers do not fit: options are words with one dash, some take two values, and they
//! start again after each `:`.

mod config_file;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{env, slice};

use rankwire_settings::{Kind, Value};

use crate::error::Error;
use crate::placement::Binding;

/// What a command line asks for.
#[derive(Debug, PartialEq)]
pub enum Request {
    Help,
    Version,
    Job(Options),
}

#[derive(Debug, Default, PartialEq)]
pub struct Options {
    pub sections: Vec<Section>,
    pub variables: Variables,
    pub prepend_rank: bool,
    pub binding: Binding,
    /// In seconds, with 0 for no limit.
    pub timeout: Option<usize>,
}

/// Ranks that run the same command.
#[derive(Clone, Debug, PartialEq)]
pub struct Section {
    pub ranks: usize,
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// How many words of `command` to take as they are, even if one is `:`.
    pub literal_words: usize,
    pub directory: Option<PathBuf>,
    pub search_path: Option<OsString>,
    pub variables: Variables,
}

impl Default for Section {
    fn default() -> Self {
        Self {
            ranks: 1,
            command: Vec::new(),
            literal_words: 0,
            directory: None,
            search_path: None,
            variables: Variables::default(),
        }
    }
}

/// Changes to the environment, for a section or for the job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variables {
    pub inherit: Option<Inherit>,
    pub set: BTreeMap<OsString, OsString>,
}

/// Which of mpiexec's own variables the ranks get.
#[derive(Clone, Debug, PartialEq)]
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
    Ok(Request::Job(parser.options))
}

#[derive(Default)]
struct Parser {
    options: Options,
    config_file: Option<PathBuf>,
    question: Option<Request>,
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
            b"n" | b"np" | b"c" => section.ranks = flag.parsed("a number of ranks from 1 up", rank_count)?,
            b"argc" => section.literal_words = flag.parsed("a number of words from 1 up", rank_count)?,
            b"wdir" | b"wd" => section.directory = Some(flag.value()?.into()),
            b"path" => section.search_path = Some(flag.value()?.into()),
            b"env" => section.variables.set.extend([flag.assignment()?]),
            b"genv" => options.variables.set.extend([flag.assignment()?]),
            b"envall" => section.variables.inherit = Some(Inherit::All),
            b"genvall" => options.variables.inherit = Some(Inherit::All),
            b"envnone" => section.variables.inherit = Some(Inherit::Only(Vec::new())),
            b"genvnone" => options.variables.inherit = Some(Inherit::Only(Vec::new())),
            b"envlist" => section.variables.inherit = Some(flag.names()?),
            b"genvlist" => options.variables.inherit = Some(flag.names()?),
            // For the whole job, but each section may give the variable a value of its own.
            b"x" => {
                let (name, value) = flag.variable()?;
                if let Some(value) = value.map(OsStr::to_owned).or_else(|| env::var_os(name)) {
                    options.variables.set.entry(name.into()).or_insert_with(|| value.clone());
                    section.variables.set.insert(name.into(), value);
                }
            }
            b"configfile" | b"app" => self.config_file = Some(flag.value()?.into()),
            b"l" | b"prepend-rank" | b"tag-output" => options.prepend_rank = true,
            b"bind-to" => {
                options.binding = flag.parsed("none, hwthread, core, numa or socket", Binding::named)?
            }
            b"timeout" => options.timeout = Some(flag.parsed("a time such as 90, 5m or 2h", seconds)?),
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

/// One option, with the means to take its values.
struct Flag<'a, 'rest> {
    /// With its dashes, for messages.
    typed: &'a OsStr,
    name: &'a [u8],
    /// The value in `--name=value` or `-n4`, until it is taken.
    attached: Option<&'a OsStr>,
    rest: &'rest mut slice::Iter<'a, OsString>,
}

impl<'a, 'rest> Flag<'a, 'rest> {
    fn new(word: &'a OsStr, rest: &'rest mut slice::Iter<'a, OsString>) -> Self {
        let (typed, attached) = match word.as_bytes() {
            [b'-', b'n', count @ ..] if count.first().is_some_and(u8::is_ascii_digit) => {
                (OsStr::new("-n"), Some(OsStr::from_bytes(count)))
            }
            _ => split_assignment(word),
        };
        let name = typed.as_bytes().strip_prefix(b"--").unwrap_or(&typed.as_bytes()[1..]);
        Self { typed, name, attached, rest }
    }

    fn value(&mut self) -> Result<&'a OsStr, String> {
        let value = self.attached.take().or_else(|| self.rest.next().map(OsString::as_os_str));
        value.ok_or_else(|| format!("{} needs a value", self.typed.display()))
    }

    fn parsed<T>(&mut self, wanted: &str, parse: fn(&str) -> Option<T>) -> Result<T, String> {
        let value = self.value()?;
        value
            .to_str()
            .and_then(parse)
            .ok_or_else(|| format!("{} needs {wanted}, not {value:?}", self.typed.display()))
    }

    /// `NAME` or `NAME=VALUE`.
    fn variable(&mut self) -> Result<(&'a OsStr, Option<&'a OsStr>), String> {
        match split_assignment(self.value()?) {
            (name, _) if name.is_empty() => Err(format!("{} needs a variable's name", self.typed.display())),
            variable => Ok(variable),
        }
    }

    /// `NAME VALUE` or `NAME=VALUE`.
    fn assignment(&mut self) -> Result<(OsString, OsString), String> {
        let (name, value) = self.variable()?;
        Ok((name.into(), value.map_or_else(|| self.value(), Ok)?.into()))
    }

    /// `NAME,NAME,...`
    fn names(&mut self) -> Result<Inherit, String> {
        let names = self.value()?.as_bytes().split(|&byte| byte == b',');
        Ok(Inherit::Only(names.map(|name| OsStr::from_bytes(name.trim_ascii()).into()).collect()))
    }
}

fn split_assignment(word: &OsStr) -> (&OsStr, Option<&OsStr>) {
    let mut parts = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
    (parts.next().unwrap_or(word), parts.next())
}

/// Ranks are C ints.
fn rank_count(text: &str) -> Option<usize> {
    text.trim().parse::<i32>().ok().filter(|&count| count > 0)?.try_into().ok()
}

fn seconds(text: &str) -> Option<usize> {
    match Kind::Seconds.parse(text.as_ref())? {
        Value::Number(seconds) => Some(seconds),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Request, String> {
        parse(line.split_whitespace().map(OsString::from).collect()).map_err(|error| error.to_string())
    }

    #[test]
    fn spellings_mean_the_same() {
        let wanted = read("-n 4 -env A 1 -bind-to core -timeout 60 -l app").unwrap();
        for line in [
            "-np 4 -env A=1 --bind-to core --timeout 1m -prepend-rank app",
            "--np=4 --env A 1 --bind-to=CORE --timeout=60s --tag-output -- app",
            "-n4 --oversubscribe --allow-run-as-root --env=A=1 -bind-to core -timeout 60 --l app",
        ] {
            assert_eq!(read(line).unwrap(), wanted, "{line}");
        }
    }

    #[test]
    fn words_after_the_program_are_its_own() {
        let Ok(Request::Job(options)) = read("-n 2 a -n 3 --help -- : b") else { panic!() };
        let [first, second] = &options.sections[..] else { panic!() };
        assert_eq!((first.ranks, second.ranks), (2, 1));
        assert_eq!(first.command, ["a", "-n", "3", "--help", "--"]);
        assert_eq!(second.command, ["b"]);
    }

    #[test]
    fn a_colon_within_argc_is_an_argument() {
        for line in ["-argc 3 a : : : b", "-argc 3 -- a : : : b"] {
            let Ok(Request::Job(options)) = read(line) else { panic!() };
            let commands: Vec<_> = options.sections.iter().map(|section| &section.command[..]).collect();
            assert_eq!(commands, [&["a", ":", ":"][..], &["b"]]);
        }
    }

    #[test]
    fn mistakes_are_named() {
        for (line, problem) in [
            ("", "no program to run"),
            ("a :", "no program to run"),
            ("-n 2 : a", "a section has no program"),
            ("--", "no program follows"),
            ("-n", "-n needs a value"),
            ("-np 0 a", r#"-np needs a number of ranks from 1 up, not "0""#),
            ("-n ./a", r#"not "./a""#),
            ("-n 3000000000 a", r#"not "3000000000""#),
            ("-env A", "-env needs a value"),
            ("-x =1 a", "-x needs a variable's name"),
            ("--oversubscribe=no a", "--oversubscribe takes no value"),
            ("-bind-to rack a", r#"not "rack""#),
            ("-frob a", "unknown option -frob"),
            ("- a", "unknown option -"),
            ("-configfile f a", "not both"),
        ] {
            let error = read(line).unwrap_err();
            assert!(error.contains(problem), "{line}: {error}");
        }
    }
}
