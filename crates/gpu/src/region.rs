//! Where the bytes of a packed stream lie in device memory, in a form that a kernel can follow.

use std::sync::{Arc, Mutex};

use crate::context::{Device, Mapping};
use crate::scratch::DeviceScratch;

/// The runs of an irregular item.
#[derive(Default)]
pub struct Table {
    /// For each, where it starts in the item's stream, and its offset in memory.
    pub(crate) runs: Vec<[usize; 2]>,
    size: usize,
    summary: Summary,
    pub(crate) copies: Mutex<Vec<DeviceScratch>>,
}

/// What a kernel's launch needs to know of a table.
#[derive(Clone, Copy, Default)]
pub(crate) struct Summary {
    pub runs: usize,
    /// The length of every run, or 0 if they differ.
    pub each: usize,
    /// All offsets and lengths, or-ed together.
    pub bits: usize,
}

impl Table {
    /// Adds a run, which is not empty.
    pub fn push(&mut self, offset: isize, len: usize) {
        let Summary { runs, each, bits } = self.summary;
        let each = if runs == 0 || len == each { len } else { 0 };
        self.summary = Summary { runs: runs + 1, each, bits: bits | offset as usize | len };
        self.runs.push([self.size, offset as usize]);
        self.size += len;
    }
}

#[derive(Clone, Default)]
pub(crate) enum Item {
    #[default]
    Run,
    Own(Arc<Table>),
    /// Another process's table, at that address.
    Mapped(usize, Summary),
}

/// An endless array of items, in up to three dimensions.
#[derive(Clone)]
pub struct Region {
    pub(crate) device: Device,
    pub(crate) base: usize,
    /// The bytes of an item, or 0 if the whole stream is one run.
    pub(crate) size: usize,
    /// Of the two inner dimensions, the innermost first.
    pub(crate) counts: [usize; 2],
    pub(crate) strides: [isize; 3],
    pub(crate) item: Item,
    /// They must stay open for as long as it is used.
    pub(crate) mappings: Vec<Arc<Mapping>>,
}

/// The memory that holds a stream from some byte on.
pub(crate) struct Stretch {
    pub address: usize,
    pub len: usize,
    /// How many runs of that length follow each other, and at what distance.
    pub rows: usize,
    pub pitch: isize,
}

impl Region {
    /// The strides and counts that fit besides the outermost.
    pub const INNER_DIMENSIONS: usize = 2;

    pub fn run(device: Device, base: usize) -> Region {
        Region {
            device,
            base,
            size: 0,
            counts: [1; 2],
            strides: [0; 3],
            item: Item::Run,
            mappings: Vec::new(),
        }
    }

    /// Items `stride` apart, which are arrays with those counts and strides, the outermost first. The innermost holds
    /// runs of that length, or else tables.
    pub fn array(
        device: Device,
        (base, stride): (usize, isize),
        inner: &[(usize, isize)],
        item: Result<usize, Arc<Table>>,
    ) -> Region {
        let (size, item) = item.map_or_else(|table| (table.size, Item::Own(table)), |size| (size, Item::Run));
        let mut region = Region { size, item, strides: [0, 0, stride], ..Region::run(device, base) };
        for (dimension, &(count, stride)) in inner.iter().rev().enumerate() {
            (region.counts[dimension], region.strides[dimension]) = (count, stride);
        }
        region
    }

    /// The address of the data, if that is one run.
    pub fn as_run(&self) -> Option<usize> {
        (self.size == 0).then_some(self.base)
    }

    /// If the driver's own copies take it in one call: the distance between its planes in rows, or 0 if it has only one.
    pub(crate) fn height(&self) -> Option<usize> {
        let [inner, _, outer] = self.strides.map(|stride| usize::try_from(stride).unwrap_or(0));
        match (&self.item, self.counts) {
            (Item::Run, [1, 1]) => (outer >= self.size).then_some(0),
            (Item::Run, [rows, 1]) if inner >= self.size && outer.is_multiple_of(inner) => {
                Some(outer / inner).filter(|&height| height >= rows)
            }
            _ => None,
        }
    }

    pub(crate) fn summary(&self) -> Summary {
        match &self.item {
            Item::Run => Summary::default(),
            Item::Own(table) => table.summary,
            Item::Mapped(_, summary) => *summary,
        }
    }

    /// Whatever decides the alignment of its runs, or-ed together.
    pub(crate) fn bits(&self) -> usize {
        self.strides.iter().fold(self.base | self.size | self.summary().bits, |bits, &it| bits | it as usize)
    }

    /// One side of a copy kernel's parameter, for the stream from `offset` on. `table` is the address of its table.
    pub(crate) fn words(&self, offset: usize, table: usize) -> [u64; 11] {
        let (Summary { runs, each, .. }, [count0, count1]) = (self.summary(), self.counts);
        let [stride0, stride1, stride2] = self.strides.map(|stride| stride as usize);
        [self.base, offset, self.size, count0, stride0, count1, stride1, stride2, table, each, runs]
            .map(|it| it as u64)
    }

    /// `None` if only a kernel can read its table.
    pub(crate) fn stretch_at(&self, position: usize) -> Option<Stretch> {
        let Some(mut number) = position.checked_div(self.size) else {
            return Some(Stretch { address: self.base + position, len: usize::MAX, rows: 1, pitch: 0 });
        };
        let (within, mut address, mut rows) = (position % self.size, self.base, None);
        for (count, stride) in self.counts.into_iter().chain([usize::MAX]).zip(self.strides) {
            address = address.wrapping_add_signed(stride.wrapping_mul((number % count) as isize));
            rows = rows.or((count > 1).then_some((count - number % count, stride)));
            number /= count;
        }
        let (offset, len, (rows, pitch)) = match &self.item {
            Item::Run => (within, self.size - within, rows.filter(|_| within == 0).unwrap_or((1, 0))),
            Item::Own(table) => {
                let next = table.runs.partition_point(|&[start, _]| start <= within);
                let ([start, offset], end) =
                    (table.runs[next - 1], table.runs.get(next).map_or(self.size, |it| it[0]));
                (offset.wrapping_add(within - start), end - within, (1, 0))
            }
            Item::Mapped(..) => return None,
        };
        Some(Stretch { address: address.wrapping_add(offset), len, rows, pitch })
    }
}
