//! What handles stand for. The tables' ranges of tags keep clear of the predefined handles.

mod attribute_cache;
pub mod attributes;
pub mod comm;
pub mod datarep;
pub mod datatype;
pub mod errhandler;
pub mod extras;
pub mod file;
pub mod generalized;
pub mod memory_kinds;
pub mod op;
pub mod plain_requests;
pub mod recipe;
pub mod request;
pub mod section_copy;
pub mod section_type;
pub mod session;
pub mod stream;
pub mod window;

use std::ffi::OsString;
use std::sync::{LazyLock, Mutex};

use rankwire_engine::Claim;
use rankwire_mpi::{Group, Info};

use self::attributes::Key;
use self::comm::CommObject;
use self::datatype::TypeObject;
use self::errhandler::UserHandler;
use self::op::UserOp;
use self::request::{RequestObject, Site};
use crate::table::Table;

pub static KEYS: Table<Key> = Table::new(0x70..0x74);
pub static MESSAGES: Table<(Site, Mutex<Option<Claim>>)> = Table::new(0x74..0x78);
pub static REQUESTS: Table<RequestObject> = Table::new(0x78..0x80);
pub static OPS: Table<UserOp> = Table::new(0x80..0x84);
pub static HANDLERS: Table<UserHandler> = Table::new(0x84..0x88);
pub static COMMS: Table<CommObject> = Table::new(0x90..0xa0);
pub static TYPES: Table<TypeObject> = Table::new(0xa0..0xb0);
pub static GROUPS: Table<Group> = Table::new(0xb0..0xb8);
pub static INFOS: Table<Mutex<Info>> = Table::new(0xb8..0xc0);

/// Looks at the extras of whatever object that has an error handler has this handle. `MPI_FILE_NULL` finds none, for
/// its number may also be a bad handle of another kind.
pub fn with_extras<T>(handle: u32, look: impl Fn(&extras::Extras) -> T) -> Option<T> {
    (comm::find(handle).map(|comm| look(&comm.extras)))
        .or_else(|| window::WINDOWS.get(handle).map(|window| look(&window.extras)))
        .or_else(|| file::FILES.get(handle).map(|file| look(&file.extras)))
        .or_else(|| session::SESSIONS.get(handle).map(|session| look(&session.extras)))
}

/// `MPI_INFO_ENV`.
pub static ENVIRONMENT: LazyLock<Mutex<Info>> = LazyLock::new(|| {
    let mut arguments = std::env::args_os();
    let command = arguments.next().unwrap_or_default();
    // It can be read before start-up, and then only some launchers have told.
    let ranks = crate::process::runtime().map(|runtime| runtime.world_group().len().to_string().into());
    let entries = [
        ("command", command),
        ("argv", arguments.collect::<Vec<OsString>>().join(" ".as_ref())),
        ("maxprocs", ranks.ok().or(std::env::var_os("PMI_SIZE")).unwrap_or("1".into())),
        ("host", rankwire_sys::host::name().into()),
        ("arch", std::env::consts::ARCH.into()),
        ("wdir", std::env::current_dir().unwrap_or_default().into()),
    ];
    let fits = |(_, value): &(_, OsString)| (1..crate::abi::MPI_MAX_INFO_VAL as usize).contains(&value.len());
    Mutex::new(entries.into_iter().filter(fits).collect())
});

/// The kinds of object that can have attributes or error handlers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Comm,
    Type,
    Window,
    File,
    Session,
}

impl Kind {
    pub fn plural(self) -> &'static str {
        match self {
            Kind::Comm => "communicators",
            Kind::Type => "datatypes",
            Kind::Window => "windows",
            Kind::File => "files",
            Kind::Session => "sessions",
        }
    }
}
