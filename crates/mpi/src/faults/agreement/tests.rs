//! Agreements among simulated members, which die at seeded moments and hear of it at different times.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::*;
use crate::comm_core::Route;

const ROUNDS: i32 = 3;

#[derive(Default)]
struct Member {
    agreement: Agreement,
    ends: Ends,
    /// Those that its program has been given.
    results: Vec<Vote>,
    sent: usize,
}

#[derive(Default)]
struct Job {
    members: Vec<Member>,
    /// In the agent's order.
    deaths: Vec<Peer>,
    /// By sender and receiver.
    channels: BTreeMap<(Peer, Peer), VecDeque<News>>,
    random: DefaultHasher,
}

#[derive(Clone, Copy)]
enum Event {
    Call(Peer),
    Deliver(Peer, Peer),
    HearOfDeath(Peer),
}

/// Each member clears its own bit, and proposes another route in each round.
fn ballot(me: Peer, number: i32) -> Ballot {
    let flags = [0, 1].map(|word| if me / 32 == word { !(1 << (me % 32)) } else { !0 });
    let proposal = Route(u64::from(me) + 100 * number as u64);
    Ballot { route: Route::WORLD, number, vote: Vote { flags, proposal, deaths: 0, acknowledged: 0 } }
}

impl Job {
    fn below(&mut self, limit: usize) -> usize {
        limit.hash(&mut self.random);
        self.random.finish() as usize % limit
    }

    fn living(&self) -> Vec<Peer> {
        (0..self.members.len() as Peer).filter(|peer| !self.deaths.contains(peer)).collect()
    }

    fn possible_events(&self) -> Vec<Event> {
        let mut events = Vec::new();
        for me in self.living() {
            let Member { agreement, ends, results, .. } = &self.members[me as usize];
            let number = results.len() as i32 + 1;
            let can_go_on = match agreement.decision(number) {
                Some(vote) => vote.deaths as usize <= ends.failed.len(),
                None => agreement.ballot.is_none() && number <= ROUNDS,
            };
            events.extend(can_go_on.then_some(Event::Call(me)));
            events.extend((ends.failed.len() < self.deaths.len()).then_some(Event::HearOfDeath(me)));
        }
        let channels =
            self.channels.iter().filter(|((_, to), queue)| !queue.is_empty() && !self.deaths.contains(to));
        events.extend(channels.map(|(&(from, to), _)| Event::Deliver(from, to)));
        events
    }

    fn happen(&mut self, event: Event) {
        let (Event::Call(me) | Event::Deliver(_, me) | Event::HearOfDeath(me)) = event;
        let (size, mut outbox) = (self.members.len() as Peer, Outbox::new());
        let Member { agreement, ends, results, sent } = &mut self.members[me as usize];
        match event {
            Event::Call(_) => {
                let number = results.len() as i32 + 1;
                results.extend(agreement.decision(number));
                agreement.enrol(me, || (0..size).collect());
                agreement.vote(ballot(me, number), ends, &mut outbox);
            }
            Event::Deliver(from, _) => match self.channels.get_mut(&(from, me)).unwrap().pop_front() {
                Some(News::Vote(ballot)) => agreement.hear_vote(from, ballot, ends, &mut outbox),
                Some(News::Decision(ballot)) => agreement.hear_decision(from, ballot, ends, &mut outbox),
                _ => unreachable!(),
            },
            Event::HearOfDeath(_) => {
                let dead = self.deaths[ends.failed.len()];
                ends.failed.push(dead);
                ends.gone.insert(dead);
                agreement.mend(ends, &mut outbox);
            }
        }
        *sent += outbox.len();
        outbox.into_iter().for_each(|(to, news)| self.channels.entry((me, to)).or_default().push_back(news));
    }

    /// The lowest members matter most. The end of what the victim has sent is lost, and the rest may come late.
    fn kill_one(&mut self) {
        let living = self.living();
        let among = 1 + self.below(living.len());
        let victim = living[self.below(among)];
        self.deaths.push(victim);
        for to in 0..self.members.len() as Peer {
            let kept = self.below(3);
            self.channels.entry((victim, to)).and_modify(|queue| queue.truncate(kept));
        }
    }

    fn run(seed: usize, size: usize, deaths: usize) -> Job {
        let mut job = Job { members: (0..size).map(|_| Member::default()).collect(), ..Job::default() };
        seed.hash(&mut job.random);
        loop {
            // Deaths often come close together, as a host's do.
            let odds = if job.below(3) == 0 && !job.deaths.is_empty() { size } else { 6 * size };
            if job.deaths.len() < deaths && job.below(odds) == 0 {
                job.kill_one();
            }
            let events = job.possible_events();
            if events.is_empty() {
                return job;
            }
            let event = events[job.below(events.len())];
            job.happen(event);
        }
    }
}

/// `AGREEMENT_RUNS` asks for more runs.
#[test]
fn survivors_agree_whoever_dies_whenever() {
    let runs = std::env::var("AGREEMENT_RUNS").map_or(1500, |runs| runs.parse().unwrap());
    for seed in 0..runs {
        let size = 1 + seed % 13;
        let job = Job::run(seed, size, seed / 13 % size);
        let living = job.living();
        let results_of = |peer: Peer| &job.members[peer as usize].results;
        let words = |vote: &Vote| (vote.flags, vote.proposal.0, vote.deaths);
        let first = results_of(living[0]);
        assert_eq!(first.len(), ROUNDS as usize, "seed {seed} hangs");
        for &peer in &living {
            assert!(
                results_of(peer).iter().map(words).eq(first.iter().map(words)),
                "seed {seed}, member {peer}"
            );
        }
        for (vote, peer) in first.iter().flat_map(|vote| (0..size as Peer).map(move |peer| (vote, peer))) {
            let has_voted = vote.flags[0] & 1 << peer == 0;
            assert!(
                has_voted || job.deaths[..vote.deaths as usize].contains(&peer),
                "seed {seed} omits {peer}"
            );
        }
    }
}

#[test]
fn no_member_sends_more_than_the_trees_depth() {
    let job = Job::run(0, 64, 0);
    assert!(
        job.members.iter().all(|member| member.results.iter().filter(|it| it.flags == [0; 2]).count() == 3)
    );
    let sent = job.members.iter().map(|member| member.sent / ROUNDS as usize);
    assert_eq!((sent.clone().max(), sent.sum::<usize>()), (Some(6), 2 * 63));
}
