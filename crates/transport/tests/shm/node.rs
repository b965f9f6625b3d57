use std::sync::Arc;

use rankwire_settings::Settings;
use rankwire_transport::Peer;
use rankwire_transport::shm::{Flags, NODES, NodeMemory, Posts, Round, Segment, Terms};

use crate::{clique, run};

const FLAT: &str = "node.top=1000";
const DEEP: &str = "node.fan_in=2,node.top=1";
const TERMS: Terms = Terms { signature: 7, size: 9 };

/// A clique on a machine whose parts are not powers of two.
fn tuned(members: usize, tuning: &str) -> Vec<Arc<Segment>> {
    let variables = [("RANKWIRE_TUNING", tuning), ("RANKWIRE_TOPOLOGY", "socket:2 l3:3 core:6")];
    clique(members, 1, &Settings::from_variables(variables).unwrap())
}

fn create(segment: &Segment, members: usize) -> Option<NodeMemory> {
    NodeMemory::create(segment, false, (0..members as Peer).collect())
}

fn join_all(segments: &[Arc<Segment>]) -> Vec<NodeMemory> {
    let first = create(&segments[0], segments.len()).unwrap();
    let (id, members) = (first.id, Vec::from_iter(0..segments.len() as Peer));
    let join = |me: usize| NodeMemory::join(&segments[me], id, members.clone(), me).unwrap();
    [first].into_iter().chain((1..segments.len()).map(join)).collect()
}

fn post(node: &NodeMemory, call: u32, terms: Terms) -> Round<'_> {
    node.flags.post(call, terms, &[], |_| [])
}

/// A run of members is its first, its last plus one, and then the round.
fn concatenate(posts: Posts<{ Flags::WORDS }>) -> [u64; Flags::WORDS] {
    let join = |mut left: [u64; Flags::WORDS], right: [u64; Flags::WORDS]| {
        assert_eq!((left[1], &left[2..]), (right[0], &right[2..]));
        left[1] = right[1];
        left
    };
    (0..posts.count()).map(|place| posts.read(place)).reduce(join).unwrap()
}

/// Nobody spins, so a lost wake-up hangs it.
#[test]
fn every_member_gets_all_posts_of_every_round_in_order() {
    for (members, rounds) in [(2, 1000), (5, 100), (11, 100), (36, 20), (300, 3)] {
        for tuning in [FLAT, DEEP, "node.fan_in=4,node.top=2", ""] {
            let segments = tuned(members, tuning);
            let nodes = join_all(&segments);
            run(&segments, |me, segment| {
                for number in 0..rounds {
                    let span =
                        |from, to| std::array::from_fn(|word| *[from, to].get(word).unwrap_or(&number));
                    let (node, own) = (&nodes[me as usize], span(me.into(), u64::from(me) + 1));
                    let mut round = node.flags.post(number as u32 / 3, TERMS, &own, concatenate);
                    if round.has_reached_top {
                        node.wake_members();
                    }
                    segment.own_page().doorbell.sleep_until(false, || round.is_complete());
                    assert_eq!(concatenate(round.result(&own).ok().unwrap()), span(0, members as u64));
                }
            });
        }
    }
}

#[test]
fn all_learn_of_a_member_with_other_terms() {
    for tuning in [FLAT, DEEP, "node.fan_in=2,node.top=3"] {
        let nodes = join_all(&tuned(5, tuning));
        for (odd, other) in [(1, Terms { signature: 8, ..TERMS }), (4, Terms { size: 1 << 40, ..TERMS })] {
            let rounds =
                Vec::from_iter((0..5).map(|me| post(&nodes[me], 1, if me == odd { other } else { TERMS })));
            for (me, mut round) in rounds.into_iter().enumerate() {
                assert!(round.is_complete());
                let (member, terms) = round.result(&[]).err().unwrap();
                assert!(if me == odd {
                    member != odd && terms == TERMS
                } else {
                    (member, terms) == (odd, other)
                });
            }
        }
    }
}

#[test]
fn flags_are_handed_out_again_blank_once_their_last_member_has_left() {
    let segments = tuned(2, FLAT);
    let mut nodes = join_all(&segments);
    let id = nodes[0].id;
    nodes.iter().for_each(|node| _ = post(node, 1, TERMS));
    nodes[1].break_off();
    assert!(nodes[0].is_broken());
    let others = Vec::from_iter(std::iter::from_fn(|| create(&segments[0], 2)));
    assert_eq!(others.len(), NODES - 1);
    nodes.remove(0);
    assert!(create(&segments[0], 2).is_none());
    nodes.clear();
    let join_late = || NodeMemory::join(&segments[1], id, vec![0, 1], 1);
    assert!(join_late().is_none());
    let again = create(&segments[0], 2).unwrap();
    assert!(join_late().is_none() && !again.is_broken() && !post(&again, 1, TERMS).is_complete());
}

#[test]
fn a_rival_is_a_post_for_a_call_that_we_have_made_none_for() {
    let nodes = join_all(&tuned(2, FLAT));
    for call in [1, 2] {
        nodes.iter().for_each(|node| _ = post(node, call, TERMS));
    }
    // The numbers of calls come round.
    assert_eq!([1, 2].map(|call| nodes[0].flags.rival(call)), [None, None]);
    post(&nodes[1], 3, TERMS);
    assert_eq!(nodes[0].flags.rival(3), Some((1, 7)));
    post(&nodes[0], 4, TERMS);
    assert_eq!(nodes[0].flags.rival(3), Some((1, 7)));
}
