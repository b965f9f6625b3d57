//! MPICH's operation `MPIX_EQUAL`. `MPI_Reduce` and `MPI_Allreduce` then give one `int`: whether all ranks have the same data.

use rankwire_datatype::Named;
use rankwire_mpi::{Result, coll};

use crate::abi;
use crate::objects::datatype;
use crate::roles::{self, Arg};

#[inline(always)]
pub fn is_it(op: u32) -> bool {
    const { abi::constant("MPIX_EQUAL") }.is_some_and(|equal| op == equal as u32)
}

/// Without a root, all get the answer.
#[cold]
pub fn reduce(
    sendbuf: roles::Address,
    recvbuf: roles::Address,
    (count, datatype): (i64, u32),
    root: Option<i32>,
    comm: u32,
) -> Result {
    let comm = roles::intra_comm(Arg { value: comm.into(), name: "comm" })?;
    let root = root.map(|root| roles::rank(Arg { value: root.into(), name: "root" }, &comm)).transpose()?;
    let count = roles::count(Arg { value: count, name: "count" })?;
    let datatype = roles::committed_type(Arg { value: datatype.into(), name: "datatype" })?;
    let input = if sendbuf.is_in_place() { recvbuf } else { sendbuf }.items(count, &datatype)?;
    let answer = i32::from(coll::are_equal(&comm, &input.buffer().to_vec())?);
    if root.is_none_or(|root| root == comm.rank()) {
        recvbuf.items(1, &datatype::named(Named::Int))?.buffer().unpack(0, &answer.to_ne_bytes());
    }
    Ok(())
}
