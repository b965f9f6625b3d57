//! Affinity masks of any width. The kernel refuses to fill one that is narrower than its own, and libc's has 1,024 bits.

use std::ffi::c_ulong;
use std::io;

const BITS: usize = c_ulong::BITS as usize;
/// Far above the kernel's largest `NR_CPUS`, which is 8,192.
const MOST_CPUS: usize = 1 << 16;

pub struct Mask(Vec<c_ulong>);

impl Mask {
    pub fn of_cpus(cpus: &[usize]) -> Mask {
        let mut words = vec![0; cpus.iter().max().map_or(0, |last| last / BITS) + 1];
        cpus.iter().for_each(|cpu| words[cpu / BITS] |= 1 << (cpu % BITS));
        Mask(words)
    }

    /// That of a thread of any process, or of this thread for 0.
    pub fn of_thread(thread: i32) -> io::Result<Mask> {
        let mut words = vec![0; MOST_CPUS / BITS];
        // SAFETY: it writes no more than the bytes that it is told of.
        if unsafe { libc::sched_getaffinity(thread, size_of_val(&words[..]), words.as_mut_ptr().cast()) } != 0
        {
            return Err(io::Error::last_os_error());
        }
        words.truncate(words.iter().rposition(|&word| word != 0).unwrap_or(0) + 1);
        Ok(Mask(words))
    }

    /// It allocates nothing, so a child may call it between `fork` and `exec`.
    pub fn apply_to(&self, thread: i32) -> io::Result<()> {
        // SAFETY: it reads no more than the bytes that it is told of.
        match unsafe { libc::sched_setaffinity(thread, size_of_val(&self.0[..]), self.0.as_ptr().cast()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    pub fn cpus(&self) -> Vec<usize> {
        (0..self.0.len() * BITS).filter(|cpu| self.0[cpu / BITS] >> (cpu % BITS) & 1 != 0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_holds_cpus_beyond_1024() {
        let cpus = [0, 63, 64, 1023, 1024, 8191];
        assert_eq!(Mask::of_cpus(&cpus).cpus(), cpus);
    }
}
