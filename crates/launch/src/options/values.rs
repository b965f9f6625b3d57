//! The values of options that have a small grammar of their own.

use rankwire_settings::{Kind, Value};

use crate::numbers::parse_count;

pub fn seconds(text: &str) -> Option<usize> {
    match Kind::Seconds.parse(text.as_ref())? {
        Value::Number(seconds) => Some(seconds),
        _ => None,
    }
}

/// No size leaves it to the hosts' slots, and 0 leaves `MPI_UNIVERSE_SIZE` unset.
pub fn universe_size(text: &str) -> Option<Option<usize>> {
    match text.trim().to_ascii_lowercase().as_str() {
        "system" => Some(None),
        "infinite" => Some(Some(0)),
        count => parse_count(count).map(Some),
    }
}

/// The largest count from 1 to `most` among the standard's triplets, `a`, `a:b` or `a:b:step`.
pub fn softest(triplets: &str, most: usize) -> Option<usize> {
    let mut best = 0;
    for triplet in triplets.split(',') {
        let numbers = triplet.split(':').map(|number| number.trim().parse::<i32>().ok().map(i64::from));
        let (first, last, step) = match numbers.collect::<Option<Vec<_>>>()?[..] {
            [only] => (only, only, 1),
            [first, last] => (first, last, 1),
            [first, last, step] if step != 0 => (first, last, step),
            _ => return None,
        };
        let (low, high) = if step > 0 { (first, last) } else { (last, first) };
        let high = high.min(most.try_into().ok()?);
        let largest = high - (high - first).rem_euclid(step);
        if largest >= low {
            best = best.max(largest);
        }
    }
    best.try_into().ok().filter(|&best| best > 0)
}
