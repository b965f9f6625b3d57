//! Every kernel, in every form that this processor can run, against a reference on plain numbers.

use half::{bf16, f16};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::Operator::*;
use super::*;
use crate::named::Format;

/// Sums and products of these are exact in every format.
const REALS: [f64; 11] =
    [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -3.0, 5.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
const UNTOUCHED: u8 = 0xa5;

fn rng() -> TestRng {
    TestRng::deterministic_rng(RngAlgorithm::ChaCha)
}

fn kernels() -> impl Iterator<Item = Kernel> {
    Named::ALL.iter().flat_map(|&named| Operator::ALL.iter().filter_map(move |&op| Kernel::find(op, named)))
}

fn encode_real(format: Format, x: f64) -> Vec<u8> {
    let bits = u128::from(x.to_bits());
    let (sign, fraction) = (bits >> 63, bits & ((1 << 52) - 1));
    let exponent = match bits >> 52 & 0x7ff {
        0 => 0,
        0x7ff => 0x7fff,
        biased => biased + 16383 - 1023,
    };
    let encoded = match format {
        Format::Binary16 => f16::from_f64(x).to_bits().into(),
        Format::Bfloat16 => bf16::from_f64(x).to_bits().into(),
        Format::Binary32 => (x as f32).to_bits().into(),
        Format::Binary64 => bits,
        Format::Binary128 => sign << 127 | exponent << 112 | fraction << 60,
        Format::Extended => sign << 79 | exponent << 64 | u128::from(exponent != 0) << 63 | fraction << 11,
    };
    encoded.to_le_bytes()[..format.size()].to_vec()
}

/// One item, given as the number in each of its fields, in its native layout.
fn encode(named: Named, fields: [f64; 2]) -> Vec<u8> {
    match named.storage() {
        Storage::Real(format) => encode_real(format, fields[0]),
        Storage::Complex(format) => fields.iter().flat_map(|&x| encode_real(format, x)).collect(),
        Storage::Pair(value, index) => {
            let mut bytes = encode(value, fields);
            bytes.resize(value.size().next_multiple_of(index.size()), UNTOUCHED);
            bytes.extend(encode(index, [fields[1]; 2]));
            bytes
        }
        _ => (fields[0] as i128).to_le_bytes()[..named.size()].to_vec(),
    }
}

fn apply_once(kernel: Kernel, left: &[u8], right: &[u8]) -> Vec<u8> {
    let mut out = vec![UNTOUCHED; kernel.named.extent()];
    // SAFETY: each holds the data of one item.
    unsafe { kernel.apply(left.as_ptr(), right.as_ptr(), out.as_mut_ptr(), 1) };
    assert!(out.split_off(left.len()).iter().all(|&byte| byte == UNTOUCHED), "{kernel:?} wrote padding");
    out
}

#[test]
fn integers_match_the_reference() {
    let mut rng = rng();
    for kernel in kernels() {
        let (Storage::Signed(size) | Storage::Unsigned(size)) = kernel.named.storage() else { continue };
        let signed = matches!(kernel.named.storage(), Storage::Signed(_));
        let unused = 128 - 8 * u32::from(size);
        let bytes = |x: u128| x.to_le_bytes()[..size.into()].to_vec();
        let order = |&x: &u128| (x << unused) ^ (u128::from(signed) << 127);
        let mut values = vec![0, 1, 2, u128::MAX >> unused, 1 << 127 >> unused];
        values.extend(
            (0..8).map(|_| (u128::from(rng.next_u64()) << 64 | u128::from(rng.next_u64())) >> unused),
        );
        for (a, b) in values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b))) {
            let expected = match kernel.operator {
                Max => std::cmp::max_by_key(a, b, order),
                Min => std::cmp::min_by_key(a, b, order),
                Sum => a.wrapping_add(b),
                Prod => a.wrapping_mul(b),
                Land => (a != 0 && b != 0).into(),
                Lor => (a != 0 || b != 0).into(),
                Lxor => ((a != 0) != (b != 0)).into(),
                Band => a & b,
                Bor => a | b,
                Bxor => a ^ b,
                Replace => b,
                NoOp => a,
                Minloc | Maxloc => unreachable!(),
            };
            assert_eq!(
                apply_once(kernel, &bytes(a), &bytes(b)),
                bytes(expected),
                "{kernel:?} of {a} and {b}"
            );
        }
    }
}

#[test]
fn reals_match_the_reference() {
    for kernel in kernels() {
        let Storage::Real(format) = kernel.named.storage() else { continue };
        for (a, b) in REALS.into_iter().flat_map(|a| REALS.map(|b| (a, b))) {
            let expected = match kernel.operator {
                Max | Min if a.is_nan() || b.is_nan() => f64::NAN,
                Max => std::cmp::max_by(a, b, f64::total_cmp),
                Min => std::cmp::min_by(a, b, f64::total_cmp),
                Sum => a + b,
                Prod => a * b,
                Land => (a != 0.0 && b != 0.0).into(),
                Lor => (a != 0.0 || b != 0.0).into(),
                Lxor => ((a != 0.0) != (b != 0.0)).into(),
                Replace => b,
                NoOp => a,
                _ => unreachable!(),
            };
            let result = apply_once(kernel, &encode_real(format, a), &encode_real(format, b));
            // The sign of a new NaN is the processor's choice.
            let is_other_nan = expected.is_nan() && result == encode_real(format, -expected);
            assert!(is_other_nan || result == encode_real(format, expected), "{kernel:?} of {a} and {b}");
        }
    }
}

#[test]
fn complex_numbers_and_pairs_match_the_reference() {
    let items: Vec<_> = [-3.0, 1.0, 4.0].into_iter().flat_map(|x| [-2.0, 1.0, 5.0].map(|y| [x, y])).collect();
    for kernel in kernels().filter(|k| matches!(k.named.storage(), Storage::Complex(_) | Storage::Pair(..))) {
        for (a, b) in items.iter().flat_map(|&a| items.iter().map(move |&b| (a, b))) {
            let expected = match kernel.operator {
                Sum => [a[0] + b[0], a[1] + b[1]],
                Prod => [a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]],
                Minloc | Maxloc if a[0] == b[0] => [a[0], f64::min(a[1], b[1])],
                Minloc if b[0] < a[0] => b,
                Maxloc if b[0] > a[0] => b,
                Replace => b,
                _ => a,
            };
            let result = apply_once(kernel, &encode(kernel.named, a), &encode(kernel.named, b));
            assert_eq!(result, encode(kernel.named, expected), "{kernel:?} of {a:?} and {b:?}");
        }
    }
}

#[test]
fn a_nan_wins_a_located_reduction_from_either_side() {
    let (nan, one) = (encode(Named::DoubleInt, [f64::NAN, 7.0]), encode(Named::DoubleInt, [1.0, 2.0]));
    for operator in [Minloc, Maxloc] {
        let kernel = Kernel::find(operator, Named::DoubleInt).unwrap();
        assert_eq!(apply_once(kernel, &nan, &one), nan);
        assert_eq!(apply_once(kernel, &one, &nan), nan);
    }
}

#[test]
fn sixteen_bit_sums_round_to_even() {
    let mut rng = rng();
    let sum = |named, a: u16, b: u16| {
        apply_once(Kernel::find(Sum, named).unwrap(), &a.to_le_bytes(), &b.to_le_bytes())
    };
    for _ in 0..2000 {
        // Finite in both formats, and of like magnitude.
        let [a, b] = [(); 2].map(|()| rng.next_u32() as u16 & 0x87ff | 0x3800);
        assert_eq!(sum(Named::CFloat16, a, b), (f16::from_bits(a) + f16::from_bits(b)).to_le_bytes());
        assert_eq!(sum(Named::Bfloat16, a, b), (bf16::from_bits(a) + bf16::from_bits(b)).to_le_bytes());
    }
}

/// Rich in zeros of both signs, ties, and NaNs with payloads.
fn awkward_bytes(rng: &mut TestRng, len: usize) -> Vec<u8> {
    let word = |rng: &mut TestRng| match rng.next_u32() % 6 {
        0 | 1 => 0,
        2 => rng.next_u64() & 0x8000_0000_8000_0000,
        3 => rng.next_u64() | 0x7ff0_7f80_7f80_7f80,
        _ => rng.next_u64(),
    };
    std::iter::repeat_with(|| word(rng)).flat_map(u64::to_le_bytes).take(len).collect()
}

#[test]
fn all_forms_counts_and_overlaps_give_the_same_bits() {
    const MOST: usize = 203;
    let mut rng = rng();
    for Kernel { operator, named, .. } in kernels() {
        // Items start at offset 1, so none is aligned.
        let len = 1 + MOST * named.extent();
        let (left, right) = (awkward_bytes(&mut rng, len), awkward_bytes(&mut rng, len));
        let baseline = Kernel::find_for(Cpu::Baseline, operator, named).unwrap();
        for &cpu in Cpu::ALL.iter().filter(|&&cpu| cpu <= Cpu::best()) {
            let kernel = Kernel::find_for(cpu, operator, named).unwrap();
            for (count, shared) in [(0, 2), (3, 2), (64, 2), (MOST, 0), (MOST, 1), (MOST, 2)] {
                let mut arrays = [left.clone(), right.clone(), vec![UNTOUCHED; len]];
                let mut expected = arrays[shared].clone();
                let starts = arrays.each_mut().map(|array| array[1..].as_mut_ptr());
                // SAFETY: every array holds `MOST` items after its first byte.
                unsafe {
                    for at in (0..count).map(|i| 1 + i * named.extent()) {
                        baseline.apply(
                            left[at..].as_ptr(),
                            right[at..].as_ptr(),
                            expected[at..].as_mut_ptr(),
                            1,
                        );
                    }
                    kernel.apply(starts[0], starts[1], starts[shared], count);
                }
                assert!(
                    arrays[shared] == expected,
                    "{kernel:?} on {cpu:?}, {count} items into array {shared}"
                );
            }
        }
    }
}

#[test]
fn operators_apply_to_their_groups_only() {
    let defined = |named| -> Vec<_> {
        Operator::ALL.iter().copied().filter(|&op| Kernel::find(op, named).is_some()).collect()
    };
    for named in [Named::Int, Named::Char, Named::Character, Named::Aint] {
        assert_eq!(defined(named), [Max, Min, Sum, Prod, Land, Band, Lor, Bor, Lxor, Bxor, Replace, NoOp]);
    }
    assert_eq!(defined(Named::Integer), [Max, Min, Sum, Prod, Band, Bor, Bxor, Replace, NoOp]);
    assert_eq!(defined(Named::Double), [Max, Min, Sum, Prod, Land, Lor, Lxor, Replace, NoOp]);
    assert_eq!(defined(Named::Complex), [Sum, Prod, Replace, NoOp]);
    assert_eq!(defined(Named::CBool), [Land, Lor, Lxor, Replace, NoOp]);
    assert_eq!(defined(Named::Byte), [Band, Bor, Bxor, Replace, NoOp]);
    assert_eq!(defined(Named::TwoInt), [Minloc, Maxloc, Replace, NoOp]);
    assert_eq!(defined(Named::Wchar), [Replace, NoOp]);
    assert_eq!(defined(Named::Lb), []);
}

#[test]
fn exactness() {
    let is_exact = |operator, named| Kernel::find(operator, named).unwrap().is_exact();
    assert!(is_exact(Sum, Named::Int) && is_exact(Max, Named::Double) && is_exact(Minloc, Named::LongInt));
    assert!(
        !is_exact(Sum, Named::Float) && !is_exact(Prod, Named::Complex) && !is_exact(Replace, Named::Int)
    );
}
