//! `mpichversion`, from which build scripts learn whose binary interface they have before them.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};

use anyhow::{Context, Result, bail};

use crate::tree::Tree;

/// Prints the lines that the options choose, or all.
pub fn print(tree: &Tree, options: Vec<OsString>) -> Result<()> {
    let path = tree.include().join("mpi.h");
    let header = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let version = header.lines().find_map(|line| line.strip_prefix("#define MPICH_VERSION "));
    let version = version.with_context(|| format!("{} has no MPICH_VERSION", path.display()))?;
    let lines = [
        ("version", format!("MPICH Version:      {}", version.trim_matches('"'))),
        ("device", format!("MPICH Device:       Rankwire {}", env!("CARGO_PKG_VERSION"))),
    ];
    let mut chosen = Vec::new();
    for option in options {
        let option = option.to_string_lossy();
        match option.trim_start_matches('-') {
            name @ ("version" | "device") => chosen.push(name.to_owned()),
            "v" => chosen.push("version".into()),
            // These ask how MPICH was built.
            name @ ("date" | "patches" | "configure" | "compiler" | "custom" | "features") => {
                chosen.push(name.into())
            }
            _ => bail!("unknown option {option}; try --version or --device"),
        }
    }
    for (_, line) in lines.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| it == name))
    {
        writeln!(io::stdout(), "{line}")?;
    }
    Ok(())
}
