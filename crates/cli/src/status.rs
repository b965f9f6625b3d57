//! `rankwire status`.

use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use rankwire_launch::status;

/// Shows the job of that mpiexec, or all jobs.
pub fn print(wanted: Option<u32>) -> Result<()> {
    let (mut jobs, mut has_shown) = (status::jobs().context("cannot list the jobs")?, false);
    jobs.retain(|&(job, _)| wanted.is_none_or(|wanted| job == wanted));
    for (job, name) in jobs {
        if let Some(text) = status::ask(&name).with_context(|| format!("cannot ask job {job}"))? {
            io::stdout().write_all(text.as_bytes())?;
            has_shown = true;
        }
    }
    match wanted {
        _ if has_shown => Ok(()),
        Some(job) => bail!("no mpiexec of yours has the process number {job} on this host"),
        None => bail!("no job of yours is running from this host"),
    }
}
