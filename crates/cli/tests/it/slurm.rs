//! mpiexec in the jobs of a real Slurm, which has four slots and four make-believe GPUs on each of three hosts.

use crate::ssh_hosts::on_slurm_hosts;
use crate::support::{Run, compile};

#[test]
fn all_agents_form_one_step_that_has_all_of_each_hosts_gpus() {
    let script = r#"
        export RANKWIRE_SSH=false RANKWIRE_FANOUT=1
        show='echo $(hostname) $SLURM_STEP_ID ${CUDA_VISIBLE_DEVICES:-none} $SLINGSHOT_VNIS'
        # It stands in for Slurm's plugin, which sets the variable for each node of a step.
        printf '%s\n' '#!/bin/sh' 'echo export SLINGSHOT_VNIS=of-$SLURMD_NODENAME' >prolog
        chmod +x prolog
        export SLURM_TASK_PROLOG=$PWD/prolog SLINGSHOT_VNIS=stale SLURM_LABELIO=1
        within() { echo $(salloc --quiet "$@" mpiexec sh -c "$show" | sort -u); }
        within -N 3
        within -N 2 -n 4 --ntasks-per-node 2 --gpus-per-task 1
        within -N 2 -n 6 --gpus-per-task 1
        within -N 2 --gpus 8
        within -N 2 --gpus 4 --ntasks-per-gpu 1
        within -N 1 -n 1 --gpus-per-task 1 : -N 2 -n 2 --gpus-per-task 2
        await_no_leftovers"#;
    let wanted = [
        "n1 0 none of-n1 n2 0 none of-n2 n3 0 none of-n3",
        "n1 0 0,1 of-n1 n2 0 0,1 of-n2",
        "n1 0 0,1,2,3 of-n1 n2 0 0,1 of-n2",
        "n1 0 0,1,2,3 of-n1 n2 0 0,1,2,3 of-n2",
        "n1 0 0,1,2 of-n1 n2 0 0 of-n2",
        "n1 0 0 of-n1 n2 0 0,1 of-n2 n3 0 0,1 of-n3",
    ];
    assert_eq!(on_slurm_hosts(script).succeeds().stdout.lines().collect::<Vec<_>>(), wanted);
}

#[test]
fn a_heterogeneous_batch_job_is_one_world() {
    let script = r#"
        printf '%s\n' '#!/bin/sh' '#SBATCH -N 1 -n 2' '#SBATCH hetjob' '#SBATCH -N 2 --ntasks-per-node 1' \
            "mpiexec $1 exchange n1 n1 n2 n3; mpiexec -n 1 $1 fill 4 n1 n2 n3; touch done" >job
        RANKWIRE_SSH=false sbatch --quiet --output out job
        await '[ -e done ]'
        cat out"#;
    assert_eq!(on_slurm_hosts(script).arg(compile("hosts.c")).succeeds().stdout, "ok\nok\n");
}

#[test]
fn a_step_that_fails_is_explained_and_may_be_survived() {
    let batch = r#"
        cp -R "$TREE" local
        local/tree/bin/mpiexec $IDLE 2>err || grep -c '^mpiexec: cannot start the job on n.*local/tree/bin/rankwire' err
        start() {
            rm -f busy
            mpiexec "$@" 2>&1 &
            until [ -e busy ]; do sleep 0.02; done
        }
        note_agent='echo $PPID >agent.$(hostname); exec "$@"'
        start sh -c "$note_agent" sh "$0" endless
        kill -9 $(cat agent.n2)
        wait $! || echo $?
        start -disable-auto-cleanup sh -c "$note_agent" sh "$0" outlive n2
        kill -9 $(cat agent.n2)
        wait $! || echo $?"#;
    let script = r#"
        IDLE=$IDLE RANKWIRE_NAMES_DIR=$HOME/local/names salloc --quiet -N 3 sh -ec "$1" "$2"
        await_no_leftovers"#;
    let lost = "mpiexec: lost host n2: the connection was closed";
    let outcome = on_slurm_hosts(script).arg(batch).arg(compile("hosts.c")).succeeds();
    assert_eq!(outcome.stdout, format!("1\n{lost}\n1\n{lost}; its ranks count as dead\nok\n1\n"));
}
