//! The hashed queues against the standard's own model: two lists, searched from the front.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::slab::{Id, Slab};

#[derive(Clone, Debug)]
enum Step {
    Arrive(Envelope),
    Receive(Envelope),
    MatchedProbe(Envelope),
    CancelReceive(prop::sample::Index),
}

/// `wild` out of 10 fields are wildcards.
fn envelope(tags: i32, wild: u32) -> impl Strategy<Value = Envelope> {
    let field =
        move |any, values| (0..10u32, 0..values).prop_map(move |(roll, v)| if roll < wild { any } else { v });
    (0..2u64, field(ANY_SOURCE, 3), field(ANY_TAG, tags)).prop_map(|(context, source, tag)| Envelope {
        context,
        source,
        tag,
    })
}

/// Few tags give long chains, and many give queues deep enough to grow the tables.
fn steps() -> impl Strategy<Value = Vec<Step>> {
    (prop_oneof![Just(2), Just(200)], 0..4u32).prop_flat_map(|(tags, wild)| {
        let step = prop_oneof![
            8 => envelope(tags, 0).prop_map(Step::Arrive),
            7 => envelope(tags, wild).prop_map(Step::Receive),
            1 => envelope(tags, wild).prop_map(Step::MatchedProbe),
            1 => any::<prop::sample::Index>().prop_map(Step::CancelReceive),
        ];
        prop::collection::vec(step, 0..500)
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn matches_as_two_plain_lists_do(steps in steps()) {
        let (mut posted, mut unexpected, mut receives) = (Posted::default(), Unexpected::default(), Slab::default());
        let mut posted_model: Vec<(Envelope, Id)> = Vec::new();
        let mut unexpected_model: Vec<(Envelope, usize)> = Vec::new();
        for (number, step) in steps.into_iter().enumerate() {
            match step {
                Step::Arrive(message) => {
                    let place = posted_model.iter().position(|(pattern, _)| pattern.admits(&message));
                    prop_assert!(place.is_none() || posted.may_admit(&message));
                    // Asking changes how the receives are kept, so it is not always done.
                    prop_assert!(number % 3 > 0 || posted.admits(message) == place.is_some());
                    let expected = place.map(|place| posted_model.remove(place).1);
                    prop_assert_eq!(posted.take(&message), expected);
                    if let Some(receive) = expected {
                        receives.remove(receive)
                    } else {
                        unexpected.push(message, number);
                        unexpected_model.push((message, number));
                    }
                }
                Step::Receive(pattern) | Step::MatchedProbe(pattern) => {
                    let place = unexpected_model.iter().position(|(message, _)| pattern.admits(message));
                    let found = unexpected.find(&pattern);
                    let expected = place.map(|place| unexpected_model.remove(place).1);
                    prop_assert_eq!(found.map(|id| *unexpected.get(id)), expected);
                    match (found, step) {
                        (Some(id), Step::Receive(_)) => drop(unexpected.remove(id)),
                        (Some(id), _) => unexpected.claim(id),
                        (None, Step::Receive(_)) => {
                            let receive = receives.insert(());
                            posted.push(pattern, receive);
                            posted_model.push((pattern, receive));
                        }
                        (None, _) => {}
                    }
                }
                Step::CancelReceive(_) if posted_model.is_empty() => {}
                Step::CancelReceive(which) => {
                    let (_, receive) = posted_model.remove(which.index(posted_model.len()));
                    posted.remove(receive);
                    receives.remove(receive)
                }
            }
            prop_assert_eq!(posted.is_empty(), posted_model.is_empty());
            prop_assert_eq!(unexpected.is_empty(), unexpected_model.is_empty());
        }
    }
}
