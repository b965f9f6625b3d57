//! One call, from its start to its return. Hundreds of entry points use these methods, so none is inlined.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use rankwire_datatype::Buffer;

use super::findings::{self, Origin};
use super::operations::{self, Kind, Operation};
use super::windows::{self, Effect};
use super::{handles, threads, wildcards};
use crate::abi::{self, RawHandle};
use crate::objects::comm;
use crate::objects::request::{Look, Request, State};
use crate::process;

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
    if !is_doubtful || operation.kind == (Kind::Persistent { has_peer: true }) {
        operation.add(name, buffer, written.contains(&name));
    }
}

/// It does nothing unless the job is strict.
pub struct Call(Option<Box<Checked>>);

struct Checked {
    function: &'static str,
    is_counted: bool,
    operation: Option<Arc<Operation>>,
    /// The program's requests, and those of them that we know, by their places.
    list: *const RawHandle,
    requests: Vec<(usize, Request, Arc<Operation>)>,
}

impl Call {
    #[inline(never)]
    pub fn begin(function: &'static str, is_for_any_thread: bool) -> Call {
        Call(super::is_on().then(|| {
            let is_outermost = DEPTH.replace(DEPTH.get() + 1) == 0;
            let is_counted = is_outermost && !is_for_any_thread && threads::enter(function);
            Box::new(Checked {
                function,
                is_counted,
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

    /// The call's buffers are MPI's until it is complete.
    #[inline(never)]
    pub fn watch(&mut self, written: &'static [&'static str], kind: Kind) {
        if let Some(call) = self.0.as_mut().filter(|_| DEPTH.get() == 1) {
            let operation = call.operation.insert(Operation::new(call.function, kind)).clone();
            // A program may call MPI while its thread ends.
            let _ = WATCHED.try_with(|it| it.replace(Some((operation, written))));
        }
    }

    #[inline(never)]
    pub fn choose_source(&self, comm: u32, source: i32, tag: i32) -> i32 {
        let call = self.0.as_ref().filter(|_| source == abi::MPI_ANY_SOURCE);
        call.and_then(|call| wildcards::choose(call.function, &comm::find(comm)?.core, tag)).unwrap_or(source)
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
            if call.function == "MPI_Request_free" && operation.function.starts_with("MPI_Irecv") {
                let ours = Origin::here(call.function);
                findings::note(("freed", &ours), || {
                    format!("{ours} frees a receive, whose end nothing then reports")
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

    #[inline(never)]
    pub fn started(&mut self) {
        self.0
            .iter_mut()
            .flat_map(|call| call.requests.drain(..))
            .for_each(|(_, _, operation)| operation.start());
    }

    #[inline(never)]
    pub fn made(&self, handle: u64) {
        // SAFETY: the library has just given it out.
        self.0
            .iter()
            .for_each(|call| handles::add(unsafe { abi::inward(handle) }, Origin::here(call.function)));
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

    #[inline(never)]
    pub fn frees_window(&self, window: Option<u32>) {
        self.0.as_ref().and(window).into_iter().for_each(windows::free);
    }

    #[inline(never)]
    pub fn fenced(&self, window: u32, assertions: i32) {
        if self.0.is_some() {
            windows::fence(window, assertions);
        }
    }

    #[inline(never)]
    pub fn finalized(&self) {
        // A session may have a use for what is left, and after a fault that is to be expected.
        let runtime =
            process::running().filter(|it| self.0.is_some() && !it.has_had_sessions() && !it.has_faults());
        runtime.inspect(|runtime| handles::check_at_end(runtime, operations::check_at_end()));
    }

    #[inline(never)]
    pub fn end(self) {
        let Some(call) = self.0 else { return };
        if let Some(operation) = &call.operation {
            if DEPTH.get() == 1 {
                let _ = WATCHED.try_with(RefCell::take);
            }
            if operation.origin.get().is_none() {
                operation.release(None);
            }
        }
        call.requests.iter().for_each(|(place, request, operation)| call.review(*place, *request, operation));
        if call.is_counted {
            threads::leave();
        }
        DEPTH.set(DEPTH.get() - 1);
    }
}

impl Checked {
    /// # Safety
    /// The list has that place.
    unsafe fn request_at(&self, place: usize) -> Request {
        // SAFETY: passed on from the caller.
        Request(unsafe { abi::inward(self.list.add(place).read() as _) })
    }

    /// Sees what the call has done with that request.
    fn review(&self, place: usize, request: Request, operation: &Arc<Operation>) {
        // SAFETY: `uses` has read the same place.
        let is_gone = !self.list.is_null() && unsafe { self.request_at(place) } == Request::NULL;
        let only_asks = self.function.starts_with("MPI_Request_get_status");
        let is_persistent = matches!(operation.kind, Kind::Persistent { .. });
        let is_over = || match request.look(Look::Peek) {
            Ok(State::Complete { .. }) => only_asks,
            state => matches!(state, Ok(State::Inactive)),
        };
        if is_gone {
            operations::forget(request, operation);
            // The program may learn in other ways that a request which it has freed is complete.
            operation.release(Some(self.function).filter(|&it| it != "MPI_Request_free"));
        } else if (is_persistent || only_asks && !operation.buffers().is_empty()) && is_over() {
            // An operation that has ended since the answer is released early, which does no harm.
            operation.release(Some(self.function));
        }
    }
}
