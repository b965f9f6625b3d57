//! Extensions by which a program joins in the making of progress. That is for all streams at once.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use rankwire_engine::{Lane, Pollers};
use rankwire_mpi::request::until;
use rankwire_mpi::runtime::ProgressThread;
use rankwire_mpi::{Result, error};

use crate::objects::generalized::{Callbacks, Generalized};
use crate::objects::request::{Body, Site};
use crate::roles::*;
use crate::table::lock;
use crate::{abi, process};

static CLASSES: Mutex<Vec<Callbacks>> = Mutex::new(Vec::new());
/// With the number of starts that have not been stopped.
static THREAD: Mutex<Option<(ProgressThread, usize)>> = Mutex::new(None);
static UNFINISHED_TASKS: AtomicUsize = AtomicUsize::new(0);

fn start_request(callbacks: Callbacks, extra_state: Address, request: Out<Request>) -> Result {
    let body = Body::Generalized(Generalized::new(callbacks, extra_state.value()));
    request.give(Request::new(Site::of_process()?, body, None)?.0)
}

/// Waiting polls too, so the function for it is not needed.
pub fn MPIX_Grequest_start(
    query_fn: QueryFn,
    free_fn: FreeFn,
    cancel_fn: CancelFn,
    poll_fn: PollFn,
    _wait_fn: WaitFn,
    extra_state: Address,
    request: Out<Request>,
) -> Result {
    start_request(
        Callbacks { query: query_fn, free: free_fn, cancel: cancel_fn, poll: poll_fn },
        extra_state,
        request,
    )
}

pub fn MPIX_Grequest_class_create(
    query_fn: QueryFn,
    free_fn: FreeFn,
    cancel_fn: CancelFn,
    poll_fn: PollFn,
    _wait_fn: WaitFn,
    greq_class: Out<RequestClass>,
) -> Result {
    let mut classes = lock(&CLASSES);
    classes.push(Callbacks { query: query_fn, free: free_fn, cancel: cancel_fn, poll: poll_fn });
    greq_class.set(classes.len() as i32)
}

pub fn MPIX_Grequest_class_allocate(
    greq_class: RequestClass,
    extra_state: Address,
    request: Out<Request>,
) -> Result {
    let callbacks = lock(&CLASSES).get((greq_class as usize).wrapping_sub(1)).copied();
    let callbacks =
        callbacks.ok_or_else(|| error!(Arg, "greq_class is {greq_class}, which is not a class"))?;
    start_request(callbacks, extra_state, request)
}

pub fn MPIX_Stream_progress(_stream: Stream) -> Result {
    process::runtime()?.engine.lane(0).progress_everywhere();
    Ok(())
}

pub fn MPIX_Start_progress_thread(_stream: Stream) -> Result {
    match &mut *lock(&THREAD) {
        Some((_, starts)) => *starts += 1,
        none => *none = Some((ProgressThread::start(process::runtime()?.engine)?, 1)),
    }
    Ok(())
}

pub fn MPIX_Stop_progress_thread(_stream: Stream) -> Result {
    let mut thread = lock(&THREAD);
    let (_, starts) = thread.as_mut().ok_or_else(|| error!(Other, "no progress thread has been started"))?;
    *starts -= 1;
    thread.take_if(|(_, starts)| *starts == 0);
    Ok(())
}

/// A task is known to its function by its state.
pub fn MPIX_Async_start(poll_fn: AsyncPollFn, extra_state: Address, _stream: Stream) -> Result {
    let (poll, state) = (poll_fn.ok_or_else(|| error!(Arg, "poll_fn is NULL"))?, extra_state.value());
    let (engine, mut has_returned) = (process::runtime()?.engine, false);
    engine.expect_own_requests();
    UNFINISHED_TASKS.fetch_add(1, Ordering::Relaxed);
    engine.lane(0).spawn(Pollers::Callers, async move {
        until(|| {
            // Nothing rings for what the function waits for, so nobody may fall asleep.
            engine.wake_threads();
            std::mem::replace(&mut has_returned, true) && poll(state) == abi::MPIX_ASYNC_DONE
        })
        .await;
        UNFINISHED_TASKS.fetch_sub(1, Ordering::Release);
    });
    Ok(())
}

pub fn MPIX_Async_spawn(
    _async_thing: AsyncThing,
    poll_fn: AsyncPollFn,
    extra_state: Address,
    stream: Stream,
) -> Result {
    MPIX_Async_start(poll_fn, extra_state, stream)
}

pub fn MPIX_Async_get_state(async_thing: AsyncThing) -> Pointer {
    async_thing
}

/// Finalising runs the program's tasks to their end.
pub fn finish_tasks(lane: &Lane) {
    lane.wait_for(|| (UNFINISHED_TASKS.load(Ordering::Acquire) == 0).then_some(()));
}
