//! The CPUs that ranks are given, on whatever machine this is. Larger layouts are tested in `launch`.

use std::collections::BTreeSet;

use rankwire_sys::cpu;
use rankwire_sys::topology::Topology;

use crate::support::{Run, shell};

/// Prints a rank's CPUs as a hexadecimal mask.
const SHOW: &str = "sed -n 's/^Cpus_allowed:.//p' /proc/self/status";

fn parse(masks: &str) -> Vec<BTreeSet<usize>> {
    let cpus = |mask: &str| {
        let digits = mask.chars().rev().filter_map(|digit| digit.to_digit(16));
        let bits = digits.flat_map(|digit| (0..4).map(move |bit| digit >> bit & 1));
        bits.enumerate().filter_map(|(cpu, bit)| (bit == 1).then_some(cpu)).collect()
    };
    masks.lines().map(cpus).collect()
}

fn masks(options: &str) -> Vec<BTreeSet<usize>> {
    parse(&shell(&format!("mpiexec -efficiency-cores {options} {SHOW}")).succeeds().stdout)
}

fn allowed() -> BTreeSet<usize> {
    cpu::allowed().unwrap().into_iter().collect()
}

fn cores() -> Vec<BTreeSet<usize>> {
    let cpus = Topology::allowed().unwrap().cpus().to_vec();
    cpus.chunk_by(|a, b| a.core == b.core).map(|core| core.iter().map(|cpu| cpu.number).collect()).collect()
}

#[test]
fn by_default_the_ranks_divide_all_the_cpus() {
    for ranks in [1, cores().len().div_ceil(2), cores().len()] {
        let mut given: Vec<_> = masks(&format!("-n {ranks}")).into_iter().flatten().collect();
        given.sort();
        assert_eq!(given, Vec::from_iter(allowed()));
    }
}

#[test]
fn ranks_are_free_when_oversubscribed_or_threaded_or_asked() {
    let (cores, cpus) = (cores().len(), allowed().len());
    for (ranks, options) in
        [(cores + 1, ""), (cores, &*format!("-genv OMP_NUM_THREADS {cpus}")), (cores, "-bind-to none")]
    {
        assert_eq!(masks(&format!("-n {ranks} {options}")), vec![allowed(); ranks], "{options}");
    }
}

#[test]
fn binding_stays_within_the_launchers_own_cpus() {
    let last = allowed().pop_last().unwrap();
    for unit in ["numa", "socket"] {
        let outcome = shell(&format!("taskset -c {last} mpiexec -n 2 -bind-to {unit} {SHOW}")).succeeds();
        assert_eq!(parse(&outcome.stdout), vec![BTreeSet::from([last]); 2]);
    }
}

#[test]
fn named_cpus_are_bound_and_reported() {
    let (last, core) = (allowed().pop_last().unwrap(), cores().len() - 1);
    let run = |script: String| parse(&shell(&script).succeeds().stdout);
    assert_eq!(run(format!("I_MPI_PIN_PROCESSOR_LIST={last} mpiexec {SHOW}")), [BTreeSet::from([last])]);
    let script = format!("echo rank 0=localhost slot={core} | mpiexec -rankfile /dev/stdin {SHOW}");
    assert_eq!(run(script), cores()[core..]);

    let options = format!("-launcher fork -hosts a,b -bind-to user:{last} -report-bindings");
    let outcome = shell(&format!("mpiexec {options} {SHOW}")).run();
    assert_eq!(parse(&outcome.stdout), vec![BTreeSet::from([last]); 2]);
    assert!(outcome.stderr.contains(&format!("rank 1 on b: CPUs {last} [")), "{outcome}");
    shell("mpiexec -bind-to user:999999 true").fails(2, "cannot bind to CPU 999999");
}

// One test, because jobs with these bindings affect each other.
#[test]
fn small_units_are_given_out_one_by_one_even_across_jobs() {
    let threads = BTreeSet::from_iter(masks(&format!("-n {} -bind-to hwthread", allowed().len())));
    assert_eq!(threads, allowed().into_iter().map(|cpu| BTreeSet::from([cpu])).collect());

    let mut jobs = Vec::new();
    let mut given = BTreeSet::new();
    for _ in cores() {
        let job = shell(&format!(r#"mpiexec -efficiency-cores -bind-to core sh -c "{SHOW}; cat""#)).start();
        given.extend(parse(&job.await_output(|text| text.ends_with('\n'))));
        jobs.push(job);
    }
    assert_eq!(given, BTreeSet::from_iter(cores()));
}
