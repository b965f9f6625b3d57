//! What an accumulate or an atomic operation does to the target's elements.
//!
//! Values and operands are packed, as in a message.

use std::ops::Range;

use rankwire_datatype::{Buffer, Kernel, Named, Operator};

use super::span::{Span, gather, scatter};
use super::word::value_of;
use crate::{Result, ensure, error};

#[derive(Clone, Copy)]
pub struct Update {
    pub element: Named,
    /// `None` compares and swaps one element. Its operand is the new value and then the expected one.
    combiner: Option<(Operator, Kernel)>,
}

impl Update {
    #[inline(always)]
    pub fn combine(operator: Operator, element: Named) -> Result<Update> {
        let kernel = Kernel::find(operator, element.for_reducing()).ok_or_else(|| {
            error!(Op, "op is {}, which is not defined for {}", operator.name(), element.name())
        })?;
        Ok(Update { element, combiner: Some((operator, kernel)) })
    }

    #[inline(always)]
    pub fn of(kernel: Kernel) -> Update {
        Update { element: kernel.named(), combiner: Some((kernel.operator(), kernel)) }
    }

    #[inline(always)]
    pub fn compare_and_swap(element: Named) -> Result<Update> {
        let has = |operator| Kernel::find(operator, element).is_some();
        let is_comparable = has(Operator::Bxor) || has(Operator::Lxor) && !has(Operator::Sum);
        ensure!(
            is_comparable,
            Type,
            "datatype is {}, which is not an integer, a logical or a byte",
            element.name()
        );
        Ok(Update { element, combiner: None })
    }

    /// `None` for a compare-and-swap.
    #[inline(always)]
    pub fn operator(self) -> Option<Operator> {
        self.combiner.map(|(operator, _)| operator)
    }

    #[inline(always)]
    pub fn only_reads(self) -> bool {
        self.operator() == Some(Operator::NoOp)
    }

    /// The bytes of operand that go with `len` bytes of the target.
    #[inline(always)]
    pub fn operand_len(self, len: usize) -> usize {
        match self.operator() {
            Some(Operator::NoOp) => 0,
            Some(_) => len,
            None => 2 * len,
        }
    }

    /// Turns the target's values into the new ones.
    pub fn compute(self, values: &mut [u8], operand: &[u8]) {
        assert!(operand.len() == self.operand_len(values.len()));
        match self.combiner {
            Some((Operator::NoOp, _)) => {}
            Some((Operator::Replace, _)) => values.copy_from_slice(operand),
            Some((_, kernel)) if self.element.is_dense() => {
                let (count, values) = (values.len() / self.element.size(), values.as_mut_ptr());
                // SAFETY: both hold that many elements of the kernel's type.
                unsafe { kernel.apply(values, operand.as_ptr(), values, count) }
            }
            Some((_, kernel)) => self.compute_padded(kernel, values, operand),
            None => {
                let (new, expected) = operand.split_at(values.len());
                if values == expected {
                    values.copy_from_slice(new);
                }
            }
        }
    }

    /// A kernel wants pairs with their padding.
    fn compute_padded(self, kernel: Kernel, values: &mut [u8], operand: &[u8]) {
        let count = values.len() / self.element.size();
        let mut rooms = [(); 2].map(|()| vec![0; count * self.element.extent()]);
        let [left, right] = rooms.each_mut().map(|room| room.as_mut_ptr());
        // SAFETY: each room holds that many elements of the kernel's type, and outlives its buffer.
        unsafe {
            let [padded_values, padded_operand] =
                [left, right].map(|room| Buffer::new(room, count, &self.element.into()).into_native());
            padded_values.unpack(0, values);
            padded_operand.unpack(0, operand);
            kernel.apply(left, right, left, count);
            padded_values.pack(0, values);
        }
    }

    /// The kernel, if it can work on the target's elements where they lie.
    #[inline]
    fn kernel_in_place(self) -> Option<Kernel> {
        self.combiner.filter(|_| self.element.is_dense() && !self.only_reads()).map(|(_, kernel)| kernel)
    }

    /// Combines the operand into those bytes of the target's stream, without a copy. Returns false, having done nothing,
    /// if the elements do not allow that.
    #[inline]
    pub fn apply_in_place(self, target: &Buffer, bytes: Range<usize>, mut operand: &[u8]) -> bool {
        let Some((kernel, origin)) = self.kernel_in_place().zip(target.host_origin()) else { return false };
        target.for_each_strip(bytes, |strip| {
            let count = strip.len / self.element.size();
            for run in 0..strip.count {
                let (values, (piece, rest)) =
                    (origin.wrapping_offset(strip.offset_of(run)), operand.split_at(strip.len));
                // SAFETY: the elements lie in the target and in the operand, which the program keeps apart.
                unsafe { kernel.apply(values, piece.as_ptr(), values, count) };
                operand = rest;
            }
        });
        true
    }

    /// Updates memory that nobody else is updating.
    #[inline]
    pub fn apply_alone(self, spans: &[Span], mut operand: &[u8]) {
        if self.kernel_in_place().is_some() && spans.iter().all(|span| span.is_on_host()) {
            for span in spans {
                let (piece, rest) = operand.split_at(span.len());
                self.apply_in_place(&span.buffer(), 0..span.len(), piece);
                operand = rest;
            }
        } else if let [span] = spans
            && let Some(word) =
                span.word().filter(|_| span.len() == self.element.size() && !self.only_reads())
        {
            self.compute_word(word.load(), operand).inspect(|&new| word.store(new));
        } else if !self.only_reads() {
            self.apply_to_copy(spans, operand);
        }
    }

    fn apply_to_copy(self, spans: &[Span], operand: &[u8]) {
        let mut values = vec![0; spans.iter().map(|span| span.len()).sum()];
        gather(spans, &mut values);
        self.compute(&mut values, operand);
        scatter(spans, &values);
    }

    /// The new value of an element that is a word, unless it stays as it is.
    #[inline(always)]
    pub fn compute_word(self, old: u64, operand: &[u8]) -> Option<u64> {
        match self.combiner {
            Some(_) => {
                let mut value = old.to_le_bytes();
                self.compute(&mut value[..self.element.size()], operand);
                Some(u64::from_le_bytes(value))
            }
            None => {
                let (new, expected) = operand.split_at(self.element.size());
                (old == value_of(expected)).then(|| value_of(new))
            }
        }
    }
}
