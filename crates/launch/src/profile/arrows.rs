//! Pairs each send with its receive, as MPI has. Messages carry nothing for this.

use std::collections::{HashMap, VecDeque};

use super::note::{End, Envelope};

/// The most ends that wait for their other half.
pub const MAX_WAITING: usize = 1 << 18;

#[derive(Default)]
pub struct Arrows {
    waiting: HashMap<Envelope, Waiting>,
    len: usize,
    has_given_up: bool,
}

/// A receive may be heard of first, since ranks are read in turns.
#[derive(Default)]
struct Waiting {
    sends: VecDeque<End>,
    receives: VecDeque<End>,
}

impl Arrows {
    /// Gives `draw` each send and receive that this end brings together.
    pub fn add(&mut self, end: End, mut draw: impl FnMut(End, End)) {
        if self.has_given_up || self.len == MAX_WAITING {
            // To drop just some ends would pair all later ones wrongly.
            *self = Self { has_given_up: true, ..Self::default() };
            return;
        }
        let Waiting { sends, receives } = self.waiting.entry(end.envelope).or_default();
        let queue = if end.overtaken.is_some() { &mut *receives } else { &mut *sends };
        if queue.is_empty() {
            // Most envelopes have one message under way.
            queue.reserve_exact(1);
        }
        queue.push_back(end);
        self.len += 1;
        while let Some(&receive) = receives.front()
            && let Some(send) = sends.remove(receive.overtaken.unwrap_or(0) as usize)
        {
            receives.pop_front();
            self.len -= 2;
            draw(send, receive);
        }
        if sends.is_empty() && receives.is_empty() {
            self.waiting.remove(&end.envelope);
        }
    }

    pub fn has_given_up(&self) -> bool {
        self.has_given_up
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn end(tag: i32, time: u64, overtaken: Option<u32>) -> End {
        End { envelope: Envelope { context: 0, from: 0, to: 1, tag }, thread: 0, time, bytes: 0, overtaken }
    }

    #[test]
    fn the_pairs_do_not_depend_on_which_side_is_heard_first() {
        let sends = [end(0, 1, None), end(5, 2, None), end(0, 3, None)];
        let receives = [end(0, 13, Some(1)), end(5, 12, Some(0)), end(0, 11, Some(0))];
        for split in 0..=sends.len() {
            let (mut arrows, mut pairs) = (Arrows::default(), Vec::new());
            for &end in [&sends[..split], &receives, &sends[split..]].concat().iter() {
                arrows.add(end, |send, receive| pairs.push((send.time, receive.time)));
            }
            pairs.sort();
            assert_eq!((pairs, arrows.waiting.len()), (vec![(1, 11), (2, 12), (3, 13)], 0));
        }
    }

    #[test]
    fn too_many_lone_ends_stop_the_arrows_rather_than_mismatch_them() {
        let mut arrows = Arrows::default();
        let sends = (0..=MAX_WAITING as u64).map(|time| end(0, time, None));
        for end in sends.chain([end(0, 0, None), end(0, 0, Some(0))]) {
            arrows.add(end, |_, _| panic!("an arrow was drawn"));
        }
        assert!(arrows.has_given_up() && arrows.waiting.is_empty());
    }
}
