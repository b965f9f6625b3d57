//! Inter-communicators: between two groups of one job, or to a job that is spawned.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use rankwire_mpi::processes::{self, Program};
use rankwire_mpi::{Info, constructors, ensure, error};

use crate::launch::mpiexec;
use crate::point_to_point::checked_tag;
use crate::recording::call;
use crate::transfer::PROGRAM;
use crate::{Communicator, Result};

/// # Inter-communicators
///
/// An inter-communicator joins two groups. A destination, a source or a root is a rank of the other group, a slice with a
/// block for each rank has one for each of theirs, and a reduction gives each side the result of the other's data. In
/// the root's own group, `root` is [`ROOT`](crate::ROOT) or [`BESIDE_ROOT`](crate::BESIDE_ROOT).
///
/// Scans, topologies, windows, files, `split_shared` and `subset` refuse one.
impl Communicator {
    /// The number of ranks in the other group. It is `None` unless this is an inter-communicator.
    pub fn remote_size(&self) -> Option<usize> {
        self.core.is_inter().then(|| self.peers())
    }

    /// An inter-communicator to another group, which makes the same call. It is collective.
    ///
    /// Each group names its own `leader`. The two meet on `bridge`, where the other has the rank `remote_leader`, with a
    /// `tag` that no other such call is using. These three count only at the leader.
    pub fn link(
        &self,
        leader: usize,
        bridge: &Communicator,
        remote_leader: usize,
        tag: u32,
    ) -> Result<Communicator> {
        self.ensure_intra("link")?;
        let way = || {
            Result::<_>::Ok((
                &*bridge.core,
                bridge.checked("remote_leader", remote_leader)?,
                checked_tag(tag)?,
            ))
        };
        let way = (self.checked("leader", leader)? == self.rank()).then(way).transpose();
        // A leader without a way takes part, so that its group hears of the failure.
        let link = |core: &_| constructors::create_inter(core, leader, way.clone().unwrap_or(None)).map(Some);
        let made = self.make(call!("link", Some(&self.core)), |core| link(core));
        way.and(made).map(Communicator::of_member)
    }

    /// A communicator of both groups of an inter-communicator, with the one that says `is_last` after the other. It is
    /// collective.
    pub fn merge(&self, is_last: bool) -> Result<Communicator> {
        self.make(call!("merge", Some(&self.core)), |core| {
            ensure!(core.is_inter(), Comm, "merge takes only an inter-communicator");
            constructors::merge(core, is_last).map(Some)
        })
        .map(Communicator::of_member)
    }

    /// Starts a job on the root's host, with that many ranks of each command, and returns an inter-communicator to it.
    /// It is collective, and only the root's `programs` count. The new job finds its end with
    /// [`take_parent`](crate::take_parent).
    ///
    /// A command gives its program, its arguments, its directory and the variables that it sets. The program may be in
    /// Rust, or in any language that is built with Rankwire.
    pub fn spawn(&self, programs: &[(&Command, usize)], root: usize) -> Result<Communicator> {
        let here: Vec<_> = programs.iter().map(|&(command, ranks)| (command, ranks, "")).collect();
        self.spawn_on(&here, root)
    }

    /// Like [`spawn`](Self::spawn), and each command has its hosts, as for mpiexec's `-hosts`: `"left:2,right"`. With
    /// none, it runs on the root's.
    ///
    /// They are reached as mpiexec would reach them, and this program is the agent there. So they need it at the same path.
    pub fn spawn_on(&self, programs: &[(&Command, usize, &str)], root: usize) -> Result<Communicator> {
        self.ensure_intra("spawn")?;
        let root = self.checked("the root", root)?;
        let arguments = || {
            ensure!(!programs.is_empty(), Arg, "programs is empty");
            Ok((mpiexec()?, programs.iter().map(program).collect::<rankwire_mpi::Result<_>>()?))
        };
        self.make(call!("spawn", Some(&self.core)), |core| {
            processes::spawn_by(core, root, arguments).map(Some)
        })
        .map(Communicator::of_member)
    }

    /// Drops the communicator once all its ranks have called this. Two jobs that share no other one then outlive each
    /// other's failures.
    pub fn disconnect(self) -> Result {
        let (call, lane) = (call!("disconnect", Some(&self.core)), self.core.lane());
        call.collective(&self.core, None, || self.in_turn(|core| processes::disconnect(core, PROGRAM)))?;
        drop(self);
        // This closes the connections that nothing needs any more.
        lane.progress();
        Ok(())
    }
}

fn program(&(command, ranks, hosts): &(&Command, usize, &str)) -> rankwire_mpi::Result<Program> {
    ensure!(ranks > 0, Arg, "{:?} has 0 ranks, but needs at least one", command.get_program());
    let (mut hints, mut lines) = (Info::default(), OsString::new());
    for (name, value) in command.get_envs() {
        let value =
            value.ok_or_else(|| error!(Arg, "the variable {name:?} cannot be removed for a spawned job"))?;
        let line = OsString::from_iter([name, "=".as_ref(), value]);
        ensure!(!line.as_bytes().contains(&b'\n'), Arg, "the variable {name:?} has a line break");
        lines.extend([line.as_os_str(), "\n".as_ref()]);
    }
    hints.set("env", lines);
    if !hosts.is_empty() {
        hints.set("hosts", hosts);
    }
    if let Some(directory) = command.get_current_dir() {
        hints.set("wdir", directory);
    }
    let words = [command.get_program()].into_iter().chain(command.get_args());
    Ok(Program { command: words.map(Into::into).collect(), ranks, hints })
}
