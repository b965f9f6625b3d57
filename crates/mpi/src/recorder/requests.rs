//! What the program's requests stand for, from the call that makes one to the call that ends it.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::meetings::{Meeting, Moment};
use crate::Group;

/// Whatever tells a binding's requests apart.
pub type RequestKey = u64;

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
#[derive(Clone)]
pub enum Plan {
    Send(Outgoing),
    Receive(Receive),
    /// With its size.
    Collective(u64),
}

#[derive(Clone)]
pub struct Posted {
    pub receive: Receive,
    /// Its place in the order of posting.
    pub turn: u64,
    pub since: Moment,
}

/// What a request that has started waits for. That of `MPI_Isendrecv` has both.
#[derive(Clone, Default)]
pub struct Pending {
    pub(super) posted: Option<Posted>,
    /// That of a send or a collective.
    pub(super) meeting: Option<Meeting>,
}

#[derive(Default)]
pub struct Requests {
    plans: FxHashMap<RequestKey, Plan>,
    posted: FxHashMap<RequestKey, Posted>,
    meetings: FxHashMap<RequestKey, Meeting>,
    /// The turns of the posted receives. They get their messages in this order, but may end in any. Only a trace needs them.
    lines: Option<FxHashMap<Pattern, VecDeque<u64>>>,
    next_turn: u64,
}

impl Receive {
    fn pattern(&self) -> Pattern {
        (self.context, self.source, self.tag)
    }
}

impl Requests {
    pub fn new(is_tracing: bool) -> Requests {
        Requests { lines: is_tracing.then(FxHashMap::default), ..Requests::default() }
    }

    pub fn next_turn(&self) -> u64 {
        self.next_turn
    }

    pub fn plan(&mut self, request: RequestKey, plan: Plan) {
        self.plans.insert(request, plan);
    }

    pub fn plan_of(&self, request: RequestKey) -> Option<Plan> {
        self.plans.get(&request).cloned()
    }

    pub fn post(&mut self, request: RequestKey, receive: Receive, since: Moment) {
        // The key's last receive may have failed, or be ending in another thread.
        self.leave_line(request);
        if let Some(lines) = &mut self.lines {
            lines.entry(receive.pattern()).or_default().push_back(self.next_turn);
        }
        self.posted.insert(request, Posted { receive, turn: self.next_turn, since });
        self.next_turn += 1;
    }

    pub fn expect(&mut self, request: RequestKey, meeting: Meeting) {
        self.meetings.insert(request, meeting);
    }

    pub fn pending(&self, request: RequestKey) -> Option<Pending> {
        let (posted, meeting) = (self.posted.get(&request).cloned(), self.meetings.get(&request).copied());
        (posted.is_some() || meeting.is_some()).then_some(Pending { posted, meeting })
    }

    /// How many receives with just this pattern were posted before that turn, and have not ended.
    pub fn waiting_before(&self, turn: u64, pattern: Pattern) -> u32 {
        self.lines
            .as_ref()
            .and_then(|lines| lines.get(&pattern))
            .map_or(0, |line| line.partition_point(|&other| other < turn) as u32)
    }

    pub fn leave_line(&mut self, request: RequestKey) {
        if let Some(lines) = &mut self.lines
            && let Some(Posted { receive, turn, .. }) = self.posted.get(&request)
            && let Entry::Occupied(mut line) = lines.entry(receive.pattern())
            && let Ok(place) = line.get().binary_search(turn)
        {
            line.get_mut().remove(place);
            if line.get().is_empty() {
                line.remove();
            }
        }
    }

    /// Leaves alone what another thread has started under the same key since.
    pub fn end(&mut self, request: RequestKey, Pending { posted, meeting }: &Pending) {
        if posted
            .as_ref()
            .is_some_and(|ours| self.posted.get(&request).is_some_and(|it| it.turn == ours.turn))
        {
            self.leave_line(request);
            self.posted.remove(&request);
        }
        if meeting.is_some() && self.meetings.get(&request) == meeting.as_ref() {
            self.meetings.remove(&request);
        }
    }

    pub fn forget(&mut self, request: RequestKey) {
        self.leave_line(request);
        self.posted.remove(&request);
        self.meetings.remove(&request);
        self.plans.remove(&request);
    }
}
