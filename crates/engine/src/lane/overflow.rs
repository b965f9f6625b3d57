//! Batches of receives that push each other out of the caches, as those of a crowd's long alltoall do.
//!
//! Their data is stored past the caches, which leaves those to the data that is still to be sent.

use super::stores::{BEYOND_CACHES, LEAST_CHUNK};

/// For all that the ranks of one core receive. They send as much again.
const TOO_MUCH: usize = BEYOND_CACHES / 2;
/// Fewer do not hide each other's handshakes.
const LEAST_BATCH: usize = 4;

#[derive(Default)]
pub struct Overflow {
    /// So many of the posted receives belong to such a batch.
    receives_left: usize,
}

impl Overflow {
    /// A message of that length has matched. The receives that are still `posted` are taken to be as long, and the
    /// other ranks on the core to do as we do.
    pub fn includes(&mut self, len: usize, posted: usize, ranks_per_core: usize) -> bool {
        if ranks_per_core == 1 || len < LEAST_CHUNK {
            return false;
        }
        let batch = posted + 1;
        let is_too_much = batch >= LEAST_BATCH && len.saturating_mul(batch * ranks_per_core) >= TOO_MUCH;
        let receives = if is_too_much { batch } else { self.receives_left.min(batch) };
        self.receives_left = receives.saturating_sub(1);
        receives > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_overflows_as_a_whole_and_only_in_a_crowd() {
        let mut overflow = Overflow::default();
        let mut count =
            |len, batch, ranks| (0..batch).rev().filter(|&left| overflow.includes(len, left, ranks)).count();
        assert_eq!(count(64 << 10, 15, 8), 15);
        assert_eq!(count(32 << 10, 15, 8), 0);
        assert_eq!(count(LEAST_CHUNK - 1, 1000, 8), 0);
        assert_eq!(count(1 << 20, 3, 8), 0);
        assert_eq!(count(1 << 20, 64, 1), 0);
    }
}
