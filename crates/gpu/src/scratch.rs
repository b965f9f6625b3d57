//! Memory of our own. Allocating or pinning it is slow, and freeing it waits for the whole device, so it is kept.

use std::ops::Range;

use rankwire_sys::mutex::lock;

use crate::context::Device;
use crate::counters::may_wait_for_device;

pub struct DeviceScratch {
    device: Device,
    range: Range<usize>,
}

impl DeviceScratch {
    /// `None` if the device has no room. It is aligned to 256 bytes.
    pub fn new(device: Device, len: usize) -> Option<DeviceScratch> {
        // Eight sizes for each power of two let calls of similar lengths share.
        let len = len.max(1).checked_next_multiple_of((len.checked_next_power_of_two()? / 16).max(4096))?;
        let (context, _current) = (device.context(), device.enter().ok()?);
        let mut spares = lock(&context.spares);
        let spare = spares.iter().rposition(|it| it.len() == len).and_then(|place| spares.remove(place));
        let range = spare.or_else(|| context.driver.allocate(len).ok().map(|start| start..start + len))?;
        Some(DeviceScratch { device, range })
    }

    pub fn address(&self) -> usize {
        self.range.start
    }

    pub(crate) fn device(&self) -> Device {
        self.device
    }
}

impl Drop for DeviceScratch {
    fn drop(&mut self) {
        lock(&self.device.context().spares).push_back(self.range.clone());
        self.device.keep_spares_within(self.device.tuning().spare);
    }
}

impl Device {
    pub(crate) fn keep_spares_within(self, bytes: usize) {
        let mut spares = lock(&self.context().spares);
        while may_wait_for_device()
            && spares.iter().map(Range::len).sum::<usize>() > bytes
            && let (Some(oldest), Ok(_current)) = (spares.pop_front(), self.enter())
        {
            // SAFETY: its last user has waited for its copies.
            unsafe { self.context().driver.free(oldest.start) }
        }
    }
}

/// Pinned host memory, for a copy that is longer than a block. It is pinned once, and kept.
pub struct PinnedScratch {
    device: Device,
    range: Range<usize>,
}

impl PinnedScratch {
    /// `None` if that is not worth it, or if too much is pinned already. It is aligned to a page.
    pub fn new(device: Device, len: usize) -> Option<PinnedScratch> {
        let len = len.checked_next_power_of_two().filter(|_| len > device.tuning().block)?;
        let (spares, pinned) = &mut *lock(&device.context().rooms);
        if let Some(place) = spares.iter().position(|it| it.len() == len) {
            return Some(PinnedScratch { device, range: spares.swap_remove(place) });
        }
        *pinned = Some(*pinned + len).filter(|&all| all <= device.tuning().pinned)?;
        let start = device.session().and_then(|session| session.new_block(len)).ok()?.address;
        Some(PinnedScratch { device, range: start..start + len })
    }

    pub fn start(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.range.start)
    }
}

impl Drop for PinnedScratch {
    fn drop(&mut self) {
        lock(&self.device.context().rooms).0.push(self.range.clone());
    }
}
