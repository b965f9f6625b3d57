//! Keeping threads from their own code while nobody traces them.
//!
//! Anyone can end a stop with SIGCONT, and CRIU cannot save a thread that we trace. So each thread gets new
//! registers, with which it sleeps in `ppoll` with all signals blocked. Its own are given back later.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::{Parked, trace_at};
use crate::process::maps::{Mapped, Maps};

/// How a system call is made. The numbers are places in the kernel's `user_regs_struct`.
struct Convention {
    instruction: &'static [u8],
    alignment: usize,
    counter: usize,
    call: usize,
    arguments: [usize; 4],
    /// The call that was interrupted, which the kernel would begin again.
    interrupted: Option<usize>,
}

const CONVENTION: Option<Convention> = if cfg!(target_arch = "x86_64") {
    let (instruction, arguments) = (&[0x0f, 0x05], [14, 13, 12, 7]);
    Some(Convention { instruction, alignment: 1, counter: 16, call: 10, arguments, interrupted: Some(15) })
} else if cfg!(target_arch = "aarch64") {
    let (instruction, arguments) = (&[0x01, 0, 0, 0xd4], [0, 1, 2, 3]);
    Some(Convention { instruction, alignment: 4, counter: 32, call: 8, arguments, interrupted: None })
} else {
    None
};

const MOST_REGISTERS: usize = 64;
/// How much of each library is searched for the instruction.
const SEARCHED: u64 = 1 << 20;

/// A thread's number, its mask of signals and its registers.
pub type Diverted = (i32, u64, Vec<u64>);

/// Reads or writes them, and returns how many there are.
fn move_registers(request: libc::c_uint, thread: i32, registers: &mut [u64]) -> io::Result<usize> {
    let mut piece = libc::iovec { iov_base: registers.as_mut_ptr().cast(), iov_len: size_of_val(registers) };
    // SAFETY: both requests take an `iovec`, and stay within its length.
    unsafe { trace_at(request, thread, libc::NT_PRSTATUS as usize, (&raw mut piece).cast()) }?;
    Ok(piece.iov_len / size_of::<u64>())
}

fn move_mask(request: libc::c_uint, thread: i32, mut mask: u64) -> io::Result<u64> {
    // SAFETY: both requests take the size of a mask, and its address.
    unsafe { trace_at(request, thread, size_of::<u64>(), (&raw mut mask).cast()) }.map(|()| mask)
}

fn set_state((thread, mask, registers): &Diverted) -> io::Result<()> {
    move_registers(libc::PTRACE_SETREGSET, *thread, &mut registers.clone())?;
    move_mask(libc::PTRACE_SETSIGMASK, *thread, *mask).map(drop)
}

impl Convention {
    /// In the code of a file, which a restart maps at the same place.
    fn find_instruction(&self, process: i32) -> io::Result<u64> {
        let memory = File::open(format!("/proc/{process}/mem"))?;
        let search = |&Mapped { addresses: Range { start, end }, .. }: &Mapped| {
            let mut code = vec![0; (end - start).min(SEARCHED) as usize];
            memory.read_exact_at(&mut code, start).ok()?;
            let mut places = code.windows(self.instruction.len()).step_by(self.alignment);
            Some(start + (places.position(|bytes| bytes == self.instruction)? * self.alignment) as u64)
        };
        // The loader comes last, and is short.
        let found = Maps::of(process)
            .0
            .iter()
            .rev()
            .filter(|it| it.is_executable && it.path.is_absolute())
            .find_map(search);
        found.ok_or_else(|| io::Error::other("its code has no system call"))
    }
}

impl Parked {
    /// Adds each thread to `diverted` as it goes, so that a failure can be undone too.
    pub fn divert(&self, process: i32, diverted: &mut Vec<Diverted>) -> io::Result<()> {
        let convention = CONVENTION.ok_or(io::ErrorKind::Unsupported)?;
        let instruction = convention.find_instruction(process)?;
        for &thread in self.0.iter().filter(|&&thread| !crate::process::state::has_ended(thread)) {
            let mut registers = vec![0; MOST_REGISTERS];
            let count = move_registers(libc::PTRACE_GETREGSET, thread, &mut registers)?;
            registers.truncate(count);
            diverted.push((thread, move_mask(libc::PTRACE_GETSIGMASK, thread, 0)?, registers.clone()));
            (registers[convention.counter], registers[convention.call]) =
                (instruction, libc::SYS_ppoll as u64);
            convention.arguments.iter().for_each(|&place| registers[place] = 0);
            convention.interrupted.iter().for_each(|&place| registers[place] = u64::MAX);
            set_state(&(thread, u64::MAX, registers))?;
        }
        Ok(())
    }

    /// They go on where they were once this is dropped.
    pub fn lead_back(&self, diverted: &[Diverted]) -> io::Result<()> {
        diverted.iter().try_for_each(set_state)
    }
}
