//! mpicc and mpicxx.

use crate::support::{Run, scratch, shell, tool, tree};

#[test]
fn show_prints_the_command() {
    let tree = tree().display();
    let (include, link) = (format!("-I{tree}/include"), format!("-L{tree}/lib -Wl,-rpath,{tree}/lib"));
    for (script, wanted) in [
        ("mpicc -show", format!("cc {include} {link} -lmpi")),
        ("mpic++ -link-info", format!("c++ {include} {link} -lmpi")),
        ("mpicxx -compile-info", format!("c++ {include}")),
        ("mpicc -c 'a b.c' -show", format!(r#"cc {include} -c "a b.c""#)),
        ("mpicc -c '-Ia b' '$c' -show", format!(r#"cc {include} -c -I"a b" '$c'"#)),
        ("MPICH_CC='ccache gcc' mpicc -show -E", format!("ccache gcc {include} -E")),
        ("RANKWIRE_CC=gcc mpicc -cc=clang -show -E", format!("clang {include} -E")),
    ] {
        assert_eq!(shell(script).succeeds().stdout.trim_end(), wanted);
    }
}

#[test]
fn flags_can_be_asked_for_in_mpichs_words_and_in_open_mpis() {
    let tree = tree().display();
    let (include, link) = (format!("-I{tree}/include"), format!("-L{tree}/lib -Wl,-rpath,{tree}/lib"));
    for (script, wanted) in [
        ("mpicc -show-compile-info", include.clone()),
        ("RANKWIRE_CC='ccache gcc' mpicc -O2 --showme:compile", include.clone()),
        ("mpicc -show-link-info", format!("{link} -lmpi")),
        ("mpifort -showme:link", format!("{link} -lmpifort -lmpi")),
        ("mpicc --showme a.c", format!("cc {include} {link} a.c -lmpi")),
        ("mpicxx --showme:command", "c++".into()),
        ("mpicc --showme:incdirs", format!("{tree}/include")),
        ("mpicc --showme:libdirs", format!("{tree}/lib")),
        ("mpifort --showme:libs", "mpifort mpi".into()),
    ] {
        assert_eq!(shell(script).succeeds().stdout.trim_end(), wanted, "{script}");
    }
    let script = r#"cc $(mpicc --showme:compile) "$C/hello.c" $(mpicc --showme:link); ./a.out"#;
    assert_eq!(shell(script).current_dir(scratch().path()).succeeds().stdout, "rank 0 of 1\n");
}

#[test]
fn we_do_not_pass_for_a_version_of_open_mpi() {
    assert_eq!(tool("mpicc").arg("--showme:version").fails(1, "not Open MPI").stdout, "");
}

#[test]
fn mpichversion_agrees_with_the_header() {
    let script = r#"printf '#include <mpi.h>\nMPICH_VERSION' | mpicc -E - | tail -n 1"#;
    let version = shell(script).succeeds().stdout.replace('"', "");
    let line = format!("MPICH Version:      {}\n", version.trim());
    assert_eq!(tool("mpichversion").arg("--version").succeeds().stdout, line);
    assert!(tool("mpichversion").succeeds().stdout.starts_with(&(line + "MPICH Device:       Rankwire")));
    tool("mpichversion").arg("--wombat").fails(1, "unknown option --wombat");
}

#[test]
fn cxx_is_compiled_and_linked_in_steps_and_runs_by_its_rpath() {
    let script = r#"mpicxx -Wall -c "$C/greeting.cpp"; mpicxx greeting.o; ./a.out"#;
    assert_eq!(shell(script).current_dir(scratch().path()).succeeds().stdout, "C++ rank 0\n");
}

#[test]
fn the_compilers_answers_and_failures_come_through() {
    assert_eq!(shell("mpicc -v").run().stderr, shell("cc -v").run().stderr);
    let outcome = tool("mpicc").arg("absent.c").run();
    assert!(outcome.status != 0 && outcome.stderr.contains("absent.c"), "{outcome}");
    tool("mpicc").env("RANKWIRE_CC", "wombat").fails(1, "cannot run the compiler wombat");
}
