//! A word that processes can sleep on.

use crate::sync::AtomicU32;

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
        let _ =
            rustix::thread::futex::wait(&self.word, rustix::thread::futex::Flags::empty(), expected, None);
    }

    pub fn wake_all(&self) {
        // It fails only for a bad address, which a reference is not.
        let _ =
            rustix::thread::futex::wake(&self.word, rustix::thread::futex::Flags::empty(), i32::MAX as u32);
    }
}

#[cfg(loom)]
impl Futex {
    pub fn wait(&self, expected: u32) {
        let guard = self.kernel.0.lock().unwrap();
        if self.word.load(crate::sync::Ordering::Relaxed) == expected {
            drop(self.kernel.1.wait(guard));
        }
    }

    pub fn wake_all(&self) {
        drop(self.kernel.0.lock());
        self.kernel.1.notify_all();
    }
}
