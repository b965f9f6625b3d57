//! The addresses of MPI 1, which have 32 bits in Fortran.
//!
//! `MPI_ADDRESS` gives the low half. That is not enough for use with `MPI_BOTTOM`, or for the distance from the stack
//! to the heap. So we remember the latest addresses, and restore displacements that were made from them.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::integers::store;
use crate::place;

/// A datatype may use this many of the latest addresses, and one more for each of its displacements. With many
/// more, a list that has another origin might fit them by chance.
const RECENT: usize = 256;
/// They take 8 MiB.
const REMEMBERED: usize = 1 << 20;

/// The oldest comes first.
fn latest() -> MutexGuard<'static, VecDeque<i64>> {
    static LATEST: Mutex<VecDeque<i64>> = Mutex::new(VecDeque::new());
    LATEST.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The result of `MPI_ADDRESS`. Dropping it writes the low half.
pub struct Address(*mut u8, i64);

impl Address {
    pub unsafe fn new(integer: *mut u8) -> Address {
        Address(integer, 0)
    }

    pub fn c(&mut self) -> *mut u8 {
        place(&mut self.1)
    }
}

impl Drop for Address {
    fn drop(&mut self) {
        let mut latest = latest();
        let recent = latest.len().saturating_sub(RECENT)..latest.len();
        if let Some(index) = recent.into_iter().find(|&index| latest[index] == self.1) {
            latest.remove(index);
        } else if latest.len() == REMEMBERED {
            latest.pop_front();
        }
        latest.push_back(self.1);
        // SAFETY: whoever called `new` has vouched for it.
        unsafe { store(self.0, self.1 as i32) }
    }
}

/// A datatype's displacements.
pub struct Widened(Vec<i64>);

impl Widened {
    pub unsafe fn new(first: *mut u8, count: i32) -> Widened {
        // SAFETY: the contract.
        let read = |index| unsafe { first.cast::<i32>().add(index as usize).read() };
        Widened(restore((0..count).map(read).map(i64::from).collect()))
    }

    pub fn c(&mut self) -> *mut u8 {
        place(&mut self.0[..])
    }
}

/// They change only if all lead from one base to remembered addresses, and from no base as they are.
fn restore(given: Vec<i64>) -> Vec<i64> {
    let (all, distinct) = (latest(), given.iter().collect::<HashSet<_>>().len());
    let latest = all.range(all.len().saturating_sub(RECENT + distinct)..);
    let by_low_half: HashMap<i32, i64> = latest.clone().map(|&address| (address as i32, address)).collect();
    let from = |base: i64| -> Option<Vec<i64>> {
        let distance =
            |&low: &i64| Some(by_low_half.get(&(base.wrapping_add(low) as i32))?.wrapping_sub(base));
        // In an even row most bases fit for a long way, but not at both ends.
        given.last().and_then(distance)?;
        given.iter().map(distance).collect()
    };
    // The first is `MPI_BOTTOM`.
    let mut fits: Vec<_> = [0].into_iter().chain(latest.rev().copied()).filter_map(from).collect();
    if fits.is_empty() || fits.contains(&given) { given } else { fits.swap_remove(0) }
}
