//! Programs as Debian's Open MPI has built them. `support::passes` runs the C tests on that ABI with our header.

use crate::support::{Run, scratch, shell};

/// Runs the script beside a copy of `tests/fortran`.
#[track_caller]
fn prints(script: &str, wanted: &str) {
    let directory = scratch();
    let outcome = shell(&format!(r#"cp "$C"/../fortran/* .; {script}"#)).current_dir(&directory).run();
    assert!(outcome.status == 0 && outcome.stdout == wanted, "{script}: {outcome}");
}

#[test]
fn c_programs_run() {
    for (file, ranks, cases) in [
        ("hot_paths.c", 2, "bursts waits mixed_runs"),
        ("local_calls.c", 2, "queries packing attributes"),
        ("freed_in_use.c", 1, "every_kind"),
        ("profiler.c", 2, "counts"),
    ] {
        let script = format!(
            r#"mpicc.openmpi -pthread "$C/{file}" -lm; for case in {cases}; do mpiexec -n {ranks} ./a.out $case; done"#
        );
        prints(&script, &"ok\n".repeat(cases.split(' ').count()));
    }
}

/// Without PIE, the executable's copies of the predefined objects have small addresses.
#[test]
fn one_job_mixes_the_three_abis() {
    let script = r#"for wrapper in mpicc mpicc_abi "mpicc.openmpi -no-pie"; do
            $wrapper -pthread "$C/hot_paths.c" -lm -o $((n += 1))
        done
        mpiexec ./1 tiny_messages : ./2 tiny_messages : -n 2 ./3 tiny_messages"#;
    prints(script, "ok\n");
}

#[test]
fn a_cxx_program_that_uses_the_c_interface_runs() {
    let script = r#"mpicxx.openmpi "$C/greeting.cpp" -o theirs; mpicxx "$C/greeting.cpp" -o ours
        [ "$(mpiexec -n 2 ./theirs | sort)" = "$(mpiexec -n 2 ./ours | sort)" ] && echo same"#;
    prints(script, "same\n");
}

#[test]
fn each_fortran_binding_runs() {
    for binding in ["-DMPIF_H", "-DMODULE", "-DF08"] {
        for file in ["basics.F90", "handles.F90"] {
            let build = format!("mpifort.openmpi -O2 -fallow-argument-mismatch {binding} check.f90 {file}");
            prints(&format!("{build}; mpiexec -n 3 ./a.out"), "ok\n");
        }
    }
}

#[test]
fn fortran_plugins_share_the_sentinels() {
    let script = "for binding in MPIF_H MODULE F08; do
            mpifort.openmpi -fallow-argument-mismatch -shared -fPIC -D$binding plugin.F90 -o $((n += 1)).so
        done
        mpicc_openmpi -rdynamic plugin_host.c -ldl; mpiexec -n 2 ./a.out ./1.so ./2.so ./3.so";
    prints(script, "ok\n");
}

#[test]
fn its_extensions_and_callbacks_work() {
    prints(r#"mpicc_openmpi "$C/openmpi.c"; mpiexec -n 2 ./a.out extensions"#, "ok\n");
    prints(r#"mpicc.openmpi "$C/openmpi.c"; mpiexec -n 2 ./a.out handles"#, "ok\n");
}

#[test]
fn a_profile_sees_its_calls() {
    let script = r#"mpicc.openmpi -pthread "$C/hot_paths.c" -lm
        mpiexec -n 2 -profile -trace trace.json ./a.out waits 2>&1 | grep -c '^MPI_Irecv'"#;
    prints(script, "1\n");
}

#[test]
fn one_that_we_cannot_replace_stops_the_job() {
    let build = r#"echo 'char ompi_mpi_comm_world[512];' >mpi.c
        echo 'extern char ompi_mpi_comm_world[]; int main(void) { return *ompi_mpi_comm_world; }' >main.c
        cc -shared -fPIC mpi.c -Wl,-soname,libmpi.so.20 -o libmpi.so.20
        cc main.c libmpi.so.20 -Wl,-rpath,"$PWD" -o old; cc -static main.c mpi.c -o static"#;
    let script = format!(
        "{build}; for program in old static; do
            mpiexec -n 2 mpiexec -n 1 sh -c './$0; [ -z \"$OMPI_MCA_op\" ]' $program
            mpiexec -n 2 ./$program 2>&1 | grep -o 'linked with [^,]*'
        done"
    );
    prints(&script, "linked with libmpi.so.20\nlinked with a static or renamed Open MPI\n");
}

/// Under a name that the audit module does not know, the real library is as much out of reach as a static one.
#[test]
fn one_that_we_cannot_see_stops_the_job_too() {
    let script = r#"cp "$(pkg-config --variable=libdir ompi)/libmpi.so" hidden.so
        echo 'import ctypes; ctypes.CDLL("./hidden.so", ctypes.RTLD_GLOBAL).MPI_Init(None, None); print("alone")' >init.py
        if mpiexec -n 2 python3 init.py >log 2>&1; then echo succeeded; fi
        grep -m1 -o -e 'Rankwire_cannot_replace' -e '^alone' log"#;
    prints(script, "Rankwire_cannot_replace\n");
}

#[test]
fn a_plain_libmpi_is_that_of_the_programs_own_family() {
    let script = r#"theirs=$(pkg-config --variable=libdir ompi)/libmpi.so
        mpicc.openmpi -pthread "$C/hot_paths.c" -lm
        mpiexec -n 2 -x LD_PRELOAD="$theirs" ./a.out waits
        echo 'from ctypes import CDLL; CDLL("libmpi.so.40"); CDLL("libmpi.so").ompi_mpi_comm_world' >load.py
        mpiexec python3 load.py
        mpiexec -n 2 sh -c 'ompi_info >/dev/null; env | grep ^OMPI_ | xargs >/dev/null'"#;
    prints(script, "ok\n");
}
