//! Windows that the ranks of a host load and store directly.

use std::ptr::{self, NonNull};
use std::sync::atomic::{self, Ordering};

use rankwire_mpi::rma::{self, Flavor};
use rankwire_mpi::{Info, coll};

use crate::data::measures;
use crate::error::ensure;
use crate::recording::call;
use crate::window::{checked, shape};
use crate::{Communicator, Data, Result, Window, job};

/// An integer that has an atomic type. It cannot be implemented outside this crate.
pub trait Atomic: crate::op::Integer {
    /// Such as `AtomicU64`.
    type Cell: Sync;
}

macro_rules! atomics {
    ($($type:ident $cell:ident),*) => {$(
        impl Atomic for $type {
            type Cell = atomic::$cell;
        }
    )*};
}

atomics!(i8 AtomicI8, i16 AtomicI16, i32 AtomicI32, i64 AtomicI64, isize AtomicIsize);
atomics!(u8 AtomicU8, u16 AtomicU16, u32 AtomicU32, u64 AtomicU64, usize AtomicUsize);

/// A shared window that no rank can change any more, so that all can borrow its items.
#[derive(Debug)]
pub struct Frozen<T>(Window<T>);

/// # Shared windows
impl Communicator {
    /// Like [`window`](Self::window), but every rank can reach all parts in memory, where they lie one after another. All
    /// ranks must share memory, as those of [`split_shared`](Self::split_shared) do.
    pub fn shared_window<T: Data>(&self, len: usize) -> Result<Window<T>> {
        let allocate = |core: &_| rma::Window::allocate_shared(core, shape::<T>(len), &Info::default());
        self.make_window(call!("shared_window", Some(&self.core)), allocate)
    }
}

/// # Shared windows
impl<T: Data> Window<T> {
    /// Where a rank's part lies in this process, for as long as the window does. Its users must keep clear of each other.
    pub fn raw_part(&self, rank: usize) -> Result<*mut [T]> {
        self.ensure_shared()?;
        let (address, shape) = self.core.shared_part(Some(checked(&self.core, rank)?))?;
        let len = shape.size / size_of::<T>();
        let start = if len == 0 {
            NonNull::dangling().as_ptr()
        } else {
            ptr::with_exposed_provenance_mut::<T>(address)
        };
        ensure!(start.is_aligned(), Type, "the part of rank {rank} is not aligned for this rank's type");
        Ok(ptr::slice_from_raw_parts_mut(start, len))
    }

    /// A rank's part as atomic integers, which need no epoch.
    pub fn atomics(&self, rank: usize) -> Result<&[T::Cell]>
    where
        T: Atomic,
    {
        // SAFETY: a cell has the layout of its integer. The memory lives as long as `self`, and while that is borrowed
        // this process is in no epoch, and so has no other way to it.
        Ok(unsafe { &*(self.raw_part(rank)? as *const [T::Cell]) })
    }

    /// Ends all writing, so that the ranks of a host can read one copy of a table as plain slices. It is collective. Any
    /// bits must be a `T`.
    pub fn freeze(self) -> Result<Frozen<T>> {
        const { assert!(!measures::<T>().is_restricted, "a `bool`, `char` or enum cannot be frozen") };
        job::ensure_running()?;
        self.ensure_shared()?;
        let comm = self.core.comm();
        atomic::fence(Ordering::SeqCst);
        // No barrier, which another rank's fence would match. That rank could then go on writing.
        call!("Window::freeze", None).collective(comm, None, || Ok(coll::agree(comm, Ok(()))?))?;
        atomic::fence(Ordering::SeqCst);
        Ok(Frozen(self))
    }

    fn ensure_shared(&self) -> Result {
        ensure!(self.core.flavor() == Flavor::Shared, RmaFlavor, "the window was not made by shared_window");
        Ok(())
    }
}

impl<T: Data> Frozen<T> {
    /// The items of that rank.
    pub fn part(&self, rank: usize) -> Result<&[T]> {
        // SAFETY: the memory lives as long as `self`, any bits are a `T`, and every rank has given up its window.
        Ok(unsafe { &*self.0.raw_part(rank)? })
    }

    /// Frees the window. It is collective.
    pub fn close(self) -> Result {
        self.0.close()
    }
}
