use rankwire_sys::topology::{Cpu, Place};

use super::*;
use crate::numbers::show_list;
use crate::options::{Request, parse};

/// Two sockets of two nodes of two cores of two threads, numbered as Linux does.
fn server() -> Vec<Cpu> {
    let place = |core| Place { socket: core / 4, numa_node: core / 2, l3: core / 2 };
    let cpu = |number| Cpu { place: place(number % 8), core: number % 8, number, is_efficiency_core: false };
    (0..8).flat_map(|core| [core, core + 8]).map(cpu).collect()
}

/// Two fast cores and four slow ones.
fn laptop() -> Vec<Cpu> {
    (0..6)
        .map(|number| Cpu { place: Place::default(), core: number, number, is_efficiency_core: number > 1 })
        .collect()
}

fn policy(options: &str) -> Policy {
    let words = options.split_whitespace().chain(["app"]).map(Into::into).collect();
    let Request::Job(options) = parse(words).unwrap() else { panic!() };
    options.placement
}

fn place(policy: &Policy, cpus: &[Cpu], threads: &[usize], taken: &[usize]) -> String {
    let guests = Vec::from_iter(threads.iter().enumerate().map(|(rank, &threads)| Guest { rank, threads }));
    match assign::assign(policy, cpus, &guests, &mut |unit| !unit.iter().any(|cpu| taken.contains(cpu))) {
        Ok(lists) => Vec::from_iter(lists.iter().map(|list| show_list(list))).join(" "),
        Err(problem) => problem,
    }
}

#[track_caller]
fn check(cpus: &[Cpu], cases: &[(&str, usize, &str)]) {
    for &(options, ranks, wanted) in cases {
        assert_eq!(place(&policy(options), cpus, &vec![1; ranks], &[]), wanted, "{options} -n {ranks}");
    }
}

#[test]
fn shares_are_whole_neighbouring_cores_and_leave_none_idle() {
    check(&server(), &[("", 1, ""), ("", 2, "0-3,8-11 4-7,12-15"), ("", 3, "0-1,8-9 2-4,10-12 5-7,13-15")]);
}

#[test]
fn oversubscribed_ranks_and_threads_are_not_bound() {
    let place = |threads: &[usize]| place(&Policy::default(), &server(), threads, &[]);
    assert_eq!((place(&[1; 9]), place(&[9, 1])), (String::new(), String::new()));
    assert_eq!(place(&[8, 8]), "0-3,8-11 4-7,12-15");
}

#[test]
fn small_units_avoid_other_jobs_while_they_can() {
    let place = |options, ranks, taken| place(&policy(options), &server()[..8], &vec![1; ranks], taken);
    assert_eq!(place("-bind-to core", 2, &[8]), "1,9 2,10");
    assert_eq!(place("-bind-to core", 5, &[0, 1]), "2,10 3,11 0,8 1,9 2,10");
    assert_eq!(place("-bind-to hwthread", 3, &[8]), "0 1 9");
    assert_eq!(place("-cpu-list 0,1 -bind-to core", 2, &[0]), "0,8 1,9");
}

#[test]
fn large_units_get_blocks_of_ranks() {
    check(
        &server(),
        &[
            ("-bind-to socket", 3, "0-3,8-11 0-3,8-11 4-7,12-15"),
            ("-bind-to numa", 2, "0-1,8-9 4-5,12-13"),
            ("-bind-to l3cache:2", 2, "0-3,8-11 4-7,12-15"),
        ],
    );
}

#[test]
fn domains_take_turns_or_fill_up() {
    check(
        &server(),
        &[
            ("-map-by socket -bind-to core", 4, "0,8 4,12 1,9 5,13"),
            ("-map-by package -rank-by core -bind-to core", 3, "0,8 1,9 4,12"),
            ("-map-by socket", 3, "0-1,8-9 4-7,12-15 2-3,10-11"),
            ("-map-by l3cache -bind-to socket", 3, "0-3,8-11 0-3,8-11 4-7,12-15"),
            ("-map-by socket -bind-to numa", 4, "0-1,8-9 4-5,12-13 2-3,10-11 6-7,14-15"),
            ("-map-by ppr:2:socket -bind-to core", 3, "0,8 1,9 4,12"),
            ("-npersocket 2 -rank-by span -bind-to core", 4, "0,8 4,12 1,9 5,13"),
            ("-map-by core:2 -bind-to hwthread", 3, "0 2 4"),
            ("-map-by numa -bind-to none", 2, ""),
        ],
    );
    // A full domain is passed over.
    check(&server()[6..], &[("-map-by socket -bind-to core", 4, "3,11 4,12 5,13 6,14")]);
}

#[test]
fn ranks_get_several_cores() {
    check(
        &server(),
        &[
            ("-bind-to core:2", 2, "0-1,8-9 2-3,10-11"),
            ("-map-by slot:PE=3", 2, "0-2,8-10 3-5,11-13"),
            ("-map-by socket:pe=3 -bind-to core", 2, "0-2,8-10 4-6,12-14"),
            ("-map-by ppr:1:numa:PE=1:hwtcpus", 2, "0 2"),
            ("-use-hwthread-cpus -cpus-per-proc 3", 2, "0-1,8 2,9-10"),
            ("-map-by numa:PE=3", 1, "cannot place a rank on core:3, as there is only core:2 to choose from"),
        ],
    );
}

#[test]
fn lists_name_the_cpus() {
    check(
        &server(),
        &[
            ("-bind-to user:3,0+8,4-6", 4, "3 0,8 4-6 3"),
            ("-cpu-set 2-3", 1, "2-3,10-11"),
            ("-cpu-list 5,1 -bind-to cpu-list:ordered", 2, "5,13 1,9"),
            ("-map-by pe-list=5,1:ordered", 2, "5,13 1,9"),
            ("-bind-to user:16", 1, "cannot bind to CPU 16; the job may use 0-15"),
            ("-cpu-set 8", 1, "there is no core 8 to bind to; the last is 7"),
        ],
    );
}

#[test]
fn efficiency_cores_are_used_only_on_request() {
    check(
        &laptop(),
        &[
            ("", 1, ""),
            ("", 2, "0 1"),
            ("", 3, ""),
            ("-bind-to socket", 2, "0-1 0-1"),
            ("-bind-to core", 3, ""),
            ("-bind-to core -efficiency-cores", 3, "0 1 2"),
            ("-cpu-list 1-2", 2, "1 2"),
        ],
    );
    check(&laptop()[2..], &[("", 2, "2-3 4-5")]);
}

#[test]
fn intels_variables_pin() {
    for (variables, wanted) in [
        ("I_MPI_PIN_DOMAIN=socket I_MPI_PIN=Off", ""),
        ("I_MPI_PIN_DOMAIN=omp OMP_NUM_THREADS=4", "0-1,8-9 2-3,10-11"),
        ("I_MPI_PIN_DOMAIN=3:compact I_MPI_PIN_CELL=core", "0-2,8-10 3-5,11-13"),
        ("I_MPI_PIN_DOMAIN=core I_MPI_PIN_ORDER=scatter", "0,8 4,12"),
        ("I_MPI_PIN_DOMAIN=[0x0F,a000]", "0-3 13,15"),
        ("I_MPI_PIN_PROCESSOR_LIST=7,2-3", "7 2"),
        ("I_MPI_PIN_PROCESSOR_LIST=allcores:map=scatter I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0,8", "1,9 4,12"),
        ("I_MPI_PIN_CELL=rack", r#"I_MPI_PIN_CELL needs unit or core, not "rack""#),
    ] {
        let pairs = variables.split(' ').filter_map(|entry| entry.split_once('='));
        let policy = intel::policy(&pairs.map(|(name, value)| (name.into(), value.into())).collect());
        let placed = policy.map_or_else(|problem| problem, |policy| place(&policy, &server(), &[1; 2], &[]));
        assert_eq!(placed, wanted, "{variables}");
    }
}

#[test]
fn a_drawing_shows_sockets_cores_and_threads() {
    assert_eq!(drawing::draw(&server(), Some(&[4, 12, 5])), "CPUs 4-5,12 [../../../..][BB/B./../..]");
    assert_eq!(drawing::draw(&laptop(), Some(&[1, 2])), "CPUs 1-2 [./B/e/././.]");
}
