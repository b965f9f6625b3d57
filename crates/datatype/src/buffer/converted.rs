//! Buffers whose stream has each `long double` in a format that unlike processors have agreed on.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;
use std::sync::Mutex;

use rankwire_sys::mutex::lock;
use rankwire_tuning::fixed::copy::STAGED;

use super::Buffer;
use crate::datatype::{Conversion, Layout};
use crate::{Datatype, LongDouble, is_heterogeneous, x87};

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

/// Keeps a part of the number that belongs at that address, and returns the number once it has all parts.
fn join(address: usize, place: Range<usize>, part: &[u8]) -> Option<Number> {
    /// With a bit for each byte that has come. They are not a buffer's, for the next part may come through another.
    static UNFINISHED: Mutex<BTreeMap<usize, (Number, u32)>> = Mutex::new(BTreeMap::new());
    let (mut unfinished, new) = (lock(&UNFINISHED), (1 << place.end) - (1 << place.start));
    // Bytes that come again were left by a transfer that has failed.
    let (mut bytes, known) =
        unfinished.remove(&address).filter(|(_, known)| known & new == 0).unwrap_or_default();
    bytes[place].copy_from_slice(part);
    let is_whole = (known | new).count_ones() as usize == bytes.len();
    if !is_whole {
        unfinished.insert(address, (bytes, known | new));
    }
    is_whole.then_some(bytes)
}

impl Buffer {
    /// `layout` says where the numbers are in the stream.
    #[cold]
    pub(super) fn converted(self, layout: &Layout, (from, to): (LongDouble, LongDouble)) -> Buffer {
        Buffer { layout: Some(layout.converting(Conversion::new(self.layout, from, to))), ..self }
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
            Some((_, conversion)) => Cow::Owned(Buffer { layout: conversion.inner(), ..*self }),
            None => Cow::Borrowed(self),
        }
    }

    #[inline(always)]
    pub fn into_native(self) -> Buffer {
        if self.conversion().is_some() { self.native().into_owned() } else { self }
    }

    /// Whether what is packed after unpacking may have been rounded.
    #[inline(always)]
    pub fn is_rounding(&self) -> bool {
        LongDouble::NATIVE == LongDouble::X87 && self.conversion().is_some()
    }

    /// The same memory, with the stream that items of that type have in memory of that format. Only a heterogeneous job
    /// asks for the format.
    #[inline(always)]
    pub fn stored_as(&self, datatype: &Datatype, format: impl FnOnce() -> LongDouble) -> Cow<'_, Buffer> {
        if is_heterogeneous() && datatype.signature().has_long_double() && format() == LongDouble::X87 {
            return Cow::Owned(
                self.clone().converted(datatype.layout(), (LongDouble::Binary128, LongDouble::X87)),
            );
        }
        Cow::Borrowed(self)
    }

    /// Where that byte of the stream lies in memory.
    fn address_of(&self, offset: usize) -> usize {
        if self.conversion().is_some() {
            return self.native().address_of(offset);
        }
        let mut address = self.base.addr();
        self.for_each_strip(offset..offset + 1, |strip| address = address.wrapping_add_signed(strip.offset));
        address
    }

    /// The numbers that have any of those bytes. A stream that ends within one leaves it as it is.
    fn numbers(&self, layout: &Layout, piece: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        layout.signature().long_doubles(piece).filter(|number| number.end <= self.len)
    }

    /// It takes a buffer in parts, so that the short paths can keep a plain one in registers.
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
        let inner = Buffer { base, len: whole, layout: conversion.inner() };
        let mut room = vec![0; len.min(STAGED)];
        for done in (0..len).step_by(STAGED) {
            let (piece, there) = (&mut room[..STAGED.min(len - done)], packed.wrapping_add(done));
            if unpacks {
                // SAFETY: passed on from the caller.
                unsafe { ptr::copy_nonoverlapping(there, piece.as_mut_ptr(), piece.len()) };
                inner.unpack_converting((layout, conversion), offset + done, piece);
            } else {
                inner.pack_converting((layout, conversion), offset + done, piece);
                // SAFETY: as above.
                unsafe { ptr::copy_nonoverlapping(piece.as_ptr(), there, piece.len()) };
            }
        }
    }

    fn pack_converting(&self, (layout, conversion): (&Layout, &Conversion), offset: usize, out: &mut [u8]) {
        let piece = offset..offset + out.len();
        self.pack(offset, out);
        for number in self.numbers(layout, piece.clone()) {
            let ([in_number, in_piece], mut bytes) = (overlap(&number, &piece), Number::default());
            match in_number.len() == bytes.len() {
                true => bytes.copy_from_slice(&out[in_piece.clone()]),
                false => self.pack(number.start, &mut bytes),
            }
            convert(&mut bytes, conversion.from, conversion.to);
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
        for number in self.numbers(layout, piece.clone()) {
            let [in_number, in_piece] = overlap(&number, &piece);
            if in_number.len() == LongDouble::SIZE {
                convert(&mut data[in_piece], conversion.to, conversion.from);
                continue;
            }
            uncut = if in_piece.start == 0 { in_piece.end..uncut.end } else { uncut.start..in_piece.start };
            if let Some(mut bytes) = join(self.address_of(number.start), in_number, &data[in_piece]) {
                convert(&mut bytes, conversion.to, conversion.from);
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
    use crate::Named;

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
            let (buffer, mut packed) = (|| native.clone().converted(datatype.layout(), (LongDouble::NATIVE, FOREIGN)), vec![0; ours.len()]);
            pieces.iter().for_each(|it| buffer().unpack(it.start, &theirs[it.clone()]));
            pieces.iter().for_each(|it| buffer().pack(it.start, &mut packed[it.clone()]));
            prop_assert_eq!((native.to_vec(), packed), (ours, theirs));
        }
    }
}
