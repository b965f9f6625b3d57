//! `rankwire info`: the version and the settings.

use std::io::{self, Write};

use anyhow::Result;
use rankwire_settings::{Settings, TABLE, warnings_from_env};

pub fn print() -> Result<()> {
    for warning in warnings_from_env() {
        writeln!(io::stderr(), "rankwire: warning: {warning}")?;
    }
    let (settings, defaults) = (Settings::from_env()?, Settings::default());
    let mut out = io::stdout().lock();
    writeln!(out, "Rankwire {}", env!("CARGO_PKG_VERSION"))?;
    for setting in TABLE {
        write!(out, "\n{} = {}", setting.name, setting.show(&settings))?;
        if setting.value(&settings) != setting.value(&defaults) {
            write!(out, " (default: {})", setting.show(&defaults))?;
        }
        write!(out, "\n    {}\n    Takes {}.", setting.help(), setting.kind)?;
        for alias in setting.aliases {
            write!(out, " Also set by {alias}.")?;
        }
        writeln!(out)?;
    }
    Ok(())
}
