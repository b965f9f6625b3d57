//! An aggregator's part in a round. It deals with one client at a time, so it needs room for a window and a message.

use std::io;

use rankwire_tuning::fixed::file::SIEVED_HOLE;

use super::coverage::Coverage;
use super::pattern::Pattern;
use crate::Result;
use crate::coll::Team;
use crate::file::Direction;
use crate::file::storage::Storage;
use crate::scratch::Scratch;

pub struct Window<'a> {
    storage: &'a Storage,
    /// Where it lies in the file in this round.
    pub origin: u64,
    len: usize,
    /// Both are allocated on first use, which only aggregators come to.
    bytes: Vec<u8>,
    message: Vec<u8>,
}

impl<'a> Window<'a> {
    pub fn new(storage: &'a Storage, len: usize) -> Window<'a> {
        Window { storage, origin: 0, len, bytes: Vec::new(), message: Vec::new() }
    }

    /// `None` if nobody has asked for anything.
    fn prepare(&mut self, asked: &[(usize, Pattern)]) -> Option<Coverage> {
        // A relay's message is longer than the window if its members' shares overlap.
        let longest = asked.iter().map(|(_, pattern)| pattern.bytes()).max()?;
        for (room, len) in [(&mut self.bytes, self.len), (&mut self.message, longest)] {
            if room.len() < len {
                *room = vec![0; len];
            }
        }
        let mut coverage = Coverage::new(self.len);
        asked.iter().flat_map(|(_, pattern)| pattern.runs()).for_each(|run| coverage.add(run));
        Some(coverage)
    }

    /// Receives what these ranks write to the window, and writes just those bytes.
    pub async fn collect(&mut self, team: &Team<'_>, asked: &[(usize, Pattern)]) -> Result {
        let Some(coverage) = self.prepare(asked) else { return Ok(()) };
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
        // The later stretches move up to the first, which is most often the only one.
        let mut stretches = coverage.stretches(0);
        let packed = stretches.next().unwrap_or_default();
        let packed = stretches.fold(packed, |packed, stretch| {
            self.bytes.copy_within(stretch.clone(), packed.end);
            packed.start..packed.end + stretch.len()
        });
        let runs =
            || coverage.stretches(0).map(|stretch| (self.origin + stretch.start as u64, stretch.len()));
        self.storage.access(Direction::Write, |file| file.write_runs(runs(), &self.bytes[packed.clone()]))
    }

    /// Reads what these ranks want of the window. They get their messages even if that fails.
    pub async fn serve(&mut self, team: &Team<'_>, asked: &[(usize, Pattern)]) -> Result {
        let Some(coverage) = self.prepare(asked) else { return Ok(()) };
        let result = self.storage.access(Direction::Read, |file| {
            coverage.stretches(SIEVED_HOLE).try_for_each(|stretch| {
                let (offset, len) = (self.origin + stretch.start as u64, stretch.len());
                let is_whole = file.read(offset, &mut self.bytes[stretch])? == len;
                if is_whole { Ok(()) } else { Err(io::Error::other("it has shrunk meanwhile")) }
            })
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
