//! Finishing the sends whose payloads have been written, and are still lent.
//!
//! Waiting for the acknowledgement would add a round trip, and a copy would add its time. So the two race, and the copy
//! gets only the polls that have found nothing else to do.

use rankwire_tuning::fixed::socket::COPIED_PER_POLL;

use super::{Endpoint, Link};
use crate::Peer;

impl Link {
    /// While more waits to be written, the writes to come will bring the acknowledgements.
    fn is_lending(&self) -> bool {
        self.session.outbox.log.lent() > 0 && self.session.outbox.is_empty()
    }
}

impl Endpoint {
    /// Writes what the connection takes of the peer's outbox.
    pub(super) fn write(&mut self, peer: Peer) {
        let Some(link) = self.links.get_mut(&peer) else { return };
        if let Some(connection) = &mut link.connection {
            connection.write(&mut link.session, &mut self.common);
        }
        if link.is_lending() && !std::mem::replace(&mut link.is_listed, true) {
            self.lending.push_back(peer);
        }
    }

    pub(super) fn may_copy(&self) -> bool {
        self.common.kept < self.tuning.most_kept
    }

    /// Gives the next link its turn. Returns whether it has copied anything.
    pub(super) fn settle_loan(&mut self, is_idle: bool) -> bool {
        if is_idle && !self.may_copy() {
            self.take_acknowledgements();
        }
        let may_copy = is_idle && self.may_copy();
        let Some(peer) = self.lending.pop_front() else { return false };
        let Some(link) = self.links.get_mut(&peer) else { return false };
        if let Some(connection) = &mut link.connection {
            connection.take_acknowledgements(&mut link.session, &mut self.common);
        }
        let copies = may_copy && link.is_lending();
        if copies {
            link.session.outbox.log.own(COPIED_PER_POLL, &mut self.common);
        }
        link.is_listed = link.is_lending();
        self.lending.extend(link.is_listed.then_some(peer));
        copies
    }

    /// Lets go of all that has arrived, on every link.
    pub(super) fn take_acknowledgements(&mut self) {
        for Link { connection, session, .. } in self.links.values_mut() {
            connection.iter_mut().for_each(|it| it.take_acknowledgements(session, &mut self.common));
        }
    }
}
