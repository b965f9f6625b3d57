//! The commonest cases of the hottest calls, which their entry points try first.
//!
//! A shortcut takes the C arguments as they are, but for handles, which are the library's numbers by now. If anything is unusual or wrong, it returns `None`, having
//! done nothing, and the declaration in [`crate::api`] takes over. With no errors to describe and no general
//! case to fall into, it needs far fewer instructions.
//!
//! Where there is a GPU's driver, those that take buffers decline. They are then tried again with `LOOKS`, which
//! finds out whose the memory is.
//!
//! # Safety
//! The contract of [`crate::roles`].

mod local;

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use rankwire_datatype::{Buffer, Kernel, Named, Operator};
use rankwire_engine::{Access, INLINE, Peer};
use rankwire_mpi::p2p::ShortPath;
use rankwire_mpi::{Comm, Result};

pub use self::local::*;
use crate::abi::{
    MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_IN_PLACE, MPI_STATUS_IGNORE, RawHandle, RawStatus,
    outward,
};
use crate::objects::op::Op;
use crate::objects::request::Request;
use crate::objects::window::{WINDOWS, WindowObject};
use crate::objects::{COMMS, comm, datatype};
use crate::recorder;
use crate::table::Ref;

const DONE: Option<Result> = Some(Ok(()));
const LONGEST: usize = i32::MAX as usize;

/// The core of `MPI_COMM_WORLD`, or null unless shortcuts may use it.
static WORLD: AtomicPtr<Comm> = AtomicPtr::new(ptr::null_mut());

/// Call it when `MPI_COMM_WORLD` has come or gone. Shortcuts neither record calls nor check or convert types.
pub fn look_up_world() {
    let world = comm::predefined(MPI_COMM_WORLD).filter(|_| !recorder::is_on() && !Buffer::needs_types());
    WORLD.store(world.map_or(ptr::null(), |world| Arc::as_ptr(&world.core)).cast_mut(), Ordering::Release);
}

#[inline(always)]
fn world() -> Option<&'static Comm> {
    // SAFETY: it acquires the core that `look_up_world` released, which is never dropped.
    unsafe { WORLD.load(Ordering::Acquire).as_ref() }
}

/// The ABIs have `MPI_IN_PLACE` on either side of null.
#[inline(always)]
fn is_special(buf: *mut u8) -> bool {
    const { assert!(MPI_IN_PLACE.abs() == 1) };
    buf.addr() as isize <= 1
}

#[inline(always)]
fn is_host_within<const LOOKS: bool>(longest: usize, buf: *mut u8, len: usize) -> bool {
    use rankwire_gpu::{is_plain_within, is_surely_host, is_unreadable, locate};
    if !LOOKS {
        return is_plain_within(longest, len);
    }
    let address = buf.addr();
    len <= longest
        && (is_surely_host(address, len) || locate(address).is_none() && !is_unreadable(address, len))
}

/// Items of a named type without padding, at an ordinary address of the host's, in at most `longest` bytes.
#[inline(always)]
unsafe fn plain<const LOOKS: bool>(
    buf: *mut u8,
    count: i32,
    datatype: RawHandle,
    longest: usize,
) -> Option<Buffer> {
    // A negative count makes it too long.
    let len = count as u32 as usize * datatype::dense(datatype as u32)?.size as usize;
    // An empty message often has no buffer.
    if !is_host_within::<LOOKS>(longest, buf, len) || is_special(buf) && (len, buf.addr()) != (0, 0) {
        return None;
    }
    // SAFETY: the contract.
    Some(unsafe { Buffer::bytes(buf, len) })
}

#[inline(always)]
fn path_to(comm: &Comm, rank: i32) -> Option<(ShortPath, Peer)> {
    Some((comm.short_path(), comm.peers().get(rank as u32 as usize)?))
}

/// Keeps the code that follows it out of the way of the commoner case.
#[cold]
fn aside() {}

#[inline(always)]
fn path_in_other(comm: RawHandle, rank: i32) -> Option<(ShortPath, Peer)> {
    aside();
    COMMS.peek(
        comm as u32,
        #[inline(always)]
        |comm| path_to(comm, rank),
    )
}

/// The world's ranks are their own peers, and are not checked: no tiny message comes from or goes to a peer outside
/// the job.
#[inline(always)]
fn tiny_path(comm: RawHandle, rank: i32) -> Option<(ShortPath, Peer)> {
    match comm as u32 {
        MPI_COMM_WORLD => Some((world()?.short_path(), rank as Peer)),
        _ => path_in_other(comm, rank),
    }
}

#[inline(always)]
fn receive_tag(tag: i32) -> Option<i32> {
    if tag >= 0 { Some(tag) } else { (tag == MPI_ANY_TAG).then_some(rankwire_mpi::p2p::ANY_TAG) }
}

#[inline(always)]
pub unsafe fn MPI_Send<const LOOKS: bool>(
    buf: *mut u8,
    count: i32,
    datatype: RawHandle,
    dest: i32,
    tag: i32,
    comm: RawHandle,
) -> Option<Result> {
    // SAFETY: the contract.
    let (data, (path, peer)) =
        (unsafe { plain::<LOOKS>(buf, count, datatype, INLINE) }?, tiny_path(comm, dest)?);
    if tag >= 0 && path.try_send_tiny(&data, peer, tag) { DONE } else { None }
}

#[inline(always)]
pub unsafe fn MPI_Isend<const LOOKS: bool>(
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
        MPI_Send::<LOOKS>(buf, count, datatype, dest, tag, comm)
            .inspect(|_| *request = outward(Request::SENT.0) as _)
    }
}

#[inline(always)]
pub unsafe fn MPI_Recv<const LOOKS: bool>(
    buf: *mut u8,
    count: i32,
    datatype: RawHandle,
    source: i32,
    tag: i32,
    comm: RawHandle,
    status: *mut u8,
) -> Option<Result> {
    // SAFETY: the contract.
    let (room, tag) = (unsafe { plain::<LOOKS>(buf, count, datatype, INLINE) }?, receive_tag(tag)?);
    let is_ignored = status.addr() == MPI_STATUS_IGNORE as usize;
    if status.is_null() && !is_ignored {
        return None;
    }
    let outcome = if source >= 0 {
        let (path, peer) = tiny_path(comm, source)?;
        path.try_receive_tiny(&room, Some((source, peer)), tag)?
    } else {
        aside();
        let (path, _) = tiny_path(comm, 0).filter(|_| source == MPI_ANY_SOURCE)?;
        path.try_receive_tiny(&room, None, tag)?
    };
    if !is_ignored {
        // SAFETY: the contract.
        unsafe { (*status.cast::<RawStatus>()).assign(&outcome) }
    }
    DONE
}

#[inline(always)]
pub unsafe fn MPI_Irecv<const LOOKS: bool>(
    buf: *mut u8,
    count: i32,
    datatype: RawHandle,
    source: i32,
    tag: i32,
    comm: RawHandle,
    request: *mut RawHandle,
) -> Option<Result> {
    // SAFETY: the contract.
    let (room, request) = unsafe { (plain::<LOOKS>(buf, count, datatype, LONGEST)?, request.as_mut()?) };
    let (path, peer) = match comm as u32 {
        MPI_COMM_WORLD => path_to(world()?, source)?,
        _ => path_in_other(comm, source)?,
    };
    let id = path.try_post(&room, (source, peer), receive_tag(tag)?, comm as u32)?;
    *request = outward(Request::of_id(id).0) as _;
    DONE
}

#[inline(always)]
pub unsafe fn MPI_Allreduce<const LOOKS: bool>(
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
    if sendbuf == recvbuf {
        return None;
    }
    // SAFETY: the contract. The kernel was found for the buffers' type, which is dense.
    unsafe {
        let (input, output) = (
            plain::<LOOKS>(input, count, datatype, LONGEST)?,
            plain::<LOOKS>(recvbuf, count, datatype, LONGEST)?,
        );
        match comm as u32 {
            MPI_COMM_WORLD => world()?.try_allreduce(kernel, count as usize, &input, &output),
            other => COMMS.get_if_familiar(other)?.try_allreduce(kernel, count as usize, &input, &output),
        }
    }
}

/// The window, the origin's data and the target's place, if both sides have the same plain items.
#[inline(always)]
unsafe fn access<const LOOKS: bool>(
    (origin, count, datatype): (*mut u8, i32, RawHandle),
    (rank, disp, target_count, target_datatype): (i32, i64, i32, RawHandle),
    win: RawHandle,
) -> Option<(Ref<WindowObject>, Buffer, (usize, isize))> {
    // SAFETY: the contract.
    let data = unsafe { plain::<LOOKS>(origin, count, datatype, LONGEST) }?;
    let (win, rank) = (WINDOWS.get_if_familiar(win as u32)?, rank as u32 as usize);
    ((count, datatype) == (target_count, target_datatype) && rank < win.ranks()).then_some((
        win,
        data,
        (rank, disp as isize),
    ))
}

#[inline(always)]
#[allow(clippy::too_many_arguments)]
pub unsafe fn MPI_Put<const LOOKS: bool>(
    origin_addr: *mut u8,
    origin_count: i32,
    origin_datatype: RawHandle,
    target_rank: i32,
    target_disp: i64,
    target_count: i32,
    target_datatype: RawHandle,
    win: RawHandle,
) -> Option<Result> {
    let target = (target_rank, target_disp, target_count, target_datatype);
    // SAFETY: the contract.
    let (win, data, place) =
        unsafe { access::<LOOKS>((origin_addr, origin_count, origin_datatype), target, win) }?;
    win.try_copy(Access::Put, &data, place)
}

#[inline(always)]
#[allow(clippy::too_many_arguments)]
pub unsafe fn MPI_Get<const LOOKS: bool>(
    origin_addr: *mut u8,
    origin_count: i32,
    origin_datatype: RawHandle,
    target_rank: i32,
    target_disp: i64,
    target_count: i32,
    target_datatype: RawHandle,
    win: RawHandle,
) -> Option<Result> {
    let target = (target_rank, target_disp, target_count, target_datatype);
    // SAFETY: the contract.
    let (win, room, place) =
        unsafe { access::<LOOKS>((origin_addr, origin_count, origin_datatype), target, win) }?;
    win.try_copy(Access::Get, &room, place)
}

#[inline(always)]
#[allow(clippy::too_many_arguments)]
pub unsafe fn MPI_Accumulate<const LOOKS: bool>(
    origin_addr: *mut u8,
    origin_count: i32,
    origin_datatype: RawHandle,
    target_rank: i32,
    target_disp: i64,
    target_count: i32,
    target_datatype: RawHandle,
    op: RawHandle,
    win: RawHandle,
) -> Option<Result> {
    let target = (target_rank, target_disp, target_count, target_datatype);
    // SAFETY: the contract.
    let (win, data, place) =
        unsafe { access::<LOOKS>((origin_addr, origin_count, origin_datatype), target, win) }?;
    let operator = Op::predefined(op as u32).filter(|&operator| operator != Operator::NoOp)?;
    let find = if data.len() <= INLINE { Kernel::find_narrow } else { Kernel::find };
    win.try_accumulate(&data, find(operator, datatype::dense(origin_datatype as u32)?.named)?, place)
}

#[inline(always)]
pub unsafe fn MPI_Fetch_and_op<const LOOKS: bool>(
    origin_addr: *mut u8,
    result_addr: *mut u8,
    datatype: RawHandle,
    target_rank: i32,
    target_disp: i64,
    op: RawHandle,
    win: RawHandle,
) -> Option<Result> {
    let element = datatype::dense(datatype as u32)?;
    let (operands, target) = ([origin_addr, result_addr], (target_rank, target_disp));
    // SAFETY: the contract.
    unsafe {
        match element.size {
            8 => fetch_and_op::<8, LOOKS>(operands, element.named, target, op, win),
            4 => fetch_and_op::<4, LOOKS>(operands, element.named, target, op, win),
            _ => None,
        }
    }
}

/// The element is dense, and has `SIZE` bytes.
#[inline(always)]
unsafe fn fetch_and_op<const SIZE: usize, const LOOKS: bool>(
    [origin, result]: [*mut u8; 2],
    element: Named,
    (rank, disp): (i32, i64),
    op: RawHandle,
    win: RawHandle,
) -> Option<Result> {
    let win = WINDOWS.get_if_familiar(win as u32)?;
    let rank = Some(rank as u32 as usize).filter(|&rank| rank < win.ranks())?;
    if [origin, result].into_iter().any(|buf| is_special(buf) || !is_host_within::<LOOKS>(INLINE, buf, SIZE))
    {
        return None;
    }
    // SAFETY: the contract.
    let buffers = unsafe { (&Buffer::bytes(origin, SIZE), &Buffer::bytes(result, SIZE)) };
    win.try_fetch_and_op::<SIZE>(buffers, element, (rank, disp as isize), Op::predefined(op as u32)?)
}
