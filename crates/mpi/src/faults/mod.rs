//! Dead ranks, revoked communicators, and collectives that are given up.
//!
//! The agent tells every rank of every death, in one order. The rest travels in the engine's notices.
//! Whoever starts a piece of news tells all members, and if it dies they tell each other again.

mod agreement;
mod forgetting;
mod news;
mod recovery;

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use agreement::Agreement;
pub(crate) use news::Mismatch;
use news::News;
use rankwire_engine::{ANY_TAG, Fault, Lane, Notice, Peer};
use rankwire_job::bulletin::End;

use crate::comm::{Route, Traffic};
use crate::{Comm, Error, Group, Runtime};

#[derive(Default)]
pub(crate) struct Faults {
    ledger: Mutex<Ledger>,
    /// Until then, a new communicator need not look.
    has_any: AtomicBool,
}

#[derive(Default)]
struct Ledger {
    /// In the agent's order.
    failed: Vec<Peer>,
    /// Those, and the ranks that have finalised and ended.
    gone: HashSet<Peer>,
    closed: HashMap<(Route, Scope), Closure>,
    abandoned: HashMap<(u64, i32), Mismatch>,
    agreements: HashMap<Route, Agreement>,
}

struct Closure {
    /// If it dies, we tell the members again. The program may have freed the communicator by then.
    teller: Peer,
    /// Their lane and groups, once the communicator exists here.
    members: Option<(&'static Lane, Vec<Group>)>,
}

/// How much of a communicator is closed.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Revoked,
    /// A death has left the members out of step in their collectives.
    Collectives,
}

/// A communicator's own part in all this.
#[derive(Default)]
pub(crate) struct Health {
    /// It is a window's or a file's, which is of no use once a member has died.
    is_fragile: AtomicBool,
    /// Why all of it is closed.
    closure: OnceLock<Fault>,
    /// How many of its failed members the program has acknowledged.
    acknowledged: AtomicUsize,
    agreements: AtomicI32,
}

impl Faults {
    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn ledger_for_trouble(&self) -> MutexGuard<'_, Ledger> {
        // In one order with the registry's lock: we find a new communicator, or it finds this.
        self.has_any.store(true, Ordering::SeqCst);
        self.ledger()
    }

    pub fn has_any(&self) -> bool {
        self.has_any.load(Ordering::SeqCst)
    }

    pub fn why_abandoned(&self, context: u64, tag: i32) -> Option<Error> {
        self.ledger().abandoned.get(&(context & !Route::LOCAL_SIDE, tag)).map(Mismatch::error)
    }
}

impl Ledger {
    fn tell(&self, lane: &Lane, peers: impl Iterator<Item = Peer>, news: News) {
        peers.filter(|peer| !self.gone.contains(peer)).for_each(|peer| lane.notify(peer, news.into()));
    }

    fn close(&mut self, lane: &Lane, route: Route, scope: Scope, teller: Peer) -> bool {
        let is_news = !self.closed.contains_key(&(route, scope));
        if is_news {
            self.closed.insert((route, scope), Closure { teller, members: None });
            let collective = route.context(Traffic::Collective);
            match scope {
                Scope::Revoked => {
                    route.contexts().for_each(|context| lane.close(context, ANY_TAG, Fault::Revoked))
                }
                Scope::Collectives => {
                    Route::sides(collective).for_each(|it| lane.close(it, ANY_TAG, Fault::Broken))
                }
            }
        }
        is_news
    }

    fn abandon(&mut self, lane: &Lane, context: u64, tag: i32, discord: Mismatch) -> bool {
        let key = (context & !Route::LOCAL_SIDE, tag);
        let is_news = !self.abandoned.contains_key(&key);
        if is_news {
            self.abandoned.insert(key, discord);
            Route::sides(context).for_each(|context| lane.close(context, tag, Fault::Abandoned));
        }
        is_news
    }

    /// The communicator's failed members.
    fn failed_of(&self, comm: &Comm) -> impl Iterator<Item = Peer> {
        self.failed.iter().copied().filter(|&peer| comm.has_member(peer))
    }

    /// Brings the communicator into line with what has happened.
    fn apply_to(&mut self, comm: &Comm) {
        for scope in [Scope::Revoked, Scope::Collectives] {
            if let Some(closure) = self.closed.get_mut(&(comm.route, scope)) {
                let groups = comm.remote_group().into_iter().chain([comm.group()]).cloned();
                closure.members.get_or_insert_with(|| (comm.lane, groups.collect()));
            }
        }
        let (health, failed) = (&comm.health, self.failed_of(comm).count());
        if self.closed.contains_key(&(comm.route, Scope::Revoked)) {
            health.closure.get_or_init(|| Fault::Revoked);
        } else if failed > 0 && health.is_fragile.load(Ordering::Relaxed) {
            health.closure.get_or_init(|| Fault::Broken);
            comm.route.contexts().for_each(|context| comm.lane.close(context, ANY_TAG, Fault::Broken));
        } else if failed > 0 {
            let mut unacknowledged = self.failed_of(comm).skip(health.acknowledged.load(Ordering::Relaxed));
            let is_held = unacknowledged.any(|peer| comm.peers().rank_of(peer).is_some());
            comm.lane.hold(comm.route.context(Traffic::PointToPoint), is_held);
        }
    }
}

impl Runtime {
    pub(crate) fn hear(&self, lane: &'static Lane, from: Peer, notice: Notice) {
        match News::from_notice(notice) {
            Some(News::Closed(route, scope)) => {
                self.faults.ledger_for_trouble().close(lane, route, scope, from);
                self.comms.find(route).inspect(|comm| comm.catch_up_on_faults());
            }
            Some(News::Abandoned { context, tag, discord }) => {
                self.faults.ledger_for_trouble().abandon(lane, context, tag, discord);
            }
            Some(News::Vote(ballot)) => self.faults.ledger().count(from, ballot),
            Some(News::Decision(ballot)) => self.faults.ledger().decide(self.me, ballot),
            None => {}
        }
    }

    pub(crate) fn note_end(&self, End { rank, has_failed }: End) {
        let mut ledger = self.faults.ledger_for_trouble();
        let orphaned = ledger.agreements_led_by(rank);
        ledger.gone.insert(rank);
        // A rank that has finalised has told everyone all that it had to.
        if !has_failed {
            return;
        }
        orphaned.into_iter().for_each(|route| ledger.pass_on_decision(self.me, route));
        ledger.failed.push(rank);
        self.comms.all().into_iter().for_each(|comm| ledger.apply_to(&comm));
        for (&(route, scope), closure) in ledger.closed.iter().filter(|(_, closure)| closure.teller == rank) {
            if let Some((lane, groups)) = &closure.members {
                let others = groups.iter().flat_map(Group::peers).filter(|&peer| peer != self.me);
                ledger.tell(lane, others, News::Closed(route, scope));
            }
        }
    }
}

impl Comm {
    pub(crate) fn catch_up_on_faults(&self) {
        if self.runtime.faults.has_any() {
            self.runtime.faults.ledger().apply_to(self);
        }
    }

    fn close(&self, scope: Scope) {
        let mut ledger = self.runtime.faults.ledger_for_trouble();
        if ledger.close(self.lane, self.route, scope, self.runtime.me) {
            ledger.tell(self.lane, self.others(), News::Closed(self.route, scope));
        }
        ledger.apply_to(self);
    }

    /// Fails every collective on it, on all members.
    pub(crate) fn break_collectives(&self) {
        self.close(Scope::Collectives);
    }

    /// Fails one collective on all members, and drops its messages. Returns its error.
    pub(crate) fn abandon(&self, context: u64, tag: i32, discord: Mismatch) -> Error {
        let mut ledger = self.runtime.faults.ledger_for_trouble();
        if ledger.abandon(self.lane, context, tag, discord) {
            ledger.tell(self.lane, self.others(), News::Abandoned { context, tag, discord });
        }
        discord.error()
    }
}
