//! Other people's build systems find a tree that has been moved to a path with a space.

use std::env;

use crate::support::{Outcome, Run, outside};

/// Runs the script beside a copy of `tests/projects`, with that tree first on the path.
fn with_moved_tree(script: &str) -> Outcome {
    let script = format!(
        r#"rankwire install --prefix first; mv first 'our mpi'; PATH="$PWD/our mpi/bin:$PATH"
        cp -r "$C/../projects/." .; {script}"#
    );
    let (directory, mut command) = outside(&script);
    let mut outcome = command.run();
    assert_eq!(outcome.status, 0, "{outcome}");
    outcome.stdout = outcome.stdout.replace(directory.path().to_str().unwrap(), "");
    outcome
}

/// Without mpiexec, so that only the path that was linked in can find the library.
const RUN_ALL: &str =
    "for program in build/in_c build/in_cxx build/in_fortran; do $program; done | grep -c Rankwire";

#[test]
fn cmake_finds_all_three_languages() {
    let script =
        format!("cmake -GNinja -S cmake -B build >&2; ninja -C build >&2; {RUN_ALL}; cat build/launcher");
    assert_eq!(with_moved_tree(&script).stdout, "3\n/our mpi/bin/mpiexec -n");
}

#[test]
fn meson_finds_all_three_languages() {
    let meson = env::var("MESON").expect("scripts/test installs a recent Meson, and names it in MESON");
    let script = format!("'{meson}' setup build meson >&2; ninja -C build >&2; {RUN_ALL}");
    assert_eq!(with_moved_tree(&script).stdout, "3\n");
}

#[test]
fn pkg_config_knows_every_name() {
    let script = r#"export PKG_CONFIG_PATH="$PWD/our mpi/lib/pkgconfig"
        for name in rankwire mpich mpi; do eval "cc greeting.c $(pkg-config --cflags --libs $name)"; ./a.out; done"#;
    assert_eq!(with_moved_tree(script).stdout.matches("Rankwire").count(), 3);
}

#[test]
fn the_mpi_crate_builds_against_our_mpicc() {
    let script = r#"cd rsmpi; mv Cargo.toml.in Cargo.toml; export CARGO_TARGET_DIR="$BUILDS/rsmpi"
        cargo build --quiet --config profile.dev.debug=false; mpiexec -n 3 "$CARGO_TARGET_DIR/debug/ring""#;
    let (_directory, mut command) = outside(&format!(r#"cp -r "$C/../projects/." .; {script}"#));
    let outcome = command.start().finish_build();
    assert_eq!(
        outcome.sorted_lines(),
        ["0 heard 2, sum 3, true", "1 heard 0, sum 3, true", "2 heard 1, sum 3, true"]
    );
}
