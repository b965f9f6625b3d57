//! Finding the driver, and asking it whose an address is.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::{
    AtomicBool, AtomicPtr, AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use rankwire_sys::addresses::{self, heap, main_stack};
use rankwire_sys::libraries;
use rankwire_sys::mutex::lock;
use rankwire_tuning::Gpu;
use rankwire_tuning::fixed::{LEAST_CHECKED, MOST_PROBES};

use crate::context::Device;
use crate::cuda::Cuda;
use crate::driver::{Attributes, Driver};

static TUNING: OnceLock<Gpu> = OnceLock::new();
static DRIVER: OnceLock<Box<dyn Driver>> = OnceLock::new();
static NOT_WATCHING: AtomicUsize = AtomicUsize::new(1);
/// A word that is zero while the driver is installed, and the program cannot have loaded it.
static NEWS: AtomicPtr<AtomicUsize> = AtomicPtr::new(ptr::from_ref(&NOT_WATCHING).cast_mut());
static IS_IN_USE: AtomicBool = AtomicBool::new(false);
/// The longest buffers that the shortest paths take: those of tiny messages, and all others.
const LONGEST: [usize; 2] = [32, i32::MAX as usize];
/// Shorter buffers are taken for the host's. Each is at most one more than its `LONGEST`, so one comparison tests both.
static LOOK_FROM: [AtomicUsize; 2] = [AtomicUsize::new(LONGEST[0] + 1), AtomicUsize::new(LONGEST[1] + 1)];
/// The start and the length of the heap and of the main stack. A start never moves, so threads may race on them.
static OWN: [[AtomicUsize; 2]; 2] = [const { [const { AtomicUsize::new(0) }; 2] }; 2];

/// An allocation in device or managed memory.
pub struct Allocation {
    pub device: Device,
    pub range: Range<usize>,
    /// Whether no array can go on beyond its end, as one that is mapped in pieces can.
    pub is_whole: bool,
}

/// Gets ready for the driver if it `may`, whenever the program loads that. `is_strict` has every buffer looked at even so.
pub fn start(tuning: &Gpu, may: bool, is_strict: bool) {
    TUNING.get_or_init(|| *tuning);
    for ([start, len], range) in OWN.iter().zip([heap(), main_stack()]) {
        start.store(range.start, Relaxed);
        len.store(range.len(), Relaxed);
    }
    let is_installed = may && Cuda::is_installed();
    look_from(if is_installed || is_strict { 1 } else { LEAST_CHECKED });
    // Many programs on a machine with GPUs use none. Until one loads another library, it cannot have started to.
    match is_installed.then(libraries::watch).flatten() {
        Some(word) if !(is_strict || libraries::is_loaded(Cuda::LIBRARY)) => {
            NEWS.store(ptr::from_ref(word).cast_mut(), Relaxed)
        }
        _ => _ = has_driver(is_installed),
    }
}

fn look_from(len: usize) {
    LOOK_FROM.iter().for_each(|least| _ = least.fetch_min(len, Relaxed));
}

/// It looks again if it `may`, since the program may have loaded one from outside the loader's path.
pub fn has_driver(may: bool) -> bool {
    static LOADING: Mutex<()> = Mutex::new(());
    let _alone = lock(&LOADING);
    if DRIVER.get().is_none()
        && may
        && let Some(cuda) = Cuda::load()
    {
        DRIVER.get_or_init(|| Box::new(cuda));
        look_from(1);
        NEWS.store(ptr::from_ref(&NOT_WATCHING).cast_mut(), Release);
    }
    DRIVER.get().is_some()
}

pub(crate) fn driver() -> Option<&'static dyn Driver> {
    if !ptr::eq(NEWS.load(Acquire), &NOT_WATCHING) && has_news() {
        has_driver(true);
    }
    DRIVER.get().map(|driver| &**driver)
}

/// Whether there can be any device memory: the program has started the driver.
pub fn is_started() -> bool {
    driver().is_some_and(Driver::is_started)
}

/// Gives back the device memory that we hold, and that of others.
pub fn finish() {
    for device in Device::all() {
        lock(&device.context().mappings).clear();
        device.unmap_unused();
        device.keep_spares_within(0);
    }
}

/// Whether any buffer has been in device memory yet.
#[inline(always)]
pub fn is_in_use() -> bool {
    IS_IN_USE.load(Relaxed)
}

/// Whether a buffer of that length is worth a look, wherever it lies.
#[inline(always)]
pub fn needs_a_look(len: usize) -> bool {
    len >= LOOK_FROM[1].load(Relaxed)
}

/// Whether a buffer needs no look, and has at most `longest` bytes. That is one of two constants.
#[inline(always)]
pub fn is_plain_within(longest: usize, len: usize) -> bool {
    let class = usize::from(longest != LONGEST[0]);
    assert!(longest == LONGEST[class]);
    let is_below = len < LOOK_FROM[class].load(Relaxed);
    if is_below {
        // SAFETY: it starts at one more than that, and only falls.
        unsafe { std::hint::assert_unchecked(len <= longest) };
    }
    is_below
}

#[inline(always)]
fn has_news() -> bool {
    // SAFETY: both words that it may point to last for good.
    unsafe { &*NEWS.load(Relaxed) }.load(Relaxed) != 0
}

/// It is a few instructions, where the driver's answer takes hundreds. A long buffer is still worth a closer look.
#[inline(always)]
pub fn is_surely_host(address: usize, len: usize) -> bool {
    !has_news() && len < LEAST_CHECKED || is_own(address)
}

#[inline(always)]
fn is_own(address: usize) -> bool {
    OWN.iter().any(|[start, len]| address.wrapping_sub(start.load(Relaxed)) < len.load(Relaxed))
}

/// `None` for host memory. It starts no context.
pub fn locate(address: usize) -> Option<Allocation> {
    if !has_news() || is_own(address) {
        return None;
    }
    let (driver, tuning) = (driver()?, TUNING.get()?);
    let Attributes { context, range, has_ipc_handle, is_synchronous, .. } = driver.attributes(address)?;
    let device = Device::of(driver, tuning, context);
    if !is_in_use() {
        IS_IN_USE.store(true, Relaxed);
    }
    // `cudaMemcpy` and `cudaMemset` may return before their data has landed, and our stream does not wait for them.
    if !is_synchronous && let Ok(_current) = device.enter() {
        let _ = driver.make_synchronous(address);
        await_default_stream(driver, tuning.settling);
    }
    Some(Allocation { device, range, is_whole: has_ipc_handle })
}

/// The stream may also have a long kernel, or one that waits for this very call. That costs the time limit only once.
fn await_default_stream(driver: &dyn Driver, longest: Duration) {
    static HAS_GIVEN_UP: AtomicBool = AtomicBool::new(false);
    let start = Instant::now();
    // A few looks in a row, so that a thread that has lost its core does not give up at its first.
    while (0..4).all(|_| driver.is_default_stream_busy()) {
        if HAS_GIVEN_UP.load(Relaxed) || start.elapsed() > longest {
            return HAS_GIVEN_UP.store(true, Relaxed);
        }
    }
    HAS_GIVEN_UP.store(false, Relaxed);
}

/// Whether an address that is not a device's would fault, in a buffer of that length. It takes a system call, unless its
/// page has passed before. So short buffers pass unchecked for as long as most are in new pages.
pub fn is_unreadable(address: usize, len: usize) -> bool {
    static PASSED: [AtomicUsize; 1021] = [const { AtomicUsize::new(usize::MAX) }; _];
    /// It rises with each new page, and falls with each known one.
    static MISSES: AtomicUsize = AtomicUsize::new(0);
    const UNPROBED: usize = 1 << 63;
    let (page, misses) = (address >> 12, MISSES.load(Relaxed));
    let (passed, is_long) = (&PASSED[page % PASSED.len()], len >= LEAST_CHECKED);
    if is_surely_host(address, len) || passed.load(Relaxed) & if is_long { !0 } else { !UNPROBED } == page {
        if misses > 0 {
            MISSES.store(misses - 1, Relaxed);
        }
        return false;
    }
    // The heap may have grown.
    OWN[0][1].store(heap().len(), Relaxed);
    MISSES.store(MOST_PROBES.min(misses + 2), Relaxed);
    let is_probed = is_long || misses + 2 < MOST_PROBES;
    if is_probed && addresses::is_unreadable(address) {
        return true;
    }
    passed.store(if is_probed { page } else { page | UNPROBED }, Relaxed);
    false
}
