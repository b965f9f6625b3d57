//! Generates the entry points and the constants. The package's name says for which ABI.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use rankwire_bindings::Abi;

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let (abi, soname) = match env::var("CARGO_PKG_NAME")?.ends_with("-abi") {
        true => (Abi::Standard, "libmpi_abi.so.1"),
        false => (Abi::Mpich, "libmpi.so.12"),
    };
    println!("cargo::rustc-check-cfg=cfg(standard_abi)");
    if abi == Abi::Standard {
        println!("cargo::rustc-cfg=standard_abi");
    }
    let declarations = Path::new("../libmpi/src/api");
    println!("cargo::rerun-if-changed={}", declarations.display());
    fs::write(out.join("entry_points.rs"), rankwire_bindings::entry_points(declarations)?)?;
    fs::write(out.join("constants.rs"), rankwire_bindings::rust_constants(abi))?;
    // The engine lasts as long as the process, so the library must never be unloaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{soname},-z,nodelete");
    Ok(())
}
