//! Reductions, and the program's own operations for them.

use rankwire_datatype::{Named, Operator};
use rankwire_mpi::coll::{Allreduce, Collective, Items, Reduce, ReduceScatter, Reduction, Scan};
use rankwire_mpi::{Result, ensure, error};

use crate::abi;
use crate::objects::op::UserOp;
use crate::objects::{OPS, datatype};
use crate::roles::*;

/// The input of a rank that also has a `recvbuf`, where it may be in place.
#[inline(always)]
pub(super) fn input(
    sendbuf: Address,
    recvbuf: Address,
    count: Count,
    datatype: &Type,
    comm: &Comm,
) -> Result<Items> {
    if sendbuf.is_in_place() && !comm.is_inter() {
        return recvbuf.items(count, datatype);
    }
    let is_apart = sendbuf.value() != recvbuf.value() || sendbuf.value() == 0 || count == 0;
    ensure!(is_apart, Buffer, "sendbuf and recvbuf are the same memory; use MPI_IN_PLACE");
    sendbuf.items(count, datatype)
}

pub fn MPI_Reduce(
    sendbuf: ConstAddress,
    recvbuf: Address,
    count: Count,
    datatype: RawType,
    op: Op,
    root: Root,
    comm: Comm,
) -> Result<impl Collective> {
    // A rank beside the root reduces nothing, so its datatype and operation need not suit each other.
    let (datatype, op) = match root {
        Root::Beside => (datatype::named(Named::Int), Op::Predefined(Operator::Sum)),
        _ => (committed_type(datatype)?, op),
    };
    let (input, output) = match root {
        Root::Beside => (sendbuf.items(0, &datatype)?, None),
        Root::Here => (sendbuf.items(0, &datatype)?, Some(recvbuf.items(count, &datatype)?)),
        Root::Rank(rank) if comm.is_inter() || rank != comm.rank() => {
            (sendbuf.items(count, &datatype)?, None)
        }
        Root::Rank(_) => {
            (input(sendbuf, recvbuf, count, &datatype, &comm)?, Some(recvbuf.items(count, &datatype)?))
        }
    };
    Ok(Reduce { reduction: Reduction { input, op: op.for_reducing(&datatype, Some(&comm))? }, output, root })
}

#[inline(always)]
pub fn MPI_Allreduce(
    sendbuf: ConstAddress,
    recvbuf: Address,
    count: Count,
    datatype: CommittedType,
    op: Op,
    comm: Comm,
) -> Result<impl Collective> {
    let reduction = Reduction {
        input: input(sendbuf, recvbuf, count, &datatype, &comm)?,
        op: op.for_reducing(&datatype, Some(&comm))?,
    };
    Ok(Allreduce { reduction, output: recvbuf.items(count, &datatype)? })
}

fn reduce_scatter(
    sendbuf: Address,
    recvbuf: Address,
    (counts, is_even): (&[Count], bool),
    datatype: &Type,
    op: &Op,
    comm: &Comm,
) -> Result<ReduceScatter> {
    let mut starts = vec![0usize];
    counts.iter().for_each(|&count| starts.push(starts[starts.len() - 1].saturating_add(count)));
    let (total, own) = (starts[counts.len()], counts[comm.rank()]);
    let input = match sendbuf.is_in_place() || own > 0 {
        true => input(sendbuf, recvbuf, total, datatype, comm)?,
        false => sendbuf.items(total, datatype)?,
    };
    let reduction = Reduction { input, op: op.for_reducing(datatype, Some(comm))? };
    Ok(ReduceScatter { reduction, output: recvbuf.items(own, datatype)?, starts, is_even })
}

pub fn MPI_Reduce_scatter(
    sendbuf: ConstAddress,
    recvbuf: Address,
    recvcounts: Array<Count>,
    datatype: CommittedType,
    op: Op,
    comm: Comm,
) -> Result<impl Collective> {
    reduce_scatter(sendbuf, recvbuf, (&recvcounts.read(comm.size())?, false), &datatype, &op, &comm)
}

pub fn MPI_Reduce_scatter_block(
    sendbuf: ConstAddress,
    recvbuf: Address,
    recvcount: Count,
    datatype: CommittedType,
    op: Op,
    comm: Comm,
) -> Result<impl Collective> {
    reduce_scatter(sendbuf, recvbuf, (&vec![recvcount; comm.size()], true), &datatype, &op, &comm)
}

pub fn MPI_Scan(
    sendbuf: ConstAddress,
    recvbuf: Address,
    count: Count,
    datatype: CommittedType,
    op: Op,
    comm: IntraComm,
) -> Result<impl Collective> {
    let reduction = Reduction {
        input: input(sendbuf, recvbuf, count, &datatype, &comm)?,
        op: op.for_reducing(&datatype, Some(&comm))?,
    };
    Ok(Scan { reduction, output: recvbuf.items(count, &datatype)?, is_inclusive: true })
}

pub fn MPI_Exscan(
    sendbuf: ConstAddress,
    recvbuf: Address,
    count: Count,
    datatype: CommittedType,
    op: Op,
    comm: IntraComm,
) -> Result<impl Collective> {
    let reduction = Reduction {
        input: input(sendbuf, recvbuf, count, &datatype, &comm)?,
        op: op.for_reducing(&datatype, Some(&comm))?,
    };
    // Rank 0 gets no result, and needs no room for one.
    let output = recvbuf.items(if comm.rank() == 0 { 0 } else { count }, &datatype)?;
    Ok(Scan { reduction, output, is_inclusive: false })
}

pub fn MPI_Reduce_local(
    inbuf: ConstAddress,
    inoutbuf: Address,
    count: Count,
    datatype: CommittedType,
    op: Op,
) -> Result {
    let (left, right) = (inbuf.items(count, &datatype)?, inoutbuf.items(count, &datatype)?);
    let is_apart = inbuf.value() != inoutbuf.value() || count == 0;
    ensure!(is_apart, Buffer, "inbuf and inoutbuf are the same memory");
    op.for_reducing(&datatype, None)?.apply(&left, &right);
    Ok(())
}

pub fn MPI_Op_create(is_large: Form, user_fn: UserFn, commute: Flag, op: Out<Op>) -> Result {
    let function = user_fn.ok_or_else(|| error!(Arg, "user_fn is NULL"))?;
    let function = std::sync::Arc::new(move |left, right, count, datatype| {
        function(left, right, &mut (count as i64), &mut (abi::outward(datatype) as abi::RawHandle))
    });
    let longest = if is_large { isize::MAX as usize } else { i32::MAX as usize };
    op.give(OPS.insert(UserOp { function, longest, commutes: commute })?)
}

pub fn MPI_Op_commutative(op: Op, commute: Out<Flag>) -> Result {
    use rankwire_datatype::Operator::{NoOp, Replace};
    commute.set(match op {
        Op::Predefined(operator) => !matches!(operator, Replace | NoOp),
        Op::User(op) => op.commutes,
    })
}

pub fn MPI_Op_free(op: InOut<Op>) -> Result {
    match &op.value {
        Op::Predefined(operator) => return Err(error!(Op, "op is {}, which is predefined", operator.name())),
        Op::User(user) => OPS.free(user.handle),
    };
    op.give(abi::MPI_OP_NULL)
}
