use std::sync::Arc;

use rankwire_settings::Settings;
use rankwire_transport::Peer;
use rankwire_transport::shm::{Flags, NODES, NodeMemory, Posts, Round, Segment, Terms, Tree};

use crate::{clique, run};

const FLAT: Tree = Tree { fan_in: 2, top: usize::MAX };
const TERMS: Terms = Terms { signature: 7, size: 9 };

fn create(segment: &Segment, members: usize, tree: Tree) -> Option<NodeMemory> {
    NodeMemory::create(segment, false, (0..members as Peer).collect(), tree)
}

fn join_all(segments: &[Arc<Segment>], tree: Tree) -> Vec<NodeMemory> {
    let first = create(&segments[0], segments.len(), tree).unwrap();
    let (id, members) = (first.id, Vec::from_iter(0..segments.len() as Peer));
    let join = |me: usize| NodeMemory::join(&segments[me], id, members.clone(), me, tree).unwrap();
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
    let trees = [FLAT, Tree { fan_in: 2, top: 1 }, Tree { fan_in: 4, top: 2 }, Tree { fan_in: 256, top: 1 }];
    for (members, cores, rounds) in [(2, 2, 1000), (5, 5, 100), (11, 1, 100), (300, 1, 3)] {
        let segments = clique(members, cores, &Settings::default());
        for tree in trees {
            let nodes = join_all(&segments, tree);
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
    let segments = clique(5, 5, &Settings::default());
    for tree in [FLAT, Tree { fan_in: 2, top: 1 }, Tree { fan_in: 2, top: 3 }] {
        let nodes = join_all(&segments, tree);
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
    let segments = clique(2, 2, &Settings::default());
    let mut nodes = join_all(&segments, FLAT);
    let id = nodes[0].id;
    nodes.iter().for_each(|node| _ = post(node, 1, TERMS));
    nodes[1].break_off();
    assert!(nodes[0].is_broken());
    let others = Vec::from_iter(std::iter::from_fn(|| create(&segments[0], 2, FLAT)));
    assert_eq!(others.len(), NODES - 1);
    nodes.remove(0);
    assert!(create(&segments[0], 2, FLAT).is_none());
    nodes.clear();
    let join_late = || NodeMemory::join(&segments[1], id, vec![0, 1], 1, FLAT);
    assert!(join_late().is_none());
    let again = create(&segments[0], 2, FLAT).unwrap();
    assert!(join_late().is_none() && !again.is_broken() && !post(&again, 1, TERMS).is_complete());
}

#[test]
fn a_rival_is_a_post_for_a_call_that_we_have_made_none_for() {
    let nodes = join_all(&clique(2, 2, &Settings::default()), FLAT);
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
