//! mpiexec puts our library under programs that were built for another MPICH.

use tempfile::TempDir;

use crate::support::{Run, compile, mpiexec, scratch, shell, tree};

/// A directory with a decoy library of this name, and two programs with an RPATH that leads to it.
fn foreign_programs(soname: &str) -> TempDir {
    let scratch = scratch();
    let script = r#"cc -shared -fPIC "$C/decoy.c" -Wl,-soname,$1 -o $1
        cc "$C/which_library.c" ./$1 -ldl "-Wl,--disable-new-dtags,-rpath,$PWD" -o linked
        cc "$C/which_library.c" -DOPEN -ldl "-Wl,--disable-new-dtags,-rpath,$PWD" -o opens"#;
    shell(script).arg(soname).current_dir(&scratch).succeeds();
    scratch
}

fn ours() -> String {
    format!("{}/lib/libmpi.so.12\n", tree().display())
}

#[test]
fn our_library_wins_however_the_program_is_reached() {
    let directory = foreign_programs("libmpi.so.12");
    for script in [
        "mpiexec ./linked",
        r#"LD_LIBRARY_PATH="$TREE/lib" mpiexec ./linked"#,
        "mpiexec sh -c ./linked",
        "mpiexec valgrind -q --tool=none ./linked",
        "mpiexec ./opens libmpi.so.12",
        r#"mpiexec ./opens "$PWD/libmpi.so.12""#,
    ] {
        assert_eq!(shell(script).current_dir(&directory).succeeds().stdout, ours(), "{script}");
    }
}

#[test]
fn debians_name_leads_to_the_same_library() {
    let directory = foreign_programs("libmpich.so.12");
    assert_eq!(mpiexec(1, "./linked").current_dir(&directory).succeeds().stdout, ours());
}

#[test]
fn cxx_programs_load_without_their_old_library() {
    for soname in ["libmpicxx.so.12", "libmpichcxx.so.12"] {
        let directory = foreign_programs(soname);
        let outcome = shell("rm $1; mpiexec ./linked").arg(soname).current_dir(&directory).succeeds();
        assert_eq!(outcome.stdout, ours());
    }
}

#[test]
fn the_switch_and_other_abis_are_respected() {
    for (soname, script) in
        [("libmpi.so.12", "RANKWIRE_REDIRECT=off mpiexec ./linked"), ("libmpi.so.20", "mpiexec ./linked")]
    {
        let directory = foreign_programs(soname);
        let decoy = format!("{}/{soname}\n", directory.path().display());
        assert_eq!(shell(script).current_dir(&directory).succeeds().stdout, decoy);
    }
}

#[test]
fn programs_that_find_us_anyway_go_without_the_module() {
    let directory = foreign_programs("libmpi.so.12");
    let is_audited = |script| {
        let outcome = shell(script).arg(compile("hello.c")).current_dir(&directory).run();
        outcome.stderr.contains("librankwire-audit.so")
    };
    assert!(!is_audited(r#"mpiexec -env LD_DEBUG files "$1""#));
    assert!(is_audited(r#"mpiexec -env LD_DEBUG files ./linked"#));
}

#[test]
fn the_users_own_loader_settings_are_kept() {
    let script = "mpiexec -env LD_AUDIT /theirs.so -env GLIBC_TUNABLES glibc.malloc.check=0 \
        printenv LD_AUDIT GLIBC_TUNABLES";
    let wanted = format!(
        "/theirs.so:{}/lib/librankwire-audit.so\nglibc.malloc.check=0:glibc.rtld.optional_static_tls=16384\n",
        tree().display()
    );
    assert_eq!(shell(script).run().stdout, wanted);
    let own = "glibc.rtld.optional_static_tls=9999";
    let outcome = mpiexec(1, "printenv").arg("GLIBC_TUNABLES").env("GLIBC_TUNABLES", own).succeeds();
    assert_eq!(outcome.stdout.trim_end(), own);
}
