//! The kinds of value that settings take, and how they are typed and shown.

use std::ffi::{OsStr, OsString};
use std::fmt;

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;
pub(crate) const GIB: usize = 1 << 30;
const TIB: usize = 1 << 40;

/// The type and range of a setting. It displays as a phrase, such as "a number from 0 to 64".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Bytes, within an inclusive range.
    Size { min: usize, max: usize },
    /// A whole number, within an inclusive range.
    Count { min: usize, max: usize },
    /// A time in whole seconds.
    Seconds,
    /// On or off.
    Switch,
    /// One of these words. The first two mean off and on, for which a switch's words do too.
    OneOf(&'static [&'static str]),
    /// Names of transports, with commas between.
    Transports,
    /// Groups of ranks, none of which is in two.
    Cliques,
    /// The shape of a made-up machine.
    Topology,
    /// Anything.
    Text,
}

/// The value of a setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Number(usize),
    Switch(bool),
    /// The index of a word that means neither off nor on.
    Word(usize),
    Text(OsString),
}

impl Kind {
    /// Reads a value as a user typed it, if it is of this kind and in range.
    pub fn parse(self, typed: &OsStr) -> Option<Value> {
        let text = typed.to_string_lossy().trim().to_ascii_lowercase();
        let within = |min, max, number| (min..=max).contains(&number).then_some(Value::Number(number));
        match self {
            Kind::Size { min, max } => within(min, max, quantity(&text, bytes_in)?),
            Kind::Count { min, max } => within(min, max, text.parse().ok()?),
            Kind::Seconds => within(0, u32::MAX as usize, quantity(&text, seconds_in)?),
            Kind::OneOf(words) if words.contains(&text.as_str()) => {
                let index = words.iter().position(|&word| word == text)?;
                Some(if index < 2 { Value::Switch(index == 1) } else { Value::Word(index) })
            }
            Kind::Switch | Kind::OneOf(_) => match text.as_str() {
                "on" | "yes" | "true" | "1" => Some(Value::Switch(true)),
                "off" | "no" | "false" | "0" => Some(Value::Switch(false)),
                _ => None,
            },
            Kind::Transports => crate::lists::are_transports(&text).then(|| Value::Text(text.into())),
            Kind::Cliques => crate::lists::parse_cliques(&text).map(|_| Value::Text(text.into())),
            Kind::Topology => crate::topology::parse(&text).map(|_| Value::Text(text.into())),
            Kind::Text => Some(Value::Text(typed.to_owned())),
        }
    }

    /// A value as a user would type it.
    pub fn show(self, value: &Value) -> String {
        match (self, value) {
            (Kind::Size { .. }, Value::Number(bytes)) => show_size(*bytes),
            (Kind::OneOf(words), Value::Switch(is_on)) => words[usize::from(*is_on)].to_owned(),
            (Kind::OneOf(words), Value::Word(index)) => words[*index].to_owned(),
            (_, Value::Number(number) | Value::Word(number)) => number.to_string(),
            (_, Value::Switch(on)) => if *on { "on" } else { "off" }.to_owned(),
            (_, Value::Text(text)) => text.to_string_lossy().into_owned(),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Kind::Size { min: 0, max: usize::MAX } => write!(f, "a size"),
            Kind::Size { min: 0, max } if (max + 1).is_multiple_of(KIB) => {
                write!(f, "a size below {}", show_size(max + 1))
            }
            Kind::Size { min, max } => write!(f, "a size from {} to {}", show_size(min), show_size(max)),
            Kind::Count { min, max } => write!(f, "a number from {min} to {max}"),
            Kind::Seconds => write!(f, "a time in seconds"),
            Kind::Switch => write!(f, "on or off"),
            Kind::OneOf(words) => write!(f, "{}", words.join(" or ")),
            Kind::Transports => write!(f, "a list from shm, tcp and fabric"),
            Kind::Cliques => write!(f, "a list of separate groups, such as (0..3)(4,5)"),
            Kind::Topology => write!(f, "counts such as socket:2 numa:4 l3:2 core:8, for up to 65536 cores"),
            Kind::Text => write!(f, "text"),
        }
    }
}

/// A decimal number times the worth of the unit that follows it. The product must be whole.
fn quantity(text: &str, worth_of: fn(&str) -> Option<usize>) -> Option<usize> {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let worth = worth_of(&text[number.len()..])?;
    let number = number.trim_end();
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    // Some write 65.536 for 65536, so a fraction is only believed of a unit larger than one.
    if worth == 1 && !fraction.is_empty() {
        return None;
    }
    let scaled = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(worth as u128)?;
    let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    if scaled.is_multiple_of(scale) { (scaled / scale).try_into().ok() } else { None }
}

fn bytes_in(unit: &str) -> Option<usize> {
    match unit {
        "" | "b" => Some(1),
        "k" | "kb" | "ki" | "kib" => Some(KIB),
        "m" | "mb" | "mi" | "mib" => Some(MIB),
        "g" | "gb" | "gi" | "gib" => Some(GIB),
        "t" | "tb" | "ti" | "tib" => Some(TIB),
        _ => None,
    }
}

fn seconds_in(unit: &str) -> Option<usize> {
    match unit {
        "" | "s" => Some(1),
        "m" | "min" => Some(60),
        "h" => Some(3600),
        _ => None,
    }
}

fn show_size(bytes: usize) -> String {
    [(TIB, "TiB"), (GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")]
        .into_iter()
        .find(|&(worth, _)| bytes >= worth && bytes.is_multiple_of(worth))
        .map_or_else(|| bytes.to_string(), |(worth, unit)| format!("{} {unit}", bytes / worth))
}

/// A Rust type in which a setting is kept.
pub(crate) trait Field {
    /// The table pairs each field with a kind that yields its variant of `Value`.
    fn from_value(value: Value) -> Self;
    fn to_value(&self) -> Option<Value>;
}

macro_rules! field {
    ($type:ty, $variant:ident) => {
        impl Field for $type {
            fn from_value(value: Value) -> Self {
                let Value::$variant(inner) = value else {
                    unreachable!("a setting's kind does not suit its type")
                };
                inner
            }

            fn to_value(&self) -> Option<Value> {
                Some(Value::$variant(self.clone()))
            }
        }
    };
}

field!(usize, Number);
field!(bool, Switch);
field!(OsString, Text);

/// Who makes progress while the program is outside MPI.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// A helper thread, when a peer waits for it.
    OnDemand,
    /// Nobody.
    Polling,
    /// A thread that stays in MPI.
    Thread,
}

impl Field for Progress {
    fn from_value(value: Value) -> Self {
        match value {
            Value::Switch(false) => Progress::Polling,
            Value::Switch(true) => Progress::Thread,
            _ => Progress::OnDemand,
        }
    }

    fn to_value(&self) -> Option<Value> {
        Some(match self {
            Progress::Polling => Value::Switch(false),
            Progress::Thread => Value::Switch(true),
            Progress::OnDemand => Value::Word(2),
        })
    }
}

/// The predefined error handlers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errhandler {
    Fatal,
    Return,
    Abort,
}

impl Errhandler {
    pub const NAMES: [&str; 3] = ["mpi_errors_are_fatal", "mpi_errors_return", "mpi_errors_abort"];
}

impl Field for Errhandler {
    fn from_value(value: Value) -> Self {
        match value {
            Value::Switch(false) => Errhandler::Fatal,
            Value::Switch(true) => Errhandler::Return,
            _ => Errhandler::Abort,
        }
    }

    fn to_value(&self) -> Option<Value> {
        Some(match self {
            Errhandler::Fatal => Value::Switch(false),
            Errhandler::Return => Value::Switch(true),
            Errhandler::Abort => Value::Word(2),
        })
    }
}

impl<T: Field> Field for Option<T> {
    fn from_value(value: Value) -> Self {
        Some(T::from_value(value))
    }

    fn to_value(&self) -> Option<Value> {
        self.as_ref()?.to_value()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SIZE: Kind = Kind::Size { min: 0, max: usize::MAX };

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for typed in
            ["1048576", "1024k", "1024 KB", "1MiB", "1 MB", "1m", " 1mib\r", "1Mi", "1048576 B", "1.0M"]
        {
            assert_eq!(SIZE.parse(typed.as_ref()), Some(Value::Number(MIB)), "{typed}");
        }
        assert_eq!(SIZE.parse("1.5k".as_ref()), Some(Value::Number(1536)));
    }

    #[test]
    fn doubtful_sizes_are_refused() {
        for typed in
            ["k", "-1", "64q", "1,024", "8.000", "0.3k", "1e3", "0x10", "1 2", "99999999999T", "1.2.3k"]
        {
            assert_eq!(SIZE.parse(typed.as_ref()), None, "{typed}");
        }
    }

    #[test]
    fn ranges_include_both_ends() {
        let kind = Kind::Size { min: KIB, max: 2 * KIB };
        let taken = ["1023", "1k", "2k", "2049"].map(|typed| kind.parse(typed.as_ref()).is_some());
        assert_eq!(taken, [false, true, true, false]);
    }

    #[test]
    fn times_take_units() {
        for typed in ["5400", "5400s", "90m", "90 min", "1.5H"] {
            assert_eq!(Kind::Seconds.parse(typed.as_ref()), Some(Value::Number(5400)), "{typed}");
        }
    }

    proptest! {
        #[test]
        fn a_shown_size_reads_back(mantissa: u16, shift in 0..48) {
            let value = Value::Number(usize::from(mantissa) << shift);
            prop_assert_eq!(SIZE.parse(SIZE.show(&value).as_ref()), Some(value));
        }
    }
}
