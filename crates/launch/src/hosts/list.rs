//! Reads lists of hosts such as `a,b:4,node[01-04,07]:2`.

use std::net::Ipv6Addr;

use super::Entry;

/// More than any machine has, and few enough that a mistyped range is refused at once.
pub const MAX_ENTRIES: usize = 1 << 18;
const MAX_NAME: usize = 255;

/// A host without a count has one slot, and one with 0 is left out.
pub fn parse(text: &str) -> Result<Vec<Entry>, String> {
    let mut entries = Vec::new();
    append(text, None, &mut entries)?;
    with_slots(entries)
}

/// Those that have any. There must be one.
pub fn with_slots(mut entries: Vec<Entry>) -> Result<Vec<Entry>, String> {
    entries.retain(|entry| entry.slots > 0);
    if entries.is_empty() { Err("no host has a slot".into()) } else { Ok(entries) }
}

/// Adds at least one entry. `slots` is a count that was given beside the list.
pub fn append(text: &str, slots: Option<usize>, entries: &mut Vec<Entry>) -> Result<(), String> {
    let before = entries.len();
    for item in items(text) {
        let (pattern, count) = split_count(item);
        let slots = match (count.map(slot_count).transpose()?, slots) {
            (Some(one), Some(other)) if one != other => {
                return Err(format!("{item:?} is also given {other} slots"));
            }
            (count, slots) => count.or(slots).unwrap_or(1),
        };
        for name in expand(pattern, MAX_ENTRIES - entries.len())? {
            check_name(&name)?;
            entries.push(Entry { name, slots });
        }
    }
    if entries.len() == before { Err("no host is named".into()) } else { Ok(()) }
}

pub fn slot_count(text: &str) -> Result<usize, String> {
    let count = text.trim().parse::<i32>().ok().filter(|&count| count >= 0);
    count.map(|count| count as usize).ok_or_else(|| format!("{text:?} is not a number of slots"))
}

/// Splits at the commas that are outside brackets.
fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    let items = text.split(move |letter| {
        in_brackets = letter == '[' || in_brackets && letter != ']';
        letter == ',' && !in_brackets
    });
    items.map(str::trim).filter(|item| !item.is_empty())
}

/// An IPv6 address has colons of its own, and takes a count as `[::1]:4`.
fn split_count(item: &str) -> (&str, Option<&str>) {
    let (pattern, count) = match item.rsplit_once(':') {
        Some((pattern, count)) if !is_ipv6(item) && !item.ends_with(']') => (pattern.trim_end(), Some(count)),
        _ => (item, None),
    };
    let bracketed = pattern.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    (bracketed.filter(|address| is_ipv6(address)).unwrap_or(pattern), count)
}

fn is_ipv6(name: &str) -> bool {
    let (address, zone) = name.split_once('%').unwrap_or((name, "0"));
    address.parse::<Ipv6Addr>().is_ok() && is_word(zone)
}

/// Names end up as arguments of ssh, which must not take one for an option or hand it to a shell.
fn is_word(text: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    !text.is_empty() && !text.starts_with('-') && text.bytes().all(is_allowed)
}

pub fn check_name(name: &str) -> Result<(), String> {
    let (user, host) = name.split_once('@').map_or((None, name), |(user, host)| (Some(user), host));
    let is_valid = user.is_none_or(is_word) && (is_word(host) || is_ipv6(host));
    if is_valid { Ok(()) } else { Err(format!("{name:?} is not a host name")) }
}

/// The names that a pattern stands for, if there are at most `room`.
fn expand(pattern: &str, room: usize) -> Result<Vec<String>, String> {
    let too_many = || format!("{pattern:?} makes more than {MAX_ENTRIES} hosts");
    let (mut names, mut rest) = (vec![String::new()], pattern);
    loop {
        let (text, bracket) = rest.split_once('[').map_or((rest, None), |(text, after)| (text, Some(after)));
        if names.iter().any(|name| name.len() + text.len() > MAX_NAME) {
            return Err(format!("a host name is longer than {MAX_NAME} characters"));
        }
        names.iter_mut().for_each(|name| name.push_str(text));
        let Some(bracket) = bracket else { break };
        let (inside, after) = bracket.split_once(']').ok_or_else(|| format!("{pattern:?} lacks a `]`"))?;
        let ranges = inside.split(',').map(Range::parse).collect::<Result<Vec<_>, _>>()?;
        let count = ranges.iter().fold(0, |count: u64, range| count.saturating_add(range.len()));
        if count.saturating_mul(names.len() as u64) > room as u64 {
            return Err(too_many());
        }
        let numbers: Vec<_> = ranges.iter().flat_map(Range::numbers).collect();
        names = names
            .iter()
            .flat_map(|name| numbers.iter().map(move |number| format!("{name}{number}")))
            .collect();
        rest = after;
    }
    if names.len() > room { Err(too_many()) } else { Ok(names) }
}

/// `7` or `01-04`. The first number gives the width.
struct Range {
    first: u64,
    last: u64,
    width: usize,
}

impl Range {
    fn parse(text: &str) -> Result<Self, String> {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let number = |text: &str| {
            let is_plain = text.len() < 20 && text.bytes().all(|byte| byte.is_ascii_digit());
            text.parse::<u64>().ok().filter(|_| is_plain)
        };
        match (number(first.trim()), number(last.trim()), first.trim().len()) {
            (Some(first), Some(last), width) if first <= last => Ok(Self { first, last, width }),
            _ => Err(format!("{text:?} is not a rising range of numbers, such as 01-04")),
        }
    }

    fn len(&self) -> u64 {
        self.last - self.first + 1
    }

    fn numbers(&self) -> impl Iterator<Item = String> {
        (self.first..=self.last).map(|number| format!("{number:0width$}", width = self.width))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        let show = |entry: &Entry| format!("{}*{}", entry.name, entry.slots);
        parse(text).map_or_else(|problem| problem, |all| all.iter().map(show).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn lists_have_counts_ranges_users_and_addresses() {
        assert_eq!(read("a, b:4,d:0,me@c,"), "a*1 b*4 me@c*1");
        assert_eq!(read("n[08-10,3].lan:2,x"), "n08.lan*2 n09.lan*2 n10.lan*2 n3.lan*2 x*1");
        assert_eq!(read("r[1-2]n[9-10]"), "r1n9*1 r1n10*1 r2n9*1 r2n10*1");
        assert_eq!(
            read("fd00::2,[fd00::2]:3,[fe80::1%eth0],10.0.0.[1-2]"),
            "fd00::2*1 fd00::2*3 fe80::1%eth0*1 10.0.0.1*1 10.0.0.2*1"
        );
    }

    #[test]
    fn mistakes_are_named() {
        for (text, problem) in [
            (" , ", "no host"),
            ("-oProxyCommand=x", "not a host name"),
            ("me@-x", "not a host name"),
            ("a;b", "not a host name"),
            (":4", "not a host name"),
            ("a]", "not a host name"),
            ("a:0", "no host has a slot"),
            ("a:", "not a number of slots"),
            ("a:99999999999", "not a number of slots"),
            ("n[1-", "lacks a `]`"),
            ("n[4-1]", "rising range"),
            ("n[]", "rising range"),
            ("n[0-9999999999999999999]", "more than"),
            ("n[1-999][1-999][1-999]", "more than"),
            (&"n".repeat(256), "longer than"),
        ] {
            assert!(read(text).contains(problem), "{text}: {}", read(text));
        }
    }
}
