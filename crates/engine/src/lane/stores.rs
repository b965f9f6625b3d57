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
/// The reader pays for bypassed caches too, so the sender must gain this factor. Between chiplets it
/// gains 6 to 20. Under one cache it gains 1, but up to 4 on lines that bypassing has left in memory.
const WORTH_BYPASSING: u32 = 4;
/// A message of this length has left the caches by the time its end is written.
pub const BEYOND_CACHES: usize = 12 << 20;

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
    /// How [`Stores::pack`] will write the next chunk, of that length.
    pub fn will_bypass(&self, len: usize) -> bool {
        len >= LEAST_CHUNK
            && if self.chunks_left <= TRIAL { self.chunks_left <= TRIAL / 2 } else { self.bypass }
    }

    /// Whether a message's chunks must be long enough to bypass the caches, or to try that.
    pub fn prefers_long_chunks(&mut self, len: usize) -> bool {
        if len < LEAST_CHUNK {
            return false;
        }
        // Short chunks must bring the next trial nearer too.
        self.chunks_left -= u32::from(self.chunks_left > TRIAL && !self.bypass);
        self.chunks_left <= TRIAL || self.bypass
    }

    pub fn pack(&mut self, buffer: &Buffer, offset: usize, chunk: &mut [u8]) {
        let kilobytes = (chunk.len() >> 10) as u32;
        if chunk.len() < LEAST_CHUNK {
            return buffer.pack(offset, chunk);
        }
        let bypass = self.will_bypass(chunk.len());
        self.chunks_left -= 1;
        let started = (self.chunks_left < TRIAL).then(Instant::now);
        if bypass {
            buffer.pack_past_caches(offset, chunk)
        } else if buffer.len() >= BEYOND_CACHES {
            buffer.pack_uncached(offset, chunk)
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
