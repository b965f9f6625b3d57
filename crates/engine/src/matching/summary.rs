//! Counts of patterns, which show in a few instructions that none of them admits a message.

use super::envelope::{ANY_TAG, Envelope};

pub struct Summary {
    any_tag: u32,
    /// Each of these is indexed by a byte of its key.
    by_tag: [u32; 256],
    by_context: [u32; 256],
}

impl Default for Summary {
    fn default() -> Summary {
        Summary { any_tag: 0, by_tag: [0; 256], by_context: [0; 256] }
    }
}

#[inline(always)]
fn places_of(envelope: &Envelope) -> (usize, usize) {
    (usize::from(envelope.tag as u8), usize::from((envelope.context ^ envelope.context >> 8) as u8))
}

impl Summary {
    /// `change` is 1 for a pattern that comes, and -1 for one that goes.
    #[inline(always)]
    pub fn count(&mut self, pattern: &Envelope, change: i32) {
        let (tag, context) = places_of(pattern);
        let of_tag = if pattern.tag == ANY_TAG { &mut self.any_tag } else { &mut self.by_tag[tag] };
        for count in [of_tag, &mut self.by_context[context]] {
            *count = count.wrapping_add_signed(change);
        }
    }

    /// It may say so needlessly.
    #[inline(always)]
    pub fn may_admit(&self, message: &Envelope) -> bool {
        let (tag, context) = places_of(message);
        self.by_tag[tag] | self.any_tag != 0 && self.by_context[context] != 0
    }
}
