//! What is kept of a type map, and the three ways to combine maps that all constructors reduce to.

use std::any::Any;
use std::mem;
use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex, OnceLock};

use rankwire_gpu::{Device, Pipe, Region};

use super::bounds::{Bounds, Extents};
use crate::error::{TypeError, narrow};
use crate::plan::{Plan, Strip, walk};
use crate::signature::Signature;
use crate::{Digest, LongDouble, Named};

/// A type map, split into where its data lies, what the data is, and its bounds.
#[derive(Clone)]
pub(super) struct TypeMap {
    pub plan: Plan,
    pub signature: Signature,
    pub bounds: Bounds,
}

impl TypeMap {
    fn named(named: Named) -> TypeMap {
        let (plan, end) = match named.pair() {
            Some((value, index)) => {
                let index_at = value.size().next_multiple_of(index.alignment());
                let fields =
                    vec![Plan::run(value.size()), Plan::run(index.size()).shifted(index_at as isize)];
                (Plan::sequence(fields), index_at + index.size())
            }
            None => (Plan::run(named.size()), named.size()),
        };
        TypeMap { plan, signature: Signature::of(named), bounds: Bounds::named(named, end) }
    }

    fn empty() -> TypeMap {
        TypeMap { plan: Plan::run(0), signature: Signature::Empty, bounds: Bounds::EMPTY }
    }

    /// Makes it `count` copies, `stride` apart, with the first at `offset`. A map is too large to move cheaply.
    #[inline(always)]
    pub fn repeat(&mut self, offset: isize, count: usize, stride: isize) -> Result<(), TypeError> {
        if count == 0 {
            *self = TypeMap::empty();
            return Ok(());
        }
        if (offset, count) == (0, 1) {
            return Ok(());
        }
        narrow(count as i128 * self.plan.size() as i128)?;
        let (lowest, highest) = origins(offset, count, stride);
        self.plan = mem::replace(&mut self.plan, Plan::run(0)).shifted(offset).repeated(count, stride);
        self.bounds.spread(lowest, highest)
    }
}

/// The lowest and the highest of `count` places, at least one, that are `stride` apart from `offset` on.
#[inline(always)]
fn origins(offset: isize, count: usize, stride: isize) -> (i128, i128) {
    let (first, reach) = (offset as i128, (count - 1) as i64 as i128 * stride as i128);
    if stride < 0 { (first + reach, first) } else { (first, first + reach) }
}

/// Puts type maps one after another.
pub(super) struct Concatenation {
    plans: Vec<Plan>,
    signatures: Vec<(Signature, usize)>,
    bounds: Bounds,
    size: usize,
}

impl Concatenation {
    pub fn with_capacity(blocks: usize) -> Concatenation {
        let plans = Vec::with_capacity(blocks);
        Concatenation { plans, signatures: Vec::new(), bounds: Bounds::EMPTY, size: 0 }
    }

    /// Adds blocks of an item of that extent, each given as its length and its displacement in bytes. Only the plan
    /// needs them one by one: the bounds follow from the outermost items, and the signature from their number.
    #[inline(always)]
    pub fn push_blocks(
        &mut self,
        (item, extent): (&TypeMap, isize),
        blocks: impl IntoIterator<Item = Result<(usize, isize), TypeError>>,
    ) -> Result<(), TypeError> {
        let (size, size_before) = (item.plan.size(), self.size);
        let run_offset = item.plan.run_offset().filter(|_| extent == size as isize);
        let (mut lowest, mut highest) = (i128::MAX, i128::MIN);
        // Like blocks in a row share one plan, which is how their regularity is seen later.
        let mut shared = Plan::run(0);
        for block in blocks {
            let (length, displacement) = block?;
            if length == 0 {
                continue;
            }
            let (low, high) = origins(displacement, length, extent);
            (lowest, highest) = (lowest.min(low), highest.max(high));
            let bytes = narrow(length as i128 * size as i128)? as usize;
            self.size = narrow(self.size as i128 + bytes as i128)? as usize;
            let plan = match run_offset {
                _ if bytes == 0 => continue,
                Some(offset) => Plan::run(bytes).shifted(offset),
                None => {
                    if shared.size() != bytes {
                        shared = item.plan.clone().repeated(length, extent);
                    }
                    shared.clone()
                }
            };
            self.plans.push(plan.shifted(displacement));
        }
        if lowest <= highest {
            let mut bounds = item.bounds;
            bounds.spread(lowest, highest)?;
            self.bounds = self.bounds.union(bounds);
        }
        match (self.size - size_before, self.signatures.last_mut()) {
            (0, _) => {}
            (added, Some((last, bytes))) if last.is(&item.signature) => *bytes += added,
            (added, _) => self.signatures.push((item.signature.clone(), added)),
        }
        Ok(())
    }

    pub fn finish(self) -> TypeMap {
        TypeMap {
            plan: Plan::sequence(self.plans),
            signature: Signature::sequence(self.signatures),
            bounds: self.bounds,
        }
    }
}

/// A finished datatype. It refers to none of the datatypes that it was built from.
pub(crate) struct Layout {
    pub(super) map: TypeMap,
    pub(super) extents: Extents,
    /// An array of the type is copies of this plan, `tile_stride` apart.
    pub tile: Plan,
    pub tile_stride: isize,
    /// It only lends its signature to a buffer that is one run.
    pub is_one_run: bool,
    /// It belongs to one buffer, which is in device memory. So no such buffer is plain, and the host's pay nothing.
    pub on_device: Option<Box<OnDevice>>,
    /// It belongs to one buffer, whose stream is not what its memory holds.
    pub conversion: Option<Box<Conversion>>,
    /// The data of the one buffer that it belongs to, if that is a copy.
    _owned: Vec<u8>,
}

pub(crate) struct OnDevice {
    pub device: Device,
    pub region: Region,
    pub pipe: Option<Mutex<Pipe>>,
}

pub(crate) struct Conversion {
    /// Its type is hidden: if dropping a layout could recurse, the compiler would keep every buffer in memory.
    inner: Option<Arc<dyn Any + Send + Sync>>,
    /// The formats of the inner buffer's stream, and of this one's.
    pub from: LongDouble,
    pub to: LongDouble,
}

impl Conversion {
    pub fn new(inner: Option<Arc<Layout>>, from: LongDouble, to: LongDouble) -> Conversion {
        Conversion { inner: inner.map(|layout| layout as _), from, to }
    }

    /// The layout of the buffer that it converts, which has the same memory.
    #[cold]
    pub fn inner(&self) -> Option<Arc<Layout>> {
        self.inner.clone()?.downcast().ok()
    }
}

impl Layout {
    /// The longest start of so many packed bytes that does not end inside an element.
    pub fn whole_elements(&self, bytes: usize) -> usize {
        (0..=bytes).rfind(|&bytes| self.map.signature.elements_in(bytes).is_some()).unwrap_or(0)
    }

    pub(super) fn new(map: TypeMap) -> Result<Arc<Layout>, TypeError> {
        let extents = map.bounds.extents()?;
        let (tile, tile_stride) = map.plan.tile(extents.extent);
        Ok(Arc::new(Layout {
            map,
            extents,
            tile,
            tile_stride,
            is_one_run: false,
            on_device: None,
            conversion: None,
            _owned: Vec::new(),
        }))
    }

    pub fn as_one_run(&self) -> Arc<Layout> {
        Arc::new(self.one_run())
    }

    fn one_run(&self) -> Layout {
        let (tile, tile_stride) = (Plan::run(self.size()), self.size() as isize);
        Layout {
            map: self.map.clone(),
            extents: self.extents,
            tile,
            tile_stride,
            is_one_run: true,
            on_device: None,
            conversion: None,
            _owned: Vec::new(),
        }
    }

    pub fn placed(&self, on_device: OnDevice) -> Arc<Layout> {
        let (map, tile) = (self.map.clone(), self.tile.clone());
        Arc::new(Layout {
            map,
            tile,
            on_device: Some(Box::new(on_device)),
            conversion: None,
            _owned: Vec::new(),
            ..*self
        })
    }

    pub fn converting(&self, conversion: Conversion) -> Arc<Layout> {
        let (map, tile, conversion) = (self.map.clone(), self.tile.clone(), Some(Box::new(conversion)));
        Arc::new(Layout {
            map,
            tile,
            is_one_run: false,
            on_device: None,
            conversion,
            _owned: Vec::new(),
            ..*self
        })
    }

    pub fn signature(&self) -> &Signature {
        &self.map.signature
    }

    pub fn owning(&self, bytes: Vec<u8>) -> Arc<Layout> {
        Arc::new(Layout { _owned: bytes, ..self.one_run() })
    }

    /// That of bytes which are one run.
    pub fn of_bytes() -> &'static Layout {
        static BYTES: OnceLock<Arc<Layout>> = OnceLock::new();
        BYTES.get_or_init(|| Layout::named(Named::Byte).as_one_run())
    }

    pub fn for_each_strip(&self, bytes: Range<usize>, mut visit: impl FnMut(Strip)) {
        walk(&self.tile, self.tile_stride, bytes, |strip| {
            visit(strip);
            ControlFlow::Continue(())
        })
    }

    pub fn digest(&self, bytes: usize) -> Option<Digest> {
        Digest::of(&self.map.signature, bytes)
    }

    #[inline]
    pub(super) fn named(named: Named) -> &'static Arc<Layout> {
        static LAYOUTS: [OnceLock<Arc<Layout>>; Named::ALL.len()] =
            [const { OnceLock::new() }; Named::ALL.len()];
        LAYOUTS[named as usize]
            .get_or_init(|| Layout::new(TypeMap::named(named)).expect("predefined types are small"))
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.map.plan.size()
    }

    /// Where the data of `count` items starts, if it is one run of bytes.
    #[inline]
    pub fn single_run(&self, count: usize) -> Option<isize> {
        let adjacent = count <= 1 || self.extents.extent == self.size() as isize || self.size() == 0;
        self.map.plan.run_offset().filter(|_| adjacent)
    }
}
