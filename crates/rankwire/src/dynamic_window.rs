//! Windows whose memory comes and goes.

use std::mem::ManuallyDrop;

use rankwire_mpi::rma;

use crate::error::{ensure, error};
use crate::memory::{Inbox, blanks};
use crate::recording::call;
use crate::{Communicator, Data, Result, Window, job};

/// # Dynamic windows
impl Communicator {
    /// Makes a window with no memory, to which each rank can [`attach`](Window::attach) some. It is collective. Its
    /// accesses always travel as messages.
    pub fn dynamic_window<T: Data>(&self) -> Result<Window<T>> {
        self.make_window(call!("dynamic_window", Some(&self.core)), rma::Window::create_dynamic)
    }
}

/// # Dynamic windows
impl<T: Data> Window<T> {
    /// Adds `len` items to this rank's part, whose bytes are all zero. Returns the offset of the first, which the program
    /// passes on to the ranks that need it. An access to items that are not attached fails by the end of its epoch.
    pub fn attach(&mut self, len: usize) -> Result<usize> {
        let (_call, size) = (call!("Window::attach", None), size_of::<T>());
        job::ensure_running()?;
        ensure!(len > 0, Arg, "len is 0, but must be at least 1");
        // An offset is an address in units of `T`, so the items start at a multiple of their size.
        let mut block = blanks::<u8>(len.saturating_add(1).saturating_mul(size))?;
        let address = block.as_ptr().addr();
        let offset = address.div_ceil(size);
        self.core.attach(&Inbox::new(&mut block[offset * size - address..][..len * size]).buffer())?;
        self.attached.0.insert(offset, ManuallyDrop::new(block));
        Ok(offset)
    }

    /// Removes the items that were attached at `offset`. An access to them may be under way, so their memory is freed
    /// only by the next [`fence`](Self::fence), or by [`close`](Self::close).
    pub fn detach(&mut self, offset: usize) -> Result {
        let _call = call!("Window::detach", None);
        let block = self.attached.0.remove(&offset);
        let block =
            block.ok_or_else(|| error!(Base, "offset is {offset}, where nothing has been attached"))?;
        self.core.detach(offset * size_of::<T>())?;
        self.detached.0.insert(offset, block);
        Ok(())
    }
}
