use super::*;
use crate::{Tuning, TuningError};

fn tuned(topology: &str, ranks: usize, typed: &str) -> Result<Tuning, TuningError> {
    let settings = Settings::from_variables([("RANKWIRE_TOPOLOGY", topology), ("RANKWIRE_TUNING", typed)]);
    Tuning::new(Machine::made_up([1, 1, 1, 2]), ranks, &settings.unwrap())
}

/// Every combination of these facts, with few and many ranks and bytes.
fn cases(facts: &[Fact]) -> impl Iterator<Item = Case> {
    let subset = |bits: usize| {
        facts.iter().enumerate().fold(Facts::NONE, |all, (bit, &fact)| all.with(fact, bits >> bit & 1 != 0))
    };
    let sizes = [2, 5, 40, 128].into_iter().flat_map(|ranks| [0, 300, 4 * MIB].map(|bytes| (ranks, bytes)));
    let subsets = Vec::from_iter((0..1 << facts.len()).map(subset));
    sizes.flat_map(move |(ranks, bytes)| {
        subsets.clone().into_iter().map(move |facts| Case { ranks, bytes, facts })
    })
}

#[test]
fn a_forced_algorithm_is_chosen_exactly_where_its_preconditions_hold() {
    for &operation in Operation::ALL {
        let facts = Vec::from_iter(operation.algorithms().iter().flat_map(|(_, needs)| *needs).copied());
        for &(forced, needs) in operation.algorithms() {
            let coll = tuned("", 2, &format!("coll.{}={}", operation.name(), forced.name())).unwrap().coll;
            for case in cases(&facts) {
                let usual = Collectives::standard().choose(operation, case);
                assert!(operation.allows(usual, case.facts), "{operation:?} in {case:?}");
                let can = needs.iter().all(|&fact| case.facts.has(fact));
                assert_eq!(coll.choose(operation, case), if can { forced } else { usual });
            }
        }
    }
}

#[test]
fn an_algorithm_of_another_operation_is_refused() {
    let error = tuned("", 2, "coll.scan=ring").unwrap_err().to_string();
    assert!(error.ends_with("which is not node, hierarchical, doubling, or auto"), "{error}");
}

#[test]
fn all_hosts_have_one_table() {
    for (topology, ranks) in [("", 1), ("", 64), ("socket:2 l3:8 core:8", 128)] {
        assert_eq!(&tuned(topology, ranks, "").unwrap().coll, Collectives::standard());
    }
}

#[test]
fn one_rank_too_many_changes_no_algorithm_in_shared_memory() {
    let choices = |ranks| {
        let Tuning { coll, host, node, .. } = tuned("socket:2 l3:8 core:8", ranks, "").unwrap();
        let choose = |case: Case| {
            let case =
                Case { ranks, facts: case.facts.and(coll.facts_of(&host)).with(Fact::Flags, true), ..case };
            Vec::from_iter(Operation::ALL.iter().map(|&operation| coll.choose(operation, case)))
        };
        (node, Vec::from_iter(cases(&[Fact::EvenBlocks, Fact::Predefined, Fact::Divisible]).map(choose)))
    };
    assert_eq!(choices(128), choices(129));
    assert_ne!(choices(128), choices(256));
}

#[test]
fn the_printed_table_shows_the_settings() {
    let table = tuned("", 2, "coll.reduce=halving,coll.reduction_long=1m").unwrap().coll.table();
    let reduce = table.split("\n\n").find(|part| part.starts_with("reduce\n")).unwrap();
    for line in [
        "1. halving",
        "4. halving with ranks >= 3, an item for each rank, size >= 1 MiB",
        "hierarchical needs cliques that can combine first",
    ] {
        assert!(reduce.lines().any(|it| it.trim() == line), "{line} is not in {reduce}");
    }
}
