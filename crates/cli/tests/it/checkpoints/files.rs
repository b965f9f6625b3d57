//! After a crash and a restart, a job's files and streams are those of an undisturbed run.

use super::{PRELUDE, prints, script};
use crate::ssh_hosts::on_hosts;
use crate::support::{compile, shell};

/// The job works in `job`. `contents` lists all that is there, and `refused` prints why a restart fails.
const FILES: &str = r#"
mkdir job; ln -s ../finish job/finish
contents() { (cd $1; find . ! -name finish -printf '%p %y %m %l\n' -type f -exec cksum {} + | sort); }
again() { rankwire restart waves -timeout 100 "$@" >out 2>&1 || { cat out >&2; exit 1; }; }
refused() {
    contents job >before; ! rankwire restart waves -timeout 100 "$@" >out 2>&1 || echo it resumed
    contents job | cmp - before; sed "s|$PWD/||g" out
}
around() { start -wdir job -n 2 sh -c "[ \$PMI_RANK = 1 ] || { $1; }; \"\$0\" computes; [ \$PMI_RANK = 1 ] || { $2; }" "$APP"; }
"#;

const CHANGES: &str = r#"
    set -- $HOSTS -n 2 sh "$C"/../projects/changes.sh "$APP" computes
    mkdir plain; touch plain/finish; mpiexec -timeout 100 -wdir plain "$@" >/dev/null; contents plain >wanted
    changed() { wait_for 'changed 0'; wait_for 'changed 1'; }
    touch hold; start -wdir job "$@"; save; save; touch finish; changed; crash
    resume; changed; kill -9 $(cat /proc/$job/task/$job/children) $job; wait $job 2>/dev/null || true
    rm hold; again -wave 1; contents job | diff - wanted
    grep -c 'what the job had written since is in .*waves/taken-back/' out
    find waves/taken-back -name kept-open.1 -exec cat {} + | grep -c after"#;

#[test]
fn every_usual_change_is_taken_back_and_kept() {
    prints(&mut script(&format!("{FILES}{CHANGES}")), "1\n4\n");
}

#[test]
fn so_it_is_on_several_hosts() {
    prints(&mut on_hosts(&format!("{PRELUDE}{FILES}HOSTS='-hosts n1,n2'{CHANGES}")), "1\n4\n");
}

#[test]
fn so_it_is_without_root_and_with_the_waves_on_another_file_system() {
    let text = r#"mkdir waves; mount -t tmpfs tmpfs waves; unshare --map-user=1000 --map-group=1000 sh -ec "$0" sh "$1""#;
    let mut command = shell(r#"unshare --map-root-user --mount sh -ec "$1" "$2" "$3""#);
    prints(command.arg(text).arg(format!("{PRELUDE}{FILES}{CHANGES}")), "1\n4\n");
}

#[test]
fn fortran_appends_once_and_its_input_is_left_alone() {
    let text = r#"mpifort "$C"/../fortran/trajectory.f90; echo 10 >job/input
        start -wdir job "$PWD"/a.out; save; touch finish; wait $job; echo 20 >>job/input
        again; cat job/frames job/input | xargs; ls job | xargs"#;
    prints(&mut script(&format!("{FILES}{text}")), "11 12 13 14 15 16 10 20\nfinish frames input\n");
}

const DISTURBED: &str = "mpiexec: cannot resume: job/log has been changed by something other than the job; \
    `-changed-files rewind` takes back what can be taken back, and `-changed-files keep` goes on with things as they are\n";

#[test]
fn what_another_has_added_since_is_for_the_user_to_decide() {
    let text = r#"around 'exec 3>>log; echo 1 >&3' 'echo 2 >&3'; save; touch finish; wait $job; echo other >>job/log
        refused; again -changed-files keep; xargs <job/log
        again -changed-files rewind; xargs <job/log; find waves/taken-back -type f | xargs cat | xargs"#;
    prints(&mut script(&format!("{FILES}{text}")), &format!("{DISTURBED}1 2 other 2\n1 2\n2 other 2\n"));
}

#[test]
fn so_is_what_another_has_added_while_the_job_ran() {
    let kept_open = "around 'exec 3>>log' 'echo 2 >&3'; save; echo other >>job/log; touch finish";
    let reopened = "touch hold; around : 'echo 1 >>log; echo wrote; while [ -e ../hold ]; do sleep 0.02; done; echo 2 >>log'
        save; touch finish; wait_for wrote; echo other >>job/log; rm hold";
    // The agent hears of both closes only afterwards.
    let heard_late = "around '{ until [ -e ../close ]; do sleep 0.02; done; exec 3>&- 4>&-; echo; } 3>>log 4>&3 >../closed & :' :
        until [ -e closed ]; do sleep 0.01; done; save; agent=$(cat /proc/$job/task/$job/children); kill -STOP $agent
        echo other >>job/log; touch close; until [ -s closed ]; do sleep 0.01; done; kill -CONT $agent; touch finish";
    for text in [kept_open, reopened, heard_late] {
        prints(&mut script(&format!("{FILES}{text}; wait $job; refused")), DISTURBED);
    }
}

#[test]
fn a_long_file_that_is_overwritten_is_not_guessed_at() {
    let write_only = "echo x | dd of=long conv=notrunc status=none";
    for change in ["echo x 1<>long", write_only, &format!("echo >>long; {write_only}; mv long away")] {
        let text = format!(
            "truncate -s 257M job/long; around : '{change}'; save; touch finish; wait $job
            refused | grep -c 'job/long has been overwritten.*-changed-files'"
        );
        prints(&mut script(&format!("{FILES}{text}")), "1\n");
    }
}

#[test]
fn a_long_file_that_only_grows_is_cut_back() {
    let text = r#"around 'exec 3>long; head -c 257M /dev/zero >&3' 'echo x >&3'; save; touch finish; wait $job
        again; stat -c %s job/long"#;
    prints(&mut script(&format!("{FILES}{text}")), &format!("{}\n", (257 << 20) + 2));
}

#[test]
fn renames_links_pipes_and_permissions_are_taken_back() {
    let text = r#"export TANGLES="$C"/../projects/tangles.sh
        mkdir plain; (cd plain; sh "$TANGLES" before; sh "$TANGLES" after); contents plain >wanted
        (cd job; sh "$TANGLES" before); around : 'sh "$TANGLES" after'; save; save; touch finish; wait $job
        for wave in 2 2 1; do again -wave $wave; contents job | diff - wanted; done
        cd job; for name in rewritten unlinked moved.2 both mixed; do [ $name -ef ${name%.2}.twin ]; done; echo joined"#;
    prints(&mut script(&format!("{FILES}{text}")), "joined\n");
}

#[test]
fn a_pipe_of_a_program_for_an_old_glibc_is_taken_back() {
    let text = r#"around : '"$OLD" pipe && echo made'; save; touch finish; wait $job
        again; grep -c made out; stat -c %F job/pipe"#;
    prints(script(&format!("{FILES}{text}")).env("OLD", compile("old_mknod.c")), "1\nfifo\n");
}

#[test]
fn a_file_that_is_moved_before_one_wave_and_overwritten_after_it_comes_back() {
    let text = r#"seq 300000 >job/a
        start -wdir job -n 2 sh -c '[ $PMI_RANK = 0 ] || exec "$0" computes
            "$0" computes & until [ -e ../moves ]; do sleep 0.02; done; mv a b; echo moved; wait
            head -c 1 b >seen; printf x 1<>b' "$APP"
        save; touch moves; wait_for moved; save; touch finish; wait $job; again -wave 1; cat job/seen"#;
    prints(&mut script(&format!("{FILES}{text}")), "1");
}

#[test]
fn hard_links_that_cannot_be_joined_again_are_refused() {
    let text = r#"mkdir waves; mount -t tmpfs tmpfs waves; echo 1 >job/a; ln job/a job/b
        around : 'echo 2 >a; rm a'; save; touch finish; wait $job
        refused | grep -c 'job/a had other hard links.*-changed-files'"#;
    let mut command = shell(r#"unshare --map-root-user --mount sh -ec "$1" sh "$2""#);
    prints(command.arg(format!("{PRELUDE}{FILES}{text}")), "1\n");
}

#[test]
fn what_libc_opens_by_itself_is_taken_back() {
    let text = r#"mount -t tmpfs tmpfs /dev/shm; cc -o unseen "$C"/unseen_opens.c; mkdir job/below
        around '../unseen /old' '../unseen /old; ../unseen /new'; save; touch finish; wait $job
        again; grep runs out; cat job/log job/below/log | xargs"#;
    let mut command = shell(r#"unshare --map-root-user --mount sh -ec "$1" sh "$2""#);
    prints(
        command.arg(format!("{PRELUDE}{FILES}{text}")),
        "runs 2 2\nruns 1 1\nout out out error error error\n",
    );
}

#[test]
fn a_sign_that_the_job_has_taken_is_not_given_again() {
    let text = r#"around : 'rm stop 2>/dev/null || echo no sign'; save; touch job/stop finish; wait $job
        again; grep sign out"#;
    prints(&mut script(&format!("{FILES}{text}")), "no sign\n");
}

#[test]
fn an_older_sign_stays_removed_only_if_the_job_has_ended_on_it() {
    for (files, expected) in [("stop", "1\nno sign\n"), ("stop task", "0\n")] {
        let text = format!(
            r#"(cd job; touch {files}); around : 'rm {files} 2>/dev/null || echo no sign'; save; touch finish; wait $job
            again; grep -c 'job/stop.* stays removed' out || true; grep sign out || true"#
        );
        prints(&mut script(&format!("{FILES}{text}")), expected);
    }
}

#[test]
fn an_open_input_may_be_copied_or_added_to_but_not_rewritten() {
    let text = r#"seq 3 >job/input; around 'exec 3<input; read first <&3' 'xargs <&3'; save --stop; wait; touch finish
        cp job/input copy; mv copy job/input; again; grep -v ^mpiexec: out | tail -n 1
        echo 4 >>job/input; again; grep -v ^mpiexec: out | tail -n 1
        for last in 7 9; do seq 5 $last >job/input; refused | grep -c 'job/input: it no longer.*-changed-files'; done
        again -changed-files keep; grep -v ^mpiexec: out | tail -n 1"#;
    prints(&mut script(&format!("{FILES}{text}")), "2 3\n2 3 4\n1\n1\n6 7 8 9\n");
}

#[test]
fn so_it_is_with_an_input_that_is_only_mapped() {
    let text = r#"echo 1 >job/input
        start -wdir job -n 2 python3 -c 'import ctypes, os, subprocess, sys
file = os.open("input", os.O_RDONLY); ctypes.CDLL(None).mmap(None, 2, 1, 2, file, ctypes.c_long(0)); os.close(file)
subprocess.run([sys.argv[1], "computes"], close_fds=False)' "$APP"
        save --stop; wait; touch finish; again; echo 2 >job/input; refused | grep -c 'job/input: it no longer'"#;
    prints(&mut script(&format!("{FILES}{text}")), "1\n");
}

#[test]
fn a_named_pipe_is_refused_unless_the_rank_has_both_ends() {
    let text = r#"mkfifo job/pipe; seq 3 >job/pipe & around 'exec 3<pipe' :; save --stop; wait; touch finish
        refused | grep -c 'job/pipe: it is a named pipe.*-changed-files'; rm -r waves finish
        around 'exec 5<>pipe 3<pipe 4>pipe 5>&-; echo kept >&4' 'head -n 1 <&3'; save --stop; wait; touch finish
        again; grep kept out"#;
    prints(&mut script(&format!("{FILES}{text}")), "1\nkept\n");
}

#[test]
fn a_restart_that_cannot_reconnect_changes_nothing() {
    let text = r#"start -wdir job -n 2 "$APP" until_told; save; sleep 0.1; finish
        refused -genv RANKWIRE_TRANSPORTS tcp -iface absent0 | grep -c 'cannot resume'; ls waves | xargs; resume; finish"#;
    prints(&mut script(&format!("{FILES}{text}")), "ok\n1\njournal kept lock wave-000001\nok\n");
}

#[test]
fn what_the_launcher_of_a_wave_without_a_journal_cuts_off_is_kept() {
    let text = r#"python3 "$C"/../projects/unjournalled.py "$C"/../../../store/tests/fixtures/images-1/wave-000001/manifest
        seq 3 >log; again; grep -c 'their ends are in .*waves/taken-back/tails-' out
        again; cat out log waves/taken-back/tails-*/"$PWD"/log | xargs"#;
    prints(&mut script(&format!("{FILES}{text}")), "1\n1 2 3\n");
}

#[test]
fn waves_fall_between_the_appends_of_a_busy_job() {
    let text = r#"
        around '{ n=0; until [ -e finish ]; do n=$((n + 1)); echo $n >>log; done; echo $n >last; } & :' wait
        for _ in 1 2; do save; save; sleep 0.05; crash; resume; done; touch finish; wait $job
        seq "$(cat job/last)" | cmp - job/log"#;
    prints(&mut script(&format!("{FILES}{text}")), "");
}

/// Rank 0 reads a line of `$1`, is saved, and then counts the rest.
const PIPED: &str = r#"
    stop_in() {
        rm -rf waves out finish
        $1 | mpiexec -timeout 100 -checkpoint-dir waves $HOSTS -n 2 \
            sh -c '[ $PMI_RANK = 1 ] || read first; "$0" computes >&2; [ $PMI_RANK = 1 ] || wc -l' "$APP" >out 2>&1 &
        job=$!; wait_for running; save --stop; wait; touch finish
    }
    count() { rankwire restart waves -timeout 100 "$@" 2>out || grep -c 'does not start with .* `-input rest`' out; }
"#;

#[test]
fn piped_input_goes_on_where_it_was_or_is_refused() {
    let text = r#"stop_in 'seq 300000'; seq 300000 | count; seq 2 300001 | count; count </dev/null
        taken=$(grep -o '[0-9]* bytes' out); seq 300000 | tail -c +$((${taken% *} + 1)) | count -input rest"#;
    prints(&mut script(&format!("{PIPED}{text}")), "299999\n1\n1\n299999\n");
    let text = "HOSTS='-hosts n2,n1'; stop_in 'seq 300000'; seq 300000 | count";
    prints(&mut on_hosts(&format!("{PRELUDE}{PIPED}{text}")), "299999\n");
}

#[test]
fn input_that_has_ended_is_in_the_wave() {
    prints(&mut script(&format!("{PIPED}stop_in 'seq 5'; count </dev/null; seq 5 | count")), "4\n4\n");
}

#[test]
fn input_that_has_ended_too_soon_goes_on_or_is_refused() {
    let text = r#"stop_in 'seq 5'; seq 9 | count; seq 2 9 | count
        stop_in 'seq 1'; seq 1 | count; seq 9 | count -input same
        seq 9 | rankwire restart waves -timeout 100 2>&1 | grep -c 'goes on after the 2 bytes.*`-input same`'"#;
    prints(&mut script(&format!("{PIPED}{text}")), "8\n1\n0\n8\n1\n");
}

#[test]
fn a_stop_tears_no_line() {
    // A whole block is what stdio writes when its buffer is full.
    let text = r#"rank='{ echo; printf %4095s $PMI_RANK; } | dd bs=4096 iflag=fullblock status=none
            "$0" computes >&2; echo " ends"'
        mpiexec -timeout 100 -checkpoint-dir waves -n 2 sh -c "$rank" "$APP" >lines 2>out & job=$!
        wait_for running; save --stop; wait; touch finish; rankwire restart waves -timeout 100 >>lines 2>out
        tr -s ' ' <lines | sort"#;
    prints(&mut script(text), "\n\n 0 ends\n 1 ends\n");
}
