//! What the program's requests stand for, from the call that makes one to the call that ends it.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use rankwire_mpi::Group;

#[derive(Clone, Copy)]
pub struct Outgoing {
    pub peer: u32,
    pub bytes: u64,
    /// The context and the tag, if a receive will match it.
    pub envelope: Option<(u64, i32)>,
}

/// The source and the tag may be wildcards.
#[derive(Clone)]
pub struct Receive {
    pub context: u64,
    pub peers: Group,
    pub source: i32,
    pub tag: i32,
}

/// A context, a source and a tag.
type Pattern = (u64, i32, i32);

/// What a persistent request does at each start.
pub enum Plan {
    Send(Outgoing),
    Receive(Receive),
}

#[derive(Clone)]
pub struct Posted {
    pub receive: Receive,
    /// Its place in the order of posting.
    pub turn: u64,
}

#[derive(Default)]
pub struct Requests {
    plans: HashMap<u32, Plan>,
    posted: HashMap<u32, Posted>,
    /// The turns of the posted receives. They get their messages in this order, but may end in any.
    lines: HashMap<Pattern, VecDeque<u64>>,
    next_turn: u64,
}

impl Receive {
    fn pattern(&self) -> Pattern {
        (self.context, self.source, self.tag)
    }
}

impl Requests {
    pub fn next_turn(&self) -> u64 {
        self.next_turn
    }

    pub fn plan(&mut self, request: u32, plan: Plan) {
        self.plans.insert(request, plan);
    }

    /// Returns the message, if it is a send.
    pub fn start(&mut self, request: u32) -> Option<Outgoing> {
        match self.plans.get(&request)? {
            Plan::Send(message) => return Some(*message),
            Plan::Receive(receive) => self.post(request, receive.clone()),
        }
        None
    }

    pub fn post(&mut self, request: u32, receive: Receive) {
        // The handle's last receive may have failed, or be ending in another thread.
        self.leave_line(request);
        self.lines.entry(receive.pattern()).or_default().push_back(self.next_turn);
        self.posted.insert(request, Posted { receive, turn: self.next_turn });
        self.next_turn += 1;
    }

    pub fn posted(&self, request: u32) -> Option<&Posted> {
        self.posted.get(&request)
    }

    /// How many receives with just this pattern were posted before that turn, and have not ended.
    pub fn waiting_before(&self, turn: u64, pattern: Pattern) -> u32 {
        self.lines.get(&pattern).map_or(0, |line| line.partition_point(|&other| other < turn) as u32)
    }

    pub fn leave_line(&mut self, request: u32) {
        if let Some(Posted { receive, turn }) = self.posted.get(&request)
            && let Entry::Occupied(mut line) = self.lines.entry(receive.pattern())
            && let Ok(place) = line.get().binary_search(turn)
        {
            line.get_mut().remove(place);
            if line.get().is_empty() {
                line.remove();
            }
        }
    }

    /// Ends the receive with that turn, unless another thread has been given its handle since.
    pub fn end(&mut self, request: u32, turn: u64) {
        if self.posted(request).is_some_and(|posted| posted.turn == turn) {
            self.leave_line(request);
            self.posted.remove(&request);
        }
    }

    pub fn forget(&mut self, request: u32) {
        self.leave_line(request);
        self.posted.remove(&request);
        self.plans.remove(&request);
    }
}
