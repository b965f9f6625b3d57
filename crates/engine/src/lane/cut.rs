//! A lane's part in a checkpoint: sending its markers, and the messages that it holds once they are through.

use std::collections::HashSet;

use rankwire_transport::Peer;

use super::{Op, Stage, State};
use crate::frame::{ANY_SOURCE, Envelope, Frame, Label};

/// A message that has been sent and not received.
pub struct Logged {
    pub peer: Peer,
    pub label: Label,
    /// With the context, it names a message whose data is still with the sender.
    pub offer: Option<u64>,
    pub data: Vec<u8>,
}

/// What a rank holds at a cut.
#[derive(Default)]
pub struct Inventory {
    /// Each sender's are in their order. Offers have no data.
    pub arrived: Vec<Logged>,
    /// Our own, with their data.
    pub offered: Vec<Logged>,
    pub posted: Vec<Envelope>,
    /// A message has gone to a matched probe, or to a receive whose request is still there.
    pub has_taken_any: bool,
}

impl Op {
    fn has_data_moving(&self) -> bool {
        matches!(self.stage, Stage::Sending | Stage::Receiving | Stage::Filling { .. })
    }
}

impl State {
    /// From now on, the program must start nothing that the cut is to hold.
    pub fn begin_cut(&mut self) {
        let (links, clique) = (&self.books.links, self.channels.clique.all());
        let far = links.far.keys().filter(|&&peer| peer < links.directory.own.ranks);
        self.books.markers.begin(clique.iter().chain(far).copied());
    }

    /// Sends the markers that are due. Returns whether our channels are empty, as far as we know of them.
    pub fn advance_cut(&mut self) -> bool {
        let books = &mut self.books;
        let moving: HashSet<Peer> =
            books.ops.iter().filter(|(_, op)| op.has_data_moving()).map(|(_, op)| op.peer).collect();
        for (peer, wave, marker) in books.markers.due(|peer| moving.contains(&peer)) {
            books.queue_control(peer, Frame::Marker { wave, marker }, [0; 3]);
        }
        self.settle();
        let books = &self.books;
        moving.is_empty() && books.markers.are_clear(|peer| books.is_dead(peer)) && self.is_flushed()
    }

    /// Adds what there is in the contexts that are `wanted`.
    pub fn add_inventory(&self, inventory: &mut Inventory, wanted: impl Fn(u64) -> bool) {
        let books = &self.books;
        let arrived = books.unexpected.in_order().filter(|message| wanted(message.label.envelope.context));
        inventory.arrived.extend(arrived.map(|message| message.log()));
        inventory.has_taken_any |= books.unexpected.has_claims();
        for (id, op) in books.ops.iter() {
            match op.stage {
                Stage::Offered { label, .. } if wanted(label.envelope.context) => {
                    let (peer, data) = (op.peer, op.buffer.to_vec());
                    inventory.offered.push(Logged { peer, label, offer: Some(id.0), data });
                }
                Stage::Posted | Stage::Held => {
                    inventory.posted.extend(Some(books.posted.pattern_of(id)).filter(|it| wanted(it.context)))
                }
                Stage::Done => inventory.has_taken_any |= op.owner != 0 && op.outcome.source != ANY_SOURCE,
                _ => {}
            }
        }
    }
}
