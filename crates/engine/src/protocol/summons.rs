//! Calling the helper threads of near peers that keep us waiting, and showing them when they should call ours.

use std::time::Instant;

use rankwire_transport::Peer;
use rankwire_tuning::fixed::{FEW_POLLS, LOOKOUT_SHARE};

use crate::service::REPLY;
use crate::state::{LaneState, MatchState, Sighting, Stage, UNHELPED};

impl MatchState {
    /// This rank may leave MPI with something that a peer will wait for.
    #[inline]
    pub fn want_helper(&mut self) {
        if self.detours & UNHELPED != 0 {
            self.detours &= !UNHELPED;
            self.helper.want();
        }
    }

    /// Publishes whether this lane has work that peers may wait for without having asked for it.
    #[inline]
    pub fn show_work(&mut self) {
        if !self.with_parked.is_empty() {
            let links = &mut self.links;
            self.with_parked.retain(|&peer| links.find(peer).is_some_and(|link| link.parked.is_some()));
        }
        let has_work = self.has_shared_tasks || !(self.backlogged.is_empty() && self.with_parked.is_empty());
        if std::mem::replace(&mut self.shows_work, has_work) == has_work {
            return;
        }
        let presence = &self.page.presence;
        if !has_work {
            return presence.end_work(self.lane);
        }
        presence.begin_work(self.lane);
        self.helper.note_work();
        // Those who sleep will not come to look.
        if self.bulletin.has_sleepers() {
            presence.bell.ring();
        }
    }
}

impl LaneState {
    /// The places of the near peers that owe us an answer or room, or show work. One may come several times.
    fn awaited_places(&self) -> impl Iterator<Item = u32> {
        let (matching, clique) = (&self.matching, &self.channels.clique);
        let debtors = matching.ops.iter().filter_map(|(id, op)| {
            let is_reply = matches!(op.stage, Stage::Posted) && matching.posted.pattern_of(id).tag == REPLY;
            // What we can read ourselves is not worth the sender's core.
            let is_rescued = || {
                matches!(op.stage, Stage::Receiving | Stage::Filling { .. })
                    && matching.pulls.front().is_some_and(|pull| pull.peer == op.peer)
            };
            (is_reply || op.is_under_way() && !is_rescued()).then_some(op.peer)
        });
        let workers =
            clique.all().iter().filter(|&&peer| matching.pages.of(peer).presence.has_work(matching.lane));
        let peers = debtors.chain(matching.backlogged.iter().chain(workers).copied());
        peers.filter(|&peer| peer != matching.me).filter_map(|peer| clique.place_of(peer))
    }

    /// Calls the helpers of the awaited peers that have been outside MPI for a while. It does nothing if it has looked lately.
    pub fn look_out(&mut self) {
        let now = Instant::now();
        if self.lookout.next.is_some_and(|next| now < next) {
            return;
        }
        let mut sightings = std::mem::take(&mut self.lookout.sightings);
        let (matching, clique) = (&self.matching, self.channels.clique.all());
        let least = matching.links.tuning.wait.patience;
        for place in self.awaited_places().map(|place| place as usize) {
            let presence = &matching.pages.of(clique[place]).presence;
            let pulse = presence.pulse(matching.lane);
            sightings.resize(clique.len(), None);
            match &mut sightings[place] {
                Some(seen) if seen.pulse == pulse => {
                    seen.is_away |= now - seen.since >= least;
                    if now - seen.since >= presence.patience().max(least) {
                        seen.since = now;
                        presence.bell.ring();
                    }
                }
                other => *other = Some(Sighting { pulse, since: now, is_away: false }),
            }
        }
        // Losing the core would pass for the cost of the look, so there is a bound.
        let pause = (now.elapsed() * LOOKOUT_SHARE).min(least * LOOKOUT_SHARE).max(least / 4);
        (self.lookout.next, self.lookout.sightings) = (Some(now + pause), sightings);
    }

    /// For a thread that is about to sleep, and so cannot wait to see who is outside MPI.
    pub fn summon_all(&self) {
        for place in self.awaited_places() {
            self.matching.pages.of(self.channels.clique.all()[place as usize]).presence.bell.ring();
        }
    }

    /// Whether that peer has kept us waiting, and has hardly been in MPI since.
    pub fn is_away(&mut self, peer: Peer) -> bool {
        let place = self.channels.clique.place_of(peer);
        let seen = place.and_then(|place| self.lookout.sightings.get_mut(place as usize)?.as_mut());
        seen.filter(|seen| seen.is_away).is_some_and(|seen| {
            seen.is_away =
                self.matching.pages.of(peer).presence.pulse(self.matching.lane).wrapping_sub(seen.pulse)
                    < FEW_POLLS;
            seen.is_away
        })
    }
}
