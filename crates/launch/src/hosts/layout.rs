//! Deals the ranks out to the hosts.

use std::collections::{HashMap, VecDeque};

use serde::{Deserialize, Serialize};

use super::{Entry, Here};

/// The most that PMI-1's clients read as a value, less room for the rest of the line.
const MAX_PROCESS_MAPPING: usize = 960;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    /// Replaces the slots of every host.
    pub per_host: Option<usize>,
    /// One rank for each host in turn, and not a host's slots at a time.
    pub by_node: bool,
    /// Whether a host's ranks of a section are numbered in a row, however they were dealt.
    pub in_blocks: bool,
}

/// A host and its ranks, in rising order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share {
    pub host: String,
    pub runs: Vec<Run>,
}

/// Consecutive ranks of one section.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Run {
    pub section: usize,
    pub first: usize,
    pub count: usize,
}

impl Share {
    pub fn len(&self) -> usize {
        self.runs.iter().map(|run| run.count).sum()
    }

    /// Each rank with its section.
    pub fn ranks(&self) -> impl Iterator<Item = (usize, usize)> {
        self.runs.iter().flat_map(|run| (run.first..run.first + run.count).map(|rank| (rank, run.section)))
    }
}

/// The slots of one list, which come round again when all are taken.
pub struct Slots {
    entries: Vec<Entry>,
    by_node: bool,
    in_blocks: bool,
    is_one_host: bool,
    /// What is left of this round, the next entry first.
    free: VecDeque<(usize, usize)>,
}

impl Slots {
    /// `entries` must not be empty.
    pub fn new(mut entries: Vec<Entry>, mapping: Mapping, here: &Here) -> Self {
        here.normalize(&mut entries);
        Self::as_named(entries, mapping)
    }

    /// The same, for names that are in order already.
    pub fn as_named(mut entries: Vec<Entry>, mapping: Mapping) -> Self {
        let is_one_host = entries.iter().all(|entry| entry.name == entries[0].name);
        if mapping.by_node || mapping.per_host.is_some() {
            entries = merge_repeats(entries);
        }
        entries.iter_mut().for_each(|entry| entry.slots = mapping.per_host.unwrap_or(entry.slots));
        Self {
            entries,
            by_node: mapping.by_node,
            in_blocks: mapping.in_blocks,
            is_one_host,
            free: VecDeque::new(),
        }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn count(&self) -> usize {
        self.entries.iter().map(|entry| entry.slots).sum()
    }

    pub fn is_one_host(&self) -> bool {
        self.is_one_host
    }

    /// The hosts of so many ranks, each with how many it takes in a row.
    pub fn deal(&mut self, mut ranks: usize) -> Vec<Entry> {
        let mut turns = Vec::new();
        while ranks > 0 {
            let (host, count) = self.take(ranks);
            turns.push(Entry { name: host.into(), slots: count });
            ranks -= count;
        }
        if self.in_blocks { merge_repeats(turns) } else { turns }
    }

    /// The next host, and how many of `wanted` ranks it takes.
    fn take(&mut self, wanted: usize) -> (&str, usize) {
        if self.is_one_host {
            return (&self.entries[0].name, wanted);
        }
        let (entry, free) = self.free.pop_front().unwrap_or_else(|| {
            self.free.extend(self.entries.iter().map(|entry| entry.slots).enumerate().skip(1));
            (0, self.entries[0].slots)
        });
        let taken = if self.by_node { 1 } else { free.min(wanted) };
        match free - taken {
            0 => {}
            left if self.by_node => self.free.push_back((entry, left)),
            left => self.free.push_front((entry, left)),
        }
        (&self.entries[entry].name, taken)
    }
}

/// One entry for each host, with the slots of all its mentions.
pub fn merge_repeats(entries: Vec<Entry>) -> Vec<Entry> {
    let (mut merged, mut places) = (Vec::<Entry>::new(), HashMap::new());
    for entry in entries {
        let place = *places.entry(entry.name.to_ascii_lowercase()).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(earlier) => earlier.slots += entry.slots,
            None => merged.push(entry),
        }
    }
    merged
}

/// Where the ranks are so far.
#[derive(Default)]
pub struct Layout {
    /// In the order of their first ranks.
    pub shares: Vec<Share>,
    pub size: usize,
    places: HashMap<String, usize>,
    /// The ranks in order, as places in `shares` and how many ranks each has in a row.
    rows: Vec<(usize, usize)>,
}

impl Layout {
    /// Adds the ranks of the next section.
    pub fn add(&mut self, section: usize, ranks: usize, slots: &mut Slots) {
        for Entry { name: host, slots: count } in slots.deal(ranks) {
            let place = *self.places.entry(host.to_ascii_lowercase()).or_insert(self.shares.len());
            if place == self.shares.len() {
                self.shares.push(Share { host, runs: Vec::new() });
            }
            self.shares[place].runs.push(Run { section, first: self.size, count });
            match self.rows.last_mut() {
                Some((last, length)) if *last == place => *length += count,
                _ => self.rows.push((place, count)),
            }
            self.size += count;
        }
    }

    /// `PMI_process_mapping`: blocks of a first host, a number of hosts, and the ranks on each.
    pub fn process_mapping(&self) -> String {
        let blocks = self.rows.chunk_by(|a, b| (a.0 + 1, a.1) == *b).take(MAX_PROCESS_MAPPING);
        let blocks: String =
            blocks.map(|rows| format!(",({},{},{})", rows[0].0, rows.len(), rows[0].1)).collect();
        Some(format!("(vector{blocks})")).filter(|text| text.len() <= MAX_PROCESS_MAPPING).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::parse_list;

    const BY_NODE: Mapping = Mapping { per_host: None, by_node: true, in_blocks: false };

    /// The host of each rank, and the process mapping.
    fn deal(list: &str, mapping: Mapping, sections: &[usize]) -> (String, String) {
        let here = Here { name: "h".into(), name_in_scheduler: None };
        let (mut slots, mut layout) =
            (Slots::new(parse_list(list).unwrap(), mapping, &here), Layout::default());
        sections.iter().enumerate().for_each(|(section, &ranks)| layout.add(section, ranks, &mut slots));
        let mut hosts = vec![""; layout.size];
        for share in &layout.shares {
            share.ranks().for_each(|(rank, _)| hosts[rank] = &share.host);
        }
        (hosts.concat(), layout.process_mapping())
    }

    #[test]
    fn slots_fill_in_order_and_wrap_round() {
        assert_eq!(deal("a:2,b,A,localhost", Mapping::default(), &[8]).0, "aabahaab");
        assert_eq!(deal("a:3,b:2", Mapping::default(), &[1, 3, 2]).0, "aaabba");
    }

    #[test]
    fn by_node_skips_full_hosts() {
        assert_eq!(deal("a,a,a,b,c:2", BY_NODE, &[8]).0, "abcacaab");
        assert_eq!(deal("a:4,b:4", Mapping { in_blocks: true, ..BY_NODE }, &[5]).0, "aaabb");
    }

    #[test]
    fn a_count_per_host_replaces_the_slots() {
        assert_eq!(deal("a:9,b,b", Mapping { per_host: Some(2), ..Mapping::default() }, &[5]).0, "aabba");
    }

    #[test]
    fn the_process_mapping_is_compact_or_empty() {
        assert_eq!(deal("localhost,h", Mapping::default(), &[2, 3]).1, "(vector,(0,1,5))");
        assert_eq!(deal("n[1-900]:4", Mapping::default(), &[3599]).1, "(vector,(0,899,4),(899,1,3))");
        assert_eq!(deal("a:2,b:2", BY_NODE, &[4]).1, "(vector,(0,2,1),(0,2,1))");
        assert_eq!(deal("a,b", BY_NODE, &[4000]).1, "");
    }
}
