//! The long integer, and its rounding. A double is given as its bits.

const FRACTION_BITS: u32 = 52;
const FRACTION: u64 = (1 << FRACTION_BITS) - 1;
const SIGN: u64 = 1 << 63;
const INFINITY: u64 = f64::INFINITY.to_bits();
/// Processors differ in the NaNs that they make, so all ranks give this one.
const NAN: u64 = INFINITY | 1 << (FRACTION_BITS - 1);

/// Half a word, which leaves room for the carries of a reduction.
pub const DIGIT_BITS: usize = 32;
/// A double has 2,098 bits. The last digit starts at bit 2,144 and has 63 more, for 2^60 doubles from each of 2^31 ranks.
const DIGITS: usize = 68;
pub const WORDS: usize = DIGITS + KINDS;

/// What the integer does not show of its terms.
#[derive(Clone, Copy)]
enum Kind {
    Nan,
    PlusInfinity,
    MinusInfinity,
    MinusZero,
    NotMinusZero,
}
const KINDS: usize = Kind::NotMinusZero as usize + 1;

/// A double's sign and exponent, which are its first 12 bits.
#[inline(always)]
pub fn head(double: u64) -> usize {
    (double >> FRACTION_BITS) as usize
}

/// With the leading one, which zeros and subnormals lack.
#[inline(always)]
pub fn significand(double: u64) -> u64 {
    double & FRACTION | u64::from(double & INFINITY != 0) << FRACTION_BITS
}

#[inline(always)]
pub fn is_finite(double: u64) -> bool {
    double & INFINITY != INFINITY
}

pub struct Accumulator {
    /// Least first. Each has room for 2^30 additions of 96 bits between two carries.
    digits: [i128; DIGITS],
    has_seen: [bool; KINDS],
}

impl Accumulator {
    pub fn new() -> Accumulator {
        Accumulator { digits: [0; DIGITS], has_seen: [false; KINDS] }
    }

    #[inline(always)]
    pub fn add(&mut self, double: u64) {
        let kind = match double {
            _ if is_finite(double) => return self.add_significands(head(double), significand(double).into()),
            _ if double & FRACTION != 0 => Kind::Nan,
            INFINITY => Kind::PlusInfinity,
            _ => Kind::MinusInfinity,
        };
        self.has_seen[kind as usize] = true;
    }

    /// Adds doubles that have the same [`head`], given the sum of their significands.
    #[inline(always)]
    pub fn add_significands(&mut self, head: usize, sum: i128) {
        let (sign, exponent) = ((head >> 11) as i128, head & 0x7ff);
        // Subnormals have the scale of the least normal numbers.
        let bit = exponent.saturating_sub(1);
        let magnitude = sum << (bit % DIGIT_BITS);
        // A branch on the sign would be mispredicted.
        self.digits[bit / DIGIT_BITS] += (magnitude ^ -sign) + sign;
    }

    /// A sum is -0 only if all its terms are.
    pub fn note_zeros(&mut self, doubles: &[[u8; 8]]) {
        let has_other = doubles.iter().any(|&double| u64::from_le_bytes(double) != SIGN);
        self.has_seen[if has_other { Kind::NotMinusZero } else { Kind::MinusZero } as usize] = true;
    }

    /// Leaves every digit within its bits, except for the last, which has the sign.
    pub fn carry(&mut self) {
        let mut carry = 0;
        for digit in &mut self.digits[..DIGITS - 1] {
            let sum = *digit + carry;
            (*digit, carry) = (sum & ((1 << DIGIT_BITS) - 1), sum >> DIGIT_BITS);
        }
        self.digits[DIGITS - 1] += carry;
    }

    pub fn words(mut self) -> [u64; WORDS] {
        self.carry();
        let mut words = [0; WORDS];
        words[..DIGITS].copy_from_slice(&self.digits.map(|digit| digit as u64));
        words[DIGITS..].copy_from_slice(&self.has_seen.map(u64::from));
        words
    }

    pub fn from_words(words: &[u64; WORDS]) -> Accumulator {
        Accumulator {
            digits: std::array::from_fn(|digit| (words[digit] as i64).into()),
            has_seen: std::array::from_fn(|kind| words[DIGITS + kind] != 0),
        }
    }

    pub fn round(mut self) -> u64 {
        let has = |kind: Kind| self.has_seen[kind as usize];
        match (has(Kind::Nan), has(Kind::PlusInfinity), has(Kind::MinusInfinity)) {
            (true, _, _) | (_, true, true) => return NAN,
            (_, true, _) => return INFINITY,
            (_, _, true) => return SIGN | INFINITY,
            _ if has(Kind::MinusZero) && !has(Kind::NotMinusZero) => return SIGN,
            _ => {}
        }
        self.carry();
        if self.digits[DIGITS - 1] >= 0 {
            return self.round_magnitude();
        }
        self.digits.iter_mut().for_each(|digit| *digit = -*digit);
        self.carry();
        SIGN | self.round_magnitude()
    }

    fn round_magnitude(&self) -> u64 {
        // The three leading digits have more bits than a significand, unless they are the whole number.
        let first = self.digits.iter().rposition(|&digit| digit != 0).unwrap_or(0).saturating_sub(2);
        let (lower, leading) = (&self.digits[..first], &self.digits[first..first + 3]);
        let leading = leading.iter().rfold(0, |high, &digit| high << DIGIT_BITS | digit as u128);
        let dropped = (u128::BITS - leading.leading_zeros()).saturating_sub(FRACTION_BITS + 1);
        let (kept, unit) = ((leading >> dropped) as u64, 1 << dropped);
        let twice_the_rest = (leading & (unit - 1)) << 1 | u128::from(lower.iter().any(|&digit| digit != 0));
        let rounds_up = twice_the_rest > unit || twice_the_rest == unit && kept % 2 == 1;
        // The leading one adds itself to the exponent, and so does a carry out of the fraction.
        let scale = (first * DIGIT_BITS) as u64 + u64::from(dropped);
        ((scale << FRACTION_BITS) + kept + u64::from(rounds_up)).min(INFINITY)
    }
}
