//! The ways to run a read or a write.

use rankwire_engine::Pollers;
use rankwire_mpi::file::{Data, Direction, Position};
use rankwire_mpi::request::Request::Task;
use rankwire_mpi::request::{Completion, Promise};
use rankwire_mpi::{Result, error};

use crate::objects::comm::HasSite;
use crate::objects::file::Split;
use crate::roles::{File, Out, OutStatus, Part, Request};
use crate::table::lock;

pub struct Access {
    file: File,
    direction: Direction,
    position: Position,
    data: Data,
}

pub fn read(file: File, position: Position, buffer: Part) -> Result<Access> {
    Access::new(file, Direction::Read, position, buffer)
}

pub fn write(file: File, position: Position, buffer: Part) -> Result<Access> {
    Access::new(file, Direction::Write, position, buffer)
}

fn report(completion: Completion, status: OutStatus) -> Result {
    status.set(&completion.status);
    completion.result
}

impl Access {
    fn new(file: File, direction: Direction, position: Position, buffer: Part) -> Result<Access> {
        let items = buffer.typed()?.items(1)?;
        let conversion = lock(&file.view).datarep.conversion(direction, buffer.datatype.value as u32);
        Ok(Access { file, direction, position, data: Data::new(items, conversion)? })
    }

    pub fn alone(self, status: OutStatus) -> Result {
        report(self.file.access(self.direction, self.position, self.data)?, status)
    }

    pub fn start_alone(self, request: Out<Request>) -> Result {
        let site = self.file.site();
        let started = self.file.core.clone().start_access(self.direction, self.position, self.data)?;
        request.give(Request::started(site, started)?.0)
    }

    fn collective(self) -> Result<impl Future<Output = Completion> + Send> {
        ensure_no_split(&self.file)?;
        self.file.core.clone().access_together(self.direction, self.position, self.data)
    }

    pub fn together(self, status: OutStatus) -> Result {
        let lane = self.file.site().lane;
        report(lane.block_on(self.collective()?), status)
    }

    pub fn start_together(self, request: Out<Request>) -> Result {
        let site = self.file.site();
        request.give(Request::started(site, Task(self.spawn()?))?.0)
    }

    fn spawn(self) -> Result<Promise> {
        let pollers = if self.data.calls_program() { Pollers::Callers } else { Pollers::Any };
        Ok(Promise::spawn_for(pollers, self.file.site().lane, self.collective()?))
    }

    pub fn begin(self) -> Result {
        let (file, split) = (self.file.clone(), split(self.direction, self.position));
        let promise = self.spawn()?;
        *lock(&file.split) = Some((split, promise));
        Ok(())
    }
}

fn split(direction: Direction, position: Position) -> Split {
    match position {
        Position::At(_) => (direction, "at_all"),
        Position::Individual => (direction, "all"),
        Position::Shared => (direction, "ordered"),
    }
}

fn begin_name((direction, rest): Split) -> String {
    format!("MPI_File_{}_{rest}_begin", if direction == Direction::Read { "read" } else { "write" })
}

pub fn end(file: &File, split: Split, status: OutStatus) -> Result {
    let begun = lock(&file.split).take_if(|(begun, _)| *begun == split);
    let (_, promise) =
        begun.ok_or_else(|| error!(Io, "no {} is under way on this file", begin_name(split)))?;
    report(file.site().lane.wait_for(|| promise.get().cloned()), status)
}

pub fn ensure_no_split(file: &File) -> Result {
    match *lock(&file.split) {
        Some((split, _)) => Err(error!(Io, "{} has not been ended on this file", begin_name(split))),
        None => Ok(()),
    }
}
