//! Random traffic against the standard's rule: each receive, in the order of posting, gets the first
//! message of some sender that it admits and that no earlier receive got.

use rankwire_engine::{ANY_SOURCE, ANY_TAG, Claim, Envelope};
use rankwire_settings::Settings;

use crate::support::*;

const RANKS: usize = 3;

/// A send. Its number is its place in `Traffic::sends`.
struct Send {
    to: usize,
    envelope: Envelope,
    transfer: Transfer,
    has_ended: bool,
    may_be_cancelled: bool,
}

struct Receive {
    at: usize,
    pattern: Envelope,
    /// Until there is a transfer.
    claim: Option<Claim>,
    transfer: Option<Transfer>,
    may_be_cancelled: bool,
}

struct Traffic {
    ranks: [Rank; RANKS],
    random: Random,
    sends: Vec<Send>,
    receives: Vec<Receive>,
}

impl Traffic {
    fn shape(&mut self) -> Shape {
        let most = self.random.pick(&[1, 40, 2 * SHORT, 2 * EAGER, 4 * EAGER]);
        let shapes = [Shape::Dense, Shape::Dense, Shape::Sparse];
        self.random.pick(&shapes)(self.random.below(most))
    }

    fn pattern(&mut self) -> Envelope {
        envelope(self.random.pick(&[0, 1, 2, ANY_SOURCE]), self.random.pick(&[0, 1, i32::MAX, ANY_TAG]))
    }

    fn send(&mut self, from: Rank) {
        let (to, tag) = (self.random.below(RANKS), self.random.pick(&[0, 1, i32::MAX]));
        let outgoing = from.outgoing(self.ranks[to], tag, self.sends.len() as u32);
        let transfer = from.start_send(outgoing, self.shape(), self.random.below(8) == 0);
        let envelope = outgoing.envelope;
        self.sends.push(Send { to, envelope, transfer, has_ended: false, may_be_cancelled: false });
    }

    fn receive(&mut self, at: usize, pattern: Envelope) {
        let transfer = Some(self.ranks[at].receive(pattern.source, pattern.tag, self.shape()));
        self.receives.push(Receive { at, pattern, claim: None, transfer, may_be_cancelled: false });
    }

    fn claim(&mut self, at: usize, pattern: Envelope) {
        if let Some((claim, _)) = self.ranks[at].lane.claim(&pattern) {
            self.receives.push(Receive {
                at,
                pattern,
                claim: Some(claim),
                transfer: None,
                may_be_cancelled: false,
            });
        }
    }

    fn receive_claimed(&mut self) {
        for place in 0..self.receives.len() {
            if let Some(claim) = self.receives[place].claim.take() {
                let transfer = Transfer::new(self.shape(), |buffer| claim.receive(buffer, 0));
                self.receives[place].transfer = Some(transfer);
            }
        }
    }

    /// Cancels one of the latest sends and one of the latest receives.
    fn cancel(&mut self) {
        if let Some(send) = self.sends.iter_mut().nth_back(self.random.below(8)) {
            send.transfer.cancel();
            send.may_be_cancelled = true;
        }
        if let Some(receive) = self.receives.iter_mut().nth_back(self.random.below(8)) {
            receive.transfer.iter().for_each(Transfer::cancel);
            receive.may_be_cancelled = true;
        }
    }

    fn reuse_buffers_of_ended_sends(&mut self) {
        for send in self.sends.iter_mut().filter(|send| !send.has_ended) {
            if send.transfer.check().is_some() {
                send.transfer.memory().reuse(send.transfer.memory().buffer.len());
                send.has_ended = true;
            }
        }
    }

    fn step(&mut self) {
        let (rank, pattern) = (self.random.below(RANKS), self.pattern());
        match self.random.below(200) {
            0..50 => self.send(self.ranks[rank]),
            50..90 => self.receive(rank, pattern),
            90..98 => self.claim(rank, pattern),
            98..102 => self.receive_claimed(),
            102..108 => self.cancel(),
            108..112 => settle(self.ranks),
            112 => move_house(self.ranks, self.random.0),
            _ => {
                self.ranks[rank].lane.progress();
                self.reuse_buffers_of_ended_sends();
            }
        }
    }

    /// Receives the messages that are left over.
    fn finish(&mut self) {
        self.receive_claimed();
        settle(self.ranks);
        let any = envelope(ANY_SOURCE, ANY_TAG);
        for at in 0..RANKS {
            // The first probe asks for a send that is parked.
            let ranks = self.ranks;
            let is_waiting = || {
                settle(ranks);
                ranks[at].lane.probe(rankwire_engine::ANYONE, &any).is_some()
            };
            while is_waiting() || is_waiting() {
                self.receive(at, any);
            }
        }
        settle(self.ranks);
    }

    fn verify(mut self) {
        let mut unreceived = Vec::new();
        for (number, send) in self.sends.iter_mut().enumerate() {
            match send.transfer.check().expect("a send has not ended").cancelled {
                true => assert!(send.may_be_cancelled),
                false => unreceived.push(number),
            }
        }
        for Receive { at, pattern, transfer, may_be_cancelled, .. } in &mut self.receives {
            let transfer = transfer.as_mut().unwrap();
            let is_admitted = |send: &Send| send.to == *at && pattern.admits(&send.envelope);
            let mut admitted = unreceived.iter().copied().filter(|&number| is_admitted(&self.sends[number]));
            match transfer.check() {
                None => assert_eq!(admitted.next(), None, "{pattern:?} was passed over"),
                Some(outcome) if outcome.cancelled => {
                    assert!(*may_be_cancelled && transfer.memory().holds(&[]))
                }
                Some(outcome) => {
                    let first = admitted.find(|&number| self.sends[number].envelope.source == outcome.source);
                    let number = first.expect("a receive got a message that it does not admit");
                    assert_eq!(outcome.tag, self.sends[number].envelope.tag);
                    transfer.assert_got(number as u32, self.sends[number].transfer.memory().buffer.len());
                    unreceived.retain(|&other| other != number);
                }
            }
        }
        assert_eq!(unreceived, []);
    }
}

#[test]
fn random_traffic_matches_in_order() {
    let bases = [
        small(),
        Settings { shm_rings: 0, ..small() },
        Settings { credits: 3, ..small() },
        Settings { memory_cap: 50_000, shm_rings: 1, ..small() },
        Settings { memory_cap: 5000, ..small() },
        Settings { memory_cap: 0, ..small() },
        Settings { credits: 0, ..small() },
        Settings::default(),
    ];
    for (seed, (cores, settings)) in (0..).zip(bases.into_iter().flat_map(variants)) {
        println!("seed {seed}");
        let ranks = start(cores, &settings);
        let mut traffic = Traffic { ranks, random: Random(seed), sends: Vec::new(), receives: Vec::new() };
        (0..3000).for_each(|_| traffic.step());
        traffic.finish();
        traffic.verify();
    }
}
