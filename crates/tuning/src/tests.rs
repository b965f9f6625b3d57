use super::*;

fn tuned(topology: &str, ranks: usize, typed: &str) -> Result<Tuning, TuningError> {
    let settings = Settings::from_variables([("RANKWIRE_TOPOLOGY", topology), ("RANKWIRE_TUNING", typed)]);
    Tuning::new(Machine::made_up([1, 1, 1, 2]), ranks, &settings.unwrap())
}

const BIG: &str = "socket:2 numa:4 l3:2 core:8";

#[test]
fn every_derived_value_can_be_typed() {
    for (topology, ranks) in [("", 1), ("", 2), ("", 16), ("", 5000), (BIG, 128), (BIG, 129), (BIG, 1024)] {
        let derived = tuned(topology, ranks, "").unwrap();
        for knob in Tuning::knobs() {
            let typed = format!("{}={}", knob.name, (knob.show)(&derived));
            assert_eq!(tuned(topology, ranks, &typed).as_ref(), Ok(&derived), "{typed}");
        }
    }
}

#[test]
fn a_setting_overrides_and_a_bad_one_is_named() {
    let tuning = tuned("", 2, " Shm.Frame = 8k ,shm.rings=3,\r\n").unwrap();
    assert_eq!((tuning.shm.frame, tuning.shm.rings), (8192, 3));
    let error = |typed| tuned("", 2, typed).unwrap_err().to_string();
    assert!(error("shm.rings=65").ends_with(r#"shm.rings="65", which is not a number from 0 to 64"#));
    assert!(error("rings=1").contains(r#"unknown name "rings""#));
    assert!(error("shm.rings").contains("name=value"));
}

#[test]
fn one_rank_too_many_changes_little_but_the_waiting() {
    let [exact, over] = [128, 129].map(|ranks| tuned(BIG, ranks, "").unwrap());
    let changed = Tuning::knobs().filter(|knob| (knob.show)(&exact) != (knob.show)(&over));
    // The ranks under one cache are one more.
    let is_expected = |name: &str| {
        name.starts_with("wait.") || ["message.stall", "copy.bypass_in_collectives"].contains(&name)
    };
    assert_eq!(changed.map(|knob| knob.name).find(|name| !is_expected(name)), None);
    assert!(!over.host.is_oversubscribed() && tuned(BIG, 171, "").unwrap().host.is_oversubscribed());
}

#[test]
fn ranks_are_spread_over_a_made_up_machine() {
    let host = tuned(BIG, 32, "").unwrap().host;
    let place = |rank| host.made_up_place(rank).map(|it| [it.socket, it.numa_node, it.l3]);
    assert_eq!([0, 1, 2, 31].map(place), [[0, 0, 0], [0, 0, 0], [0, 0, 1], [1, 7, 15]].map(Some));
    assert_eq!(tuned("", 2, "").unwrap().host.made_up_place(0), None);
}
