//! The fast way for long arrays: a word for each sign and exponent, in which significands add up with no shift.

use rankwire_sys::memory::prefetch;
use rankwire_tuning::fixed::exact_sum::{READ_AHEAD, TABLES};

use super::accumulator::{Accumulator, DIGIT_BITS, head, is_finite, significand};

const HEADS: usize = 1 << 12;
/// The padding keeps one head's bins at different offsets in their pages, where loads would wait for unrelated stores.
const TABLE: usize = HEADS + 72;

/// Neighbours in an array go to different tables, so that equal exponents do not wait for each other.
pub struct Bins(Box<[u64; TABLES * TABLE]>);

impl Bins {
    pub fn new() -> Bins {
        // A thread's stack may be too small for even one table.
        Bins(vec![0; TABLES * TABLE].try_into().expect("it has that length"))
    }

    /// What the bins cannot hold goes to `sum`.
    pub fn add(&mut self, doubles: &[[u8; 8]], sum: &mut Accumulator) {
        let (rows, rest) = doubles.as_chunks::<8>();
        for row in rows {
            // Bins that miss the first-level cache keep the processor from reading far enough ahead by itself.
            prefetch(row.as_ptr().wrapping_byte_add(READ_AHEAD));
            for (place, &double) in row.iter().enumerate() {
                let double = u64::from_le_bytes(double);
                let bin = &mut self.0[place % TABLES * TABLE + head(double)];
                let overflows;
                (*bin, overflows) = bin.overflowing_add(significand(double));
                if overflows {
                    spill(bin, double, sum);
                }
            }
        }
        rest.iter().for_each(|&double| sum.add(u64::from_le_bytes(double)));
        // Their bins cannot tell an infinity from a NaN.
        let mut not_finite = 0;
        for table in self.0.chunks_mut(TABLE) {
            for infinity in [f64::INFINITY, f64::NEG_INFINITY] {
                not_finite |= std::mem::take(&mut table[head(infinity.to_bits())]);
            }
        }
        if not_finite != 0 {
            let doubles = doubles.iter().map(|&double| u64::from_le_bytes(double));
            doubles.filter(|&double| !is_finite(double)).for_each(|double| sum.add(double));
        }
    }

    pub fn empty_into(&self, sum: &mut Accumulator) {
        for table in self.0.chunks(TABLE) {
            for zero in [0.0, -0.0].map(|zero: f64| head(zero.to_bits())) {
                sum.add_significands(zero, table[zero].into());
                // The exponents of each group share a digit. Vector instructions pass the empty ones, which most are.
                let groups = table[zero + 1..zero + HEADS / 2].chunks(DIGIT_BITS);
                for (first, group) in (zero + 1..).step_by(DIGIT_BITS).zip(groups) {
                    if group.iter().fold(0, |any, bin| any | bin) != 0 {
                        sum.add_significands(
                            first,
                            group.iter().rfold(0, |high, &bin| 2 * high + i128::from(bin)),
                        );
                    }
                }
            }
        }
    }
}

/// For a bin that `double` has made wrap. What it held before goes to `sum`, where an infinity or a NaN outweighs it.
#[cold]
#[inline(never)]
fn spill(bin: &mut u64, double: u64, sum: &mut Accumulator) {
    sum.add_significands(head(double), bin.wrapping_sub(significand(double)).into());
    *bin = significand(double);
}
