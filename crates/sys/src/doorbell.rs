//! The sleep/wake handshake.
//!
//! A sleeper arms its doorbell, fences, looks for work once more and then sleeps. A sender publishes
//! its work, fences, and rings if the bell is armed. One of the two always sees the other. Where
//! both have a [`Barrier`], the sleeper pays for both fences and the sender for none.
//!
//! A sleeper that must also watch sockets cannot wait on the futex. It names a [`Knocker`] in the bell.

#[cfg(not(loom))]
mod knocker;

#[cfg(not(loom))]
pub use knocker::Knocker;

use crate::barrier::{self, Barrier};
use crate::futex::Futex;
use crate::sync::{Ordering, fence};

const ARMED: u32 = 1;
/// The owner runs a heavy barrier whenever it arms.
const PAYS_FOR_FENCES: u32 = 2;
/// A sleeper has frames to send and no room for them. Only set along with `ARMED`.
const WANTS_ROOM: u32 = 4;
/// The bits from here up count how often a silent bell was armed. A thread that is late to sleep
/// then finds the word changed by a ring, even if another thread has armed the bell again.
const TURN: u32 = 8;

/// All zeroes is a valid, silent doorbell.
#[derive(Default)]
#[repr(C)]
pub struct Doorbell {
    futex: Futex,
    /// The number of the [`Knocker`] that a thread sleeps on, or zero.
    #[cfg(not(loom))]
    knocker: crate::sync::AtomicU64,
}

// SAFETY: integers in atomics.
#[cfg(not(loom))]
unsafe impl crate::memory::Shareable for Doorbell {}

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
    pub fn ring(&self, doorbell: &Doorbell) {
        barrier::light();
        if doorbell.futex.word.load(Ordering::Relaxed) & (ARMED | PAYS_FOR_FENCES) != self.quiet {
            doorbell.ring();
        }
    }

    /// Like [`Ringer::ring`] for each, with one fence at most.
    #[inline(always)]
    pub fn ring_all<'a>(self, doorbells: impl Iterator<Item = &'a Doorbell> + Clone) {
        barrier::light();
        let is_quiet = |bell: &Doorbell| {
            bell.futex.word.load(Ordering::Relaxed) & (ARMED | PAYS_FOR_FENCES) == self.quiet
        };
        #[cold]
        fn ring<'a>(doorbells: impl Iterator<Item = &'a Doorbell>) {
            fence(Ordering::SeqCst);
            doorbells.for_each(Doorbell::ring_under_lock);
        }
        if !doorbells.clone().all(is_quiet) {
            ring(doorbells);
        }
    }

    /// Call after freeing room that the doorbell's owner sends into.
    #[inline(always)]
    pub fn ring_for_room(&self, doorbell: &Doorbell) {
        barrier::light();
        if doorbell.futex.word.load(Ordering::Relaxed) & (WANTS_ROOM | PAYS_FOR_FENCES) != self.quiet {
            fence(Ordering::SeqCst);
            if doorbell.futex.word.load(Ordering::Relaxed) & WANTS_ROOM != 0 {
                doorbell.wake();
            }
        }
    }
}

impl Doorbell {
    /// Lets senders skip their fence. The owner calls this before it first arms.
    pub fn pay_for_fences(&self, _: Barrier) {
        self.futex.word.fetch_or(PAYS_FOR_FENCES, Ordering::Relaxed);
    }

    /// The caller must look for work after this and before [`Doorbell::sleep`].
    pub fn arm(&self, wants_room: bool) -> Armed {
        let flags = if wants_room { ARMED | WANTS_ROOM } else { ARMED };
        let armed = |state: u32| state.wrapping_add(if state & ARMED == 0 { TURN } else { 0 }) | flags;
        let (Ok(before) | Err(before)) =
            self.futex.word.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |state| Some(armed(state)));
        let state = armed(before);
        // Pairs with the fence or light barrier that comes before each look at the bell.
        match (state & PAYS_FOR_FENCES != 0).then(Barrier::register).flatten() {
            Some(barrier) => barrier.heavy(),
            None => fence(Ordering::SeqCst),
        }
        Armed(state)
    }

    /// Returns at the first ring since `armed`, or earlier.
    pub fn sleep(&self, armed: Armed) {
        self.futex.wait(armed.0);
    }

    /// The whole handshake, for a caller that does not spin. `done` is not asked again once it is true.
    pub fn sleep_until(&self, wants_room: bool, mut done: impl FnMut() -> bool) {
        while !done() {
            let armed = self.arm(wants_room);
            if done() {
                return;
            }
            self.sleep(armed);
        }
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
        if self.futex.word.load(Ordering::Relaxed) & ARMED != 0 {
            self.wake();
        }
    }

    /// Disarming and waking are one step. A sender that stopped between the two would leave the
    /// owner asleep behind a bell that nobody else rings.
    #[cold]
    fn wake(&self) {
        self.futex.clear_and_wake(ARMED | WANTS_ROOM);
        #[cfg(not(loom))]
        self.knock();
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::sync::AtomicU32;

    fn flags(bell: &Doorbell) -> u32 {
        bell.futex.word.load(Ordering::Relaxed) % TURN
    }

    #[test]
    fn a_ring_disarms_and_keeps_who_pays() {
        let bell = Doorbell::default();
        bell.futex.word.store(PAYS_FOR_FENCES, Ordering::Relaxed);
        bell.arm(true);
        assert_eq!(flags(&bell), ARMED | WANTS_ROOM | PAYS_FOR_FENCES);
        bell.ring();
        assert_eq!(flags(&bell), PAYS_FOR_FENCES);
    }

    #[test]
    fn room_wakes_only_a_sleeper_that_wants_it() {
        let (bell, ringer) = (Doorbell::default(), Ringer::new(Barrier::register()));
        for (wants_room, left) in [(false, ARMED), (true, 0)] {
            bell.arm(wants_room);
            ringer.ring_for_room(&bell);
            assert_eq!(flags(&bell), left);
        }
    }

    #[test]
    fn arming_again_does_not_hide_a_ring_from_a_late_sleeper() {
        for start in [0, TURN.wrapping_neg(), (2 * TURN).wrapping_neg()] {
            let bell = Doorbell::default();
            bell.futex.word.store(start, Ordering::Relaxed);
            let late = bell.arm(false);
            assert_eq!(bell.arm(false).0, late.0, "two sleepers must not keep each other awake");
            bell.ring();
            assert_ne!(bell.arm(false).0, late.0);
            bell.sleep(late);
        }
    }

    #[test]
    fn threads_that_never_spin_pass_a_token_round() {
        const THREADS: u32 = 3;
        const LAPS: u32 = 2000;
        for barrier in [None, Barrier::register()] {
            let (bell, token) = (&Doorbell::default(), &AtomicU32::new(0));
            barrier.inspect(|&barrier| bell.pay_for_fences(barrier));
            let run = move |me| {
                for turn in (0..LAPS).map(|lap| lap * THREADS + me) {
                    bell.sleep_until(false, || token.load(Ordering::Acquire) == turn);
                    token.store(turn + 1, Ordering::Release);
                    Ringer::new(barrier).ring(bell);
                }
            };
            std::thread::scope(|scope| (0..THREADS).for_each(|me| _ = scope.spawn(move || run(me))));
            assert_eq!(token.load(Ordering::Relaxed), THREADS * LAPS);
        }
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use loom::sync::Arc;
    use loom::thread;

    use super::*;
    use crate::sync::AtomicU32;

    #[derive(Clone, Copy)]
    struct Model {
        senders: usize,
        sleepers: usize,
        owner_pays: bool,
        sender_has_barrier: bool,
        wants_room: bool,
        ring: fn(&Ringer, &Doorbell),
    }

    const PLAIN: Model = Model {
        senders: 1,
        sleepers: 1,
        owner_pays: false,
        sender_has_barrier: false,
        wants_room: false,
        ring: Ringer::ring,
    };

    impl Model {
        /// A lost wake-up shows as a deadlock.
        fn check(self) {
            barrier::LIGHT_IS_A_FENCE.set(self.owner_pays && self.sender_has_barrier);
            let mut checker = loom::model::Builder::new();
            checker.preemption_bound = Some(3);
            checker.check(move || self.run());
        }

        fn run(self) {
            let bell = Arc::new(Doorbell::default());
            let work = Arc::new(Vec::from_iter((0..self.senders).map(|_| AtomicU32::new(0))));
            if self.owner_pays {
                bell.pay_for_fences(Barrier::register().unwrap());
            }
            let send = |sender: usize| {
                let (bell, work) = (bell.clone(), work.clone());
                thread::spawn(move || {
                    work[sender].store(1, Ordering::Relaxed);
                    (self.ring)(&Ringer::new(Barrier::register().filter(|_| self.sender_has_barrier)), &bell);
                })
            };
            let sleeper = || {
                let (bell, work) = (bell.clone(), work.clone());
                move || {
                    bell.sleep_until(self.wants_room, || {
                        work.iter().all(|done| done.load(Ordering::Relaxed) == 1)
                    })
                }
            };
            let mut threads = Vec::from_iter((0..self.senders).map(send));
            threads.extend((1..self.sleepers).map(|_| thread::spawn(sleeper())));
            sleeper()();
            threads.into_iter().for_each(|thread| thread.join().unwrap());
        }

        fn check_whoever_has_a_barrier(self) {
            for (owner_pays, sender_has_barrier) in
                [(false, false), (false, true), (true, false), (true, true)]
            {
                Model { owner_pays, sender_has_barrier, ..self }.check();
            }
        }
    }

    #[test]
    fn work_wakes_a_sleeper() {
        PLAIN.check_whoever_has_a_barrier();
    }

    #[test]
    fn room_wakes_a_sleeper() {
        Model { wants_room: true, ring: Ringer::ring_for_room, ..PLAIN }.check_whoever_has_a_barrier();
    }

    #[test]
    fn ringing_all_wakes_a_sleeper() {
        Model { ring: |ringer, bell| ringer.ring_all([bell].into_iter()), ..PLAIN }
            .check_whoever_has_a_barrier();
    }

    #[test]
    fn two_senders_wake_one_sleeper() {
        Model { senders: 2, owner_pays: true, sender_has_barrier: true, ..PLAIN }.check();
    }

    #[test]
    fn one_sender_wakes_two_sleepers() {
        Model { sleepers: 2, ..PLAIN }.check();
    }
}
