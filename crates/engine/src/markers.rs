//! The markers by which a wave empties a lane's channels. This is only state: the lane sends and hears.
//!
//! Each side of an open channel says `Stop` when it begins the wave, and `Clear` once it has heard the
//! other's `Stop` and no data moves between them any more. Frames keep their order, so after `Stop` every
//! envelope has arrived, and after `Clear` every answer. Whoever hears a marker on a channel that it did
//! not know of joins in there. So a rank that is done must go on answering until all ranks are.

use std::collections::BTreeMap;

use rankwire_transport::Peer;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Marker {
    Stop,
    Clear,
}

#[derive(Default)]
struct Channel {
    said: Option<Marker>,
    heard: Option<Marker>,
}

/// Every rank takes part in every wave, so all count them alike.
#[derive(Default)]
pub struct Markers {
    wave: u64,
    channels: BTreeMap<Peer, Channel>,
    /// Those of the next wave, which their senders have begun before us.
    early: Vec<(Peer, Marker)>,
}

impl Markers {
    /// `open` are the peers that we may have sent something to.
    pub fn begin(&mut self, open: impl Iterator<Item = Peer>) {
        self.wave += 1;
        self.channels = open.map(|peer| (peer, Channel::default())).collect();
        std::mem::take(&mut self.early)
            .into_iter()
            .for_each(|(peer, marker)| self.hear(peer, self.wave, marker));
    }

    pub fn hear(&mut self, peer: Peer, wave: u64, marker: Marker) {
        if wave == self.wave {
            self.channels.entry(peer).or_default().heard = Some(marker);
        } else if wave == self.wave + 1 {
            self.early.push((peer, marker));
        }
    }

    /// The markers to send now, with their wave. Each must follow all that we have for its peer.
    pub fn due(&mut self, has_data_moving: impl Fn(Peer) -> bool) -> Vec<(Peer, u64, Marker)> {
        let mut due = Vec::new();
        for (&peer, Channel { said, heard }) in &mut self.channels {
            if said.is_none() {
                due.push((peer, self.wave, *said.insert(Marker::Stop)));
            }
            if *said == Some(Marker::Stop) && heard.is_some() && !has_data_moving(peer) {
                due.push((peer, self.wave, *said.insert(Marker::Clear)));
            }
        }
        due
    }

    pub fn are_clear(&self, is_dead: impl Fn(Peer) -> bool) -> bool {
        let is_clear = |Channel { said, heard }: &Channel| [*said, *heard] == [Some(Marker::Clear); 2];
        self.channels.iter().all(|(&peer, channel)| is_clear(channel) || is_dead(peer))
    }
}

#[cfg(test)]
mod tests;
