//! The sleep/wake handshake.
//!
//! A sleeper arms its doorbell, fences, looks for work once more and then sleeps. A sender publishes
//! its work, fences, and rings if the bell is armed. One of the two always sees the other.
//!
//! An owner that seldom sleeps waives the senders' fence. A sender may then find the bell silent while
//! its own store is still on its way, and the sleeper's look misses that store. So the first sleep behind
//! a newly armed bell ends after [`GRACE`], and the sleeper looks again. Every sender that found the bell
//! silent had made its store before the bell was armed, and all later ones ring. The bell is then *settled*,
//! and sleeps have no limit until it rings.
//!
//! This assumes that a store reaches the other cores within `GRACE`. It takes under a microsecond, and
//! a processor finishes it even if the sender is preempted, stopped or killed.
//!
//! A sleeper that must also watch sockets cannot wait on the futex. It names a [`Knocker`] in the bell.

#[cfg(not(loom))]
mod knocker;

use std::time::Duration;

#[cfg(not(loom))]
pub use knocker::Knocker;

use crate::linux::futex::Futex;
use crate::sync::{AtomicU64, Ordering, fence, light_fence};

/// The longest that a sender without a fence can delay a sleeper.
const GRACE: Duration = Duration::from_millis(1);

const ARMED: u32 = 1;
/// Senders need no fence before they look at the bell.
const WAIVES_FENCES: u32 = 2;
/// A sleeper has frames to send and no room for them. Only set along with `ARMED`.
const WANTS_ROOM: u32 = 4;
/// `ARMED` and `WANTS_ROOM` have been as they are for [`GRACE`].
const SETTLED: u32 = 8;
/// The bits from here up count how often a silent bell was armed. A thread that is late to sleep
/// then finds the word changed by a ring, even if another thread has armed the bell again.
const TURN: u32 = 16;

/// All zeroes is a valid, silent doorbell.
#[derive(Default)]
#[repr(C)]
pub struct Doorbell {
    futex: Futex,
    /// The number of the [`Knocker`] that a thread sleeps on, or zero.
    knocker: AtomicU64,
}

// SAFETY: integers in atomics.
#[cfg(not(loom))]
unsafe impl crate::memory::Shareable for Doorbell {}

/// The state in which a thread armed a doorbell.
pub struct Armed(u32);

impl Armed {
    /// Whether the look that followed may have missed a sender that will not ring.
    fn needs_grace(&self) -> bool {
        self.0 & (WAIVES_FENCES | SETTLED) == WAIVES_FENCES
    }
}

impl Doorbell {
    /// [`Doorbell::ring`] with a fence only if the owner needs one, for a peer that has published work for it.
    #[inline(always)]
    pub fn ring_lightly(&self) {
        light_fence();
        if self.futex.word.load(Ordering::Relaxed) & (ARMED | WAIVES_FENCES) != WAIVES_FENCES {
            self.ring();
        }
    }

    /// Like [`Doorbell::ring_lightly`] for each, with one fence at most.
    #[inline(always)]
    pub fn ring_all<'a>(doorbells: impl Iterator<Item = &'a Doorbell> + Clone) {
        light_fence();
        let is_quiet = |bell: &Doorbell| {
            bell.futex.word.load(Ordering::Relaxed) & (ARMED | WAIVES_FENCES) == WAIVES_FENCES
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
    pub fn ring_for_room(&self) {
        light_fence();
        if self.futex.word.load(Ordering::Relaxed) & (WANTS_ROOM | WAIVES_FENCES) != WAIVES_FENCES {
            fence(Ordering::SeqCst);
            if self.futex.word.load(Ordering::Relaxed) & WANTS_ROOM != 0 {
                self.wake();
            }
        }
    }

    /// Lets senders skip their fence, at the price of a timer in each sleep. Call it before the bell is first armed.
    pub fn waive_fences(&self) {
        self.futex.word.fetch_or(WAIVES_FENCES, Ordering::Relaxed);
    }

    /// The caller must look for work after this and before [`Doorbell::sleep`].
    pub fn arm(&self, wants_room: bool) -> Armed {
        let flags = if wants_room { ARMED | WANTS_ROOM } else { ARMED };
        let armed = |state: u32| match state & flags == flags {
            true => state,
            false => state.wrapping_add(if state & ARMED == 0 { TURN } else { 0 }) & !SETTLED | flags,
        };
        // Acquires the senders' stores from the thread that has waited for them in `settle`.
        let (Ok(before) | Err(before)) =
            self.futex.word.fetch_update(Ordering::Acquire, Ordering::Relaxed, |state| Some(armed(state)));
        // Pairs with the senders' fence. Loom would also pair it with a light one, which no processor does.
        if !cfg!(loom) || before & WAIVES_FENCES == 0 {
            fence(Ordering::SeqCst);
        }
        Armed(armed(before))
    }

    /// Returns at the first ring since `armed`, or earlier. To sleep on, arm the bell and look for work again.
    pub fn sleep(&self, armed: Armed) {
        self.sleep_within(armed, None)
    }

    pub fn sleep_within(&self, armed: Armed, longest: Option<Duration>) {
        match longest {
            _ if armed.needs_grace() => {
                if self.futex.times_out(armed.0, GRACE) {
                    self.settle(armed)
                }
            }
            Some(longest) => _ = self.futex.times_out(armed.0, longest),
            None => self.futex.wait(armed.0),
        }
    }

    /// Call it [`GRACE`] after `armed`. It does nothing if the bell has changed since.
    fn settle(&self, Armed(state): Armed) {
        // Loom has no time. There, this and the light fence stand for the stores having arrived.
        fence(Ordering::SeqCst);
        let _ =
            self.futex.word.compare_exchange(state, state | SETTLED, Ordering::Release, Ordering::Relaxed);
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
        self.futex.clear_and_wake(ARMED | WANTS_ROOM | SETTLED);
        #[cfg(not(loom))]
        self.knock();
    }
}

#[cfg_attr(all(loom, not(test)), expect(dead_code))]
impl Doorbell {
    /// Returns whether the bell is still as `armed`, so that the next ring will knock.
    fn name_knocker(&self, number: u64, armed: &Armed) -> bool {
        self.knocker.store(number, Ordering::Relaxed);
        // Pairs with the fence in `named_knocker`: either we see the ring, or the sender sees the number.
        fence(Ordering::SeqCst);
        self.futex.word.load(Ordering::Relaxed) == armed.0
    }

    /// For a sender that has just disarmed the bell.
    fn named_knocker(&self) -> Option<u64> {
        fence(Ordering::SeqCst);
        Some(self.knocker.load(Ordering::Relaxed)).filter(|&number| number != 0)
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
    fn a_ring_disarms_and_keeps_the_waiver() {
        let bell = Doorbell::default();
        bell.waive_fences();
        bell.sleep(bell.arm(true));
        assert_eq!(flags(&bell), ARMED | WANTS_ROOM | WAIVES_FENCES | SETTLED);
        bell.ring();
        assert_eq!(flags(&bell), WAIVES_FENCES);
    }

    #[test]
    fn only_the_first_sleep_for_each_purpose_has_a_time_limit() {
        let knocker = Knocker::new().unwrap();
        let watch = |bell: &Doorbell, armed| bell.sleep_watching(armed, &knocker, &[], Duration::MAX);
        for sleep in [&Doorbell::sleep as &dyn Fn(&Doorbell, Armed), &watch] {
            let bell = Doorbell::default();
            assert!(!bell.arm(false).needs_grace());
            bell.ring();
            bell.waive_fences();
            for wants_room in [false, true] {
                assert!(bell.arm(wants_room).needs_grace());
                sleep(&bell, bell.arm(wants_room));
                assert!(!bell.arm(wants_room).needs_grace() && !bell.arm(false).needs_grace());
            }
        }
    }

    #[test]
    fn room_wakes_only_a_sleeper_that_wants_it() {
        let bell = Doorbell::default();
        for (wants_room, left) in [(false, ARMED), (true, 0)] {
            bell.arm(wants_room);
            bell.ring_for_room();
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
        for waives in [false, true] {
            let (bell, token) = (&Doorbell::default(), &AtomicU32::new(0));
            if waives {
                bell.waive_fences();
            }
            let run = move |me| {
                for turn in (0..LAPS).map(|lap| lap * THREADS + me) {
                    bell.sleep_until(false, || token.load(Ordering::Acquire) == turn);
                    token.store(turn + 1, Ordering::Release);
                    bell.ring_lightly();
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
    use crate::sync::{AtomicU32, LIGHT_IS_A_FENCE, check_model_within, race};

    #[derive(Clone, Copy)]
    struct Model {
        senders: usize,
        sleepers: usize,
        waives: bool,
        wants_room: bool,
        ring: fn(&Doorbell),
    }

    const PLAIN: Model =
        Model { senders: 1, sleepers: 1, waives: false, wants_room: false, ring: Doorbell::ring_lightly };

    impl Model {
        /// A lost wake-up shows as a deadlock.
        fn check(self) {
            LIGHT_IS_A_FENCE.set(self.waives);
            let preemptions = if self.senders + self.sleepers > 2 { 2 } else { 3 };
            check_model_within(preemptions, move || self.run());
        }

        fn run(self) {
            let bell = Arc::new(Doorbell::default());
            let work = Arc::new(Vec::from_iter((0..self.senders).map(|_| AtomicU32::new(0))));
            if self.waives {
                bell.waive_fences();
            }
            let send = |sender: usize| {
                let (bell, work) = (bell.clone(), work.clone());
                thread::spawn(move || {
                    work[sender].store(1, Ordering::Relaxed);
                    (self.ring)(&bell);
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

        fn check_both_ways(self) {
            for waives in [false, true] {
                Model { waives, ..self }.check();
            }
        }
    }

    #[test]
    fn work_wakes_a_sleeper() {
        PLAIN.check_both_ways();
    }

    #[test]
    fn room_wakes_a_sleeper() {
        Model { wants_room: true, ring: Doorbell::ring_for_room, ..PLAIN }.check_both_ways();
    }

    #[test]
    fn ringing_all_wakes_a_sleeper() {
        Model { ring: |bell| Doorbell::ring_all([bell].into_iter()), ..PLAIN }.check_both_ways();
    }

    #[test]
    fn two_senders_wake_one_sleeper() {
        Model { senders: 2, waives: true, ..PLAIN }.check();
    }

    #[test]
    fn one_sender_wakes_two_sleepers() {
        Model { sleepers: 2, ..PLAIN }.check_both_ways();
    }

    #[test]
    fn a_sleeper_on_sockets_sees_the_ring_or_gets_a_knock() {
        race(
            |bell: &Doorbell| bell.name_knocker(7, &bell.arm(false)),
            |bell| {
                let is_armed = bell.futex.word.load(Ordering::Relaxed) & ARMED != 0;
                is_armed.then(|| (bell.wake(), bell.named_knocker()).1)
            },
            |sleeps, knock| !(sleeps && knock == Some(None)),
        );
    }
}
