//! The processor's atomic instructions, on words whose width is known only at run time.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

/// One, two, four or eight aligned bytes. A value is in the low bytes of a `u64`.
#[derive(Clone, Copy)]
pub struct Word {
    address: *mut u8,
    width: usize,
}

/// Evaluates `$body` with `$atomic` as the word's atomic integer.
macro_rules! as_atomic {
    ($word:expr, $atomic:ident => $body:expr) => {
        match $word.width {
            8 => as_atomic!($word, AtomicU64, $atomic => $body),
            4 => as_atomic!($word, AtomicU32, $atomic => $body as u64),
            2 => as_atomic!($word, AtomicU16, $atomic => $body as u64),
            _ => as_atomic!($word, AtomicU8, $atomic => $body as u64),
        }
    };
    ($word:expr, $type:ident, $atomic:ident => $body:expr) => {{
        // SAFETY: a word is valid and aligned for its width.
        let $atomic = unsafe { $type::from_ptr($word.address.cast()) };
        $body
    }};
}

/// All that change the word return the value that it had.
impl Word {
    /// # Safety
    /// The bytes are valid for as long as the word is used.
    #[inline(always)]
    pub unsafe fn new(address: *mut u8, width: usize) -> Option<Word> {
        (matches!(width, 1 | 2 | 4 | 8) && address.addr() & (width - 1) == 0)
            .then_some(Word { address, width })
    }

    /// The word that lies `index` words further on.
    ///
    /// # Safety
    /// As for [`Word::new`].
    #[inline(always)]
    pub unsafe fn neighbor(self, index: usize) -> Word {
        Word { address: self.address.wrapping_add(index * self.width), ..self }
    }

    #[inline(always)]
    pub fn load(self) -> u64 {
        as_atomic!(self, atomic => atomic.load(SeqCst))
    }

    #[inline(always)]
    pub fn swap(self, value: u64) -> u64 {
        as_atomic!(self, atomic => atomic.swap(value as _, SeqCst))
    }

    #[inline(always)]
    pub fn add(self, value: u64) -> u64 {
        as_atomic!(self, atomic => atomic.fetch_add(value as _, SeqCst))
    }

    #[inline(always)]
    pub fn compare_and_swap(self, expected: u64, value: u64) -> u64 {
        as_atomic!(self, atomic => {
            atomic.compare_exchange(expected as _, value as _, SeqCst, SeqCst).unwrap_or_else(|found| found)
        })
    }
}

/// The value of a word that holds these bytes.
#[inline(always)]
pub fn value_of(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&all) => u64::from_le_bytes(all),
        None => bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)),
    }
}

/// The reverse of [`value_of`].
#[inline(always)]
pub fn write_value(value: u64, bytes: &mut [u8]) {
    match bytes.first_chunk_mut() {
        Some(all) => *all = value.to_le_bytes(),
        None => bytes.iter_mut().zip(value.to_le_bytes()).for_each(|(byte, new)| *byte = new),
    }
}
