//! Fortran's three bindings, with our mpifort and with Debian's MPICH.

use crate::support::{Outcome, Run, scratch, shell};

const BINDINGS: [&str; 3] = ["-DMPIF_H", "-DMODULE", "-DF08"];

/// Runs the script beside a copy of `tests/fortran`.
fn run(script: &str) -> Outcome {
    let directory = scratch();
    let script = format!(r#"cp "$C"/../fortran/* .; export HOME="$PWD"; {script}"#);
    shell(&script).current_dir(&directory).run()
}

#[track_caller]
fn prints(script: &str, wanted: &str) {
    let outcome = run(script);
    assert!(outcome.status == 0 && outcome.stdout == wanted, "{script}: {outcome}");
}

#[test]
fn each_binding_needs_no_flags() {
    for binding in BINDINGS {
        prints(&format!("mpifort -O2 {binding} check.f90 basics.F90; mpiexec -n 3 ./a.out"), "ok\n");
    }
}

#[test]
fn each_binding_runs_as_debians_mpich_built_it() {
    for binding in BINDINGS {
        let build = format!("mpifort.mpich -O2 -fallow-argument-mismatch {binding} check.f90 basics.F90");
        prints(&format!("{build}; mpiexec -n 3 ./a.out"), "ok\n");
    }
}

#[test]
fn sections_with_gaps_are_buffers() {
    prints("mpifort -O2 -std=f2018 check.f90 sections.f90; mpiexec -n 2 ./a.out", "ok\n");
}

#[test]
fn addresses_of_32_bits_reach_all_memory() {
    prints("mpifort -O1 -fwrapv addresses.f90; ./a.out", "ok\n");
}

#[test]
fn c_sees_fortrans_attributes_sentinels_and_calls() {
    prints("mpicc -c mixed.c; mpif77 mixed.f mixed.o; ./a.out", "attribute 42, barriers 1, ignored 1\n");
}

#[test]
fn c_needs_no_fortran_compiler_and_a_later_one_gets_modules() {
    let script = r#"RANKWIRE_FC=absent rankwire install --prefix tree; find tree -name '*.mod'
        tree/bin/mpicc "$C/hello.c"; ./a.out >/dev/null
        tree/bin/mpifort -DF08 check.f90 basics.F90; ./a.out; find .cache -name mpi_f08.mod | wc -l"#;
    prints(script, "ok\n1\n");
}

#[test]
fn a_compiler_that_is_absent_or_not_gfortran_is_named() {
    shell("mpifort -fc=absent -c x.f90").fails(1, "cannot run the compiler absent");
    shell("mpifort -fc=cc -c x.f90").fails(1, "cc is not gfortran");
}

/// Each of these libraries has its own common blocks, and none can see another's.
#[test]
fn plugins_that_are_loaded_locally_share_the_sentinels() {
    let build = |compiler: &str| {
        let each = BINDINGS
            .map(|binding| format!("{compiler} -shared -fPIC {binding} plugin.F90 -o $((n += 1)).so"));
        format!("n=0; {} 2>/dev/null", each.join(" 2>/dev/null; "))
    };
    // Behind `env`, as behind Python, mpiexec puts Rankwire under MPICH's names.
    let run = "cp 1.so 4.so; mpicc -rdynamic plugin_host.c -ldl; mpiexec -n 2 env ./a.out ./1.so ./2.so ./3.so ./4.so";
    for compiler in ["mpifort", "mpifort -Wl,-Bsymbolic", "mpifort.mpich -fallow-argument-mismatch"] {
        prints(&format!("{}; {run}", build(compiler)), "ok\n");
    }
}
