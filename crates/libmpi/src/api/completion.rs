//! Waiting for requests, and testing them.

use rankwire_engine::Lane;
use rankwire_mpi::p2p::Status;
use rankwire_mpi::request::Completion;
use rankwire_mpi::{Class, Error, Result, error};

use crate::objects::plain_requests;
use crate::objects::request::{Look, State};
use crate::roles::*;
use crate::{abi, codes};

/// How long a call stays if nothing is complete.
#[derive(Clone, Copy)]
enum Patience {
    Test,
    Wait,
}

/// Either what a call has found, or the lane in which to make progress for it.
type Found<T> = std::result::Result<T, &'static Lane>;

/// Looks, and if that finds nothing, makes progress and looks again.
#[inline(always)]
fn seek<T>(patience: Patience, mut look: impl FnMut() -> Result<Found<T>>) -> Result<Option<T>> {
    let lane = match look()? {
        Ok(found) => return Ok(Some(found)),
        Err(lane) => lane,
    };
    match patience {
        Patience::Wait => lane
            .progress_until(
                #[inline(always)]
                || look().map(Found::ok).transpose(),
            )
            .map(Some),
        Patience::Test if lane.progress_politely() => look().map(Found::ok),
        Patience::Test => Ok(None),
    }
}

/// The end of one request: `None` if it was inactive. `forget` sets the program's handle to null.
#[inline(always)]
fn end_of(request: Request, look: Look, forget: &impl Fn() -> Result) -> Result<Found<Option<Completion>>> {
    Ok(match request.look(look)? {
        State::Pending(lane) => Err(lane),
        State::Inactive => Ok(None),
        State::Complete { completion, is_persistent } => {
            if look == Look::Retire && !is_persistent {
                forget()?;
            }
            Ok(Some(completion))
        }
    })
}

#[inline(never)]
fn end_of_seldom(
    request: Request,
    look: Look,
    forget: &dyn Fn() -> Result,
) -> Result<Found<Option<Completion>>> {
    end_of(request, look, &forget)
}

#[inline(always)]
fn report(end: Option<Completion>, status: OutStatus) -> Result {
    let Some(completion) = end else {
        status.set_empty();
        return Ok(());
    };
    status.set(&completion.status);
    completion.result
}

/// Ends a request by the inline path, and says whether its handle stays. It is out of line, so that it does not weigh on
/// the path of plain and tiny messages.
#[inline(never)]
fn try_finish_other(request: Request) -> Option<(Status, bool)> {
    match request.as_id() {
        Some(_) => request.try_finish::<false>().map(|status| (status, false)),
        None => request.try_finish_persistent().map(|status| (status, true)),
    }
}

#[inline(always)]
pub(super) fn wait(request: Request, forget: impl Fn() -> Result, status: OutStatus) -> Result {
    if let Some((outcome, stays)) = try_finish_other(request) {
        status.set(&outcome);
        return if stays { Ok(()) } else { forget() };
    }
    let end = seek(
        Patience::Wait,
        #[inline(always)]
        || end_of(request, Look::Retire, &forget),
    )?;
    report(end.flatten(), status)
}

#[inline(always)]
fn is_held(completion: &Completion) -> bool {
    completion.result.as_ref().is_err_and(|error| error.class == Class::ProcFailedPending)
}

#[inline(always)]
fn test(
    request: Request,
    look: Look,
    forget: impl Fn() -> Result,
    flag: Out<Flag>,
    status: OutStatus,
) -> Result {
    let end = match request.lane_if_pending() {
        Some(lane) if !lane.progress_politely() => return flag.set(false),
        Some(_) => end_of_seldom(request, look, &forget)?.ok(),
        None => seek(Patience::Test, || end_of_seldom(request, look, &forget))?,
    };
    flag.set(end.as_ref().is_some_and(|end| end.as_ref().is_none_or(|end| !is_held(end))))?;
    end.map_or(Ok(()), |end| report(end, status))
}

#[inline(always)]
pub fn MPI_Wait(request: InOut<Request>, status: OutStatus) -> Result {
    if let Some(outcome) = request.value.try_finish::<true>() {
        status.set(&outcome);
        return request.give(Request::NULL.0);
    }
    wait(request.value, || request.give(Request::NULL.0), status)
}

pub fn MPI_Test(request: InOut<Request>, flag: Out<Flag>, status: OutStatus) -> Result {
    test(request.value, Look::Retire, || request.give(Request::NULL.0), flag, status)
}

pub fn MPI_Request_get_status(request: Request, flag: Out<Flag>, status: OutStatus) -> Result {
    test(request, Look::Read, || Ok(()), flag, status)
}

/// The requests of a call that takes several.
struct List {
    requests: Array<Request>,
    len: usize,
    look: Look,
}

/// Fills an array of statuses in order. Their error fields are set only if one of them fails.
struct Reports {
    statuses: OutStatuses,
    len: usize,
    first_error: Option<Error>,
}

impl Reports {
    #[inline(always)]
    fn new(statuses: OutStatuses) -> Reports {
        Reports { statuses, len: 0, first_error: None }
    }

    #[inline(always)]
    fn push(&mut self, end: Option<Completion>) -> Result {
        let status = self.statuses.at(self.len)?;
        match report(end, status) {
            Ok(()) if self.first_error.is_none() => {}
            result => self.note(status, result)?,
        }
        self.len += 1;
        Ok(())
    }

    #[cold]
    fn note(&mut self, status: OutStatus, result: Result) -> Result {
        if self.first_error.is_none() {
            for earlier in 0..self.len {
                self.statuses.at(earlier)?.set_error(abi::MPI_SUCCESS);
            }
        }
        status.set_error(
            result.as_ref().map_or_else(|error| codes::register(error, "a request"), |()| abi::MPI_SUCCESS),
        );
        self.first_error = self.first_error.take().or(result.err());
        Ok(())
    }

    #[inline(always)]
    fn finish(self) -> Result {
        let Some(cause) = self.first_error else { return Ok(()) };
        let error = error!(InStatus, "a request has failed: {cause}");
        Err(cause.owner.into_iter().fold(error, Error::with_owner))
    }
}

impl List {
    #[inline(always)]
    fn end_of(&self, index: usize, look: Look) -> Result<Found<Option<Completion>>> {
        let forget = || self.requests.place(index)?.give(Request::NULL.0);
        end_of(request(self.requests.raw(index)?)?, look, &forget)
    }

    #[inline(always)]
    fn wait_for_all(&self, statuses: OutStatuses) -> Result {
        let mut reports = Reports::new(statuses);
        while reports.len < self.len {
            if self.look == Look::Retire && reports.first_error.is_none() {
                reports.len = self.retire_plain_ones(reports.len, statuses)?;
            }
            if reports.len < self.len {
                self.wait_for_next(&mut reports)?;
            }
        }
        reports.finish()
    }

    /// Returns the index of the first that is not plain, or has not ended well.
    #[inline(always)]
    fn retire_plain_ones(&self, first: usize, statuses: OutStatuses) -> Result<usize> {
        let handles = &self.requests.handles(self.len)?[first..];
        let start = statuses.at(first)?;
        let retired = match start.is_ignored() {
            true => plain_requests::retire(handles, |_, _| {}),
            false => plain_requests::retire(handles, move |index, status| start.later(index).set(status)),
        };
        Ok(first + retired)
    }

    #[inline(never)]
    fn wait_for_next(&self, reports: &mut Reports) -> Result {
        if self.look == Look::Retire
            && let Some((status, stays)) = try_finish_other(request(self.requests.raw(reports.len)?)?)
        {
            if !stays {
                self.requests.place(reports.len)?.give(Request::NULL.0)?;
            }
            return reports.push(Some(status.into()));
        }
        let end = seek(
            Patience::Wait,
            #[inline(always)]
            || self.end_of(reports.len, self.look),
        )?;
        reports.push(end.flatten())
    }

    fn test_all(&self, flag: Out<Flag>, statuses: OutStatuses) -> Result {
        let mut complete = 0;
        let all = seek(Patience::Test, || {
            while complete < self.len {
                if let Err(lane) = self.end_of(complete, Look::Peek)? {
                    return Ok(Err(lane));
                }
                complete += 1;
            }
            Ok(Ok(()))
        })?;
        flag.set(all.is_some())?;
        all.map_or(Ok(()), |()| self.wait_for_all(statuses))
    }

    /// Gives each complete request to `take`, up to `most` of them. It finds `false` if none is active.
    fn some(&self, most: usize, mut take: impl FnMut(usize, Completion) -> Result) -> Result<Found<bool>> {
        let (mut taken, mut pending, mut next) = (0, None, 0);
        let handles = if self.len > 0 { self.requests.handles(self.len)? } else { &[] };
        while taken < most {
            let (index, lane) = plain_requests::skip_pending(handles, next);
            (pending, next) = (pending.or(lane), index + 1);
            if index == self.len {
                break;
            }
            match self.end_of(index, self.look)? {
                Ok(Some(completion)) => {
                    take(index, completion)?;
                    taken += 1;
                }
                Ok(None) => {}
                Err(lane) => pending = pending.or(Some(lane)),
            }
        }
        Ok(pending.filter(|_| taken == 0).map_or(Ok(taken > 0), Err))
    }

    /// Makes progress if all requests are plain and pending, and says whether that has changed nothing. This is the usual
    /// end of a test in a loop.
    #[inline(always)]
    fn stays_pending(&self) -> Result<bool> {
        let handles = if self.len > 0 { self.requests.handles(self.len)? } else { &[] };
        let lane = match handles {
            [only] => Request(only.get()).lane_if_pending(),
            _ => match plain_requests::skip_pending(handles, 0) {
                (skipped, lane) if skipped == self.len => lane,
                _ => None,
            },
        };
        Ok(lane.is_some_and(|lane| !lane.progress_politely()))
    }

    fn any(&self, patience: Patience, index: Out<Int>, flag: Option<Out<Flag>>, status: OutStatus) -> Result {
        let mut first = None;
        let found = seek(patience, || {
            self.some(1, |index, completion| {
                first = Some((index as i32, completion));
                Ok(())
            })
        })?;
        let (place, end) = first.unzip();
        index.set_or_undefined(place)?;
        flag.map_or(Ok(()), |flag| flag.set(found.is_some()))?;
        found.map_or(Ok(()), |_| report(end, status))
    }

    fn several(
        &self,
        patience: Patience,
        count: Out<Size>,
        indices: OutArray<Size>,
        statuses: OutStatuses,
    ) -> Result {
        if self.len > 0 {
            // No request may end before it is certain that its end can be reported.
            indices.place(0)?;
            statuses.at(0)?;
        }
        let mut reports = Reports::new(statuses);
        let found = seek(patience, || {
            self.some(self.len, |index, completion| {
                indices.place(reports.len)?.set(index)?;
                reports.push(Some(completion))
            })
        })?;
        count.set_or_undefined((found != Some(false)).then_some(reports.len))?;
        reports.finish()
    }
}

#[inline(always)]
fn retiring(len: Count, requests: OutArray<Request>) -> List {
    List { requests, len, look: Look::Retire }
}

fn reading(len: Count, requests: Array<Request>) -> List {
    List { requests, len, look: Look::Read }
}

#[inline(always)]
pub fn MPI_Waitall(
    count: Length,
    array_of_requests: OutArray<Request>,
    array_of_statuses: OutStatuses,
) -> Result {
    if count > 0 {
        array_of_statuses.at(0)?;
    }
    retiring(count, array_of_requests).wait_for_all(array_of_statuses)?;
    // The standard leaves the error fields alone, but programs that were written for MPICH read them.
    if count > 0 && !array_of_statuses.at(0)?.is_ignored() {
        for index in 0..count {
            array_of_statuses.at(index)?.set_error(abi::MPI_SUCCESS);
        }
    }
    Ok(())
}

pub fn MPI_Testall(
    count: Length,
    array_of_requests: OutArray<Request>,
    flag: Out<Flag>,
    array_of_statuses: OutStatuses,
) -> Result {
    if count > 0 {
        array_of_statuses.at(0)?;
    }
    retiring(count, array_of_requests).test_all(flag, array_of_statuses)
}

pub fn MPI_Request_get_status_all(
    count: Length,
    array_of_requests: Array<Request>,
    flag: Out<Flag>,
    array_of_statuses: OutStatuses,
) -> Result {
    reading(count, array_of_requests).test_all(flag, array_of_statuses)
}

pub fn MPI_Waitany(
    count: Length,
    array_of_requests: OutArray<Request>,
    indx: Out<Int>,
    status: OutStatus,
) -> Result {
    retiring(count, array_of_requests).any(Patience::Wait, indx, None, status)
}

pub fn MPI_Testany(
    count: Length,
    array_of_requests: OutArray<Request>,
    indx: Out<Int>,
    flag: Out<Flag>,
    status: OutStatus,
) -> Result {
    let list = retiring(count, array_of_requests);
    if list.stays_pending()? {
        return indx.set_or_undefined(None).and(flag.set(false));
    }
    list.any(Patience::Test, indx, Some(flag), status)
}

pub fn MPI_Request_get_status_any(
    count: Length,
    array_of_requests: Array<Request>,
    indx: Out<Int>,
    flag: Out<Flag>,
    status: OutStatus,
) -> Result {
    reading(count, array_of_requests).any(Patience::Test, indx, Some(flag), status)
}

pub fn MPI_Waitsome(
    incount: Length,
    array_of_requests: OutArray<Request>,
    outcount: Out<Size>,
    array_of_indices: OutArray<Size>,
    array_of_statuses: OutStatuses,
) -> Result {
    retiring(incount, array_of_requests).several(
        Patience::Wait,
        outcount,
        array_of_indices,
        array_of_statuses,
    )
}

pub fn MPI_Testsome(
    incount: Length,
    array_of_requests: OutArray<Request>,
    outcount: Out<Size>,
    array_of_indices: OutArray<Size>,
    array_of_statuses: OutStatuses,
) -> Result {
    retiring(incount, array_of_requests).several(
        Patience::Test,
        outcount,
        array_of_indices,
        array_of_statuses,
    )
}

pub fn MPI_Request_get_status_some(
    incount: Length,
    array_of_requests: Array<Request>,
    outcount: Out<Size>,
    array_of_indices: OutArray<Size>,
    array_of_statuses: OutStatuses,
) -> Result {
    reading(incount, array_of_requests).several(Patience::Test, outcount, array_of_indices, array_of_statuses)
}
