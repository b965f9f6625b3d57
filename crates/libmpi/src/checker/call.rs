//! One call, from its start to its return. Hundreds of entry points use these methods, so none is inlined.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rankwire_datatype::Buffer;
use rankwire_mpi::coll::Blocks;

use super::conflicts::Effect;
use super::findings::{self, Origin};
use super::operations::{self, Kind, Operation};
use super::wildcards::Wildcard;
use super::{epochs, handles, threads, wildcards, windows};
use crate::abi::{self, RawHandle, RawStatus};
use crate::objects::op::Op;
use crate::objects::request::{Body, Look, Request, State};
use crate::objects::window::{WINDOWS, WindowObject};
use crate::objects::{GROUPS, comm, datatype};
use crate::process;
use crate::table::Ref;

thread_local! {
    /// Above 1 while a callback of the program's calls MPI.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
    /// The operation of this thread's outermost call, and the names of the buffers that it writes.
    static WATCHED: RefCell<Option<(Arc<Operation>, &'static [&'static str])>> = const { RefCell::new(None) };
}

/// For a buffer in host memory that a role has made. One that `is_doubtful` may not be there.
pub fn note_buffer(name: &'static str, buffer: Buffer, is_doubtful: bool) {
    let watched = WATCHED.try_with(|it| it.borrow().clone()).ok().flatten();
    let Some((operation, written)) = watched.filter(|_| DEPTH.get() == 1 && !buffer.is_empty()) else {
        return;
    };
    // The roles do not know whom a one-sided call's result is from.
    if !is_doubtful || matches!(operation.kind, Kind::Persistent { has_peer: true }) || name == "result_addr"
    {
        operation.add(name, buffer, written.contains(&name));
    }
}

/// For the doubtful blocks of a neighbourhood collective. Those of real neighbours are there.
#[inline(never)]
pub fn note_blocks(name: &'static str, blocks: &Blocks, neighbors: &[Option<usize>]) {
    let most = if let Blocks::Same(_) = blocks { 1 } else { usize::MAX };
    for (index, _) in neighbors.iter().enumerate().filter(|(_, it)| it.is_some()).take(most) {
        note_buffer(name, blocks.get(index), false);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manner {
    /// Any thread may make the call at any time.
    ForAnyThread,
    /// It may order what this rank does with what others do.
    Talking,
    Other,
}

/// It does nothing unless the job is strict.
pub struct Call(Option<Box<Checked>>);

struct Checked {
    function: &'static str,
    /// It is to last a while, so that the calls and stores of other threads meet it.
    lingers: bool,
    is_counted: bool,
    /// The communicator, if it is a collective call and no other thread was in one there.
    collective_on: Option<u32>,
    /// Its communicator and datatype.
    held: Option<[u32; 2]>,
    /// The window that it frees, which lasts until the call ends.
    freed: Option<(u32, Ref<WindowObject>)>,
    operation: Option<Arc<Operation>>,
    /// The program's requests, and those of them that we know, by their places.
    list: *const RawHandle,
    requests: Vec<(usize, Request, Arc<Operation>)>,
}

impl Call {
    #[inline(never)]
    pub fn begin(function: &'static str, manner: Manner) -> Call {
        Call(super::is_on().then(|| {
            let is_outermost = DEPTH.replace(DEPTH.get() + 1) == 0;
            threads::count_call();
            let is_counted = is_outermost && manner != Manner::ForAnyThread && threads::enter(function);
            if manner == Manner::Talking {
                epochs::talk();
            }
            Box::new(Checked {
                function,
                lingers: is_counted && manner == Manner::Talking && threads::should_linger(),
                is_counted,
                collective_on: None,
                held: None,
                freed: None,
                operation: None,
                list: std::ptr::null(),
                requests: Vec::new(),
            })
        }))
    }

    #[inline(never)]
    pub fn is_root(&self, comm: u32, root: i32) -> bool {
        root == abi::MPI_ROOT
            || comm::find(comm).is_some_and(|comm| !comm.is_inter() && comm.rank() as i32 == root)
    }

    #[inline(never)]
    pub fn is_collective(&mut self, comm: u32) {
        if let Some(call) = self.0.as_mut().filter(|_| DEPTH.get() == 1) {
            call.collective_on = threads::enter_collective(call.function, comm).then_some(comm);
            call.lingers = call.lingers || call.is_counted && threads::should_linger();
        }
    }

    #[inline(never)]
    pub fn holds(&mut self, comm: u32, datatype: u32) {
        if let Some(call) = &mut self.0 {
            threads::hold(call.function, *call.held.insert([comm, datatype]));
        }
    }

    /// A callback may free what its own thread's call uses.
    #[inline(never)]
    pub fn frees(&self, handle: Option<u32>) {
        if let Some((call, handle)) = self.0.as_ref().zip(handle).filter(|_| DEPTH.get() == 1) {
            threads::check_free(call.function, handle);
        }
    }

    /// It has done a reduction.
    #[inline(never)]
    pub fn reduced(&self, op: u32, datatype: u32) -> Option<()> {
        let (call, operator) = (self.0.as_ref()?, Op::predefined(op)?);
        let named =
            datatype::find(datatype)?.datatype.as_named().filter(|&it| !operator.is_standard_for(it))?;
        let ours = Origin::here(call.function);
        findings::note(("operator", &ours), || {
            format!(
                "{ours} applies {} to {}, which the standard does not define",
                operator.name(),
                named.name()
            )
        });
        Some(())
    }

    /// The call's buffers are MPI's until it is complete.
    #[inline(never)]
    pub fn watch(&mut self, written: &'static [&'static str], kind: Kind) {
        if let Some(call) = self.0.as_mut().filter(|_| DEPTH.get() == 1) {
            let operation = call.operation.insert(Operation::new(call.function, kind)).clone();
            operation.is_watched_from_start.store(call.lingers, Ordering::Relaxed);
            // A program may call MPI while its thread ends.
            let _ = WATCHED.try_with(|it| it.replace(Some((operation, written))));
        }
    }

    #[inline(never)]
    pub fn choose_source(&self, comm: u32, source: i32, tag: i32) -> i32 {
        let call = self.0.as_ref().filter(|_| source == abi::MPI_ANY_SOURCE);
        let chosen = call.and_then(|call| wildcards::choose(call.function, &comm::find(comm)?.core, tag));
        if let Some(operation) = call.filter(|_| chosen.is_none()).and_then(|call| call.operation.as_ref()) {
            operation.wildcard.get_or_init(|| Wildcard::new(comm, tag));
        }
        chosen.unwrap_or(source)
    }

    /// Whether one of the requests that it [`Call::uses`] is a receive from any source.
    #[inline(never)]
    pub fn wants_statuses(&self) -> bool {
        self.0.iter().flat_map(|call| &call.requests).any(|(_, _, it)| it.wildcard.get().is_some())
    }

    /// `status_of` takes a request's place.
    #[inline(never)]
    pub fn completed(&self, status_of: &dyn Fn(usize) -> Option<RawStatus>) {
        let Some(call) = &self.0 else { return };
        for (place, _, operation) in call.requests.iter().filter(|(place, ..)| call.is_gone(*place)) {
            if let Some((wildcard, ours)) = operation.wildcard.get().zip(operation.origin.get()) {
                status_of(*place).inspect(|status| wildcard.end(ours, status.source));
            }
        }
    }

    #[inline(never)]
    pub fn requested(&mut self, request: Option<u32>, is_persistent: bool) {
        let Some((call, request)) = self.0.as_mut().zip(request.filter(|&it| it != Request::NULL.0)) else {
            return;
        };
        let kind = if is_persistent { Kind::Persistent { has_peer: false } } else { Kind::Immediate };
        call.operation
            .get_or_insert_with(|| Operation::new(call.function, kind))
            .clone()
            .register(Request(request));
    }

    /// The call may start, complete or free those requests.
    ///
    /// # Safety
    /// The list is null, or valid for that many until the call ends.
    #[inline(never)]
    pub unsafe fn uses(&mut self, count: i32, list: *const RawHandle) {
        let Some(call) = self.0.as_mut().filter(|_| !list.is_null()) else { return };
        call.list = list;
        for place in 0..count.max(0) as usize {
            // SAFETY: passed on from the caller.
            let request = unsafe { call.request_at(place) };
            let Some(operation) = operations::of(request) else { continue };
            operation.check_receive(call.function);
            if call.function == "MPI_Request_free" && operation.function == "MPI_Irecv" {
                let ours = Origin::here(call.function);
                findings::note(("freed", &ours), || {
                    format!("{ours} frees a receive, whose end nothing then reports")
                });
            }
            // One list may have an inactive persistent request twice.
            if call.is_wait()
                && operation.kind == Kind::Immediate
                && !request.is_shared()
                && operation.set_awaited(true)
            {
                let ours = Origin::here(call.function);
                findings::error(("awaited", &ours), || {
                    format!("{ours} has a request twice, or one for which another thread waits")
                });
            }
            call.requests.push((place, request, operation));
        }
    }

    /// The same for one that is passed by value.
    #[inline(never)]
    pub fn uses_one(&mut self, request: u32) {
        let known = |call: &mut Box<Checked>| {
            call.requests.extend(operations::of(Request(request)).map(|it| (0, Request(request), it)))
        };
        self.0.iter_mut().for_each(known);
    }

    /// The call is about to mark those partitions of a send as ready.
    #[inline(never)]
    pub fn readies(&self, request: u32, (first, last): (i32, i32)) -> Option<()> {
        let (request, partitions) =
            (Request(request), usize::try_from(first).ok()?..usize::try_from(last).ok()? + 1);
        let object = self.0.as_ref().filter(|_| first <= last).and_then(|_| request.object().ok())?;
        let Body::PartitionedSend(send) = &object.body else { return None };
        operations::of(request)?.add_partition(send.data_of(partitions)?);
        Some(())
    }

    /// The same for a list of them.
    ///
    /// # Safety
    /// The list is null, or has that many.
    #[inline(never)]
    pub unsafe fn readies_list(&self, request: u32, length: i32, list: *const i32) {
        for place in 0..if list.is_null() || self.0.is_none() { 0 } else { length.max(0) as usize } {
            // SAFETY: passed on from the caller.
            let partition = unsafe { list.add(place).read() };
            self.readies(request, (partition, partition));
        }
    }

    /// A partition that has arrived is the program's. We let go of them all.
    #[inline(never)]
    pub fn has_arrived(&self, request: u32) {
        self.0.as_ref().and_then(|_| operations::of(Request(request))).inspect(|it| it.release(None));
    }

    #[inline(never)]
    pub fn began_split(&self, file: u32) {
        self.0.iter().flat_map(|call| &call.operation).for_each(|it| operations::begin_split(file, it));
    }

    #[inline(never)]
    pub fn ended_split(&self, file: u32) {
        self.0.iter().for_each(|call| operations::end_split(file, call.function));
    }

    #[inline(never)]
    pub fn started(&mut self) {
        self.0
            .iter_mut()
            .flat_map(|call| call.requests.drain(..))
            .for_each(|(_, _, operation)| operation.start());
    }

    #[inline(never)]
    pub fn made(&self, handle: u64) {
        if let Some(call) = &self.0 {
            // SAFETY: the library has just given it out.
            let handle = unsafe { abi::inward(handle) };
            handles::add(handle, Origin::here(call.function));
            epochs::begin_history(handle);
        }
    }

    #[inline(never)]
    pub fn accessed(&mut self, window: u32, target: (i32, i64), items: (i64, u32), effect: Effect) {
        if let Some(operation) = self.0.as_ref().and_then(|call| call.operation.as_ref()) {
            windows::add(window, target, items, effect, operation);
        }
    }

    /// The accesses to that rank of the window, or to all, are complete: here alone if it `is_local`.
    #[inline(never)]
    pub fn synchronized(&self, window: u32, rank: Option<i32>, is_local: bool) {
        self.0.iter().for_each(|call| windows::complete(call.function, window, rank, is_local));
    }

    /// It has locked that rank of the window, or all.
    #[inline(never)]
    pub fn locked(&self, window: u32, rank: Option<i32>, lock_type: i32) {
        self.0.iter().for_each(|_| epochs::lock_rank(window, rank, lock_type == abi::MPI_LOCK_EXCLUSIVE));
    }

    #[inline(never)]
    pub fn unlocked(&self, window: u32, rank: Option<i32>) {
        self.0.iter().for_each(|call| windows::unlock(call.function, window, rank));
    }

    /// It has begun an epoch of access to that group, or with `assertions` one of exposure.
    #[inline(never)]
    pub fn opened(&self, window: u32, group: u32, assertions: Option<i32>) {
        // The empty group is in no table, and has nobody to count.
        if let Some(group) = self.0.as_ref().and_then(|_| GROUPS.get(group)) {
            match assertions {
                Some(assertions) => epochs::post(window, &group, assertions),
                None => epochs::start(window, &group),
            };
        }
    }

    #[inline(never)]
    pub fn met(&self, comm: u32) {
        if let Some(comm) = self.0.as_ref().and_then(|_| comm::find(comm)) {
            if comm.is_inter() { epochs::talk() } else { epochs::meet(comm.group()) }
        }
    }

    #[inline(never)]
    pub fn frees_window(&mut self, window: Option<u32>) {
        if let Some((call, window)) = self.0.as_mut().zip(window) {
            windows::abandon(window, "its window is freed");
            call.freed = WINDOWS.get(window).map(|win| (window, win));
        }
    }

    #[inline(never)]
    pub fn freed_window(&self) {
        self.0.iter().flat_map(|call| &call.freed).for_each(|(window, win)| windows::free(*window, win));
    }

    #[inline(never)]
    pub fn fenced(&self, window: u32, assertions: i32) {
        if self.0.is_some() {
            windows::fence(window, assertions);
        }
    }

    #[inline(never)]
    pub fn finalized(&self) {
        // After a fault, something is bound to be left.
        let runtime = process::running().filter(|it| self.0.is_some() && !it.has_faults());
        let Some(runtime) = runtime.filter(|it| !(it.has_had_sessions() && it.is_in_use())) else { return };
        windows::check_at_end();
        let requests = operations::check_at_end();
        // A later session may have a use for the objects, and a thread level of its own.
        if !runtime.has_had_sessions() {
            handles::check_at_end(runtime, requests);
            threads::check_at_end();
        }
    }

    #[inline(never)]
    pub fn end(self) {
        let Some(call) = self.0 else { return };
        call.requests.iter().for_each(|(place, request, operation)| call.review(*place, *request, operation));
        if call.lingers {
            threads::linger();
        }
        if let Some(operation) = &call.operation {
            if DEPTH.get() == 1 {
                let _ = WATCHED.try_with(RefCell::take);
            }
            if operation.origin.get().is_none() {
                operation.release(Some(call.function));
            }
        }
        call.held.into_iter().for_each(|handles| threads::let_go(call.function, handles));
        call.collective_on.into_iter().for_each(threads::leave_collective);
        if call.is_counted {
            threads::leave();
        }
        DEPTH.set(DEPTH.get() - 1);
    }
}

impl Checked {
    fn is_wait(&self) -> bool {
        self.function.starts_with("MPI_Wait")
    }

    /// # Safety
    /// The list has that place.
    unsafe fn request_at(&self, place: usize) -> Request {
        // SAFETY: passed on from the caller.
        Request(unsafe { abi::inward(self.list.add(place).read() as _) })
    }

    /// Whether the call has completed or freed the request of one of `requests`.
    fn is_gone(&self, place: usize) -> bool {
        // SAFETY: `uses` has read the same place.
        !self.list.is_null() && unsafe { self.request_at(place) } == Request::NULL
    }

    /// Sees what the call has done with that request.
    fn review(&self, place: usize, request: Request, operation: &Arc<Operation>) {
        let only_asks = self.function.starts_with("MPI_Request_get_status");
        let is_persistent = matches!(operation.kind, Kind::Persistent { .. });
        let is_over = || match request.look(Look::Peek) {
            Ok(State::Complete { .. }) => only_asks,
            state => matches!(state, Ok(State::Inactive)),
        };
        if self.is_wait() {
            operation.set_awaited(false);
        }
        if self.is_gone(place) {
            operations::forget(request, operation);
            // The program may learn in other ways that a request which it has freed is complete.
            operation.release(Some(self.function).filter(|&it| it != "MPI_Request_free"));
        } else if (is_persistent || only_asks && !operation.buffers().is_empty()) && is_over() {
            // An operation that has ended since the answer is released early, which does no harm.
            operation.release(Some(self.function));
        }
    }
}
