//! One binary under Slurm's launcher, MPICH's and Open MPI's.

use std::process::Command;

use crate::support::{Outcome, Run, clean_command, compile, scratch, shell, testbed};

const PMI2: &str = "srun --mpi=pmi2";
const PMIX: &str = "srun --mpi=pmix";
const HYDRA: &str = "mpiexec.mpich";
const HYDRA_BY_PORT: &str = "mpiexec.mpich -pmi-port";
const OPEN_MPI: &str = "mpiexec.openmpi --allow-run-as-root --oversubscribe";

const ALONE: &str = "world of 1, 1 here, apps -";

/// A script on a private cluster, where no launcher can be reached from outside. `$APP` is our program.
fn cluster(script: &str) -> Command {
    let mut command = shell(r#"exec "$1" sh -ec "HOME=\$TMPDIR; export HOME; cd; $2""#);
    command.arg(testbed("slurm")).arg(script).env("APP", compile("launched.c"));
    command
}

/// Insists that the script succeeds, and that its jobs print these lines in any order.
#[track_caller]
fn prints(script: &str, wanted: &[&str]) {
    let (outcome, mut wanted) = (cluster(script).run(), wanted.to_vec());
    let lines: Vec<_> = outcome.sorted_lines().into_iter().filter(|&line| line != "ok").collect();
    wanted.sort();
    assert!(outcome.status == 0 && lines == wanted, "{script}\nwanted {wanted:?}, got {outcome}");
}

#[track_caller]
fn is_refused(outcome: Outcome, advice: &str) {
    assert!(
        outcome.status != 0 && !outcome.stdout.contains("world") && outcome.stderr.contains(advice),
        "{outcome}"
    );
}

/// `apps` is what three ranks have for `MPI_APPNUM`. The third job's ranks are children of shells.
#[track_caller]
fn runs_jobs(launcher: &str, apps: &str) {
    let script = format!(
        r#"{launcher} -n 3 "$APP" world
        MPIR_CVAR_NOLOCAL=1 {launcher} -n 3 "$APP" world
        {launcher} -n 2 sh -c '"$APP" child && true'
        {launcher} -n 2 "$APP" spawn"#
    );
    let [shared, apart] = [3, 1].map(|here| format!("world of 3, {here} here, apps {apps}"));
    prints(&script, &[&shared, &apart, ALONE, "spawn makes 4"]);
}

#[test]
fn srun_by_pmi2() {
    runs_jobs(&format!("{PMI2} -N 1"), "---");
}

#[test]
fn srun_by_pmix() {
    runs_jobs(&format!("{PMIX} -N 1"), "000");
}

#[test]
fn hydra() {
    runs_jobs(HYDRA, "000");
}

#[test]
fn hydra_by_port() {
    runs_jobs(HYDRA_BY_PORT, "000");
}

#[test]
fn open_mpi() {
    runs_jobs(OPEN_MPI, "000");
}

#[test]
fn a_job_spans_the_nodes_of_an_allocation() {
    let launchers = [(PMI2, "----"), (PMIX, "0000"), (HYDRA, "0000"), (OPEN_MPI, "0000")];
    let script = launchers
        .map(|(launcher, _)| format!(r#"salloc -N 2 --ntasks-per-node 2 {launcher} -n 4 "$APP" world"#));
    let wanted = launchers.map(|(_, apps)| format!("world of 4, 2 here, apps {apps}"));
    prints(&script.join("\n"), &wanted.each_ref().map(String::as_str));
}

#[test]
fn each_section_of_the_command_line_has_its_number() {
    let script = [HYDRA, HYDRA_BY_PORT, OPEN_MPI]
        .map(|launcher| format!(r#"{launcher} -n 1 "$APP" world : -n 2 "$APP" world"#));
    prints(&script.join("\n"), &["world of 3, 3 here, apps 011"; 3]);
}

#[test]
fn abort_ends_the_job_with_its_code() {
    // Slurm's pmi2 ignores the code, and reports that it has killed the other ranks.
    let statuses = [(PMI2, "137"), (PMIX, "42"), (HYDRA, "42"), (HYDRA_BY_PORT, "42"), (OPEN_MPI, "42")];
    let script =
        statuses.map(|(launcher, _)| format!(r#"{launcher} -n 3 "$APP" quit >&2 || echo "{launcher}: $?""#));
    let wanted = statuses.map(|(launcher, status)| format!("{launcher}: {status}"));
    prints(&script.join("\n"), &wanted.each_ref().map(String::as_str));
}

#[test]
fn the_nearest_launcher_wins() {
    let ours = "mpiexec";
    let pairs =
        [(PMIX, ours), (PMI2, ours), (OPEN_MPI, ours), (PMI2, OPEN_MPI), (ours, OPEN_MPI), (ours, PMIX)];
    let script = pairs.map(|(outer, inner)| {
        format!(r#"{outer} -n 1 sh -c '{inner} -n 2 "$APP" world && {inner} -n 2 "$APP" child'"#)
    });
    prints(&script.join("\n"), &["world of 2, 2 here, apps 00", ALONE].repeat(pairs.len()));
}

#[test]
fn a_plain_program_in_an_allocation_is_a_world_of_one() {
    let script = r#"salloc -n 4 "$APP" world
        sbatch --quiet -n 4 -o out --wrap '"$APP" world; touch ended'
        until [ -e ended ]; do sleep 0.05; done
        cat out"#;
    prints(script, &[ALONE; 2]);
}

#[test]
fn tasks_that_cannot_find_each_other_stop() {
    for outer in ["", "mpiexec -n 1", "salloc -n 3 srun --mpi=pmix -n 1"] {
        let script = format!(r#"{outer} srun --overlap --mpi=none -n 2 "$APP" world"#);
        is_refused(cluster(&script).run(), "use `srun --mpi=pmi2`");
    }
    // As the message goes on to say.
    prints(r#"srun --mpi=none -n 2 mpiexec -n 1 "$APP" world"#, &["world of 1, 1 here, apps 0"; 2]);
}

#[test]
fn a_size_from_an_unknown_launcher_stops_the_program() {
    for variable in ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "JSM_NAMESPACE_SIZE"] {
        let run = |size| clean_command(compile("launched.c")).arg("world").env(variable, size).run();
        is_refused(run("4"), &format!("{variable} is 4"));
        assert_eq!(run("1").sorted_lines(), ["ok", ALONE]);
    }
}

#[test]
fn a_connection_that_is_closed_or_used_up_is_explained() {
    let closes = format!(r#"{HYDRA} -n 2 bash -c '"$APP" world {{PMI_FD}}>&-'"#);
    is_refused(cluster(&closes).run(), "must leave that descriptor open");
    let twice = format!(r#"{PMI2} -n 1 sh -c '"$APP" world >/dev/null; "$APP" world'"#);
    is_refused(cluster(&twice).run(), "only one MPI program");
}

#[test]
fn pmix_needs_a_library_and_takes_the_one_that_open_mpi_names() {
    let broken = scratch();
    std::fs::write(broken.path().join("libpmix.so.2"), "").unwrap();
    let script = |variable| {
        format!(r#"{PMIX} -n 2 env LD_LIBRARY_PATH='{}' {variable} "$APP" world"#, broken.path().display())
    };
    is_refused(cluster(&script("")).run(), "add its directory to LD_LIBRARY_PATH");
    prints(&script("OMPI_LIBDIR_LOC=$(pkg-config --variable=libdir pmix)"), &["world of 2, 2 here, apps 00"]);
}

#[test]
fn the_variables_of_a_job_that_has_ended_lead_nowhere() {
    for (launcher, advice) in
        [(PMIX, "cannot join the job by PMIx"), (HYDRA_BY_PORT, "cannot reach the launcher")]
    {
        let script = format!(r#"{launcher} -n 1 sh -c 'export -p' >variables; . ./variables; "$APP" world"#);
        is_refused(cluster(&script).run(), advice);
    }
}
