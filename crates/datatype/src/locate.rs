//! Finding out what kind of memory a program's array is in.

use std::ops::ControlFlow;

use rankwire_gpu::{self as gpu, Device};

use crate::Datatype;
use crate::plan::walk;

/// The kind of memory that a buffer lies in. It decides who may load and store there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryKind {
    /// This process's own, which the processor, the kernel and network adapters all reach by its address.
    Host,
    /// A GPU's, or managed memory. Only its driver copies from there.
    Device(Device),
}

/// Why an array cannot be used as a whole.
#[derive(Debug, thiserror::Error)]
pub enum Misplaced {
    #[error("reaches the address {0:#x}, which cannot be read: it is not mapped, or has been freed")]
    Unreadable(usize),
    #[error("has a run of bytes at {0:#x} that lies only partly in device memory")]
    Astride(usize),
    #[error("has {len} bytes, but its allocation in device memory ends after {room}")]
    Overrun { device: Device, len: usize, room: usize },
}

fn ensure_readable(address: usize, len: usize) -> Result<(), Misplaced> {
    if gpu::is_unreadable(address, len) { Err(Misplaced::Unreadable(address)) } else { Ok(()) }
}

/// Visits the first and the last byte of the runs at both ends of each strip. It passes over those in the last page visited.
fn try_for_ends<E>(
    base: *const u8,
    datatype: &Datatype,
    len: usize,
    mut visit: impl FnMut([usize; 2]) -> Result<(), E>,
) -> Result<(), E> {
    let (layout, mut result, mut page) = (datatype.layout(), Ok(()), usize::MAX);
    walk(&layout.tile, layout.tile_stride, 0..len, |strip| {
        for run in [0, strip.count - 1] {
            let first = base.addr().wrapping_add_signed(strip.offset_of(run));
            let last = first.wrapping_add(strip.len - 1);
            if result.is_ok() && [first >> 12, last >> 12] != [page; 2] {
                (result, page) = (visit([first, last]), last >> 12);
            }
        }
        if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    result
}

impl MemoryKind {
    /// Whether that many bytes from there on are the host's, as far as a few instructions can tell.
    #[inline(always)]
    pub fn is_surely_host(address: *const u8, len: usize) -> bool {
        !gpu::needs_a_look(len) || gpu::is_surely_host(address.addr(), len)
    }

    /// That of `count` items at `base`. In host memory it checks the first byte, and the last if all `are_read`.
    pub fn of(
        base: *const u8,
        count: usize,
        datatype: &Datatype,
        are_read: bool,
    ) -> Result<MemoryKind, Misplaced> {
        let (lowest, span) = datatype.span(count);
        if span == 0 {
            return Ok(MemoryKind::Host);
        }
        let (first, len) = (base.addr().wrapping_add_signed(lowest), count * datatype.size());
        let (last, is_named) = (first.saturating_add(span - 1), datatype.as_named().is_some());
        let is_on_host = match gpu::locate(first) {
            Some(it) if it.range.contains(&last) => return Ok(MemoryKind::Device(it.device)),
            Some(it) if it.is_whole && is_named => {
                return Err(Misplaced::Overrun { device: it.device, len: span, room: it.range.end - first });
            }
            Some(_) => false,
            None if is_named || !gpu::is_started() => true,
            // A type that gathers from several arrays may have device memory between two parts in the host's.
            None if base.is_null() || span >= 1 << 32 && span / 16 > len => {
                try_for_ends(base, datatype, len, |ends| {
                    ends.iter().all(|&end| gpu::locate(end).is_none()).then_some(()).ok_or(())
                })
                .is_ok()
            }
            None => gpu::locate(last).is_none(),
        };
        if !is_on_host {
            return MemoryKind::of_scattered(base, datatype, len);
        }
        ensure_readable(first, len)?;
        if are_read { ensure_readable(last, len) } else { Ok(()) }.map(|()| MemoryKind::Host)
    }

    fn of_scattered(base: *const u8, datatype: &Datatype, len: usize) -> Result<MemoryKind, Misplaced> {
        let mut kind = MemoryKind::Host;
        let mut is_on_device = |address| match gpu::locate(address) {
            Some(allocation) => {
                kind = MemoryKind::Device(allocation.device.scattered());
                Ok(true)
            }
            None => ensure_readable(address, len).map(|()| false),
        };
        try_for_ends(base, datatype, len, |[first, last]| {
            (is_on_device(first)? == is_on_device(last)?).then_some(()).ok_or(Misplaced::Astride(first))
        })?;
        Ok(kind)
    }

    #[inline(always)]
    pub fn device(self) -> Option<Device> {
        if let MemoryKind::Device(device) = self { Some(device) } else { None }
    }
}
