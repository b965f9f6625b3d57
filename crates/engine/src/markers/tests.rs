//! The markers among model ranks, whose steps are interleaved at random.

use std::collections::{BTreeSet, VecDeque};

use proptest::prelude::*;

use super::*;

const RANKS: usize = 4;

#[derive(Clone, Copy, Debug)]
enum Frame {
    Eager(u32),
    Rts(u32),
    Accept,
    Marker(u64, Marker),
}

#[derive(Default)]
struct Rank {
    markers: Markers,
    open: BTreeSet<Peer>,
    is_paused: bool,
    /// It has told the others that its channels are clear.
    is_done: bool,
    /// Envelopes by sender, in the order of their arrival.
    arrived: [Vec<u32>; RANKS],
    unmatched: Vec<usize>,
    /// The transfers under way with each peer.
    moving: [usize; RANKS],
}

#[derive(Default)]
struct World {
    ranks: [Rank; RANKS],
    frames: [[VecDeque<Frame>; RANKS]; RANKS],
    /// Bulk data gives way to frames, so markers overtake it.
    bulk: [[usize; RANKS]; RANKS],
    sent: [[u32; RANKS]; RANKS],
}

impl World {
    fn send(&mut self, from: usize, to: usize, frame: Frame) {
        self.ranks[from].open.insert(to as Peer);
        self.frames[from][to].push_back(frame);
    }

    fn clear_to_send(&mut self, at: usize, from: usize) {
        self.ranks[at].moving[from] += 1;
        self.send(at, from, Frame::Accept);
    }

    fn deliver(&mut self, from: usize, to: usize) {
        let rank = &mut self.ranks[to];
        match self.frames[from][to].pop_front() {
            Some(Frame::Eager(number)) => rank.arrived[from].push(number),
            Some(Frame::Rts(number)) => {
                rank.arrived[from].push(number);
                // Every other one finds its receive posted.
                if number % 2 == 0 { self.clear_to_send(to, from) } else { rank.unmatched.push(from) }
            }
            Some(Frame::Accept) => {
                rank.moving[from] += 1;
                self.bulk[to][from] += 1;
            }
            Some(Frame::Marker(wave, marker)) => rank.markers.hear(from as Peer, wave, marker),
            None => {}
        }
    }

    fn step(&mut self, action: u8, one: usize, other: usize) {
        let rank = &mut self.ranks[one];
        match action {
            0..4 if !rank.is_paused => {
                let number = self.sent[one][other];
                self.sent[one][other] += 1;
                self.send(one, other, if action < 2 { Frame::Eager(number) } else { Frame::Rts(number) });
            }
            4 if !rank.is_paused => _ = rank.unmatched.pop().map(|from| self.clear_to_send(one, from)),
            5 if !rank.is_paused => {
                rank.is_paused = true;
                rank.markers.begin(rank.open.iter().copied());
            }
            6..9 if rank.is_paused => {
                let due = rank.markers.due(|peer| rank.moving[peer as usize] > 0);
                rank.is_done |= rank.markers.are_clear(|_| false) && rank.moving == [0; RANKS];
                due.into_iter()
                    .for_each(|(to, wave, it)| self.send(one, to as usize, Frame::Marker(wave, it)));
            }
            9 if self.bulk[one][other] > 0 => {
                self.bulk[one][other] -= 1;
                self.ranks[one].moving[other] -= 1;
                self.ranks[other].moving[one] -= 1;
            }
            10.. => self.deliver(one, other),
            _ => {}
        }
    }
}

proptest! {
    #[test]
    fn when_all_ranks_are_done_nothing_is_in_flight_and_nothing_lost(mut seed: u64, loses_markers: bool) {
        let mut world = World::default();
        let mut random = |below: u64| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) % below
        };
        for _wave in 0..8 {
            let mut steps = 0;
            while !world.ranks.iter().all(|rank| rank.is_done) {
                world.step(random(16) as u8, random(4) as usize, random(4) as usize);
                steps += 1;
                prop_assert!(steps < 100_000, "the wave does not end");
            }
            for (from, to) in (0..RANKS).flat_map(|from| (0..RANKS).map(move |to| (from, to))) {
                let frames = &mut world.frames[from][to];
                prop_assert!(frames.iter().all(|frame| matches!(frame, Frame::Marker(..))), "{frames:?}");
                prop_assert_eq!(world.bulk[from][to], 0);
                prop_assert_eq!(&world.ranks[to].arrived[from], &Vec::from_iter(0..world.sent[from][to]));
                frames.retain(|_| !loses_markers);
            }
            for rank in &mut world.ranks {
                (rank.is_paused, rank.is_done) = (false, false);
                rank.open.clear();
            }
        }
    }
}
