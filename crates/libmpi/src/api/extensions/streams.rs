//! MPICH's streams, and the communicators that have some.

use rankwire_mpi::p2p::check;
use rankwire_mpi::stream::Queue;
use rankwire_mpi::{Result, constructors, ensure, error};

use crate::objects::comm::{HasSite, extras};
use crate::objects::stream::{STREAMS, StreamObject};
use crate::roles::*;
use crate::{abi, process};

/// `MPIX_Info_set_hex` writes the handle's bytes in the order of memory.
fn gpu_stream(info: &Hints) -> Result<rankwire_gpu::Stream> {
    let value = info
        .get("value")
        .ok_or_else(|| error!(InfoNokey, "info has the type of a GPU's stream, but no value"))?;
    let digits = value.to_str().filter(|digits| digits.len() == 2 * size_of::<usize>());
    let handle = digits.and_then(|digits| usize::from_str_radix(digits, 16).ok()).map(usize::swap_bytes);
    let handle = handle
        .ok_or_else(|| error!(InfoValue, "value is {value:?}, which is not a stream in hexadecimal"))?;
    // SAFETY: the program vouches for it.
    let stream = process::has_gpu_driver().then(|| unsafe { rankwire_gpu::Stream::new(handle) });
    stream
        .flatten()
        .ok_or_else(|| error!(UnsupportedOperation, "type is cudaStream_t, but there is no CUDA driver"))
}

pub fn MPIX_Stream_create(info: Hints, stream: Out<Stream>) -> Result {
    let (engine, kind) = (process::runtime()?.engine, info.get("type").unwrap_or_default());
    ensure!(
        kind != "hipStream_t",
        UnsupportedOperation,
        "type is hipStream_t, but Rankwire supports only CUDA"
    );
    let queue = (kind == "cudaStream_t").then(|| Queue::new(gpu_stream(&info)?, engine)).transpose()?;
    stream.give(STREAMS.insert(StreamObject { queue })?)
}

/// Its communicators keep it for as long as they last.
pub fn MPIX_Stream_free(stream: InOut<Stream>) -> Result {
    let is_freed = stream.value.as_ref().is_some_and(|held| STREAMS.free(held.handle()));
    ensure!(is_freed, Arg, "stream is MPIX_STREAM_NULL, or has been freed");
    stream.give(abi::MPIX_STREAM_NULL as u32)
}

fn duplicate_with(comm: &Comm, streams: Vec<Stream>, newcomm: Out<Comm>) -> Result {
    let mut extras = extras(comm.extras.handler(), &Hints::default());
    extras.streams = streams;
    newcomm.create(Some(constructors::dup(comm)?), extras)
}

pub fn MPIX_Stream_comm_create(comm: Comm, stream: Stream, newcomm: Out<Comm>) -> Result {
    duplicate_with(&comm, vec![stream], newcomm)
}

pub fn MPIX_Stream_comm_create_multiplex(
    comm: Comm,
    count: Length,
    array_of_streams: OutArray<Stream>,
    newcomm: Out<Comm>,
) -> Result {
    duplicate_with(&comm, array_of_streams.read(count)?, newcomm)
}

pub fn MPIX_Comm_get_stream(comm: Comm, idx: Int, stream: Out<Stream>) -> Result {
    let held = comm.extras.streams.get(idx as usize).and_then(Option::as_ref);
    stream.give(held.map_or(abi::MPIX_STREAM_NULL as u32, |held| held.handle()))
}

fn ensure_own(comm: &Comm, name: &str, index: Size) -> Result {
    let streams = comm.extras.streams.len();
    ensure!(index < streams.max(1), Arg, "{name} is {index}, but comm has {streams} streams on this rank");
    Ok(())
}

pub fn MPIX_Stream_send(
    buf: SendBuffer,
    dest: Dest,
    tag: Tag,
    comm: Comm,
    source_stream_index: Size,
    dest_stream_index: Size,
) -> Result {
    ensure_own(&comm, "source_stream_index", source_stream_index)?;
    check(&comm.start_send_between([source_stream_index, dest_stream_index], &buf, dest, tag, 0).wait())
}

pub fn MPIX_Stream_isend(
    buf: SendBuffer,
    dest: Dest,
    tag: Tag,
    comm: Comm,
    source_stream_index: Size,
    dest_stream_index: Size,
    request: Out<Request>,
) -> Result {
    ensure_own(&comm, "source_stream_index", source_stream_index)?;
    let send =
        comm.start_send_between([source_stream_index, dest_stream_index], &buf, dest, tag, comm.handle);
    request.give(Request::transfer(comm.site(), send)?.0)
}

pub fn MPIX_Stream_recv(
    buf: RecvBuffer,
    source: Source,
    tag: RecvTag,
    comm: Comm,
    source_stream_index: Size,
    dest_stream_index: Size,
    status: OutStatus,
) -> Result {
    ensure_own(&comm, "dest_stream_index", dest_stream_index)?;
    let outcome =
        comm.start_receive_between([source_stream_index, dest_stream_index], buf, source, tag, 0).wait();
    status.set(&outcome);
    check(&outcome)
}

pub fn MPIX_Stream_irecv(
    buf: RecvBuffer,
    source: Source,
    tag: RecvTag,
    comm: Comm,
    source_stream_index: Size,
    dest_stream_index: Size,
    request: Out<Request>,
) -> Result {
    ensure_own(&comm, "dest_stream_index", dest_stream_index)?;
    let receive =
        comm.start_receive_between([source_stream_index, dest_stream_index], buf, source, tag, comm.handle);
    request.give(Request::transfer(comm.site(), receive)?.0)
}
