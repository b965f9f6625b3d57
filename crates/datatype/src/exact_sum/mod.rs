//! Sums of doubles with one rounding, at the end.
//!
//! Every finite double is a whole multiple of 2^-1074, so a long integer in that unit holds any sum of them exactly: a
//! superaccumulator. There is no floating-point instruction here, so no rounding mode or flushing to zero matters.

mod accumulator;
mod bins;
#[cfg(test)]
mod tests;

use rankwire_tuning::fixed::exact_sum::{LEAST_BINNED, PIECE};

use crate::named::{Format, Storage};
use crate::{Buffer, Datatype};
use accumulator::{Accumulator, WORDS};
use bins::Bins;

/// The exact sum of some doubles, in words. Those of up to 2^31 such sums add up, word by word and wrapping, to those of
/// their total.
#[derive(Clone, Copy, Debug)]
pub struct ExactSum(pub [u64; WORDS]);

// The accumulator is large, and a thread's stack may be small: it stays out of the frames above the reduction.
impl ExactSum {
    /// Whether all the type's data is doubles.
    pub fn takes(datatype: &Datatype) -> bool {
        datatype.element().is_some_and(|named| named.storage() == Storage::Real(Format::Binary64))
    }

    /// The sum of the doubles that make up the buffer's stream.
    #[inline(never)]
    pub fn of(buffer: &Buffer) -> ExactSum {
        let (len, mut sum) = (buffer.len(), Accumulator::new());
        let mut bins = (len >= LEAST_BINNED).then(Bins::new);
        let (buffer, mut packed) = (buffer.pipelined(len), Vec::new());
        for start in (0..len).step_by(PIECE) {
            let piece = start..len.min(start + PIECE);
            let bytes = buffer.as_slice(piece.clone()).unwrap_or_else(|| {
                packed.resize(piece.len(), 0);
                buffer.pack(start, &mut packed);
                &packed
            });
            let (doubles, _) = bytes.as_chunks();
            sum.note_zeros(doubles);
            match &mut bins {
                Some(bins) => bins.add(doubles, &mut sum),
                None => doubles.iter().for_each(|&double| sum.add(u64::from_le_bytes(double))),
            }
            sum.carry();
        }
        if let Some(bins) = &bins {
            bins.empty_into(&mut sum);
        }
        ExactSum(sum.words())
    }

    /// The nearest double, or the even one of two.
    #[inline(never)]
    pub fn round(&self) -> f64 {
        f64::from_bits(Accumulator::from_words(&self.0).round())
    }
}
