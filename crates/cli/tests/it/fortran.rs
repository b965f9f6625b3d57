//! Fortran's three bindings, with our mpifort and with Debian's MPICH. `scripts/test-flang` has those for flang.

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

#[track_caller]
fn refuses(script: &str, complaint: &str) -> Outcome {
    let outcome = run(script);
    assert!(outcome.status == 1 && outcome.stderr.contains(complaint), "{script}: {outcome}");
    outcome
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
fn a_compiler_that_is_absent_or_not_for_fortran_is_named() {
    shell("mpifort -fc=absent -c x.f90").fails(1, "cannot run the compiler absent");
    refuses("mpifort -fc=false -c x.f90", "false cannot build a Fortran program");
}

#[test]
fn an_unknown_compiler_gets_what_it_can_use() {
    let script = "export RANKWIRE_FC=./other-compiler ONE=-Munixlogical
        mpifort -show-compile-info | cut -d ' ' -f 1
        mpifort -DMPIF_H check.f90 basics.F90; mpiexec -n 3 ./a.out
        mpifort check.f90 handles.F90; mpiexec -n 3 ./a.out
        mpifort -c -DF08 basics.F90";
    let outcome = refuses(script, "has `use mpi` and mpif.h but no mpi_f08");
    assert_eq!(outcome.stdout, "-Munixlogical\nok\nok\n");
}

#[test]
fn conventions_that_the_library_would_misread_are_refused() {
    refuses("ONE=unknown mpifort -fc=./other-compiler -c check.f90", "its .TRUE. is not 1");
    refuses("mpifort -fno-underscoring -c check.f90", "end in one underscore");
    refuses("RANKWIRE_FC='gfortran -fsecond-underscore' mpifort -c check.f90", "end in one underscore");
    refuses("mpifort -finteger-4-integer-8 -c check.f90", "no INTEGER of 4 bytes");
    refuses("mpifort -freal-8-real-16 -c check.f90", "no REAL of 8 bytes");
}

#[test]
fn with_wide_integers_only_narrow_arguments_compile() {
    let script = r#"export RANKWIRE_FC='gfortran -fdefault-integer-8'
        for binding in -DMPIF_H -DMODULE -DF08; do
            mpifort $binding wide.F90; mpiexec -n 2 ./a.out
            for wide in -DRANK=8 -DFLAG=8; do mpifort -fsyntax-only $binding $wide wide.F90 2>&1 | grep -c Error; done
        done
        unset RANKWIRE_FC
        mpifort -fdefault-integer-8 -c mixed.f 2>&1 | grep -c -m 1 'passed INTEGER(8) to INTEGER(4)'
        gfortran -fdefault-integer-8 -I"$TREE/include" -fsyntax-only mixed.f 2>&1 | grep -c underflow"#;
    prints(script, &("ok\n1\n1\n".repeat(3) + "1\n1\n"));
}

#[test]
fn datatypes_and_logicals_agree_with_the_compilers_kinds() {
    prints("mpifort -DF08 check.f90 kinds.F90; mpiexec -n 2 ./a.out", "ok\n");
}

#[test]
fn each_binding_runs_on_the_standard_abi() {
    let script = "mpifort_abi -c check.f90; mpicc_abi -c standard.c
        for binding in -DMPIF_H -DMODULE -DF08; do
            mpifort_abi -Wl,--fatal-warnings $binding basics.F90 check.o; mpiexec -n 3 ./a.out
        done
        mpifort_abi -DF08 handles.F90 check.o; mpiexec -n 3 ./a.out
        mpifort_abi sections.f90 check.o; mpiexec -n 2 ./a.out
        mpifort_abi standard.f90 standard.o check.o; ./a.out
        ldd a.out | grep -o 'libmpi[a-z_.0-9]* =' | sort";
    prints(script, &("ok\n".repeat(6) + "libmpi_abi.so.1 =\nlibmpifort_abi.so.1 =\n"));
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
