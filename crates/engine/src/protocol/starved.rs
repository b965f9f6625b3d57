//! Asking for messages from the peers that we cannot give credit. `parked.rs` is their side of this.
//!
//! While a peer is starved, it has been asked for a message for each posted receive that could be its own.

use rankwire_transport::Peer;
use rustc_hash::FxHashSet;

use crate::frame::{ANYONE, Frame, Shortfall, Want};
use crate::state::{MatchState, Starvation};

impl MatchState {
    pub(super) fn hear_shortfall(&mut self, peer: Peer, shortfall: Shortfall) {
        if shortfall.next == 0 {
            self.links.to(peer).starvation = None;
            return self.starved.retain(|&other| other != peer);
        }
        // After a pause the peer tells us again.
        if self.is_paused || self.lend(peer, shortfall) {
            return;
        }
        if let Some(starvation) = &mut self.links.to(peer).starvation {
            starvation.shortfall = shortfall;
            return;
        }
        self.links.to(peer).starvation =
            Some(Box::new(Starvation { shortfall, asked: FxHashSet::default() }));
        self.starved.retain(|&other| other != peer);
        self.starved.push(peer);
        for (receive, pattern) in self.posted.all() {
            if [peer, ANYONE].contains(&self.ops[receive].peer) {
                self.ask(peer, Want { pattern, is_probe: false });
            }
        }
        self.review_inboxes();
        // Another thread may be asleep in a probe.
        self.page.doorbell.ring_under_lock();
    }

    /// Lends to those that the pool has enough for again, the longest waiting first.
    pub(super) fn relieve_starved(&mut self) {
        let mut starved = std::mem::take(&mut self.starved);
        starved.retain(|&peer| {
            let shortfall = self.starvation_of(peer).map(|starvation| starvation.shortfall);
            shortfall.is_some_and(|shortfall| self.is_paused || !self.lend(peer, shortfall))
        });
        self.starved = starved;
    }

    /// Nothing here meets the want. `source` is the peer that might, or [`ANYONE`].
    #[cold]
    pub(super) fn ask_starved(&mut self, source: Peer, want: Want) {
        match source {
            ANYONE => (0..self.starved.len()).for_each(|place| self.ask(self.starved[place], want)),
            peer => self.ask(peer, want),
        }
    }

    pub(super) fn hear_answer(&mut self, peer: Peer, want: Want) {
        if self.starvation_of(peer).is_some_and(|starvation| starvation.asked.remove(&want)) {
            if want.is_probe {
                // An inbox, or a thread that is still in that probe, must ask again.
                self.inboxes.make_due(want.pattern.context);
                self.page.doorbell.ring_under_lock();
            } else if self.posted.has(&want.pattern) {
                self.ask(peer, want);
            }
        }
    }

    fn ask(&mut self, peer: Peer, want: Want) {
        if !self.is_paused && self.starvation_of(peer).is_some_and(|starvation| starvation.asked.insert(want))
        {
            self.queue_control(peer, Frame::Want { want }, [0; 3]);
        }
    }

    fn starvation_of(&mut self, peer: Peer) -> Option<&mut Starvation> {
        self.links.find(peer)?.starvation.as_deref_mut()
    }
}
