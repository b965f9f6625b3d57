//! Dead ranks, revoked communicators, and collectives that are given up.
//!
//! The agent tells every rank of every death, in one order. The rest travels in the engine's notices.
//! Whoever starts a piece of news tells all members, and if it dies they tell each other again.

mod agreement;
mod forgetting;
mod news;
mod voting;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use agreement::Ends;
use news::News;
pub(crate) use news::{Ballot, Cause, Scope, Vote};
use rankwire_engine::{ANY_TAG, Engine, Fault, Lane, Notice, Peer};
use rankwire_job::bulletin::End;
use rankwire_sys::mutex::lock;
use voting::Voting;

use crate::comm_core::{CommCore, Registry, Route, Traffic};
use crate::{Error, Group};

pub(crate) struct Faults {
    engine: &'static Engine,
    me: Peer,
    comms: Arc<Registry>,
    ledger: Mutex<Ledger>,
    /// Until then, a new communicator need not look.
    has_any: AtomicBool,
}

#[derive(Default)]
struct Ledger {
    ends: Ends,
    closed: HashMap<(Route, Scope), Closure>,
    abandoned: HashMap<(u64, i32), Cause>,
    votings: HashMap<Route, Voting>,
}

struct Closure {
    /// If it dies, we tell the members again. The program may have freed the communicator by then.
    teller: Peer,
    /// Their lane and groups, once the communicator exists here.
    members: Option<(&'static Lane, Vec<Group>)>,
}

impl Faults {
    pub fn new(engine: &'static Engine, me: Peer, comms: Arc<Registry>) -> Faults {
        Faults { engine, me, comms, ledger: Mutex::default(), has_any: AtomicBool::new(false) }
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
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
        self.ledger().abandoned.get(&(context & !Route::LOCAL_SIDE, tag)).map(Cause::error)
    }

    /// How many of the job's ranks are known to have died.
    pub fn deaths(&self) -> usize {
        self.ledger().ends.failed.len()
    }

    /// The members among the job's first so many deaths.
    pub fn failed_among(&self, comm: &CommCore, deaths: usize) -> Group {
        self.ledger().ends.failed.iter().take(deaths).copied().filter(|&peer| comm.has_member(peer)).collect()
    }

    /// The members that are known to have failed, in the order in which they did.
    pub fn failed(&self, comm: &CommCore) -> Group {
        self.ledger().failed_of(comm).collect()
    }

    pub fn is_revoked(&self, comm: &CommCore) -> bool {
        self.has_any() && self.ledger().closed.contains_key(&(comm.route, Scope::Revoked))
    }

    pub fn hear(&self, lane: &'static Lane, from: Peer, notice: Notice) {
        match News::from_notice(notice) {
            Some(News::Closed(route, scope)) => {
                self.ledger_for_trouble().close(lane, route, scope, from);
                self.comms.find(route).inspect(|comm| self.catch_up(comm));
            }
            Some(News::Abandoned { context, tag, cause }) => {
                self.ledger_for_trouble().abandon(lane, context, tag, cause);
            }
            Some(News::Vote(ballot)) => self.ledger().hear_vote(lane, from, ballot),
            Some(News::Decision(ballot)) => self.ledger().hear_decision(lane, from, ballot),
            None => {}
        }
    }

    pub fn note_end(&self, End { rank, has_failed }: End) {
        let mut ledger = self.ledger_for_trouble();
        ledger.ends.gone.insert(rank);
        ledger.ends.failed.extend(has_failed.then_some(rank));
        ledger.mend_agreements();
        // A rank that has finalised has told everyone all that it had to.
        if !has_failed {
            return;
        }
        self.comms.all().into_iter().for_each(|comm| ledger.apply_to(&comm));
        for (&(route, scope), closure) in ledger.closed.iter().filter(|(_, closure)| closure.teller == rank) {
            if let Some((lane, groups)) = &closure.members {
                let others = groups.iter().flat_map(Group::peers).filter(|&peer| peer != self.me);
                ledger.tell(lane, others, News::Closed(route, scope));
            }
        }
    }

    /// Brings the communicator into line with what has happened.
    pub fn catch_up(&self, comm: &CommCore) {
        if self.has_any() {
            self.ledger().apply_to(comm);
        }
    }

    /// Fails the operations in that scope, on all members.
    pub fn close(&self, comm: &CommCore, scope: Scope) {
        let mut ledger = self.ledger_for_trouble();
        if ledger.close(comm.lane, comm.route, scope, self.me) {
            ledger.tell(comm.lane, comm.others(), News::Closed(comm.route, scope));
        }
        ledger.apply_to(comm);
    }

    /// Fails one collective on all members, and drops its messages. Returns its error.
    pub fn abandon(&self, comm: &CommCore, context: u64, tag: i32, cause: Cause) -> Error {
        let mut ledger = self.ledger_for_trouble();
        if ledger.abandon(comm.lane, context, tag, cause) {
            ledger.tell(comm.lane, comm.others(), News::Abandoned { context, tag, cause });
        }
        cause.error()
    }
}

impl Ledger {
    fn tell(&self, lane: &Lane, peers: impl Iterator<Item = Peer>, news: News) {
        peers.filter(|peer| !self.ends.gone.contains(peer)).for_each(|peer| lane.notify(peer, news.into()));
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

    fn abandon(&mut self, lane: &Lane, context: u64, tag: i32, cause: Cause) -> bool {
        let key = (context & !Route::LOCAL_SIDE, tag);
        let is_news = !self.abandoned.contains_key(&key);
        if is_news {
            self.abandoned.insert(key, cause);
            Route::sides(context).for_each(|context| lane.close(context, tag, Fault::Abandoned));
        }
        is_news
    }

    /// The communicator's failed members.
    fn failed_of(&self, comm: &CommCore) -> impl Iterator<Item = Peer> {
        self.ends.failed.iter().copied().filter(|&peer| comm.has_member(peer))
    }

    fn apply_to(&mut self, comm: &CommCore) {
        for scope in [Scope::Revoked, Scope::Collectives] {
            if let Some(closure) = self.closed.get_mut(&(comm.route, scope)) {
                let groups = comm.remote_group().into_iter().chain([comm.group()]).cloned();
                closure.members.get_or_insert_with(|| (comm.lane, groups.collect()));
            }
        }
        let (health, failed) = (&comm.health, self.failed_of(comm).count());
        if self.closed.contains_key(&(comm.route, Scope::Revoked)) {
            health.closure.get_or_init(|| Fault::Revoked);
        } else if failed > 0 && health.is_fragile.load(Ordering::SeqCst) {
            health.closure.get_or_init(|| Fault::Broken);
            comm.route.contexts().for_each(|context| comm.lane.close(context, ANY_TAG, Fault::Broken));
        } else if failed > 0 {
            let mut unacknowledged = self.failed_of(comm).skip(health.acknowledged.load(Ordering::Relaxed));
            let is_held = unacknowledged.any(|peer| comm.peers().rank_of(peer).is_some());
            comm.lane.hold(comm.route.context(Traffic::PointToPoint), is_held);
        }
    }
}
