//! Loads and stores of elements whose width is known only at run time, with no call to `memcpy`.

/// One, two, four or eight bytes at any address. A value is in the low bytes of a `u64`.
#[derive(Clone, Copy)]
pub struct Word {
    address: *mut u8,
    width: usize,
}

/// Neither access is atomic: the caller has the element's lock.
impl Word {
    /// # Safety
    /// The bytes are valid for as long as the word is used.
    #[inline(always)]
    pub unsafe fn new(address: *mut u8, width: usize) -> Option<Word> {
        matches!(width, 1 | 2 | 4 | 8).then_some(Word { address, width })
    }

    #[inline(always)]
    pub fn load(self) -> u64 {
        // SAFETY: a word is valid for its width.
        unsafe {
            match self.width {
                8 => self.address.cast::<u64>().read_unaligned(),
                4 => self.address.cast::<u32>().read_unaligned().into(),
                2 => self.address.cast::<u16>().read_unaligned().into(),
                _ => self.address.read().into(),
            }
        }
    }

    #[inline(always)]
    pub fn store(self, value: u64) {
        // SAFETY: a word is valid for its width.
        unsafe {
            match self.width {
                8 => self.address.cast::<u64>().write_unaligned(value),
                4 => self.address.cast::<u32>().write_unaligned(value as u32),
                2 => self.address.cast::<u16>().write_unaligned(value as u16),
                _ => self.address.write(value as u8),
            }
        }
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
