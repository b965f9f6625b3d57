//! Random programs that check themselves against a model, on every transport and with little room.
//!
//! `SOAK_SECONDS` makes the test go on for that long, and `SOAK_SEED` is its first seed:
//!
//! ```text
//! SOAK_SECONDS=1200 SOAK_SEED=1000 cargo test -p rankwire-cli --test it soak:: -- --nocapture
//! ```

use std::env;
use std::time::Instant;

use crate::support::{NETWORKS, Run, compile, mpiexec};

const SEEDS: u64 = 4;
const ROUNDS: &str = "40";

type Variables = Vec<(&'static str, &'static str)>;

/// A run leaves each of these unset, or gives it one of the values.
const SETTINGS: &[(&str, &[&str])] = &[
    ("RANKWIRE_SHORT_LIMIT", &["0", "16", "256", "1k"]),
    ("RANKWIRE_EAGER_LIMIT", &["0", "64", "1k", "4k", "1m"]),
    ("RANKWIRE_CREDITS", &["0", "1", "2", "7"]),
    ("RANKWIRE_MEMORY_CAP", &["1k", "64k"]),
    ("RANKWIRE_SHM_QUEUE_SIZE", &["4k", "4k", "32k"]),
    ("RANKWIRE_SHM_RING_SIZE", &["4k", "4k", "32k"]),
    ("RANKWIRE_SHM_RINGS", &["0", "1", "2"]),
    ("RANKWIRE_SHM_DIRECT", &["off"]),
    ("RANKWIRE_SHM_DIRECT_THRESHOLD", &["1k"]),
    ("RANKWIRE_SHM_WINDOWS", &["on", "off"]),
    ("RANKWIRE_FABRIC_DESCRIPTORS", &["8", "8", "16"]),
    ("RANKWIRE_PROGRESS", &["on-demand", "on-demand", "on-demand", "polling", "thread"]),
    (
        "RANKWIRE_TOPOLOGY",
        &["socket:2 numa:4 l3:2 core:8", "socket:2 l3:2 core:2", "l3:3 core:1", "core:4", "core:1"],
    ),
    (
        "RANKWIRE_TUNING",
        &[
            "message.inline_turns=0,shm.busy=1,shm.busy_with_rings_to_spare=1",
            "shm.least_in_baton=64,message.chunks_per_turn=1,message.stall=0ns,message.rescued_at_once=1k,wait.patience=0ns,wait.longest_patience=20us,message.loan_step=1k",
            "shm.least_in_baton=never,copy.least_chunk=1k,copy.least_message=1k,copy.settling=1,copy.gain_to_start=0",
            "wait.spins=0,wait.watch_spins=0,wait.yields=0,wait.awake=0ns,net.sends_before_burst=0",
        ],
    ),
    ("RANKWIRE_STRICT", &["off", "off", "off", "on"]),
];

/// A linear congruential generator, so that a seed means the same with every toolchain.
struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    fn settings(&mut self) -> Variables {
        let choose = |&(name, values): &(_, &[_])| Some((name, *values.get(self.below(values.len() + 1))?));
        SETTINGS.iter().filter_map(choose).collect()
    }

    /// Shared memory within cliques, and TCP or libfabric between them.
    fn mixed_network(&mut self) -> Variables {
        let cliques = self.pick(&["(0,1)(2..4)", "(0,2,4)(1,3,5)", "(1..3)"]);
        let transports = self.pick(&["shm,tcp", "shm,fabric"]);
        [NETWORKS[2], &[("RANKWIRE_TRANSPORTS", transports), ("RANKWIRE_CLIQUES", cliques)]].concat()
    }
}

/// Runs one seed's program on each network. All must print the same line.
fn soak(seed: u64) {
    let mut dice = Dice(seed);
    let ranks = dice.pick(&[2, 2, 3, 3, 4, 4, 5, 7]);
    let mut first_line = None;
    for network in NETWORKS.map(Vec::from).into_iter().chain([dice.mixed_network()]) {
        let mut command = mpiexec(ranks, compile("soak.c"));
        command.args([&seed.to_string(), ROUNDS]).envs(network).envs(dice.settings());
        // Within the tests' own limit, so that a hang shows where each rank waits.
        let outcome = command.env("RANKWIRE_TIMEOUT", "100").run();
        // The programs are correct, but have races that a strict run notes.
        let is_quiet = outcome.stderr.lines().all(|line| line.contains(": note: "));
        assert!(outcome.status == 0 && is_quiet, "{command:?}: {outcome}");
        assert_eq!(first_line.get_or_insert(outcome.stdout.clone()), &outcome.stdout, "{command:?}");
    }
    let line = first_line.unwrap();
    assert!(line.starts_with(&format!("seed {seed}: {ROUNDS} rounds on {ranks} ranks checked ")), "{line}");
    print!("{line}");
}

fn number(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable}={text} is not a number")))
}

#[test]
fn random_programs_agree_with_their_model() {
    let (first, seconds, start) = (number("SOAK_SEED").unwrap_or(1), number("SOAK_SECONDS"), Instant::now());
    let goes_on = |&seed: &u64| match seconds {
        Some(seconds) => seed == first || start.elapsed().as_secs() < seconds,
        None => seed < first + SEEDS,
    };
    (first..).take_while(goes_on).for_each(soak);
}
