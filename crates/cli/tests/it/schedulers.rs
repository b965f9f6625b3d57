//! Jobs of schedulers and of Kubeflow. Scripts stand in for their commands, and run all on this machine.

use crate::support::{Outcome, Run, scratch, shell};

/// `fake NAME COUNT` makes a command that notes its first arguments, and has a shell run the rest.
const PRELUDE: &str = r#"
fake() {
    mkdir -p "$(dirname "$1")"
    printf '%s\n' '#!/bin/sh' 'SSH_WAY=${0##*/}' "for _ in \$(seq $2); do SSH_WAY=\"\$SSH_WAY \$1\"; shift; done" \
        'export SSH_WAY; exec sh -c "$*"' >"$1"
    chmod +x "$1"
}
ways() { mpiexec "$@" sh -c 'echo $PMI_RANK ${SSH_WAY:-here}' | sort; }
PATH=$PWD/bin:$PATH
"#;

fn run(script: &str) -> Outcome {
    shell(&format!("{PRELUDE}{script}")).current_dir(scratch().path()).run()
}

#[track_caller]
fn prints(script: &str, wanted: &[&str]) {
    let outcome = run(script);
    assert!(outcome.status == 0 && outcome.stdout.lines().eq(wanted.iter().copied()), "{outcome}");
}

#[test]
fn lsfs_hosts_are_reached_by_blaunch() {
    let script = r#"
        fake lsf/blaunch 1; fake login 1
        export LSF_BINDIR=$PWD/lsf LSB_DJOB_HOSTFILE=hosts
        LSB_MCPU_HOSTS="$(hostname) 1 a 2 b 1 " ways
        printf 'b\nb\n' >hosts
        ways
        ways -n 1 -launcher-exec ./login"#;
    let wanted =
        ["0 here", "1 blaunch a", "2 blaunch a", "3 blaunch b", "0 blaunch b", "1 blaunch b", "0 login b"];
    prints(script, &wanted);
}

#[test]
fn grid_engines_hosts_are_reached_by_qrsh() {
    let script = r#"
        fake sge/bin/lx-amd64/qrsh 3; fake bin/ssh 3
        export SGE_ROOT=$PWD/sge ARC=lx-amd64 PE_HOSTFILE=hosts HOSTNAME=first.lan
        printf '%s\n' 'first.lan 1 all.q@first.lan UNDEFINED' 'a.lan 1 all.q@a.lan 0,0:0,1' 'a.lan 1 big.q@a.lan <NULL>' >hosts
        ways
        RANKWIRE_LAUNCHER=ssh ways -nolocal -n 1"#;
    let by_qrsh = ["1 qrsh -inherit -V a.lan", "2 qrsh -inherit -V a.lan"];
    prints(script, &["0 here", by_qrsh[0], by_qrsh[1], "0 ssh -T -oControlMaster=no a.lan"]);
}

#[test]
fn a_flux_instances_hosts_are_reached_by_flux_exec() {
    let script = r#"
        fake bin/flux 2
        sed -i '1a [ "$*" != "kvs get resource.R" ] || exec cat R' bin/flux
        echo '{"version": 1, "execution": {"R_lite": [{"rank": "0,2", "children": {"core": "3", "gpu": "0"}},
            {"rank": "1", "children": {"core": "0-1"}}], "starttime": 0.0, "nodelist": ["a[8-9]", "b"]}}' >R
        export FLUX_URI=local:///none SLURM_JOB_NODELIST=localhost
        ways
        FLUX_JOB_ID=f1 ways"#;
    let wanted = [0, 1, 1, 2]
        .into_iter()
        .enumerate()
        .map(|(rank, broker)| format!("{rank} flux exec --rank={broker}"));
    let wanted: Vec<_> = wanted.chain(["0 here".into()]).collect();
    prints(script, &wanted.iter().map(String::as_str).collect::<Vec<_>>());
}

#[test]
fn kubeflows_host_file_is_read_for_each_of_its_mpis() {
    for (file, options, slots) in [
        ("OMPI_MCA_orte_default_hostfile", "OMPI_MCA_plm_rsh_args", " slots=2"),
        ("I_MPI_PERHOST=2 I_MPI_HYDRA_HOST_FILE", "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS", ":2"),
        ("HYDRA_HOST_FILE", "HYDRA_LAUNCH_EXTRA_ARGS", ":2"),
    ] {
        let script = format!(
            "fake bin/ssh 5; printf 'pi-worker-%s.pi.default.svc{slots}\\n' 0 1 >hostfile
            {file}=hostfile {options}='-o ConnectionAttempts=10' ways"
        );
        let way = |rank| {
            format!(
                "{rank} ssh -T -oControlMaster=no -o ConnectionAttempts=10 pi-worker-{}.pi.default.svc",
                rank / 2
            )
        };
        prints(&script, &[0, 1, 2, 3].map(way).each_ref().map(String::as_str));
    }
}

#[test]
fn what_a_scheduler_has_chosen_for_a_host_stays_there() {
    let script = r#"
        printf '%s\n' 'shift; export $THERE; exec sh -c "$1"' >login
        show() { mpiexec -launcher-exec 'sh login' -host a printenv TMPDIR CUDA_VISIBLE_DEVICES | xargs; }
        export TMPDIR=/ours CUDA_VISIBLE_DEVICES=0
        for sign in NONE SGE_JOB_SPOOL_DIR LSB_JOBID; do
            THERE="$sign=1 TMPDIR=/its CUDA_VISIBLE_DEVICES=1" show
        done"#;
    prints(script, &["/ours 0", "/its 0", "/ours 1"]);
}

/// This srun calls the agent twice before mpiexec learns of its port: to say nothing, and to knock wrongly.
#[test]
fn an_agent_of_a_slurm_step_admits_only_its_parent() {
    let script = r#"
        cat >srun <<'END'
while [[ $1 == --* ]]; do shift; done
SLURMD_NODENAME=a SLURM_LAUNCH_NODE_IPADDR=127.0.0.1 "$@" | {
    read -r mark node version address key
    exec 3<>/dev/tcp/${address/://} 4<>/dev/tcp/${address/://}
    printf '%028d' 0 >&4
    wc -c <&4 >answered
    echo $mark $node $version $address $key
    cat
}
END
        mpiexec -launcher slurm -launcher-exec 'bash srun' -host a printenv SLURMD_NODENAME
        cat answered"#;
    prints(script, &["a", "0"]);
}

#[test]
fn a_garbled_allocation_is_refused_with_the_cause() {
    for (variables, cause) in [
        ("LSB_MCPU_HOSTS='a 2 b'", r#"LSB_MCPU_HOSTS: "b" has no number of slots"#),
        ("LSB_MCPU_HOSTS='a b'", r#""b" is not a number of slots"#),
        ("echo a >hosts; PE_HOSTFILE=hosts", "hosts, line 1: a line is HOST SLOTS"),
        ("PE_HOSTFILE=none", "cannot read none"),
        ("fake bin/flux 2; FLUX_URI=x", "FLUX_URI is set, but Flux does not tell its hosts"),
        ("SLURM_HET_SIZE=2 SLURM_JOB_NODELIST_HET_GROUP_0=a", "SLURM_JOB_NODELIST_HET_GROUP_1: no host"),
        ("RANKWIRE_LAUNCHER=rsh", "RANKWIRE_LAUNCHER needs ssh, slurm"),
    ] {
        let outcome = run(&format!("{variables} mpiexec true"));
        assert!(outcome.status == 2 && outcome.stderr.contains(cause), "{variables}: {outcome}");
    }
}
