//! What is kept of a type map, and the three ways to combine maps that all constructors reduce to.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, OnceLock};

use super::bounds::{Bounds, Extents};
use crate::error::{TypeError, narrow};
use crate::plan::{Plan, Strip, walk};
use crate::signature::Signature;
use crate::{Digest, Named};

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

    pub fn repeated(&self, count: usize, stride: isize) -> Result<TypeMap, TypeError> {
        narrow(count as i128 * self.plan.size() as i128)?;
        Ok(TypeMap {
            bounds: self.bounds.repeated(0, count, stride)?,
            plan: self.plan.repeated(count, stride),
            signature: if count == 0 { Signature::Empty } else { self.signature.clone() },
        })
    }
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

    pub fn push(&mut self, map: &TypeMap, displacement: isize) -> Result<(), TypeError> {
        self.bounds = self.bounds.union(map.bounds.repeated(displacement, 1, 0)?);
        let size = map.plan.size();
        if size == 0 {
            return Ok(());
        }
        self.size = narrow(self.size as i128 + size as i128)? as usize;
        self.plans.push(map.plan.clone().shifted(displacement));
        match self.signatures.last_mut() {
            Some((last, bytes)) if last.is(&map.signature) => *bytes += size,
            _ => self.signatures.push((map.signature.clone(), size)),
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
}

impl Layout {
    /// The longest start of so many packed bytes that does not end inside an element.
    pub fn whole_elements(&self, bytes: usize) -> usize {
        (0..=bytes).rfind(|&bytes| self.map.signature.elements_in(bytes).is_some()).unwrap_or(0)
    }

    pub(super) fn new(map: TypeMap) -> Result<Arc<Layout>, TypeError> {
        let extents = map.bounds.extents()?;
        let (tile, tile_stride) = map.plan.tile(extents.extent);
        Ok(Arc::new(Layout { map, extents, tile, tile_stride, is_one_run: false }))
    }

    pub fn as_one_run(&self) -> Arc<Layout> {
        let (tile, tile_stride) = (Plan::run(self.size()), self.size() as isize);
        Arc::new(Layout { map: self.map.clone(), extents: self.extents, tile, tile_stride, is_one_run: true })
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
