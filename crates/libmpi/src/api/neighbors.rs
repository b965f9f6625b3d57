//! Neighbourhood collectives. A block is doubtful, since its neighbour may be `MPI_PROC_NULL`.

use rankwire_mpi::Result;
use rankwire_mpi::coll::{Blocks, Collective, NeighborExchange};

use crate::checker;
use crate::roles::*;

/// Each closure is given the number of blocks that it must make.
fn exchange(
    send: impl FnOnce(usize) -> Result<Blocks>,
    receive: impl FnOnce(usize) -> Result<Blocks>,
    comm: &Comm,
) -> Result<NeighborExchange> {
    let neighbors = comm.neighbors()?;
    let (send, receive) = (send(neighbors.destinations.len())?, receive(neighbors.sources.len())?);
    if checker::is_on() {
        checker::note_blocks("sendbuf", &send, &neighbors.destinations);
        checker::note_blocks("recvbuf", &receive, &neighbors.sources);
    }
    Ok(NeighborExchange { send, receive, neighbors })
}

pub fn MPI_Neighbor_allgather(sendbuf: SendBuffer, recvbuf: RecvPart, comm: Comm) -> Result<impl Collective> {
    exchange(|_| Ok(Blocks::Same(sendbuf)), |len| recvbuf.doubtful_if(true).blocks(len), &comm)
}

pub fn MPI_Neighbor_allgatherv(
    sendbuf: SendBuffer,
    recvbuf: RecvParts,
    comm: Comm,
) -> Result<impl Collective> {
    exchange(|_| Ok(Blocks::Same(sendbuf)), |len| recvbuf.doubtful().blocks(len), &comm)
}

pub fn MPI_Neighbor_alltoall(sendbuf: SendPart, recvbuf: RecvPart, comm: Comm) -> Result<impl Collective> {
    exchange(|len| sendbuf.doubtful_if(true).blocks(len), |len| recvbuf.doubtful_if(true).blocks(len), &comm)
}

pub fn MPI_Neighbor_alltoallv(sendbuf: SendParts, recvbuf: RecvParts, comm: Comm) -> Result<impl Collective> {
    exchange(|len| sendbuf.doubtful().blocks(len), |len| recvbuf.doubtful().blocks(len), &comm)
}

pub fn MPI_Neighbor_alltoallw(
    sendbuf: ConstAddress,
    sendcounts: Array<Count>,
    sdispls: Array<Aint>,
    sendtypes: Array<CommittedType>,
    recvbuf: Address,
    recvcounts: Array<Count>,
    rdispls: Array<Aint>,
    recvtypes: Array<CommittedType>,
    comm: Comm,
) -> Result<impl Collective> {
    exchange(
        |len| sendbuf.doubtful_if(true).typed_blocks(len, &sendcounts, &sdispls, &sendtypes),
        |len| recvbuf.doubtful_if(true).typed_blocks(len, &recvcounts, &rdispls, &recvtypes),
        &comm,
    )
}
