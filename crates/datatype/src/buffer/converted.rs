//! Buffers whose stream has each `long double` in a format that unlike processors have agreed on.

use std::borrow::Cow;
use std::ops::Range;
use std::ptr;

use rankwire_sys::mutex::lock;
use rankwire_tuning::fixed::copy::STAGED;

use super::Buffer;
use crate::datatype::{Conversion, Layout};
use crate::{LongDouble, x87};

type Number = [u8; LongDouble::SIZE];

fn convert(number: &mut [u8], from: LongDouble, to: LongDouble) {
    let number: &mut Number = number.try_into().expect("it is a whole number");
    let change = match (from, to) {
        (LongDouble::X87, LongDouble::Binary128) => x87::to_binary128,
        (LongDouble::Binary128, LongDouble::X87) => x87::from_binary128,
        _ => return,
    };
    *number = change(u128::from_le_bytes(*number)).to_le_bytes();
}

/// The bytes that a number and a piece of the stream have in common, counted from the start of each.
fn overlap(number: &Range<usize>, piece: &Range<usize>) -> [Range<usize>; 2] {
    let (start, end) = (number.start.max(piece.start), number.end.min(piece.end));
    [number, piece].map(|it| start - it.start..end - it.start)
}

impl Buffer {
    /// `layout` has its signature.
    #[cold]
    pub(super) fn converted(self, layout: &Layout, format: LongDouble) -> Buffer {
        let conversion = Conversion { format, native: self.layout, unfinished: Default::default() };
        Buffer { layout: Some(layout.converting(conversion)), ..self }
    }

    #[inline(always)]
    pub(super) fn conversion(&self) -> Option<(&Layout, &Conversion)> {
        let layout = self.layout.as_deref()?;
        Some((layout, layout.conversion.as_deref()?))
    }

    /// The same memory, with its own bytes for a stream. That is what files and windows hold.
    #[inline(always)]
    pub fn native(&self) -> Cow<'_, Buffer> {
        match self.conversion() {
            Some((_, conversion)) => Cow::Owned(Buffer { layout: conversion.native.clone(), ..*self }),
            None => Cow::Borrowed(self),
        }
    }

    #[inline(always)]
    pub fn into_native(self) -> Buffer {
        if self.conversion().is_some() { self.native().into_owned() } else { self }
    }

    /// The same memory, with the stream that it would have on a processor with that format. Only a heterogeneous job
    /// knows where its `long double`s are, and only that asks for the format.
    #[inline(always)]
    pub fn stored_as(&self, format: impl FnOnce() -> LongDouble) -> Cow<'_, Buffer> {
        match self.conversion().map(|(layout, _)| (layout, format())) {
            Some((layout, format)) if format != LongDouble::NATIVE => {
                Cow::Owned(self.native().into_owned().converted(layout, format))
            }
            _ => self.native(),
        }
    }

    /// It takes a buffer in parts, so that the paths for plain ones can keep theirs in registers.
    ///
    /// # Safety
    /// The parts are those of one buffer, and `packed` is valid for `len` bytes.
    #[cold]
    #[inline(never)]
    pub(super) unsafe fn transfer_converting(
        layout: &Layout,
        (base, whole): (*mut u8, usize),
        unpacks: bool,
        offset: usize,
        packed: *mut u8,
        len: usize,
    ) {
        let conversion = layout.conversion.as_deref().expect("the caller has looked");
        let native = Buffer { base, len: whole, layout: conversion.native.clone() };
        let mut room = vec![0; len.min(STAGED)];
        for done in (0..len).step_by(STAGED) {
            let (piece, there) = (&mut room[..STAGED.min(len - done)], packed.wrapping_add(done));
            if unpacks {
                // SAFETY: passed on from the caller.
                unsafe { ptr::copy_nonoverlapping(there, piece.as_mut_ptr(), piece.len()) };
                native.unpack_converting((layout, conversion), offset + done, piece);
            } else {
                native.pack_converting((layout, conversion), offset + done, piece);
                // SAFETY: as above.
                unsafe { ptr::copy_nonoverlapping(piece.as_ptr(), there, piece.len()) };
            }
        }
    }

    fn pack_converting(&self, (layout, conversion): (&Layout, &Conversion), offset: usize, out: &mut [u8]) {
        let piece = offset..offset + out.len();
        self.pack(offset, out);
        for number in layout.signature().long_doubles(piece.clone()) {
            let ([in_number, in_piece], mut bytes) = (overlap(&number, &piece), Number::default());
            match in_number.len() == bytes.len() {
                true => bytes.copy_from_slice(&out[in_piece.clone()]),
                false => self.pack(number.start, &mut bytes),
            }
            convert(&mut bytes, LongDouble::NATIVE, conversion.format);
            out[in_piece].copy_from_slice(&bytes[in_number]);
        }
    }

    /// A number that has been cut reaches memory with the last of its parts, which may come in any order.
    fn unpack_converting(
        &self,
        (layout, conversion): (&Layout, &Conversion),
        offset: usize,
        data: &mut [u8],
    ) {
        let (piece, mut uncut) = (offset..offset + data.len(), 0..data.len());
        for number in layout.signature().long_doubles(piece.clone()) {
            let [in_number, in_piece] = overlap(&number, &piece);
            if in_number.len() == LongDouble::SIZE {
                convert(&mut data[in_piece], conversion.format, LongDouble::NATIVE);
                continue;
            }
            uncut = if in_piece.start == 0 { in_piece.end..uncut.end } else { uncut.start..in_piece.start };
            let unfinished = &mut *lock(&conversion.unfinished);
            let (_, mut bytes, known) = (unfinished.iter().position(|it| it.0 == number.start))
                .map_or_else(Default::default, |place| unfinished.swap_remove(place));
            bytes[in_number.clone()].copy_from_slice(&data[in_piece]);
            if known + in_number.len() < bytes.len() {
                unfinished.push((number.start, bytes, known + in_number.len()));
            } else {
                convert(&mut bytes, conversion.format, LongDouble::NATIVE);
                self.unpack(number.start, &bytes);
            }
        }
        self.unpack(offset + uncut.start, &data[uncut]);
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::{Datatype, Named};

    const FOREIGN: LongDouble = match LongDouble::NATIVE {
        LongDouble::X87 => LongDouble::Binary128,
        LongDouble::Binary128 => LongDouble::X87,
    };

    /// A whole number from 1 to 2^64 - 1.
    fn encode(value: u64, format: LongDouble) -> Number {
        let (exponent, significand) = (0x3fff + u128::from(value.ilog2()), value << value.leading_zeros());
        match format {
            LongDouble::X87 => exponent << 64 | u128::from(significand),
            LongDouble::Binary128 => exponent << 112 | u128::from(significand << 1) << 48,
        }
        .to_le_bytes()
    }

    proptest! {
        #[test]
        fn streams_convert_however_they_are_cut(
            fields in vec((0..5usize, 1..4i64), 1..6), count in 1..4usize, seed in 1..u64::MAX / 1000, cuts in vec(any::<usize>(), 0..40),
        ) {
            let kinds = [Named::Char, Named::LongDouble, Named::CLongDoubleComplex, Named::LongDoubleInt, Named::Real16];
            let types = Vec::from_iter(fields.iter().map(|&(kind, _)| Datatype::from(kinds[kind])));
            let lengths = Vec::from_iter(fields.iter().map(|&(_, length)| length));
            let inner = Datatype::structure(&lengths, &Vec::from_iter((0..).step_by(128).take(types.len())), &types).unwrap();
            let datatype = Datatype::structure(&[1, 2], &[0, 16], &[Named::Short.into(), inner]).unwrap();
            let [ours, theirs] = [LongDouble::NATIVE, FOREIGN].map(|format| {
                let mut stream = Vec::new();
                for _ in 0..count {
                    _ = datatype.try_for_each_element(|element, count| {
                        for _ in 0..count {
                            let value = seed + stream.len() as u64;
                            match element.long_doubles() {
                                0 => stream.extend(std::iter::repeat_n(value as u8, element.size())),
                                parts => (0..parts as u64).for_each(|part| stream.extend(encode(value + part, format))),
                            }
                        }
                        Ok::<(), ()>(())
                    });
                }
                stream
            });
            let mut ends = Vec::from_iter(cuts.iter().map(|cut| cut % ours.len()).chain([0, ours.len()]));
            ends.sort();
            let mut pieces = Vec::from_iter(ends.windows(2).map(|it| it[0]..it[1]));
            pieces.sort_by_key(|it| (it.start as u64).wrapping_mul(seed) % 7);

            let mut memory = vec![0; datatype.span(count).1];
            // SAFETY: the items lie in the vector, which outlives the buffer.
            let native = unsafe { Buffer::new(memory.as_mut_ptr(), count, &datatype) };
            let (buffer, mut packed) = (native.clone().converted(datatype.layout(), FOREIGN), vec![0; ours.len()]);
            pieces.iter().for_each(|it| buffer.unpack(it.start, &theirs[it.clone()]));
            pieces.iter().for_each(|it| buffer.pack(it.start, &mut packed[it.clone()]));
            prop_assert_eq!((native.to_vec(), packed), (ours, theirs));
        }
    }
}
