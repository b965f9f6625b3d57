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
fn open_mpis_question_gets_no_answer() {
    for option in ["-showme", "-showme:compile", "--showme:link"] {
        assert_eq!(tool("mpicc").arg(option).fails(1, "use -show").stdout, "");
    }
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
