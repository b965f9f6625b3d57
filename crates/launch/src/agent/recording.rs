//! The end of a job that is profiled or traced.

use std::io;
use std::time::{Duration, Instant};

use super::Agent;
use crate::profile::Epilogue;

/// How long the last records get to be written, once we are in a hurry.
const PATIENCE: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_millis(1);

impl Agent {
    /// Call it once this host's ranks are gone.
    pub(super) fn stop_recording(&self) -> io::Result<()> {
        self.recording.as_ref().map_or(Ok(()), |recording| recording.stop())
    }

    /// Call it once the branches are closed.
    pub(super) fn finish_recording(&mut self) -> io::Result<Epilogue> {
        let Some(recording) = self.recording.take() else { return Ok(Epilogue::default()) };
        let start = Instant::now();
        // The records pass through our links, so these must be served meanwhile.
        while !(recording.is_done() || self.in_a_hurry && start.elapsed() > PATIENCE) {
            self.serve_for(PAUSE, |_| false)?;
        }
        Ok(if self.tree.is_root() { recording.finish() } else { Epilogue::default() })
    }
}
