//! Collectives that move data.

use rankwire_datatype::Buffer;
use rankwire_mpi::coll::{Allgather, Alltoall, Barrier, Bcast, Blocks, Collective, Gather, Rooted, Scatter};
use rankwire_mpi::{Result, ensure};

use crate::roles::*;

#[inline(always)]
pub fn MPI_Barrier(_comm: Comm) -> Result<impl Collective> {
    Ok(Barrier)
}

pub fn MPI_Bcast(buffer: RecvPart, root: Root, _comm: Comm) -> Result<impl Collective> {
    Ok(Bcast { buffer: if root == Root::Beside { Buffer::empty() } else { buffer.buffer()? }, root })
}

#[inline(always)]
pub(super) fn ensure_apart(one: &Buffer, other: &Buffer) -> Result {
    let start = |buffer: &Buffer| buffer.native().run_address().filter(|_| !buffer.is_empty());
    ensure!(
        start(one).is_none() || start(one) != start(other),
        Buffer,
        "sendbuf and recvbuf are the same memory; use MPI_IN_PLACE"
    );
    Ok(())
}

/// This rank's own block, unless it is in place among `all`.
fn own_block(own: Part, all: &Blocks, comm: &Comm) -> Result<Option<Buffer>> {
    if comm.is_inter() {
        return own.typed()?.buffer().map(Some);
    }
    if own.address.is_in_place() {
        return Ok(None);
    }
    let own = own.typed()?.buffer()?;
    ensure_apart(&own, &all.get(comm.rank()))?;
    Ok(Some(own))
}

fn rooted(
    own: Part,
    all: impl FnOnce(usize) -> Result<Blocks>,
    is_even: bool,
    root: Root,
    comm: &Comm,
) -> Result<Rooted> {
    let (own, all) = match root {
        Root::Beside => (None, None),
        Root::Here => (None, Some(all(comm.peers().len())?)),
        Root::Rank(rank) if comm.is_inter() || rank != comm.rank() => (Some(own.typed()?.buffer()?), None),
        Root::Rank(_) => {
            let all = all(comm.size())?;
            (own_block(own, &all, comm)?, Some(all))
        }
    };
    Ok(Rooted { root, own, all, is_even })
}

pub fn MPI_Gather(sendbuf: SendPart, recvbuf: RecvPart, root: Root, comm: Comm) -> Result<impl Collective> {
    rooted(sendbuf, |ranks| recvbuf.typed()?.blocks(ranks), true, root, &comm).map(Gather)
}

pub fn MPI_Gatherv(sendbuf: SendPart, recvbuf: RecvParts, root: Root, comm: Comm) -> Result<impl Collective> {
    rooted(sendbuf, |ranks| recvbuf.blocks(ranks), false, root, &comm).map(Gather)
}

pub fn MPI_Scatter(sendbuf: SendPart, recvbuf: RecvPart, root: Root, comm: Comm) -> Result<impl Collective> {
    rooted(recvbuf, |ranks| sendbuf.typed()?.blocks(ranks), true, root, &comm).map(Scatter)
}

pub fn MPI_Scatterv(
    sendbuf: SendParts,
    recvbuf: RecvPart,
    root: Root,
    comm: Comm,
) -> Result<impl Collective> {
    rooted(recvbuf, |ranks| sendbuf.blocks(ranks), false, root, &comm).map(Scatter)
}

pub fn MPI_Allgather(sendbuf: SendPart, recvbuf: RecvPart, comm: Comm) -> Result<impl Collective> {
    let all = recvbuf.typed()?.blocks(comm.peers().len())?;
    Ok(Allgather { own: own_block(sendbuf, &all, &comm)?, all })
}

pub fn MPI_Allgatherv(sendbuf: SendPart, recvbuf: RecvParts, comm: Comm) -> Result<impl Collective> {
    let all = recvbuf.blocks(comm.peers().len())?;
    Ok(Allgather { own: own_block(sendbuf, &all, &comm)?, all })
}

fn alltoall(
    sendbuf: Address,
    send: impl FnOnce() -> Result<Blocks>,
    receive: Blocks,
    comm: &Comm,
) -> Result<Alltoall> {
    if sendbuf.is_in_place() && !comm.is_inter() {
        return Ok(Alltoall { send: None, receive });
    }
    let send = send()?;
    // Even blocks all lie alike.
    let unlike = if matches!(send, Blocks::Even(..)) { 1 } else { comm.peers().len() };
    (0..unlike).try_for_each(|rank| ensure_apart(&send.get(rank), &receive.get(rank)))?;
    Ok(Alltoall { send: Some(send), receive })
}

pub fn MPI_Alltoall(sendbuf: SendPart, recvbuf: RecvPart, comm: Comm) -> Result<impl Collective> {
    let ranks = comm.peers().len();
    alltoall(sendbuf.address, || sendbuf.typed()?.blocks(ranks), recvbuf.typed()?.blocks(ranks)?, &comm)
}

pub fn MPI_Alltoallv(sendbuf: SendParts, recvbuf: RecvParts, comm: Comm) -> Result<impl Collective> {
    let ranks = comm.peers().len();
    alltoall(sendbuf.address, || sendbuf.blocks(ranks), recvbuf.blocks(ranks)?, &comm)
}

pub fn MPI_Alltoallw(
    sendbuf: ConstAddress,
    sendcounts: Array<Count>,
    sdispls: Array<Displacement>,
    sendtypes: Array<CommittedType>,
    recvbuf: Address,
    recvcounts: Array<Count>,
    rdispls: Array<Displacement>,
    recvtypes: Array<CommittedType>,
    comm: Comm,
) -> Result<impl Collective> {
    let ranks = comm.peers().len();
    let receive = recvbuf.typed_blocks(ranks, &recvcounts, &rdispls, &recvtypes)?;
    alltoall(sendbuf, || sendbuf.typed_blocks(ranks, &sendcounts, &sdispls, &sendtypes), receive, &comm)
}
