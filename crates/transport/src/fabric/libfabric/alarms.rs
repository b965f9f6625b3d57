//! The descriptors that become readable when a completion queue has news.

use std::ffi::c_int;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::null_mut;

use libc::{POLLIN, pollfd};

use super::abi::*;
use super::object::Object;

/// More than a provider lists that has its sockets in an epoll set of its own.
const MOST_LISTED: usize = 8;

#[derive(Default)]
pub struct Alarms {
    /// Our own copies. Without any, nothing wakes a sleeper.
    pub descriptors: Vec<OwnedFd>,
    /// That of the provider's list, if they are from one.
    change_index: Option<u64>,
}

/// # Safety
/// `answer` has room for that queue's kind of wait object.
unsafe fn get_wait_object(queue: &Object<fid_cq>, answer: Any) -> bool {
    // SAFETY: the queue is open, and the rest is passed on from the caller.
    unsafe { ((*(*queue.fid()).ops).control)(queue.fid(), FI_GETWAIT, answer) == 0 }
}

/// The descriptors of a queue with `FI_WAIT_POLLFD`, and the index that changes with them.
fn list(queue: &Object<fid_cq>) -> Option<(Vec<pollfd>, u64)> {
    let mut listed = vec![pollfd { fd: -1, events: 0, revents: 0 }; MOST_LISTED];
    let mut answer = fi_wait_pollfd { change_index: 0, nfds: MOST_LISTED, fd: listed.as_mut_ptr() };
    // SAFETY: this is the largest kind of wait object, and its array has the length that it gives.
    unsafe { get_wait_object(queue, (&raw mut answer).cast()) }.then_some(())?;
    listed.truncate(answer.nfds);
    Some((listed, answer.change_index))
}

fn copy(number: c_int) -> Option<OwnedFd> {
    // SAFETY: the queue keeps it open.
    (number >= 0).then(|| unsafe { BorrowedFd::borrow_raw(number) }.try_clone_to_owned().ok())?
}

impl Alarms {
    /// For a queue with `FI_WAIT_FD`.
    pub fn single(queue: &Object<fid_cq>) -> Option<Alarms> {
        let mut number: c_int = -1;
        // SAFETY: this kind of wait object is a descriptor.
        unsafe { get_wait_object(queue, (&raw mut number).cast()) }.then_some(())?;
        Some(Alarms { descriptors: vec![copy(number)?], change_index: None })
    }

    /// For a new queue with `FI_WAIT_POLLFD`.
    pub fn listed(queue: &Object<fid_cq>) -> Option<Alarms> {
        let (before, _) = list(queue)?;
        // libfabric brings its list up to date only while it waits, and counts time in whole milliseconds.
        // SAFETY: the queue is open, and has no endpoint yet, so there is no entry to be written.
        unsafe { ((*(*queue.as_ptr()).ops).sread)(queue.as_ptr(), null_mut(), 1, null_mut(), 2) };
        let (listed, change_index) = list(queue).filter(|(listed, _)| listed.len() > before.len())?;
        let copy = |entry: &pollfd| (entry.events == POLLIN).then(|| copy(entry.fd))?;
        Some(Alarms {
            descriptors: listed.iter().map(copy).collect::<Option<_>>()?,
            change_index: Some(change_index),
        })
    }

    /// Whether there are any, and they are still all that the queue has.
    pub fn are_complete(&self, queue: &Object<fid_cq>) -> bool {
        let is_current = |index| list(queue).is_some_and(|(_, now)| now == index);
        !self.descriptors.is_empty() && self.change_index.is_none_or(is_current)
    }
}
