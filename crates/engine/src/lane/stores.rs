//! Whether to write a stream's chunks through the caches or past them.
//!
//! Between cores that share a cache, ordinary stores win. Between chiplets or sockets, each of them
//! must first fetch its line back from the reader, and going through memory is twice as fast. A
//! virtual machine hides which case it is in, and changes it, so the sender times both now and then.

use std::time::{Duration, Instant};

use rankwire_datatype::Buffer;

/// A trial takes the last chunks of every so many. The first starts once the ring has been used.
const PERIOD: u32 = 1024;
const FIRST_TRIAL: u32 = 128;
const TRIAL: u32 = 8;
/// Shorter chunks are dominated by the fence after them.
pub const LEAST_CHUNK: usize = 16 << 10;
/// The reader pays for bypassed caches too, so the sender must gain this factor.
const WORTH_BYPASSING: u32 = 2;

pub struct Stores {
    chunks_left: u32,
    /// The least time a kilobyte has taken in this trial: cached, and bypassing.
    best: [Duration; 2],
    bypass: bool,
}

impl Default for Stores {
    fn default() -> Stores {
        Stores { chunks_left: FIRST_TRIAL + TRIAL, best: [Duration::MAX; 2], bypass: false }
    }
}

impl Stores {
    pub fn pack(&mut self, buffer: &Buffer, offset: usize, chunk: &mut [u8]) {
        let kilobytes = (chunk.len() >> 10) as u32;
        if chunk.len() < LEAST_CHUNK || buffer.contiguous().is_none() {
            return buffer.pack(offset, chunk);
        }
        self.chunks_left -= 1;
        let started = (self.chunks_left < TRIAL).then(Instant::now);
        let bypass = if started.is_some() { self.chunks_left < TRIAL / 2 } else { self.bypass };
        if bypass {
            buffer.pack_past_caches(offset, chunk)
        } else {
            buffer.pack(offset, chunk)
        }
        if let Some(started) = started {
            let best = &mut self.best[usize::from(bypass)];
            *best = (*best).min(started.elapsed() / kilobytes);
        }
        if self.chunks_left == 0 {
            let [cached, bypassing] = self.best;
            *self = Stores {
                chunks_left: PERIOD,
                bypass: cached / WORTH_BYPASSING > bypassing,
                ..Stores::default()
            };
        }
    }
}
