//! Whether to write long payloads through the caches or past them.
//!
//! Between cores that share a cache, ordinary stores win. Between chiplets or sockets, each of them
//! must first fetch its line back from the reader, and going through memory is twice as fast. A
//! virtual machine hides which case it is in, and changes it, so the sender times both now and then.
//!
//! Ranks that outnumber the cores have no fixed place. Each then keeps one choice for all its peers.

use std::time::{Duration, Instant};

use rankwire_datatype::{Buffer, Caching};

/// A trial takes the last chunks of every so many.
const PERIOD: usize = 1024;
/// The chunks after which the ring has been used, or is as a new way of writing leaves it.
const SETTLING: usize = 128;
/// The chunks that a trial writes in each way.
const SAMPLES: usize = 4;
const CROWDED_SAMPLES: usize = 12;
/// Shorter chunks are dominated by the fence after them.
pub const LEAST_CHUNK: usize = 16 << 10;
/// A message in one frame has only one fence, and gains from here on.
const LEAST_MESSAGE: usize = 4 << 10;
/// The reader pays for bypassed caches too, so the sender must gain this factor. Between chiplets it
/// gains 3 to 20, and under one cache 1 to 2.
const WORTH_STARTING: f32 = 2.5;
/// Lines that bypassing has left in memory make it up to 4 under one cache.
const WORTH_GOING_ON: f32 = 4.0;
/// The same for typical chunks in a crowd. Between chiplets the gain is 2.5 to 5, and under one cache about 1.
const WORTH_IN_A_CROWD: u32 = 2;
/// A message of this length has left the caches by the time its end is written.
pub const BEYOND_CACHES: usize = 7 << 20;

pub struct Stores {
    chunks_left: usize,
    is_oversubscribed: bool,
    /// The time that a kilobyte has taken in each chunk of this trial: cached, and bypassing.
    times: [Vec<Duration>; 2],
    bypass: bool,
}

/// Most links never need any, so they are made on first use.
#[derive(Default)]
pub struct LazyStores(Option<Box<Stores>>);

impl LazyStores {
    #[inline]
    pub fn get(&mut self, is_oversubscribed: bool) -> &mut Stores {
        self.0.get_or_insert_with(|| Box::new(Stores::new(is_oversubscribed)))
    }

    /// Whether the last trial found that the peer shares no cache with us.
    pub fn have_chosen_to_bypass(&self) -> bool {
        self.0.as_ref().is_some_and(|stores| stores.has_chosen_to_bypass())
    }

    /// [`Stores::pack`] for a short message, which in a crowd never bypasses the caches.
    #[inline(always)]
    pub fn pack_short(&mut self, is_oversubscribed: bool, buffer: &Buffer, payload: &mut [u8]) {
        if is_oversubscribed || payload.len() < LEAST_MESSAGE {
            buffer.pack_with(Caching::Remote, 0, payload)
        } else {
            self.get(false).pack(buffer, 0, payload)
        }
    }
}

impl Stores {
    fn new(is_oversubscribed: bool) -> Stores {
        let mut stores =
            Stores { chunks_left: SETTLING, is_oversubscribed, times: Default::default(), bypass: false };
        stores.chunks_left += 2 * stores.samples();
        stores
    }

    fn samples(&self) -> usize {
        if self.is_oversubscribed { CROWDED_SAMPLES } else { SAMPLES }
    }

    fn is_on_trial(&self) -> bool {
        self.chunks_left <= 2 * self.samples()
    }

    fn may_bypass(&self, buffer: &Buffer, len: usize) -> bool {
        len >= if len == buffer.len() && !self.is_oversubscribed { LEAST_MESSAGE } else { LEAST_CHUNK }
    }

    /// How [`Stores::pack`] will write the next chunk of the buffer, of that length.
    pub fn will_bypass(&self, buffer: &Buffer, len: usize) -> bool {
        self.may_bypass(buffer, len) && self.is_bypassing()
    }

    /// A choice lapses when the next trial is due, which may be long in coming if all chunks are warm.
    pub fn has_chosen_to_bypass(&self) -> bool {
        self.bypass && !self.is_on_trial()
    }

    fn is_bypassing(&self) -> bool {
        if self.is_on_trial() { self.chunks_left <= self.samples() } else { self.bypass }
    }

    /// Whether a message's chunks must be long enough to bypass the caches, or to try that.
    pub fn prefers_long_chunks(&mut self, len: usize) -> bool {
        len >= LEAST_CHUNK && self.wants_whole()
    }

    /// Whether the next message, which could bypass the caches, must not be cut so short that it cannot.
    pub fn wants_whole(&mut self) -> bool {
        // Short chunks must bring the next trial nearer too.
        self.chunks_left -= usize::from(!self.is_on_trial() && !self.bypass);
        self.is_on_trial() || self.bypass
    }

    /// A chunk that is in our cache already leaves nothing to choose, and would spoil a trial.
    #[inline]
    pub fn pack_chunk(&mut self, is_warm: bool, buffer: &Buffer, offset: usize, chunk: &mut [u8]) {
        if !is_warm {
            return self.pack(buffer, offset, chunk);
        }
        self.chunks_left -= usize::from(self.has_chosen_to_bypass());
        buffer.pack(offset, chunk)
    }

    fn pack(&mut self, buffer: &Buffer, offset: usize, chunk: &mut [u8]) {
        let kilobytes = (chunk.len() >> 10) as u32;
        if !self.may_bypass(buffer, chunk.len()) {
            return buffer.pack_with(Caching::Remote, offset, chunk);
        }
        let bypass = self.is_bypassing();
        let started = self.is_on_trial().then(Instant::now);
        self.chunks_left -= 1;
        if bypass {
            buffer.pack_with(Caching::Bypass, offset, chunk)
        } else if buffer.len() >= BEYOND_CACHES || self.is_oversubscribed {
            // In a crowd, the other ranks' turns have emptied the core's caches.
            buffer.pack_with(Caching::Cold, offset, chunk)
        } else {
            buffer.pack_with(Caching::Remote, offset, chunk)
        }
        if let Some(started) = started {
            self.times[usize::from(bypass)].push(started.elapsed() / kilobytes);
        }
        if self.chunks_left == 0 {
            self.decide();
        }
    }

    fn decide(&mut self) {
        let [mut cached, mut bypassing] = std::mem::take(&mut self.times);
        cached.sort();
        bypassing.sort();
        let bypass = match (self.is_oversubscribed, self.bypass) {
            // Noise only adds time.
            (false, false) => cached[0] > bypassing[0].mul_f32(WORTH_STARTING),
            (false, true) => cached[0] > bypassing[0].mul_f32(WORTH_GOING_ON),
            // The faster half may be those whose last reader had our core.
            (true, _) => cached[CROWDED_SAMPLES * 3 / 4] / WORTH_IN_A_CROWD > bypassing[CROWDED_SAMPLES / 2],
        };
        // A change may be a mistake, which should not last.
        self.chunks_left = if bypass == self.bypass || self.is_oversubscribed { PERIOD } else { SETTLING };
        self.bypass = bypass;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many chunks bypass the caches, up to the end of the first trial.
    fn bypassed(is_oversubscribed: bool, message: usize, chunk: usize) -> usize {
        let mut data: Vec<u8> = (0..message).map(|index| (index * 7 + index / 251) as u8).collect();
        // SAFETY: the vector outlives the buffer, and is only read.
        let buffer = unsafe { Buffer::bytes(data.as_mut_ptr(), message) };
        let mut stores = Stores::new(is_oversubscribed);
        let pack_one = |_: &usize| {
            let (bypasses, mut packed) = (stores.will_bypass(&buffer, chunk), vec![0; chunk]);
            stores.pack(&buffer, 0, &mut packed);
            assert!(packed == data[..chunk]);
            bypasses
        };
        (0..Stores::new(is_oversubscribed).chunks_left).filter(pack_one).count()
    }

    #[test]
    fn whole_messages_and_long_chunks_are_tried_both_ways() {
        assert_eq!(bypassed(false, LEAST_MESSAGE, LEAST_MESSAGE), SAMPLES);
        assert_eq!(bypassed(false, 2 * LEAST_CHUNK, LEAST_CHUNK), SAMPLES);
        assert_eq!(bypassed(true, LEAST_CHUNK, LEAST_CHUNK), CROWDED_SAMPLES);
    }

    #[test]
    fn it_takes_less_to_start_bypassing_than_to_go_on_and_a_change_is_soon_checked() {
        let mut stores = Stores::new(false);
        let decisions = [2, 3, 5, 3, 1].map(|gain| {
            stores.times = [gain, 1].map(|time| vec![Duration::from_micros(time); SAMPLES]);
            stores.decide();
            (stores.bypass, stores.chunks_left)
        });
        let expected =
            [(false, PERIOD), (true, SETTLING), (true, PERIOD), (false, SETTLING), (false, PERIOD)];
        assert_eq!(decisions, expected);
    }

    #[test]
    fn warm_chunks_let_a_choice_lapse_and_take_no_part_in_the_trial() {
        let mut stores = Stores { bypass: true, ..Stores::new(false) };
        let mut has_chosen = |_: &usize| {
            stores.pack_chunk(true, &Buffer::empty(), 0, &mut []);
            stores.has_chosen_to_bypass()
        };
        assert_eq!((0..PERIOD).filter(&mut has_chosen).count(), SETTLING - 1);
        assert_eq!(stores.chunks_left, 2 * SAMPLES);
    }

    #[test]
    fn shorter_ones_never_bypass_the_caches() {
        assert_eq!(bypassed(false, LEAST_MESSAGE - 1, LEAST_MESSAGE - 1), 0);
        assert_eq!(bypassed(false, LEAST_CHUNK, LEAST_MESSAGE), 0);
        assert_eq!(bypassed(true, LEAST_MESSAGE, LEAST_MESSAGE), 0);
    }
}
