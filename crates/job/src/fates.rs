//! Where a sender that cancels and a receiver that matches settle who came first, with no message.
//!
//! Each word belongs to one entry of the sender's table of operations, and names a send by that entry's generation.

use rankwire_sys::sync::{AtomicU64, Ordering};

/// The entries that have a word. Sends with a higher index need their receiver's answer.
const WORDS: usize = if cfg!(loom) { 1 } else { 64 };

const MATCHED: u64 = 1;
const CANCELLED: u64 = 2;

#[cfg_attr(loom, derive(Default))]
#[repr(C, align(128))]
pub struct Fates([AtomicU64; WORDS]);

/// One send's word. It orders nothing but itself.
pub struct Fate<'a> {
    word: &'a AtomicU64,
    name: u64,
}

impl Fates {
    pub fn of(&self, index: u32, generation: u32) -> Option<Fate<'_>> {
        Some(Fate { word: self.0.get(index as usize)?, name: u64::from(generation) << 2 })
    }
}

impl Fate<'_> {
    /// Sets the word, unless an earlier cancellation still needs it or `is_late`. Returns what it held then.
    fn settle(&self, fate: u64, is_late: impl Fn(u64) -> bool) -> Result<u64, u64> {
        let change = |word| (word & CANCELLED == 0 && !is_late(word)).then_some(self.name | fate);
        self.word.fetch_update(Ordering::Relaxed, Ordering::Relaxed, change)
    }

    /// For the receiver. Returns false if the send has been cancelled.
    pub fn try_match(&self) -> bool {
        self.settle(MATCHED, |_| false) != Err(self.name | CANCELLED)
    }

    /// For the sender. Returns false if the send may have matched.
    pub fn try_cancel(&self) -> bool {
        self.settle(CANCELLED, |word| word == self.name | MATCHED).is_ok()
    }

    pub fn is_cancelled(&self) -> bool {
        self.word.load(Ordering::Relaxed) == self.name | CANCELLED
    }

    /// Frees the word once the receiver has dropped the cancelled send. `heir` is the generation of the operation that
    /// has the entry now, which may have matched meanwhile and left no mark.
    pub fn bequeath(&self, heir: Option<u32>) {
        self.word.store(heir.map_or(0, |heir| u64::from(heir) << 2 | MATCHED), Ordering::Relaxed);
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_send_is_either_matched_or_cancelled() {
        rankwire_sys::sync::check_model(|| {
            let fates = Arc::new(Fates::default());
            let theirs = fates.clone();
            let receiver = loom::thread::spawn(move || theirs.of(0, 7).unwrap().try_match());
            assert_ne!(fates.of(0, 7).unwrap().try_cancel(), receiver.join().unwrap());
        });
    }
}
