//! The 16-byte floating-point formats, for which stable Rust has no types.

use std::cmp::Ordering;
use std::ops::{Add, Mul, Sub};

macro_rules! wide {
    ($(#[$doc:meta])* $name:ident, $arithmetic:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(super) struct $name(u128);

        impl $name {
            pub const fn from_bits(bits: u128) -> $name {
                $name(bits)
            }

            pub const fn to_bits(self) -> u128 {
                self.0
            }
        }

        wide!(@operator $name, Add, $arithmetic::add);
        wide!(@operator $name, Sub, $arithmetic::sub);
        wide!(@operator $name, Mul, $arithmetic::mul);

        impl PartialEq for $name {
            fn eq(&self, other: &$name) -> bool {
                self.partial_cmp(other) == Some(Ordering::Equal)
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &$name) -> Option<Ordering> {
                $arithmetic::compare(self.0, other.0)
            }
        }
    };
    (@operator $name:ident, $trait:ident, $arithmetic:ident::$method:ident) => {
        impl $trait for $name {
            type Output = $name;

            fn $method(self, other: $name) -> $name {
                $name($arithmetic::$method(self.0, other.0))
            }
        }
    };
}

wide!(
    /// The x87's 80-bit format.
    Extended,
    x87
);

wide!(
    /// IEEE binary128.
    Binary128,
    binary128
);

// No datatype has that format on other processors.
#[cfg(not(target_arch = "x86_64"))]
use binary128 as x87;

#[cfg(target_arch = "x86_64")]
mod x87 {
    use std::arch::asm;
    use std::cmp::Ordering;

    /// Runs instructions with `left` on top of the x87's stack and `right` below. They must pop both.
    macro_rules! on_stack {
        ($left:ident, $right:ident, $($rest:tt)*) => {
            asm!(
                "fld tbyte ptr [rsi]", "fld tbyte ptr [rdi]", $($rest)*,
                in("rdi") &$left, in("rsi") &$right,
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack),
            )
        };
    }

    macro_rules! arithmetic {
        ($($name:ident $instruction:literal),*) => {$(
            pub fn $name(left: u128, right: u128) -> u128 {
                // Only ten bytes are stored, which leaves the padding zero.
                let mut result = 0;
                // SAFETY: it touches only these three variables, and leaves the stack empty.
                unsafe {
                    on_stack!(
                        left, right, $instruction, "fstp tbyte ptr [{}]", "fstp st(0)", in(reg) &mut result
                    )
                };
                result
            }
        )*};
    }

    arithmetic!(add "fadd st, st(1)", sub "fsub st, st(1)", mul "fmul st, st(1)");

    pub fn compare(left: u128, right: u128) -> Option<Ordering> {
        let (unordered, above, below): (u8, u8, u8);
        // SAFETY: it reads only the operands, and leaves the stack empty.
        unsafe {
            on_stack!(
                left, right, "fucomip st, st(1)", "fstp st(0)", "setp {}", "seta {}", "setb {}",
                out(reg_byte) unordered, out(reg_byte) above, out(reg_byte) below
            )
        };
        (unordered == 0).then(|| above.cmp(&below))
    }
}

mod binary128 {
    use std::arch::asm;
    use std::cmp::Ordering;
    use std::mem::transmute;

    #[cfg(target_arch = "x86_64")]
    type Vector = std::arch::x86_64::__m128i;
    #[cfg(target_arch = "aarch64")]
    type Vector = std::arch::aarch64::uint8x16_t;

    /// The compiler's runtime has these routines. They take vector registers, which no declaration in
    /// stable Rust can say.
    macro_rules! arithmetic {
        ($($name:ident $routine:ident),*) => {$(
            pub fn $name(left: u128, right: u128) -> u128 {
                unsafe extern "C" {
                    fn $routine();
                }
                // SAFETY: the routine is pure, is defined for any bits, and is called as the C ABI asks.
                unsafe {
                    let [mut left, right] = transmute::<[u128; 2], [Vector; 2]>([left, right]);
                    let routine = $routine as unsafe extern "C" fn();
                    #[cfg(target_arch = "x86_64")]
                    asm!("call {}", in(reg) routine, inout("xmm0") left, in("xmm1") right, clobber_abi("C"));
                    #[cfg(target_arch = "aarch64")]
                    asm!("blr {}", in(reg) routine, inout("v0") left, in("v1") right, clobber_abi("C"));
                    transmute::<Vector, u128>(left)
                }
            }
        )*};
    }

    arithmetic!(add __addtf3, sub __subtf3, mul __multf3);

    pub fn compare(left: u128, right: u128) -> Option<Ordering> {
        const INFINITY: i128 = 0x7fff << 112;
        let place = |bits: u128| {
            let magnitude = bits as i128 & i128::MAX;
            (magnitude <= INFINITY).then_some(if bits >> 127 == 0 { magnitude } else { -magnitude })
        };
        Some(place(left)?.cmp(&place(right)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check<T>(from_bits: fn(u128) -> T, [two, three, five, six, minus_one, minus_zero, nan]: [u128; 7])
    where
        T: Copy + PartialOrd + Add<Output = T> + Sub<Output = T> + Mul<Output = T>,
    {
        let (a, b) = (from_bits(two), from_bits(three));
        assert!(a + b == from_bits(five) && a * b == from_bits(six) && a - b == from_bits(minus_one));
        for (less, greater) in [(a, b), (a - b, a), (a - from_bits(six), a - b)] {
            assert_eq!(less.partial_cmp(&greater), Some(Ordering::Less));
            assert_eq!(greater.partial_cmp(&less), Some(Ordering::Greater));
        }
        assert!(from_bits(minus_zero) == from_bits(0));
        assert!(a.partial_cmp(&from_bits(nan)).is_none() && from_bits(nan).partial_cmp(&a).is_none());
    }

    #[test]
    fn binary128_computes_and_compares() {
        let tops = [0x40000, 0x40008, 0x40014, 0x40018, 0xbfff0, 0x80000, 0x7fff8];
        check(Binary128::from_bits, tops.map(|top| top << 108));
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn extended_computes_and_compares() {
        let tops = [0x40008, 0x4000c, 0x4001a, 0x4001c, 0xbfff8, 0x80000, 0x7fffc];
        check(Extended::from_bits, tops.map(|top| top << 60));
    }
}
