//! How the values are declared, typed by users and shown.

use std::fmt;
use std::time::Duration;

use rankwire_settings::{Kind, Value};

use crate::Tuning;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;
/// A size that no message reaches.
pub const NEVER: usize = 1 << 50;
pub const ANY_SIZE: Kind = size(0, NEVER);

pub const fn size(min: usize, max: usize) -> Kind {
    Kind::Size { min, max }
}

pub const fn count(min: usize, max: usize) -> Kind {
    Kind::Count { min, max }
}

/// The description of one value of [`Tuning`].
pub struct Knob {
    /// Such as `wait.spins`.
    pub name: &'static str,
    pub help: &'static str,
    /// The values that it takes, as a phrase.
    pub takes: fn() -> String,
    pub show: fn(&Tuning) -> String,
    /// Returns `None` for a value that it does not take.
    pub(crate) set: fn(&mut Tuning, &str) -> Option<()>,
}

/// The values that a knob of type `T` takes.
pub trait Range<T>: fmt::Display {
    fn read(&self, typed: &str) -> Option<T>;
    fn write(&self, value: &T) -> String;
}

impl Range<usize> for Kind {
    fn read(&self, typed: &str) -> Option<usize> {
        match self.parse(typed.as_ref()) {
            Some(Value::Number(number)) => Some(number),
            _ => matches!(self, Kind::Size { max: NEVER, .. } if typed == "never").then_some(NEVER),
        }
    }

    fn write(&self, &value: &usize) -> String {
        if value == NEVER { "never".into() } else { self.show(&Value::Number(value)) }
    }
}

impl Range<u32> for Kind {
    fn read(&self, typed: &str) -> Option<u32> {
        Range::<usize>::read(self, typed)?.try_into().ok()
    }

    fn write(&self, &value: &u32) -> String {
        self.write(&(value as usize))
    }
}

impl Range<bool> for Kind {
    fn read(&self, typed: &str) -> Option<bool> {
        self.parse(typed.as_ref()).map(|value| value == Value::Switch(true))
    }

    fn write(&self, &value: &bool) -> String {
        self.show(&Value::Switch(value))
    }
}

/// A time of up to a minute.
pub struct Time;

const UNITS: [(&str, u64); 4] = [("ms", 1_000_000), ("us", 1000), ("ns", 1), ("s", 1_000_000_000)];

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a time of up to 60 s, in s, ms, us or ns")
    }
}

impl Range<Duration> for Time {
    fn read(&self, typed: &str) -> Option<Duration> {
        let (number, worth) =
            UNITS.iter().find_map(|&(unit, worth)| Some((typed.strip_suffix(unit)?, worth)))?;
        let time = Duration::from_nanos(number.trim().parse::<u64>().ok()?.checked_mul(worth)?);
        (time <= Duration::from_secs(60)).then_some(time)
    }

    fn write(&self, time: &Duration) -> String {
        let nanoseconds = time.as_nanos() as u64;
        let (unit, worth) =
            UNITS.into_iter().find(|(_, worth)| nanoseconds.is_multiple_of(*worth)).unwrap_or(UNITS[2]);
        format!("{} {unit}", nanoseconds / worth)
    }
}

/// Declares a struct of [`Tuning`] and its `KNOBS`. Each field has its help, its value on a host, and its [`Range`].
macro_rules! section {
    (
        $(#[doc = $about:literal])+
        $section:ident: $name:ident, for |$host:pat_param, $settings:pat_param|
        $($(#[doc = $help:literal])+ $field:ident: $type:ty = $value:expr, $range:expr;)+
    ) => {
        $(#[doc = $about])+
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name {
            $($(#[doc = $help])+ pub $field: $type,)+
        }

        impl $name {
            pub(crate) fn new($host: &$crate::Host, $settings: &rankwire_settings::Settings) -> $name {
                $name { $($field: $value,)+ }
            }

            pub(crate) const KNOBS: &[$crate::Knob] = &[$($crate::Knob {
                name: concat!(stringify!($section), ".", stringify!($field)),
                help: concat!($($help),+).trim_ascii_start(),
                takes: || $range.to_string(),
                show: |tuning| $crate::knob::Range::<$type>::write(&$range, &tuning.$section.$field),
                set: |tuning, typed| {
                    $crate::knob::Range::<$type>::read(&$range, typed).map(|value| tuning.$section.$field = value)
                },
            },)+];
        }
    };
}
pub(crate) use section;
