//! The hosts that a batch scheduler has granted.

mod flux;
mod grid_engine;
mod lsf;
mod node;
mod slurm;

use std::env;

use serde::{Deserialize, Serialize};

pub use self::node::Node;
use super::{Entry, file};
use crate::environment::variable;
use crate::error::Error;

const PBS_FILE: &str = "PBS_NODEFILE";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scheduler {
    Flux,
    Slurm,
    Pbs,
    Lsf,
    GridEngine,
}

impl Scheduler {
    /// The one whose job we are in. Flux comes first, since it often runs within another's job.
    pub fn find() -> Option<Scheduler> {
        let is_set = |name| variable(name).is_some();
        match () {
            // A task of `flux run` has both, and the instance's hosts are not its own.
            () if is_set(flux::INSTANCE) && !is_set(flux::TASKS_JOB) => Some(Scheduler::Flux),
            () if is_set(slurm::HOSTS) || is_set(slurm::COMPONENTS) => Some(Scheduler::Slurm),
            () if is_set(PBS_FILE) => Some(Scheduler::Pbs),
            () if is_set(lsf::HOSTS) || is_set(lsf::FILE) => Some(Scheduler::Lsf),
            () if is_set(grid_engine::FILE) => Some(Scheduler::GridEngine),
            () => None,
        }
    }

    /// There is at least one.
    pub fn nodes(self) -> Result<Vec<Node>, Error> {
        let entries = match self {
            Scheduler::Flux => return flux::nodes(),
            Scheduler::Slurm => return slurm::nodes(),
            Scheduler::Pbs => file::read(env::var_os(PBS_FILE).unwrap_or_default().as_ref()),
            Scheduler::Lsf => lsf::hosts(),
            Scheduler::GridEngine => grid_engine::hosts(),
        };
        Ok(entries?.into_iter().map(Node::from).collect())
    }
}

pub fn hosts() -> Result<Option<Vec<Entry>>, Error> {
    let nodes = Scheduler::find().map(Scheduler::nodes).transpose()?;
    Ok(nodes.map(|nodes| nodes.into_iter().map(|Node { name, slots, .. }| Entry { name, slots }).collect()))
}

/// What the scheduler calls this machine, if it says.
pub fn own_name() -> Option<String> {
    variable("SLURMD_NODENAME").or_else(|| variable(grid_engine::FILE).and(variable("HOSTNAME")))
}
