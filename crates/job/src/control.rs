//! The start of a host's shared file: facts about the job, a control page for each rank there, and the bulletin.
//!
//! The launcher's agent creates the file and its ranks inherit it. All zeroes is a valid state for
//! everything behind the header, so no rank waits for another at start-up.

mod heap;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use heap::{Heap, Need};
use rustix::fs::fstat;

use crate::bulletin::Bulletin;
pub use crate::page::Page;
use rankwire_sys::memory::{Mapping, PAGE_ALIGNMENT, Shareable, View, anonymous_file, clear, grow};
use rankwire_sys::sync::{AtomicU32, AtomicU64, Ordering};
use rankwire_sys::topology::{Machine, Topology};

/// Holds the number of the descriptor that a rank inherits: the file, or a socket over which it comes.
pub const FD_VARIABLE: &str = "PMI_RANKWIRE_FD";

/// Names the layout of all that a rank shares with its agent. The build derives it from the source.
pub(crate) const LAYOUT: u64 = digest(env!("SOURCE_DIGEST"));

pub const fn digest(decimal: &str) -> u64 {
    match u64::from_str_radix(decimal, 10) {
        Ok(digest) => digest,
        Err(_) => panic!("the build script gives a number"),
    }
}

#[cfg_attr(loom, derive(Default))]
#[repr(C, align(128))]
struct Header {
    /// It must stay first, for other builds to find.
    layout: AtomicU64,
    /// A digest for each of [`Terms`]; zero until the first rank states it.
    terms: [AtomicU64; 3],
    heap_taken: AtomicU64,
    /// The job's number, which is public, and its secret.
    job: [AtomicU64; 3],
    ranks: AtomicU32,
    agent: AtomicU32,
    machine: [AtomicU64; Machine::WORDS],
}

/// What all ranks of a host must have in common.
#[derive(Clone, Copy)]
pub enum Terms {
    Build,
    Processor,
    Settings,
}

// SAFETY: atomic integers only.
unsafe impl Shareable for Header {}

impl Header {
    fn write(&self, ranks: usize, machine: Machine) {
        self.ranks.store(ranks as u32, Ordering::Relaxed);
        for (field, word) in self.machine.iter().zip(machine.to_words()) {
            field.store(word, Ordering::Relaxed);
        }
        self.agent.store(std::process::id(), Ordering::Relaxed);
        self.job.iter().for_each(|word| word.store(rankwire_sys::host::random(), Ordering::Relaxed));
        // Releases the header to the acquire in `is_for`.
        self.layout.store(LAYOUT, Ordering::Release);
    }

    /// Whether this build has written it, for so many ranks.
    fn is_for(&self, ranks: usize) -> bool {
        self.layout.load(Ordering::Acquire) == LAYOUT && self.ranks.load(Ordering::Relaxed) as usize == ranks
    }
}

pub struct Control {
    file: OwnedFd,
    mapping: Arc<Mapping>,
    header: View<Header>,
    pages: View<[Page]>,
}

fn bulletin_offset(ranks: usize) -> usize {
    (size_of::<Header>() + ranks * size_of::<Page>()).next_multiple_of(PAGE_ALIGNMENT)
}

fn control_len(ranks: usize) -> usize {
    (bulletin_offset(ranks) + Bulletin::len(ranks)).next_multiple_of(PAGE_ALIGNMENT)
}

impl Control {
    /// The topology has the CPUs that the ranks may use between them. They are taken to be spread evenly over those.
    pub fn create(ranks: usize, topology: &Topology) -> io::Result<Control> {
        let control = Control::map(anonymous_file(control_len(ranks))?, ranks)?;
        for (rank, page) in control.pages.iter().enumerate() {
            page.set_place(topology.place_of_rank(rank, ranks));
        }
        control.header.write(ranks, topology.machine());
        Ok(control)
    }

    /// Makes the file as new, for the ranks' next program. No rank may be using it.
    pub fn renew(&self) -> io::Result<()> {
        let (machine, places) = (self.machine(), Vec::from_iter(self.pages.iter().map(Page::place)));
        clear(self.fd())?;
        self.pages.iter().zip(places).for_each(|(page, place)| page.set_place(place));
        self.header.write(self.pages.len(), machine);
        Ok(())
    }

    /// The file that our launcher passed down, if this process has one.
    pub fn inherited() -> Option<Control> {
        rankwire_sys::process::take_inherited(FD_VARIABLE, |file| Control::of_file(file).ok())
    }

    /// Whether our launcher has passed down a file that [`Control::inherited`] has refused.
    pub fn is_of_another_build() -> bool {
        let number = std::env::var(FD_VARIABLE).ok().and_then(|number| number.parse().ok());
        let file = number.and_then(|number| rankwire_sys::process::copy_descriptor(number).ok());
        file.is_some_and(|file| rustix::fs::fcntl_get_seals(&file).is_ok())
    }

    /// The same as [`Control::open`], for as many ranks as the file says.
    pub fn of_file(file: OwnedFd) -> io::Result<Control> {
        let mut ranks = [0; 4];
        rustix::io::pread(&file, &mut ranks, std::mem::offset_of!(Header, ranks) as u64)?;
        Control::open(file, u32::from_ne_bytes(ranks) as usize)
    }

    /// Opens a file that another process created.
    pub fn open(file: OwnedFd, ranks: usize) -> io::Result<Control> {
        let foreign =
            || io::Error::other("the shared memory belongs to another job, or to another build of Rankwire");
        if (fstat(&file)?.st_size as u64) < control_len(ranks) as u64 {
            return Err(foreign());
        }
        let control = Control::map(file, ranks)?;
        control.header.is_for(ranks).then_some(control).ok_or_else(foreign)
    }

    fn map(file: OwnedFd, ranks: usize) -> io::Result<Control> {
        let mapping = Mapping::new(file.as_fd(), 0, control_len(ranks))?;
        Ok(Control {
            file,
            header: mapping.view(0),
            pages: mapping.slice(size_of::<Header>(), ranks),
            mapping,
        })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    /// The memory behind [`Control::pages`].
    pub fn mapping(&self) -> &Arc<Mapping> {
        &self.mapping
    }

    pub fn pages(&self) -> &View<[Page]> {
        &self.pages
    }

    pub fn bulletin(&self) -> Bulletin {
        Bulletin::at(&self.mapping, bulletin_offset(self.pages.len()), self.pages.clone())
    }

    pub fn machine(&self) -> Machine {
        Machine::from_words(self.header.machine.each_ref().map(|word| word.load(Ordering::Relaxed)))
    }

    /// The process that created the file. Under our launcher, the ancestor of every rank.
    pub fn agent(&self) -> u32 {
        self.header.agent.load(Ordering::Relaxed)
    }

    /// A number that names the job on this machine, and a secret that others must know to talk to it.
    pub fn job(&self) -> [u64; 3] {
        self.header.job.each_ref().map(|word| word.load(Ordering::Relaxed))
    }

    /// Whether `digest` is what every earlier caller stated.
    pub fn agree_on(&self, terms: Terms, digest: u64) -> bool {
        let stated = &self.header.terms[terms as usize];
        let earlier = stated.compare_exchange(0, digest | 1, Ordering::Relaxed, Ordering::Relaxed);
        earlier.is_ok() || earlier == Err(digest | 1)
    }

    /// Makes room for `len` bytes behind the control pages, and returns their offset, and the heap that
    /// follows them. Every rank must ask for the same length.
    pub fn into_heap(self, len: usize) -> io::Result<(usize, Heap)> {
        let start = control_len(self.pages.len());
        grow(self.fd(), start + len)?;
        Ok((start, Heap::new(self.file, start + len, self.header.map(|header| &header.heap_taken))))
    }

    /// Asks the ranks that wait in MPI to flush their standard output, before they are killed.
    pub fn flush_ranks(&self, patience: Duration) {
        self.pages.iter().for_each(Page::ask_to_flush);
        let deadline = Instant::now() + patience;
        while self.pages.iter().any(Page::owes_flush) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_micros(500));
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn only_a_control_file_for_as_many_ranks_opens() {
        let control = Control::create(3, &Topology::flat(2)).unwrap();
        let open = |ranks| Control::open(control.fd().try_clone_to_owned().unwrap(), ranks);
        assert_eq!(open(3).unwrap().machine(), Topology::flat(2).machine());
        assert!(open(2).is_err() && open(1000).is_err());
        assert!(Control::open(anonymous_file(control_len(3)).unwrap(), 3).is_err());
    }

    #[test]
    fn the_file_of_another_build_is_refused() {
        let control = Control::create(2, &Topology::flat(2)).unwrap();
        control.header.layout.store(LAYOUT + 1, Ordering::Relaxed);
        let refusal = Control::of_file(control.file).err().unwrap();
        assert!(refusal.to_string().contains("another build"));
    }

    #[test]
    fn extents_that_ranks_take_at_once_are_apart_and_all_within_the_file() {
        let control = Control::create(4, &Topology::flat(4)).unwrap();
        std::thread::scope(|scope| {
            for _ in 0..4 {
                let own = Control::of_file(control.file.try_clone().unwrap()).unwrap();
                scope.spawn(move || {
                    let (_, heap) = own.into_heap(0).unwrap();
                    for _ in 0..200 {
                        let extent = heap.map(heap.take(8, Need::Vital).unwrap(), 8).unwrap();
                        assert_eq!(extent.view::<AtomicU64>(0).swap(1, Ordering::Relaxed), 0);
                    }
                });
            }
        });
    }

    #[test]
    fn the_first_terms_stand_even_if_they_are_zero() {
        let control = Control::create(2, &Topology::flat(2)).unwrap();
        assert_eq!([0, 6, 0].map(|terms| control.agree_on(Terms::Settings, terms)), [true, false, true]);
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;

    #[test]
    fn a_header_is_whole_once_it_has_its_layout() {
        rankwire_sys::sync::race(
            |header: &Header| header.write(3, Topology::flat(2).machine()),
            |header| header.is_for(3).then(|| header.agent.load(Ordering::Relaxed)),
            |(), agent| agent != Some(0),
        );
    }
}
