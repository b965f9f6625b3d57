//! A rank's control page: its doorbell, its identity, and what it and its agent signal to each other.

use std::time::Duration;

use rankwire_sys::doorbell::Doorbell;
use rankwire_sys::memory::Shareable;
use rankwire_sys::remote::{Identity, RemoteMemory};
use rankwire_sys::sync::{AtomicU32, AtomicU64, Ordering, Padded};
use rankwire_sys::topology::Place;

use crate::fates::Fates;
use crate::presence::{LANES, Presence};

#[cfg_attr(loom, derive(Default))]
#[repr(C)]
pub struct Page {
    pub doorbell: Padded<Doorbell>,
    pub presence: Presence,
    /// Those of this rank's sends, by lane.
    pub fates: [Fates; LANES],
    identity: [AtomicU64; 3],
    /// Its [`Place`].
    place: [AtomicU32; 3],
    flush_wanted: AtomicU32,
    claimed: AtomicU32,
    /// The rank has something to attend to, on the bulletin or of its own.
    has_news: AtomicU32,
    /// The threads that have fallen asleep in MPI and still wait (low half), and how many such
    /// waits have ended.
    stalls: AtomicU64,
    /// The GPU that it has last reduced on, or 0.
    pub gpu: AtomicU64,
}

// SAFETY: atomic integers only.
unsafe impl Shareable for Page {}

impl Page {
    /// True for the first caller only. Two users of one rank would write over each other's frames.
    pub fn claim(&self) -> bool {
        self.claimed.swap(1, Ordering::Relaxed) == 0
    }

    /// Where the rank runs, or is likely to. It is set before any rank starts.
    pub fn place(&self) -> Place {
        let [socket, numa_node, l3] = self.place.each_ref().map(|it| it.load(Ordering::Relaxed) as usize);
        Place { socket, numa_node, l3 }
    }

    pub fn set_place(&self, Place { socket, numa_node, l3 }: Place) {
        for (field, number) in self.place.iter().zip([socket, numa_node, l3]) {
            field.store(number as u32, Ordering::Relaxed);
        }
    }

    /// Says which process this rank is.
    pub fn announce(&self, identity: Identity) {
        self.identity[1].store(identity.cookie_address, Ordering::Relaxed);
        self.identity[2].store(identity.cookie, Ordering::Relaxed);
        // Releases the two stores above to the acquire in `identity`.
        self.identity[0].store(identity.pid.into(), Ordering::Release);
    }

    fn identity(&self) -> Option<Identity> {
        let pid = self.identity[0].load(Ordering::Acquire) as u32;
        let [cookie_address, cookie] = [1, 2].map(|field| self.identity[field].load(Ordering::Relaxed));
        (pid != 0).then_some(Identity { pid, cookie_address, cookie })
    }

    fn is_alive(&self) -> bool {
        let pid = self.identity().and_then(|identity| rustix::process::Pid::from_raw(identity.pid as i32));
        pid.is_some_and(|pid| rustix::process::test_kill_process(pid).is_ok())
    }

    /// This rank's memory, if we may read it.
    pub fn remote_memory(&self) -> Option<RemoteMemory> {
        RemoteMemory::open(self.identity()?)
    }

    /// Ends the rank's process, if it has outlived a script that started it.
    pub fn kill(&self) {
        let pid = self.identity().and_then(|identity| rustix::process::Pid::from_raw(identity.pid as i32));
        // Reading its cookie proves that the number is still its own, and fails once it can write no more.
        while let Some(pid) = pid.filter(|_| self.remote_memory().is_some())
            && rustix::process::kill_process(pid, rustix::process::Signal::KILL).is_ok()
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn is_stopped(&self) -> bool {
        self.identity().is_some_and(|identity| rankwire_sys::process::is_stopped(identity.pid))
    }

    pub fn bring_news(&self) {
        // Releases the news to the acquire in `take_news`. Loom would not order a plain store with the swap there.
        self.has_news.swap(1, Ordering::Release);
        self.doorbell.ring();
    }

    #[inline(always)]
    pub fn take_news(&self) -> bool {
        self.has_news.load(Ordering::Relaxed) != 0 && self.has_news.swap(0, Ordering::Acquire) != 0
    }

    pub fn begin_stall(&self) {
        self.stalls.fetch_add(1, Ordering::Relaxed);
    }

    pub fn end_stall(&self) {
        self.stalls.fetch_add((1 << 32) - 1, Ordering::Relaxed);
    }

    /// The threads that are stalled, and the stalls that have ended.
    pub fn stalls(&self) -> (u32, u32) {
        let word = self.stalls.load(Ordering::Relaxed);
        (word as u32, (word >> 32) as u32)
    }

    /// It does nothing to a rank that has not started.
    pub(crate) fn ask_to_flush(&self) {
        if self.identity().is_some() {
            self.flush_wanted.store(1, Ordering::Relaxed);
            self.bring_news();
        }
    }

    pub(crate) fn owes_flush(&self) -> bool {
        self.flush_wanted.load(Ordering::Acquire) != 0 && self.is_alive()
    }

    /// Flushes this rank's output if the agent has asked for that.
    pub fn flush_if_asked(&self) {
        if self.flush_wanted.load(Ordering::Relaxed) != 0 {
            rankwire_sys::host::flush_c_output();
            // Releases the output to the acquire in `owes_flush`.
            self.flush_wanted.store(0, Ordering::Release);
        }
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use std::sync::Arc;

    use rankwire_sys::sync::{UnsafeCell, race};

    use super::*;

    #[test]
    fn an_identity_is_seen_whole_or_not_at_all() {
        rankwire_sys::sync::check_model(|| {
            let page = Arc::new(Page::default());
            let theirs = page.clone();
            let reader = loom::thread::spawn(move || theirs.identity());
            page.announce(Identity { pid: 1, cookie_address: 2, cookie: 3 });
            assert!(
                reader.join().unwrap().is_none_or(|it| (it.pid, it.cookie_address, it.cookie) == (1, 2, 3))
            );
        });
    }

    #[test]
    fn news_is_there_when_it_is_taken() {
        race(
            |(page, news): &(Page, UnsafeCell<()>)| {
                news.with_mut(|_| ());
                page.bring_news();
            },
            |(page, news)| page.take_news().then(|| news.with(|_| ())),
            |(), _| true,
        );
    }

    /// A rank that has been asked to flush, and its output.
    struct Asked(Page, UnsafeCell<()>);

    impl Default for Asked {
        fn default() -> Asked {
            let page = Page::default();
            page.announce(Identity::own());
            page.ask_to_flush();
            Asked(page, UnsafeCell::default())
        }
    }

    #[test]
    fn the_output_is_there_once_no_flush_is_owed() {
        race(
            |Asked(page, output)| {
                output.with_mut(|_| ());
                page.flush_if_asked();
            },
            |Asked(page, output)| (!page.owes_flush()).then(|| output.with(|_| ())),
            |(), _| true,
        );
    }
}
