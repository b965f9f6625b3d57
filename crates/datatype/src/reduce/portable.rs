//! Reductions of `long double` that give the same value on unlike processors.

use super::loops::Loop;
use super::table::located;
use super::wide::Binary128;
use super::{Kernel, Operator};
use crate::{LongDouble, Named, x87};

/// It works on the streams of a heterogeneous job, in binary128.
#[derive(Clone, Copy)]
pub struct PortableKernel {
    run: Loop,
    named: Named,
    /// The format that operands and results are rounded to.
    precision: LongDouble,
}

impl PortableKernel {
    /// `None` unless the kernel's type has a `long double`.
    pub fn like(kernel: Kernel, precision: LongDouble) -> Option<PortableKernel> {
        let Kernel { operator, named, .. } = kernel;
        let run = match (named.long_doubles(), operator) {
            (0, _) => return None,
            (_, Operator::Minloc | Operator::Maxloc) => located::<Binary128, i32>(operator)[0],
            (1, _) => Kernel::find(operator, Named::Real16)?.run,
            _ => Kernel::find(operator, Named::Complex32)?.run,
        };
        Some(PortableKernel { run, named, precision })
    }

    /// Sets each item of `right` to that of `left` combined with it.
    pub fn apply(self, left: &[u8], right: &mut [u8]) {
        let size = self.named.size();
        for (left, right) in left.chunks_exact(size).zip(right.chunks_exact_mut(size)) {
            let [left, mut result] = [left, right].map(|packed| {
                let mut item = [[0; LongDouble::SIZE]; 2];
                item.as_flattened_mut()[..size].copy_from_slice(packed);
                self.round(item)
            });
            let out = result.as_mut_ptr().cast();
            // SAFETY: each has room for an item of any of those types. A pair's index follows its value in memory too.
            unsafe { (self.run)(left.as_ptr().cast(), out, out, 1) };
            right.copy_from_slice(&self.round(result).as_flattened()[..size]);
        }
    }

    fn round(self, mut item: [[u8; LongDouble::SIZE]; 2]) -> [[u8; LongDouble::SIZE]; 2] {
        if self.precision == LongDouble::X87 {
            for number in &mut item[..self.named.long_doubles()] {
                *number = x87::to_binary128(x87::from_binary128(u128::from_le_bytes(*number))).to_le_bytes();
            }
        }
        item
    }
}
