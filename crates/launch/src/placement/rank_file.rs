//! Reads Open MPI's rank files, whose lines are `rank 3=HOST slot=1:0-2`.

use std::collections::BTreeMap;
use std::path::Path;

use super::policy::Slot;
use crate::error::Error;
use crate::hosts::{self, Entry, file};
use crate::numbers::parse_list;

/// Each rank's host and cores. `+n0` in a line is the first of the `known` hosts.
pub fn read(path: &Path, known: &[Entry]) -> Result<(Vec<Entry>, Vec<Vec<Slot>>), Error> {
    let mut ranks = BTreeMap::new();
    let each_line = |words: &[String]| {
        let (rank, host, slots) =
            parse(words).ok_or("a line is `rank N=HOST slot=CORES` or `slot=SOCKET:CORES`")?;
        let earlier = ranks.insert(rank, (Entry { name: host_named(host, known)?, slots: 1 }, slots));
        earlier.map_or(Ok(()), |_| Err(format!("rank {rank} is given twice")))
    };
    file::each_line(&file::text(path)?, each_line).map_err(|(line, problem)| Error::Line {
        file: path.into(),
        line,
        problem,
    })?;
    match (0..ranks.len().max(1)).find(|rank| !ranks.contains_key(rank)) {
        Some(rank) => Err(Error::Usage(format!("{} has no line for rank {rank}", path.display()))),
        None => Ok(ranks.into_values().unzip()),
    }
}

fn parse(words: &[String]) -> Option<(usize, &str, Vec<Slot>)> {
    let [keyword, place, cores] = words else { return None };
    let ((rank, host), (key, cores)) = (place.split_once('=')?, cores.split_once('=')?);
    // A comma also parts two slots, if each names its socket.
    let names_sockets = cores.split([';', ',']).all(|part| part.contains(':'));
    let slots = cores
        .split(|letter| letter == ';' || letter == ',' && names_sockets)
        .map(slot)
        .collect::<Option<_>>()?;
    let has_keywords = keyword.eq_ignore_ascii_case("rank")
        && ["slot", "slots"].iter().any(|it| key.eq_ignore_ascii_case(it));
    has_keywords.then_some((rank.parse().ok()?, host, slots))
}

fn slot(text: &str) -> Option<Slot> {
    let (socket, cores) = match text.split_once(':') {
        Some((socket, cores)) => {
            (Some(socket.trim_start_matches(['S', 's']).parse().ok()?), cores.trim_start_matches(['C', 'c']))
        }
        None => (None, text),
    };
    Some(Slot { socket, cores: if cores == "*" { None } else { Some(parse_list(cores)?) } })
}

fn host_named(name: &str, known: &[Entry]) -> Result<String, String> {
    let Some(index) = name.strip_prefix("+n").or_else(|| name.strip_prefix("+N")) else {
        return hosts::check_name(name).map(|()| name.into());
    };
    let entry = index.parse().ok().and_then(|index: usize| known.get(index));
    entry
        .map(|entry| entry.name.clone())
        .ok_or_else(|| format!("{name} is not among the job's {} hosts", known.len()))
}
