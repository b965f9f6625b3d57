//! The inline paths of the calls on many requests, for runs of those that have no object.

use rankwire_engine::{Lane, Requests};
use rankwire_mpi::p2p::Status;

use super::request::Request;
use crate::abi::Entry;

type Handles = [Entry];

/// Retires the first of these, as far as they have ended or their tiny messages come soon. Each is set to
/// null, and reported with its index. Returns how many.
#[inline(always)]
pub fn retire(handles: &Handles, report: impl Fn(usize, &Status) + Copy) -> usize {
    let sent = retire_ended(handles, 0, None, report);
    let Some(lane) = handles.get(sent).and_then(|handle| Request(handle.get()).lane()) else {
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
                    (handle.get() == Request::of_id(id).0).then_some((index, handle))
                },
                #[inline(always)]
                move |(index, handle), status| {
                    handle.set(Request::NULL.0);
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
        let Some(status) = Request(handle.get()).try_retire(requests.as_deref_mut()) else {
            return index;
        };
        handle.set(Request::NULL.0);
        report(index, &status);
    }
    handles.len()
}

/// So many handles are compared at once.
const VECTOR: usize = 16;

/// The index of the first from `first` on that is not null.
#[inline(always)]
fn skip_nulls(handles: &Handles, first: usize) -> usize {
    let difference = |handle: &Entry| handle.difference(Request::NULL.0);
    let is_null =
        |vector: &&[_; VECTOR]| vector.iter().fold(0, |bits, handle| bits | difference(handle)) == 0;
    let next = first + VECTOR * handles[first..].as_chunks().0.iter().take_while(is_null).count();
    next + handles[next..].iter().take_while(|handle| difference(handle) == 0).count()
}

/// Passes by the requests from `first` on that are null, or plain and pending. Returns the index of the next, and the lane
/// of those that are pending.
#[inline]
pub fn skip_pending(handles: &Handles, first: usize) -> (usize, Option<&'static Lane>) {
    let start = skip_nulls(handles, first);
    let request = |handle: &Entry| Request(handle.get());
    let Some(lane) = handles.get(start).and_then(|handle| request(handle).lane()) else {
        return (start, None);
    };
    let skipped = Requests::at_any_cost(lane, |mut requests| {
        let (rest, memo) = (&handles[start..], requests.memo());
        // Programs ask about the same list again and again. The memo is the last in which all were pending.
        let differences =
            || memo.iter().zip(rest).fold(0, |bits, (known, handle)| bits | known ^ request(handle).0);
        if memo.len() == rest.len() && differences() == 0 {
            return rest.len();
        }
        let is_idle =
            |request: Request| request.as_id().map_or(request == Request::NULL, |id| requests.is_pending(id));
        let skipped = rest.iter().map(request).map(is_idle).take_while(|&is_idle| is_idle).count();
        if skipped == rest.len() {
            requests.memo().clear();
            requests.memo().extend(rest.iter().map(|handle| request(handle).0));
        }
        skipped
    });
    (start + skipped, (skipped > 0).then_some(lane))
}
