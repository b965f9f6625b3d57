//! Requests.
//!
//! The common ones have no object: the handle of a send that completed on the spot is a constant,
//! and that of any other plain send or receive is the engine's `RequestId`.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use rankwire_engine::{Fault, Lane, Operation, Pollers, RequestId, Requests, UnknownRequest};
use rankwire_mpi::p2p::{
    FROM_NOBODY, Partitioned, PartitionedReceive, PartitionedSend, Stage, Status, finish_unobserved,
};
use rankwire_mpi::request::{Completion, Request as Activity, until};
use rankwire_mpi::{Error, Result, ensure, error};

use super::REQUESTS;
use super::generalized::Generalized;
use super::section_copy::SectionCopy;
use crate::abi::MPI_REQUEST_NULL;
use crate::process;
use crate::table::{Ref, lock};

const PLAIN: u32 = 0xc000_0000;

/// Where a request runs, and the handle of the object whose error handler applies to it.
#[derive(Clone, Copy)]
pub struct Site {
    pub lane: &'static Lane,
    pub owner: u32,
}

impl Site {
    /// For requests that belong to no object.
    pub fn of_process() -> Result<Site> {
        Ok(Site { lane: process::runtime()?.engine.lane(0), owner: crate::abi::MPI_COMM_NULL })
    }
}

type Starter = Box<dyn Fn() -> Result<Activity> + Send + Sync>;

/// Each start makes a request as the nonblocking call would.
pub struct Transfer {
    start: Box<dyn Fn() -> Result<Request> + Send + Sync>,
    /// That request, or the null one. The program lets one thread at a time use it.
    active: AtomicU32,
}

impl Transfer {
    #[inline(always)]
    fn active(&self) -> Request {
        Request(self.active.load(Ordering::Relaxed))
    }

    #[inline(always)]
    fn set_active(&self, request: Request) {
        self.active.store(request.0, Ordering::Relaxed);
    }

    fn look(&self, look: Look) -> Result<State> {
        let mut state = self.active().look(look)?;
        if let State::Complete { is_persistent, .. } = &mut state
            && !std::mem::replace(is_persistent, true)
            && look == Look::Retire
        {
            self.set_active(Request::NULL);
        }
        Ok(state)
    }
}

pub enum Body {
    Once,
    /// A persistent send or receive.
    Transfer(Transfer),
    /// A persistent collective.
    Persistent(Starter),
    PartitionedSend(Arc<PartitionedSend>),
    PartitionedReceive(Arc<PartitionedReceive>),
    Generalized(Generalized),
    Staged(Arc<Staged>),
}

impl Body {
    #[inline(always)]
    fn as_partitioned(&self) -> Option<&dyn Partitioned> {
        match self {
            Body::PartitionedSend(send) => Some(&**send),
            Body::PartitionedReceive(receive) => Some(&**receive),
            _ => None,
        }
    }
}

pub struct RequestObject {
    pub site: Site,
    pub body: Body,
    /// `None` while a persistent request is inactive.
    activity: Mutex<Option<Activity>>,
}

/// What to do about a request that turns out to be complete.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// Nothing, and its status is of no interest.
    Peek,
    Read,
    Retire,
}

pub enum State {
    /// A null request, or a persistent one that has not been started.
    Inactive,
    Pending(&'static Lane),
    Complete {
        completion: Completion,
        is_persistent: bool,
    },
}

impl State {
    #[inline(always)]
    fn complete(mut completion: Completion, owner: u32, is_persistent: bool) -> State {
        completion.result = completion.result.map_err(|error| error.with_owner(owner));
        State::Complete { completion, is_persistent }
    }

    /// The call ends, but the request stays, as a persistent one would.
    #[cold]
    fn held(lane: &Lane, status: Status, owner: u32) -> State {
        // The program may ask again until a live rank's message has come.
        lane.progress_politely();
        let error = error!(ProcFailedPending, "a rank that may have been the source has failed");
        State::complete(Completion { status, result: Err(error) }, owner, true)
    }
}

/// Any number. It is checked when it is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Request(pub u32);

impl Request {
    pub const NULL: Request = Request(MPI_REQUEST_NULL);
    pub const SENT: Request = Request(0x6c00_0001);
    pub const FROM_NOBODY: Request = Request(0x6c00_0002);

    #[inline(always)]
    pub fn transfer(site: Site, operation: Operation) -> Result<Request> {
        match operation.into_request_id() {
            Ok(id) => {
                site.lane.expect_absence();
                Ok(Request::of_id(id))
            }
            Err(operation) => Request::without_id(site, operation),
        }
    }

    #[inline(always)]
    pub fn of_id(id: RequestId) -> Request {
        Request(PLAIN | id.0)
    }

    fn without_id(site: Site, mut operation: Operation) -> Result<Request> {
        match operation.check() {
            Some(Status::EMPTY) => Ok(Request::SENT),
            Some(FROM_NOBODY) => Ok(Request::FROM_NOBODY),
            _ => Request::started(site, Activity::Transfer(operation)),
        }
    }

    pub fn new(site: Site, body: Body, activity: Option<Activity>) -> Result<Request> {
        REQUESTS.insert(RequestObject { site, body, activity: Mutex::new(activity) }).map(Request)
    }

    pub fn started(site: Site, activity: Activity) -> Result<Request> {
        Request::new(site, Body::Once, Some(activity))
    }

    pub fn persistent_transfer(
        site: Site,
        start: impl Fn() -> Result<Request> + Send + Sync + 'static,
    ) -> Result<Request> {
        let transfer = Transfer { start: Box::new(start), active: Request::NULL.0.into() };
        Request::new(site, Body::Transfer(transfer), None)
    }

    pub fn persistent(
        site: Site,
        start: impl Fn() -> Result<Activity> + Send + Sync + 'static,
    ) -> Result<Request> {
        Request::new(site, Body::Persistent(Box::new(start)), None)
    }

    #[cold]
    fn invalid(self) -> Error {
        match self {
            Request::NULL => error!(Request, "request is MPI_REQUEST_NULL"),
            _ => error!(
                Request,
                "request is {:#x}, which has completed or been freed, or is not a request", self.0
            ),
        }
    }

    #[inline(always)]
    pub fn as_id(self) -> Option<RequestId> {
        self.0.checked_sub(PLAIN).map(RequestId)
    }

    #[inline(always)]
    fn id_and_lane(self) -> Option<(RequestId, &'static Lane)> {
        let id = self.as_id()?;
        Some((id, id.lane(process::running()?.engine)))
    }

    #[inline]
    pub fn object(self) -> Result<Ref<RequestObject>> {
        REQUESTS.get(self.0).ok_or_else(|| self.invalid())
    }

    /// See [`RequestId::try_finish`].
    #[inline(always)]
    pub fn try_finish<const TINY: bool>(self) -> Option<Status> {
        let (id, lane) = self.id_and_lane()?;
        id.try_finish::<TINY>(lane)
    }

    /// The same for a persistent send or receive, which also takes one that has ended well.
    #[inline(always)]
    pub fn try_finish_persistent(self) -> Option<Status> {
        let object = REQUESTS.get_if_familiar(self.0)?;
        let Body::Transfer(transfer) = &object.body else { return None };
        let active = transfer.active();
        let retire = || Requests::of(active.lane()?, |mut requests| active.try_retire(Some(&mut requests)))?;
        let status = (active.try_retire(None).or_else(retire))
            .or_else(|| active.try_finish::<true>())
            .or_else(|| active.try_finish::<false>())?;
        transfer.set_active(Request::NULL);
        Some(status)
    }

    /// The lane of a plain send or receive.
    #[inline(always)]
    pub fn lane(self) -> Option<&'static Lane> {
        self.id_and_lane().map(|(_, lane)| lane)
    }

    /// The same, if it has not ended.
    #[inline(always)]
    pub fn lane_if_pending(self) -> Option<&'static Lane> {
        let (id, lane) = self.id_and_lane()?;
        Requests::of(lane, |mut requests| requests.is_pending(id))?.then_some(lane)
    }

    /// Retires a plain request that has ended without an error.
    #[inline(always)]
    pub fn try_retire(self, requests: Option<&mut Requests>) -> Option<Status> {
        match self.as_id() {
            Some(id) => requests?.try_retire(id),
            None => (self == Request::SENT).then_some(Status::EMPTY),
        }
    }

    /// It makes no progress.
    #[inline(always)]
    pub fn look(self, look: Look) -> Result<State> {
        if self == Request::SENT {
            return Ok(State::Complete { completion: Ok(()).into(), is_persistent: false });
        }
        let Some((id, lane)) = self.id_and_lane() else { return self.look_at_object(look) };
        match id.check(lane, look == Look::Retire) {
            Ok(Some((status, owner))) if status.fault == Some(Fault::Held) => {
                Ok(State::held(lane, status, owner))
            }
            Ok(Some((status, owner))) => Ok(State::complete(status.into(), owner, false)),
            Ok(None) => Ok(State::Pending(lane)),
            Err(UnknownRequest) => Err(self.invalid()),
        }
    }

    #[inline(never)]
    fn look_at_object(self, look: Look) -> Result<State> {
        let object = match self {
            Request::NULL => return Ok(State::Inactive),
            Request::FROM_NOBODY => {
                return Ok(State::Complete { completion: FROM_NOBODY.into(), is_persistent: false });
            }
            _ => self.object()?,
        };
        if let Body::Transfer(transfer) = &object.body {
            return transfer.look(look);
        }
        if let Body::Staged(staged) = &object.body {
            let state = staged.look(look)?;
            if look == Look::Retire && matches!(state, State::Complete { is_persistent: false, .. }) {
                REQUESTS.free(self.0);
            }
            return Ok(state);
        }
        let Site { lane, owner } = object.site;
        if let Some(request) = object.body.as_partitioned() {
            return Ok(match request.check(look == Look::Retire) {
                Stage::Inactive => State::Inactive,
                Stage::Pending => State::Pending(lane),
                Stage::Over(status) => State::complete(status.into(), owner, true),
            });
        }
        if let Body::Generalized(request) = &object.body {
            lane.engine().expect_own_requests();
            if request.poll()? {
                // Only polling completes it, so the caller must not fall asleep.
                lane.engine().wake_threads();
            }
        }
        let completion = match &object.body {
            Body::Generalized(request) if !request.is_complete() => None,
            Body::Generalized(_) if look == Look::Peek => Some(Ok(()).into()),
            Body::Generalized(request) => {
                let Completion { status, result } = request.query();
                let released = if look == Look::Retire { request.release() } else { Ok(()) };
                Some(Completion { status, result: result.and(released) })
            }
            _ => {
                let mut activity = lock(&object.activity);
                let Some(completion) = activity.as_mut().map(Activity::check) else {
                    return Ok(State::Inactive);
                };
                activity.take_if(|_| completion.is_some() && look == Look::Retire);
                completion
            }
        };
        let Some(completion) = completion else { return Ok(State::Pending(lane)) };
        let is_persistent = !matches!(object.body, Body::Once | Body::Generalized(_));
        if look == Look::Retire && !is_persistent {
            drop(object);
            REQUESTS.free(self.0);
        }
        Ok(State::complete(completion, owner, is_persistent))
    }

    pub fn start(self) -> Result {
        let not_persistent = || error!(Request, "request is {:#x}, which is not persistent", self.0);
        let object = if self.is_plain() { Err(not_persistent()) } else { self.object() }?;
        let start = || {
            let ensure_inactive = |is_inactive: bool| {
                ensure!(is_inactive, Request, "request is {:#x}, which is still active", self.0);
                Ok(())
            };
            match &object.body {
                Body::Transfer(transfer) => {
                    ensure_inactive(transfer.active() == Request::NULL)?;
                    transfer.set_active((transfer.start)()?);
                }
                Body::Persistent(start) => {
                    ensure_inactive(lock(&object.activity).is_none())?;
                    let activity = start()?;
                    *lock(&object.activity) = Some(activity);
                }
                Body::PartitionedSend(send) => ensure_inactive(send.start())?,
                Body::PartitionedReceive(receive) => ensure_inactive(receive.start())?,
                Body::Staged(staged) => staged.start()?,
                Body::Once | Body::Generalized(_) => return Err(not_persistent()),
            }
            Ok(())
        };
        start().map_err(|error| error.with_owner(object.site.owner))
    }

    /// Whether many operations have this handle, since they were complete at once.
    pub fn is_shared(self) -> bool {
        matches!(self, Request::SENT | Request::FROM_NOBODY)
    }

    /// Whether it is a plain or persistent receive that no message has matched.
    pub fn is_unmatched(self) -> bool {
        match REQUESTS.get(self.0).as_ref().map(|object| &object.body) {
            Some(Body::Transfer(transfer)) => transfer.active().is_unmatched(),
            _ => self.id_and_lane().is_some_and(|(id, lane)| id.is_unmatched(lane)),
        }
    }

    /// Whether it has not been completed or freed. It runs none of the program's callbacks.
    pub fn exists(self) -> bool {
        match self.id_and_lane() {
            Some((id, lane)) => id.check(lane, false).is_ok(),
            None => self.is_shared() || REQUESTS.get(self.0).is_some(),
        }
    }

    /// Whether it is one of those that have no object.
    fn is_plain(self) -> bool {
        self.is_shared() || self.0 >= PLAIN
    }

    pub fn cancel(self) -> Result {
        if let Some((id, lane)) = self.id_and_lane() {
            return id.cancel(lane).map_err(|_| self.invalid());
        }
        if self.is_plain() {
            return Ok(());
        }
        let object = self.object()?;
        match &object.body {
            Body::Generalized(request) => return request.cancel(),
            Body::Staged(staged) => return staged.request.cancel(),
            Body::Transfer(transfer) if transfer.active() != Request::NULL => {
                return transfer.active().cancel();
            }
            _ => {}
        }
        let is_in_round =
            object.body.as_partitioned().is_some_and(|it| !matches!(it.check(false), Stage::Inactive));
        let refusal = match &*lock(&object.activity) {
            Some(Activity::Transfer(operation)) => {
                operation.cancel();
                return Ok(());
            }
            // A failed attempt is no error: the status will say that it was not cancelled.
            Some(Activity::Done(_)) => return Ok(()),
            None if !is_in_round => "is not active",
            // A success would promise that a wait returns, whatever the other ranks do.
            Some(Activity::Task(_)) | None => "cannot be cancelled: only a plain send or receive can",
        };
        Err(error!(Request, "request {refusal}").with_owner(object.site.owner))
    }

    /// What the request has started runs on to its end.
    pub fn free(self) -> Result {
        if let Some((id, lane)) = self.id_and_lane() {
            return id.detach(lane).map_err(|_| self.invalid());
        }
        if self.is_plain() {
            return Ok(());
        }
        let object = self.object()?;
        let result = match &object.body {
            // The handle is still needed to complete it.
            Body::Generalized(request) if !request.mark_freed() => return Ok(()),
            Body::Generalized(request) => request.release(),
            Body::Staged(staged) => staged.clone().free(),
            Body::Transfer(transfer) if transfer.active() != Request::NULL => transfer.active().free(),
            _ => Ok(()),
        };
        match &object.body {
            Body::PartitionedSend(send) => finish_unobserved(object.site.lane, send.clone()),
            Body::PartitionedReceive(receive) => finish_unobserved(object.site.lane, receive.clone()),
            _ => {}
        }
        if let Some(activity) = lock(&object.activity).take() {
            activity.detach();
        }
        REQUESTS.free(self.0);
        result
    }

    /// `MPI_Grequest_complete`.
    pub fn complete(self) -> Result {
        let object = self.object()?;
        let Body::Generalized(request) = &object.body else {
            return Err(error!(Request, "request is {:#x}, which is not a generalised request", self.0));
        };
        if !request.mark_complete() {
            object.site.lane.engine().wake_threads();
            return Ok(());
        }
        let result = request.release();
        REQUESTS.free(self.0);
        result
    }
}

/// A request that works on a copy of one of Fortran's array sections.
pub struct Staged {
    /// The one that the call made.
    pub request: Request,
    pub copy: SectionCopy,
}

impl Staged {
    fn look(&self, look: Look) -> Result<State> {
        let state = self.request.look(look)?;
        if let State::Complete { .. } = state {
            self.copy.write_back();
        }
        Ok(state)
    }

    fn start(&self) -> Result {
        if let State::Inactive = self.request.look(Look::Peek)? {
            self.copy.refresh();
        }
        self.request.start()
    }

    /// The copy must last until the operation is over.
    fn free(self: Arc<Self>) -> Result {
        let State::Pending(lane) = self.look(Look::Peek)? else { return self.request.free() };
        lane.spawn(Pollers::Callers, async move {
            until(|| !matches!(self.look(Look::Peek), Ok(State::Pending(_)))).await;
            // Nobody is left to tell of an error.
            let _ = self.request.free();
        });
        Ok(())
    }
}
