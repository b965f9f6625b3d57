//! A stream of the program's, in which MPI's operations take their turn.
//!
//! While one holds the stream up, the program may be in a call that waits for the whole device with the driver locked,
//! such as the first launch of a kernel. So an operation must not need the driver when its turn comes. It works on
//! mirrors in pinned memory, whose copies are put in the stream beforehand.

use std::sync::Mutex;
use std::sync::atomic::Ordering;

use rankwire_sys::mutex::lock;

use crate::context::{Block, Device};
use crate::counters::HOLDING;
use crate::driver::{Driver, Handle, Result};
use crate::lookup;
use crate::region::Region;

#[derive(Clone, Copy)]
struct Pinned {
    device: Device,
    block: Block,
    len: usize,
}

/// The memory of streams that are gone.
static SPARES: Mutex<Vec<Pinned>> = Mutex::new(Vec::new());

/// It must last until all that it has been given has run.
pub struct Stream {
    driver: &'static dyn Driver,
    handle: Handle,
    /// Free for whatever is put in this stream from now on, though earlier work may still use it.
    spares: Mutex<Vec<Pinned>>,
    /// Whether it takes calls.
    pub is_asynchronous: bool,
}

/// Room in host memory for a region's stream.
pub struct Mirror {
    region: Region,
    len: usize,
    pinned: Pinned,
}

impl Mirror {
    pub fn start(&self) -> *mut u8 {
        self.pinned.block.start()
    }
}

impl Stream {
    /// `None` if there is no driver.
    ///
    /// # Safety
    /// It is a stream of the driver's, for as long as it is given work.
    pub unsafe fn new(handle: usize) -> Option<Stream> {
        let (driver, handle) = (lookup::driver()?, Handle(handle));
        let is_asynchronous = driver.call_in_turn(handle, Box::new(|| ())).is_ok();
        Some(Stream { driver, handle, spares: Mutex::default(), is_asynchronous })
    }

    pub fn synchronize(&self) -> Result {
        self.driver.synchronize(self.handle)
    }

    /// The call must not use the driver.
    pub fn call_in_turn(&self, call: impl FnOnce() + Send + 'static) -> Result {
        let call = move || {
            call();
            HOLDING.fetch_sub(1, Ordering::Relaxed);
        };
        HOLDING.fetch_add(1, Ordering::Relaxed);
        self.driver
            .call_in_turn(self.handle, Box::new(call))
            .inspect_err(|_| _ = HOLDING.fetch_sub(1, Ordering::Relaxed))
    }

    pub fn mirror(&self, region: Region, len: usize) -> Result<Mirror> {
        let (device, room) = (region.device, len.next_power_of_two().max(4096));
        let take = |spares: &Mutex<Vec<Pinned>>| {
            let mut spares = lock(spares);
            spares
                .iter()
                .position(|it| (it.device, it.len) == (device, room))
                .map(|place| spares.swap_remove(place))
        };
        let pinned = match take(&self.spares).or_else(|| take(&SPARES)) {
            Some(spare) => spare,
            None => Pinned { device, block: device.session()?.new_block(room)?, len: room },
        };
        // A copy with pageable memory would not wait for its turn.
        let unpinned = || crate::Failure {
            call: "pinning",
            cause: format!("no {room} bytes for an enqueued operation"),
        };
        pinned.block.on_device.map(|_| Mirror { region, len, pinned }).ok_or_else(unpinned)
    }

    /// Puts a copy from the mirror to its region in the stream, or one the other way.
    ///
    /// # Safety
    /// The region's memory is valid and the mirror is kept until that has run.
    pub unsafe fn copy(&self, Mirror { region, len, pinned }: &Mirror, is_upload: bool) -> Result {
        let mut session = region.device.session()?;
        // A table must get there by our own stream, which we can wait for.
        session.table_of(region);
        session.stream = self.handle;
        // SAFETY: passed on from the caller.
        unsafe { session.stage(is_upload, pinned.block, (region, 0), *len) }
    }

    /// The mirror has been given all its work. Its memory serves the next, whose turn comes after that.
    pub fn release(&self, mirror: &Mirror) {
        lock(&self.spares).push(mirror.pinned);
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        lock(&SPARES).append(&mut lock(&self.spares));
    }
}
