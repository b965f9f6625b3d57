//! Brings an agent to life: its ranks, its links to other agents, and the pipes between them.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Waker};
use rankwire_sys::process::{self, Signals, Spawner};

use super::branch::{Branch, Pipes};
use super::crashes::Crashes;
use super::debuggers::Debugging;
use super::diagnosis::Diagnosis;
use super::failure::Failure;
use super::losses::Survivors;
use super::muster;
use super::neighbour::Neighbour;
use super::start::{self, Started, Surroundings};
use super::streams::{Stream, Streams};
use super::tree::{self, Tree};
use super::watch::Watch;
use super::waves::Waves;
use super::{Agent, CHILDREN, DESK, EXCHANGE, FRONT, RELAYS};
use crate::checkpoint::crew::Crew;
use crate::error::Error;
use crate::front::Front;
use crate::input::Input;
use crate::job::Assignment;
use crate::link::Link;
use crate::output::{Output, pipe};
use crate::plan::Plan;
use crate::profile::{Duct, Preparation};
use crate::pulse::Pulse;
use crate::status::Desk;
use crate::universe::exchange::Exchange;

impl Agent {
    pub(super) fn start(
        assignment: &Assignment,
        plan: &Plan,
        mut front: Front,
        parent: Option<Link>,
        mut crew: Option<Crew>,
    ) -> Result<Self, Error> {
        let (poll, mut spawner) = (Poll::new()?, Spawner::new()?);
        let registry = poll.registry();
        let child_signals = Signals::capture(&[])?;
        registry.register(&mut SourceFd(&child_signals.as_raw_fd()), CHILDREN, Interest::READABLE)?;
        front.register(registry, FRONT)?;
        let mut recording = Preparation::new(assignment, parent.is_none())?;
        let (parent, mut input, mut output) = match parent {
            Some(link) => join(link, assignment, recording.connect_parent()?, registry)?,
            None => (None, front.input.take(), Output::direct(assignment)?),
        };

        let terms = assignment.job.checkpoints.as_ref();
        if let Some(crew) = &mut crew {
            output.resume(crew.saved.iter().map(|image| (image.rank, image.outside.lines.clone())));
            if assignment.has_rank_zero() {
                input = crew.connect_input(input)?;
            }
        }

        let mut input = Input::new(input, &assignment.job.readers);

        // On mpiexec's host the ranks stay in the user's process group, where the terminal and job control
        // reach them. Elsewhere they get one in our session, and we do for them what a terminal would.
        let own_group = parent.is_some();
        let stand_apart = || process::stand_apart(c"rankwire-agent");
        own_group.then(stand_apart).transpose()?;
        let surroundings = Surroundings {
            input: &mut input,
            output: &mut output,
            recording: &mut recording,
            crew: crew.as_mut(),
            own_group,
        };
        let Started { mut ranks, control, placement, roster } =
            start::start(assignment, plan, surroundings, &mut spawner, registry)?;
        (!own_group).then(stand_apart).transpose()?;
        let open_exchange = |universe| Exchange::open(universe, &assignment.share.host, registry, EXCHANGE);
        let exchange = assignment.job.universe.as_ref().map(open_exchange).transpose()?;
        exchange.iter().for_each(|exchange| ranks.join_universe(&exchange.address));

        // Now out of the terminal's reach, so that Ctrl-C and Ctrl-Z leave the links alone.
        let timeout = assignment.job.spread.as_ref().map_or(Duration::ZERO, |spread| spread.network_timeout);
        let (step, mut failure) = muster::start_step(&assignment.job, &mut front, &mut spawner);
        let tickets = step.as_ref().map_or(&assignment.tickets, |step| &step.tickets);
        let (mut branches, can_start) = (Vec::new(), failure.is_none());
        for (launcher, part) in assignment.branches(tickets).take_while(|_| can_start) {
            let host = part.share.host.clone();
            let input = part.has_readers().then(|| input.connect()).transpose()?.flatten();
            let pipes =
                Pipes { input, outputs: output.connect_branch()?, records: recording.connect_branch()? };
            let token = tree::branch_token(branches.len());
            match Branch::start(part, &launcher, &mut spawner, pipes, (registry, token)) {
                Ok(branch) => branches.push(branch),
                Err(cause) => {
                    failure = Some(Failure::Unreachable { host, cause: cause.to_string() });
                    break;
                }
            }
        }
        let mpiexec = parent.is_none().then_some(front.process);
        // Without it the job runs all the same.
        let desk = mpiexec.and_then(|mpiexec| Desk::open(&assignment.job, mpiexec, registry, DESK).ok());
        let voice = parent.is_none().then(|| output.connect_branch()).transpose()?;
        let voice = voice.map(|[_, errors]| mio::unix::pipe::Sender::from(errors));
        voice.iter().try_for_each(|voice| voice.set_nonblocking(true))?;
        // Threads come last: with them, growing the table of descriptors takes milliseconds.
        input.start()?;
        let relays = output.relay(Waker::new(registry, RELAYS)?)?;
        let waves = terms
            .map(|terms| Waves::start((assignment, terms), crew.zip(Some(relays.tap())), mpiexec, registry))
            .transpose()?;
        let job = &assignment.job;
        let mut agent = Self {
            poll,
            events: Events::with_capacity(256),
            front,
            child_signals,
            ranks,
            tree: Tree::new(assignment.share.host.clone(), parent, branches, step, Pulse::new(timeout)),
            relays,
            recording: recording.start(super::caller::namer)?,
            control,
            _placement: placement,
            failures: Vec::new(),
            in_a_hurry: false,
            ending: None,
            watch: Watch::new(assignment.job.looks_for_deadlocks),
            diagnosis: Diagnosis::new(assignment.job.size, assignment.job.spread.is_some()),
            crashes: Crashes::new(job.gives_backtraces && !job.awaits_debugger, job.survives_deaths),
            debugging: Debugging::new(job.size),
            waves,
            exchange,
            survivors: Survivors::new(assignment),
            voice,
            desk,
            status: None,
            survives_deaths: assignment.job.survives_deaths,
            prints_exit_codes: assignment.job.prints_exit_codes,
            is_watched: assignment.job.is_watched,
            has_deaths: false,
            status_of_the_departed: 0,
        };
        agent.hear_roster(roster);
        failure.into_iter().for_each(|failure| agent.fail(failure));
        Ok(agent)
    }
}

/// The parent, with the ranks' input from it and the output to it.
fn join(
    link: Link,
    assignment: &Assignment,
    records: Option<Duct>,
    registry: &Registry,
) -> io::Result<(Option<Neighbour>, Option<OwnedFd>, Output)> {
    let mut streams = Streams::default();
    let (input, input_writer) = assignment.has_readers().then(pipe).transpose()?.unzip();
    input_writer.into_iter().for_each(|pipe| streams.receive_into(Stream::Input, pipe));
    let ((output_reader, output), (errors_reader, errors)) = (pipe()?, pipe()?);
    streams.send_from(Stream::Output, output_reader);
    streams.send_from(Stream::Errors, errors_reader);
    streams.carry_records(records);
    let parent = Neighbour::new(link, streams, registry, tree::PARENT)?;
    Ok((Some(parent), input, Output::piped(assignment, [output, errors])?))
}
