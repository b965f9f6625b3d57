//! Where an agent of a Slurm step waits for its parent.
//!
//! srun sends its input to all tasks, and one that takes none holds up the rest. So each agent's link is a TCP
//! connection of its own. mpiexec's public key is in the step's command line, and the agent's in its output. Slurm
//! vouches for both, and from them comes a token that only the two know, and that the caller must prove.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use rankwire_seal::{EMPTY_SEALED, Offer, Seal};
use rankwire_sys::socket::await_any;
use serde::{Deserialize, Serialize};

use crate::environment::variable;
use crate::link::{self, Broken, Link, VERSION};

const MARK: &str = "\x01rankwire-door ";
/// mpiexec calls only when every host has answered. If it gives up, our input ends.
const PATIENCE: Duration = Duration::from_secs(600);
/// The callers that have yet to knock. Beyond that, the oldest makes room.
const MOST_STRANGERS: usize = 64;

/// What it takes to call an agent.
#[derive(Clone, Serialize, Deserialize)]
pub struct Ticket {
    address: SocketAddr,
    token: [u8; 32],
}

impl Ticket {
    /// The node and the ticket that a line of the step's output announces, if it is such a line.
    pub fn read(line: &str, ours: &Offer) -> Option<Result<(String, Ticket), Broken>> {
        let words: Vec<_> = line.split_once(MARK)?.1.split_whitespace().collect();
        let ticket = |address: &str, key| {
            Some(Ticket { address: address.parse().ok()?, token: ours.token_with(&hex::decode(key).ok()?)? })
        };
        let announced = match words[..] {
            [node, VERSION, address, key] => ticket(address, key).map(|ticket| (node.into(), ticket)),
            [_, version, ..] if version != VERSION => return Some(Err(link::other_version(version))),
            _ => None,
        };
        Some(announced.ok_or_else(|| Broken("srun has garbled an agent's greeting".into())))
    }

    /// Does not wait for the host.
    pub fn call(&self) -> io::Result<Link> {
        let socket = mio::net::TcpStream::connect(self.address)?;
        socket.set_nodelay(true)?;
        let mut link = Link::over(socket)?;
        link.send_bytes(&Seal::new(&self.token).close(&[]));
        link.require_token(self.token);
        link.await_greeting();
        Ok(link)
    }
}

/// Announces a port, and closes it when the parent has called. `None` if mpiexec has given up.
pub fn await_parent(mpiexecs_key: &str) -> io::Result<Option<Link>> {
    let ours = Offer::default();
    let token = hex::decode(mpiexecs_key).ok().and_then(|key| ours.token_with(&key));
    let token = token.ok_or_else(|| io::Error::other("only mpiexec can start an agent"))?;
    let node = variable("SLURMD_NODENAME").ok_or_else(|| io::Error::other("SLURMD_NODENAME is not set"))?;
    let listener = TcpListener::bind((own_address()?, 0))?;
    listener.set_nonblocking(true)?;
    let line = format!("{MARK}{node} {VERSION} {} {}\n", listener.local_addr()?, hex::encode(ours.public()));
    io::stdout().write_all(line.as_bytes())?;

    let mut input = Link::over_standard_streams()?;
    let (mut strangers, start) = (VecDeque::<(TcpStream, Vec<u8>)>::new(), Instant::now());
    while let Some(left) = PATIENCE.checked_sub(start.elapsed()).filter(|_| input.receive_bytes().is_ok()) {
        if let Ok((socket, _)) = listener.accept() {
            socket.set_nonblocking(true)?;
            strangers.drain(..strangers.len().saturating_sub(MOST_STRANGERS));
            strangers.push_back((socket, Vec::new()));
        }
        for (socket, mut knock) in std::mem::take(&mut strangers) {
            match (&socket).take((EMPTY_SEALED - knock.len()) as u64).read_to_end(&mut knock) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => strangers.push_back((socket, knock)),
                _ if Seal::new(&token).open(&knock).is_some() => {
                    socket.set_nodelay(true)?;
                    let mut link = Link::over(socket)?;
                    link.require_token(token);
                    return Ok(Some(link));
                }
                _ => {}
            }
        }
        let sockets = strangers.iter().map(|(socket, _)| socket.as_fd());
        await_any(sockets.chain([listener.as_fd(), input.as_fd()]), left);
    }
    Ok(None)
}

/// Ours on the way to srun. That is Slurm's own network, on which its nodes reach each other.
fn own_address() -> io::Result<IpAddr> {
    let srun = variable("SLURM_LAUNCH_NODE_IPADDR").and_then(|text| text.parse::<IpAddr>().ok());
    let srun = srun.ok_or_else(|| io::Error::other("SLURM_LAUNCH_NODE_IPADDR is not an address"))?;
    let any = if srun.is_ipv4() { IpAddr::from([0u8; 4]) } else { IpAddr::from([0u8; 16]) };
    // It sends nothing, so any port will do.
    let socket = UdpSocket::bind((any, 0))?;
    socket.connect((srun, 9))?;
    Ok(socket.local_addr()?.ip())
}
