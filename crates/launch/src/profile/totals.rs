//! The sums over all ranks. Times are in nanoseconds.

use std::collections::{BTreeMap, HashMap};

use rankwire_job::logbook::{Histogram, Sizes, block_len};

use super::lateness::{Late, Lateness};
use super::note::{self, SiteKey, Summary};
use super::text;
use crate::job::Job;

/// Ranks may each give their communicators other names.
const MAX_NAMES: usize = 4096;
const MAX_SITES: usize = 1 << 16;

#[derive(Default)]
pub struct Totals {
    pub command: String,
    pub size: usize,
    /// How many ranks have left a record.
    pub recorded: usize,
    pub run: Spread,
    pub inside: Spread,
    pub outside: Spread,
    /// That of the rank with the most time outside MPI.
    pub busiest_host: String,
    pub functions: BTreeMap<String, Sums>,
    pub communicators: BTreeMap<String, Sums>,
    sites: Vec<Site>,
    /// Places in `sites`, by function and place.
    site_numbers: HashMap<(String, Option<String>), usize>,
    /// The same, with the caller, for each key.
    site_keys: HashMap<SiteKey, (usize, Option<String>)>,
    pub sizes: Histogram,
    /// How long each rank has kept others waiting, the longest first.
    pub late_ranks: Vec<(u32, u64)>,
    pub lost_events: u64,
    pub block_len: usize,
    pub blocks: Vec<Block>,
}

/// How a time is spread over the ranks that have one.
#[derive(Clone, Copy, Default)]
pub struct Spread {
    pub ranks: usize,
    pub sum: f64,
    pub min: u64,
    pub max: u64,
    pub max_rank: usize,
}

#[derive(Default)]
pub struct Sums {
    pub calls: u64,
    pub bytes: u64,
    pub time: Spread,
}

/// The calls of one function from one place.
#[derive(Default)]
pub struct Site {
    pub function: String,
    place: Option<String>,
    pub calls: u64,
    pub time: Spread,
    pub sizes: Sizes,
    pub late: Late,
    /// By where the place's function was called, which tells more if that only wraps MPI.
    callers: BTreeMap<String, Part>,
}

#[derive(Default)]
pub struct Part {
    pub calls: u64,
    pub time: f64,
    pub sizes: Sizes,
    pub late: Late,
}

impl Site {
    pub fn name(&self) -> String {
        format!("{} {}", self.function, self.place.as_deref().unwrap_or("elsewhere"))
    }

    /// Whether it takes a thousandth of the time.
    pub fn matters(&self, totals: &Totals) -> bool {
        self.time.sum >= 0.001 * totals.run.sum
    }

    pub fn callers_by_time(&self) -> Vec<(&String, &Part)> {
        let mut callers = Vec::from_iter(&self.callers);
        callers.sort_by(|(_, one), (_, other)| other.time.total_cmp(&one.time));
        callers
    }
}

/// Neighbouring ranks, which share a line in the pictures.
#[derive(Clone, Default)]
pub struct Block {
    pub inside: Spread,
    pub outside: Spread,
    /// The messages and bytes to each block.
    pub traffic: Vec<[u64; 2]>,
}

impl Spread {
    fn add(&mut self, rank: usize, time: u64) {
        if self.ranks == 0 || time > self.max {
            (self.max, self.max_rank) = (time, rank);
        }
        self.min = if self.ranks == 0 { time } else { self.min.min(time) };
        self.ranks += 1;
        self.sum += time as f64;
    }

    pub fn mean(&self) -> f64 {
        self.sum / self.ranks.max(1) as f64
    }
}

fn add_up(sums: &mut [[u64; 2]], parts: &[[u64; 2]]) {
    for (sum, part) in sums.as_flattened_mut().iter_mut().zip(parts.as_flattened()) {
        *sum = sum.saturating_add(*part);
    }
}

impl Totals {
    pub fn new(job: &Job) -> Self {
        let commands: Vec<_> = job.sections.iter().map(|section| section.command.clone()).collect();
        Self::of(text::command(&commands.join(&std::ffi::OsString::from(":"))), job.size)
    }

    pub fn of(command: String, size: usize) -> Self {
        let (block_len, count) = (block_len(size), size.div_ceil(block_len(size)));
        let blocks = vec![Block { traffic: vec![[0; 2]; count], ..Block::default() }; count];
        Self { command, size, block_len, blocks, ..Self::default() }
    }

    pub fn add(&mut self, summary: Summary) {
        let Summary { rank, host, run, inside, rows, traffic, sites, sizes, lost_events } = summary;
        let Some(block) = self.blocks.get_mut(rank / self.block_len) else { return };
        let outside = run.saturating_sub(inside);
        block.inside.add(rank, inside);
        block.outside.add(rank, outside);
        add_up(&mut block.traffic, &traffic);
        add_up(self.sizes.as_flattened_mut(), sizes.as_flattened());
        self.lost_events = self.lost_events.saturating_add(lost_events);
        self.recorded += 1;
        self.run.add(rank, run);
        self.inside.add(rank, inside);
        self.outside.add(rank, outside);
        if self.outside.max_rank == rank {
            self.busiest_host = host;
        }
        self.add_rows(rank, rows);
        self.add_sites(rank, sites);
    }

    /// Several of a rank's may have one name.
    fn add_rows(&mut self, rank: usize, mut rows: Vec<note::Row>) {
        rows.sort_by(|one, other| {
            (one.is_communicator, &one.name).cmp(&(other.is_communicator, &other.name))
        });
        for alike in rows
            .chunk_by(|one, other| (one.is_communicator, &one.name) == (other.is_communicator, &other.name))
        {
            let table = if alike[0].is_communicator { &mut self.communicators } else { &mut self.functions };
            if table.len() < MAX_NAMES || table.contains_key(&alike[0].name) {
                let sums = table.entry(alike[0].name.clone()).or_default();
                sums.calls = alike.iter().map(|row| row.calls).fold(sums.calls, u64::saturating_add);
                sums.bytes = alike.iter().map(|row| row.bytes).fold(sums.bytes, u64::saturating_add);
                sums.time.add(rank, alike.iter().map(|row| row.time).fold(0, u64::saturating_add));
            }
        }
    }

    /// A rank has a site for each stack, and many of those end in one place.
    fn add_sites(&mut self, rank: usize, sites: Vec<note::Site>) {
        let mut times = BTreeMap::<usize, u64>::new();
        for note::Site { key, function, place, calls, time, sizes } in sites {
            if self.site_keys.len() >= MAX_SITES && !self.site_keys.contains_key(&key) {
                continue;
            }
            let number =
                *self.site_numbers.entry((function, place.here)).or_insert_with_key(|(function, place)| {
                    self.sites.push(Site {
                        function: function.clone(),
                        place: place.clone(),
                        ..Site::default()
                    });
                    self.sites.len() - 1
                });
            self.site_keys.insert(key, (number, place.caller.clone()));
            let (site, sum) = (&mut self.sites[number], times.entry(number).or_default());
            (site.calls, *sum) = (site.calls.saturating_add(calls), sum.saturating_add(time));
            site.sizes.add(sizes);
            if let Some(part) = place.caller.map(|caller| site.callers.entry(caller).or_default()) {
                (part.calls, part.time) = (part.calls.saturating_add(calls), part.time + time as f64);
                part.sizes.add(sizes);
            }
        }
        times.into_iter().for_each(|(number, time)| self.sites[number].time.add(rank, time));
    }

    /// Call it after the last summary.
    pub fn add_lateness(&mut self, lateness: Lateness) {
        for (key, late) in &lateness.by_site {
            let Some((number, caller)) = self.site_keys.get(key) else { continue };
            let site = &mut self.sites[*number];
            site.late.merge(late);
            caller
                .as_ref()
                .and_then(|it| site.callers.get_mut(it))
                .into_iter()
                .for_each(|part| part.late.merge(late));
        }
        self.late_ranks = lateness.by_rank.into_iter().collect();
        self.late_ranks.sort_by_key(|&(_, time)| u64::MAX - time);
    }

    pub fn sites_by_time(&self) -> Vec<&Site> {
        let mut sites = Vec::from_iter(&self.sites);
        sites.sort_by(|one, other| other.time.sum.total_cmp(&one.time.sum));
        sites
    }

    /// Says which part of the job is missing, if any is.
    pub fn gap(&self) -> Option<String> {
        let missing = self.size.checked_sub(self.recorded).filter(|&missing| missing > 0)?;
        Some(format!(
            "no record from {missing} of {}: MPI was not started, or a host was lost",
            text::counted(self.size as u64, "rank")
        ))
    }
}
