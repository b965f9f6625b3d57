//! Generates the entry points and the constants. The package's name says for which ABI.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use rankwire_bindings::Abi;

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let (abi, name, soname) = match env::var("CARGO_PKG_NAME")?.as_str() {
        "rankwire-libmpi-abi" => (Abi::Standard, "standard", "libmpi_abi.so.1"),
        "rankwire-libmpi-openmpi" => (Abi::OpenMpi, "openmpi", "libmpi.so.40"),
        _ if env::var_os("CARGO_FEATURE_OPENMPI").is_some() => (Abi::OpenMpi, "openmpi", ""),
        _ => (Abi::Mpich, "mpich", "libmpi.so.12"),
    };
    println!(r#"cargo::rustc-check-cfg=cfg(mpi_abi, values("mpich", "standard", "openmpi"))"#);
    println!(r#"cargo::rustc-cfg=mpi_abi="{name}""#);
    fs::write(out.join("objects.rs"), rankwire_bindings::open_mpi_objects())?;
    let declarations = Path::new("src/api");
    println!("cargo::rerun-if-changed={}", declarations.display());
    let mut entry_points = rankwire_bindings::entry_points(declarations, abi)?;
    println!("cargo::rustc-check-cfg=cfg(in_rust_program)");
    if env::var("CARGO_PKG_NAME")? == "rankwire-c" {
        println!("cargo::rustc-cfg=in_rust_program");
        entry_points += &rankwire_bindings::keep_linked(&entry_points);
    } else {
        // The engine lasts as long as the process, so the library must never be unloaded.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname},-z,nodelete");
    }
    fs::write(out.join("entry_points.rs"), entry_points)?;
    fs::write(out.join("constants.rs"), rankwire_bindings::rust_constants(abi))?;
    Ok(())
}
