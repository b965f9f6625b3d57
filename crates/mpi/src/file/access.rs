//! The forms of reading and writing: where each starts, and who takes part.

use std::sync::Arc;

use rankwire_tuning::fixed::file::BACKGROUND_BYTES;

use super::transfer::Transfer;
use super::view::View;
use super::worker::Worker;
use super::{Data, Direction, File, lock};
use crate::coll::{Barrier, Call, Collective, Team};
use crate::p2p::Status;
use crate::request::{Completion, Promise, Request};
use crate::{Result, ensure};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// That many etypes into the view.
    At(i64),
    /// The rank's own pointer.
    Individual,
    /// The pointer that all ranks share. In a collective call they take it in the order of their ranks.
    Shared,
}

/// A transfer, and what it has done to the individual pointer.
struct Access(Transfer, Option<Advance>);

#[derive(Clone, Copy)]
struct Advance {
    from: u64,
    to: u64,
    /// The file's count of seeks then.
    seeks: u64,
}

fn etypes_of(data: &Data, view: &View, direction: Direction) -> Result<u64> {
    let (len, unit) = (data.len(), view.unit);
    ensure!(len.is_multiple_of(unit), Type, "the data has {len} bytes, which are not whole etypes of {unit}");
    ensure!(
        len == 0 || direction == Direction::Read || !view.is_empty(),
        Type,
        "the filetype of the view has no room for data"
    );
    Ok((len / unit) as u64)
}

impl File {
    pub fn access(&self, direction: Direction, position: Position, data: Data) -> Result<Completion> {
        let access = self.place(direction, position, data, |etypes| self.shared.advance(etypes))?;
        Ok(self.run_alone(access, self.takes_turns(direction)))
    }

    /// The pointer moves now. The data moves in the worker thread, unless it is short or needs this one.
    pub fn start_access(
        self: Arc<Self>,
        direction: Direction,
        position: Position,
        data: Data,
    ) -> Result<Request> {
        // Taking a turn is a call of the engine's.
        let takes_turns = self.takes_turns(direction);
        let suits_worker = data.len() >= BACKGROUND_BYTES && !data.calls_program() && !takes_turns;
        let access = self.place(direction, position, data, |etypes| self.shared.advance(etypes))?;
        // A read that meets the end must take the pointer back before the next call looks at it.
        let meets_end = |Advance { to, .. }| {
            direction == Direction::Read && self.size().is_ok_and(|size| access.0.view.etypes_in(size) < to)
        };
        let suits_worker = suits_worker && !access.1.is_some_and(meets_end);
        let Some(worker) = suits_worker.then(|| self.worker()).flatten() else {
            return Ok(Request::Done(self.run_alone(access, takes_turns)));
        };
        let (lane, file) = (self.comm.lane, self.clone());
        let end = worker.run(lane, move || file.run_alone(access, false));
        let task = async move {
            // The worker must not be the last to hold the file, which would have it wait for its own end.
            let _file = self;
            end.await
        };
        Ok(Request::Task(Promise::spawn(lane, task).receiving()))
    }

    fn worker(&self) -> Option<Arc<Worker>> {
        let mut worker = lock(&self.worker);
        *worker = worker.take().or_else(|| Worker::get(self.comm.runtime.engine));
        worker.clone()
    }

    fn run_alone(&self, mut access: Access, takes_turns: bool) -> Completion {
        access.0.run_alone(self, takes_turns);
        self.complete(access)
    }

    /// The call takes its place in the file and among its collectives now, however late it is polled.
    pub fn access_together(
        self: Arc<Self>,
        direction: Direction,
        position: Position,
        data: Data,
    ) -> Result<impl Future<Output = Completion> + Send> {
        let mut access = self.place(direction, position, data, |etypes| self.advance_in_order(etypes))?;
        // Ordered accesses never interleave. Those that take turns wait for a lock, which a task must not do.
        let takes_turns = self.takes_turns(direction);
        let is_alone = position == Position::Shared || takes_turns;
        if is_alone {
            access.0.run_alone(&self, takes_turns);
        }
        let seq = self.comm.next_call(if is_alone { Call::Barrier } else { Call::Alltoall });
        Ok(async move {
            let team = Team::new(&self.comm, seq);
            if is_alone {
                Barrier.run(&team).await;
            } else {
                access.0.run_together(&self, &team).await;
            }
            team.result().map_or_else(|error| Err(error).into(), |()| self.complete(access))
        })
    }

    /// Moves the pointer. It returns only the errors that all ranks have. The others are kept in the
    /// transfer, for a rank that left a collective call early would hang the rest.
    fn place(
        &self,
        direction: Direction,
        position: Position,
        data: Data,
        advance_shared: impl FnOnce(u64) -> Result<u64>,
    ) -> Result<Access> {
        self.mode.ensure_allows(direction, self.path())?;
        if position != Position::Shared {
            self.mode.ensure_seekable(self.path())?;
        }
        let view = self.view();
        let etypes = etypes_of(&data, &view, direction);
        let step = *etypes.as_ref().unwrap_or(&0);
        let (offset, pointer) = match position {
            Position::At(offset) => (super::pointers::not_negative(offset), None),
            Position::Individual => {
                let cursor = &mut *self.cursor.lock();
                let (from, to) = (cursor.pointer, cursor.pointer.wrapping_add(step));
                cursor.pointer = to;
                (Ok(from), Some(Advance { from, to, seeks: cursor.seeks }))
            }
            Position::Shared => (advance_shared(step), None),
        };
        let start = etypes.and(offset).and_then(|offset| Ok(view.locate(offset, data.len())?.start));
        Ok(Access(Transfer::new(direction, view, start, data), pointer))
    }

    fn complete(&self, Access(transfer, pointer): Access) -> Completion {
        if let Some(Advance { from, to, seeks }) = pointer {
            // A transfer that fell short takes the pointer back, unless a later call has moved it.
            let reached = from + transfer.file_bytes.div_ceil(transfer.view.unit) as u64;
            if reached != to
                && let cursor = &mut *self.cursor.lock()
                && (cursor.pointer, cursor.seeks) == (to, seeks)
            {
                cursor.pointer = reached;
            }
        }
        match transfer.outcome {
            Ok(len) => Status { len, received: len, ..Status::EMPTY }.into(),
            Err(error) => Err(error).into(),
        }
    }
}
