//! Reads host files, in MPICH's form and in Open MPI's.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::Entry;
use super::list::{self, slot_count};
use crate::error::Error;

/// Room for a line for each core of a large machine. The limit is for mistakes such as `/dev/zero`.
const MAX_SIZE: u64 = 32 << 20;

/// Adds the hosts of a line with these words.
type LineParser = fn(&[String], &mut Vec<Entry>) -> Result<(), String>;

pub fn read(file: &Path) -> Result<Vec<Entry>, Error> {
    read_by(file, parse_line)
}

pub fn read_by(file: &Path, parse_line: LineParser) -> Result<Vec<Entry>, Error> {
    match parse_by(&text(file)?, parse_line) {
        Ok(entries) if entries.is_empty() => Err(Error::Usage(format!("{} names no host", file.display()))),
        Ok(entries) => Ok(entries),
        Err((line, problem)) => Err(Error::Line { file: file.into(), line, problem }),
    }
}

pub fn text(file: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|opened| opened.take(MAX_SIZE + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::File { file: file.into(), cause })?;
    if bytes.len() as u64 > MAX_SIZE {
        return Err(Error::Usage(format!("{} is too large for a host file", file.display())));
    }
    // Only a comment can have other letters than ASCII's, so its encoding does not matter.
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Passes on the words of each line, without its comment. An error has the number of its line.
pub fn each_line(
    text: &str,
    mut take: impl FnMut(&[String]) -> Result<(), String>,
) -> Result<(), (usize, String)> {
    for (number, line) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
        if line.contains('\0') {
            return Err((number, "there is a NUL byte; if the file is in UTF-16, save it as UTF-8".into()));
        }
        // Files that were joined have byte-order marks in the middle too.
        let words = words(line.trim_start_matches('\u{feff}').split('#').next().unwrap_or_default());
        if !words.is_empty() {
            take(&words).map_err(|problem| (number, problem))?;
        }
    }
    Ok(())
}

fn parse_by(text: &str, parse_line: LineParser) -> Result<Vec<Entry>, (usize, String)> {
    let mut entries = Vec::new();
    each_line(text, |words| parse_line(words, &mut entries))?;
    entries.retain(|entry| entry.slots > 0);
    Ok(entries)
}

fn parse_line(words: &[String], entries: &mut Vec<Entry>) -> Result<(), String> {
    let Some((hosts, fields)) = words.split_first() else { return Ok(()) };
    let (mut slots, mut max_slots, mut user) = (None, None, None);
    for field in fields {
        let unknown = || format!("cannot use {field:?}; a line is HOST, HOST:COUNT or HOST slots=COUNT");
        let (key, value) = field.split_once('=').ok_or_else(unknown)?;
        let is_repeated = match key.to_ascii_lowercase().as_str() {
            "slots" | "cpu" | "count" => slots.replace(slot_count(value)?).is_some(),
            "max_slots" | "max-slots" => max_slots.replace(slot_count(value)?).is_some(),
            "user" | "username" => user.replace(value).is_some(),
            "binding" => return Err(format!("cannot use {field:?}; use -bind-to or -rankfile")),
            _ => return Err(unknown()),
        };
        if is_repeated {
            return Err(format!("{key} is given twice"));
        }
    }
    let first = entries.len();
    list::append(hosts, slots.or(max_slots), entries)?;
    if let Some(user) = user {
        for entry in &mut entries[first..] {
            entry.name = format!("{user}@{}", entry.name);
            list::check_name(&entry.name)?;
        }
    }
    Ok(())
}

/// Spaces around `=`, `:` and `,` do not part words.
fn words(line: &str) -> Vec<String> {
    const JOINTS: [char; 3] = ['=', ':', ','];
    let mut words: Vec<String> = Vec::new();
    for piece in line.split_whitespace() {
        match words.last_mut() {
            Some(word) if word.ends_with(JOINTS) || piece.starts_with(JOINTS) => word.push_str(piece),
            _ => words.push(piece.into()),
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(text: &str) -> Result<Vec<Entry>, (usize, String)> {
        parse_by(text, parse_line)
    }

    /// A line in one of the ways that people write it, and what it means.
    fn line() -> impl Strategy<Value = (String, Vec<Entry>)> {
        let forms =
            select(&["H:N", "H : N", "H slots=N", "H\tSlots = N max_slots=999", "H max-slots=N", "H"]);
        let range = prop::option::of((0..120usize, 1..4usize));
        let host = ("[a-z][a-z0-9.-]{0,9}", range, 1..200usize, forms, "[ \t]{0,2}", "( ?#[ -~é]{0,12})?");
        let host = host.prop_map(|(stem, range, slots, form, indent, comment)| {
            let (pattern, names) = match range {
                None => (stem.clone(), vec![stem]),
                Some((first, count)) => (
                    format!("{stem}[{first:02}-{:02}]", first + count - 1),
                    (first..first + count).map(|number| format!("{stem}{number:02}")).collect(),
                ),
            };
            let text = form.replace('N', &slots.to_string()).replace('H', &pattern);
            let slots = if form == "H" { 1 } else { slots };
            (indent + &text + &comment, names.into_iter().map(|name| Entry { name, slots }).collect())
        });
        prop_oneof![4 => host, 1 => "[ \t]{0,2}(#[ -~]{0,12})?".prop_map(|text| (text, Vec::new()))]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn every_spelling_gives_the_same_hosts(
            lines in vec(line(), 0..8),
            ending in select(&["\n", "\r\n", "\r"]),
            mark in select(&["", "\u{feff}"]),
        ) {
            let (texts, entries): (Vec<_>, Vec<_>) = lines.into_iter().unzip();
            prop_assert_eq!(parse(&(mark.to_owned() + &texts.join(ending))), Ok(entries.concat()));
        }

        #[test]
        fn a_bad_line_is_reported_with_its_number(
            lines in vec(line(), 0..8),
            ending in select(&["\n", "\r\n", "\r"]),
            bad in select(&["a b", "a 4", "a:x", "a slots=-1", "a:2 slots=3", "a cpu=1 slots=1", "-a", "a user=-l", "n[2-1]"]),
        ) {
            let before: String = lines.iter().map(|(text, _)| text.clone() + ending).collect();
            let number = parse(&format!("{before}{bad}{ending}c")).map_err(|(number, _)| number);
            prop_assert_eq!(number, Err(lines.len() + 1));
        }

        #[test]
        fn no_text_yields_a_name_that_could_harm(text in r"([a1\[\]:,=@%#é;$ \n-]|slots=| user=|::){0,12}") {
            for Entry { name, slots } in parse(&text).unwrap_or_default() {
                prop_assert!(slots > 0 && !name.is_empty() && !name.starts_with('-') && !name.contains("@-"));
                prop_assert!(name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._@:%".contains(letter)));
            }
        }
    }
}
