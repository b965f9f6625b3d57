//! Reading the device memory of another process on this host.

use std::collections::VecDeque;
use std::sync::Arc;

use rankwire_sys::mutex::lock;

use crate::context::{Device, Mapping};
use crate::counters::Counter;
use crate::driver::{IpcHandle, Program};
use crate::region::{Item, Region, Summary};

/// A region as its owner describes it to others: its own words, its allocation, and that of its table if it has one.
pub struct Export<'a>(pub &'a [u8]);

fn put<const N: usize>(bytes: &mut Vec<u8>, words: [usize; N]) {
    bytes.extend(words.map(usize::to_ne_bytes).as_flattened());
}

impl Region {
    /// `None` if others cannot read it. It holds for as long as the region and its memory last.
    pub fn export(&self) -> Option<Vec<u8>> {
        let bytes = self.device.tuning().ipc.then(|| self.describe())?;
        Counter::UnsharedMessages.add(bytes.is_none().into());
        bytes
    }

    fn describe(&self) -> Option<Vec<u8>> {
        let mut session = self.device.session().ok().filter(|_| !self.device.is_scattered())?;
        if let Item::Own(_) = self.item {
            // Where we have no kernels, the reader has none either.
            session.kernel(Program::Copy(8))?;
        }
        let (table, Summary { runs, each, bits }) = (session.table_of(self)?, self.summary());
        let mut bytes = Vec::new();
        put(&mut bytes, [self.base, self.size, table, runs, each, bits]);
        put(&mut bytes, self.counts);
        put(&mut bytes, self.strides.map(|stride| stride as usize));
        for address in [self.stretch_at(0)?.address, table].into_iter().filter(|&address| address != 0) {
            let allocation = session.driver.attributes(address).filter(|it| it.has_ipc_handle)?;
            put(&mut bytes, [allocation.range.start, allocation.range.end, allocation.id as usize]);
            bytes.extend(session.driver.export(allocation.range.start).ok()?);
        }
        Some(bytes)
    }
}

impl Export<'_> {
    fn take<const N: usize>(&mut self) -> Option<[usize; N]> {
        let (words, _) = self.0.split_off(..N * size_of::<usize>())?.as_chunks();
        Some(std::array::from_fn(|word| usize::from_ne_bytes(words[word])))
    }

    /// Maps the next allocation, and turns an address that goes with it into ours.
    fn translate(&mut self, address: usize, owner: u32, region: &mut Region) -> Option<usize> {
        let [start, end, id] = self.take()?;
        let handle = self.0.split_off(..size_of::<IpcHandle>())?.try_into().ok()?;
        let device = region.device;
        let mapping = device
            .mapping(Mapping { device, owner, range: start..end, id: id as u64, address: None }, handle);
        Counter::UnsharedMessages.add(mapping.address.is_none().into());
        let ours = mapping.address?.wrapping_add(address.wrapping_sub(start));
        region.mappings.push(mapping);
        Some(ours)
    }

    /// The region as that device sees it, for a copy of `len` bytes. `None` if it cannot.
    pub fn open(mut self, owner: u32, device: Device, len: usize) -> Option<Region> {
        let [base, size, table, runs, each, bits] =
            self.take().filter(|_| device.tuning().ipc && !device.is_scattered())?;
        let counts = self.take().filter(|counts| !counts.contains(&0))?;
        let strides = self.take()?.map(|stride| stride as isize);
        let mut region = Region { size, counts, strides, ..Region::run(device, 0) };
        region.base = self.translate(base, owner, &mut region)?;
        if table != 0 {
            region.item =
                Item::Mapped(self.translate(table, owner, &mut region)?, Summary { runs, each, bits });
        }
        Counter::IpcBytes.add(len);
        Some(region)
    }
}

impl Device {
    /// Opening a handle takes far longer than a copy, so mappings are kept.
    fn mapping(self, mut wanted: Mapping, handle: IpcHandle) -> Arc<Mapping> {
        let (context, tuning) = (self.context(), self.tuning());
        let mut kept = lock(&context.mappings);
        let overlaps = |it: &Mapping| {
            it.owner == wanted.owner && it.range.start < wanted.range.end && wanted.range.start < it.range.end
        };
        let known = kept
            .iter()
            .rposition(|it| overlaps(it) && it.id == wanted.id)
            .and_then(|place| kept.remove(place));
        if let Some(known) = known {
            kept.push_back(known.clone());
            return known;
        }
        // The owner has freed those and reused their addresses. The driver wants them closed first.
        kept.retain(|it| !overlaps(it));
        self.unmap_unused();
        let map = || self.enter().and_then(|_current| context.driver.map(handle)).ok();
        // Small allocations share pages, so another stale mapping of that owner's may be in the way.
        wanted.address = map().or_else(|| {
            kept.retain(|it| it.owner != wanted.owner || it.address.is_none());
            map()
        });
        if wanted.address.is_some() {
            Counter::IpcOpens.add(1);
            Counter::IpcMappings.add(1);
        }
        let mapping = Arc::new(wanted);
        kept.push_back(mapping.clone());
        // Each owner's latest may be of any size: some programs take all their memory in one piece.
        let is_latest = |kept: &VecDeque<Arc<Mapping>>, place: usize| {
            kept.range(place + 1..).all(|it| it.owner != kept[place].owner)
        };
        loop {
            let older = Vec::from_iter((0..kept.len()).filter(|&place| !is_latest(&kept, place)));
            let has_too_much =
                older.iter().map(|&place| kept[place].range.len()).sum::<usize>() > tuning.mapped;
            match older.first() {
                _ if kept.len() > tuning.mappings => kept.pop_front(),
                Some(&oldest) if has_too_much => kept.remove(oldest),
                _ => return mapping,
            };
        }
    }
}
