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
        let kernel = Kernel::find(operator, element).ok_or_else(|| {
            error!(Op, "op is {}, which is not defined for {}", operator.name(), element.name())
        })?;
        Ok(Update { element, combiner: Some((operator, kernel)) })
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

    /// Packs the operand for the target's bytes from `position` on.
    pub fn pack_operand(self, origin: &Buffer, position: usize, operand: &mut [u8]) {
        if !self.only_reads() {
            origin.pack(position, operand);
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
                [left, right].map(|room| Buffer::new(room, count, &self.element.into()));
            padded_values.unpack(0, values);
            padded_operand.unpack(0, operand);
            kernel.apply(left, right, left, count);
            padded_values.pack(0, values);
        }
    }

    /// Combines those bytes of two buffers without a copy. Returns false if they do not allow that.
    pub fn apply_in_place(self, target: &Buffer, origin: &Buffer, bytes: Range<usize>) -> bool {
        let is_plain = self.element.is_dense() && !self.only_reads();
        let (true, Some((_, kernel)), Some(values), Some(operand)) =
            (is_plain, self.combiner, target.host_address(), origin.host_address())
        else {
            return false;
        };
        assert!(bytes.end <= target.len().min(origin.len()));
        let [values, operand] = [values, operand].map(|start| start.wrapping_add(bytes.start));
        // SAFETY: the elements lie in both buffers, which the program keeps apart.
        unsafe { kernel.apply(values, operand, values, bytes.len() / self.element.size()) };
        true
    }

    /// Updates memory that nobody else is updating. `values` is room for as many bytes as the spans have.
    pub fn apply_alone(self, spans: &[Span], operand: &[u8], values: &mut [u8], old: Option<&mut [u8]>) {
        gather(spans, values);
        if let Some(old) = old {
            old.copy_from_slice(values);
        }
        if !self.only_reads() {
            self.compute(values, operand);
            scatter(spans, values);
        }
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
