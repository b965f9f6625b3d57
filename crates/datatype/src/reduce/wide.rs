//! The 16-byte floating-point formats, computed by `wide.c`.

use std::cmp::Ordering;
use std::ffi::c_int;
use std::ops::{Add, Mul, Sub};

macro_rules! wide {
    ($(#[$doc:meta])* $name:ident, $add:ident, $sub:ident, $mul:ident, $compare:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(super) struct $name(u128);

        // SAFETY: these match `wide.c`, where they are pure and defined for any bits.
        unsafe extern "C" {
            safe fn $add(left: u128, right: u128) -> u128;
            safe fn $sub(left: u128, right: u128) -> u128;
            safe fn $mul(left: u128, right: u128) -> u128;
            safe fn $compare(left: u128, right: u128) -> c_int;
        }

        impl $name {
            pub const fn from_bits(bits: u128) -> $name {
                $name(bits)
            }

            pub const fn to_bits(self) -> u128 {
                self.0
            }
        }

        wide!(@operator $name, Add, add, $add);
        wide!(@operator $name, Sub, sub, $sub);
        wide!(@operator $name, Mul, mul, $mul);

        impl PartialEq for $name {
            fn eq(&self, other: &$name) -> bool {
                $compare(self.0, other.0) == 0
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &$name) -> Option<Ordering> {
                match $compare(self.0, other.0) {
                    2 => None,
                    sign => Some(sign.cmp(&0)),
                }
            }
        }
    };
    (@operator $name:ident, $trait:ident, $method:ident, $function:ident) => {
        impl $trait for $name {
            type Output = $name;

            fn $method(self, other: $name) -> $name {
                $name($function(self.0, other.0))
            }
        }
    };
}

wide!(
    /// The x87's 80-bit format.
    Extended,
    rankwire_extended_add,
    rankwire_extended_sub,
    rankwire_extended_mul,
    rankwire_extended_compare
);

wide!(
    /// IEEE binary128.
    Binary128,
    rankwire_binary128_add,
    rankwire_binary128_sub,
    rankwire_binary128_mul,
    rankwire_binary128_compare
);
