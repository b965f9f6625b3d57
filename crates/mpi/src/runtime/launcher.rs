//! Finding the launcher, and through it the memory that the ranks share.

use std::error::Error;

use rankwire_pmi::Client;
use rankwire_sys::control::Control;
use rankwire_sys::{cpu, handover};

use crate::{Result, error};

const SOCKET_KEY: &str = "rankwire-memory";

pub fn connect() -> Result<(Option<Client>, Control)> {
    let mut launcher = Client::from_env().map_err(|cause| error!(Other, "{cause}"))?;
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

/// Under another launcher, rank 0 makes the memory and hands it to the others.
fn share_memory(launcher: &mut Client) -> std::result::Result<Control, Box<dyn Error>> {
    let ranks = launcher.size() as usize;
    if launcher.rank() != 0 {
        launcher.barrier()?;
        let name = launcher.get_from(0, SOCKET_KEY)?.ok_or("rank 0 has offered none")?;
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
