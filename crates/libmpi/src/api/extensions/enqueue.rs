//! Calls that take their turn in the GPU stream of a communicator. An error there goes to the communicator's handler.

use std::sync::{Arc, Mutex};

use rankwire_datatype::Buffer;
use rankwire_mpi::coll::{Allreduce, Reduction};
use rankwire_mpi::p2p::{Mode, Operation, check};
use rankwire_mpi::stream::{Mirrored, Queue};
use rankwire_mpi::{Result, error};

use crate::abi;
use crate::raise::raise;
use crate::roles::*;
use crate::table::{Table, lock};

/// A send or a receive that starts in its turn.
struct Enqueued {
    queue: Arc<Queue>,
    owner: u32,
    data: Mirrored,
    is_receive: bool,
    operation: Arc<Mutex<Option<Operation>>>,
}

/// Only an enqueued wait ends such a request.
static ENQUEUED: Table<Mutex<Option<Enqueued>>> = Table::new(0x8c..0x90);

fn queue_of(comm: &Comm) -> Result<Arc<Queue>> {
    let queue = comm.extras.streams.first().and_then(|stream| stream.as_ref()?.queue.clone());
    queue.ok_or_else(|| error!(Comm, "comm has no GPU stream; make one with MPIX_Stream_comm_create"))
}

fn report(result: Result, call: &str, owner: u32) -> i32 {
    result.map_or_else(|error| raise(error, call, Some(owner)), |()| abi::MPI_SUCCESS)
}

impl Enqueued {
    fn new(
        (buffer, is_receive): (Buffer, bool),
        comm: &Comm,
        start: impl FnOnce(&rankwire_mpi::Comm, Buffer) -> Result<Operation> + Send + 'static,
    ) -> Result<Enqueued> {
        let (queue, owner, core) = (queue_of(comm)?, comm.handle, comm.core.clone());
        let (data, operation) = (queue.mirror(buffer)?, Arc::new(Mutex::new(None)));
        let (buffer, place) = (data.buffer.clone(), operation.clone());
        queue.in_turn(move || {
            report(
                start(&core, buffer).map(|started| *lock(&place) = Some(started)),
                "MPIX_Isend_enqueue",
                owner,
            );
            core.lane().expect_absence();
        })?;
        Ok(Enqueued { queue, owner, data, is_receive, operation })
    }

    fn send(buf: SendBuffer, dest: Dest, tag: Tag, comm: &Comm) -> Result<Enqueued> {
        Enqueued::new((dest.map(|_| buf).unwrap_or_default(), false), comm, move |comm, buf| {
            comm.start_send(&buf, dest, tag, Mode::Standard, 0)
        })
    }

    fn receive(buf: RecvBuffer, source: Source, tag: RecvTag, comm: &Comm) -> Result<Enqueued> {
        let buf = if source == Source::Nobody { Buffer::empty() } else { buf };
        Enqueued::new((buf, true), comm, move |comm, buf| Ok(comm.start_receive(buf, source, tag, 0)))
    }

    fn give(self, request: Out<Request>) -> Result {
        request.give(ENQUEUED.insert(Mutex::new(Some(self)))?)
    }

    fn take(request: Request) -> Result<Option<Enqueued>> {
        if request == Request::NULL {
            return Ok(None);
        }
        let enqueued = ENQUEUED.get(request.0).and_then(|it| lock(&it).take());
        let unknown =
            || error!(Request, "request is {:#x}, which has been waited for or was not enqueued", request.0);
        enqueued.inspect(|_| _ = ENQUEUED.free(request.0)).map(Some).ok_or_else(unknown)
    }

    fn wait(self, status: Option<OutStatus>, call: &'static str) -> Result {
        let Enqueued { queue, owner, data, is_receive, operation } = self;
        queue.in_turn(move || {
            let Some(outcome) = lock(&operation).take().map(Operation::wait) else { return };
            let code = report(check(&outcome), call, owner);
            if let Some(status) = status {
                status.set(&outcome);
                status.set_error(code);
            }
        })?;
        queue.release(data, is_receive)
    }
}

pub fn MPIX_Send_enqueue(buf: SendBuffer, dest: Dest, tag: Tag, comm: Comm) -> Result {
    Enqueued::send(buf, dest, tag, &comm)?.wait(None, "MPIX_Send_enqueue")
}

pub fn MPIX_Recv_enqueue(
    buf: RecvBuffer,
    source: Source,
    tag: RecvTag,
    comm: Comm,
    status: OutStatus,
) -> Result {
    Enqueued::receive(buf, source, tag, &comm)?.wait(Some(status), "MPIX_Recv_enqueue")
}

pub fn MPIX_Isend_enqueue(
    buf: SendBuffer,
    dest: Dest,
    tag: Tag,
    comm: Comm,
    request: Out<Request>,
) -> Result {
    Enqueued::send(buf, dest, tag, &comm)?.give(request)
}

pub fn MPIX_Irecv_enqueue(
    buf: RecvBuffer,
    source: Source,
    tag: RecvTag,
    comm: Comm,
    request: Out<Request>,
) -> Result {
    Enqueued::receive(buf, source, tag, &comm)?.give(request)
}

fn wait(request: Request, status: OutStatus, call: &'static str) -> Result {
    let Some(enqueued) = Enqueued::take(request)? else {
        status.set_empty();
        return Ok(());
    };
    enqueued.wait(Some(status), call)
}

pub fn MPIX_Wait_enqueue(request: InOut<Request>, status: OutStatus) -> Result {
    wait(request.value, status, "MPIX_Wait_enqueue")?;
    request.give(abi::MPI_REQUEST_NULL)
}

pub fn MPIX_Waitall_enqueue(
    count: Length,
    array_of_requests: OutArray<Request>,
    array_of_statuses: OutStatuses,
) -> Result {
    (0..count).try_for_each(|index| {
        wait(array_of_requests.get(index)?, array_of_statuses.at(index)?, "MPIX_Waitall_enqueue")?;
        array_of_requests.place(index)?.give(abi::MPI_REQUEST_NULL)
    })
}

pub fn MPIX_Allreduce_enqueue(
    sendbuf: ConstAddress,
    recvbuf: Address,
    count: Count,
    datatype: CommittedType,
    op: Op,
    comm: Comm,
) -> Result {
    let (queue, owner, core, op) =
        (queue_of(&comm)?, comm.handle, comm.core.clone(), op.for_reducing(&datatype, Some(&comm))?);
    let input = crate::api::reductions::input(sendbuf, recvbuf, count, &datatype, &comm)?;
    let (operand, result) =
        (queue.mirror(input.buffer())?, queue.mirror(recvbuf.items(count, &datatype)?.buffer())?);
    let (from, to) = (operand.buffer.clone(), result.buffer.clone());
    // A mirror is packed, and an operation expects its items an extent apart.
    let [(room, input), (more_room, output)] = [(); 2].map(|()| input.host_scratch_like(count));
    let (ours, sums) = (input.buffer(), output.buffer());
    let allreduce = core.defer(Allreduce { reduction: Reduction { input, op }, output });
    queue.in_turn(move || {
        ours.copy_from(&from, from.len());
        let result = allreduce().map(|()| to.copy_from(&sums, to.len()));
        drop((room, more_room));
        report(result, "MPIX_Allreduce_enqueue", owner);
    })?;
    queue.release(operand, false)?;
    queue.release(result, true)
}
