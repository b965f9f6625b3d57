//! The memory that a target lets others reach.

use std::collections::BTreeMap;

use rankwire_datatype::Strip;
use rankwire_sys::lock::BiasedLock;
use rankwire_sys::region::Region;

use crate::rma::span::Span;
use crate::{Result, ensure, error};

pub enum Exposed {
    Fixed { span: Span, unit: usize, _owner: Option<Region> },
    Dynamic(Attached),
}

impl Exposed {
    /// The memory and its displacement unit. A dynamic window has none that is fixed.
    pub fn fixed_part(&self) -> (Span, usize) {
        match *self {
            Exposed::Fixed { span, unit, .. } => (span, unit),
            Exposed::Dynamic(_) => (Span::EMPTY, 1),
        }
    }

    /// Memory of the window that has those bytes, and its offset. In a dynamic window an offset is an address.
    #[inline]
    fn around(&self, offset: isize, len: usize) -> Option<(isize, Span)> {
        match self {
            Exposed::Fixed { span, .. } => Some((0, *span)),
            Exposed::Dynamic(attached) => attached.around(offset as usize, len),
        }
    }

    pub fn find(&self, offset: isize, len: usize) -> Option<Span> {
        self.around(offset, len).and_then(|(start, span)| span.part(offset.wrapping_sub(start) as usize, len))
    }

    /// Adds the runs of a strip that is not empty, if they all lie in the window.
    #[inline]
    pub fn find_runs(&self, strip: Strip, spans: &mut Vec<Span>) -> Option<()> {
        // In a dynamic window they may lie in different attachments.
        let mut around = (0isize, Span::EMPTY);
        for offset in (0..strip.count).map(|run| strip.offset_of(run)) {
            let within =
                |(start, span): (isize, Span)| span.part(offset.wrapping_sub(start) as usize, strip.len);
            spans.push(within(around).or_else(|| {
                around = self.around(offset, strip.len)?;
                within(around)
            })?);
        }
        Some(())
    }
}

pub struct Attached(BiasedLock<Attachments>);

impl Default for Attached {
    fn default() -> Attached {
        Attached(BiasedLock::new(Attachments::default()))
    }
}

#[derive(Default)]
struct Attachments {
    /// By address.
    spans: BTreeMap<usize, Span>,
    /// The addresses of those without bytes, which may lie anywhere and may repeat.
    empty: Vec<usize>,
}

impl Attached {
    pub fn attach(&self, span: Span) -> Result {
        let (mut attached, base, size) = (self.0.lock(), span.address(), span.len());
        if size == 0 {
            attached.empty.push(base);
            return Ok(());
        }
        let before = attached.spans.range(..base.saturating_add(size)).next_back();
        let is_apart = before.is_none_or(|(start, other)| start + other.len() <= base);
        ensure!(is_apart, RmaAttach, "base is {base:#x} and size is {size}, which overlap attached memory");
        attached.spans.insert(base, span);
        Ok(())
    }

    pub fn detach(&self, base: usize) -> Result {
        let mut attached = self.0.lock();
        if let Some(index) = attached.empty.iter().position(|&address| address == base) {
            attached.empty.swap_remove(index);
            return Ok(());
        }
        let removed = attached.spans.remove(&base).map(drop);
        removed.ok_or_else(|| error!(Base, "base is {base:#x}, where no attached memory starts"))
    }

    /// The attached memory that has those bytes, and where it starts.
    fn around(&self, address: usize, len: usize) -> Option<(isize, Span)> {
        let spans = &self.0.lock().spans;
        let (&start, &(mut span)) = spans.range(..=address).next_back()?;
        while span.part(address - start, len).is_none() {
            // An access may run on into a neighbour.
            span = span.joined(*spans.get(&(start + span.len()))?)?;
        }
        Some((start as isize, span))
    }
}
