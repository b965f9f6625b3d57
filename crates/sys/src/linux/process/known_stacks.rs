//! Recognising a stack without unwinding it again.
//!
//! Unwinding takes microseconds. It also shows where each return address is kept. A later stack of the same depth that
//! has the same addresses in those slots is the same one, and looking takes a load for each frame.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::marker::PhantomData;

use super::stack::walk;

/// Beyond that many it starts afresh.
const MOST_STACKS: usize = 1 << 14;
/// How far into a frame we look for its return address.
const LONGEST_SEARCH: usize = 4096;
const WORD: usize = size_of::<usize>();
/// Those of a return address. Arm's processors may sign it in the others.
pub const ADDRESS_BITS: usize = if cfg!(target_arch = "aarch64") { (1 << 48) - 1 } else { usize::MAX };

/// A value for each stack that one thread has had.
pub struct KnownStacks<T> {
    /// By depth and by the caller's key, and then in the order of their return addresses.
    stacks: BTreeMap<(usize, usize), Vec<Known<T>>>,
    len: usize,
    of_one_thread: PhantomData<*const ()>,
}

struct Known<T> {
    /// Addresses on the stack and the return addresses in them, innermost first.
    slots: Vec<(usize, usize)>,
    value: T,
}

/// # Safety
/// The address is aligned, and in a frame of this thread that has not returned.
unsafe fn word_at(address: usize) -> usize {
    // SAFETY: passed on from the caller.
    unsafe { std::ptr::with_exposed_provenance::<usize>(address).read_volatile() & ADDRESS_BITS }
}

impl<T: Copy> KnownStacks<T> {
    pub const fn new() -> Self {
        KnownStacks { stacks: BTreeMap::new(), len: 0, of_one_thread: PhantomData }
    }

    /// The value for that key and the caller's innermost `frames`. If they are new, `make` gets their return addresses.
    #[inline(never)]
    pub fn find(&mut self, key: usize, frames: usize, make: &mut dyn FnMut(&[u64]) -> T) -> T {
        let depth = (&raw const key).addr();
        if self.len == MOST_STACKS {
            *self = Self::new();
        }
        let compare = |known: &Known<T>| {
            // SAFETY: the first slot is in our own frame. While the addresses agree, the next is in that caller's.
            let mut orders = known.slots.iter().map(|&(at, word)| word.cmp(&unsafe { word_at(at) }));
            orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        };
        let alike = self.stacks.entry((depth, key)).or_default();
        let place = match alike.binary_search_by(compare) {
            Ok(found) => return alike[found].value,
            Err(place) => place,
        };
        let (mut addresses, mut slots, mut is_whole, mut low) = (Vec::new(), Vec::new(), true, depth);
        walk(&mut |address, high| {
            if high > depth && address != 0 {
                // x86 keeps it in a frame's last word. Elsewhere the compiler chooses.
                let first = if cfg!(target_arch = "x86_64") { high - WORD } else { low / WORD * WORD };
                let candidates = (first..high.min(first + LONGEST_SEARCH)).step_by(WORD);
                let found_before = slots.len();
                // SAFETY: the unwinder has given the bounds of that frame, which lies above ours.
                slots.extend(
                    candidates.filter(|&at| unsafe { word_at(at) } == address).map(|at| (at, address)),
                );
                is_whole &= slots.len() > found_before;
                addresses.push(address as u64);
            }
            low = high;
            addresses.len() < frames
        });
        let value = make(&addresses);
        if is_whole {
            alike.insert(place, Known { slots, value });
        }
        self.len += 1;
        value
    }
}

impl<T: Copy> Default for KnownStacks<T> {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use super::*;

    /// Each new stack gets the next number.
    #[inline(never)]
    fn wrapper(known: &mut KnownStacks<usize>, count: &mut usize) -> usize {
        black_box(known.find(0, 4, &mut |_| std::mem::replace(count, *count + 1)))
    }

    #[test]
    fn callers_of_one_wrapper_at_one_depth_are_told_apart_and_unwound_once() {
        let (mut known, mut count) = (KnownStacks::new(), 0);
        for _ in 0..black_box(3) {
            assert_eq!([wrapper(&mut known, &mut count), wrapper(&mut known, &mut count)], [0, 1]);
        }
    }
}
