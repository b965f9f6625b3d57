//! Operands that are reduced where they lie in shared memory, by a predefined operation on a dense type.

use rankwire_datatype::{Buffer, Kernel};
use rankwire_engine::{CollectiveBuffer, Flags};

use crate::coll::{Reduction, order};
use crate::comm::Joined;
use crate::scratch::Scratch;

pub(super) struct Operand {
    pub kernel: Kernel,
    pub count: usize,
    /// It holds `count` items of the kernel's type, which is dense.
    pub data: Buffer,
}

impl Operand {
    #[inline(always)]
    pub fn of(reduction: &Reduction) -> Option<Operand> {
        let (kernel, input) = (reduction.dense_kernel()?, &reduction.input);
        Some(Operand { kernel, count: input.count(), data: input.buffer() })
    }

    #[inline(always)]
    pub fn fits_a_post(&self) -> bool {
        self.data.len() <= Flags::WORDS * 8
    }

    /// The size of an item.
    pub fn item(&self) -> usize {
        self.data.len().checked_div(self.count).unwrap_or(1)
    }
}

/// Reduces the operands of several members, a step at a time.
pub(super) struct Reducer {
    kernel: Kernel,
    item: usize,
    step: usize,
    /// A step's room for each depth of the tree.
    partial_results: Scratch,
}

impl Reducer {
    pub fn new(operand: &Operand, joined: &Joined) -> Reducer {
        let step = joined.tuning.reduce_step.next_multiple_of(CollectiveBuffer::ALIGNMENT);
        let partial_results = Scratch::new((joined.ranks.len().ilog2() as usize - 1) * step);
        Reducer { kernel: operand.kernel, item: operand.item(), step, partial_results }
    }

    /// # Safety
    /// There is an operand, and no more than members. One alone is `out`. Each has `len` bytes of the kernel's items. So has
    /// `out`, which is writable. It is one of the first two, or apart from all.
    pub unsafe fn run(
        &self,
        operands: usize,
        operand: &dyn Fn(usize) -> *const u8,
        out: *mut u8,
        len: usize,
    ) {
        for done in (0..len).step_by(self.step) {
            let count = self.step.min(len - done) / self.item;
            let combine = |left, right, depth: usize| {
                let room = match depth {
                    0 => out.wrapping_add(done),
                    _ => self.partial_results.start().wrapping_add((depth - 1) * self.step),
                };
                // SAFETY: passed on from the caller. A fork has two operands or more, so its depth has a room.
                unsafe { self.kernel.apply(left, right, room, count) };
                room.cast_const()
            };
            order::fold(0..operands, 0, |place, _| operand(place).wrapping_add(done), combine);
        }
    }
}
