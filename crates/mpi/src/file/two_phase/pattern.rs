//! Which bytes of a window are one rank's or one clique's, in few words if they are regular.

use std::ops::Range;

/// Each two words are a [`Stride`].
pub struct Pattern(Vec<u64>);

/// Runs of one length, evenly spaced.
#[derive(Clone, Copy)]
struct Stride {
    start: u32,
    len: u32,
    step: u32,
    count: u32,
}

impl Stride {
    fn to_words(self) -> [u64; 2] {
        [(self.start, self.len), (self.step, self.count)]
            .map(|(high, low)| u64::from(high) << 32 | u64::from(low))
    }

    fn from_words(&[run, repeat]: &[u64; 2]) -> Stride {
        Stride {
            start: (run >> 32) as u32,
            len: run as u32,
            step: (repeat >> 32) as u32,
            count: repeat as u32,
        }
    }

    /// Takes in a later run, if that is its next.
    fn extend(&mut self, start: u32, len: u32) -> bool {
        let step = if self.count == 1 { start - self.start } else { self.step };
        let is_next = len == self.len && start - self.start == self.count * step;
        if is_next {
            (self.step, self.count) = (step, self.count + 1);
        }
        is_next
    }
}

impl Pattern {
    /// The runs ascend, and lie in the window that starts at `origin`.
    pub fn describe(runs: impl Iterator<Item = (u64, usize)>, origin: u64) -> Pattern {
        let mut strides: Vec<Stride> = Vec::new();
        for (offset, len) in runs {
            let (start, len) = ((offset - origin) as u32, len as u32);
            if !strides.last_mut().is_some_and(|last| last.extend(start, len)) {
                strides.push(Stride { start, len, step: 0, count: 1 });
            }
        }
        Pattern(strides.into_iter().flat_map(Stride::to_words).collect())
    }

    /// That of their data, one after another.
    pub fn join<'a>(patterns: impl Iterator<Item = &'a Pattern>) -> Pattern {
        Pattern(patterns.flat_map(Pattern::words).copied().collect())
    }

    pub fn words(&self) -> &[u64] {
        &self.0
    }

    fn strides(&self) -> impl Iterator<Item = Stride> {
        self.0.as_chunks().0.iter().map(Stride::from_words)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.strides().map(|stride| stride.len as usize * stride.count as usize).sum()
    }

    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        self.strides().flat_map(|Stride { start, len, step, count }| {
            (0..count)
                .map(move |index| (start + index * step) as usize..(start + index * step + len) as usize)
        })
    }
}

impl From<Vec<u64>> for Pattern {
    fn from(words: Vec<u64>) -> Pattern {
        Pattern(words)
    }
}
