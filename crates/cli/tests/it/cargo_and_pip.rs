//! Getting Rankwire by Cargo, by pip and as a module. The first is by far the longest test, and the file's name makes it start early.

use crate::support::{Run, outside, scratch, shell};

/// Makes a repository of the sources as they stand, at `$REPOSITORY`. Each way builds them all again, so
/// the builds share their dependencies, and do not optimise. Cargo would take our own crates of an earlier
/// revision for fresh, so their fingerprints go.
const PREPARE: &str = r#"export CARGO_TARGET_DIR="$BUILDS/packages" CARGO_PROFILE_RELEASE_OPT_LEVEL=0
    export CARGO_PROFILE_LIBRARY_OPT_LEVEL=0 CARGO_PROFILE_LIBRARY_LTO=off CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16
    mkdir -p "$CARGO_TARGET_DIR"; find "$CARGO_TARGET_DIR" -path '*/.fingerprint/rankwire*' -prune -exec rm -r {} +
    unset $(git rev-parse --local-env-vars); REPOSITORY=$BUILDS/repository; rm -rf "$REPOSITORY"
    git init -q "$REPOSITORY"; git -C "$REPOSITORY" --work-tree "$C/../../../.." add -A
    git -C "$REPOSITORY" checkout -q .; sed -i '/opt-level = "z"/d' "$REPOSITORY/Cargo.toml"
    git -C "$REPOSITORY" -c user.name=test -c user.email=test@localhost commit -qanm Sources --no-gpg-sign
    cp "$REPOSITORY"/examples/pi.* .; PATH=${PATH#*:}"#;

const BY_CARGO: &str = r#"cargo install --quiet --locked --git "file://$REPOSITORY" --root cargo
    cargo/bin/rankwire install --prefix tree; tree/bin/mpicc pi.c; tree/bin/mpiexec -n 4 ./a.out"#;

/// pip's clone has the same sources with later dates, for which Cargo would build the libraries again.
const KEEP_LIBRARIES: &str =
    r#"find "$CARGO_TARGET_DIR/embedded" -exec touch -d "$(date -d tomorrow -Is)" {} +"#;

const BY_PIP: &str = r#"python3 -m venv first; first/bin/pip install -q "git+file://$REPOSITORY" mpi4py
    first/bin/mpiexec -n 4 first/bin/python pi.py"#;

const BY_WHEEL: &str = r#"python3 -m venv 'second env'; . 'second env/bin/activate'
    pip install -q "$("$REPOSITORY/scripts/wheel" wheels)" mpi4py
    mpiexec -n 4 python pi.py; python pi.py; mpicc pi.c; ./a.out
    python -c 'from mpi4py import MPI; print("Rankwire" in MPI.Get_library_version())'
    ln -s "$PWD/second env/bin/mpiexec" link; env 'odd.name=kept' ./link printenv odd.name
    pip uninstall -qy rankwire; find 'second env' ! -type d ! -path '*/site-packages/*' -name '*mpi*'"#;

#[test]
fn both_install_from_a_git_url_and_from_the_wheel() {
    let (_directory, mut command) =
        outside(&[PREPARE, BY_CARGO, KEEP_LIBRARIES, BY_PIP, BY_WHEEL].join("\n"));
    let outcome = command.start().finish_build();
    let wanted = "\
pi is about 3.1415926536 (10000000 strips, 4 ranks)
pi is about 3.14 (2000000 darts, 4 ranks)
pi is about 3.14 (2000000 darts, 4 ranks)
pi is about 3.14 (2000000 darts, 1 ranks)
pi is about 3.1415926536 (10000000 strips, 1 ranks)
True
kept
";
    assert_eq!(outcome.stdout, wanted, "{outcome}");
}

#[test]
fn the_modulefile_finds_a_moved_tree_through_a_link() {
    let script = r#"rankwire install --prefix first; mv first 'moved tree'; mkdir -p site/rankwire
        ln -s '../../moved tree/share/modulefiles/rankwire' site/rankwire/1
        eval "$(MODULEPATH=$PWD/site modulecmd sh load rankwire)"
        for path in "$(command -v mpicc)" "$MPI_HOME" "$LD_LIBRARY_PATH" "$PKG_CONFIG_PATH"; do echo "${path#"$PWD"}"; done"#;
    let wanted = "/moved tree/bin/mpicc\n/moved tree\n/moved tree/lib\n/moved tree/lib/pkgconfig\n";
    assert_eq!(shell(script).current_dir(scratch().path()).succeeds().stdout, wanted);
}
