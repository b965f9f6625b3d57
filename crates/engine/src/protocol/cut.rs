//! A lane's part in a checkpoint: sending its markers, and the messages that it holds once they are through.

use std::collections::HashSet;

use rankwire_transport::{Channels, Peer};

use crate::frame::{Frame, Label};
use crate::matching::{ANY_SOURCE, Envelope};
use crate::state::{Home, LaneState, Links, Message, Stage};

/// A message that has been sent and not received.
pub struct Logged {
    pub peer: Peer,
    pub label: Label,
    /// With the context, it names a message whose data is still with the sender.
    pub rendezvous: Option<u64>,
    pub data: Vec<u8>,
}

/// What a rank holds at a cut.
#[derive(Default)]
pub struct Inventory {
    /// Each sender's are in their order. Those of a rendezvous have no data.
    pub arrived: Vec<Logged>,
    /// Our own sends that wait for a CTS, with their data.
    pub announced: Vec<Logged>,
    pub posted: Vec<Envelope>,
    /// A message has gone to a matched probe, or to a receive whose request is still there.
    pub has_taken_any: bool,
}

impl LaneState {
    /// From now on, the program must start nothing that the cut is to hold.
    pub fn begin_cut(&mut self) {
        let (links, clique) = (&self.matching.links, self.channels.clique.all());
        let far = links.far.keys().filter(|&&peer| peer < links.directory.own.ranks);
        self.matching.markers.begin(clique.iter().chain(far).copied());
    }

    /// Sends the markers that are due. Returns whether our channels are empty, as far as we know of them.
    pub fn advance_cut(&mut self) -> bool {
        let matching = &mut self.matching;
        let moving: HashSet<Peer> =
            matching.ops.iter().filter(|(_, op)| op.has_data_moving()).map(|(_, op)| op.peer).collect();
        for (peer, wave, marker) in matching.markers.due(|peer| moving.contains(&peer)) {
            matching.queue_control(peer, Frame::Marker { wave, marker }, [0; 3]);
        }
        self.settle();
        let matching = &self.matching;
        moving.is_empty() && matching.markers.are_clear(|peer| matching.is_dead(peer)) && self.is_flushed()
    }

    /// Goes on with new channels. The old ones must have been drained.
    pub fn move_to(&mut self, channels: Channels, links: Links, home: Home) {
        let matching = &mut self.matching;
        let old = std::mem::replace(&mut matching.links, links);
        matching.links.succeed(old);
        // What a rank that was done early has yet to send is markers, which nobody waits for.
        matching.backlogged.clear();
        matching.starved.clear();
        (matching.is_paused, matching.has_moved, matching.shows_work) = (false, true, false);
        matching.links.with_parked().into_iter().for_each(|peer| matching.review_parked(peer));
        (matching.page, matching.pages, matching.bulletin) = (home.page, home.pages, home.bulletin);
        matching.show_work();
        (self.channels, self.lookout) = (channels, Default::default());
    }

    /// Adds what there is in the contexts that are `wanted`.
    pub fn add_inventory(&self, inventory: &mut Inventory, wanted: impl Fn(u64) -> bool) {
        let matching = &self.matching;
        let is_wanted = |message: &&Message| wanted(message.label.envelope.context);
        inventory.arrived.extend(matching.unexpected.in_order().filter(is_wanted).map(|message| {
            let (rendezvous, data) = (message.rendezvous().map(|send| send.0), message.data().to_vec());
            Logged { peer: message.peer, label: message.label, rendezvous, data }
        }));
        inventory.has_taken_any |= matching.unexpected.claimed().any(|message| is_wanted(&message));
        for (id, op) in matching.ops.iter() {
            match op.stage {
                Stage::AwaitsCts { label, .. } if wanted(label.envelope.context) => {
                    let (peer, data) = (op.peer, op.buffer.to_vec());
                    inventory.announced.push(Logged { peer, label, rendezvous: Some(id.0), data });
                }
                Stage::Posted | Stage::Held => inventory
                    .posted
                    .extend(Some(matching.posted.pattern_of(id)).filter(|it| wanted(it.context))),
                Stage::Done => inventory.has_taken_any |= op.owner != 0 && op.outcome.source != ANY_SOURCE,
                _ => {}
            }
        }
    }
}
