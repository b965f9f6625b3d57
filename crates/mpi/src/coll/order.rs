//! The order of every reduction, on which the bits of a floating-point result depend.
//!
//! It is one binary tree over the ranks in their order, split at the largest power of two below their number. So each
//! subtree is an aligned block whose width is a power of two, cut off at the last rank. An algorithm that holds all
//! operands uses [`fold`], and one that meets them step by step uses [`forks`].

use std::ops::Range;

/// The powers of two below `limit`.
pub(super) fn doublings(limit: usize) -> impl DoubleEndedIterator<Item = usize> + Send {
    (0..limit.next_power_of_two().ilog2()).map(|bit| 1 << bit)
}

/// Where a rank's subtree is joined to its sibling.
pub(super) struct Fork {
    pub sibling: Range<usize>,
    /// The width of the left one of the two.
    pub width: usize,
    /// The rank whose place in the sibling is ours in our subtree. It does not exist if the sibling is cut off before it.
    pub partner: usize,
    /// Whether the sibling is the left operand.
    pub sibling_is_left: bool,
}

/// The forks from that rank up to the root.
pub(super) fn forks(rank: usize, ranks: usize) -> impl DoubleEndedIterator<Item = Fork> + Send {
    doublings(ranks).filter_map(move |width| {
        let (partner, first) = (rank ^ width, (rank ^ width) & !(width - 1));
        let sibling = first..ranks.min(first + width);
        (first < ranks).then_some(Fork { sibling, width, partner, sibling_is_left: first < rank })
    })
}

/// The widest subtree around that rank that is not cut off.
pub(super) fn full_subtree(rank: usize, ranks: usize) -> Range<usize> {
    let width = 1 << (rank ^ ranks).ilog2();
    rank & !(width - 1)..(rank | (width - 1)) + 1
}

/// The fewest subtrees that those ranks make up, in their order.
pub(super) fn subtrees(Range { mut start, end }: Range<usize>, ranks: usize) -> Vec<Range<usize>> {
    let mut all = Vec::new();
    while start < end {
        let mut width = 1 << (start | end.next_power_of_two()).trailing_zeros();
        while ranks.min(start + width) > end {
            width /= 2;
        }
        all.push(start..ranks.min(start + width));
        start += width;
    }
    all
}

/// Reduces the operands at those places, which are a subtree or stand for equally wide ones.
///
/// Both closures also get the number of partial results that wait meanwhile, so that each such depth can have its own
/// room. It starts at `depth`, and rises by at most the logarithm of the number of places.
#[inline(always)]
pub(super) fn fold<T>(
    places: Range<usize>,
    depth: usize,
    operand: impl Fn(usize, usize) -> T + Copy,
    combine: impl Fn(T, T, usize) -> T + Copy,
) -> T {
    /// Two operands need no call.
    #[inline(never)]
    fn recurse<T>(
        places: Range<usize>,
        depth: usize,
        operand: impl Fn(usize, usize) -> T + Copy,
        combine: impl Fn(T, T, usize) -> T + Copy,
    ) -> T {
        fold(places, depth, operand, combine)
    }
    let Range { start, end } = places;
    if end - start == 1 {
        return operand(start, depth);
    }
    let middle = start + (end - start).next_power_of_two() / 2;
    let left = match middle - start {
        1 => operand(start, depth),
        _ => recurse(start..middle, depth, operand, combine),
    };
    let right = match end - middle {
        1 => operand(middle, depth + 1),
        _ => recurse(middle..end, depth + 1, operand, combine),
    };
    combine(left, right, depth)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(ranks: Range<usize>) -> String {
        fold(ranks, 0, |rank, _| rank.to_string(), |left, right, _| format!("({left} {right})"))
    }

    #[test]
    fn any_run_of_ranks_is_a_few_subtrees() {
        assert_eq!(subtrees(24..48, 96), [24..32, 32..48]);
        assert_eq!(subtrees(3..7, 7), [3..4, 4..7]);
        for (start, end) in (0..=21).flat_map(|end| (0..end).map(move |start| (start, end))) {
            let parts = subtrees(start..end, 21);
            assert!(parts.iter().cloned().flatten().eq(start..end));
            assert!(parts.into_iter().all(|part| written(0..21).contains(&written(part))));
        }
    }

    #[test]
    fn every_rank_s_forks_spell_the_one_tree() {
        assert_eq!(written(0..7), "(((0 1) (2 3)) ((4 5) 6))");
        for (rank, ranks) in (1..70).flat_map(|ranks| (0..ranks).map(move |rank| (rank, ranks))) {
            let join = |ours, fork: Fork| match fork.sibling_is_left {
                true => format!("({} {ours})", written(fork.sibling)),
                false => format!("({ours} {})", written(fork.sibling)),
            };
            assert_eq!(forks(rank, ranks).fold(rank.to_string(), join), written(0..ranks));
            let full = full_subtree(rank, ranks);
            assert!(full.contains(&rank) && written(0..ranks).contains(&written(full)));
        }
    }
}
