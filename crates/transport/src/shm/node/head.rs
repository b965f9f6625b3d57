//! The first line of a set of collective flags: who uses the set, and what they have agreed on.

use rankwire_sys::memory::Shareable;
use rankwire_sys::sync::{AtomicU32, AtomicU64, Ordering};

/// The low bits of [`Head::users`] count the members that have joined and not left.
const USER_BITS: u32 = 16;

#[cfg_attr(loom, derive(Default))]
#[repr(C, align(128))]
pub(super) struct Head {
    /// The high bits count how often it has been handed out, which keeps out a latecomer to an earlier use.
    users: AtomicU32,
    is_broken: AtomicU32,
    /// The number of its buffer plus one, or zero.
    pub buffer: AtomicU32,
    pub longest_queues: [AtomicU64; 2],
}

// SAFETY: atomic integers only.
unsafe impl Shareable for Head {}

impl Head {
    pub fn is_in_use(&self) -> bool {
        // Acquires the releases in `leave`: the last members have finished reading.
        !self.users.load(Ordering::Acquire).is_multiple_of(1 << USER_BITS)
    }

    /// Makes it as new, with its owner for the one user. Returns the name of this use, whose low bits are zero.
    pub fn hand_out(&self) -> u32 {
        let name = self.users.load(Ordering::Relaxed).wrapping_add(1 << USER_BITS);
        self.is_broken.store(0, Ordering::Relaxed);
        self.buffer.store(0, Ordering::Relaxed);
        self.longest_queues.iter().for_each(|word| word.store(0, Ordering::Relaxed));
        // The others learn the name from a frame, which releases all this.
        self.users.store(name + 1, Ordering::Relaxed);
        name
    }

    /// It is too late once all who had joined have left. The low bits of `name` are ignored.
    pub fn try_join(&self, name: u32) -> bool {
        let is_ours =
            |users: &u32| users >> USER_BITS == name >> USER_BITS && !users.is_multiple_of(1 << USER_BITS);
        let one_more = |users| Some(users).filter(is_ours).map(|users| users + 1);
        self.users.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_ok()
    }

    pub fn leave(&self) {
        // Releases our reads to the acquire in `is_in_use`.
        self.users.fetch_sub(1, Ordering::Release);
    }

    pub fn mark_broken(&self) {
        // Releases our earlier posts to the acquire in `is_broken`.
        self.is_broken.store(1, Ordering::Release);
    }

    #[inline(always)]
    pub fn is_broken(&self) -> bool {
        self.is_broken.load(Ordering::Acquire) != 0
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use rankwire_sys::sync::{UnsafeCell, race};

    use super::*;

    /// Its owner has left, and a second member has not.
    struct Set {
        head: Head,
        name: u32,
        posts: UnsafeCell<()>,
    }

    impl Default for Set {
        fn default() -> Set {
            let head = Head::default();
            let name = head.hand_out();
            assert!(head.try_join(name));
            head.leave();
            Set { head, name, posts: UnsafeCell::default() }
        }
    }

    #[test]
    fn a_set_is_reused_after_its_last_reader_and_admits_no_latecomer() {
        let members = |set: &Set| {
            set.posts.with(|_| ());
            set.head.leave();
            set.head.try_join(set.name)
        };
        let owner = |set: &Set| (!set.head.is_in_use()).then(|| set.posts.with_mut(|_| set.head.hand_out()));
        race(members, owner, |has_joined_late, _| !has_joined_late);
    }

    #[test]
    fn whoever_finds_it_broken_sees_the_earlier_posts() {
        race(
            |set: &Set| {
                set.posts.with_mut(|_| ());
                set.head.mark_broken();
            },
            |set| set.head.is_broken().then(|| set.posts.with(|_| ())),
            |(), _| true,
        );
    }
}
