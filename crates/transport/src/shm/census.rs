//! Which CPU each rank of a crowd runs on, for a board that all of them are on.
//!
//! A round lasts as long as the turns of the fullest core. To the kernel, ranks that yield keep a core equally busy
//! however many they are, so it leaves them unevenly spread for a long time. The entries are hints: one that is out
//! of date costs only time.

use std::cell::LazyCell;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rankwire_sys::cpu;
use rankwire_sys::memory::View;
use rankwire_sys::sync::{AtomicU32, Ordering};

/// A look at the spread costs about as much as a turn.
const ROUNDS_PER_LOOK: u64 = 256;
/// In longer turns the ranks compute, and the kernel knows better than a count what each core has to do.
const LONGEST_TURN: Duration = Duration::from_micros(20);

pub(super) struct Census {
    /// One for each member.
    cpus: View<[AtomicU32]>,
    me: usize,
    /// The most time between two looks, for ranks that do little but meet.
    longest_interval: Duration,
    /// Its round and its time.
    last_look: Mutex<(u64, Instant)>,
}

impl Census {
    pub fn new(cpus: View<[AtomicU32]>, me: usize, ranks_per_core: usize) -> Census {
        let longest_interval = LONGEST_TURN * ranks_per_core as u32 * ROUNDS_PER_LOOK as u32;
        Census { cpus, me, longest_interval, last_look: Mutex::new((0, Instant::now())) }
    }

    #[inline(always)]
    pub fn is_beside_us(&self, member: usize) -> bool {
        self.cpus[member].load(Ordering::Relaxed) == self.cpus[self.me].load(Ordering::Relaxed)
    }

    /// Says where we are, and now and then moves this thread off a CPU that has too many.
    pub fn update(&self, round: u64) {
        let Some(here) = cpu::current() else { return };
        self.enter(here);
        if !self.is_time_to_look(round) {
            return;
        }
        let cpus: Vec<_> = self.cpus.iter().map(|cpu| cpu.load(Ordering::Relaxed) as usize).collect();
        let allowed = LazyCell::new(|| cpu::allowed().unwrap_or_default());
        if let Some(there) = better_cpu(here, cpus, |cpu| allowed.contains(&cpu)) {
            // First, so that the next rank to run here stays.
            self.enter(there);
            if cpu::visit(there).is_err() {
                self.enter(here);
            }
        }
    }

    /// We have waited long in that round. On the fullest CPU, that means that another has other work too.
    pub fn put_off_look(&self, round: u64) {
        if let Ok(mut last) = self.last_look.try_lock() {
            *last = (round, Instant::now());
        }
    }

    fn enter(&self, cpu: usize) {
        // A store would take the line from all who read it.
        if self.cpus[self.me].load(Ordering::Relaxed) != cpu as u32 {
            self.cpus[self.me].store(cpu as u32, Ordering::Relaxed);
        }
    }

    fn is_time_to_look(&self, round: u64) -> bool {
        let Ok(mut last) = self.last_look.try_lock() else { return false };
        if round - last.0 < ROUNDS_PER_LOOK {
            return false;
        }
        let (_, then) = std::mem::replace(&mut *last, (round, Instant::now()));
        last.1 - then <= self.longest_interval
    }
}

/// The nearest of the emptiest allowed CPUs, if a move from `here` evens things out. `cpus` has each rank's. The
/// kernel fills an idle CPU at once, so one that has no rank is busy with other work.
fn better_cpu(here: usize, mut cpus: Vec<usize>, is_allowed: impl Fn(usize) -> bool) -> Option<usize> {
    let with_us = cpus.iter().filter(|&&cpu| cpu == here).count();
    cpus.sort_unstable();
    let emptier = cpus.chunk_by(usize::eq).filter(|ranks| ranks.len() + 1 < with_us && is_allowed(ranks[0]));
    Some(emptier.min_by_key(|ranks| (ranks.len(), ranks[0].abs_diff(here)))?[0])
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsFd;

    use rankwire_sys::memory::{Mapping, anonymous_file};

    use super::*;

    #[test]
    fn a_rank_moves_only_where_that_evens_things_out() {
        let better_cpu = |here, cpus: &[usize], allowed: &[usize]| {
            better_cpu(here, cpus.into(), |cpu| allowed.contains(&cpu))
        };
        assert_eq!(better_cpu(0, &[0, 0, 0, 1], &[0, 1]), Some(1));
        assert_eq!(better_cpu(1, &[0, 0, 0, 1], &[0, 1]), None);
        assert_eq!(better_cpu(0, &[0, 0, 1], &[0, 1]), None);
        assert_eq!(better_cpu(0, &[0, 0, 0, 1], &[0]), None, "it is bound");
        assert_eq!(better_cpu(0, &[0; 16], &[0, 1]), None, "the other is busy");
        assert_eq!(better_cpu(8, &[8, 8, 8, 0, 7, 12], &[0, 7, 8, 12]), Some(7));
    }

    #[test]
    fn one_look_by_each_rank_spreads_a_pile() {
        for (ranks, cores) in [(3, 2), (16, 2), (17, 4), (256, 96)] {
            let (mut cpus, allowed) = (Vec::from_iter(0..cores), Vec::from_iter(0..cores));
            cpus.resize(ranks, 1);
            for rank in 0..ranks {
                cpus[rank] = better_cpu(cpus[rank], cpus.clone(), |_| true).unwrap_or(cpus[rank]);
            }
            let fullest = allowed.iter().map(|cpu| cpus.iter().filter(|&other| other == cpu).count()).max();
            assert_eq!(fullest, Some(ranks.div_ceil(cores)));
        }
    }

    #[test]
    fn a_look_is_due_after_enough_rounds_of_short_turns_and_no_delay() {
        let memory = Mapping::new(anonymous_file(4096).unwrap().as_fd(), 0, 4096).unwrap();
        let quick = Census::new(memory.slice(0, 1), 0, 1 << 20);
        let looks = (1..=2 * ROUNDS_PER_LOOK).filter(|&round| quick.is_time_to_look(round));
        assert_eq!(Vec::from_iter(looks), [ROUNDS_PER_LOOK, 2 * ROUNDS_PER_LOOK]);
        quick.put_off_look(2 * ROUNDS_PER_LOOK + 1);
        assert!(!quick.is_time_to_look(3 * ROUNDS_PER_LOOK));

        let slow = Census::new(memory.slice(0, 1), 0, 1);
        std::thread::sleep(2 * slow.longest_interval);
        assert!(!slow.is_time_to_look(ROUNDS_PER_LOOK));
    }
}
