//! Accumulates and atomic operations in shared memory.
//!
//! There is one rule: whatever changes an element holds the part's range lock on all its bytes. Atomic
//! instructions would be a second rule, and are not atomic against the vector instructions of a long
//! accumulate. Taking a free lock is one such instruction, so a single element costs no more this way.

use std::ops::Range;

use rankwire_datatype::Buffer;
use rankwire_sys::range_lock::{BLOCK, Stripe};
use rankwire_tuning::fixed::window::LEAST_IN_PLACE;

use super::Shared;
use crate::rma::place::Place;
use crate::rma::update::Update;
use crate::rma::word::Word;
use crate::{Comm, Error, Result, error};

/// One element that is a word and has one stripe of the lock.
pub struct Element<'a> {
    word: Word,
    stripe: &'a Stripe,
    shared: &'a Shared,
}

/// A waiter gives up only if a member has died, perhaps with the lock.
#[cold]
fn abandoned(comm: &Comm) -> Error {
    comm.ensure_open().err().unwrap_or_else(|| error!(Intern, "a window's lock was given up"))
}

impl Element<'_> {
    #[inline(always)]
    pub fn read(self) -> Result<u64> {
        let Element { word, stripe, shared } = self;
        stripe
            .read(move || shared.comm.has_closed(), move || word.load())
            .ok_or_else(|| abandoned(&shared.comm))
    }

    /// Returns the value before. Where `change` has no new one, nothing is stored.
    #[inline(always)]
    pub fn update(self, change: impl FnOnce(u64) -> Option<u64>) -> Result<u64> {
        let Element { word, stripe, shared } = self;
        let work = move || {
            let old = word.load();
            change(old).inspect(|&new| word.store(new));
            old
        };
        stripe.hold(move || shared.comm.has_closed(), work).ok_or_else(|| abandoned(&shared.comm))
    }
}

impl Shared {
    /// `None` if it is out of range, or needs [`Shared::update`].
    #[inline(always)]
    pub fn element(&self, rank: usize, disp: isize, size: usize) -> Option<Element<'_>> {
        let (span, unit) = self.find_part(rank);
        let offset = (disp as usize).checked_mul(unit)?;
        let word = span?.part(offset, size)?.word()?;
        Some(Element { word, stripe: self.slot(rank).element_lock.stripe(offset, size)?, shared: self })
    }

    /// [`Shared::update`] for dense elements. `None` unless they are in range and have one stripe of the lock.
    #[inline(always)]
    pub fn try_update(&self, update: Update, operand: &[u8], (rank, disp): (usize, isize)) -> Option<Result> {
        let (span, unit) = self.find_part(rank);
        let offset = (disp as usize).checked_mul(unit)?;
        let (span, stripe) =
            (span?.part(offset, operand.len())?, self.slot(rank).element_lock.stripe(offset, operand.len())?);
        let done = stripe.hold(|| self.comm.has_closed(), || update.apply_alone(&[span], operand));
        Some(done.ok_or_else(|| abandoned(&self.comm)))
    }

    /// It goes a block at a time, so that its copies stay in the cache and nobody waits long.
    pub fn update(
        &self,
        update: Update,
        origin: &Buffer,
        result: Option<&Buffer>,
        place: Place,
        bytes: Range<usize>,
    ) -> Result {
        let (target, lock) = (place.target, &self.slot(place.target.rank).element_lock);
        let items = self.part(target.rank).0.items(place.offset, target.count, target.datatype);
        let (items, whole) = (items.expect("the place is in range"), place.reach());
        let (is_one_run, mut start) = (items.is_contiguous(), bytes.start);
        let has_long_runs =
            is_one_run || place.runs(bytes.clone()).next().is_some_and(|(_, len)| len >= LEAST_IN_PLACE);
        let (mut packed, mut values) = (Vec::new(), Vec::new());
        while start < bytes.end {
            let most = match () {
                _ if is_one_run => BLOCK - (whole.start + start) % BLOCK,
                // They take all stripes of the lock, which is worth more work at a time.
                _ if has_long_runs => 4 * BLOCK,
                _ => BLOCK,
            };
            let left = bytes.end - start;
            let len = if left <= most { left } else { most.next_multiple_of(update.element.size()) };
            let reach =
                if is_one_run { whole.start + start..whole.start + start + len } else { whole.clone() };
            let given = start..start + update.operand_len(len);
            let operand = match (!given.is_empty()).then(|| origin.as_slice(given.clone())) {
                Some(None) => {
                    packed.resize(given.len(), 0);
                    origin.pack(start, &mut packed);
                    &packed
                }
                slice => slice.flatten().unwrap_or_default(),
            };
            let work = || {
                if result.is_some()
                    || !(has_long_runs && update.apply_in_place(&items, start..start + len, operand))
                {
                    values.resize(len, 0);
                    items.pack(start, &mut values);
                    result.inspect(|result| result.unpack(start, &values));
                    if !update.only_reads() {
                        update.compute(&mut values, operand);
                        items.unpack(start, &values);
                    }
                }
            };
            lock.hold(reach, || self.comm.has_closed(), work).ok_or_else(|| abandoned(&self.comm))?;
            start += len;
        }
        Ok(())
    }
}
