//! Starts programs.
//!
//! `std::process::Command` must `fork` to run code in the child, and copying the page tables is a
//! good part of a short job. Here the child borrows the parent's memory until it execs.

use std::convert::Infallible;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::{io, ptr};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitOptions};

use super::signals;
use crate::cpu::Mask;

const STACK_SIZE: usize = 64 << 10;

/// Everything that a new process is started with.
pub struct Program<'a> {
    pub path: &'a CStr,
    /// With the program's name first.
    pub arguments: &'a [CString],
    /// Entries of the form `NAME=value`.
    pub environment: &'a [&'a CStr],
    pub directory: Option<&'a CStr>,
    /// Descriptors and the numbers that they get in the child, assigned in this order.
    pub descriptors: &'a [(BorrowedFd<'a>, RawFd)],
    /// The CPUs that it may use, if not all of ours.
    pub cpus: Option<&'a [usize]>,
    pub group: Group,
    /// It starts with no other signal blocked.
    pub blocked: Option<Signal>,
}

/// The process group of a new process.
#[derive(Clone, Copy)]
pub enum Group {
    Ours,
    New,
    /// The one that this child has founded.
    Of(Pid),
    /// That of a new session, as CRIU needs. It does not end with our thread, so we must be a namespace's first process.
    Session,
}

/// Starts programs that are killed when the thread that started them ends.
pub struct Spawner {
    stack: Box<[MaybeUninit<u8>]>,
    original_limit: Rlimit,
}

/// What the parent lends to the child.
struct Handoff<'a> {
    program: &'a Program<'a>,
    arguments: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    mask: Option<Mask>,
    descriptor_limit: Rlimit,
    parent: Pid,
    error: Option<io::Error>,
}

impl Spawner {
    /// Raises this process's limit on descriptors as far as it may go. Children get the old limit.
    pub fn new() -> io::Result<Self> {
        let original_limit = process::getrlimit(Resource::Nofile);
        process::setrlimit(Resource::Nofile, Rlimit { current: original_limit.maximum, ..original_limit })?;
        Ok(Self { stack: Box::new_uninit_slice(STACK_SIZE), original_limit })
    }

    /// How many descriptors this process may have open.
    pub fn descriptor_limit(&self) -> u64 {
        self.original_limit.maximum.unwrap_or(u64::MAX)
    }

    /// Returns once the program runs, or with the reason why it cannot.
    pub fn spawn(&mut self, program: &Program<'_>) -> io::Result<Pid> {
        let mut handoff = Handoff {
            program,
            arguments: program.arguments.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect(),
            environment: program.environment.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect(),
            mask: program.cpus.map(Mask::of_cpus),
            descriptor_limit: self.original_limit,
            parent: process::getpid(),
            error: None,
        };
        let top = self.stack.as_mut_ptr_range().end.map_addr(|address| address & !15);
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: the child has a stack of its own, and this thread sleeps until the child has exec'd
        // or exited, so the child has `handoff` to itself. It neither allocates nor takes a lock.
        let pid = check(unsafe { libc::clone(child, top.cast(), flags, (&raw mut handoff).cast()) })?;
        let pid = Pid::from_raw(pid).expect("the parent is told a positive process id");
        match handoff.error {
            None => Ok(pid),
            Some(error) => {
                process::waitpid(Some(pid), WaitOptions::empty())?;
                Err(error)
            }
        }
    }
}

extern "C" fn child(handoff: *mut c_void) -> c_int {
    // SAFETY: `spawn` passes its `Handoff`, and does not run while we do.
    let handoff = unsafe { &mut *handoff.cast::<Handoff<'_>>() };
    let Err(error) = exec(handoff);
    handoff.error = Some(error);
    127
}

fn exec(handoff: &Handoff<'_>) -> io::Result<Infallible> {
    let program = handoff.program;
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    if process::getppid() != Some(handoff.parent) {
        return Err(io::ErrorKind::Interrupted.into());
    }
    match program.group {
        Group::Ours => {}
        Group::Session => process::setsid().and_then(|_| process::set_parent_process_death_signal(None))?,
        Group::New => process::setpgid(None, None)?,
        Group::Of(founder) => process::setpgid(None, Some(founder))?,
    }
    for &(fd, number) in program.descriptors {
        if fd.as_raw_fd() == number {
            fcntl_setfd(fd, FdFlags::empty())?;
        } else {
            // SAFETY: the child has its own table of descriptors, so this closes none of the parent's.
            check(unsafe { libc::dup2(fd.as_raw_fd(), number) })?;
        }
    }
    if let Some(directory) = program.directory {
        process::chdir(directory)?;
    }
    if let Some(mask) = &handoff.mask {
        mask.apply_to(0)?;
    }
    process::setrlimit(Resource::Nofile, handoff.descriptor_limit)?;
    // Rust's runtime ignores SIGPIPE, and a C program does not expect to inherit that.
    signals::restore(Signal::PIPE);
    signals::block_only(program.blocked);
    // SAFETY: both lists hold live C strings and end with a null pointer.
    unsafe { libc::execve(program.path.as_ptr(), handoff.arguments.as_ptr(), handoff.environment.as_ptr()) };
    Err(io::Error::last_os_error())
}

fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}
