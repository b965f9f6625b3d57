//! Where a sender that cancels and a receiver that matches settle who came first, with no message.
//!
//! Each word belongs to one entry of the sender's table of operations, and names a send by that entry's generation.
//! Until its first cancellation the sender leaves the word alone, which keeps it in the receiver's cache. From then on
//! it is *strict*: a send stands only if the word names it, so any number of cancelled ones may be on their way.

use rankwire_sys::sync::{AtomicU64, Ordering};

/// The entries that have a word. Sends with a higher index need their receiver's answer.
const WORDS: usize = if cfg!(loom) { 1 } else { 64 };

const MATCHED: u64 = 1;
const CANCELLED: u64 = 2;
const STRICT: u64 = 4;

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
        Some(Fate { word: self.0.get(index as usize)?, name: u64::from(generation) << 3 })
    }
}

impl Fate<'_> {
    fn stands_in(&self, word: u64) -> bool {
        word & STRICT == 0 || word & !MATCHED == self.name | STRICT
    }

    fn settle(&self, change: impl Fn(u64) -> Option<u64>) -> bool {
        self.word.fetch_update(Ordering::Relaxed, Ordering::Relaxed, change).is_ok()
    }

    /// For a sender that has ever cancelled, before it announces a send.
    pub fn open(&self) {
        self.word.store(self.name | STRICT, Ordering::Relaxed);
    }

    /// For the receiver. Returns false if the send has been cancelled.
    pub fn try_match(&self) -> bool {
        self.settle(|word| self.stands_in(word).then_some(self.name | MATCHED | word & STRICT))
    }

    /// For the sender. Returns false if the send has matched.
    pub fn try_cancel(&self) -> bool {
        self.settle(|word| (word & !STRICT != self.name | MATCHED).then_some(self.name | CANCELLED | STRICT))
    }

    pub fn is_cancelled(&self) -> bool {
        !self.stands_in(self.word.load(Ordering::Relaxed))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn cancelled_sends_stay_so_while_their_entry_is_used_again() {
        let fates = Fates([const { AtomicU64::new(0) }; WORDS]);
        let [first, second, third] = [0, 1, 2].map(|generation| fates.of(3, generation).unwrap());
        assert!(first.try_cancel());
        second.open();
        assert!(second.try_cancel());
        third.open();
        assert_eq!([&first, &second, &third].map(Fate::try_match), [false, false, true]);
        assert!(!third.try_cancel() && first.is_cancelled() && !third.is_cancelled());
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
