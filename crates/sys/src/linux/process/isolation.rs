//! Namespaces in which processes can be restored under their old numbers, also without root.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;
use std::{fs, io};

use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_change};
use rustix::process::{self, Signal};
use rustix::thread::{self, CapabilitySet, UnshareFlags};

fn unshare(flags: UnshareFlags) -> Result<(), Errno> {
    // SAFETY: no caller asks for a table of descriptors of its own.
    unsafe { thread::unshare_unsafe(flags) }
}

/// Returns in a new process, the first of a PID namespace. The caller stays behind to pass on its status.
/// The new process's monotonic clock starts from `clock`, if the kernel can do that. There must be one thread.
pub fn isolate(clock: Option<Duration>) -> io::Result<()> {
    let (user, group) = (process::geteuid().as_raw(), process::getegid().as_raw());
    let spaces = UnshareFlags::NEWPID | UnshareFlags::NEWNS;
    if unshare(spaces).is_err() {
        unshare(spaces | UnshareFlags::NEWUSER)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    // Without it, only `MPI_Wtime` goes on from the checkpoint.
    let _ = clock.map(set_clock);
    if let Some(child) = super::fork()? {
        let status = super::wait_for(child)?;
        crate::host::exit_now(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1));
    }
    process::set_parent_process_death_signal(Some(Signal::KILL))?;
    mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?;
    mount("proc", "/proc", "proc", MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC, None)?;
    // What was opened outside belongs to mounts that CRIU does not see from here, so no child may inherit it.
    close_all_on_exec()?;
    if !is_privileged() {
        // CRIU would use it to set the groups, which the namespace denies.
        thread::remove_capability_from_bounding_set(CapabilitySet::SETUID)?;
        thread::clear_ambient_capability_set()?;
        let sets = thread::capabilities(None)?;
        thread::set_capabilities(
            None,
            thread::CapabilitySets { inheritable: CapabilitySet::empty(), ..sets },
        )?;
    }
    Ok(())
}

/// But for the standard streams. `close_range` can do this only from Linux 5.11 on.
fn close_all_on_exec() -> io::Result<()> {
    for entry in fs::read_dir("/proc/self/fd")? {
        if let Some(number @ 3..) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) {
            // SAFETY: it closes nothing before an exec.
            unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}

/// For the children that we start from now on.
fn set_clock(clock: Duration) -> io::Result<()> {
    const OFFSETS: &str = "/proc/self/timens_offsets";
    let offset = fs::read_to_string(OFFSETS)?.split_whitespace().nth(1).and_then(|it| it.parse::<i64>().ok());
    let ahead = (clock.as_secs_f64() - crate::host::clock()).ceil() as i64;
    unshare(UnshareFlags::NEWTIME)?;
    fs::write(OFFSETS, format!("monotonic {} 0", offset.unwrap_or(0) + ahead))
}

/// Whether we are the machine's root, and not a namespace's.
pub fn is_privileged() -> bool {
    let maps_all = |map: String| map.split_whitespace().eq(["0", "0", "4294967295"]);
    crate::host::user() == 0 && fs::read_to_string("/proc/self/uid_map").map_or(true, maps_all)
}

/// The programs that this thread starts from now on have our powers over the namespace.
pub fn lend_capabilities() -> io::Result<()> {
    let sets = thread::capabilities(None)?;
    let is_allowed = |&one: &CapabilitySet| thread::capability_is_in_bounding_set(one) == Ok(true);
    let inheritable: CapabilitySet = sets.permitted.iter().filter(is_allowed).collect();
    thread::set_capabilities(None, thread::CapabilitySets { inheritable, ..sets })?;
    Ok(inheritable.iter().try_for_each(|one| thread::configure_capability_in_ambient_set(one, true))?)
}

/// The next process or thread of our namespace gets the first free number above this one.
pub fn number_processes_after(last: i32) -> io::Result<()> {
    fs::write("/proc/sys/kernel/ns_last_pid", last.to_string())
}
