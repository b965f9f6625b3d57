//! What a lane holds, as diagnosis sees it.

use rankwire_transport::Peer;

use crate::frame::Label;
use crate::matching::Envelope;
use crate::slab::Id;
use crate::state::{LaneState, MatchState, Op, Stage};

/// An operation that has not ended, or a message that nobody has received.
#[derive(Clone, Copy)]
pub struct Pending {
    pub peer: Peer,
    pub is_send: bool,
    /// `None` once its data is on the way.
    pub label: Option<Label>,
}

/// Which of a lane's operations a thread waits for.
#[derive(Clone, Copy)]
pub enum Focus {
    All,
    Operation(Id),
    /// Those with this context and tag.
    Collective(Envelope),
    /// It is no operation, but a probe or the like.
    Other(Pending),
}

/// Counts by which two looks at a lane show whether anything has happened in between.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub events: u64,
    pub frames_owed: i64,
    pub is_in_flight: bool,
}

impl MatchState {
    fn pending(&self, id: Id, op: &Op) -> Option<Pending> {
        let (is_send, label) = match op.stage {
            Stage::Posted => (false, Some(Label { envelope: self.posted.pattern_of(id), signature: 0 })),
            Stage::AwaitsCts { label, .. } => (true, Some(label)),
            Stage::Sending => (true, None),
            Stage::Receiving | Stage::Filling { .. } => (false, None),
            Stage::Held | Stage::Done => return None,
        };
        Some(Pending { peer: op.peer, is_send, label })
    }

    pub fn awaited(&self, focus: Focus) -> Vec<Pending> {
        let all = self.ops.iter().filter_map(|(id, op)| Some((id, self.pending(id, op)?)));
        let is_in_focus = |&(id, pending): &(Id, Pending)| match focus {
            Focus::Operation(wanted) => id == wanted,
            Focus::Collective(call) => pending.label.is_some_and(|label| label.envelope.tag == call.tag),
            Focus::All | Focus::Other(_) => true,
        };
        match focus {
            Focus::Other(pending) => vec![pending],
            _ => all.filter(is_in_focus).map(|(_, pending)| pending).collect(),
        }
    }

    pub fn unreceived(&self) -> impl Iterator<Item = (Peer, Label)> {
        self.unexpected.unclaimed().map(|(_, message)| (message.peer, message.label))
    }

    /// The operations that have an owner, and that nobody has completed or freed.
    pub fn forgotten(&self) -> usize {
        self.ops.iter().filter(|(_, op)| op.owner != 0 && !op.is_detached()).count()
    }
}

impl LaneState {
    pub fn add_activity(&self, activity: &mut Activity) {
        let (matching, links) = (&self.matching, &self.matching.links);
        let tallies = links.far_sent.iter().chain([&links.near_terms.sent]).flat_map(|sent| sent.messages);
        activity.events += matching.events + tallies.sum::<u64>();
        activity.frames_owed += links.far.values().map(|far| far.frames_owed).sum::<i64>();
        let is_crossing =
            |op: &Op| matches!(op.stage, Stage::Sending | Stage::Receiving) && !links.is_near(op.peer);
        if matching.ops.iter().any(|(_, op)| is_crossing(op))
            || links.far.values().any(|far| far.link.assembly.is_some())
            || !matching.losses.is_empty()
            || self.channels.networks.as_ref().is_some_and(|networks| networks.is_parting)
        {
            // Otherwise a network moves only to keep its links alive.
            activity.events += matching.network_moves;
            activity.is_in_flight = true;
        }
    }
}
