//! Put, get, accumulate and the atomic operations.

use rankwire_datatype::{Buffer, Named, Operator};
use rankwire_mpi::request::Request::Task;
use rankwire_mpi::{Result, ensure, error, rma};

use crate::objects::datatype;
use crate::objects::request::Site;
use crate::roles::*;

/// `None` for `MPI_PROC_NULL`.
#[inline(always)]
fn items(rank: Target, disp: Aint, count: Count, datatype: &Type) -> Option<rma::Target<'_>> {
    Some(rma::Target { rank: rank?, disp, count, datatype: &datatype.datatype })
}

#[inline(always)]
fn operator(op: Op) -> Result<Operator> {
    match op {
        Op::Predefined(operator) => Ok(operator),
        Op::User(op) => Err(error!(Op, "op is {:#x}, but a window takes only predefined ones", op.handle)),
    }
}

/// With `MPI_NO_OP`, the arguments of the origin may be anything.
#[inline(always)]
fn operand(origin: SendPart, operator: Operator) -> Result<Buffer> {
    if operator == Operator::NoOp { Ok(Buffer::empty()) } else { origin.buffer() }
}

/// The same for an origin with a datatype of its own, whose elements must be stored as the target's are.
#[inline(always)]
fn operand_like(origin: SendPart, operator: Operator, target: &Type) -> Result<Buffer> {
    fn compare(origin: RawType, target: &Type) -> Result {
        let [ours, theirs] = [&committed_type(origin)?, target].map(|datatype| datatype.datatype.element());
        let Some((ours, theirs)) = ours.zip(theirs) else { return Ok(()) };
        let names = [ours, theirs].map(Named::name);
        ensure!(
            ours.is_stored_like(theirs),
            Type,
            "the origin's datatype is made of {}, but the target's of {}",
            names[0],
            names[1]
        );
        Ok(())
    }
    if origin.datatype.value as u32 != target.handle && origin.count.value > 0 && operator != Operator::NoOp {
        compare(origin.datatype, target)?;
    }
    operand(if operator == Operator::NoOp { origin } else { origin.typed()? }, operator)
}

/// Gives a request that is complete when the operations so far on that rank are complete here.
fn follow(win: Win, rank: Target, request: Out<Request>) -> Result {
    let site = Site { lane: win.comm().lane(), owner: win.handle };
    match rank.and_then(|rank| win.completion(rank)) {
        Some(promise) => request.give(Request::started(site, Task(promise))?.0),
        None => request.give(Request::SENT.0),
    }
}

#[inline(always)]
fn predefined(datatype: RawType) -> Result<Named> {
    fn any(handle: RawType) -> Result<Named> {
        let datatype = r#type(handle)?;
        let element = datatype.datatype.element().filter(|_| datatype.is_predefined());
        element.ok_or_else(|| {
            error!(Type, "datatype is {:#x}, which is not predefined or has no data", datatype.handle)
        })
    }
    datatype::dense(datatype.value as u32)
        .filter(|dense| dense.size > 0)
        .map_or_else(|| any(datatype), |dense| Ok(dense.named))
}

#[inline(always)]
fn one(address: Address, datatype: RawType) -> Part {
    Part { address, count: Arg { value: 1, name: "count" }, datatype }
}

#[inline(always)]
pub fn MPI_Put(
    origin_addr: SendPart,
    target_rank: Target,
    target_disp: Aint,
    target_count: Count,
    target_datatype: CommittedType,
    win: Win,
) -> Result {
    let target = items(target_rank, target_disp, target_count, &target_datatype);
    let origin = origin_addr.doubtful_if(target.is_none()).typed()?.buffer()?;
    target.map_or(Ok(()), |target| win.put(&origin, target))
}

pub fn MPI_Rput(
    origin_addr: SendPart,
    target_rank: Target,
    target_disp: Aint,
    target_count: Count,
    target_datatype: CommittedType,
    win: Win,
    request: Out<Request>,
) -> Result {
    MPI_Put(origin_addr, target_rank, target_disp, target_count, target_datatype, win.clone())?;
    follow(win, target_rank, request)
}

#[inline(always)]
pub fn MPI_Get(
    origin_addr: RecvPart,
    target_rank: Target,
    target_disp: Aint,
    target_count: Count,
    target_datatype: CommittedType,
    win: Win,
) -> Result {
    let target = items(target_rank, target_disp, target_count, &target_datatype);
    let origin = origin_addr.doubtful_if(target.is_none()).typed()?.buffer()?;
    target.map_or(Ok(()), |target| win.get(&origin, target))
}

pub fn MPI_Rget(
    origin_addr: RecvPart,
    target_rank: Target,
    target_disp: Aint,
    target_count: Count,
    target_datatype: CommittedType,
    win: Win,
    request: Out<Request>,
) -> Result {
    MPI_Get(origin_addr, target_rank, target_disp, target_count, target_datatype, win.clone())?;
    follow(win, target_rank, request)
}

#[inline(always)]
pub fn MPI_Accumulate(
    origin_addr: SendPart,
    target_rank: Target,
    target_disp: Aint,
    target_count: Count,
    target_datatype: CommittedType,
    op: Op,
    win: Win,
) -> Result {
    let operator = operator(op)?;
    ensure!(operator != Operator::NoOp, Op, "op is MPI_NO_OP, which is only for calls that fetch");
    let origin = operand_like(origin_addr.doubtful_if(target_rank.is_none()), operator, &target_datatype)?;
    let target = items(target_rank, target_disp, target_count, &target_datatype);
    target.map_or(Ok(()), |target| win.accumulate(&origin, None, target, operator))
}

pub fn MPI_Raccumulate(
    origin_addr: SendPart,
    target_rank: Target,
    target_disp: Aint,
    target_count: Count,
    target_datatype: CommittedType,
    op: Op,
    win: Win,
    request: Out<Request>,
) -> Result {
    MPI_Accumulate(origin_addr, target_rank, target_disp, target_count, target_datatype, op, win.clone())?;
    follow(win, target_rank, request)
}

#[inline(always)]
pub fn MPI_Get_accumulate(
    origin_addr: SendPart,
    result_addr: RecvBuffer,
    target_rank: Target,
    target_disp: Aint,
    target_count: Count,
    target_datatype: CommittedType,
    op: Op,
    win: Win,
) -> Result {
    let operator = operator(op)?;
    let origin = operand_like(origin_addr.doubtful_if(target_rank.is_none()), operator, &target_datatype)?;
    let target = items(target_rank, target_disp, target_count, &target_datatype);
    target.map_or(Ok(()), |target| win.accumulate(&origin, Some(&result_addr), target, operator))
}

pub fn MPI_Rget_accumulate(
    origin_addr: SendPart,
    result_addr: RecvBuffer,
    target_rank: Target,
    target_disp: Aint,
    target_count: Count,
    target_datatype: CommittedType,
    op: Op,
    win: Win,
    request: Out<Request>,
) -> Result {
    MPI_Get_accumulate(
        origin_addr,
        result_addr,
        target_rank,
        target_disp,
        target_count,
        target_datatype,
        op,
        win.clone(),
    )?;
    follow(win, target_rank, request)
}

pub fn MPI_Fetch_and_op(
    origin_addr: ConstAddress,
    result_addr: Address,
    datatype: RawType,
    target_rank: Target,
    target_disp: Aint,
    op: Op,
    win: Win,
) -> Result {
    let (element, operator) = (predefined(datatype)?, operator(op)?);
    let Some(rank) = target_rank else { return Ok(()) };
    let (origin, result) =
        (operand(one(origin_addr, datatype), operator)?, one(result_addr, datatype).buffer()?);
    win.fetch_and_op((&origin, &result), element, (rank, target_disp), operator)
}

#[inline(always)]
pub fn MPI_Compare_and_swap(
    origin_addr: ConstAddress,
    compare_addr: ConstAddress,
    result_addr: Address,
    datatype: RawType,
    target_rank: Target,
    target_disp: Aint,
    win: Win,
) -> Result {
    let element = predefined(datatype)?;
    let Some(rank) = target_rank else { return Ok(()) };
    let buffer = |address| one(address, datatype).buffer();
    let buffers = (&buffer(origin_addr)?, &buffer(compare_addr)?, &buffer(result_addr)?);
    win.compare_and_swap(buffers, element, (rank, target_disp))
}
