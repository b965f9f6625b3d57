//! This process's part in a job: start-up, the end, and what communicators share.

mod attendant;
pub(crate) mod family;
mod jobs;
mod keeper;
mod launcher;
mod leftovers;
mod names;
mod network;
mod progress;

use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use family::{Children, Parent};
pub(crate) use jobs::Key;
use launcher::Processors;
pub use names::Names;
pub use progress::ProgressThread;
use rankwire_datatype::{is_heterogeneous, make_heterogeneous};
use rankwire_engine::{Engine, Partition, Peer, World};
use rankwire_job::control::{self, Control, Terms};
use rankwire_pmi::Client;
use rankwire_pmi::checkpoint::Line;
use rankwire_settings::{Progress, Settings};
use rankwire_sys::host;
use rankwire_sys::mutex::lock;

use crate::comm_core::{Proposal, Registry, Route};
use crate::faults::Faults;
pub use crate::place::Place;
use crate::send_buffer::SendBuffer;
use crate::{Group, Result, checkpoint_gate, ensure, error};

/// It differs between any two versions of the source. Ranks that differ in it could misread each other.
const BUILD: u64 = control::digest(env!("SOURCE_DIGEST"));

pub struct Runtime {
    pub engine: &'static Engine,
    /// This process, as a member of groups.
    pub me: Peer,
    /// The process's buffer for buffered sends.
    pub send_buffer: SendBuffer,
    pub names: Names,
    pub(crate) children: Children,
    pub(crate) comms: Arc<Registry>,
    pub(crate) faults: Faults,
    /// The process whose CPUs are all those of the job.
    pub(crate) agent: u32,
    pub(crate) parent: Option<Parent>,
    /// The settings at the start, as they were given.
    variables: Vec<(OsString, OsString)>,
    users: Mutex<Users>,
    size: usize,
    /// The job's ranks, by their kind of processor.
    kinds: Partition,
    launcher: network::SharedLauncher,
    has_signed_off: AtomicBool,
    is_in_use: AtomicBool,
    threaded: AtomicBool,
    next_route: AtomicU64,
}

/// The world model and the sessions that have started and not ended.
#[derive(Default)]
struct Users {
    count: usize,
    has_had_sessions: bool,
    progress_thread: Option<ProgressThread>,
}

/// A process that has found its launcher, and has yet to meet the other ranks.
pub struct Newcomer {
    pub settings: Settings,
    launcher: Option<Client>,
    line: Option<Line>,
    control: Option<Control>,
}

impl Newcomer {
    pub fn new() -> Result<Newcomer> {
        let settings = Settings::from_env().map_err(|cause| error!(Arg, "{cause}"))?;
        let (launcher, line, control) = launcher::connect()?;
        Ok(Newcomer { settings, launcher, line, control })
    }

    /// Its rank, and the size of its job.
    pub fn place(&self) -> (Peer, usize) {
        self.launcher.as_ref().map_or((0, 1), |launcher| (launcher.rank(), launcher.size() as usize))
    }

    /// Whether [`Newcomer::join`] waits for the other ranks. Those of one clique under our own launcher never do.
    pub fn waits_for_others(&self) -> bool {
        let is_all = |control: &Control| {
            control.pages().len() == self.place().1
                && World::on_one_host(control, &self.settings).cliques.is_whole()
        };
        self.place().1 > 1 && (self.settings.heterogeneous || !self.control.as_ref().is_some_and(is_all))
    }

    pub fn join(self) -> Result<&'static Runtime> {
        let Newcomer { settings, mut launcher, line, control } = self;
        let (control, world, Processors { kinds, is_heterogeneous }) =
            launcher::join(launcher.as_mut(), control, &settings)
                .map_err(|cause| error!(Other, "cannot find the other ranks: {cause}"))?;
        if is_heterogeneous {
            make_heterogeneous();
        }
        // A program that a spawned rank has started inherits the variable, but no launcher.
        let parent = launcher.as_ref().and_then(|_| Parent::from_env());
        let runtime = Runtime::new(
            control,
            (world, kinds),
            launcher.as_ref().map_or(0, Client::rank),
            settings,
            parent,
        )?;
        *runtime.launcher() = launcher;
        network::open(runtime)
            .and_then(|networks| Ok(networks.map(|networks| runtime.engine.connect(networks)).transpose()?))
            .map_err(|cause| error!(Other, "cannot reach the other ranks: {cause}"))?;
        if let Some(line) = line {
            runtime.engine.expect_moves();
            keeper::start(runtime, line).map_err(|cause| error!(Other, "cannot start a thread: {cause}"))?;
        }
        Ok(runtime)
    }
}

impl Runtime {
    /// Joins the job that a launcher has started, or else makes a world of one.
    pub fn start() -> Result<&'static Runtime> {
        Newcomer::new()?.join()
    }

    /// Joins the ranks that share `control`, with no launcher.
    pub fn attach(control: Control, me: Peer, settings: Settings) -> Result<&'static Runtime> {
        let world = World::on_one_host(&control, &settings);
        let kinds = Partition::whole(world.card.ranks);
        Runtime::new(control, (world, kinds), me, settings, None)
    }

    fn new(
        control: Control,
        (world, kinds): (World, Partition),
        me: Peer,
        settings: Settings,
        parent: Option<Parent>,
    ) -> Result<&'static Runtime> {
        ensure!(
            control.agree_on(Terms::Build, BUILD),
            Other,
            "another rank of this host has another build of Rankwire, and cannot share memory with this one"
        );
        let (size, agent, id) = (world.card.ranks as usize, control.agent(), world.card.id);
        let (family, launcher) =
            (parent.as_ref().map_or(id, |parent| parent.family), network::SharedLauncher::default());
        let names = Names::new(family, settings.names_dir.as_deref(), launcher.clone());
        let engine = Engine::start(control, world, me, settings)
            .map_err(|cause| error!(Other, "cannot set up shared memory: {cause}"))?;
        let comms = Arc::new(Registry::new());
        let runtime: &Runtime = Box::leak(Box::new(Runtime {
            engine,
            me,
            send_buffer: SendBuffer::default(),
            names,
            children: Children::default(),
            faults: Faults::new(engine, me, comms.clone()),
            comms,
            agent,
            parent,
            variables: rankwire_settings::own_variables(),
            users: Mutex::default(),
            size,
            kinds,
            launcher,
            has_signed_off: AtomicBool::new(false),
            is_in_use: AtomicBool::new(false),
            threaded: AtomicBool::new(false),
            next_route: AtomicU64::new(host::random()),
        }));
        runtime.engine.set_attendant(runtime);
        Ok(runtime)
    }

    fn launcher(&self) -> MutexGuard<'_, Option<Client>> {
        lock(&self.launcher)
    }

    fn users(&self) -> MutexGuard<'_, Users> {
        lock(&self.users)
    }

    /// Counts the world model or a session as a user.
    pub(crate) fn enter(&self, is_session: bool) -> Result {
        let can_reach_all =
            self.engine.whereabouts().cliques.is_whole() || !self.has_signed_off.load(Ordering::Relaxed);
        ensure!(
            can_reach_all,
            Other,
            "in a job of several cliques, the first session must start before MPI_Finalize"
        );
        if is_session {
            self.engine.threads.expect_sessions();
        }
        let mut users = self.users();
        users.has_had_sessions |= is_session;
        match self.engine.settings().progress {
            Progress::OnDemand if users.count == 0 => self.engine.allow_helper(),
            Progress::Thread if users.count == 0 => {
                users.progress_thread = Some(ProgressThread::start(self.engine)?)
            }
            _ => {}
        }
        users.count += 1;
        self.is_in_use.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// After the last user, this process owes its peers nothing.
    pub(crate) fn leave(&self, is_session: bool) {
        let mut users = self.users();
        // The world ends with a barrier instead, after which a send that is left has no receiver.
        while is_session && users.count == 1 && !self.engine.has_seen_all_through() {
            // The receivers may be waiting for another thread of ours, which must be able to start a session.
            drop(users);
            self.engine.see_all_through();
            users = self.users();
        }
        users.count -= 1;
        if users.count == 0 {
            self.is_in_use.store(false, Ordering::Relaxed);
            users.progress_thread = None;
            self.engine.dismiss_helper();
            // Other cliques may send to a later session of ours.
            let _hindrance = checkpoint_gate::hinder("is finalising");
            match self.engine.whereabouts().cliques.is_whole() {
                true => self.engine.hang_up(),
                false => self.engine.flush(),
            }
            self.names.withdraw();
        }
    }

    pub fn has_had_sessions(&self) -> bool {
        self.users().has_had_sessions
    }

    pub fn is_in_use(&self) -> bool {
        self.is_in_use.load(Ordering::Relaxed)
    }

    /// Spreads the communicators that are made from now on over the lanes.
    pub fn expect_threads(&self) {
        self.threaded.store(true, Ordering::Relaxed);
    }

    /// For a new communicator. Keep it until that exists.
    pub(crate) fn propose(&self) -> Proposal<'_> {
        self.comms.propose(self.propose_route())
    }

    pub(crate) fn propose_route(&self) -> Route {
        Route::numbered(
            self.next_route.fetch_add(1, Ordering::Relaxed),
            self.threaded.load(Ordering::Relaxed),
        )
    }

    /// This process's rank, and the size of its job.
    pub fn place(&self) -> (Peer, usize) {
        (self.me, self.size)
    }

    pub fn world_group(&self) -> Group {
        Group::range(0, self.size)
    }

    /// What this process has in common with exactly those that it can share memory with, from now on.
    pub fn memory_mates(&self) -> (Peer, u64) {
        std::mem::forget(checkpoint_gate::tie());
        let (cliques, hosts) = (&self.engine.world.cliques, &self.engine.whereabouts().hosts);
        // Some of them may have asked before a restart.
        let is_intact =
            cliques.mates_of(self.me).all().iter().all(|&mate| self.engine.can_share_memory_with(mate));
        let host = if is_intact { 0 } else { u64::from(hosts.part_of(self.me)) + 1 };
        (cliques.part_of(self.me), u64::from(self.kinds.part_of(self.me)) << 32 | host)
    }

    /// Whether that peer is known to have our kind of processor.
    pub(crate) fn is_like(&self, peer: Peer) -> bool {
        !is_heterogeneous()
            || (peer as usize) < self.size && self.kinds.part_of(peer) == self.kinds.part_of(self.me)
    }

    /// Which section of the launcher's command line started this rank.
    pub fn appnum(&self) -> Option<i32> {
        self.launcher().as_mut()?.appnum().ok().filter(|&number| number >= 0)
    }

    /// `None` if there is no room beyond the world: programs subtract its size, and spawn that many.
    pub fn universe_size(&self) -> Option<i32> {
        self.launcher().as_mut()?.universe_size().ok().filter(|&size| size > self.size as i32)
    }

    /// If the job may use several hosts, where a job that it spawns asks for their slots.
    pub(crate) fn universe(&self) -> Option<String> {
        self.launcher().as_mut()?.universe()
    }

    /// Tells the launcher that this process may end, and that no other waits for it.
    pub fn sign_off(&self) -> Result {
        if !self.has_signed_off.swap(true, Ordering::Relaxed) {
            if self.engine.may_move() {
                std::mem::forget(checkpoint_gate::hinder("has finalised"));
            }
            self.engine.hang_up();
        }
        match self.launcher().take() {
            Some(mut launcher) => launcher.finalize().map_err(|cause| error!(Other, "{cause}")),
            None => Ok(()),
        }
    }

    /// Waits for the jobs that this process has spawned, and returns the status of the first that failed.
    /// They write to our output, and our launcher would kill them once we had ended.
    pub fn wait_for_children(&self) -> Option<i32> {
        self.children.wait()
    }

    /// Ends the whole job.
    pub fn abort(&self, code: i32) -> ! {
        host::flush_c_output();
        if let Some(launcher) = &mut *self.launcher() {
            // If the launcher is gone, so is the job.
            let _ = launcher.abort(code);
        }
        exit_with(code)
    }
}

/// Ends this process at once. A code that is not zero never becomes a status of zero.
pub fn exit_with(code: i32) -> ! {
    host::flush_c_output();
    host::exit_now(if code != 0 && code % 256 == 0 { 1 } else { code })
}
