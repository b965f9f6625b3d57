//! What the program has left undone when it finalises.

use std::io::{self, IsTerminal};

use rankwire_engine::{Envelope, Label};
use rankwire_sys::host;

use super::Runtime;
use crate::comm_core::{Route, Traffic};
use crate::signature::Signature;
use crate::{Result, error};

impl Runtime {
    /// Whether a rank has died, or a communicator or a collective has been given up.
    pub fn has_faults(&self) -> bool {
        self.faults.has_any()
    }

    /// All ranks must have sent what they are going to.
    pub(crate) fn check_leftovers(&self) -> Result {
        // A session may have a use for them, and after a fault they are to be expected.
        if self.has_had_sessions() || self.faults.has_any() {
            return Ok(());
        }
        let (mut messages, requests) = self.engine.leftovers();
        // A rank that has finalised before us may be making the first communicator of a session.
        messages.retain(|(_, Label { envelope, signature })| {
            !Signature(*signature).makes_an_object() || self.comms.find(Route::of(envelope.context)).is_some()
        });
        let is_collective = |label: &Label| Route::is_collective(label.envelope.context);
        if let Some((peer, label)) =
            messages.iter().find(|(peer, label)| is_collective(label) && (*peer as usize) < self.size)
        {
            let (call, name) = (Signature(label.signature), self.name_of(label.envelope.context));
            return Err(error!(
                NotSame,
                "mismatched collectives: rank {peer} was in {call} on {name}, but rank {} never took its data",
                self.me
            ));
        }
        messages.retain(|(_, Label { envelope, .. })| {
            Route::of(envelope.context).context(Traffic::PointToPoint) == envelope.context
        });
        let plural = |count: usize| if count == 1 { "" } else { "s" };
        let unreceived =
            messages.first().map(|(peer, Label { envelope: Envelope { context, tag, .. }, .. })| {
                let (count, name) = (messages.len(), self.name_of(*context));
                format!(
                    "{count} unreceived message{} (one from rank {peer} with tag {tag} on {name})",
                    plural(count)
                )
            });
        let unfinished = (requests > 0).then(|| format!("{requests} unfinished request{}", plural(requests)));
        let undone: Vec<String> = unreceived.into_iter().chain(unfinished).collect();
        let bulletin = self.engine.bulletin();
        let is_wanted =
            || self.engine.settings().strict || bulletin.is_watched() || io::stderr().is_terminal();
        if !undone.is_empty() && is_wanted() && bulletin.claim_warning() {
            host::warn(format_args!("warning: rank {} finalises with {}", self.me, undone.join(" and ")));
        }
        Ok(())
    }
}
