//! Finding out what kind of memory a program's array is in.

use std::ops::Range;

use rankwire_gpu::{self as gpu, Device};

use crate::Datatype;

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

impl MemoryKind {
    /// Whether that many bytes from there on are the host's, as far as a few instructions can tell.
    #[inline(always)]
    pub fn is_surely_host(address: *const u8, len: usize) -> bool {
        !gpu::needs_a_look(len) || gpu::is_surely_host(address.addr())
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
        let (last, allocation) = (first.saturating_add(span - 1), gpu::locate(first));
        match allocation {
            Some(it) if it.range.contains(&last) => Ok(MemoryKind::Device(it.device)),
            Some(it) if it.is_whole && datatype.as_named().is_some() => {
                Err(Misplaced::Overrun { device: it.device, len: span, room: it.range.end - first })
            }
            // A type whose displacements are addresses may have device memory between two parts in the host's.
            None if datatype.as_named().is_some()
                || !gpu::needs_a_look(1)
                || !base.is_null() && span < 1 << 32 && gpu::locate(last).is_none() =>
            {
                ensure_readable(first, len)?;
                if are_read { ensure_readable(last, len) } else { Ok(()) }.map(|()| MemoryKind::Host)
            }
            _ => MemoryKind::of_runs(base, datatype, len),
        }
    }

    fn of_runs(base: *const u8, datatype: &Datatype, len: usize) -> Result<MemoryKind, Misplaced> {
        let mut kind = MemoryKind::Host;
        // The addresses around the last one that was looked at, and whether they are a device's.
        let mut known: (Range<usize>, bool) = (0..0, false);
        let mut is_on_device = |address: usize| {
            if !known.0.contains(&address) {
                known = match gpu::locate(address) {
                    Some(allocation) => {
                        kind = MemoryKind::Device(allocation.device.scattered());
                        (allocation.range, true)
                    }
                    None => {
                        ensure_readable(address, len).map(|()| (address & !4095..address | 4095, false))?
                    }
                };
            }
            Ok(known.1)
        };
        for (offset, len) in datatype.runs(0..len) {
            let start = base.addr().wrapping_add_signed(offset);
            if is_on_device(start)? != is_on_device(start.wrapping_add(len - 1))? {
                return Err(Misplaced::Astride(start));
            }
        }
        Ok(kind)
    }

    #[inline(always)]
    pub fn device(self) -> Option<Device> {
        if let MemoryKind::Device(device) = self { Some(device) } else { None }
    }
}
