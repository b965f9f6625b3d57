//! Choosing a balanced grid.

use crate::{Result, ensure};

/// Fills in the zeroes of `dims`, in descending order and as close to each other as can be.
pub fn balance_dimensions(nodes: i32, dims: &mut [i32]) -> Result {
    ensure!(nodes > 0, Arg, "nnodes is {nodes}, but must be positive");
    ensure!(dims.iter().all(|&size| size >= 0), Dims, "dims is {dims:?}, but none may be negative");
    let fixed = dims
        .iter()
        .filter(|&&size| size > 0)
        .fold(1u64, |product, &size| product.saturating_mul(size as u64));
    let (rest, free) = (nodes as u64 / fixed, dims.iter().filter(|&&size| size == 0).count());
    let can_fill = rest * fixed == nodes as u64 && (free > 0 || rest == 1);
    ensure!(can_fill, Dims, "dims is {dims:?}, which cannot be completed to {nodes} nodes");
    let mut divisors: Vec<u64> =
        (1..=rest.isqrt()).filter(|d| rest % d == 0).flat_map(|d| [d, rest / d]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut search =
        Search { divisors: &divisors, free, chosen: Vec::new(), best: Vec::new(), best_spread: u64::MAX };
    search.extend(rest);
    let sizes = search.best.into_iter().chain(std::iter::repeat(1));
    dims.iter_mut().filter(|size| **size == 0).zip(sizes).for_each(|(slot, size)| *slot = size as i32);
    Ok(())
}

/// Tries descending lists of factors, smallest first, for the least gap between the first and the last.
/// Of two with the same gap, the one whose small factors are larger has the better proportions.
struct Search<'a> {
    divisors: &'a [u64],
    free: usize,
    /// Factors above 1; the remaining dimensions get 1.
    chosen: Vec<u64>,
    best: Vec<u64>,
    best_spread: u64,
}

impl Search<'_> {
    fn extend(&mut self, rest: u64) {
        let (left, largest) = (self.free - self.chosen.len(), self.chosen.first().copied());
        let previous = self.chosen.last().copied();
        if rest == 1 {
            let spread = largest.unwrap_or(1) - previous.filter(|_| left == 0).unwrap_or(1);
            let ends_larger = || {
                let from_the_end =
                    |list: &[u64]| (list.len(), list.iter().rev().copied().collect::<Vec<_>>());
                from_the_end(&self.chosen) > from_the_end(&self.best)
            };
            if spread < self.best_spread || spread == self.best_spread && ends_larger() {
                (self.best, self.best_spread) = (self.chosen.clone(), spread);
            }
            return;
        }
        for &factor in self.divisors.iter().take_while(|&&factor| factor <= previous.unwrap_or(rest)) {
            let can_finish = rest.is_multiple_of(factor) && factor.saturating_pow(left as u32) >= rest;
            if can_finish && largest.unwrap_or(factor) - factor <= self.best_spread {
                self.chosen.push(factor);
                self.extend(rest / factor);
                self.chosen.pop();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_dimensions_have_the_least_spread() {
        for nodes in 1..=600 {
            let mut dims = [0; 3];
            balance_dimensions(nodes, &mut dims).unwrap();
            let pairs = (1..=nodes).filter(|a| nodes % a == 0).flat_map(|a| (1..=a).map(move |b| (a, b)));
            let grids = pairs.filter(|(a, b)| nodes % (a * b) == 0 && nodes / a / b <= *b);
            assert_eq!(Some(dims[0] - dims[2]), grids.map(|(a, b)| a - nodes / a / b).min());
            assert!(dims.iter().product::<i32>() == nodes && dims.is_sorted_by(|a, b| a >= b));
        }
    }

    #[test]
    fn a_tie_goes_to_the_better_proportions() {
        let mut dims = [0; 3];
        balance_dimensions(5040, &mut dims).unwrap();
        assert_eq!(dims, [21, 16, 15]);
    }

    #[test]
    fn given_dimensions_stay() {
        let mut dims = [0, 3, 0];
        balance_dimensions(36, &mut dims).unwrap();
        assert_eq!(dims, [4, 3, 3]);
        assert!(balance_dimensions(7, &mut [0, 3, 0]).is_err());
    }
}
