//! The buffers of buffered sends.

use rankwire_mpi::p2p::{Attachment, SendBuffer as Room};
use rankwire_mpi::request::Promise;
use rankwire_mpi::request::Request::Task;
use rankwire_mpi::{Result, ensure};

use crate::objects::comm::HasSite;
use crate::objects::request::Site;
use crate::roles::*;
use crate::{abi, process};

pub(super) fn attach(room: &Room, buffer: Address, size: RawCount) -> Result {
    let address = buffer.value();
    if address == abi::MPI_BUFFER_AUTOMATIC as usize {
        return room.attach(Attachment { address, size: None });
    }
    ensure!(size >= 0, Buffer, "size is {size}, but must not be negative");
    ensure!(address != 0 || size == 0, Buffer, "buffer is NULL");
    room.attach(Attachment { address, size: Some(size as usize) })
}

pub(super) fn detach(room: &Room, site: Site, buffer_addr: OutAddress, size: Out<Count>) -> Result {
    let Attachment { address, size: len } =
        room.detach(site.lane).unwrap_or(Attachment { address: 0, size: None });
    buffer_addr.set(address)?;
    size.set(len.unwrap_or(0))
}

pub(super) fn flush(room: &Room, site: Site) -> Result {
    site.lane.block_on(room.flush());
    Ok(())
}

pub(super) fn start_flush(room: &Room, site: Site, request: Out<Request>) -> Result {
    let flush = room.flush();
    let promise = Promise::spawn(site.lane, async {
        flush.await;
        Result::Ok(())
    });
    request.give(Request::started(site, Task(promise))?.0)
}

pub fn MPI_Buffer_attach(buffer: Address, size: RawCount) -> Result {
    attach(&process::runtime()?.send_buffer, buffer, size)
}

pub fn MPI_Buffer_detach(buffer_addr: OutAddress, size: Out<Count>) -> Result {
    detach(&process::runtime()?.send_buffer, Site::of_process()?, buffer_addr, size)
}

pub fn MPI_Buffer_flush() -> Result {
    flush(&process::runtime()?.send_buffer, Site::of_process()?)
}

pub fn MPI_Buffer_iflush(request: Out<Request>) -> Result {
    start_flush(&process::runtime()?.send_buffer, Site::of_process()?, request)
}

pub fn MPI_Comm_attach_buffer(comm: Comm, buffer: Address, size: RawCount) -> Result {
    attach(&comm.send_buffer, buffer, size)
}

pub fn MPI_Comm_detach_buffer(comm: Comm, buffer_addr: OutAddress, size: Out<Count>) -> Result {
    detach(&comm.send_buffer, comm.site(), buffer_addr, size)
}

pub fn MPI_Comm_flush_buffer(comm: Comm) -> Result {
    flush(&comm.send_buffer, comm.site())
}

pub fn MPI_Comm_iflush_buffer(comm: Comm, request: Out<Request>) -> Result {
    start_flush(&comm.send_buffer, comm.site(), request)
}
