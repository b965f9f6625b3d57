//! Looking at messages before receiving them.

use std::sync::Mutex;

use rankwire_mpi::p2p::{Claim, check};
use rankwire_mpi::{Result, error};

use super::completion::wait;
use crate::abi::{MPI_MESSAGE_NO_PROC, MPI_MESSAGE_NULL};
use crate::objects::MESSAGES;
use crate::objects::comm::HasSite;
use crate::roles::*;
use crate::table::lock;

pub fn MPI_Probe(source: Source, tag: RecvTag, comm: Comm, status: OutStatus) -> Result {
    let found = comm.await_probe(source, tag, rankwire_mpi::Comm::probe);
    status.set(&found);
    check(&found)
}

fn look_twice<T>(comm: &Comm, look: impl Fn() -> Option<T>) -> Option<T> {
    look().or_else(|| comm.lane().progress_politely().then(look)?)
}

pub fn MPI_Iprobe(source: Source, tag: RecvTag, comm: Comm, flag: Out<Flag>, status: OutStatus) -> Result {
    let found = look_twice(&comm, || comm.probe(source, tag));
    found.as_ref().map_or(Ok(()), check).or_else(|error| flag.set(false).and(Err(error)))?;
    flag.set(found.inspect(|found| status.set(found)).is_some())
}

fn handle_of(claim: Option<Claim>, comm: &Comm) -> Result<u32> {
    claim.map_or(Ok(MPI_MESSAGE_NO_PROC), |claim| MESSAGES.insert((comm.site(), Mutex::new(Some(claim)))))
}

pub fn MPI_Mprobe(
    source: Source,
    tag: RecvTag,
    comm: Comm,
    message: Out<Message>,
    status: OutStatus,
) -> Result {
    let (claim, found) = comm.await_probe(source, tag, rankwire_mpi::Comm::claim);
    check(&found)?;
    status.set(&found);
    message.give(handle_of(claim, &comm)?)
}

pub fn MPI_Improbe(
    source: Source,
    tag: RecvTag,
    comm: Comm,
    flag: Out<Flag>,
    message: Out<Message>,
    status: OutStatus,
) -> Result {
    let Some((claim, found)) = look_twice(&comm, || comm.claim(source, tag)) else {
        message.give(MPI_MESSAGE_NULL)?;
        return flag.set(false);
    };
    check(&found).or_else(|error| flag.set(false).and(Err(error)))?;
    status.set(&found);
    message.give(handle_of(claim, &comm)?)?;
    flag.set(true)
}

fn start_receive(buf: RecvBuffer, message: InOut<Message>) -> Result<Request> {
    let Message(handle) = message.value;
    let request = if handle == MPI_MESSAGE_NO_PROC {
        Request::FROM_NOBODY
    } else {
        let claimed = MESSAGES.get(handle).and_then(|entry| Some((entry.0, lock(&entry.1).take()?)));
        let (site, claim) = claimed.ok_or_else(|| {
            error!(Request, "message is {handle:#x}, which has been received or is not a message")
        })?;
        MESSAGES.free(handle);
        Request::transfer(site, claim.receive(buf, site.owner))?
    };
    message.give(MPI_MESSAGE_NULL)?;
    Ok(request)
}

pub fn MPI_Mrecv(buf: RecvBuffer, message: InOut<Message>, status: OutStatus) -> Result {
    wait(start_receive(buf, message)?, || Ok(()), status)
}

pub fn MPI_Imrecv(buf: RecvBuffer, message: InOut<Message>, request: Out<Request>) -> Result {
    request.give(start_receive(buf, message)?.0)
}
