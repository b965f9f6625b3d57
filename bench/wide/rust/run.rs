//! Timing one case, and the program's side of its steps. It follows `cases/main.c` and `cases/data.c`.

use std::cell::Cell;
use std::hint::black_box;
use std::time::Instant;

use rankwire::op::Max;
use rankwire::{Communicator, Result};

const BATCHES: usize = 5;
const BATCH_S: f64 = 0.010;
/// A case that has taken this long makes do with fewer batches.
const SLOW_S: f64 = 0.3;
const DOUBLES_IN_A_LINE: usize = 8;

/// The microseconds of a step, or "wrong".
pub type Figure = Result<String>;

/// The ranks form a ring, and pairs in which the even rank leads.
pub struct Run<'a> {
    pub world: &'a Communicator,
    pub rank: usize,
    pub ranks: usize,
    pub left: usize,
    pub right: usize,
    /// The case's parameter, and the doubles in that many bytes.
    pub size: usize,
    pub n: usize,
    turn: Cell<usize>,
    is_verifying: Cell<bool>,
    is_wrong: Cell<bool>,
}

impl Run<'_> {
    pub fn new(world: &Communicator, size: usize) -> Run<'_> {
        let (rank, ranks) = (world.rank(), world.size());
        let (left, right) = ((rank + ranks - 1) % ranks, (rank + 1) % ranks);
        let (turn, is_verifying, is_wrong) = Default::default();
        Run { world, rank, ranks, left, right, size, n: (size / 8).max(1), turn, is_verifying, is_wrong }
    }

    /// Room for `n` doubles so many times.
    pub fn buffer(&self, blocks: usize) -> Vec<f64> {
        vec![0.0; blocks * self.n]
    }

    /// It changes with each step, so that no rank can run ahead.
    pub fn root(&self) -> usize {
        self.turn.get() % self.ranks
    }

    /// True in the last step, which is not timed.
    pub fn is_verifying(&self) -> bool {
        self.is_verifying.get()
    }

    pub fn check(&self, holds: bool) {
        self.is_wrong.set(self.is_wrong.get() || !holds);
    }

    /// A first value that differs by rank and by step.
    pub fn stamp(&self, rank: usize) -> f64 {
        self.turn.get() as f64 + 1e9 * rank as f64
    }

    /// A timed step touches one item in each cache line, and the last all.
    pub fn produce(&self, buffer: &mut [f64], first: f64) {
        let stride = if self.is_verifying() { 1 } else { DOUBLES_IN_A_LINE };
        (0..buffer.len()).step_by(stride).for_each(|index| buffer[index] = first + index as i64 as f64);
    }

    fn consume_ramp(&self, buffer: &[f64], first: f64, slope: f64) {
        if self.is_verifying() {
            self.check((0..).zip(buffer).all(|(index, &found)| found == first + slope * f64::from(index)));
        } else {
            buffer.iter().step_by(DOUBLES_IN_A_LINE).for_each(|&found| _ = black_box(found));
        }
    }

    pub fn consume(&self, buffer: &[f64], first: f64) {
        self.consume_ramp(buffer, first, 1.0);
    }

    /// The sum of all ranks' ramps, each from its stamp plus the offset.
    pub fn consume_sum(&self, buffer: &[f64], offset: usize) {
        let mean = (self.stamp(0) + self.stamp(self.ranks - 1)) / 2.0 + offset as f64;
        self.consume_ramp(buffer, mean * self.ranks as f64, self.ranks as f64);
    }

    /// The seconds of the slowest rank.
    fn time_batch(&self, step: &mut impl FnMut() -> Result, steps: usize) -> Result<f64> {
        self.world.barrier()?;
        let start = Instant::now();
        for _ in 0..steps {
            step()?;
            self.turn.set(self.turn.get() + 1);
        }
        self.world.all_reduce_value(start.elapsed().as_secs_f64(), Max)
    }

    /// The median of some batches. One that comes out short was part of warming up, as were those before it.
    pub fn time(&self, mut step: impl FnMut() -> Result) -> Figure {
        let (mut each, mut spent, mut steps) = (Vec::new(), 0.0, 1);
        self.time_batch(&mut step, 1)?;
        while each.len() < BATCHES && (each.is_empty() || spent < SLOW_S) {
            let took = self.time_batch(&mut step, steps)?;
            spent += took;
            if took >= BATCH_S / 2.0 {
                each.push(took / steps as f64);
            } else {
                steps = (steps as f64 * (BATCH_S / took).min(8.0)) as usize;
                each.clear();
            }
        }
        each.sort_by(f64::total_cmp);
        self.is_verifying.set(true);
        self.time_batch(&mut step, 1)?;
        let is_wrong = self.world.all_reduce_value(u8::from(self.is_wrong.get()), Max)? != 0;
        Ok(if is_wrong { "wrong".into() } else { format!("{:.5}", each[(each.len() - 1) / 2] * 1e6) })
    }
}
