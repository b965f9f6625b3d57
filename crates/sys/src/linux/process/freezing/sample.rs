//! What an unwinder needs of a thread in another process.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::{io, ptr};

use super::diversion::{MOST_REGISTERS, move_registers};
use super::{Parked, held_signal, trace, until};
use crate::process::Maps;

/// Deeper frames are cut off.
const MOST_STACK: usize = 1 << 20;
/// The places in the kernel's `user_regs_struct` of the counter, the stack pointer, the frame pointer and the link register.
const PLACES: [usize; 4] = if cfg!(target_arch = "aarch64") { [32, 31, 29, 30] } else { [16, 19, 4, 16] };

pub struct Sample {
    pub counter: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
    /// Where there is no link register, it is the counter.
    pub link: u64,
    /// Where `stack` begins. That is above the stack pointer if the stack has overflowed.
    start: u64,
    stack: Vec<u8>,
}

/// The counter and the stack pointer of a thread that sleeps in the kernel.
fn asleep_at(process: i32) -> Option<[u64; 2]> {
    let line = fs::read_to_string(format!("/proc/{process}/syscall")).ok()?;
    let mut words =
        line.split_whitespace().rev().map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    Some([words.next()??, words.next()??])
}

impl Sample {
    /// Of a process's first thread. One that runs is stopped meanwhile. One that sleeps is not, since some system calls
    /// would then fail. Its frame pointer stays unknown.
    pub fn take(process: i32) -> io::Result<Sample> {
        if let Some([counter, stack_pointer]) = asleep_at(process) {
            return Sample::read(process, [counter, stack_pointer, 0, counter]);
        }
        let mut parked = Parked(Vec::new());
        // SAFETY: neither request reads or writes our memory.
        unsafe {
            trace(libc::PTRACE_SEIZE, process, ptr::null_mut())?;
            parked.0.push(process);
            trace(libc::PTRACE_INTERRUPT, process, ptr::null_mut())?;
        }
        until(|| Ok(held_signal(process).is_ok() || crate::process::state::has_ended(process)))?;
        Sample::of_stopped(process)
    }

    /// Of a thread that this one traces.
    pub(super) fn of_stopped(thread: i32) -> io::Result<Sample> {
        let mut registers = [0; MOST_REGISTERS];
        move_registers(libc::PTRACE_GETREGSET, thread, &mut registers)?;
        Sample::read(thread, PLACES.map(|place| registers[place]))
    }

    fn read(thread: i32, [counter, stack_pointer, frame_pointer, link]: [u64; 4]) -> io::Result<Sample> {
        let above =
            Maps::of(thread).0.into_iter().find(|it| it.is_writable && it.addresses.end > stack_pointer);
        let (start, mut stack) =
            (above.map_or(0, |it| it.addresses.start).max(stack_pointer), vec![0; MOST_STACK]);
        let len = File::open(format!("/proc/{thread}/mem"))?.read_at(&mut stack, start).unwrap_or(0);
        stack.truncate(len);
        Ok(Sample { counter, stack_pointer, frame_pointer, link, start, stack })
    }

    /// What the stack holds at that address.
    pub fn word(&self, address: u64) -> Option<u64> {
        self.stack
            .get(address.wrapping_sub(self.start) as usize..)?
            .first_chunk()
            .copied()
            .map(u64::from_ne_bytes)
    }
}
