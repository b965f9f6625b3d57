//! The `srun` that runs one task on each of some hosts, with all that the job has there.

use std::collections::{BTreeMap, HashMap};
use std::env;
use std::ffi::OsString;

use crate::environment::{Environment, variable};
use crate::exec::output_of;
use crate::hosts::allocation::Node;
use crate::hosts::parse_list;

/// The task may use the job's whole part of its node, beside any other steps.
const OPTIONS: [&str; 7] = [
    "--ntasks-per-node=1",
    "--overlap",
    "--whole",
    "--cpu-bind=none",
    "--mpi=none",
    "--export=ALL",
    "--quiet",
];

/// The starts of the variables that srun would take as options. They describe the user's tasks, and not ours.
const TASK_VARIABLES: [&str; 19] = [
    "SLURM_CPUS_PER_",
    "SLURM_DISTRIBUTION",
    "SLURM_GPUS",
    "SLURM_GPU_BIND",
    "SLURM_GRES",
    "SLURM_HOSTFILE",
    "SLURM_LABELIO",
    "SLURM_NTASKS_PER_",
    "SLURM_STDERRMODE",
    "SLURM_STDINMODE",
    "SLURM_STDOUTMODE",
    "SLURM_TRES_",
    "SLURM_WAIT",
    "SLURM_EXACT",
    "SLURM_EXCLUSIVE",
    "SRUN_CPUS_PER_TASK",
    "SRUN_ERROR",
    "SRUN_INPUT",
    "SRUN_OUTPUT",
];

pub fn environment() -> Environment {
    let is_for_tasks = |name: &OsString| {
        TASK_VARIABLES.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
    };
    env::vars_os().filter(|(name, _)| !is_for_tasks(name)).collect()
}

/// What follows `srun`. A step asks for the same on each node, so unlike nodes make a heterogeneous one.
pub fn arguments(nodes: &[Node], options: &[&str], command: &[OsString]) -> Vec<OsString> {
    let grants = variable("SLURM_JOB_ID").and_then(|job| {
        output_of("scontrol", &["--details", "show", "job", &job]).ok().map(|text| parse_grants(&job, &text))
    });
    let grant_of = |node: &Node| match &grants {
        Some(grants) => grants.get(&node.name).cloned().unwrap_or_default(),
        None => Grant::like_ours(),
    };
    let mut parts: BTreeMap<_, Vec<&Node>> = BTreeMap::new();
    for node in nodes {
        // A component of a job cannot be divided again.
        let kind = node.number.is_none().then(|| grant_of(node));
        parts.entry((node.number, kind)).or_default().push(node);
    }
    let section = |((component, _), nodes): (&(Option<usize>, _), &Vec<&Node>)| {
        let names: Vec<_> = nodes.iter().map(|node| node.name.as_str()).collect();
        let grant = nodes.iter().map(|node| grant_of(node)).min().filter(|grant| grant.gpus > 0);
        let words = component.map(|number| format!("--het-group={number}")).into_iter().chain([
            format!("--nodes={}", names.len()),
            format!("--ntasks={}", names.len()),
            format!("--nodelist={}", names.join(",")),
        ]);
        let words = words.chain(grant.map(|grant| format!("--gres={}", grant.resources)));
        let words = words.chain(OPTIONS.iter().chain(options).map(|&option| option.into()));
        words.map(OsString::from).chain(command.iter().cloned()).collect::<Vec<_>>()
    };
    parts.iter().map(section).collect::<Vec<_>>().join(&OsString::from(":"))
}

/// The generic resources that the job has on a node. Unless a step names them, it inherits the job's request,
/// which may count them by the task.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Grant {
    gpus: usize,
    /// As `--gres` takes them.
    resources: String,
}

impl Grant {
    /// For want of `scontrol`.
    fn like_ours() -> Grant {
        Grant::parse(&format!("gpu:{}", variable("SLURM_GPUS_ON_NODE").unwrap_or_default()))
    }

    /// Such as `gpu:a100:2(IDX:0,2),nic:1(IDX:0)`.
    fn parse(text: &str) -> Grant {
        let plain: String = text.split(['(', ')']).step_by(2).collect();
        let count = |item: &str| item.rsplit_once(':')?.1.parse::<usize>().ok().filter(|&count| count > 0);
        let items: Vec<_> = plain.split(',').filter(|item| count(item).is_some()).collect();
        let gpus = items.iter().filter(|item| item.starts_with("gpu:")).filter_map(|item| count(item));
        Grant { gpus: gpus.fold(0, usize::saturating_add), resources: items.join(",") }
    }
}

/// By node. The text may also describe the other jobs of an array.
fn parse_grants(job: &str, text: &str) -> HashMap<String, Grant> {
    let (mut grants, mut is_ours) = (HashMap::new(), false);
    for line in text.lines() {
        let field = |key| line.split_whitespace().find_map(|word| word.strip_prefix(key));
        if line.starts_with("JobId=") {
            is_ours = [field("JobId="), field("HetJobId=")].contains(&Some(job));
        }
        if let Some((nodes, resources)) = field("Nodes=").zip(field("GRES=")).filter(|_| is_ours) {
            let nodes = parse_list(nodes).unwrap_or_default().into_iter();
            grants.extend(nodes.map(|node| (node.name, Grant::parse(resources))));
        }
    }
    grants
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nodes_grant_is_that_of_our_own_job() {
        let text = "JobId=7 ArrayJobId=7 ArrayTaskId=2 JobName=a
   NumNodes=3 JOB_GRES=gpu:7
     Nodes=n[1-2] CPU_IDs=0-3 Mem=1 GRES=gpu:a100:2(IDX:0,2),gpu:t4:1(IDX:3),nic:1(IDX:0),ram(CNT:9)
     Nodes=n3 CPU_IDs=0 Mem=1 GRES=

JobId=8 ArrayJobId=7 ArrayTaskId=1 JobName=a
     Nodes=n2 CPU_IDs=4 Mem=1 GRES=gpu:a100:1(IDX:1)
";
        let grants = parse_grants("7", text);
        assert_eq!(grants["n2"], Grant { gpus: 3, resources: "gpu:a100:2,gpu:t4:1,nic:1".into() });
        assert_eq!((&grants["n1"], &grants["n3"]), (&grants["n2"], &Grant::default()));
    }
}
