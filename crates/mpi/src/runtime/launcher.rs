//! Finding the launcher, and through it the memory that the ranks share.

use std::error::Error;

use rankwire_pmi::{Client, PmiError};
use rankwire_sys::control::Control;
use rankwire_sys::{cpu, handover};

use crate::{Result, ensure, error};

/// Variables in which launchers that we cannot talk to state the size of the job.
const FOREIGN_SIZES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];

const SOCKET_KEY: &str = "rankwire-memory";

pub fn connect() -> Result<(Option<Client>, Control)> {
    let mut launcher = match Client::from_env() {
        Ok(None) => {
            refuse_foreign_launchers()?;
            None
        }
        // A program that a rank started is a world of its own.
        Err(PmiError::NotConnected(_)) if std::env::var_os(rankwire_sys::control::FD_VARIABLE).is_some() => {
            None
        }
        other => other.map_err(|cause| error!(Other, "{cause}"))?,
    };
    if let Some(control) = launcher.as_ref().and_then(|launcher| Control::inherited(launcher.size() as usize))
    {
        return Ok((launcher, control));
    }
    // Our own launcher has given these warnings already.
    if launcher.as_ref().is_none_or(|launcher| launcher.rank() == 0) {
        rankwire_settings::warnings_from_env().iter().for_each(|warning| eprintln!("rankwire: {warning}"));
    }
    let control = match &mut launcher {
        Some(launcher) => share_memory(launcher),
        None => Control::create(1, 1).map_err(Into::into),
    };
    Ok((
        launcher,
        control.map_err(|cause| error!(Other, "cannot share memory with the other ranks: {cause}"))?,
    ))
}

/// Running on as many worlds of one would give wrong results in silence.
fn refuse_foreign_launchers() -> Result {
    for variable in FOREIGN_SIZES {
        let size = std::env::var(variable).ok().and_then(|size| size.parse().ok()).unwrap_or(1u32);
        ensure!(
            size <= 1,
            Other,
            "{variable} is {size}, so another launcher started this program, but it offers no PMI-1 connection; \
             start it with Rankwire's mpiexec"
        );
    }
    Ok(())
}

/// Under another launcher, rank 0 makes the memory and hands it to the others.
fn share_memory(launcher: &mut Client) -> std::result::Result<Control, Box<dyn Error>> {
    let ranks = launcher.size() as usize;
    if launcher.rank() != 0 {
        launcher.barrier()?;
        let name = launcher.get(SOCKET_KEY)?.ok_or("rank 0 has offered none")?;
        let file =
            handover::take(&name).map_err(|cause| format!("rank 0 is not on this machine: {cause}"))?;
        return Ok(Control::open(file, ranks)?);
    }
    // That launcher may have bound us to one core, so our own mask says nothing about the job's.
    let (control, giver) = (Control::create(ranks, cpu::online_cores())?, handover::Giver::listen()?);
    launcher.put(SOCKET_KEY, giver.name())?;
    launcher.barrier()?;
    giver.give(control.fd(), ranks - 1)?;
    Ok(control)
}
