//! mpiexec's wait for the agents of its Slurm step, which must all answer before the tree is built.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rankwire_sys::process::Spawner;
use rankwire_sys::socket::await_any;

use super::failure::Failure;
use crate::front::{ENDING_SIGNALS, Front, Notice};
use crate::job::Job;
use crate::launcher::Step;
use crate::link::Broken;
use crate::pulse::Pulse;

/// How often we look at the job's time limit.
const GLANCE: Duration = Duration::from_millis(250);

/// The job's step if it has one, also when it has failed: its srun is still ours to end.
pub fn start_step(job: &Job, front: &mut Front, spawner: &mut Spawner) -> (Option<Step>, Option<Failure>) {
    let Some(spread) = job.spread.as_ref().filter(|spread| !spread.step.is_empty()) else {
        return (None, None);
    };
    match spread.launcher.start_step(&spread.step, job.survives_deaths, spawner) {
        Ok(mut step) => {
            let failure = muster(&mut step, front, Pulse::new(spread.network_timeout), job.timeout).err();
            (Some(step), failure)
        }
        Err(cause) => {
            (None, Some(Failure::Unreachable { host: spread.step[0].clone(), cause: cause.to_string() }))
        }
    }
}

fn muster(
    step: &mut Step,
    front: &mut Front,
    mut pulse: Pulse,
    limit: Option<Duration>,
) -> Result<(), Failure> {
    let start = Instant::now();
    loop {
        let heard =
            step.hear().and_then(|()| if pulse.ticks() { pulse.listen(&mut step.link) } else { Ok(()) });
        let Some(host) = step.awaited() else { return Ok(()) };
        heard.map_err(|Broken(cause)| Failure::Unreachable { host, cause })?;
        match front.receive() {
            Some(Notice::FrontDied) => return Err(Failure::Abandoned),
            Some(Notice::Signal(it)) if ENDING_SIGNALS.contains(&it.signal) => {
                return Err(Failure::Interrupted(it.signal.as_raw()));
            }
            _ => {}
        }
        if let Some(limit) = limit.filter(|&limit| start.elapsed() > limit) {
            return Err(Failure::TimedOut(limit, None));
        }
        await_any([step.as_fd(), front.as_fd()], GLANCE);
    }
}
