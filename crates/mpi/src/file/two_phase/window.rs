//! An aggregator's part in a round. It deals with one rank at a time, so it needs room for two windows.

use std::io;

use rankwire_tuning::fixed::file::SIEVED_HOLE;

use super::coverage::Coverage;
use super::pattern::Pattern;
use crate::Result;
use crate::coll::Team;
use crate::file::Direction;
use crate::file::storage::{Bytes, Storage};
use crate::scratch::Scratch;

pub struct Window<'a> {
    storage: &'a Storage,
    len: usize,
    /// Both are allocated on first use, which only aggregators come to.
    bytes: Vec<u8>,
    message: Vec<u8>,
}

impl<'a> Window<'a> {
    pub fn new(storage: &'a Storage, len: usize) -> Window<'a> {
        Window { storage, len, bytes: Vec::new(), message: Vec::new() }
    }

    fn prepare(&mut self, asked: &[(usize, Pattern)]) -> Coverage {
        if asked.is_empty() {
            return Coverage::new(0);
        }
        if self.bytes.is_empty() {
            (self.bytes, self.message) = (vec![0; self.len], vec![0; self.len]);
        }
        let mut coverage = Coverage::new(self.len);
        asked.iter().flat_map(|(_, pattern)| pattern.runs()).for_each(|run| coverage.add(run));
        coverage
    }

    /// Receives what these ranks write to the window at `origin`, and writes just those bytes.
    pub async fn collect(&mut self, team: &Team<'_>, origin: u64, asked: &[(usize, Pattern)]) -> Result {
        let coverage = self.prepare(asked);
        for (rank, pattern) in asked {
            let message = Scratch::from(std::mem::take(&mut self.message));
            team.receive(*rank, message.part(0..pattern.bytes())).await;
            self.message = message.into_vec();
            pattern.runs().fold(0, |start, run| {
                let end = start + run.len();
                self.bytes[run].copy_from_slice(&self.message[start..end]);
                end
            });
        }
        team.result()?;
        self.each_stretch(Direction::Write, coverage, origin, |file, offset, data| file.write(offset, data))
    }

    /// Reads or writes the covered bytes of the window at `origin`.
    fn each_stretch(
        &mut self,
        direction: Direction,
        coverage: Coverage,
        origin: u64,
        transfer: impl Fn(Bytes, u64, &mut [u8]) -> io::Result<()>,
    ) -> Result {
        if coverage.is_empty() {
            return Ok(());
        }
        let longest_hole = if direction == Direction::Read { SIEVED_HOLE } else { 0 };
        self.storage.access(direction, |file| {
            coverage
                .stretches(longest_hole)
                .try_for_each(|run| transfer(file, origin + run.start as u64, &mut self.bytes[run]))
        })
    }

    /// Reads what these ranks want of the window at `origin`. They get their messages even if that fails.
    pub async fn serve(&mut self, team: &Team<'_>, origin: u64, asked: &[(usize, Pattern)]) -> Result {
        let coverage = self.prepare(asked);
        let result = self.each_stretch(Direction::Read, coverage, origin, |file, offset, room| {
            let is_whole = file.read(offset, room)? == room.len();
            if is_whole { Ok(()) } else { Err(io::Error::other("it has shrunk meanwhile")) }
        });
        for (rank, pattern) in asked {
            let len = pattern.runs().fold(0, |start, run| {
                let end = start + run.len();
                self.message[start..end].copy_from_slice(&self.bytes[run]);
                end
            });
            let message = Scratch::from(std::mem::take(&mut self.message));
            team.deliver(*rank, &message.part(0..len)).await;
            self.message = message.into_vec();
        }
        result
    }
}
