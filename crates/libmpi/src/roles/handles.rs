//! Roles that are handles.

use std::sync::Mutex;
use std::sync::atomic::Ordering;

use rankwire_mpi::{Class, Error, Result, ensure, error};

use super::{Arg, Out};
use crate::objects::attributes::Key;
use crate::objects::comm::{self, CommObject};
use crate::objects::datatype::{self, TypeObject};
pub use crate::objects::op::Op;
pub use crate::objects::request::Request;
use crate::objects::session::{SESSIONS, SessionObject};
use crate::objects::{ENVIRONMENT, GROUPS, INFOS, KEYS, Kind, errhandler::Handler};
use crate::table::{Ref, lock};
use crate::{abi, process};

/// The error for a handle that finds no object.
#[cold]
#[inline(never)]
fn unknown(value: u32, name: &str, class: Class, kind: &str) -> Error {
    let is_it = |constant: &str, known| known == i64::from(value) && constant.ends_with("_NULL");
    match abi::BY_NAME.iter().find(|&&(constant, known)| value != 0 && is_it(constant, known)) {
        Some((constant, _)) => class.error(format_args!("{name} is {constant}")),
        None => class.error(format_args!("{name} is {value:#x}, which has been freed or is not {kind}")),
    }
}

#[inline(always)]
pub(super) fn found<T>(
    handle: Arg,
    find: impl FnOnce(u32) -> Option<T>,
    class: Class,
    kind: &str,
) -> Result<T> {
    find(handle.value as u32).ok_or_else(|| unknown(handle.value as u32, handle.name, class, kind))
}

pub type Comm = Ref<CommObject>;
pub type IntraComm = Comm;
pub type InterComm = Comm;
/// One that only some ranks must pass.
pub type RawComm = Arg;
/// One that `MPI_Comm_idup` may not have finished. Its error handler applies to the call.
pub type MaybeUnfinishedComm = Arg;

#[inline(always)]
pub fn comm(handle: Arg) -> Result<Comm> {
    #[cold]
    #[inline(never)]
    fn missing(value: u32, name: &str) -> Error {
        match value {
            abi::MPI_COMM_WORLD | abi::MPI_COMM_SELF => process::not_running(),
            _ => unknown(value, name, Class::Comm, "a communicator"),
        }
    }
    comm::find(handle.value as u32).ok_or_else(|| missing(handle.value as u32, handle.name))
}

pub type CommOrNull = Option<Comm>;

pub fn comm_or_null(handle: Arg) -> Result<CommOrNull> {
    (handle.value as u32 != abi::MPI_COMM_NULL).then(|| comm(handle)).transpose()
}

pub fn intra_comm(handle: Arg) -> Result<IntraComm> {
    let comm = comm(handle)?;
    ensure!(!comm.is_inter(), Comm, "{} is an inter-communicator", handle.name);
    Ok(comm)
}

pub fn inter_comm(handle: Arg) -> Result<InterComm> {
    let comm = comm(handle)?;
    ensure!(comm.is_inter(), Comm, "{} is not an inter-communicator", handle.name);
    Ok(comm)
}

pub use raw_comm as maybe_unfinished_comm;

pub fn raw_comm(handle: Arg) -> Result<RawComm> {
    Ok(handle)
}

/// Likewise for these.
pub type RawInfo = Arg;
pub type RawType = Arg;
pub type RawGroup = Arg;
pub use {raw_comm as raw_group, raw_comm as raw_info, raw_comm as raw_type};

pub type Group = Ref<rankwire_mpi::Group>;

pub fn group(handle: Arg) -> Result<Group> {
    static EMPTY: std::sync::LazyLock<rankwire_mpi::Group> = std::sync::LazyLock::new(Default::default);
    let find = |handle| match handle {
        abi::MPI_GROUP_EMPTY => Some(Ref::predefined(handle, &*EMPTY)),
        _ => GROUPS.get(handle),
    };
    found(handle, find, Class::Group, "a group")
}

impl Out<Group> {
    pub fn create(&self, group: rankwire_mpi::Group) -> Result {
        self.give(if group.is_empty() { abi::MPI_GROUP_EMPTY } else { GROUPS.insert(group)? })
    }
}

pub type Type = Ref<TypeObject>;
pub type CommittedType = Type;

#[inline(always)]
pub fn r#type(handle: Arg) -> Result<Type> {
    found(handle, datatype::find, Class::Type, "a datatype")
}

pub type TypeOrNull = Option<Type>;

pub fn type_or_null(handle: Arg) -> Result<TypeOrNull> {
    (handle.value as u32 != abi::MPI_DATATYPE_NULL).then(|| r#type(handle)).transpose()
}

#[inline(always)]
pub fn committed_type(handle: Arg) -> Result<CommittedType> {
    let datatype = r#type(handle)?;
    let is_committed = datatype.is_committed.load(Ordering::Relaxed);
    ensure!(
        is_committed,
        Type,
        "{} is {:#x}, which has not been committed",
        { handle.name },
        handle.value as u32
    );
    Ok(datatype)
}

#[inline(always)]
pub fn op(handle: Arg) -> Result<Op> {
    found(handle, Op::find, Class::Op, "an operation")
}

pub type Errhandler = Handler;

pub fn errhandler(handle: Arg) -> Result<Errhandler> {
    found(handle, Handler::find, Class::Errhandler, "an error handler")
}

/// One that applies to the call that it is passed to.
pub type FirstErrhandler = Errhandler;
pub use errhandler as first_errhandler;

pub type Session = Ref<SessionObject>;

pub fn session(handle: Arg) -> Result<Session> {
    found(handle, |handle| SESSIONS.get(handle), Class::Session, "a session")
}

#[inline(always)]
pub fn request(handle: Arg) -> Result<Request> {
    Ok(Request(handle.value as u32))
}

/// It is checked when it is used.
#[derive(Clone, Copy)]
pub struct Message(pub u32);

pub fn message(handle: Arg) -> Result<Message> {
    Ok(Message(handle.value as u32))
}

pub type Info = Ref<Mutex<rankwire_mpi::Info>>;
/// A copy of an info object that may be `MPI_INFO_NULL`.
pub type Hints = rankwire_mpi::Info;

pub fn info(handle: Arg) -> Result<Info> {
    let find = |handle| match handle {
        abi::MPI_INFO_ENV => Some(Ref::predefined(handle, &*ENVIRONMENT)),
        _ => INFOS.get(handle),
    };
    found(handle, find, Class::Info, "an info object")
}

pub fn hints(handle: Arg) -> Result<Hints> {
    match handle.value as u32 {
        abi::MPI_INFO_NULL => Ok(Hints::default()),
        _ => Ok(lock(&*info(handle)?).clone()),
    }
}

impl Out<Info> {
    pub fn create(&self, info: rankwire_mpi::Info) -> Result {
        self.give(INFOS.insert(Mutex::new(info))?)
    }
}

/// It is checked against the kind of object that it is used on.
#[derive(Clone, Copy)]
pub struct Keyval(pub Arg);

pub fn keyval(key: Arg) -> Result<Keyval> {
    Ok(Keyval(key))
}

impl Keyval {
    pub fn number(self) -> i32 {
        self.0.value as i32
    }

    pub fn key(self, kind: Kind) -> Result<Ref<Key>> {
        let (name, number) = (self.0.name, self.number());
        let key = KEYS.get(number as u32).ok_or_else(|| match number {
            abi::MPI_KEYVAL_INVALID => error!(Keyval, "{name} is MPI_KEYVAL_INVALID"),
            _ => {
                error!(Keyval, "{name} is {number:#x}, which is not a key that the program has made and kept")
            }
        })?;
        ensure!(
            key.kind == kind,
            Keyval,
            "{name} was made for {}, not for {}",
            key.kind.plural(),
            kind.plural()
        );
        Ok(key)
    }
}
