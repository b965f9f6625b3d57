//! The sleep/wake handshake.
//!
//! A sleeper arms its doorbell, fences, looks for work once more and then sleeps. A sender publishes
//! its work, fences, and rings if the bell is armed. One of the two always sees the other. Where
//! both have a [`Barrier`], the sleeper pays for both fences and the sender for none.

use crate::barrier::{self, Barrier};
use crate::futex::Futex;
use crate::sync::{Ordering, fence};

const ARMED: u32 = 1;
/// The owner runs a heavy barrier whenever it arms.
const PAYS_FOR_FENCES: u32 = 2;
/// A sleeper has frames to send and no room for them. Only set along with `ARMED`.
const WANTS_ROOM: u32 = 4;
/// The bits from here up count rings, so that a late sleeper finds the word changed.
const RING: u32 = 8;

/// All zeroes is a valid, silent doorbell.
#[derive(Default)]
#[repr(C)]
pub struct Doorbell(Futex);

/// The state in which a thread armed a doorbell.
pub struct Armed(u32);

/// How this process rings doorbells.
#[derive(Clone, Copy)]
pub struct Ringer {
    /// The flags under which there is nothing to do; without a barrier, a value that never occurs.
    quiet: u32,
}

impl Ringer {
    pub fn new(barrier: Option<Barrier>) -> Ringer {
        Ringer { quiet: if barrier.is_some() { PAYS_FOR_FENCES } else { u32::MAX } }
    }

    /// Call after publishing work for the doorbell's owner.
    #[inline(always)]
    pub fn ring(self, doorbell: &Doorbell) {
        barrier::light();
        if doorbell.0.word.load(Ordering::Relaxed) & (ARMED | PAYS_FOR_FENCES) != self.quiet {
            doorbell.ring();
        }
    }

    /// Like [`Ringer::ring`] for each, with one fence at most.
    #[inline]
    pub fn ring_all<'a>(self, doorbells: impl Iterator<Item = &'a Doorbell> + Clone) {
        barrier::light();
        let is_quiet =
            |bell: &Doorbell| bell.0.word.load(Ordering::Relaxed) & (ARMED | PAYS_FOR_FENCES) == self.quiet;
        if !doorbells.clone().all(is_quiet) {
            fence(Ordering::SeqCst);
            doorbells.for_each(Doorbell::ring_under_lock);
        }
    }

    /// Call after freeing room that the doorbell's owner sends into.
    #[inline(always)]
    pub fn ring_for_room(self, doorbell: &Doorbell) {
        barrier::light();
        if doorbell.0.word.load(Ordering::Relaxed) & (WANTS_ROOM | PAYS_FOR_FENCES) != self.quiet {
            fence(Ordering::SeqCst);
            if doorbell.0.word.load(Ordering::Relaxed) & WANTS_ROOM != 0 {
                doorbell.wake();
            }
        }
    }
}

impl Doorbell {
    /// Lets senders skip their fence. The owner calls this before it first arms.
    pub fn pay_for_fences(&self, _: Barrier) {
        self.0.word.fetch_or(PAYS_FOR_FENCES, Ordering::SeqCst);
    }

    /// The caller must look for work after this and before [`Doorbell::sleep`].
    pub fn arm(&self, wants_room: bool) -> Armed {
        let flags = if wants_room { ARMED | WANTS_ROOM } else { ARMED };
        let state = self.0.word.fetch_or(flags, Ordering::SeqCst) | flags;
        match (state & PAYS_FOR_FENCES != 0).then(Barrier::register).flatten() {
            Some(barrier) => barrier.heavy(),
            None => fence(Ordering::SeqCst),
        }
        Armed(state)
    }

    /// Returns at the first ring since `armed`, or earlier.
    pub fn sleep(&self, armed: Armed) {
        self.0.wait(armed.0);
    }

    /// Rings with a fence of its own.
    #[inline(never)]
    pub fn ring(&self) {
        fence(Ordering::SeqCst);
        self.ring_under_lock();
    }

    /// Rings for work published under a lock that the sleeper takes when it looks once more.
    #[inline(always)]
    pub fn ring_under_lock(&self) {
        if self.0.word.load(Ordering::Relaxed) & ARMED != 0 {
            self.wake();
        }
    }

    #[cold]
    fn wake(&self) {
        let rung =
            |state: u32| (state & ARMED != 0).then(|| (state & !(ARMED | WANTS_ROOM)).wrapping_add(RING));
        // If it is no longer armed, someone else has rung.
        if self.0.word.fetch_update(Ordering::SeqCst, Ordering::Relaxed, rung).is_ok() {
            self.0.wake_all();
        }
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use loom::sync::Arc;
    use loom::thread;

    use super::*;
    use crate::sync::AtomicU32;

    /// A lost wake-up shows as a deadlock in the model.
    fn model(senders: u32, sleepers: u32, owner_pays: bool, sender_has_barrier: bool) {
        let mut checker = loom::model::Builder::new();
        checker.preemption_bound = Some(3);
        checker.check(move || {
            let shared = Arc::new((Doorbell::default(), AtomicU32::new(0)));
            if owner_pays {
                shared.0.pay_for_fences(Barrier::register().unwrap());
            }
            let wait = move |shared: &(Doorbell, AtomicU32)| {
                while shared.1.load(Ordering::Acquire) < senders {
                    let armed = shared.0.arm(false);
                    if shared.1.load(Ordering::Acquire) < senders {
                        shared.0.sleep(armed);
                    }
                }
            };
            let mut threads = Vec::new();
            for _ in 0..senders {
                let shared = shared.clone();
                threads.push(thread::spawn(move || {
                    shared.1.fetch_add(1, Ordering::Release);
                    Ringer::new(Barrier::register().filter(|_| sender_has_barrier)).ring(&shared.0);
                }));
            }
            for _ in 1..sleepers {
                let shared = shared.clone();
                threads.push(thread::spawn(move || wait(&shared)));
            }
            wait(&shared);
            threads.into_iter().for_each(|thread| thread.join().unwrap());
            assert_eq!(shared.1.load(Ordering::Relaxed), senders);
        });
    }

    #[test]
    fn no_wake_up_is_lost_whoever_has_a_barrier() {
        for (owner, sender) in [(false, false), (false, true), (true, false), (true, true)] {
            model(1, 1, owner, sender);
        }
    }

    #[test]
    fn two_senders_wake_one_sleeper() {
        model(2, 1, true, true);
    }

    #[test]
    fn one_sender_wakes_two_sleepers() {
        model(1, 2, false, false);
    }
}
