//! The dealings with each peer.

use std::collections::HashMap;

use rankwire_transport::Peer;

use super::Limits;
use super::backlog::Backlog;
use super::receive::Assembly;
use super::stores::Stores;
use crate::counters::Sent;

pub struct Link {
    /// The eager bytes that we may still send.
    pub credit: usize,
    /// The credit that we have yet to give back.
    pub owed: usize,
    pub backlog: Option<Box<Backlog>>,
    pub assembly: Option<Assembly>,
    pub stores: Option<Box<Stores>>,
}

/// What all links over one transport share.
pub struct Terms {
    pub limits: Limits,
    pub sent: Sent,
}

impl Terms {
    fn new_link(&self) -> Link {
        Link { credit: self.limits.window, owed: 0, backlog: None, assembly: None, stores: None }
    }
}

pub struct Links {
    /// To the ranks of the clique.
    pub near: Vec<Link>,
    pub near_terms: Terms,
    /// To the ranks of other jobs. Each is made on first use.
    pub far: HashMap<Peer, Link>,
    pub far_terms: Terms,
}

impl Links {
    pub fn new(ranks: usize, near: Limits, far: Limits) -> Links {
        let [near_terms, far_terms] = [near, far].map(|limits| Terms { limits, sent: Sent::default() });
        Links {
            near: (0..ranks).map(|_| near_terms.new_link()).collect(),
            near_terms,
            far: HashMap::new(),
            far_terms,
        }
    }

    #[inline(always)]
    pub fn get(&mut self, peer: Peer) -> (&mut Link, &mut Terms) {
        #[cold]
        #[inline(never)]
        fn far_link<'a>(far: &'a mut HashMap<Peer, Link>, terms: &Terms, peer: Peer) -> &'a mut Link {
            far.entry(peer).or_insert_with(|| terms.new_link())
        }
        match self.near.get_mut(peer as usize) {
            Some(link) => (link, &mut self.near_terms),
            None => (far_link(&mut self.far, &self.far_terms, peer), &mut self.far_terms),
        }
    }

    #[inline(always)]
    pub fn to(&mut self, peer: Peer) -> &mut Link {
        self.get(peer).0
    }

    pub fn limits(&self, peer: Peer) -> &Limits {
        if (peer as usize) < self.near.len() { &self.near_terms.limits } else { &self.far_terms.limits }
    }
}
