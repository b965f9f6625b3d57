//! `-do-not-launch`: draws where the ranks would be, if all hosts were like this one.

use rankwire_settings::Settings;

use crate::error::Error;
use crate::job::Assignment;
use crate::placement::{Guest, Placement, imagined_topology};
use crate::plan;

pub fn draw(assignment: &Assignment) -> Result<String, Error> {
    let job = &assignment.job;
    let topology =
        imagined_topology(&Settings::from_variables(job.environment.iter().chain(&job.variables.set))?)?;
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
