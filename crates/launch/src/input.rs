//! Leads mpiexec's standard input to the ranks that are to read it.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;

use rankwire_sys::process;
use serde::{Deserialize, Serialize};

use crate::numbers::parse_list;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Readers {
    /// Rank 0, which gets the very descriptor if it is on mpiexec's host.
    #[default]
    First,
    All,
    /// In rising order.
    Ranks(Vec<usize>),
}

impl Readers {
    pub fn named(name: &str) -> Option<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "0" => Some(Self::First),
            "all" => Some(Self::All),
            "none" => Some(Self::Ranks(Vec::new())),
            list => parse_list(list).map(|mut ranks| {
                ranks.sort();
                Self::Ranks(ranks)
            }),
        }
    }

    pub fn include(&self, rank: usize) -> bool {
        match self {
            Self::First => rank == 0,
            Self::All => true,
            Self::Ranks(ranks) => ranks.binary_search(&rank).is_ok(),
        }
    }
}

/// An agent's input, while its ranks and the agents below it are being started.
pub struct Input {
    /// If not our own standard input.
    source: Option<OwnedFd>,
    /// Without them, there is one reader and it takes the source itself.
    copies: Option<Vec<PipeWriter>>,
}

impl Input {
    pub fn new(source: Option<OwnedFd>, readers: &Readers) -> Self {
        Self { source, copies: (*readers != Readers::First).then(Vec::new) }
    }

    /// For one rank, or for one agent with readers below it. `None` leaves a rank our own standard input.
    pub fn connect(&mut self) -> io::Result<Option<OwnedFd>> {
        let Some(copies) = &mut self.copies else {
            return Ok(self.source.take());
        };
        let (reader, writer) = io::pipe()?;
        copies.push(writer);
        Ok(Some(reader.into()))
    }

    pub fn start(self) -> io::Result<()> {
        let Some((source, copies)) = self.source.zip(self.copies) else { return Ok(()) };
        process::start_thread("input", || copy(source.into(), copies)).map(drop)
    }
}

/// Goes at the pace of the slowest reader that has not left.
fn copy(mut source: File, mut copies: Vec<PipeWriter>) {
    let mut bytes = vec![0; 64 << 10];
    while !copies.is_empty()
        && let Ok(count @ 1..) = source.read(&mut bytes)
    {
        copies.retain_mut(|copy| copy.write_all(&bytes[..count]).is_ok());
    }
}
