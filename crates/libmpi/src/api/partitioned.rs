//! Partitioned communication.

use std::ops::Range;

use rankwire_mpi::coll::Items;
use rankwire_mpi::p2p::{PartitionedReceive, PartitionedSend};
use rankwire_mpi::{Result, ensure, error};

use crate::objects::comm::HasSite;
use crate::objects::request::Body;
use crate::roles::*;

fn whole(buf: Address, partitions: Size, count: BigCount, datatype: &Type) -> Result<Items> {
    ensure!(partitions > 0 || count == 0, Arg, "partitions is 0, but count is {count}");
    buf.items(count.saturating_mul(partitions), datatype)
}

/// The standard ABI has a second name for this call and the next.
#[doc(alias = "MPI_Psend_init_c")]
pub fn MPI_Psend_init(
    buf: ConstAddress,
    partitions: Size,
    count: BigCount,
    datatype: CommittedType,
    dest: Dest,
    tag: Tag,
    comm: Comm,
    _info: Hints,
    request: Out<Request>,
) -> Result {
    let items = whole(buf.doubtful_if(dest.is_none()), partitions, count, &datatype)?;
    let send = PartitionedSend::new(comm.core.clone(), items, partitions, dest, tag);
    request.give(Request::new(comm.site(), Body::PartitionedSend(send), None)?.0)
}

#[doc(alias = "MPI_Precv_init_c")]
pub fn MPI_Precv_init(
    buf: Address,
    partitions: Size,
    count: BigCount,
    datatype: CommittedType,
    source: Dest,
    tag: Tag,
    comm: Comm,
    _info: Hints,
    request: Out<Request>,
) -> Result {
    let buffer = whole(buf.doubtful_if(source.is_none()), partitions, count, &datatype)?.buffer();
    let receive = PartitionedReceive::new(comm.core.clone(), buffer, partitions, source, tag);
    request.give(Request::new(comm.site(), Body::PartitionedReceive(receive), None)?.0)
}

#[inline(always)]
fn mark_ready(request: Request, mut partitions: impl Iterator<Item = Result<Range<usize>>>) -> Result {
    let object = request.object()?;
    let marked = match &object.body {
        Body::PartitionedSend(send) => partitions.try_for_each(|partition| send.mark_ready(partition?)),
        _ => Err(error!(Request, "request is {:#x}, which is not a partitioned send", request.0)),
    };
    marked.map_err(|error| error.with_owner(object.site.owner))
}

#[inline]
pub fn MPI_Pready(partition: Size, request: Request) -> Result {
    mark_ready(request, [Ok(partition..partition + 1)].into_iter())
}

pub fn MPI_Pready_range(partition_low: Size, partition_high: Size, request: Request) -> Result {
    ensure!(
        partition_low <= partition_high,
        Arg,
        "partition_low is {partition_low}, which is above partition_high"
    );
    mark_ready(request, [Ok(partition_low..partition_high + 1)].into_iter())
}

pub fn MPI_Pready_list(length: Length, array_of_partitions: Array<Size>, request: Request) -> Result {
    mark_ready(request, (0..length).map(|index| array_of_partitions.get(index).map(|first| first..first + 1)))
}

pub fn MPI_Parrived(request: Request, partition: Size, flag: Out<Flag>) -> Result {
    if request == Request::NULL {
        return flag.set(true);
    }
    let object = request.object()?;
    let has_arrived = || match &object.body {
        Body::PartitionedReceive(receive) => receive.has_arrived(partition),
        _ => Err(error!(Request, "request is {:#x}, which is not a partitioned receive", request.0)),
    };
    if !has_arrived().map_err(|error| error.with_owner(object.site.owner))? {
        object.site.lane.progress_politely();
    }
    flag.set(has_arrived()?)
}
