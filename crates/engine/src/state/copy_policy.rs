//! Whether to write long payloads through the caches or past them.
//!
//! Between cores that share a cache, ordinary stores win. Between chiplets or sockets, each of them
//! must first fetch its line back from the reader, and going through memory is twice as fast. A
//! virtual machine hides which case it is in, and changes it, so the sender times both now and then.
//!
//! Ranks that share cores have no fixed place. Each then keeps one choice for all its peers.

use std::time::{Duration, Instant};

use rankwire_datatype::{Buffer, Caching};
use rankwire_tuning::Copying;

pub struct CopyPolicy {
    tuning: Copying,
    /// The chunks until the next choice. The last of them are the trial.
    chunks_left: usize,
    /// The time that a kilobyte has taken in each chunk of this trial: cached, and bypassing.
    times: [Vec<Duration>; 2],
    bypass: bool,
}

/// Most links never need one, so it is made on first use.
#[derive(Default)]
pub struct LazyPolicy(Option<Box<CopyPolicy>>);

impl LazyPolicy {
    #[inline]
    pub fn get(&mut self, tuning: &Copying) -> &mut CopyPolicy {
        self.0.get_or_insert_with(|| Box::new(CopyPolicy::new(tuning)))
    }

    /// Whether the last trial found that the peer shares no cache with us.
    pub fn has_chosen_to_bypass(&self) -> bool {
        self.0.as_ref().is_some_and(|policy| policy.has_chosen_to_bypass())
    }

    /// Packs a message that goes in one frame.
    #[inline(always)]
    pub fn pack_short(&mut self, tuning: &Copying, buffer: &Buffer, payload: &mut [u8]) {
        if payload.len() < tuning.least_message {
            buffer.pack_with(Caching::Remote, 0, payload)
        } else {
            self.get(tuning).pack(buffer, 0, payload)
        }
    }
}

impl CopyPolicy {
    fn new(tuning: &Copying) -> CopyPolicy {
        let chunks_left = tuning.settling + 2 * tuning.samples;
        CopyPolicy { tuning: *tuning, chunks_left, times: Default::default(), bypass: false }
    }

    fn is_on_trial(&self) -> bool {
        self.chunks_left <= 2 * self.tuning.samples
    }

    fn may_bypass(&self, buffer: &Buffer, len: usize) -> bool {
        len >= self.tuning.least_chunk || len == buffer.len() && len >= self.tuning.least_message
    }

    /// How [`CopyPolicy::pack_chunk`] will write the next chunk of the buffer, of that length.
    pub fn will_bypass(&self, buffer: &Buffer, len: usize) -> bool {
        self.may_bypass(buffer, len) && self.is_bypassing()
    }

    /// A choice lapses when the next trial is due, which may be long in coming if all chunks go in batons.
    pub fn has_chosen_to_bypass(&self) -> bool {
        self.bypass && !self.is_on_trial()
    }

    fn is_bypassing(&self) -> bool {
        if self.is_on_trial() { self.chunks_left <= self.tuning.samples } else { self.bypass }
    }

    /// Whether a message's chunks must be long enough to bypass the caches, or to try that.
    pub fn prefers_long_chunks(&mut self, len: usize) -> bool {
        if len < self.tuning.least_chunk {
            return false;
        }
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
        if !self.may_bypass(buffer, chunk.len()) {
            return buffer.pack_with(Caching::Remote, offset, chunk);
        }
        let bypass = self.is_bypassing();
        let caching = match () {
            _ if bypass => Caching::Bypass,
            // Where ranks share cores, the others' turns have emptied the caches.
            _ if buffer.len() >= self.tuning.beyond_caches || !self.tuning.per_peer => Caching::Cold,
            _ => Caching::Remote,
        };
        let started = self.is_on_trial().then(Instant::now);
        buffer.pack_with(caching, offset, chunk);
        if let Some(started) = started {
            self.times[usize::from(bypass)].push(started.elapsed() / chunk.len().div_ceil(1024) as u32);
        }
        self.chunks_left -= 1;
        if self.chunks_left == 0 {
            self.decide();
        }
    }

    fn decide(&mut self) {
        let Copying { per_peer, samples, period, settling, gain_to_start, gain_to_go_on, .. } = self.tuning;
        let [mut cached, mut bypassing] = std::mem::take(&mut self.times);
        cached.sort();
        bypassing.sort();
        let (cached, bypassing) = match per_peer {
            // Noise only adds time.
            true => (cached[0], bypassing[0]),
            // The faster half may be those whose last reader had our core.
            false => (cached[samples * 3 / 4], bypassing[samples / 2]),
        };
        let bypass = cached * 100 > bypassing * if self.bypass { gain_to_go_on } else { gain_to_start };
        // A change may be a mistake, which should not last.
        self.chunks_left = 2 * samples + if bypass == self.bypass || !per_peer { period } else { settling };
        self.bypass = bypass;
    }
}

#[cfg(test)]
mod tests {
    use rankwire_tuning::Tuning;

    use super::*;

    fn tunings() -> [Copying; 2] {
        [2, 16].map(|ranks| Tuning::of_cores(2, ranks).copy)
    }

    /// How many chunks bypass the caches, up to the end of the first trial.
    fn bypassed(tuning: &Copying, message: usize, chunk: usize) -> usize {
        let mut data: Vec<u8> = (0..message).map(|index| (index * 7 + index / 251) as u8).collect();
        // SAFETY: the vector outlives the buffer, and is only read.
        let buffer = unsafe { Buffer::bytes(data.as_mut_ptr(), message) };
        let mut policy = CopyPolicy::new(tuning);
        let pack_one = |_: &usize| {
            let (bypasses, mut packed) = (policy.will_bypass(&buffer, chunk), vec![0; chunk]);
            policy.pack(&buffer, 0, &mut packed);
            assert!(packed == data[..chunk]);
            bypasses
        };
        (0..CopyPolicy::new(tuning).chunks_left).filter(pack_one).count()
    }

    #[test]
    fn whole_messages_and_long_chunks_are_tried_both_ways() {
        let [own @ Copying { least_message, least_chunk, .. }, shared] = tunings();
        assert_eq!(bypassed(&own, least_message, least_message), own.samples);
        assert_eq!(bypassed(&own, 2 * least_chunk, least_chunk), own.samples);
        assert_eq!(bypassed(&shared, least_chunk, least_chunk), shared.samples);
    }

    #[test]
    fn it_takes_less_to_start_bypassing_than_to_go_on_and_a_change_is_soon_checked() {
        let [tuning @ Copying { period, settling, samples, .. }, _] = tunings();
        let mut policy = CopyPolicy::new(&tuning);
        let decisions = [2, 3, 5, 3, 1].map(|gain| {
            policy.times = [gain, 1].map(|time| vec![Duration::from_micros(time); samples]);
            policy.decide();
            (policy.bypass, policy.chunks_left - 2 * samples)
        });
        let expected =
            [(false, period), (true, settling), (true, period), (false, settling), (false, period)];
        assert_eq!(decisions, expected);
    }

    #[test]
    fn warm_chunks_let_a_choice_lapse_and_take_no_part_in_the_trial() {
        let [tuning, _] = tunings();
        let mut policy = CopyPolicy { bypass: true, ..CopyPolicy::new(&tuning) };
        let mut has_chosen = |_: &usize| {
            policy.pack_chunk(true, &Buffer::empty(), 0, &mut []);
            policy.has_chosen_to_bypass()
        };
        assert_eq!((0..tuning.period).filter(&mut has_chosen).count(), tuning.settling - 1);
        assert_eq!(policy.chunks_left, 2 * tuning.samples);
    }

    #[test]
    fn shorter_ones_never_bypass_the_caches() {
        let [own @ Copying { least_message, least_chunk, .. }, shared] = tunings();
        assert_eq!(bypassed(&own, least_message - 1, least_message - 1), 0);
        assert_eq!(bypassed(&own, least_chunk, least_message), 0);
        assert_eq!(bypassed(&shared, least_message, least_message), 0);
    }
}
