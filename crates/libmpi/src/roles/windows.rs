//! Roles of the calls on windows.

use rankwire_mpi::{Class, Result};

use super::{Arg, found, rank_below};
use crate::abi;
use crate::objects::window::{WINDOWS, WindowObject};
use crate::table::Ref;

pub type Win = Ref<WindowObject>;
pub type WinOrNull = Option<Win>;
/// A rank in the window's group, or `None` for `MPI_PROC_NULL`.
pub type Target = Option<usize>;

#[inline(always)]
pub fn win(handle: Arg) -> Result<Win> {
    found(handle, |handle| WINDOWS.get(handle), Class::Win, "a window")
}

pub fn win_or_null(handle: Arg) -> Result<WinOrNull> {
    (handle.value as u32 != abi::MPI_WIN_NULL).then(|| win(handle)).transpose()
}

#[inline(always)]
pub fn target(rank: Arg, win: &Win) -> Result<Target> {
    match rank.value as i32 {
        abi::MPI_PROC_NULL => Ok(None),
        _ => rank_below(rank, win.ranks(), Class::Rank).map(Some),
    }
}
