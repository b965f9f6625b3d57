//! A Slurm job's hosts. A heterogeneous job has a set of variables for each component.

use super::node::Node;
use crate::environment::variable;
use crate::error::Error;
use crate::hosts::list;

pub const HOSTS: &str = "SLURM_JOB_NODELIST";
pub const COMPONENTS: &str = "SLURM_HET_SIZE";
/// The first is missing where only nodes were asked for.
const SLOTS: [&str; 2] = ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"];

pub fn nodes() -> Result<Vec<Node>, Error> {
    // A heterogeneous step within a plain job has the count, but no lists.
    let count = variable(COMPONENTS).filter(|_| variable(&name_in(Some(0), HOSTS)).is_some());
    let Some(count) = count else { return component(None) };
    let count = count
        .parse()
        .ok()
        .filter(|&count| count > 0)
        .ok_or_else(|| Error::Usage(format!("{COMPONENTS}={count:?} is not a number of components")))?;
    Ok((0..count).map(|number| component(Some(number))).collect::<Result<Vec<_>, _>>()?.concat())
}

fn name_in(component: Option<usize>, name: &str) -> String {
    component.map_or_else(|| name.into(), |number| format!("{name}_HET_GROUP_{number}"))
}

fn component(number: Option<usize>) -> Result<Vec<Node>, Error> {
    let hosts = name_in(number, HOSTS);
    let entries = list::parse(&variable(&hosts).unwrap_or_default())
        .map_err(|problem| Error::Usage(format!("{hosts}: {problem}")))?;
    let mut nodes: Vec<_> = entries.into_iter().map(|entry| Node { number, ..entry.into() }).collect();
    let names = SLOTS.map(|name| name_in(number, name));
    let mut given = names.iter().filter_map(|name| Some((name, variable(name)?))).peekable();
    let Some((name, text)) = given.peek().cloned() else { return Ok(nodes) };
    // Within a job step, the first describes only that step's nodes.
    let counts = given.find_map(|(_, text)| slot_counts(&text, nodes.len())).ok_or_else(|| {
        Error::Usage(format!("{name}={text:?} does not give a count for each host of {hosts}"))
    })?;
    nodes.iter_mut().zip(counts).for_each(|(node, slots)| node.slots = slots);
    Ok(nodes)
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
