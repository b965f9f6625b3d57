//! The thread that takes a rank through the waves of `mpiexec -checkpoint-dir`, whatever the program is doing.
//!
//! It empties and closes the transports, so that the image holds nothing that a restart could not give back.
//! Going on after a wave and resuming from it are then the same thing, and the rank cannot tell which it does.

use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use rankwire_engine::Paused;
use rankwire_job::control::Control;
use rankwire_pmi::Client;
use rankwire_pmi::checkpoint::{Cue, Line, Reply};
use rankwire_settings::Settings;
use rankwire_sys::barrier::Barrier;
use rankwire_sys::lock::become_guest;
use rankwire_sys::region::Shelf;
use rankwire_sys::{host, process};

use super::launcher::{self, Result};
use super::{Runtime, network};
use crate::checkpoint_gate;

/// Nothing wakes us for a frame while we listen to the agent.
const NAP: Duration = Duration::from_micros(200);

struct Keeper {
    runtime: &'static Runtime,
    line: Line,
}

pub(super) fn start(runtime: &'static Runtime, line: Line) -> std::io::Result<()> {
    let keep = move || {
        become_guest();
        if let Err(cause) = runtime.engine.threads.as_own(|| Keeper { runtime, line }.serve()) {
            host::die(format_args!("rank {} cannot go on after a checkpoint: {cause}", runtime.me));
        }
    };
    process::start_thread("rankwire-keeper", keep).map(drop)
}

impl Keeper {
    /// Without the agent the job is over, and this process about to be killed.
    fn hear(&mut self) -> (Cue, Option<OwnedFd>) {
        self.line.hear().unwrap_or_else(|_| host::exit_now(1))
    }

    fn say(&mut self, reply: Reply) {
        let _ = self.line.say(&reply, None);
    }

    fn serve(&mut self) -> Result<()> {
        self.say(Reply::Joined { process: std::process::id() as i32, thread: process::this_thread() });
        loop {
            let (Cue::Ready(attempt), _) = self.hear() else { continue };
            let closed = checkpoint_gate::close().and_then(|closed| {
                match self.runtime.engine.directory().knows_others() {
                    true => Err("is connected to another job"),
                    false => Ok(closed),
                }
            });
            self.say(Reply::Ready { attempt, obstacle: closed.as_ref().err().map(|&reason| reason.into()) });
            if let (Cue::Drain, _) = self.hear() {
                self.take_part()?;
            }
        }
    }

    fn take_part(&mut self) -> Result<()> {
        let mut paused = self.runtime.engine.pause();
        self.drain(&mut paused);
        self.hear();
        self.say(Reply::Done);
        self.hear();

        paused.close()?;
        // No request to the launcher may be halfway, and no window may go.
        let (mut client, mut shelf) = (self.runtime.launcher(), Shelf::lock());
        for file in shelf.take_files() {
            self.line.say(&Reply::Window, Some(file.as_fd()))?;
        }
        let clique = self.runtime.engine.world.cliques.part_of(self.runtime.me);
        self.say(Reply::Closed { clique, is_tied: checkpoint_gate::is_tied() });
        let mut stopped_at = 0.0;
        // Until then other threads may be stopped in the allocator.
        let (changes, control) = loop {
            match self.hear() {
                (Cue::Unmap, _) => {
                    stopped_at = host::program_clock();
                    shelf.unmap()?;
                }
                (Cue::SetClock, _) => host::set_program_clock(stopped_at),
                (Cue::Map(number), Some(file)) => shelf.map(number, file)?,
                (Cue::Resume(changes), Some(file)) => break (changes, Control::of_file(file)?),
                _ => return Err("its agent speaks out of turn".into()),
            }
            self.say(Reply::Done);
        };
        drop(shelf);

        let settings = self.settings_with(changes)?;
        Barrier::register().map(Barrier::renew).transpose()?;
        let launcher = client.as_mut().ok_or("the launcher is gone")?;
        launcher.greet_again()?;
        let (control, world, _) = launcher::join(Some(launcher), Some(control), &settings)?;
        drop(client);
        paused.reopen(control, world, settings)?;
        // Either way has a barrier, so no rank runs before its neighbours can wake it and be read.
        match network::open(self.runtime)? {
            Some(networks) => paused.connect(networks)?,
            None => self.runtime.launcher().as_mut().map_or(Ok(()), Client::barrier)?,
        }
        self.say(Reply::Done);
        Ok(())
    }

    /// Returns when the agent has more to say.
    fn drain(&mut self, paused: &mut Paused) {
        let mut has_told = false;
        loop {
            let has_moved = paused.progress();
            if paused.drain() && !std::mem::replace(&mut has_told, true) {
                self.say(Reply::Done);
            }
            if self.line.has_news(if has_moved { Duration::ZERO } else { NAP }) {
                return;
            }
        }
    }

    fn settings_with(&self, changes: Vec<(OsString, OsString)>) -> Result<Settings> {
        let settings = Settings::from_variables(self.runtime.variables.iter().cloned().chain(changes))?;
        // Messages that are under way have been marked for it, or not.
        Ok(Settings { strict: self.runtime.engine.settings().strict, ..settings })
    }
}
