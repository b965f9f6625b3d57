//! `-do-not-launch`: draws where the ranks would be, if all hosts were like this one.

use rankwire_settings::Settings;
use rankwire_sys::topology::Topology;

use crate::error::Error;
use crate::job::Assignment;
use crate::placement::{Guest, Placement};
use crate::plan;

/// A made-up machine may stand in for this one.
pub fn topology(settings: &Settings) -> Result<Topology, Error> {
    Ok(settings.made_up_topology().map_or_else(Topology::allowed, |counts| Ok(Topology::made_up(counts)))?)
}

pub fn draw(assignment: &Assignment) -> Result<String, Error> {
    let job = &assignment.job;
    let topology = topology(&Settings::from_variables(job.environment.iter().chain(&job.variables.set))?)?;
    let threads = Vec::from_iter(job.sections.iter().map(|section| plan::threads(job, section)));
    let mut text = String::new();
    for share in assignment.shares().filter(|share| share.len() > 0) {
        let guests =
            Vec::from_iter(share.ranks().map(|(rank, section)| Guest { rank, threads: threads[section] }));
        text +=
            &Placement::imagined(&job.placement, &topology, &guests)?.report(&share.host, &topology, &guests);
    }
    Ok(text)
}
