//! Performance variables: the engine's counters and the depths of its queues.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use rankwire_engine::{Counters, Protocol, Sent};
use rankwire_gpu::Counter;
use rankwire_mpi::Result;

use super::{bad_handle, entry, give_index};
use crate::roles::*;
use crate::table::lock;
use crate::{abi, process};

pub(super) struct Variable {
    name: String,
    help: String,
    /// A level is read as it is. A counter counts while its handle is started.
    pub is_level: bool,
    read: Box<dyn Fn(&Counters) -> u64 + Send + Sync>,
}

impl Variable {
    fn new(
        name: &str,
        help: &str,
        is_level: bool,
        read: impl Fn(&Counters) -> u64 + Send + Sync + 'static,
    ) -> Variable {
        Variable { name: name.into(), help: help.into(), is_level, read: Box::new(read) }
    }

    fn class(&self) -> i32 {
        if self.is_level { abi::MPI_T_PVAR_CLASS_LEVEL } else { abi::MPI_T_PVAR_CLASS_COUNTER }
    }

    fn now(&self) -> u64 {
        process::runtime().map_or(0, |runtime| (self.read)(&runtime.engine.counters()))
    }
}

pub(super) static VARIABLES: LazyLock<Vec<Variable>> = LazyLock::new(|| {
    type Transport = (&'static str, fn(&Counters) -> Sent);
    let transports: [Transport; 4] = [
        ("shm", |all| all.shm),
        ("socket", |all| all.socket),
        ("tcp", |all| all.tcp),
        ("fabric", |all| all.fabric),
    ];
    let protocols =
        [("short", Protocol::Short), ("eager", Protocol::Eager), ("rendezvous", Protocol::Rendezvous)];
    let mut variables = Vec::new();
    for ((transport, sent), (protocol, number)) in
        transports.into_iter().flat_map(|one| protocols.map(|other| (one, other)))
    {
        for unit in ["messages", "bytes"] {
            let help = format!("The {unit} sent over {transport} by the {protocol} protocol.");
            variables.push(Variable::new(
                &format!("{transport}_{protocol}_{unit}"),
                &help,
                false,
                move |all| {
                    (if unit == "bytes" { sent(all).bytes } else { sent(all).messages })[number as usize]
                },
            ));
        }
    }
    variables.extend([
        Variable::new(
            "credit_waits",
            "The sends that waited with their sender for lack of credit.",
            false,
            |all| all.credit_waits,
        ),
        Variable::new("posted_receives", "The receives that wait for a message.", true, |all| all.posted),
        Variable::new("unexpected_messages", "The messages that wait for a receive.", true, |all| {
            all.unexpected
        }),
        Variable::new("backlog", "The messages and answers that wait for room in a channel.", true, |all| {
            all.backlog
        }),
    ]);
    for (name, help, is_level, counter) in [
        (
            "gpu_staged_bytes",
            "The bytes copied between device memory and the host's.",
            false,
            Counter::StagedBytes,
        ),
        ("gpu_ipc_bytes", "The bytes read from the device memory of other ranks.", false, Counter::IpcBytes),
        ("gpu_ipc_opens", "The allocations of other ranks that have been mapped.", false, Counter::IpcOpens),
        (
            "gpu_unshared_messages",
            "The long messages within a host that were staged for lack of an IPC handle.",
            false,
            Counter::UnsharedMessages,
        ),
        ("gpu_kernels", "The kernels launched.", false, Counter::Kernels),
        ("gpu_pinned_bytes", "The host memory that is pinned for staging.", true, Counter::PinnedBytes),
        (
            "gpu_ipc_mappings",
            "The allocations of other ranks that are mapped now.",
            true,
            Counter::IpcMappings,
        ),
    ] {
        variables.push(Variable::new(name, help, is_level, move |_| counter.get()));
    }
    variables
});

struct Handle {
    variable: &'static Variable,
    /// What it had counted when it was last started or stopped.
    counted: u64,
    /// The engine's count when it was started, unless it is stopped.
    since: Option<u64>,
}

impl Handle {
    /// Returns its value, and goes on from what `change` makes of that.
    fn update(&mut self, runs: bool, change: impl FnOnce(u64) -> u64) -> u64 {
        let now = self.variable.now();
        let value = self.counted.wrapping_add(self.since.map_or(0, |since| now - since));
        (self.counted, self.since) = (change(value), runs.then_some(now));
        value
    }
}

/// Each session's handles. All are numbered from one sequence, so a stale number finds nothing.
struct Sessions {
    all: BTreeMap<usize, BTreeMap<usize, Handle>>,
    last_number: usize,
}

/// The first numbers are those of the predefined handles.
static SESSIONS: Mutex<Sessions> = Mutex::new(Sessions { all: BTreeMap::new(), last_number: 0xfff });

impl Sessions {
    fn next_number(&mut self) -> usize {
        self.last_number += 1;
        self.last_number
    }

    fn handles(&mut self, session: usize) -> Result<&mut BTreeMap<usize, Handle>> {
        self.all.get_mut(&session).ok_or_else(|| tool_error(abi::MPI_T_ERR_INVALID_SESSION))
    }
}

/// Acts on one counter, for which a level is the error `refusal`.
fn with_counter<R>(
    session: usize,
    handle: usize,
    refusal: i32,
    act: impl FnOnce(&mut Handle) -> R,
) -> Result<R> {
    let mut sessions = lock(&SESSIONS);
    let handle = sessions.handles(session)?.get_mut(&handle).ok_or_else(bad_handle)?;
    if handle.variable.is_level { Err(tool_error(refusal)) } else { Ok(act(handle)) }
}

/// The same, but `MPI_T_PVAR_ALL_HANDLES` stands for all of the session's counters.
fn with_counters(session: usize, handle: usize, refusal: i32, act: impl Fn(&mut Handle) -> u64) -> Result {
    if handle != abi::all_tool_handles() {
        return with_counter(session, handle, refusal, act).map(drop);
    }
    let mut sessions = lock(&SESSIONS);
    sessions
        .handles(session)?
        .values_mut()
        .filter(|handle| !handle.variable.is_level)
        .for_each(|handle| _ = act(handle));
    Ok(())
}

fn store(buf: Address, value: u64) -> Result {
    super::store(buf, &value.to_ne_bytes())
}

pub fn MPI_T_pvar_get_num(_tools: Tools, num_pvar: Out<Size>) -> Result {
    num_pvar.set(VARIABLES.len())
}

pub fn MPI_T_pvar_get_index(_tools: Tools, name: Text, var_class: Int, pvar_index: Out<Size>) -> Result {
    give_index(
        VARIABLES.iter().position(|known| *name == *known.name && known.class() == var_class),
        pvar_index,
    )
}

pub fn MPI_T_pvar_get_info(
    _tools: Tools,
    pvar_index: Int,
    name: OutName,
    verbosity: Maybe<Int>,
    var_class: Maybe<Int>,
    datatype: Maybe<Type>,
    enumtype: Maybe<ToolEnum>,
    desc: OutName,
    bind: Maybe<Int>,
    readonly: Maybe<Flag>,
    continuous: Maybe<Flag>,
    atomic: Maybe<Flag>,
) -> Result {
    let variable = entry(&VARIABLES, pvar_index)?;
    name.set(&variable.name)?;
    desc.set(&variable.help)?;
    verbosity.set(abi::MPI_T_VERBOSITY_USER_BASIC)?;
    var_class.set(variable.class())?;
    datatype.0.map_or(Ok(()), |datatype| datatype.give(abi::MPI_UNSIGNED_LONG_LONG))?;
    enumtype.set(abi::MPI_T_ENUM_NULL as usize)?;
    bind.set(abi::MPI_T_BIND_NO_OBJECT)?;
    readonly.set(variable.is_level)?;
    continuous.set(variable.is_level)?;
    atomic.set(!variable.is_level)
}

pub fn MPI_T_pvar_session_create(_tools: Tools, session: Out<PvarSession>) -> Result {
    let mut sessions = lock(&SESSIONS);
    let number = sessions.next_number();
    sessions.all.insert(number, BTreeMap::new());
    session.set(number)
}

pub fn MPI_T_pvar_session_free(_tools: Tools, session: InOut<PvarSession>) -> Result {
    lock(&SESSIONS).all.remove(&session.value).ok_or_else(|| tool_error(abi::MPI_T_ERR_INVALID_SESSION))?;
    session.set(abi::MPI_T_PVAR_SESSION_NULL as usize)
}

pub fn MPI_T_pvar_handle_alloc(
    _tools: Tools,
    session: PvarSession,
    pvar_index: Int,
    _obj_handle: Address,
    handle: Out<PvarHandle>,
    count: Out<Size>,
) -> Result {
    let (mut sessions, variable) = (lock(&SESSIONS), entry(&VARIABLES, pvar_index)?);
    let number = sessions.next_number();
    sessions.handles(session)?.insert(number, Handle { variable, counted: 0, since: None });
    handle.set(number)?;
    count.set(1)
}

pub fn MPI_T_pvar_handle_free(_tools: Tools, session: PvarSession, handle: InOut<PvarHandle>) -> Result {
    lock(&SESSIONS).handles(session)?.remove(&handle.value).ok_or_else(bad_handle)?;
    handle.set(abi::MPI_T_PVAR_HANDLE_NULL as usize)
}

pub fn MPI_T_pvar_start(_tools: Tools, session: PvarSession, handle: PvarHandle) -> Result {
    with_counters(session, handle, abi::MPI_T_ERR_PVAR_NO_STARTSTOP, |handle| {
        handle.update(true, |value| value)
    })
}

pub fn MPI_T_pvar_stop(_tools: Tools, session: PvarSession, handle: PvarHandle) -> Result {
    with_counters(session, handle, abi::MPI_T_ERR_PVAR_NO_STARTSTOP, |handle| {
        handle.update(false, |value| value)
    })
}

fn reset(handle: &mut Handle) -> u64 {
    handle.update(handle.since.is_some(), |_| 0)
}

pub fn MPI_T_pvar_reset(_tools: Tools, session: PvarSession, handle: PvarHandle) -> Result {
    with_counters(session, handle, abi::MPI_T_ERR_PVAR_NO_WRITE, reset)
}

pub fn MPI_T_pvar_readreset(_tools: Tools, session: PvarSession, handle: PvarHandle, buf: Address) -> Result {
    store(buf, with_counter(session, handle, abi::MPI_T_ERR_PVAR_NO_WRITE, reset)?)
}

pub fn MPI_T_pvar_read(_tools: Tools, session: PvarSession, handle: PvarHandle, buf: Address) -> Result {
    let mut sessions = lock(&SESSIONS);
    match sessions.handles(session)?.get_mut(&handle).ok_or_else(bad_handle)? {
        Handle { variable, .. } if variable.is_level => store(buf, variable.now()),
        counter => store(buf, counter.update(counter.since.is_some(), |value| value)),
    }
}

pub fn MPI_T_pvar_write(
    _tools: Tools,
    session: PvarSession,
    handle: PvarHandle,
    buf: ConstAddress,
) -> Result {
    let value = super::load(buf)?;
    let write =
        |handle: &mut Handle| _ = handle.update(handle.since.is_some(), |_| u64::from_ne_bytes(value));
    with_counter(session, handle, abi::MPI_T_ERR_PVAR_NO_WRITE, write)
}
