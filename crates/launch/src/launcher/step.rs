//! The one Slurm step that holds all of a job's agents. Slingshot lets only the tasks of one step reach each other.

use std::collections::{BTreeMap, HashMap};
use std::os::fd::{AsFd, BorrowedFd};

use rankwire_seal::Offer;
use rankwire_sys::process::Pid;

use super::door::Ticket;
use crate::link::{Broken, Link};

/// By host.
pub type Tickets = BTreeMap<String, Ticket>;

/// A line that is longer than this is no agent's.
const LONGEST_LINE: usize = 4096;

pub struct Step {
    pub srun: Pid,
    /// srun's standard streams.
    pub link: Link,
    pub tickets: Tickets,
    key: Offer,
    /// The hosts whose agents have yet to answer, by Slurm's names for them.
    awaited: HashMap<String, String>,
    line: Vec<u8>,
}

impl Step {
    pub(super) fn new((link, srun): (Link, Pid), key: Offer, awaited: HashMap<String, String>) -> Step {
        Step { srun, link, tickets: Tickets::new(), key, awaited, line: Vec::new() }
    }

    /// The hosts that have yet to answer, in a few words.
    pub fn awaited(&self) -> Option<String> {
        let first = self.awaited.values().min()?;
        Some(match self.awaited.len() {
            1 => first.clone(),
            count => format!("{first} and {} more", count - 1),
        })
    }

    /// Agents that have not been called leave when their input ends.
    pub fn dismiss(&mut self) {
        self.link.end_output();
    }

    /// Takes in what the agents have announced.
    pub fn hear(&mut self) -> Result<(), Broken> {
        while let Some(bytes) = self.link.receive_bytes()? {
            for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
                self.line.extend(piece);
                if !piece.ends_with(b"\n") && self.line.len() < LONGEST_LINE {
                    continue;
                }
                let line = std::mem::take(&mut self.line);
                let announced = Ticket::read(&String::from_utf8_lossy(&line), &self.key);
                if let Some((node, ticket)) = announced.transpose()? {
                    self.tickets.extend(self.awaited.remove(&node.to_ascii_lowercase()).zip(Some(ticket)));
                }
            }
        }
        Ok(())
    }
}

impl AsFd for Step {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.link.as_fd()
    }
}
