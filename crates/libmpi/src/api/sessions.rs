//! Sessions, and communicators made from groups alone.

use rankwire_mpi::session::PROCESS_SETS;
use rankwire_mpi::{Class, Result, constructors, ensure, error};

use super::buffered::{attach, detach, flush, start_flush};
use super::errors::call_handler;
use super::startup::THREAD_LEVELS;
use crate::objects::Kind;
use crate::objects::comm::extras;
use crate::objects::errhandler::{Handler, UserHandler};
use crate::objects::extras::Extras;
use crate::objects::memory_kinds;
use crate::objects::request::Site;
use crate::objects::session::{SESSIONS, SessionObject};
use crate::roles::{self, *};
use crate::table::lock;
use crate::{abi, process};

pub fn MPI_Session_init(info: Hints, errhandler: FirstErrhandler, session: Out<Session>) -> Result {
    let handler = errhandler.suited_to(Kind::Session)?;
    let asked = info.get("thread_level").unwrap_or("MPI_THREAD_MULTIPLE".as_ref());
    let &(level, level_name) = (THREAD_LEVELS.iter().find(|(_, name)| asked.eq_ignore_ascii_case(name)))
        .ok_or_else(|| error!(InfoValue, "thread_level is {asked:?}, which is not a thread level"))?;
    let place = process::start_locally(move |runtime| {
        if level == abi::MPI_THREAD_MULTIPLE {
            runtime.expect_threads();
        }
        rankwire_mpi::Session::start(runtime)
    })?;
    process::watch_exit();
    let core = rankwire_mpi::Session::new(place);
    let hints = [("thread_level", level_name)].into_iter().collect();
    memory_kinds::ask(&info);
    session.give(SESSIONS.insert(SessionObject { core, extras: Extras::new(Some(handler), hints) })?)
}

pub fn MPI_Session_finalize(session: InOut<Session>) -> Result {
    let runtime = process::runtime()?;
    rankwire_mpi::stream::finish_all(runtime.engine.lane(0));
    session.value.core.finish(runtime);
    process::watch_exit_again();
    SESSIONS.free(session.value.handle);
    session.give(abi::MPI_SESSION_NULL)
}

pub fn MPI_Session_get_info(session: Session, info_used: Out<Info>) -> Result {
    info_used.create(memory_kinds::added_to(lock(&session.extras.hints).clone()))
}

pub fn MPI_Session_get_num_psets(_session: Session, _info: Hints, npset_names: Out<Size>) -> Result {
    npset_names.set(PROCESS_SETS.len())
}

pub fn MPI_Session_get_nth_pset(
    _session: Session,
    _info: Hints,
    n: Size,
    pset_len: InOut<Size>,
    pset_name: OutText,
) -> Result {
    let name = PROCESS_SETS
        .get(n)
        .ok_or_else(|| error!(Arg, "n is {n}, but there are {} sets", PROCESS_SETS.len()))?;
    pset_name.set(name, pset_len.value)?;
    pset_len.set(name.len() + 1)
}

pub fn MPI_Session_get_pset_info(session: Session, pset_name: Text, info: Out<Info>) -> Result {
    info.create([("mpi_size", session.core.group(pset_name)?.len().to_string())].into_iter().collect())
}

pub fn MPI_Group_from_session_pset(session: Session, pset_name: Text, newgroup: Out<Group>) -> Result {
    newgroup.create(session.core.group(pset_name)?)
}

fn checked(stringtag: Text) -> Result<Text> {
    let (len, most) = (stringtag.len(), abi::MPI_MAX_STRINGTAG_LEN as usize);
    ensure!(len <= most, Arg, "stringtag has {len} bytes, but may have at most {most}");
    Ok(stringtag)
}

pub fn MPI_Comm_create_from_group(
    group: Group,
    stringtag: Text,
    info: Hints,
    errhandler: FirstErrhandler,
    newcomm: Out<Comm>,
) -> Result {
    let extras = extras(Some(errhandler.suited_to(Kind::Comm)?), &info);
    newcomm.create(constructors::from_group(process::runtime()?, &group, checked(stringtag)?)?, extras)
}

pub fn MPI_Intercomm_create_from_groups(
    local_group: Group,
    local_leader: Int,
    remote_group: RawGroup,
    remote_leader: Int,
    stringtag: Text,
    info: Hints,
    errhandler: FirstErrhandler,
    newintercomm: Out<Comm>,
) -> Result {
    let (runtime, extras) = (process::runtime()?, extras(Some(errhandler.suited_to(Kind::Comm)?), &info));
    if local_group.is_empty() || remote_group.value as u32 == abi::MPI_GROUP_EMPTY {
        return newintercomm.create(None, extras);
    }
    let rank_in = |group: &Group, value: i32, name| {
        rank_below(Arg { value: value.into(), name }, group.len(), Class::Rank)
    };
    let leader = rank_in(&local_group, local_leader, "local_leader")?;
    let remote = (local_group.peer(leader) == runtime.me).then(|| {
        let group = roles::group(remote_group)?;
        let other = rank_in(&group, remote_leader, "remote_leader")?;
        ensure!(group.peer(other) != runtime.me, Rank, "remote_leader is {other}, which is the local leader");
        Ok((group, other))
    });
    let (local, name, remote) = ((&*local_group, leader), checked(stringtag)?, remote.transpose()?);
    let remote = remote.as_ref().map(|(group, leader)| (&**group, *leader));
    newintercomm.create(constructors::inter_from_groups(runtime, local, remote, name)?, extras)
}

pub fn MPI_Session_create_errhandler(
    session_errhandler_fn: SessionErrorFn,
    errhandler: Out<Errhandler>,
) -> Result {
    errhandler.give(UserHandler::create(Kind::Session, session_errhandler_fn)?)
}

pub fn MPI_Session_set_errhandler(session: Session, errhandler: Errhandler) -> Result {
    errhandler.suited_to(Kind::Session).map(|handler| session.extras.set_handler(handler))
}

pub fn MPI_Session_get_errhandler(session: Session, errhandler: Out<Errhandler>) -> Result {
    errhandler.give(session.extras.handler().unwrap_or(Handler::Fatal).lend())
}

pub fn MPI_Session_call_errhandler(session: Session, errorcode: Int) -> Result {
    call_handler(session.handle, errorcode, "MPI_Session_call_errhandler")
}

fn site(session: &Session) -> Result<Site> {
    Ok(Site { owner: session.handle, ..Site::of_process()? })
}

pub fn MPI_Session_attach_buffer(session: Session, buffer: Address, size: RawCount) -> Result {
    attach(&session.core.send_buffer, buffer, size)
}

pub fn MPI_Session_detach_buffer(session: Session, buffer_addr: OutAddress, size: Out<Count>) -> Result {
    detach(&session.core.send_buffer, site(&session)?, buffer_addr, size)
}

pub fn MPI_Session_flush_buffer(session: Session) -> Result {
    flush(&session.core.send_buffer, site(&session)?)
}

pub fn MPI_Session_iflush_buffer(session: Session, request: Out<Request>) -> Result {
    start_flush(&session.core.send_buffer, site(&session)?, request)
}
