//! Sends and receives.

use rankwire_mpi::Result;
use rankwire_mpi::p2p::{Mode, check};
use rankwire_mpi::request::Promise;
use rankwire_mpi::request::Request::Task;

use crate::objects::comm::HasSite;
use crate::roles::*;

#[inline(always)]
pub fn MPI_Send(buf: SendBuffer, dest: Dest, tag: Tag, comm: Comm) -> Result {
    if comm.try_send(&buf, dest, tag) { Ok(()) } else { comm.send(&buf, dest, tag, Mode::Standard) }
}

pub fn MPI_Rsend(buf: SendBuffer, dest: Dest, tag: Tag, comm: Comm) -> Result {
    MPI_Send(buf, dest, tag, comm)
}

pub fn MPI_Ssend(buf: SendBuffer, dest: Dest, tag: Tag, comm: Comm) -> Result {
    comm.send(&buf, dest, tag, Mode::Synchronous)
}

pub fn MPI_Bsend(buf: SendBuffer, dest: Dest, tag: Tag, comm: Comm) -> Result {
    comm.send(&buf, dest, tag, Mode::Buffered)
}

#[inline(always)]
pub fn MPI_Recv(buf: RecvBuffer, source: Source, tag: RecvTag, comm: Comm, status: OutStatus) -> Result {
    let outcome = comm.receive(&buf, source, tag);
    status.set(&outcome);
    check(&outcome)
}

fn start(mode: Mode, buf: SendBuffer, dest: Dest, tag: Tag, comm: &Comm, request: Out<Request>) -> Result {
    request.give(Request::transfer(comm.site(), comm.start_send(&buf, dest, tag, mode, comm.handle)?)?.0)
}

#[inline(always)]
pub fn MPI_Isend(buf: SendBuffer, dest: Dest, tag: Tag, comm: Comm, request: Out<Request>) -> Result {
    match comm.try_send(&buf, dest, tag) {
        true => request.give(Request::SENT.0),
        false => start(Mode::Standard, buf, dest, tag, &comm, request),
    }
}

pub fn MPI_Irsend(buf: SendBuffer, dest: Dest, tag: Tag, comm: Comm, request: Out<Request>) -> Result {
    MPI_Isend(buf, dest, tag, comm, request)
}

pub fn MPI_Issend(buf: SendBuffer, dest: Dest, tag: Tag, comm: Comm, request: Out<Request>) -> Result {
    start(Mode::Synchronous, buf, dest, tag, &comm, request)
}

pub fn MPI_Ibsend(buf: SendBuffer, dest: Dest, tag: Tag, comm: Comm, request: Out<Request>) -> Result {
    start(Mode::Buffered, buf, dest, tag, &comm, request)
}

#[inline(always)]
pub fn MPI_Irecv(buf: RecvBuffer, source: Source, tag: RecvTag, comm: Comm, request: Out<Request>) -> Result {
    request.give(Request::transfer(comm.site(), comm.start_receive(buf, source, tag, comm.handle))?.0)
}

fn persist(mode: Mode, buf: SendBuffer, dest: Dest, tag: Tag, comm: &Comm, request: Out<Request>) -> Result {
    let (core, site) = (comm.core.clone(), comm.site());
    let start = move || match mode == Mode::Standard && core.try_send(&buf, dest, tag) {
        true => Ok(Request::SENT),
        false => Request::transfer(site, core.start_send(&buf, dest, tag, mode, site.owner)?),
    };
    request.give(Request::persistent_transfer(site, start)?.0)
}

pub fn MPI_Send_init(buf: SendBuffer, dest: Dest, tag: Tag, comm: Comm, request: Out<Request>) -> Result {
    persist(Mode::Standard, buf, dest, tag, &comm, request)
}

pub fn MPI_Rsend_init(buf: SendBuffer, dest: Dest, tag: Tag, comm: Comm, request: Out<Request>) -> Result {
    persist(Mode::Standard, buf, dest, tag, &comm, request)
}

pub fn MPI_Ssend_init(buf: SendBuffer, dest: Dest, tag: Tag, comm: Comm, request: Out<Request>) -> Result {
    persist(Mode::Synchronous, buf, dest, tag, &comm, request)
}

pub fn MPI_Bsend_init(buf: SendBuffer, dest: Dest, tag: Tag, comm: Comm, request: Out<Request>) -> Result {
    persist(Mode::Buffered, buf, dest, tag, &comm, request)
}

pub fn MPI_Recv_init(
    buf: RecvBuffer,
    source: Source,
    tag: RecvTag,
    comm: Comm,
    request: Out<Request>,
) -> Result {
    let (core, site) = (comm.core.clone(), comm.site());
    let start = move || Request::transfer(site, core.start_receive(buf.clone(), source, tag, site.owner));
    request.give(Request::persistent_transfer(site, start)?.0)
}

pub fn MPI_Sendrecv(
    sendbuf: SendBuffer,
    dest: Dest,
    sendtag: Tag,
    recvbuf: RecvBuffer,
    source: Source,
    recvtag: RecvTag,
    comm: Comm,
    status: OutStatus,
) -> Result {
    if comm.try_send(&sendbuf, dest, sendtag) {
        return MPI_Recv(recvbuf, source, recvtag, comm, status);
    }
    let outcome =
        comm.lane().block_on(comm.exchange((Some(&sendbuf), dest, sendtag), (recvbuf, source, recvtag)));
    status.set(&outcome);
    check(&outcome)
}

pub fn MPI_Sendrecv_replace(
    buf: RecvBuffer,
    dest: Dest,
    sendtag: Tag,
    source: Source,
    recvtag: RecvTag,
    comm: Comm,
    status: OutStatus,
) -> Result {
    let outcome = comm.lane().block_on(comm.exchange((None, dest, sendtag), (buf, source, recvtag)));
    status.set(&outcome);
    check(&outcome)
}

pub fn MPI_Isendrecv(
    sendbuf: SendBuffer,
    dest: Dest,
    sendtag: Tag,
    recvbuf: RecvBuffer,
    source: Source,
    recvtag: RecvTag,
    comm: Comm,
    request: Out<Request>,
) -> Result {
    let exchange = comm.exchange((Some(&sendbuf), dest, sendtag), (recvbuf, source, recvtag));
    request.give(Request::started(comm.site(), Task(Promise::spawn(comm.lane(), exchange).receiving()))?.0)
}

pub fn MPI_Isendrecv_replace(
    buf: RecvBuffer,
    dest: Dest,
    sendtag: Tag,
    source: Source,
    recvtag: RecvTag,
    comm: Comm,
    request: Out<Request>,
) -> Result {
    let exchange = comm.exchange((None, dest, sendtag), (buf, source, recvtag));
    request.give(Request::started(comm.site(), Task(Promise::spawn(comm.lane(), exchange).receiving()))?.0)
}
