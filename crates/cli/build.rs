//! Builds the files that the binary carries and `rankwire install` writes out.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rankwire_bindings::{Abi, c_header, fortran_header, fortran_modules, fortran_sentinel_aliases};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The crates that go into this binary alone. A change to any other rebuilds the library.
const TOOL_CRATES: [&str; 4] = ["cli", "launch", "macros", "rankwire"];

/// Cargo.toml names them too.
const LIBRARY_CRATES: &[&str] =
    &["libmpi", "libmpi-abi", "libmpi-openmpi", "libmpifort", "libmpifort-abi", "libmpifort-openmpi"];

fn main() -> Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let manifest_dir =
        PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").ok_or("CARGO_MANIFEST_DIR is not set")?);
    let workspace = &workspace(&manifest_dir, &out)?;

    let (built, library) = (build_libraries(workspace, &out)?, out.join("libmpi.so.12"));
    fs::copy(built.join("libmpi.so"), &library)?;
    fs::copy(built.join("libmpi_abi.so"), out.join("libmpi_abi.so.1"))?;
    let open_mpi = out.join("libmpi.so.40");
    fs::copy(built.join("libmpi_openmpi.so"), &open_mpi)?;
    let fortran_library = out.join("libmpifort.so.12");
    fs::copy(built.join("libmpifort.so"), &fortran_library)?;
    fs::copy(built.join("libmpifort_abi.so"), out.join("libmpifort_abi.so.1"))?;
    let open_mpi_fortran = out.join("libmpi_mpifh.so.40");
    fs::copy(built.join("libmpifort_openmpi.so"), &open_mpi_fortran)?;
    let declarations = manifest_dir.join("declarations");
    for (name, abi) in [("mpi.h", Abi::Mpich), ("mpi_abi.h", Abi::Standard), ("mpi_openmpi.h", Abi::OpenMpi)]
    {
        fs::write(out.join(name), c_header(&declarations, abi)?)?;
    }
    fs::write(out.join("mpif.h"), fortran_header(&declarations)?)?;
    fs::write(out.join("mpi.f90"), fortran_modules(&declarations)?)?;

    // Further names are empty libraries that need the real one. Symbolic links would not do:
    // ldconfig ignores them, and archives that turn them into copies would split the library's state.
    let further_names =
        ["libmpicxx.so.12", "libmpich.so.12", "libmpichcxx.so.12"].map(|name| (name, &library));
    let others = [
        ("libmpichfort.so.12", &fortran_library),
        ("libmpi_cxx.so.40", &open_mpi),
        ("libmpi_usempif08.so.40", &open_mpi_fortran),
        ("libmpi_usempi_ignore_tkr.so.40", &open_mpi_fortran),
    ];
    for (name, real) in further_names.into_iter().chain(others) {
        let flags = format!("-Wl,-soname,{name},--no-as-needed,--disable-new-dtags,-rpath,$ORIGIN");
        run(shared_object(&out.join(name)).arg(flags).arg(real))?;
    }
    let freestanding = ["-O2", "-Wall", "-Wextra", "-ffreestanding", "-fno-stack-protector", "-Wl,-z,defs"];
    run(shared_object(&out.join("audit.so")).args(freestanding).arg("embedded/audit.c"))?;
    // libc declares that no path is null, but a program may pass one and expect an error.
    let recorder = ["-O2", "-Wall", "-fno-delete-null-pointer-checks", "embedded/recorder.c", "-ldl", "-lc"];
    run(shared_object(&out.join("recorder.so")).args(recorder))?;
    for (name, abi) in [("sentinels", Abi::Mpich), ("sentinels-openmpi", Abi::OpenMpi)] {
        let source = out.join(name).with_extension("c");
        fs::write(&source, fortran_sentinel_aliases(abi))?;
        run(shared_object(&source.with_extension("so")).args(freestanding).arg(source))?;
    }

    // `rankwire run` keys its cache by this digest of the binary.
    println!("cargo::rustc-link-arg-bins=-Wl,--build-id=sha1");
    Ok(())
}

/// The workspace in which the libraries are built.
fn workspace(manifest_dir: &Path, out: &Path) -> Result<PathBuf> {
    // Cargo adds this file when it packages a crate.
    if manifest_dir.join("Cargo.toml.orig").exists() {
        return workspace_of_packages(manifest_dir, &out.join("libraries"));
    }
    let workspace = manifest_dir.ancestors().nth(2).ok_or("the crate is not in its workspace")?;
    watch(workspace)?;
    Ok(workspace.into())
}

/// A package has no workspace around it. This makes one that depends on the libraries' packages, with our profiles.
fn workspace_of_packages(manifest_dir: &Path, workspace: &Path) -> Result<PathBuf> {
    let version = env!("CARGO_PKG_VERSION");
    let mut manifest = "[workspace]\n[package]\nname = 'libraries'\nedition = '2024'\n".to_owned();
    manifest += "[lib]\npath = 'empty.rs'\n[dependencies]\n";
    manifest.extend(LIBRARY_CRATES.iter().map(|name| format!("rankwire-{name} = '={version}'\n")));
    // While `cargo package` verifies, no registry has the other packages yet. They lie unpacked beside this one.
    let beside = manifest_dir.parent().ok_or("the package is in no directory")?;
    if beside.ends_with("package") {
        manifest += "[patch.crates-io]\n";
        for entry in fs::read_dir(beside)? {
            let (entry, suffix) = (entry?, format!("-{version}"));
            if let Some(name) = entry.file_name().to_str().and_then(|name| name.strip_suffix(&suffix)) {
                manifest += &format!("{name}.path = {:?}\n", entry.path());
            }
        }
    }
    let ours = fs::read_to_string(manifest_dir.join("workspace.toml"))?;
    manifest += &ours[ours.find("[profile.").ok_or("workspace.toml has no profiles")?..];

    fs::create_dir_all(workspace)?;
    fs::write(workspace.join("Cargo.toml"), manifest)?;
    fs::write(workspace.join("empty.rs"), "")?;
    fs::write(workspace.join("Cargo.lock"), fs::read(manifest_dir.join("Cargo.lock"))?)?;
    Ok(workspace.into())
}

fn watch(workspace: &Path) -> Result<()> {
    let mut paths =
        vec![PathBuf::from("embedded"), workspace.join("Cargo.toml"), workspace.join("Cargo.lock")];
    for entry in fs::read_dir(workspace.join("crates"))? {
        paths.push(entry?.path());
    }
    for path in paths.iter().filter(|path| !TOOL_CRATES.iter().any(|tool| path.ends_with(tool))) {
        println!("cargo::rerun-if-changed={}", path.display());
    }
    Ok(())
}

/// Cargo cannot yet depend on a cdylib, so a second Cargo builds them, always optimised.
/// Returns the directory that they are in.
fn build_libraries(workspace: &Path, out: &Path) -> Result<PathBuf> {
    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out. All profiles share one directory beside their own.
    let target_dir = out.ancestors().nth(4).ok_or("OUT_DIR is not in a target directory")?.join("embedded");
    let target = env::var("TARGET")?;
    let mut cargo = Command::new(env::var_os("CARGO").ok_or("CARGO is not set")?);
    cargo.current_dir(workspace).args(["build", "--profile", "library"]);
    for name in LIBRARY_CRATES {
        cargo.args(["-p", &format!("rankwire-{name}")]);
    }
    cargo.args(["--target", &target, "--target-dir"]).arg(&target_dir);
    // The outer Cargo holds the lock on its own build directory.
    cargo.env("CARGO_BUILD_BUILD_DIR", &target_dir);
    // Under clippy these would lint the library a second time, and make other builds start afresh.
    for variable in ["RUSTC_WORKSPACE_WRAPPER", "CLIPPY_ARGS", "CLIPPY_TERMINAL_WIDTH"] {
        cargo.env_remove(variable);
    }
    run(&mut cargo)?;
    Ok(target_dir.join(target).join("library"))
}

/// The C compiler that links Rust's own output, set to make a library without libc.
fn shared_object(output: &Path) -> Command {
    let mut compiler = Command::new(env::var_os("RUSTC_LINKER").unwrap_or_else(|| "cc".into()));
    compiler.args(["-shared", "-fPIC", "-nostdlib", "-s", "-Wl,-z,noexecstack", "-o"]).arg(output);
    compiler
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().map_err(|error| format!("cannot run {program}: {error}"))?;
    if status.success() { Ok(()) } else { Err(format!("{program} failed with {status}").into()) }
}
