//! A lane's dealings with other jobs.

use rankwire_sys::host::die;
use rankwire_transport::socket::Event;
use rankwire_transport::{Peer, or_die};

use super::{Books, Stage, State};
use crate::slab::Id;

impl State {
    /// Handles what the sockets report, and closes those that nothing needs. Returns whether anything moved.
    #[inline(never)]
    pub(super) fn attend_sockets(&mut self) -> bool {
        let Some(sockets) = self.channels.sockets.as_mut().filter(|sockets| sockets.is_in_use()) else {
            return false;
        };
        let books = &mut self.books;
        let moved = or_die(sockets.poll(&mut |event| match event {
            Event::Frame(peer, header, payload) => _ = books.handle(peer, header, payload),
            Event::Left(peer) => books.give_up_on(peer),
            Event::Died(rank) => die(format_args!(
                "rank {}: rank {rank} of a connected job has ended without finalising or disconnecting",
                books.me
            )),
        }));
        if sockets.is_untidy() {
            self.hang_up(false);
        }
        moved
    }

    /// Closes the idle connections to jobs without a lease, or to all. Returns whether none is left.
    pub fn hang_up(&mut self, on_all: bool) -> bool {
        let (Some(sockets), books) = (&mut self.channels.sockets, &mut self.books) else { return true };
        for peer in or_die(sockets.hang_up(on_all, |peer| books.is_busy_with(peer))) {
            // The peer may forget what it owes us.
            let (link, terms) = books.links.get(peer);
            link.credit = terms.limits.window;
        }
        books.links.far.retain(|&peer, link| link.backlog.is_some() || sockets.is_connected(peer));
        sockets.has_hung_up()
    }

    /// Whether there is work that neither a peer nor a socket will wake us for.
    pub fn must_stay_awake(&self) -> bool {
        !(self.books.pulls.is_empty() && self.books.matched.is_empty())
            || self.channels.sockets.as_ref().is_some_and(|sockets| sockets.has_news())
    }
}

impl Books {
    fn offers_to(&self, to: Peer) -> impl Iterator<Item = Id> {
        let is_offer = move |stage| matches!(stage, Stage::Offered { peer, .. } if peer == to);
        self.ops.iter().filter_map(move |(id, op)| is_offer(op.stage).then_some(id))
    }

    fn is_busy_with(&self, peer: Peer) -> bool {
        self.links.far.get(&peer).is_some_and(|link| link.backlog.is_some())
            || self.offers_to(peer).next().is_some()
    }

    /// The peer will answer no offer.
    fn give_up_on(&mut self, peer: Peer) {
        for send in self.offers_to(peer).collect::<Vec<_>>() {
            let op = &self.ops[send];
            if !(op.detached || matches!(op.stage, Stage::Offered { is_retracted: true, .. })) {
                die(format_args!(
                    "rank {}: a process of another job has ended without receiving our message",
                    self.me
                ));
            }
            self.finish_cancelled(send);
        }
    }
}
