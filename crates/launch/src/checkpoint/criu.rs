//! Running CRIU.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, thread};

use rankwire_sys::memory::anonymous_file;
use rankwire_sys::process::{self, Group, Pid, Program, Signal, Spawner};
use serde::{Deserialize, Serialize};

use crate::exec::{c_string, find_program};

const ALWAYS: [&str; 4] = ["--no-default-config", "--manage-cgroups=ignore", "--file-locks", "-v1"];
/// Deleted files that a process has open go into its image, up to this size.
const GHOST_LIMIT: &str = "--ghost-limit=1G";
/// It complains of these and goes on.
const NOISE: [&str; 2] = ["RLIMIT_NOFILE", "net.c"];
const MOST_COMPLAINTS: usize = 3;
/// CRIU's own processes get numbers above this, and below those that are going to be restored.
const LOW_NUMBER: i32 = 10;

/// A descriptor that leads to the agent. A restart puts a new one in its place.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum External {
    Socket(u64),
    Pipe(u64),
    Terminal(u64, u64),
}

impl External {
    pub fn of(descriptor: BorrowedFd) -> io::Result<Option<External>> {
        let metadata = File::from(descriptor.try_clone_to_owned()?).metadata()?;
        Ok(match metadata.file_type() {
            kind if kind.is_socket() => Some(External::Socket(metadata.ino())),
            kind if kind.is_fifo() => Some(External::Pipe(metadata.ino())),
            _ => descriptor.is_terminal().then(|| External::Terminal(metadata.rdev(), metadata.dev())),
        })
    }

    /// What a restore calls it.
    pub fn key(self) -> OsString {
        match self {
            External::Socket(inode) => format!("socket:[{inode}]"),
            External::Pipe(inode) => format!("pipe:[{inode}]"),
            External::Terminal(number, device) => format!("tty[{number:x}:{device:x}]"),
        }
        .into()
    }

    fn declaration(self) -> Option<OsString> {
        match self {
            External::Socket(inode) => Some(format!("unix[{inode}]").into()),
            External::Pipe(_) => None,
            External::Terminal(..) => Some(self.key()),
        }
    }
}

/// Use it on short-lived threads only, for it lends the thread's children our powers.
pub struct Criu(PathBuf);

fn find(name: &OsStr) -> io::Result<PathBuf> {
    let search = env::var_os("PATH").unwrap_or_default();
    let usual = ["/usr/bin", "/usr/sbin", "/usr/local/sbin"].map(PathBuf::from);
    find_program(name.as_ref(), Path::new("/"), env::split_paths(&search).chain(usual))
}

fn spawn(command: &[OsString], descriptors: &[(BorrowedFd, i32)], group: Group) -> io::Result<Pid> {
    let arguments: Vec<CString> = command.iter().map(c_string).collect::<Result<_, _>>()?;
    let environment = [c"PATH=/usr/sbin:/usr/bin:/sbin:/bin"];
    let (path, directory) = (&arguments[0], Some(c"/"));
    let program = Program {
        blocked: None,
        path,
        arguments: &arguments,
        environment: &environment,
        directory,
        descriptors,
        cpus: None,
        group,
    };
    Spawner::new()?.spawn(&program)
}

impl Criu {
    pub fn find(name: &OsStr) -> io::Result<Criu> {
        find(name).map(Criu)
    }

    /// The tree stays stopped.
    pub fn dump(
        &self,
        root: i32,
        images: &Path,
        externals: impl Iterator<Item = External>,
    ) -> io::Result<()> {
        let mut words =
            ["dump", "--leave-stopped", GHOST_LIMIT, "-t", &root.to_string()].map(OsString::from).to_vec();
        words.extend(externals.filter_map(External::declaration).flat_map(|it| ["--external".into(), it]));
        self.run(words, images, &[])
    }

    /// The tree becomes our child, and stays stopped. Each stand-in has the key of what it replaces.
    pub fn restore(&self, images: &Path, stand_ins: &[(OsString, BorrowedFd)]) -> io::Result<()> {
        let mut words = vec!["restore".into(), "--restore-detached".into(), "--leave-stopped".into()];
        for (key, descriptor) in stand_ins {
            let mut word = OsString::from(format!("--inherit-fd=fd[{}]:", descriptor.as_raw_fd()));
            word.push(key);
            words.push(word);
        }
        process::number_processes_after(LOW_NUMBER)?;
        self.run(words, images, &stand_ins.iter().map(|&(_, it)| (it, it.as_raw_fd())).collect::<Vec<_>>())
    }

    fn run(&self, mut words: Vec<OsString>, images: &Path, passed: &[(BorrowedFd, i32)]) -> io::Result<()> {
        // It would leave statistics among the images.
        let work = tempfile::tempdir()?;
        words.insert(0, self.0.clone().into());
        words.extend(ALWAYS.map(OsString::from));
        words.extend(["-D".into(), images.into(), "-W".into(), work.path().into()]);
        if !process::is_privileged() {
            process::lend_capabilities()?;
            words.push("--unprivileged".into());
        }
        let (nothing, mut log) = (File::open("/dev/null")?, File::from(anonymous_file(0)?));
        let streams = [(nothing.as_fd(), 0), (log.as_fd(), 1), (log.as_fd(), 2)];
        let status = process::wait_for(spawn(&words, &[&streams, passed].concat(), Group::Ours)?)?;
        if status.success() {
            return Ok(());
        }
        let mut bytes = Vec::new();
        log.rewind().and_then(|()| log.read_to_end(&mut bytes))?;
        let log = String::from_utf8_lossy(&bytes);
        let complaints = log.lines().filter(|line| !NOISE.iter().any(|noise| line.contains(noise)));
        let complaints: String = complaints.take(MOST_COMPLAINTS).map(|line| format!("\n  {line}")).collect();
        Err(io::Error::other(format!("CRIU has failed ({status}){complaints}")))
    }

    /// Saves and resumes a small process, for only that shows whether CRIU fits this kernel and our rights.
    pub fn try_out(&self) -> io::Result<()> {
        let (images, nothing) = (tempfile::tempdir()?, File::open("/dev/null")?);
        // Out of the way of CRIU's own.
        process::number_processes_after(20 * LOW_NUMBER)?;
        let sleep = [find("sleep".as_ref())?.into(), "1000".into()];
        let pid = spawn(&sleep, &[0, 1, 2].map(|number| (nothing.as_fd(), number)), Group::Session)?;
        let root = pid.as_raw_nonzero().get();
        let attempt = |step: &(dyn Fn() -> io::Result<()> + Sync)| {
            let outcome = thread::scope(|scope| scope.spawn(step).join().expect("it does not panic"));
            process::signal_child(pid, Signal::KILL);
            outcome.and(process::wait_for(pid))
        };
        attempt(&|| process::freeze(root).and_then(|()| self.dump(root, images.path(), std::iter::empty())))?;
        attempt(&|| self.restore(images.path(), &[])).map(drop)
    }
}
