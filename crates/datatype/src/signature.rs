//! Type signatures: which basic elements a packed stream consists of.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use crate::{LongDouble, Named};

/// A pattern of elements that repeats for as long as the stream lasts. Repeating a type therefore
/// leaves its signature as it is.
#[derive(Clone)]
pub(crate) enum Signature {
    Empty,
    Uniform(Named),
    Mixed(Arc<Mixed>),
}

pub(crate) struct Mixed {
    parts: Vec<Part>,
    period: Amount,
    has_long_double: bool,
}

/// Whole periods of another signature.
struct Part {
    signature: Signature,
    periods: usize,
    before: Amount,
}

/// A length of stream, in three units.
#[derive(Clone, Copy, Default)]
pub(crate) struct Amount {
    pub bytes: usize,
    pub elements: usize,
    pub external32_bytes: usize,
}

impl Signature {
    pub fn of(named: Named) -> Signature {
        if named.size() == 0 { Signature::Empty } else { Signature::Uniform(named) }
    }

    /// Joins streams, each given as its signature and its length in bytes, which is not 0.
    pub fn sequence(mut streams: Vec<(Signature, usize)>) -> Signature {
        if streams.len() <= 1 {
            return streams.pop().map_or(Signature::Empty, |(signature, _)| signature);
        }
        let mut total = Amount::default();
        let has_long_double = streams.iter().any(|(signature, _)| signature.has_long_double());
        let parts = streams.into_iter().map(|(signature, bytes)| {
            let (before, period) = (total, signature.period());
            let periods = bytes / period.bytes;
            total.bytes += bytes;
            total.elements += periods * period.elements;
            total.external32_bytes += periods * period.external32_bytes;
            Part { signature, periods, before }
        });
        Signature::Mixed(Arc::new(Mixed { parts: parts.collect(), period: total, has_long_double }))
    }

    /// Whether the two are known to be equal without looking inside.
    pub fn is(&self, other: &Signature) -> bool {
        match (self, other) {
            (Signature::Uniform(a), Signature::Uniform(b)) => a == b,
            (Signature::Mixed(a), Signature::Mixed(b)) => Arc::ptr_eq(a, b),
            _ => false,
        }
    }

    #[inline]
    pub fn element(&self) -> Option<Named> {
        match self {
            Signature::Uniform(named) => Some(*named),
            _ => None,
        }
    }

    pub fn has_long_double(&self) -> bool {
        match self {
            Signature::Empty => false,
            Signature::Uniform(named) => named.long_doubles() > 0,
            Signature::Mixed(mixed) => mixed.has_long_double,
        }
    }

    /// The bytes of each `long double` that has any of these bytes of the stream.
    pub fn long_doubles(&self, bytes: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let mut next = bytes.start;
        let stretches = std::iter::from_fn(move || {
            let (stretch, is_long_double) = (next < bytes.end).then(|| self.stretch_at(next))?;
            next = stretch.end;
            Some(is_long_double.then_some(stretch))
        });
        stretches.flatten()
    }

    /// The `long double` that has that byte of the stream, or else a stretch with that byte that has none.
    fn stretch_at(&self, offset: usize) -> (Range<usize>, bool) {
        let (mut signature, mut start, mut end) = (self, 0, usize::MAX);
        while signature.has_long_double() {
            let period = signature.period().bytes;
            start = offset - (offset - start) % period;
            let Signature::Mixed(mixed) = signature else {
                // What is shorter is the index of a pair.
                let first = offset - (offset - start) % LongDouble::SIZE;
                let stretch = first..(first + LongDouble::SIZE).min(start + period);
                return (stretch.clone(), stretch.len() == LongDouble::SIZE);
            };
            let part = &mixed.parts[mixed.parts.partition_point(|it| it.before.bytes <= offset - start) - 1];
            (signature, start) = (&part.signature, start + part.before.bytes);
            end = start + part.periods * signature.period().bytes;
        }
        (start..end, false)
    }

    pub fn period(&self) -> Amount {
        match self {
            Signature::Empty => Amount::default(),
            Signature::Uniform(named) => Amount {
                bytes: named.size(),
                elements: if named.pair().is_some() { 2 } else { 1 },
                external32_bytes: named.external32_size(),
            },
            Signature::Mixed(mixed) => mixed.period,
        }
    }

    pub fn elements_in(&self, bytes: usize) -> Option<usize> {
        self.convert(bytes, |amount| amount.bytes, |amount| amount.elements)
    }

    pub fn bytes_of_elements(&self, elements: usize) -> usize {
        self.convert(elements, |amount| amount.elements, |amount| amount.bytes).unwrap_or(0)
    }

    /// Converts the length of a prefix of the stream between units, unless it ends inside an element.
    fn convert(&self, mut left: usize, from: fn(Amount) -> usize, to: fn(Amount) -> usize) -> Option<usize> {
        let mut converted = 0usize;
        let mut signature = self;
        while left > 0 {
            let period = signature.period();
            converted = converted.saturating_add(left.checked_div(from(period))?.saturating_mul(to(period)));
            left %= from(period);
            let passed = match signature {
                _ if left == 0 => break,
                Signature::Mixed(mixed) => {
                    let part =
                        &mixed.parts[mixed.parts.partition_point(|part| from(part.before) <= left) - 1];
                    signature = &part.signature;
                    part.before
                }
                _ => {
                    let (value, _) = signature.element()?.pair()?;
                    Some(Signature::Uniform(value).period()).filter(|&value| from(value) == left)?
                }
            };
            left -= from(passed);
            converted = converted.saturating_add(to(passed));
        }
        Some(converted)
    }

    /// Visits, in order, each run of like elements in `periods` periods. Pairs are taken apart.
    pub fn try_for_each_run<E>(
        &self,
        periods: usize,
        mut visit: impl FnMut(Named, usize) -> Result<(), E>,
    ) -> Result<(), E> {
        // The mixed signatures being walked, each as its parts still to come, over all periods.
        let mut stack = Vec::new();
        let mut next = (self, periods);
        loop {
            match next {
                (Signature::Empty, _) => {}
                (Signature::Uniform(named), count) => match named.pair() {
                    None => visit(*named, count)?,
                    Some((value, index)) if value == index => visit(value, 2 * count)?,
                    Some((value, index)) => {
                        (0..count).try_for_each(|_| visit(value, 1).and_then(|()| visit(index, 1)))?
                    }
                },
                (Signature::Mixed(mixed), count) => {
                    stack.push(mixed.parts.iter().cycle().take(count * mixed.parts.len()))
                }
            }
            next = loop {
                let Some(parts) = stack.last_mut() else { return Ok(()) };
                match parts.next() {
                    Some(part) => break (&part.signature, part.periods),
                    None => stack.pop(),
                };
            };
        }
    }
}

/// Frees nested signatures with a loop, since they can be deeper than the stack.
impl Drop for Mixed {
    fn drop(&mut self) {
        let mut pending = mem::take(&mut self.parts);
        while let Some(part) = pending.pop() {
            if let Signature::Mixed(mixed) = part.signature
                && let Some(mut mixed) = Arc::into_inner(mixed)
            {
                pending.append(&mut mixed.parts);
            }
        }
    }
}
