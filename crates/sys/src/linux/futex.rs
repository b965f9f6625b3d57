//! A word that processes can sleep on.

use std::time::Duration;

#[cfg(not(loom))]
use rustix::thread::futex::{self, Flags, Timespec, WakeOp, WakeOpCmp};

use crate::sync::{AtomicU32, Ordering};

#[derive(Default)]
#[repr(C)]
pub struct Futex {
    pub word: AtomicU32,
    #[cfg(loom)]
    kernel: (loom::sync::Mutex<()>, loom::sync::Condvar),
}

#[cfg(not(loom))]
impl Futex {
    /// Sleeps if the word still holds `expected`. It may return early.
    pub fn wait(&self, expected: u32) {
        // A changed word and a signal both only mean "look again".
        let _ = futex::wait(&self.word, Flags::empty(), expected, None);
    }

    /// Like [`Futex::wait`], for `longest` at most. Returns whether it has slept for all of that.
    pub fn times_out(&self, expected: u32, longest: Duration) -> bool {
        let timeout = Timespec { tv_sec: longest.as_secs() as i64, tv_nsec: longest.subsec_nanos().into() };
        futex::wait(&self.word, Flags::empty(), expected, Some(&timeout)) == Err(rustix::io::Errno::TIMEDOUT)
    }

    /// Wakes every sleeper.
    pub fn wake(&self) {
        let _ = futex::wake(&self.word, Flags::empty(), i32::MAX as u32);
    }

    /// Clears `bits`, which must be below 2^11, and wakes every sleeper. The kernel does both in one
    /// call, so no signal can stop or kill the caller between them.
    pub fn clear_and_wake(&self, bits: u32) {
        let (word, all) = (&self.word, i32::MAX as u32);
        if futex::wake_op(word, Flags::empty(), all, 0, word, WakeOp::AndN, WakeOpCmp::Eq, bits as u16, 0)
            .is_err()
        {
            // An emulator may have only the plain operations.
            word.fetch_and(!bits, Ordering::Relaxed);
            self.wake();
        }
    }
}

#[cfg(loom)]
impl Futex {
    pub fn wait(&self, expected: u32) {
        let guard = self.kernel.0.lock().unwrap();
        if self.word.load(Ordering::Relaxed) == expected {
            drop(self.kernel.1.wait(guard));
        }
    }

    pub fn times_out(&self, expected: u32, _: Duration) -> bool {
        let _guard = self.kernel.0.lock().unwrap();
        self.word.load(Ordering::Relaxed) == expected
    }

    pub fn clear_and_wake(&self, bits: u32) {
        let _guard = self.kernel.0.lock().unwrap();
        self.word.fetch_and(!bits, Ordering::Relaxed);
        self.kernel.1.notify_all();
    }
}
