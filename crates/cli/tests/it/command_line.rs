//! mpiexec's options.

use crate::support::{Run, clean_command, compile, scratch, shell, tool};

#[test]
fn a_program_without_mpiexec_is_a_world_of_one() {
    assert_eq!(clean_command(compile("hello.c")).succeeds().stdout, "rank 0 of 1\n");
}

#[test]
fn sections_form_one_world() {
    let outcome = shell(r#"mpiexec -n 2 "$1" first : -np 1 "$1" second"#).arg(compile("hello.c")).succeeds();
    assert_eq!(
        outcome.sorted_lines(),
        ["rank 0 of 3 in first 0", "rank 1 of 3 in first 0", "rank 2 of 3 in second 1"]
    );
}

#[test]
fn open_mpis_flags_are_accepted() {
    let outcome = shell("mpirun --allow-run-as-root --oversubscribe --np 3 printenv PMI_RANK").succeeds();
    assert_eq!(outcome.sorted_lines(), ["0", "1", "2"]);
}

#[test]
fn scripts_learn_their_places_under_open_mpis_names() {
    let script = r#"show='echo $OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE $OMPI_COMM_WORLD_LOCAL_RANK/$OMPI_COMM_WORLD_LOCAL_SIZE'
        OMPI_COMM_WORLD_RANK=9 mpiexec.hydra -launcher fork -hosts a:2,b sh -c "$show""#;
    assert_eq!(shell(script).succeeds().sorted_lines(), ["0/3 0/2", "1/3 1/2", "2/3 0/1"]);
}

#[test]
fn our_own_ompi_variables_are_not_taken_for_another_launchers() {
    let script = r#"mpiexec -timeout 60 -n 2 env -u PMI_FD -u PMI_SIZE "$1""#;
    assert_eq!(shell(script).arg(compile("hello.c")).succeeds().sorted_lines(), ["rank 0 of 1"; 2]);
}

#[test]
fn a_sections_variables_beat_the_jobs_which_beat_our_own() {
    let script = r#"show='echo $PMI_RANK $A $B $C $D'
        A=own B=own C=own mpiexec -genv B job -genv C=job -x A -x D=x -env C 'sec tion' sh -c "$show" \
            : sh -c "$show" : -x D=y sh -c "$show""#;
    let wanted = ["0 own job sec tion x", "1 own job job x", "2 own job job y"];
    assert_eq!(shell(script).succeeds().sorted_lines(), wanted);
}

#[test]
fn inheritance_can_be_limited() {
    let script = r#"show='echo $PMI_RANK $A $B'
        A=a B=b mpiexec -genvnone sh -c "$show" : -envlist B,Z sh -c "$show" : -envall sh -c "$show""#;
    assert_eq!(shell(script).succeeds().sorted_lines(), ["0", "1 b", "2 a b"]);
}

#[test]
fn each_section_has_its_own_directory_and_finds_programs_there() {
    let scratch = scratch();
    let script = r#"mkdir sub; printf '#!/bin/sh\npwd -P\n' > sub/where; chmod +x sub/where
        mpiexec -l -wdir sub ./where : -wdir sub where : -path sub where : -wdir sub printenv PWD"#;
    let top = scratch.path().display();
    let wanted =
        [format!("[0] {top}/sub"), format!("[1] {top}/sub"), format!("[2] {top}"), format!("[3] {top}/sub")];
    assert_eq!(shell(script).current_dir(&scratch).succeeds().sorted_lines(), wanted);
}

#[test]
fn arguments_and_variables_need_not_be_utf8() {
    let script = r#"odd=$(printf 'a \377"')
        mpiexec -env V "$odd" sh -c 'printf "%s|%s|%s" "$V" "$1" "$2"' sh "$odd" '' | od -An -tx1"#;
    assert_eq!(shell(script).succeeds().stdout.trim(), "61 20 ff 22 7c 61 20 ff 22 7c");
}

#[test]
fn mistakes_are_one_line_and_start_nothing() {
    let scratch = scratch();
    let files = r#"touch plain; printf '#!/bin/sh\r\n' > crlf; chmod +x crlf"#;
    shell(files).current_dir(&scratch).succeeds();
    for (arguments, status, message) in [
        ("-n many echo", 2, r#"-n needs a number of ranks from 1 up, not "many""#),
        ("-frobnicate echo", 2, "unknown option -frobnicate"),
        ("echo : -n 4 ./wombat", 127, "cannot run ./wombat: No such file"),
        ("echo : wombat", 127, "cannot run wombat: not found"),
        ("echo : ./plain", 126, "cannot run ./plain: the file is not executable"),
        ("-n 4 ./crlf", 127, "cannot run ./crlf: its interpreter"),
        ("echo : -wdir plain echo", 1, "cannot work in plain: Not a directory"),
        ("-n 2000000000 echo", 1, "2000000000 ranks need"),
    ] {
        let outcome = tool("mpiexec").args(arguments.split(' ')).current_dir(&scratch).fails(status, message);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn help_and_version_are_answered() {
    assert!(tool("mpiexec").arg("--help").succeeds().stdout.contains("-configfile"));
    assert!(tool("mpirun").arg("--version").succeeds().stdout.contains(env!("CARGO_PKG_VERSION")));
}

#[test]
fn a_thousand_ranks_start_and_keep_the_users_descriptor_limit() {
    let outcome = shell("ulimit -Sn 256; mpiexec -n 1000 sh -c 'ulimit -Sn'").succeeds();
    assert_eq!(outcome.sorted_lines(), ["256"; 1000]);
}

#[test]
fn ranks_inherit_the_users_descriptors_and_signal_state() {
    assert_eq!(shell("mpiexec -n 2 sh -c 'echo hello >&3' 3>&1").succeeds().sorted_lines(), ["hello"; 2]);
    let outcome =
        shell("for launcher in env mpiexec; do $launcher grep '^Sig[BI]' /proc/self/status; done").succeeds();
    let (direct, launched) = outcome.stdout.split_at(outcome.stdout.len() / 2);
    assert_eq!(launched, direct);
}
