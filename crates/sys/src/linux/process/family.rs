//! A process's children and their descendants.

use std::ffi::CStr;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::{fs, io};

use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};

use super::state::stat_field;

/// Splits this process in two, and returns the child's id in the parent. It is for the start of
/// `main`: a lock that another thread held would stay locked in the child.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the child gets a copy of all memory. At worst it waits forever for a thread it lacks.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        pid => Ok(Pid::from_raw(pid)),
    }
}

/// Makes orphaned descendants our children, so that none can slip away.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// Moves to a session and a name of our own, out of reach of signals aimed at our parent's.
pub fn stand_apart(name: &CStr) -> io::Result<()> {
    process::setsid()?;
    // Where a sandbox hides our memory, only `pkill -f` can tell.
    let _ = replace_command_line(name.to_bytes());
    Ok(rustix::thread::set_name(name)?)
}

/// The arguments are lost, also to `std::env::args`.
fn replace_command_line(text: &[u8]) -> Option<()> {
    const ARG_START: usize = 48;
    let (start, end): (usize, usize) = (stat_field("self", ARG_START)?, stat_field("self", ARG_START + 1)?);
    let len = end.checked_sub(start + 1)?;
    let line: Vec<_> = text.iter().copied().chain(std::iter::repeat(0)).take(len).collect();
    fs::File::options().write(true).open("/proc/self/mem").ok()?.write_all_at(&line, start as u64).ok()
}

/// Sends a signal to a child that has not been reaped. One that changed its user may be immune.
pub fn signal_child(child: Pid, signal: Signal) {
    let _ = process::kill_process(child, signal);
}

/// Sends a signal to the process group that a child has founded.
pub fn signal_group(founder: Pid, signal: Signal) {
    let _ = process::kill_process_group(founder, signal);
}

/// Collects a child that has ended, if there is one. Other threads keep the children that they have started.
pub fn reap() -> Option<(Pid, ExitStatus)> {
    let options = WaitOptions::NOHANG | WaitOptions::from_bits_retain(libc::__WNOTHREAD as u32);
    // A child that another thread traces reports its stops here too.
    let (pid, status) = std::iter::from_fn(|| process::wait(options).ok()?).find(|(_, it)| !it.stopped())?;
    Some((pid, ExitStatus::from_raw(status.as_raw())))
}

pub fn wait_for(child: Pid) -> io::Result<ExitStatus> {
    let ended = rustix::io::retry_on_intr(|| process::waitpid(Some(child), WaitOptions::empty()))?;
    Ok(ExitStatus::from_raw(ended.map_or(0, |(_, status)| status.as_raw())))
}

/// Whether any child is running or waits to be reaped.
pub fn has_children() -> bool {
    is_ours(WaitId::All)
}

pub fn is_child(pid: Pid) -> bool {
    is_ours(WaitId::Pid(pid))
}

/// The name of a child that is none of these.
pub fn child_besides(known: &[Pid]) -> Option<String> {
    let child = has_children().then(children)?.find(|pid| !known.contains(pid))?;
    let name = fs::read(format!("/proc/{}/comm", child.as_raw_nonzero())).unwrap_or_default();
    Some(String::from_utf8_lossy(name.trim_ascii_end()).into())
}

/// Kills and reaps our children, then the orphans that they leave us, until none is left.
pub fn kill_descendants() {
    kill_descendants_besides(&[]);
}

/// Leaves these children alone, and their own descendants with them.
pub fn kill_descendants_besides(spared: &[Pid]) {
    while has_children() {
        let killed: Vec<_> = children()
            // A child's id cannot be reused before we reap it, so this never hits a stranger.
            .filter(|pid| !spared.contains(pid) && process::kill_process(*pid, Signal::KILL).is_ok())
            .collect();
        if killed.is_empty() {
            return;
        }
        for pid in killed {
            let _ = process::waitpid(Some(pid), WaitOptions::empty());
        }
    }
}

fn children() -> impl Iterator<Item = Pid> {
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    processes
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .filter(|&pid| is_child(pid))
}

fn is_ours(id: WaitId<'_>) -> bool {
    process::waitid(id, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}
