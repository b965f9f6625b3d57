//! Generates the entry points and the constants.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    println!("cargo::rerun-if-changed=src/api");
    fs::write(out.join("entry_points.rs"), rankwire_bindings::entry_points(Path::new("src/api"))?)?;
    fs::write(out.join("constants.rs"), rankwire_bindings::rust_constants())?;
    // The engine lasts as long as the process, so the library must never be unloaded.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libmpi.so.12,-z,nodelete");
    Ok(())
}
