//! Generates the entry points and the constants. The package's name says for which ABI.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rankwire_bindings::Abi;

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let (abi, name, soname, c_library) = match env::var("CARGO_PKG_NAME")?.as_str() {
        "rankwire-libmpifort-abi" => (Abi::Standard, "standard", "libmpifort_abi.so.1", "libmpi_abi.so.1"),
        "rankwire-libmpifort-openmpi" => (Abi::OpenMpi, "openmpi", "libmpi_mpifh.so.40", "libmpi.so.40"),
        _ => (Abi::Mpich, "mpich", "libmpifort.so.12", "libmpi.so.12"),
    };
    println!(r#"cargo::rustc-check-cfg=cfg(mpi_abi, values("mpich", "standard", "openmpi"))"#);
    println!(r#"cargo::rustc-cfg=mpi_abi="{name}""#);
    let declarations = Path::new("declarations");
    println!("cargo::rerun-if-changed={}", declarations.display());
    fs::write(out.join("entry_points.rs"), rankwire_bindings::fortran_entry_points(declarations, abi)?)?;
    fs::write(out.join("constants.rs"), rankwire_bindings::rust_constants(abi))?;
    fs::write(out.join("sentinels.rs"), rankwire_bindings::fortran_sentinels(abi))?;

    // Cargo cannot yet depend on a cdylib. An empty one of the same name tells the loader as much.
    let stand_in = out.join(c_library);
    let mut linker = Command::new(env::var_os("RUSTC_LINKER").unwrap_or_else(|| "cc".into()));
    linker
        .args(["-shared", "-nostdlib", &format!("-Wl,-soname,{c_library}"), "-xc", "/dev/null", "-o"])
        .arg(&stand_in);
    if !linker.status()?.success() {
        return Err("cannot link an empty library".into());
    }
    let flags = format!("-Wl,-soname,{soname},-z,nodelete,--disable-new-dtags,-rpath,$ORIGIN,--no-as-needed");
    println!("cargo::rustc-cdylib-link-arg={flags}");
    println!("cargo::rustc-cdylib-link-arg={}", stand_in.display());
    Ok(())
}
