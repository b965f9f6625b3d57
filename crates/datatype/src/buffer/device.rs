//! Buffers in device memory.

use std::sync::Mutex;

use rankwire_gpu::{Device, Export, Pending, Pipe, Region};
use rankwire_sys::mutex::lock;

use super::Buffer;
use crate::datatype::{Layout, OnDevice};
use crate::{Fold, MemoryKind};

impl OnDevice {
    /// # Safety
    /// As for [`Region::transfer`].
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn transfer(&self, is_upload: bool, offset: usize, host: *mut u8, len: usize) {
        // SAFETY: passed on from the caller.
        unsafe {
            match &self.pipe {
                _ if len == 0 => {}
                Some(pipe) => lock(pipe).transfer(is_upload, offset, host, len),
                None => _ = self.region.transfer(is_upload, offset, host, len),
            }
        }
    }
}

impl Buffer {
    /// The same addresses, in memory of that kind. A new buffer is taken to be in the host's.
    #[inline(always)]
    pub fn located(self, kind: MemoryKind) -> Buffer {
        match kind {
            MemoryKind::Host => self,
            MemoryKind::Device(device) => self.placed(device),
        }
    }

    #[cold]
    #[inline(never)]
    fn placed(self, device: Device) -> Buffer {
        if self.is_empty() {
            return self;
        }
        if let Some((layout, conversion)) = self.conversion() {
            return self
                .native()
                .into_owned()
                .placed(device)
                .converted(layout, (conversion.from, conversion.to));
        }
        let (layout, base) =
            (self.layout.as_deref().unwrap_or(Layout::of_bytes()), self.base.expose_provenance());
        let region = match layout.is_one_run {
            true => Region::run(device, base),
            false => layout.tile.region(device, (base, layout.tile_stride), self.len),
        };
        Buffer { layout: Some(layout.placed(OnDevice { device, region, pipe: None })), ..self }
    }

    #[inline(always)]
    pub(super) fn on_device(&self) -> Option<&OnDevice> {
        self.layout.as_ref()?.on_device.as_deref()
    }

    #[inline(always)]
    pub fn kind(&self) -> MemoryKind {
        self.on_device().map_or(MemoryKind::Host, |it| MemoryKind::Device(it.device))
    }

    /// `None` in host memory.
    #[inline(always)]
    pub fn region(&self) -> Option<&Region> {
        self.on_device().map(|it| &it.region)
    }

    /// A part would pass a pipe by.
    pub(super) fn part_on_device(&self, base: *mut u8, len: usize) -> Option<Buffer> {
        let on_device = self.on_device().filter(|it| self.is_contiguous() && it.pipe.is_none())?;
        Some(Buffer { base, len, layout: None }.placed(on_device.device))
    }

    /// The same buffer, for one transfer of its first `len` bytes in chunks. From device memory it reads ahead. What is
    /// unpacked may arrive there only with the last of those bytes.
    pub fn pipelined(&self, len: usize) -> Buffer {
        let layout =
            self.layout.as_ref().zip(self.on_device()).map(|(layout, OnDevice { device, region, .. })| {
                let pipe = Some(Mutex::new(Pipe::new(region.clone(), len)));
                layout.placed(OnDevice { device: *device, region: region.clone(), pipe })
            });
        Buffer { layout: layout.or_else(|| self.layout.clone()), ..*self }
    }

    /// For a buffer with a pipeline: whether all its copies have gone well.
    #[inline]
    pub fn is_intact(&self) -> Option<bool> {
        Some(!lock(self.on_device()?.pipe.as_ref()?).is_spoilt)
    }

    /// A buffer that owns a copy of this one, which is in device memory. `None` if the driver has failed.
    pub fn download(&self) -> Option<Buffer> {
        let (layout, mut bytes) = (self.layout.as_ref()?, vec![0; self.len]);
        // SAFETY: the vector has room for the stream.
        unsafe { self.region()?.transfer(false, 0, bytes.as_mut_ptr(), self.len) }.then_some(())?;
        Some(Buffer { base: bytes.as_mut_ptr(), len: self.len, layout: Some(layout.owning(bytes)) })
    }

    /// What lets another process of this host read it, if it is in device memory that allows that.
    pub fn export(&self) -> Option<Vec<u8>> {
        self.on_device()?.region.export()
    }

    /// Starts to fill the first `len` bytes from another process's export, or to let the `fold` take those.
    /// `None` if they must come some other way.
    pub fn start_import(
        &self,
        (owner, export): (u32, &[u8]),
        len: usize,
        fold: Option<&Fold>,
    ) -> Option<Pending> {
        self.check(0, len);
        let OnDevice { device, region, .. } = self.on_device()?;
        let source = Export(export).open(owner, *device, len)?;
        // SAFETY: the buffer's maker vouches for it, and the owner for its export.
        fold.and_then(|fold| fold.take_all(*device, &source, len))
            .or_else(|| unsafe { region.start_copy(source, len) }.ok())
    }
}
