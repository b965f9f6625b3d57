//! Generates the entry points and the constants.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rankwire_bindings::Abi;

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let declarations = Path::new("../libmpi/src/api");
    println!("cargo::rerun-if-changed={}", declarations.display());
    fs::write(out.join("entry_points.rs"), rankwire_bindings::fortran_entry_points(declarations)?)?;
    fs::write(out.join("constants.rs"), rankwire_bindings::rust_constants(Abi::Mpich))?;
    fs::write(out.join("sentinels.rs"), rankwire_bindings::fortran_sentinels())?;

    // Cargo cannot yet depend on a cdylib. An empty one of the same name tells the loader as much.
    let stand_in = out.join("libmpi.so.12");
    let mut linker = Command::new(env::var_os("RUSTC_LINKER").unwrap_or_else(|| "cc".into()));
    linker
        .args(["-shared", "-nostdlib", "-Wl,-soname,libmpi.so.12", "-xc", "/dev/null", "-o"])
        .arg(&stand_in);
    if !linker.status()?.success() {
        return Err("cannot link an empty library".into());
    }
    let flags = "-Wl,-soname,libmpifort.so.12,-z,nodelete,--disable-new-dtags,-rpath,$ORIGIN,--no-as-needed";
    println!("cargo::rustc-cdylib-link-arg={flags}");
    println!("cargo::rustc-cdylib-link-arg={}", stand_in.display());
    Ok(())
}
