//! What we keep in each of the program's contexts: a stream, kernels and pinned memory.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::{fmt, ptr};

use rankwire_sys::mutex::lock;
use rankwire_sys::pages::page_size;
use rankwire_sys::region::Region;
use rankwire_tuning::Gpu;

use crate::counters::{Counter, may_wait_for_device};
use crate::driver::{Driver, Failure, Handle, Program, Result};

/// Where a buffer in device or managed memory lies.
#[derive(Clone, Copy)]
pub struct Device(&'static Place);

struct Place {
    context: &'static Context,
    /// The buffer has parts in several allocations, and perhaps in host memory. Only plain copies are safe on it.
    is_scattered: bool,
}

pub(crate) struct Context {
    pub driver: &'static dyn Driver,
    pub tuning: Gpu,
    handle: Handle,
    id: u64,
    device_id: OnceLock<Option<u64>>,
    state: Mutex<State>,
    /// Device memory for [`crate::DeviceScratch`], the oldest first.
    pub spares: Mutex<VecDeque<Range<usize>>>,
    /// Host memory for [`crate::PinnedScratch`] that is free, and the bytes of all.
    pub rooms: Mutex<(Vec<Range<usize>>, usize)>,
    /// The last used comes last.
    pub mappings: Mutex<VecDeque<Arc<Mapping>>>,
    /// The addresses of those that could not be closed yet.
    unused_mappings: Mutex<Vec<usize>>,
}

#[derive(Default)]
struct State {
    stream: Option<Handle>,
    /// `None` for one that the driver has refused.
    kernels: HashMap<Program, Option<Handle>>,
    /// For the copies that end within their call.
    bounce: Option<Block>,
    /// Those that no pipe has now, and how many there are in all.
    blocks: Vec<Block>,
    pinned_blocks: usize,
}

/// Host memory for staging. It is pinned once, and never freed.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub address: usize,
    /// Where kernels find it, if the driver has pinned it.
    pub on_device: Option<usize>,
}

/// An allocation of another process.
pub(crate) struct Mapping {
    pub device: Device,
    pub owner: u32,
    /// Its addresses there.
    pub range: Range<usize>,
    pub id: u64,
    /// Its address here. `None` if the driver has refused, which is as dear as a success.
    pub address: Option<usize>,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        lock(&self.device.context().unused_mappings).extend(self.address);
        self.device.unmap_unused();
    }
}

/// Each context, and then the same for scattered buffers.
static DEVICES: Mutex<Vec<[Device; 2]>> = Mutex::new(Vec::new());

impl Device {
    pub(crate) fn of(driver: &'static dyn Driver, tuning: &Gpu, handle: Handle) -> Device {
        let (id, mut all) = (driver.context_id(handle), lock(&DEVICES));
        if let Some([known, _]) =
            all.iter().find(|[it, _]| (it.context().handle, it.context().id) == (handle, id))
        {
            return *known;
        }
        let (device_id, state, spares, rooms, mappings, unused_mappings) = Default::default();
        let context = &*Box::leak(Box::new(Context {
            driver,
            tuning: *tuning,
            handle,
            id,
            device_id,
            state,
            spares,
            rooms,
            mappings,
            unused_mappings,
        }));
        let pair =
            [false, true].map(|is_scattered| Device(Box::leak(Box::new(Place { context, is_scattered }))));
        all.push(pair);
        pair[0]
    }

    pub(crate) fn all() -> Vec<Device> {
        lock(&DEVICES).iter().map(|[device, _]| *device).collect()
    }

    /// For a buffer of which only some parts lie here.
    pub fn scattered(self) -> Device {
        lock(&DEVICES).iter().find(|pair| pair[0] == self).map_or(self, |pair| pair[1])
    }

    pub(crate) fn is_scattered(self) -> bool {
        self.0.is_scattered
    }

    pub(crate) fn context(self) -> &'static Context {
        self.0.context
    }

    pub fn tuning(self) -> &'static Gpu {
        &self.context().tuning
    }

    /// Its GPU's number, which is not 0 and is alike in all processes.
    pub fn id(self) -> Option<u64> {
        *self
            .context()
            .device_id
            .get_or_init(|| self.enter().and_then(|_current| self.context().driver.device_id()).ok())
    }

    /// Makes its context this thread's for a while. A thread of the program's may have another, or none.
    pub(crate) fn enter(self) -> Result<Current> {
        let context @ Context { driver, handle, id, .. } = self.context();
        if driver.context_id(*handle) != *id {
            return Err(Failure { call: "a call", cause: "a context that the program has destroyed".into() });
        }
        Ok(Current { context, before: driver.swap_context(*handle)? })
    }

    pub(crate) fn unmap_unused(self) {
        if may_wait_for_device()
            && let Ok(_current) = self.enter()
        {
            for address in std::mem::take(&mut *lock(&self.context().unused_mappings)) {
                // SAFETY: whoever copies from a mapping holds it until the copy has ended.
                unsafe { self.context().driver.unmap(address) };
                Counter::IpcMappings.subtract(1);
            }
        }
    }

    pub(crate) fn session(self) -> Result<Session> {
        let (current, context) = (self.enter()?, self.context());
        let mut state = lock(&context.state);
        let stream = state.stream.map_or_else(|| context.driver.new_stream(), Ok)?;
        state.stream = Some(stream);
        Ok(Session { device: self, driver: context.driver, stream, state, _current: current })
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Device) -> bool {
        ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.context().handle.fmt(f)
    }
}

pub(crate) struct Current {
    context: &'static Context,
    before: Handle,
}

impl Drop for Current {
    fn drop(&mut self) {
        if self.before != self.context.handle {
            let _ = self.context.driver.swap_context(self.before);
        }
    }
}

/// One thread's turn at a context's stream.
pub(crate) struct Session {
    pub device: Device,
    pub driver: &'static dyn Driver,
    pub stream: Handle,
    state: MutexGuard<'static, State>,
    _current: Current,
}

impl Session {
    pub fn wait(&self) -> Result {
        self.driver.synchronize(self.stream)
    }

    pub fn kernel(&mut self, program: Program) -> Option<Handle> {
        if !self.device.tuning().kernels || self.device.is_scattered() {
            return None;
        }
        if !(may_wait_for_device() || self.state.kernels.contains_key(&program)) {
            return None;
        }
        *self.state.kernels.entry(program).or_insert_with(|| self.driver.load(program).ok())
    }

    pub fn new_block(&self, len: usize) -> Result<Block> {
        let region = Region::private(len, page_size())
            .map_err(|cause| Failure { call: "staging", cause: cause.to_string() })?;
        let memory = Box::leak(Box::new(region)).bytes();
        // SAFETY: it is leaked.
        let on_device = unsafe { self.driver.pin(memory) }.ok();
        on_device.inspect(|_| Counter::PinnedBytes.add(memory.len()));
        Ok(Block { address: memory.expose_provenance(), on_device })
    }

    /// It is ours until the session ends.
    pub fn bounce(&mut self) -> Result<Block> {
        let block = self.state.bounce.map_or_else(|| self.new_block(self.device.tuning().block), Ok)?;
        Ok(*self.state.bounce.insert(block))
    }

    /// `None` if all are taken.
    pub fn take_blocks(&mut self) -> Option<[Block; 2]> {
        while self.state.blocks.len() < 2 {
            let block = (self.state.pinned_blocks < self.device.tuning().blocks)
                .then(|| self.new_block(self.device.tuning().block))?
                .ok()?;
            self.state.blocks.push(block);
            self.state.pinned_blocks += 1;
        }
        Some([self.state.blocks.pop()?, self.state.blocks.pop()?])
    }

    pub fn return_blocks(&mut self, blocks: [Block; 2]) {
        self.state.blocks.extend(blocks);
    }
}
