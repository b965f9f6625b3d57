//! The memory of unexpected messages that have been received. `malloc` would give it back to the kernel, and
//! the next message would pay for its pages again.

use std::collections::VecDeque;

use rankwire_tuning::Messages;

#[derive(Default)]
pub struct Spares {
    /// The oldest first.
    buffers: VecDeque<Vec<u8>>,
    bytes: usize,
}

impl Spares {
    /// An empty vector with room for that many bytes.
    pub fn take(&mut self, len: usize) -> Vec<u8> {
        // Credit counts only `len`, so a short message must not hold much more.
        let suits = |spare: &Vec<u8>| (len..=len + len / 4).contains(&spare.capacity());
        let spare = self.buffers.iter().rposition(suits).and_then(|place| self.buffers.remove(place));
        spare.inspect(|spare| self.bytes -= spare.capacity()).unwrap_or_else(|| Vec::with_capacity(len))
    }

    pub fn keep(&mut self, tuning: &Messages, mut bytes: Vec<u8>) {
        if (tuning.least_spare..=tuning.longest_spare).contains(&bytes.capacity()) {
            bytes.clear();
            self.bytes += bytes.capacity();
            self.buffers.push_back(bytes);
            while self.bytes > tuning.spare_bytes
                && let Some(oldest) = self.buffers.pop_front()
            {
                self.bytes -= oldest.capacity();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_so_many_bytes_of_middle_length_and_lends_only_close_fits() {
        let mut spares = Spares::default();
        for kibibytes in [20, 300, 512, 512, 32, 64, 128, 512, 1, 513] {
            spares.keep(&rankwire_tuning::Tuning::of_cores(2, 2).message, vec![1; kibibytes << 10]);
        }
        let taken = [18, 60, 60, 90, 500, 513].map(|kibibytes| spares.take(kibibytes << 10));
        assert_eq!(taken.each_ref().map(|bytes| bytes.capacity() >> 10), [18, 64, 60, 90, 512, 513]);
        assert!(taken.iter().all(Vec::is_empty) && spares.bytes == (512 + 512 + 32 + 128) << 10);
    }
}
