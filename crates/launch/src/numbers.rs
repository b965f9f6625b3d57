//! Reads and writes sets of numbers, such as `0-3,8`.

/// More than a host has CPUs, and few enough that a mistyped range is refused at once.
const MAX_COUNT: usize = 1 << 20;

/// In the order given. The result is never empty.
pub fn parse_list(text: &str) -> Option<Vec<usize>> {
    let mut numbers = Vec::new();
    for item in text.split(',') {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        let (first, last): (usize, usize) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
        if last.checked_sub(first)? >= MAX_COUNT - numbers.len() {
            return None;
        }
        numbers.extend(first..=last);
    }
    Some(numbers)
}

pub fn show_list(numbers: &[usize]) -> String {
    let mut numbers = numbers.to_vec();
    numbers.sort();
    let ranges = numbers.chunk_by(|a, b| a + 1 == *b).map(|range| match range {
        [first, .., last] => format!("{first}-{last}"),
        _ => range[0].to_string(),
    });
    ranges.collect::<Vec<_>>().join(",")
}

/// From 1 up. Ranks are C ints.
pub fn parse_count(text: &str) -> Option<usize> {
    text.trim().parse::<i32>().ok().filter(|&count| count > 0)?.try_into().ok()
}
