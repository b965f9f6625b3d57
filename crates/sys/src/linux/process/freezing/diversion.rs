//! Keeping threads from their own code while nobody traces them.
//!
//! Anyone can end a stop with SIGCONT, and CRIU cannot save a thread that we trace. So each thread gets new
//! registers, with which it sleeps in `ppoll` with all signals blocked. Its own are given back later.
//! SIGCONT can still make CRIU give up halfway. That leaves a thread with CRIU's registers and a SIGPIPE, and
//! leading it back undoes both.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::ptr;
use std::time::{Duration, Instant};

use super::{Parked, children_of, family_of, held_signal, trace, trace_at, until};
use crate::process::maps::{Mapped, Maps};
use crate::process::state::{field, has_ended};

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

pub(super) const MOST_REGISTERS: usize = 64;
/// How long the code that CRIU has left in a thread gets to remove itself.
const CLEAN_UP: Duration = Duration::from_secs(1);
/// How much of each library is searched for the instruction.
const SEARCHED: u64 = 1 << 20;

/// A thread's number, its mask of signals and its registers.
pub type Diverted = (i32, u64, Vec<u64>);

/// Reads or writes them, and returns how many there are.
pub(super) fn move_registers(request: libc::c_uint, thread: i32, registers: &mut [u64]) -> io::Result<usize> {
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

/// Where a thread that has stopped at `counter` is to go on. The kernel aborts a restartable sequence that it
/// has interrupted, but cannot once the thread has been elsewhere.
fn outside_sequence(thread: i32, counter: u64) -> io::Result<u64> {
    const GET_RSEQ_CONFIGURATION: libc::c_uint = 0x420f;
    let mut configuration = [0u64; 3];
    // SAFETY: the request writes no more than the size that it is given. A kernel that lacks it writes nothing.
    let _ = unsafe {
        trace_at(
            GET_RSEQ_CONFIGURATION,
            thread,
            size_of_val(&configuration),
            configuration.as_mut_ptr().cast(),
        )
    };
    let area @ 1.. = configuration[0] else { return Ok(counter) };
    let memory = File::open(format!("/proc/{thread}/mem"))?;
    let word = |structure: u64, index: u64| {
        let mut bytes = [0; 8];
        memory
            .read_exact_at(&mut bytes, structure.wrapping_add(8 * index))
            .map(|()| u64::from_ne_bytes(bytes))
    };
    // These are the kernel's `struct rseq` and `struct rseq_cs`.
    let sequence @ 1.. = word(area, 1)? else { return Ok(counter) };
    let (start, len, abort) = (word(sequence, 1)?, word(sequence, 2)?, word(sequence, 3)?);
    Ok(if counter.wrapping_sub(start) < len { abort } else { counter })
}

impl Convention {
    /// Returns the thread's own state.
    fn divert(&self, thread: i32, instruction: u64) -> io::Result<Diverted> {
        let mut own = vec![0; MOST_REGISTERS];
        let count = move_registers(libc::PTRACE_GETREGSET, thread, &mut own)?;
        if count * size_of::<u64>() != size_of::<libc::user_regs_struct>() {
            return Err(io::Error::other("one of its processes is not a 64-bit program"));
        }
        own.truncate(count);
        own[self.counter] = outside_sequence(thread, own[self.counter])?;
        let (mask, mut registers) = (move_mask(libc::PTRACE_GETSIGMASK, thread, 0)?, own.clone());
        (registers[self.counter], registers[self.call]) = (instruction, libc::SYS_ppoll as u64);
        self.arguments.iter().for_each(|&place| registers[place] = 0);
        self.interrupted.iter().for_each(|&place| registers[place] = u64::MAX);
        set_state(&(thread, u64::MAX, registers)).map(|()| (thread, mask, own))
    }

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

/// Diverts a process and its descendants, but for one thread. It adds each to `diverted` as it goes, so that a
/// failure can be undone too.
pub fn divert(process: i32, spared: i32, diverted: &mut Vec<Diverted>) -> io::Result<()> {
    let convention = CONVENTION.ok_or(io::ErrorKind::Unsupported)?;
    let parked = Parked::all_but(process, spared)?;
    let living: Vec<_> = parked.0.iter().copied().filter(|&thread| !has_ended(thread)).collect();
    if let Some(&first) = living.first() {
        let instruction = convention.find_instruction(first)?;
        for thread in living {
            diverted.push(convention.divert(thread, instruction)?);
        }
    }
    drop(parked);
    // Parents come first: one that waits in `vfork` needs its child to go on, and a diverted one starts no more.
    children_of(process).into_iter().try_for_each(|child| divert(child, spared, diverted))
}

/// The threads go on where they were. They must not be stopped.
pub fn lead_back(root: i32, spared: i32, diverted: &[Diverted], has_criu_failed: bool) -> io::Result<()> {
    // Children come first, or they might be orphans by their turn.
    for process in family_of(root).into_iter().rev() {
        let start = Instant::now();
        let is_ours = || diverted.iter().any(|state| state.0 == process) && !has_ended(process);
        while has_criu_failed && is_ours() && !is_asleep(process) && start.elapsed() < CLEAN_UP {
            std::thread::sleep(Duration::from_millis(1));
        }
        let parked = Parked::all_but(process, spared)?;
        for state in diverted.iter().filter(|state| parked.0.contains(&state.0) && !has_ended(state.0)) {
            has_criu_failed.then(|| discard_sigpipe(state.0)).transpose()?;
            set_state(state)?;
        }
    }
    Ok(())
}

fn is_asleep(thread: i32) -> bool {
    let call = fs::read_to_string(format!("/proc/{thread}/syscall")).unwrap_or_default();
    call.starts_with(&format!("{} 0x0 ", libc::SYS_ppoll))
}

/// CRIU's code in a parked thread has raised it, by answering a CRIU that was gone.
fn discard_sigpipe(thread: i32) -> io::Result<()> {
    let bit = 1 << (libc::SIGPIPE - 1);
    let pending = || field(thread, "SigPnd").and_then(|set| u64::from_str_radix(&set, 16).ok()).unwrap_or(0);
    move_mask(libc::PTRACE_SETSIGMASK, thread, !bit)?;
    until(|| {
        let Ok(held) = held_signal(thread) else { return Ok(has_ended(thread)) };
        if held != libc::SIGPIPE && pending() & bit == 0 {
            return Ok(true);
        }
        // SAFETY: neither request reads or writes our memory. The first has the thread stop again at once.
        unsafe {
            (held == libc::SIGPIPE)
                .then(|| trace(libc::PTRACE_INTERRUPT, thread, ptr::null_mut()))
                .transpose()?;
            trace(libc::PTRACE_CONT, thread, ptr::null_mut()).map(|()| false)
        }
    })
}
