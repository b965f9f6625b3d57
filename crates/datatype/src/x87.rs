//! Conversion between the x87's 80-bit format and IEEE binary128.
//!
//! They have the same sign and exponent. The x87 stores the significand's leading bit and 63 more;
//! binary128 leaves that bit out and stores 112.

const EXPONENT: u128 = 0x7fff;
const LEADING_BIT: u128 = 1 << 63;
const FRACTION: u128 = LEADING_BIT - 1;
const QUIET: u128 = 1 << 62;
const EXTRA_BITS: u32 = 112 - 63;

/// Exact. The six bytes of padding are ignored.
pub(crate) fn to_binary128(x87: u128) -> u128 {
    let sign_and_exponent = (x87 >> 64) & 0xffff;
    // A denormal that has its leading bit set is worth the same as with the smallest normal exponent.
    let kept = if sign_and_exponent & EXPONENT == 0 { LEADING_BIT | FRACTION } else { FRACTION };
    sign_and_exponent << 112 | (x87 & kept) << EXTRA_BITS
}

/// Rounds to the nearest value, and a tie to the even one. The padding is zero.
pub(crate) fn from_binary128(binary128: u128) -> u128 {
    const INFINITY: u128 = EXPONENT << 112;
    let (sign, magnitude) = (binary128 >> 127, binary128 & (u128::MAX >> 1));
    let truncated = magnitude >> EXTRA_BITS;
    let rounded = if magnitude > INFINITY {
        // A NaN without a fraction would be an infinity.
        if truncated & FRACTION == 0 { truncated | QUIET } else { truncated }
    } else {
        // A carry out of the fraction goes into the exponent, as it should.
        (magnitude + (1 << (EXTRA_BITS - 1)) - 1 + (truncated & 1)) >> EXTRA_BITS
    };
    let exponent = rounded >> 63;
    let leading = if exponent == 0 { 0 } else { LEADING_BIT };
    sign << 79 | exponent << 64 | leading | rounded & FRACTION
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: u128 = 0x3fff << 112;
    const X87_ONE: u128 = 0x3fff_8000_0000_0000_0000;
    const HALF_STEP: u128 = 1 << 48;

    #[test]
    fn special_values_convert_both_ways() {
        for (x87, binary128) in [
            (0, 0),
            (1 << 79, 1 << 127),
            (X87_ONE, ONE),
            (1, 1 << 49),
            (0xffff_8000_0000_0000_0000, 0xffff << 112),
            (0x7fff_c000_0000_0000_0000, 0x7fff8 << 108),
        ] {
            assert_eq!(to_binary128(x87 | 0xabcd << 100), binary128);
            assert_eq!(from_binary128(binary128), x87);
        }
    }

    #[test]
    fn narrowing_rounds_to_even() {
        assert_eq!(from_binary128(ONE + HALF_STEP), X87_ONE);
        assert_eq!(from_binary128(ONE + HALF_STEP + 1), X87_ONE + 1);
        assert_eq!(from_binary128(ONE + 3 * HALF_STEP), X87_ONE + 2);
        assert_eq!(from_binary128(ONE - 1), X87_ONE);
    }

    #[test]
    fn a_nan_with_only_low_bits_stays_a_nan() {
        assert_eq!(from_binary128(0x7fff << 112 | 1), 0x7fff_c000_0000_0000_0000);
    }
}
