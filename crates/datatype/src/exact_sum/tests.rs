//! Sums against a model that adds decimal digits, and has the standard library's parser round them.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;
use crate::Named;

const LEAST: f64 = f64::from_bits(1);
/// Enough doubles for several pieces, and for the bins to spill.
const MANY: usize = 2 * PIECE / 8 + 3;

/// Each value, and how often it is added.
type Terms = [(f64, usize)];

fn model(terms: &Terms) -> f64 {
    const DECIMALS: usize = 1074;
    // Infinities, NaNs and zeros add up exactly in any order.
    let plain = |is_wanted: fn(f64) -> bool| terms.iter().map(|it| it.0).filter(move |&it| is_wanted(it));
    if let Some(sum) = plain(|value| !value.is_finite()).reduce(|a, b| a + b) {
        return if sum.is_nan() { f64::from_bits(0x7ff8 << 48) } else { sum };
    }
    if plain(|value| value != 0.0).next().is_none() {
        return plain(|_| true).reduce(|a, b| a + b).unwrap_or(0.0);
    }
    let mut digits = vec![0i64; DECIMALS + 330];
    for &(value, times) in terms {
        let text = format!("{:.DECIMALS$}", value.abs()).replace('.', "");
        for (digit, character) in digits.iter_mut().zip(text.bytes().rev()) {
            *digit += i64::from(character - b'0') * times as i64 * value.signum() as i64;
        }
    }
    let spell = |sign: i64| {
        let (mut text, mut carry) = (Vec::new(), 0);
        for digit in &digits {
            carry += sign * digit;
            text.push(char::from(b'0' + carry.rem_euclid(10) as u8));
            carry = carry.div_euclid(10);
        }
        let text = format!("{}e-{DECIMALS}", String::from_iter(text.iter().rev()));
        (carry == 0).then(|| sign as f64 * text.parse::<f64>().unwrap())
    };
    spell(1).or_else(|| spell(-1)).unwrap()
}

fn sum_of(values: &[f64]) -> ExactSum {
    // SAFETY: the slice outlives the buffer, which is only read.
    ExactSum::of(&unsafe { Buffer::bytes(values.as_ptr().cast_mut().cast(), size_of_val(values)) })
}

/// The words of that many copies of a sum.
fn times(sum: ExactSum, copies: u64) -> ExactSum {
    ExactSum(sum.0.map(|word| word.wrapping_mul(copies)))
}

fn plus(left: ExactSum, right: ExactSum) -> ExactSum {
    ExactSum(std::array::from_fn(|word| left.0[word].wrapping_add(right.0[word])))
}

/// Sums the terms in one array, and as seven ranks would. Returns the model's sum, which both are.
#[track_caller]
fn check(terms: &Terms) -> f64 {
    let values = Vec::from_iter(terms.iter().flat_map(|&(value, times)| std::iter::repeat_n(value, times)));
    let part = |rank| sum_of(&values[values.len() * rank / 7..values.len() * (rank + 1) / 7]);
    let wanted = model(terms);
    for sum in [sum_of(&values), (0..7).map(part).reduce(plus).unwrap()].map(|sum| sum.round()) {
        assert!(sum.to_bits() == wanted.to_bits(), "{sum:e} is not {wanted:e}, for {terms:?}");
    }
    wanted
}

#[test]
fn the_corners_round_as_ieee_754_says() {
    let (max, infinity, half) = (f64::MAX, f64::INFINITY, f64::EPSILON / 2.0);
    let (odd, half_of_the_last) = (1.0 + f64::EPSILON, (max - max.next_down()) / 2.0);
    let cases: &[(&[f64], f64)] = &[
        (&[1.0, half], 1.0),
        (&[odd, half], odd.next_up()),
        (&[1.0, half, LEAST], odd),
        (&[odd, half, -LEAST], odd),
        (&[2f64.next_down(), half], 2.0),
        (&[1.0, -LEAST], 1.0),
        (&[max, max, LEAST, -max, -max], LEAST),
        (&[max, max, -max], max),
        (&[max, half_of_the_last], infinity),
        (&[max, half_of_the_last, -LEAST], max),
        (&[f64::MIN_POSITIVE, -LEAST], f64::MIN_POSITIVE.next_down()),
        (&[f64::MIN_POSITIVE.next_down(), LEAST], f64::MIN_POSITIVE),
        (&[2.0 * f64::MIN_POSITIVE, LEAST], 2.0 * f64::MIN_POSITIVE),
        (&[infinity, -max, -max], infinity),
    ];
    for &(values, wanted) in cases {
        for (sign, padding) in [(1.0, 0), (-1.0, 0), (1.0, LEAST_BINNED / 8), (-1.0, LEAST_BINNED / 8)] {
            let terms = values.iter().map(|value| (sign * value, 1)).chain([(0.0, padding)]);
            assert_eq!(check(&Vec::from_iter(terms)), sign * wanted, "{values:?}");
        }
    }
}

#[test]
fn a_zero_is_negative_only_if_all_its_terms_are() {
    assert_eq!(check(&[]).to_bits(), 0);
    for count in [1, MANY] {
        assert!(check(&[(-0.0, count)]).is_sign_negative());
        assert_eq!(check(&[(-0.0, count), (0.0, 1)]).to_bits(), 0);
        assert_eq!(check(&[(-0.0, count), (-1.5, count), (1.5, count)]).to_bits(), 0);
    }
}

#[test]
fn every_nan_and_opposite_infinities_give_one_nan() {
    // These many infinities fill each table's bin to exactly 2^64.
    for count in [1, 4096 * rankwire_tuning::fixed::exact_sum::TABLES] {
        assert_eq!(check(&[(f64::INFINITY, count)]), f64::INFINITY);
        for other in [f64::NEG_INFINITY, f64::from_bits(u64::MAX), f64::from_bits(0x7ff << 52 | 1)] {
            assert!(check(&[(f64::INFINITY, count), (other, 1), (1.0, 20)]).is_nan());
        }
    }
}

/// Its exponent is at most `spread` above `least`. Half of them end in zeros, which make ties.
fn random_double(rng: &mut TestRng, least: u64, spread: u64) -> f64 {
    let exponent = (least + rng.next_u64() % (spread + 1)).min(0x7fe);
    let zeros = (rng.next_u64() % 104).saturating_sub(51);
    f64::from_bits(rng.next_u64() >> zeros << zeros & !(0x7ff << 52) | exponent << 52)
}

#[test]
fn random_sums_are_the_models() {
    let rng = &mut TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    for case in 0..600 {
        let least = [0, 0x7f0, rng.next_u64() % 0x7ff][case % 3];
        let spread = [0, 3, 60, 0x7ff][case % 4];
        let most_times = if case % 25 == 0 { MANY } else { 2 };
        let mut terms = Vec::new();
        for _ in 0..=rng.next_u64() % 6 {
            let (value, times) =
                (random_double(rng, least, spread), 1 + rng.next_u64() as usize % most_times);
            terms.push((value, times));
            match rng.next_u64() % 4 {
                0 => terms.insert(0, (-value, times)),
                1 => terms.insert(0, (-value.next_up().min(f64::MAX), times)),
                _ => {}
            }
        }
        check(&terms);
    }
}

#[test]
fn every_exponent_has_its_bin() {
    let rng = &mut TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut values = Vec::from_iter((0..0x7ff).map(|exponent| random_double(rng, exponent, 0)));
    values.resize(MANY, 0.0);
    // Taking each away again shows an error in any bit, and not only in the leading ones.
    let negated = values[..0x7ff].iter().map(|value| sum_of(&[-value]));
    assert_eq!(negated.fold(sum_of(&values), plus).round().to_bits(), 0);
}

#[test]
fn the_words_have_room_for_the_most_ranks() {
    let half = 1 << 30;
    for value in [f64::MAX, -f64::MAX, -LEAST, 1f64.next_down()] {
        let all = times(sum_of(&[value; 3]), 2 * half);
        assert_eq!(all.round(), model(&[(value, 6 * half as usize)]));
        let but_one = plus(times(sum_of(&[value]), half), times(sum_of(&[-value]), half - 1));
        assert_eq!(but_one.round(), value);
    }
}

#[test]
fn doubles_may_have_gaps_and_any_alignment() {
    let pitch = 11;
    let mut bytes = vec![0xff; 1 + MANY * pitch];
    for (index, item) in bytes[1..].chunks_mut(pitch).enumerate() {
        item[..8].copy_from_slice(&(index as f64).to_le_bytes());
    }
    let spaced = Datatype::hvector(MANY as _, 1, pitch as _, &Named::Double.into()).unwrap();
    // SAFETY: the items lie in the vector, which outlives the buffer.
    let buffer = unsafe { Buffer::new(bytes[1..].as_mut_ptr(), 1, &spaced) };
    assert_eq!(ExactSum::of(&buffer).round(), (MANY * (MANY - 1) / 2) as f64);
    assert!(ExactSum::takes(&spaced) && !ExactSum::takes(&Named::CDoubleComplex.into()));
}
