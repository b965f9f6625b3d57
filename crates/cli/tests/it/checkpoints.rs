//! Saving and resuming programs that know nothing of it, with a real CRIU.
//!
//! `CHECKPOINT_RUNS` is the number of random kills:
//!
//! ```text
//! CHECKPOINT_RUNS=100 cargo test -p rankwire-cli --test it kills_at_random -- --nocapture
//! ```

mod files;

use std::env;
use std::process::Command;

use crate::ssh_hosts::on_hosts;
use crate::support::{NETWORKS, Outcome, Run, compile, outside, scratch, shell};

/// `start` and `resume` take options, and return once the job runs in the background as `$job`.
const PRELUDE: &str = r#"
APP=$1
wait_for() { until grep -qs "$1" out; do kill -0 $job || { cat out >&2; exit 1; }; sleep 0.01; done; }
start() { rm -f out; mpiexec -timeout 100 -checkpoint-dir waves "$@" >out 2>&1 & job=$!; wait_for running; }
resume() { rm -f out; rankwire restart waves -timeout 100 "$@" >out 2>&1 & job=$!; wait_for resumed; }
save() { rankwire checkpoint $job "$@" >saved 2>&1 || { cat saved out >&2; exit 1; }; }
status() { status=0; wait $job 2>/dev/null || status=$?; echo $status; }
crash() { kill -9 $job; wait $job 2>/dev/null || true; }
finish() { touch finish; wait $job || cat out >&2; grep -v '^mpiexec: ' out | tail -n 1; rm finish; }
"#;

#[track_caller]
fn run(command: &mut Command) -> Outcome {
    let criu = env::var_os("RANKWIRE_CRIU").expect("RANKWIRE_CRIU must name a CRIU; see scripts/get-criu");
    let directory = scratch();
    command
        .arg(compile("resumable.c"))
        .env("RANKWIRE_CRIU", criu)
        .current_dir(&directory)
        .start()
        .finish_build()
}

fn script(text: &str) -> Command {
    shell(&format!("{PRELUDE}{text}"))
}

#[track_caller]
fn prints(command: &mut Command, wanted: &str) {
    let outcome = run(command);
    assert!(outcome.stdout == wanted && outcome.stderr.is_empty(), "{outcome}");
}

const TWICE_AND_KILLED: &str = r#"
    start -n 3 "$APP" until_told windows,threads; save; save; sleep 0.1; crash
    resume; save; crash; resume; finish"#;

#[test]
fn a_job_is_saved_killed_and_resumed_on_every_transport() {
    for variables in NETWORKS {
        prints(script(TWICE_AND_KILLED).envs(variables.iter().copied()), "ok\n");
    }
}

#[test]
fn it_takes_no_root() {
    let mut command = shell(r#"unshare --map-user=1000 --map-group=1000 sh -ec "$1" sh "$2""#);
    prints(command.arg(format!("{PRELUDE}{TWICE_AND_KILLED}")), "ok\n");
}

/// The job checks that its time never goes back. It starts on a clock that is a day ahead.
#[test]
fn mpi_wtime_goes_on_without_time_namespaces() {
    let text = r#"unshare --time --monotonic 86400 --fork mpiexec -timeout 100 -checkpoint-dir waves -n 2 "$APP" until_told >out 2>&1 &
        job=$!; wait_for running; job=$(cat /proc/$job/task/$job/children); save --stop; wait
        echo 0 >/proc/sys/user/max_time_namespaces
        resume; save; crash; resume; finish"#;
    let mut command = shell(r#"unshare --map-root-user sh -ec "$1" sh "$2""#);
    prints(command.arg(format!("{PRELUDE}{text}")), "ok\n");
}

#[test]
fn a_restart_may_change_the_transport() {
    let text = r#"export FI_PROVIDER=tcp RANKWIRE_IFACE=lo
        connections() { grep -c ' 01 ' /proc/net/tcp /proc/net/tcp6 | grep -qv :0 && echo network || echo none; }
        ip link set lo up
        start -n 3 "$APP" until_told; connections; save --stop; status
        for transports in tcp fabric shm; do
            resume -genv RANKWIRE_TRANSPORTS $transports
            lines=$(wc -l <rounds.0); until [ $(wc -l <rounds.0) -gt $((lines + 2)) ]; do sleep 0.01; done
            connections; save --stop; wait
        done
        resume; finish"#;
    let mut command = shell(r#"unshare --map-root-user --net sh -ec "$1" sh "$2""#);
    prints(command.arg(format!("{PRELUDE}{text}")), "none\n75\nnetwork\nnetwork\nnone\nok\n");
}

#[test]
fn kills_at_random_moments_lose_and_repeat_no_message() {
    let runs = env::var("CHECKPOINT_RUNS").map_or(6, |runs| runs.parse().unwrap());
    let mut seed = 7u64;
    let mut seconds = |most: u64| {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        format!("0.{:03}", (seed >> 33) % most)
    };
    let mut text =
        String::from("export FI_PROVIDER=tcp RANKWIRE_IFACE=lo; start -n 4 \"$APP\" until_told windows\n");
    for run in 0..runs {
        // Every other kill is aimed at the next save, of which there is no trace until it has begun.
        let more = "rankwire checkpoint $job >/dev/null 2>&1 & \
            until ls waves | grep -q partial || ! kill -0 $! 2>/dev/null; do :; done;";
        let (before, after) = (seconds(100), seconds(200));
        let (more, transports) = (["", more][run % 2], ["shm", "tcp", "fabric"][run % 3]);
        text += &format!(
            "sleep {before}; save; {more} sleep {after}; crash; wait; ls waves | grep partial || true
            resume -genv RANKWIRE_TRANSPORTS {transports}\n"
        );
    }
    let outcome = run(&mut script(&(text + "finish")));
    let during_saves = outcome.stdout.matches("partial").count();
    println!("{runs} kills, {during_saves} of them during a save");
    assert!(outcome.stdout.ends_with("ok\n") && during_saves > 0, "{outcome}");
}

#[test]
fn a_timer_or_a_signal_saves_while_a_rank_computes() {
    let text = r#"
        start -checkpoint-every 1 -n 2 "$APP" computes; wait_for 'saved wave 3'; crash
        resume -checkpoint-every 0 -checkpoint-signal sigusr1; kill -USR1 $job; wait_for saved; crash
        resume; kill -USR1 $job; wait_for saved; crash
        resume -checkpoint-signal TERM; kill $job; status; grep -c 'and stopped; `rankwire restart' out
        ls waves | grep -c wave-; find waves -perm /077
        resume; finish"#;
    prints(&mut script(text), "75\n1\n2\nok\n");
}

#[test]
fn sigcont_during_a_wave_harms_neither_the_job_nor_a_wave_that_is_saved() {
    let text = r#"start -n 2 "$APP" until_told windows,threads; save
        family() { for child in $(cat /proc/$1/task/$1/children); do echo $child; family $child; done; }
        ranks=$(family $job | tail -n 2)
        for pause in 0.003 0.005 0.01 0.01 0.015 0.02 0.02 0.03 0.05 0.1; do
            rankwire checkpoint $job >/dev/null 2>&1 & saving=$!
            while kill -0 $saving 2>/dev/null; do kill -CONT $ranks; sleep $pause; done
        done
        finish; resume; save; finish"#;
    prints(&mut script(text), "ok\nok\n");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_wave_aborts_a_restartable_sequence() {
    let text =
        r#"mpicc -O1 "$C"/restartable.c; start ./a.out spins; save; save; save; finish; resume; finish"#;
    prints(&mut script(text), "ok\nok\n");
}

#[test]
fn a_rank_may_be_a_script_and_have_a_terminal() {
    let text = r#"
        echo 'mpiexec -timeout 100 -checkpoint-dir waves -l -n 2 sh -c "$1 computes; test -t 1 && echo terminal"' >job
        script -qc "sh job '$APP'" /dev/null </dev/null >out & job=$!; wait_for running
        child() { cut -d ' ' -f 1 /proc/$1/task/$1/children; }
        until rankwire checkpoint $job --stop >/dev/null 2>&1; do job=$(child $job); [ -n "$job" ]; done; wait
        touch finish; rankwire restart waves 2>/dev/null | sort"#;
    prints(&mut script(text), "ok\nterminal\nterminal\n");
}

#[test]
fn input_from_a_file_goes_on_where_it_was() {
    let text = r#"seq 5 >numbers; rank='[ $PMI_RANK = 1 ] || read first; "$0" computes; cat'
        { read skipped; exec mpiexec -timeout 100 -checkpoint-dir waves -n 2 $HOSTS sh -c "$rank" "$APP"; } \
            <numbers 3<numbers >out 2>&1 & job=$!
        wait_for running; for _ in 1 2 3 4 5; do save; done; save --stop; wait
        touch finish; rankwire restart waves 2>/dev/null"#;
    prints(&mut script(text), "ok\n3\n4\n5\n");
    prints(&mut on_hosts(&format!("{PRELUDE}HOSTS='-hosts n2,n1'; {text}")), "ok\n3\n4\n5\n");
}

#[test]
fn a_restart_that_fails_leaves_the_programs_files_as_they_were() {
    let text = r#"cp "$APP" app; start -n 2 ./app until_told; save; sleep 0.1; finish; cksum rounds.* >sums
        rm app; rankwire restart waves 2>&1 | grep -c 'cannot resume: rank 0: CRIU has failed'
        cksum rounds.* | cmp - sums; ls waves"#;
    prints(&mut script(text), "ok\n1\njournal\nkept\nlock\nwave-000001\n");
}

#[test]
fn a_job_moves_to_other_hosts() {
    let text = r#"
        on() { ip netns pids $1 | xargs -I % cat /proc/%/comm 2>/dev/null | grep -c resumable || true; }
        start -hosts n1:2,n2:2 "$APP" until_told windows; save; crash
        rankwire restart waves -hosts n2:1,n3:3 2>&1 || true
        resume -hosts n3,n2; echo $(on n1) $(on n2) $(on n3); save --stop; status
        resume -hosts n1; echo $(on n1) $(on n2) $(on n3); finish"#;
    let refusal = "mpiexec: ranks 0 and 1 share memory, and must stay on one host";
    prints(&mut on_hosts(&format!("{PRELUDE}{text}")), &format!("{refusal}\n0 2 2\n75\n4 0 0\nok\n"));
}

#[test]
fn ranks_that_share_no_window_may_part() {
    let text =
        r#"start -n 3 "$APP" until_told; save --stop; wait; resume -hosts n1,n2,n3 -ppn 1; save; finish"#;
    prints(&mut on_hosts(&format!("{PRELUDE}{text}")), "ok\n");
}

#[test]
fn a_full_disk_leaves_the_job_running_and_the_last_wave_whole() {
    let text = r#"mkdir waves; mount -t tmpfs -o size=1g tmpfs waves
        start -n 2 "$APP" until_told windows; save
        fallocate -l $(($(stat -fc '%a * %S' waves) - 500000)) waves/ballast
        rankwire checkpoint $job --stop 2>&1 | grep -o 'no checkpoint was saved\|No space left' | sort -u
        ls waves | grep wave-; finish
        resume; finish"#;
    let mut command = shell(r#"unshare --map-root-user --mount sh -ec "$1" sh "$2""#);
    prints(
        command.arg(format!("{PRELUDE}{text}")),
        "No space left\nno checkpoint was saved\nwave-000001\nok\nok\n",
    );
}

#[test]
fn a_damaged_wave_is_named_and_the_one_before_offered() {
    let text = r#"start -n 2 "$APP" until_told; save; save --stop; wait
        refusal() { rankwire restart waves 2>&1 | sed "s|$PWD/||g"; }
        mv rounds.1 away; refusal | grep -o 'rounds.1 has been changed'; mv away rounds.1
        printf x | dd of=waves/wave-000002/rank-1/pages-1.img bs=1 seek=5000 conv=notrunc status=none
        refusal; echo >>waves/wave-000002/manifest; refusal
        mpiexec -checkpoint-dir waves true 2>&1 | sed "s|$PWD/||g"
        resume -wave 1; finish"#;
    let offer = "`rankwire restart waves -wave 1` resumes from the one before";
    let wanted = format!(
        "rounds.1 has been changed\n\
        mpiexec: cannot resume: rank 1: wave 2 in waves is damaged: rank-1/pages-1.img fails its checksum; {offer}\n\
        mpiexec: wave 2 in waves is damaged: its manifest fails its checksum; {offer}\n\
        mpiexec: waves has wave 2 of an earlier job; resume it with `rankwire restart waves`, or remove it\nok\n"
    );
    prints(&mut script(text), &wanted);
}

#[test]
fn an_image_outlives_its_release() {
    let text = r#"mkdir -p old/bin old/lib; cp "$TREE"/bin/rankwire old/bin; cp -P "$TREE"/lib/libmpi.so* "$TREE"/lib/*recorder* old/lib
        ln -s rankwire old/bin/mpiexec; echo 'of another release' >>old/bin/rankwire
        LD_LIBRARY_PATH=$PWD/old/lib PATH=$PWD/old/bin:$PATH start -n 2 "$APP" until_told; save --stop; wait
        rm -r old
        resume; readlink /proc/$job/exe | grep -c /waves/kept/; save; crash; resume; finish"#;
    prints(&mut script(text), "1\nok\n");
}

#[test]
fn what_an_image_cannot_hold_is_named() {
    let text = r#"start -n 2 "$APP" has_a_port; rankwire checkpoint $job 2>&1 || finish"#;
    prints(&mut script(text), "rankwire: no checkpoint was saved: rank 1: it has an open port\nok\n");
}

#[test]
fn mistakes_are_found_at_launch() {
    let directory = scratch();
    for (command, status, message) in [
        ("RANKWIRE_CRIU=absent mpiexec -checkpoint-dir d echo", 1, "cannot run absent: not found"),
        ("RANKWIRE_CRIU=false mpiexec -checkpoint-dir d echo", 1, "in a trial, CRIU has failed"),
        ("mpiexec -checkpoint-dir /dev/null/d echo", 1, "cannot create /dev/null/d"),
        ("mpiexec -checkpoint-every 5m echo", 2, "need -checkpoint-dir"),
        ("mpiexec -checkpoint-dir d -checkpoint-signal KILL echo", 2, "needs HUP, INT, USR1"),
        ("mpiexec -checkpoint-dir d -profile echo", 2, "cannot have -profile"),
        ("mpiexec -wave 1 echo", 2, "unknown option -wave"),
        ("rankwire restart d -changed-files some", 2, "needs rewind or keep"),
        ("rankwire restart d", 1, "d has no complete checkpoint"),
        ("rankwire restart absent", 1, "No such file"),
        ("rankwire restart d -n 2", 2, "a restart keeps the job's programs"),
        ("rankwire checkpoint 1", 1, "no mpiexec of yours has the process number 1"),
    ] {
        assert_eq!(shell(command).current_dir(&directory).fails(status, message).stdout, "");
    }
}

#[test]
fn a_python_program_ends_with_the_same_number() {
    let text = r#"python3 -m venv venv; venv/bin/pip install -q --disable-pip-version-check mpi4py
        set -- -n 3 venv/bin/python "$C"/../projects/walk.py
        mpiexec -timeout 100 "$@" | tail -n 1 >wanted
        start "$@"; save; sleep 0.2; save; crash; resume; finish >got; cmp got wanted; grep -c 0x wanted"#;
    let (_directory, mut command) = outside(&format!("{PRELUDE}{text}"));
    let outcome = command.start().finish_build();
    assert_eq!(outcome.stdout, "1\n", "{outcome}");
}
