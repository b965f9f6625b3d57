//! The commonest cases of the hottest calls, which their entry points try first.
//!
//! A shortcut takes the C arguments as they are. If anything is unusual or wrong, it returns `None`, having
//! done nothing, and the declaration in [`crate::api`] takes over. With no errors to describe and no general
//! case to fall into, it needs far fewer instructions.
//!
//! # Safety
//! The contract of [`crate::roles`].

use rankwire_datatype::{Buffer, Kernel, Operator};
use rankwire_mpi::Result;

use crate::abi::{MPI_ANY_TAG, MPI_IN_PLACE, MPI_STATUS_IGNORE, RawHandle, RawStatus};
use crate::objects::op::Op;
use crate::objects::request::Request;
use crate::objects::window::WINDOWS;
use crate::objects::{comm, datatype};
use crate::roles::Comm;

const DONE: Option<Result> = Some(Ok(()));

/// Items of a named type without padding, at an ordinary address.
#[inline(always)]
unsafe fn plain(buf: *mut u8, count: i32, datatype: RawHandle) -> Option<Buffer> {
    let len = count as u32 as usize * usize::from(datatype::dense(datatype as u32)?.size);
    // The ABIs have `MPI_IN_PLACE` on either side of null. An empty message often has no buffer.
    const { assert!(MPI_IN_PLACE.abs() == 1) };
    if count < 0 || buf.addr().wrapping_add(1) <= 2 && (count, buf.addr()) != (0, 0) {
        return None;
    }
    // SAFETY: the contract.
    Some(unsafe { Buffer::bytes(buf, len) })
}

#[inline(always)]
fn rank_in(comm: RawHandle, rank: i32) -> Option<(Comm, usize)> {
    let (comm, rank) = (comm::find(comm as u32)?, rank as u32 as usize);
    (rank < comm.peers().len()).then_some((comm, rank))
}

#[inline(always)]
fn receive_tag(tag: i32) -> Option<i32> {
    if tag >= 0 { Some(tag) } else { (tag == MPI_ANY_TAG).then_some(rankwire_mpi::p2p::ANY_TAG) }
}

#[inline(always)]
pub unsafe fn MPI_Send(
    buf: *mut u8,
    count: i32,
    datatype: RawHandle,
    dest: i32,
    tag: i32,
    comm: RawHandle,
) -> Option<Result> {
    // SAFETY: the contract.
    let (data, (comm, rank)) = (unsafe { plain(buf, count, datatype) }?, rank_in(comm, dest)?);
    if tag >= 0 && comm.try_send_tiny(&data, rank, tag) { DONE } else { None }
}

#[inline(always)]
pub unsafe fn MPI_Isend(
    buf: *mut u8,
    count: i32,
    datatype: RawHandle,
    dest: i32,
    tag: i32,
    comm: RawHandle,
    request: *mut RawHandle,
) -> Option<Result> {
    // SAFETY: the contract.
    unsafe {
        let request = request.as_mut()?;
        MPI_Send(buf, count, datatype, dest, tag, comm).inspect(|_| *request = Request::SENT.0 as _)
    }
}

#[inline(always)]
pub unsafe fn MPI_Recv(
    buf: *mut u8,
    count: i32,
    datatype: RawHandle,
    source: i32,
    tag: i32,
    comm: RawHandle,
    status: *mut u8,
) -> Option<Result> {
    // SAFETY: the contract.
    let (room, (comm, rank)) = (unsafe { plain(buf, count, datatype) }?, rank_in(comm, source)?);
    let is_ignored = status.addr() == MPI_STATUS_IGNORE as usize;
    if status.is_null() && !is_ignored {
        return None;
    }
    let outcome = comm.try_receive_tiny(&room, rank, receive_tag(tag)?)?;
    if !is_ignored {
        // SAFETY: the contract.
        unsafe { (*status.cast::<RawStatus>()).assign(&outcome) }
    }
    DONE
}

#[inline(always)]
pub unsafe fn MPI_Irecv(
    buf: *mut u8,
    count: i32,
    datatype: RawHandle,
    source: i32,
    tag: i32,
    comm: RawHandle,
    request: *mut RawHandle,
) -> Option<Result> {
    // SAFETY: the contract.
    let (room, request) = unsafe { (plain(buf, count, datatype)?, request.as_mut()?) };
    let (comm, rank) = rank_in(comm, source).filter(|_| !Buffer::keeps_types())?;
    *request = Request::of_ticket(comm.try_post(&room, rank, receive_tag(tag)?, comm.handle)?).0 as _;
    DONE
}

#[inline(always)]
pub unsafe fn MPI_Allreduce(
    sendbuf: *mut u8,
    recvbuf: *mut u8,
    count: i32,
    datatype: RawHandle,
    op: RawHandle,
    comm: RawHandle,
) -> Option<Result> {
    let operator =
        Op::predefined(op as u32).filter(|it| !matches!(it, Operator::Replace | Operator::NoOp))?;
    let kernel = Kernel::find_narrow(operator, datatype::dense(datatype as u32)?.named)?;
    let input = if sendbuf.addr() == MPI_IN_PLACE as usize { recvbuf } else { sendbuf };
    let comm = comm::find(comm as u32).filter(|_| sendbuf != recvbuf)?;
    // SAFETY: the contract. The kernel was found for the buffers' type, which is dense.
    unsafe {
        let (input, output) = (plain(input, count, datatype)?, plain(recvbuf, count, datatype)?);
        comm.try_allreduce(kernel, count as usize, &input, &output)
    }
}

#[inline(always)]
pub unsafe fn MPI_Fetch_and_op(
    origin_addr: *mut u8,
    result_addr: *mut u8,
    datatype: RawHandle,
    target_rank: i32,
    target_disp: i64,
    op: RawHandle,
    win: RawHandle,
) -> Option<Result> {
    let (win, operator) = (WINDOWS.get(win as u32)?, Op::predefined(op as u32)?);
    let rank = Some(target_rank as u32 as usize).filter(|&rank| rank < win.comm().size())?;
    let (element, target) = (datatype::dense(datatype as u32)?, (rank, target_disp as isize));
    // SAFETY: the contract.
    let (origin, result) = unsafe { (plain(origin_addr, 1, datatype)?, plain(result_addr, 1, datatype)?) };
    let is_done = match element.size {
        8 => win.try_fetch_and_op::<8>((&origin, &result), element.named, target, operator),
        4 => win.try_fetch_and_op::<4>((&origin, &result), element.named, target, operator),
        _ => false,
    };
    if is_done { DONE } else { None }
}
