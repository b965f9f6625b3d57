//! The sums over all ranks. Times are in nanoseconds.

use std::collections::BTreeMap;

use rankwire_job::logbook::block_len;

use super::note::Summary;
use super::text;
use crate::job::Job;

/// Ranks may each give their communicators other names.
const MAX_NAMES: usize = 4096;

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

impl Totals {
    pub fn new(job: &Job) -> Self {
        let commands: Vec<_> = job.sections.iter().map(|section| section.command.clone()).collect();
        Self::of(text::command(&commands.join(&std::ffi::OsString::from(":"))), job.size)
    }

    pub fn of(command: String, size: usize) -> Self {
        let (block_len, count) = (block_len(size), size.div_ceil(block_len(size)));
        let blocks = vec![Block { traffic: vec![[0; 2]; count], ..Block::default() }; count];
        let (run, inside, outside, busiest_host, functions, communicators) = Default::default();
        let recorded = 0;
        Self {
            command,
            size,
            recorded,
            run,
            inside,
            outside,
            busiest_host,
            functions,
            communicators,
            block_len,
            blocks,
        }
    }

    pub fn add(&mut self, Summary { rank, host, run, inside, rows, traffic }: Summary) {
        let Some(block) = self.blocks.get_mut(rank / self.block_len) else { return };
        let outside = run.saturating_sub(inside);
        block.inside.add(rank, inside);
        block.outside.add(rank, outside);
        for (sum, part) in block.traffic.as_flattened_mut().iter_mut().zip(traffic.as_flattened()) {
            *sum = sum.saturating_add(*part);
        }
        self.recorded += 1;
        self.run.add(rank, run);
        self.inside.add(rank, inside);
        self.outside.add(rank, outside);
        if self.outside.max_rank == rank {
            self.busiest_host = host;
        }
        for row in rows {
            let table = if row.is_communicator { &mut self.communicators } else { &mut self.functions };
            if table.len() < MAX_NAMES || table.contains_key(&row.name) {
                let sums = table.entry(row.name).or_default();
                sums.calls = sums.calls.saturating_add(row.calls);
                sums.bytes = sums.bytes.saturating_add(row.bytes);
                sums.time.add(rank, row.time);
            }
        }
    }

    /// Says which part of the job is missing, if any is.
    pub fn gap(&self) -> Option<String> {
        let missing = self.size.checked_sub(self.recorded).filter(|&missing| missing > 0)?;
        Some(format!(
            "no record from {missing} of {}: MPI was not started from C or Fortran, or a host was lost",
            text::counted(self.size as u64, "rank")
        ))
    }
}
