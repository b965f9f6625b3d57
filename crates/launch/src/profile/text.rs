//! Names and numbers as people read them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

const LONGEST_COMMAND: usize = 300;
/// Templates make names of any length.
const LONGEST_PLACE: usize = 160;

/// Bytes that are not UTF-8 become `\xff` and the like, so that names which differ still do.
pub fn decode(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

fn cut(line: &str, longest: usize) -> String {
    match line.char_indices().nth(longest) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line.into(),
    }
}

pub fn command(words: &[OsString]) -> String {
    cut(&decode(words.join(" ".as_ref()).as_bytes()), LONGEST_COMMAND)
}

/// It leaves out the parameters of a C++ function.
pub fn place(words: &str) -> String {
    let (whole, mut depth) = (words.trim_end_matches(" const"), 0);
    let is_outermost = |c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    };
    let end = whole.ends_with(')').then(|| whole.rfind(is_outermost)).flatten();
    cut(end.map_or(words, |end| &whole[..end]), LONGEST_PLACE)
}

/// Spells out the characters that would steer a terminal, or reorder the text around them.
pub fn printable(text: &str) -> String {
    let steers = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if steers(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// To three digits, in the largest unit that fits.
fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1000.0, unit + 1);
    }
    let decimals = if unit == 0 { 0 } else { usize::from(value < 9.995) + usize::from(value < 99.95) };
    format!("{value:.decimals$} {}", units[unit])
}

pub fn time(nanoseconds: f64) -> String {
    scaled(nanoseconds, &["ns", "us", "ms", "s"])
}

pub fn size(bytes: f64) -> String {
    scaled(bytes, &["B", "kB", "MB", "GB", "TB", "PB"])
}

pub fn percent(part: f64, whole: f64) -> String {
    format!("{:.1}%", if whole > 0.0 { 100.0 * part / whole } else { 0.0 })
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_has_no_parameters() {
        let places =
            ["at a.c:1 in main", "in A::f(int, void (*)(int)) const", "in A::operator()(int)"].map(place);
        assert_eq!(places, ["at a.c:1 in main", "in A::f", "in A::operator()"]);
    }

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let times = [0.0, 999.0, 999.6, 9_996.0, 99_960.0, 1.5e9, 7.2e12].map(time);
        assert_eq!(times, ["0 ns", "999 ns", "1.00 us", "10.0 us", "100 us", "1.50 s", "7200 s"]);
    }
}
