//! A thread that makes progress for the futures that have waited long, and wakes their tasks.
//!
//! The core wakes nobody: it moves only while some thread polls it.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::task::Waker;
use std::thread::{self, Thread};

use rankwire_engine::Lane;
use rankwire_sys::mutex::lock;
use rankwire_sys::process::start_thread;

use crate::transfer::Transfer;

static SLEEPERS: Mutex<Vec<(Arc<Transfer>, Waker)>> = Mutex::new(Vec::new());

fn sleepers() -> MutexGuard<'static, Vec<(Arc<Transfer>, Waker)>> {
    lock(&SLEEPERS)
}

/// Wakes the task once the transfer has ended, in place of any task that has asked before.
pub fn wake_at_end(transfer: &Arc<Transfer>, waker: &Waker) {
    static THREAD: OnceLock<Option<Thread>> = OnceLock::new();
    let lane = transfer.lane;
    let Some(thread) = THREAD
        .get_or_init(|| Some(start_thread("rankwire-waker", move || serve(lane)).ok()?.thread().clone()))
    else {
        // Without a thread, the task has to go on polling.
        return waker.wake_by_ref();
    };
    let sleeper = (transfer.clone(), waker.clone());
    // A waker is the program's code, so it is dropped with no lock held.
    let _replaced = {
        let mut sleepers = sleepers();
        let earlier = sleepers.iter().position(|(other, _)| Arc::ptr_eq(other, transfer));
        sleepers.push(sleeper);
        earlier.map(|index| sleepers.swap_remove(index))
    };
    thread.unpark();
    lane.engine().wake_threads();
}

fn serve(lane: &Lane) {
    loop {
        lane.serve_until(|| {
            let ended: Vec<_> =
                sleepers().extract_if(.., |(transfer, _)| transfer.result().is_some()).collect();
            ended.into_iter().for_each(|(_, waker)| waker.wake());
            sleepers().is_empty()
        });
        thread::park();
    }
}
