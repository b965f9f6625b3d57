//! An agent's part in checkpoints: it passes words between the conductor, the tree and its crew.

use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::process::ExitStatus;
use std::sync::mpsc;

use mio::unix::{SourceFd, pipe};
use mio::{Interest, Registry};
use rankwire_sys::process::{self, Pid, Signal};
use rankwire_sys::socket::Socket;

use rankwire_sys::topology::Topology;

use super::failure::Failure;
use super::message::{Order, Report};
use super::{Agent, WAVES, start};
use crate::checkpoint::conductor::{self, Baton};
use crate::checkpoint::crew::{Crew, Task};
use crate::checkpoint::files::Files;
use crate::checkpoint::request::{self, Caller, Request};
use crate::checkpoint::{Outbox, Outcome, Step, Word};
use crate::front::ENDING_SIGNALS;
use crate::job::{Assignment, Job, Terms};
use crate::output::Tap;
use crate::status;

pub struct Waves {
    job: Job,
    inbox: mpsc::Receiver<Word>,
    bell: pipe::Receiver,
    /// These two are there if this host has ranks.
    crew: Option<mpsc::Sender<Task>>,
    files: Option<Files>,
    /// These two are the root's.
    baton: Option<Baton>,
    listener: Option<Socket>,
    /// Whether our ranks are held up by a wave.
    is_holding: bool,
    /// Until a restart has succeeded: the children that have ended.
    pub unjudged: Option<Vec<(Pid, ExitStatus)>>,
}

impl Waves {
    /// The root has the number of mpiexec's process.
    pub fn start(
        (assignment, terms): (&Assignment, &Terms),
        crew: Option<(Crew, Tap)>,
        mpiexec: Option<u32>,
        registry: &Registry,
    ) -> io::Result<Waves> {
        let (outbox, inbox, mut bell) = Outbox::new()?;
        registry.register(&mut bell, WAVES, Interest::READABLE)?;
        let listener = mpiexec.map(|mpiexec| status::listen(request::SOCKETS, mpiexec)).transpose()?;
        if let Some(listener) = &listener {
            registry.register(&mut SourceFd(&listener.as_fd().as_raw_fd()), WAVES, Interest::READABLE)?;
        }
        let is_restoring = crew.is_some() && terms.resumes.is_some();
        let files = crew.as_ref().map(|(crew, _)| crew.files.clone());
        let crew = crew.map(|(crew, tap)| crew.start(outbox.clone(), tap)).transpose()?;
        let baton = mpiexec.map(|_| conductor::start(assignment, terms, outbox)).transpose()?;
        let job = assignment.job.clone();
        Ok(Waves {
            job,
            inbox,
            bell,
            crew,
            files,
            baton,
            listener,
            is_holding: is_restoring,
            unjudged: is_restoring.then(Vec::new),
        })
    }

    /// Returns whether it is the one that asks for a checkpoint.
    pub fn takes_signal(&self, signal: Signal) -> bool {
        let is_chosen = self.job.checkpoints.as_ref().and_then(Terms::signal) == Some(signal);
        if is_chosen {
            self.request(Request::Signal { stops: ENDING_SIGNALS.contains(&signal) });
        }
        is_chosen
    }

    fn request(&self, request: Request) {
        let _ = self.baton.as_ref().map(|baton| baton.requests.send(request));
    }
}

impl Agent {
    pub(super) fn is_in_wave(&self) -> bool {
        self.waves.as_ref().is_some_and(|waves| waves.is_holding)
    }

    /// Our ranks must be dead.
    pub(super) fn finish_waves(&mut self) {
        if let Some(Err(cause)) =
            self.waves.as_ref().and_then(|waves| waves.files.as_ref()).map(Files::finish)
        {
            crate::say(cause);
        }
    }

    pub(super) fn serve_waves(&mut self) {
        let Some(waves) = &mut self.waves else { return };
        while let Ok(1..) = waves.bell.read(&mut [0; 64]) {}
        while let Some(Ok(Some(socket))) = waves.listener.as_ref().map(Socket::accept) {
            Caller::new(&socket).into_iter().for_each(|caller| waves.request(Request::Call(caller)));
        }
        for word in waves.inbox.try_iter().collect::<Vec<_>>() {
            match word {
                Word::Outcomes(step, outcomes) => {
                    self.waves.iter_mut().for_each(|waves| waves.is_holding &= step != Step::Thaw);
                    outcomes.into_iter().for_each(|outcome| self.pass_outcome(outcome));
                }
                Word::Order(_) if self.ending.is_some() || self.fatal_failure().is_some() => {}
                Word::Order(step) => self.obey(Order::Take(step)),
                Word::Say(text) => self.speak(&text),
                Word::Stop(text) => self.fail(Failure::Saved(text)),
                Word::Fail(text) => self.fail(Failure::Checkpoint(text)),
            }
        }
    }

    pub(super) fn pass_outcome(&mut self, outcome: Outcome) {
        match self.waves.as_ref().and_then(|waves| waves.baton.as_ref()) {
            Some(baton) => _ = baton.outcomes.send(outcome),
            None => self.tree.report(Report::Stepped(Box::new(outcome))),
        }
    }

    pub(super) fn take_step(&mut self, step: Step) -> io::Result<()> {
        let Some(Waves { job, crew: Some(crew), is_holding, unjudged, files, .. }) = &mut self.waves else {
            return Ok(());
        };
        let (mut file, mut ends) = (None, None);
        *is_holding |= step == Step::Drain;
        match step {
            Step::Thaw => {
                let control = self.control.insert(start::new_control(
                    job,
                    self.ranks.start_afresh(),
                    &Topology::allowed()?,
                )?);
                file = Some(control.fd().try_clone_to_owned()?);
            }
            // Before the job can end.
            Step::Settle => {
                files.iter().for_each(Files::settle);
                ends = unjudged.take();
            }
            // The crew may be waiting for one of them.
            Step::Kill => process::kill_descendants(),
            _ => {}
        }
        crew.send((step, file)).map_err(io::Error::other)?;
        ends.into_iter().flatten().for_each(|(pid, status)| self.judge_end(pid, status));
        Ok(())
    }
}
