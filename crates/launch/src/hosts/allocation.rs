//! The hosts that a batch scheduler has granted.

use std::env;

use super::{Entry, file, list};
use crate::error::Error;

const SLURM_HOSTS: &str = "SLURM_JOB_NODELIST";
/// The first is missing where only nodes were asked for.
const SLURM_SLOTS: [&str; 2] = ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"];

pub fn hosts() -> Result<Option<Vec<Entry>>, Error> {
    let Some(mut entries) = slurm_hosts()? else {
        let path = env::var_os("PBS_NODEFILE").filter(|path| !path.is_empty());
        return path.map(|path| file::read(path.as_ref())).transpose();
    };
    let mut given = SLURM_SLOTS.into_iter().filter_map(|name| Some((name, variable(name)?))).peekable();
    let Some((name, text)) = given.peek().cloned() else { return Ok(Some(entries)) };
    // Within a job step, the first describes only that step's nodes.
    let counts = given.find_map(|(_, text)| slot_counts(&text, entries.len())).ok_or_else(|| {
        Error::Usage(format!("{name}={text:?} does not give a count for each host of {SLURM_HOSTS}"))
    })?;
    entries.iter_mut().zip(counts).for_each(|(entry, slots)| entry.slots = slots);
    Ok(Some(entries))
}

/// With one slot each.
pub fn slurm_hosts() -> Result<Option<Vec<Entry>>, Error> {
    let hosts = variable(SLURM_HOSTS).map(|text| list::parse(&text)).transpose();
    hosts.map_err(|problem| Error::Usage(format!("{SLURM_HOSTS}: {problem}")))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|text| !text.is_empty())
}

/// `4(x2),1` is 4, 4 and 1.
fn slot_counts(text: &str, hosts: usize) -> Option<Vec<usize>> {
    let mut counts = Vec::new();
    for item in text.split(',') {
        let (slots, times) =
            item.strip_suffix(')').map_or(Some((item, "1")), |item| item.split_once("(x"))?;
        let times = times.parse().ok().filter(|&times: &usize| times <= hosts - counts.len())?;
        counts.resize(counts.len() + times, list::slot_count(slots).ok().filter(|&slots| slots > 0)?);
    }
    (counts.len() == hosts).then_some(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurms_counts_must_match_its_hosts() {
        assert_eq!(slot_counts("4(x2),1", 3), Some(vec![4, 4, 1]));
        for text in ["4(x2)", "4(x2),1,1", "4(x99999999999)", "4(2),1", "0(x3)", "a,b,c"] {
            assert_eq!(slot_counts(text, 3), None, "{text}");
        }
    }
}
