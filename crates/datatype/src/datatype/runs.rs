//! The runs of an array, one at a time.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use rankwire_tuning::fixed::copy::LISTED_STRIPS;

use super::layout::Layout;
use crate::plan::{Strip, walk};

/// Lists the strips of some bytes a batch at a time, and hands out their runs. Runs that touch are joined.
pub(super) struct Runs {
    layout: Arc<Layout>,
    /// The bytes after the batch.
    unlisted: Range<usize>,
    batch: [Strip; LISTED_STRIPS],
    /// The strips of the batch that come after `strip`.
    unread: Range<usize>,
    /// It starts with the next run. Its count is 0 at the end.
    strip: Strip,
}

impl Runs {
    pub fn new(layout: Arc<Layout>, bytes: Range<usize>) -> Runs {
        let strip = Strip::default();
        let mut runs = Runs { layout, unlisted: bytes, batch: [strip; LISTED_STRIPS], unread: 0..0, strip };
        runs.next_batch();
        runs
    }

    #[inline]
    fn pass_run(&mut self) {
        self.strip.offset = self.strip.offset_of(1);
        self.strip.count -= 1;
        if self.strip.count == 0 {
            match self.unread.next() {
                Some(index) => self.strip = self.batch[index],
                None => self.next_batch(),
            }
        }
    }

    fn next_batch(&mut self) {
        let mut listed = 0;
        walk(&self.layout.tile, self.layout.tile_stride, self.unlisted.clone(), |strip| {
            self.unlisted.start += strip.len * strip.count;
            self.batch[listed] = strip;
            listed += 1;
            if listed < LISTED_STRIPS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        if listed > 0 {
            (self.strip, self.unread) = (self.batch[0], 1..listed);
        }
    }
}

impl Iterator for Runs {
    type Item = (isize, usize);

    #[inline]
    fn next(&mut self) -> Option<(isize, usize)> {
        let (start, mut len) = (self.strip.offset, 0);
        while self.strip.count > 0 && self.strip.offset == start.wrapping_add_unsigned(len) {
            len += self.strip.len;
            self.pass_run();
        }
        (len > 0).then_some((start, len))
    }
}
