//! Ranks of this job that a network has lost. If one has died, the launcher knows why, and gets time to say so.

use std::time::{Duration, Instant};

use rankwire_sys::host::die;
use rankwire_transport::Peer;

use crate::outcome::Fault;
use crate::slab::Id;
use crate::state::{Loss, MatchState, Stage};

/// The launcher also ends the job in this time.
const LAUNCHER_GRACE: Duration = Duration::from_secs(2);
/// Where the job goes on, giving up would add to the dead. A network may also miss a host before the launcher does.
const SURVIVOR_GRACE: Duration = Duration::from_secs(10);

impl MatchState {
    pub(super) fn is_lost(&self, peer: Peer) -> bool {
        self.losses.iter().any(|loss| loss.peer == peer)
    }

    pub(super) fn note_loss(&mut self, peer: Peer, how: String) {
        let grace = if self.bulletin.survives_deaths() {
            SURVIVOR_GRACE + self.bulletin.loss_delay()
        } else {
            LAUNCHER_GRACE
        };
        self.losses.push(Loss { peer, how, deadline: Instant::now() + grace, sends: Vec::new() });
        self.settle_losses();
    }

    /// Returns whether the operation is a send to a lost peer, which then ends with the loss.
    pub(super) fn hold_if_lost(&mut self, id: Id) -> bool {
        let op = &self.ops[id];
        let loss =
            self.losses.iter_mut().find(|loss| loss.peer == op.peer && matches!(op.stage, Stage::Sending));
        loss.map(|loss| loss.sends.push(id)).is_some()
    }

    /// Fails the operations with the peers whose ends have been told. It ends this process if time runs out first.
    #[cold]
    pub(super) fn settle_losses(&mut self) {
        let now = Instant::now();
        for loss in std::mem::take(&mut self.losses) {
            if self.bulletin.ends().any(|end| end.rank == loss.peer) {
                self.mark_failed(loss.peer);
                loss.sends.into_iter().for_each(|send| self.fail(send, Fault::Lost));
                // Another thread may be waiting to hang up.
                self.page.doorbell.ring_under_lock();
            } else if now < loss.deadline {
                self.losses.push(loss);
            } else {
                die(format_args!("rank {}: rank {} {}", self.me, loss.peer, loss.how));
            }
        }
    }

    pub(super) fn time_to_settle(&self) -> Option<Duration> {
        self.losses.iter().map(|loss| loss.deadline.saturating_duration_since(Instant::now())).min()
    }
}
