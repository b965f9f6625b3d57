//! The memory that a target lets others reach.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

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

    /// In a dynamic window the offset is an address.
    pub fn find(&self, offset: usize, len: usize) -> Option<Span> {
        match self {
            Exposed::Fixed { span, .. } => span.part(offset, len),
            Exposed::Dynamic(attached) => attached.find(offset, len),
        }
    }
}

#[derive(Default)]
pub struct Attached(Mutex<Attachments>);

#[derive(Default)]
struct Attachments {
    /// By address.
    spans: BTreeMap<usize, Span>,
    /// The addresses of those without bytes, which may lie anywhere and may repeat.
    empty: Vec<usize>,
}

impl Attached {
    fn lock(&self) -> MutexGuard<'_, Attachments> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn attach(&self, span: Span) -> Result {
        let (mut attached, base, size) = (self.lock(), span.address(), span.len());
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
        let mut attached = self.lock();
        if let Some(index) = attached.empty.iter().position(|&address| address == base) {
            attached.empty.swap_remove(index);
            return Ok(());
        }
        let removed = attached.spans.remove(&base).map(drop);
        removed.ok_or_else(|| error!(Base, "base is {base:#x}, where no attached memory starts"))
    }

    fn find(&self, address: usize, len: usize) -> Option<Span> {
        let spans = &self.lock().spans;
        let (&start, &(mut span)) = spans.range(..=address).next_back()?;
        loop {
            if let Some(part) = span.part(address - start, len) {
                return Some(part);
            }
            // An access may run on into a neighbour.
            span = span.joined(*spans.get(&(start + span.len()))?)?;
        }
    }
}
