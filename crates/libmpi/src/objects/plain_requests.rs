//! The inline path of `MPI_Waitall`: runs of requests that have no object, and end without an error.

use std::cell::Cell;

use rankwire_engine::Requests;
use rankwire_mpi::p2p::Status;

use super::request::Request;
use crate::abi::RawHandle;

type Handles = [Cell<RawHandle>];

/// Retires the first of these, as far as they have ended or their tiny messages come soon. Each is set to
/// null, and reported with its index. Returns how many.
#[inline(always)]
pub fn retire(handles: &Handles, report: impl Fn(usize, &Status) + Copy) -> usize {
    let sent = retire_ended(handles, 0, None, report);
    let Some(lane) = handles.get(sent).and_then(|handle| Request(handle.get() as u32).lane()) else {
        return sent;
    };
    let retire_rest = |mut requests: Requests| {
        let mut next = sent;
        loop {
            next = retire_ended(handles, next, Some(&mut requests), report);
            if next == handles.len() {
                return next;
            }
            let rest = &handles[next..];
            let finished = requests.try_finish_run(
                #[inline(always)]
                move |index, id| {
                    let handle = rest.get(index)?;
                    (handle.get() as u32 == Request::of_id(id).0).then_some((index, handle))
                },
                #[inline(always)]
                move |(index, handle), status| {
                    handle.set(Request::NULL.0 as _);
                    report(next + index, &status)
                },
            );
            if finished == 0 {
                return next;
            }
            next += finished;
        }
    };
    Requests::of(lane, retire_rest).unwrap_or(sent)
}

/// Returns the index of the first that it leaves.
#[inline(always)]
fn retire_ended(
    handles: &Handles,
    first: usize,
    mut requests: Option<&mut Requests>,
    report: impl Fn(usize, &Status),
) -> usize {
    for (index, handle) in (first..).zip(&handles[first..]) {
        let Some(status) = Request(handle.get() as u32).try_retire(requests.as_deref_mut()) else {
            return index;
        };
        handle.set(Request::NULL.0 as _);
        report(index, &status);
    }
    handles.len()
}
