//! Control variables: the settings. A handle is a setting's index plus one.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::sync::LazyLock;

use rankwire_mpi::Result;
use rankwire_settings::{Kind, Scope, Setting, Settings, TABLE, Value};

use super::{bad_handle, entry, give_index, load, store};
use crate::roles::*;
use crate::{abi, process};

/// A number that is not set reads as -1.
const UNSET: i64 = -1;

/// The most bytes of a text that is written, with its closing zero.
const TEXT_ROOM: usize = 4096;

/// Whether a tool first asked about the variables before MPI started. If not, it is told that they are read-only, since
/// tools take any other scope for leave to write. The answer must not change afterwards.
static ASKED_IN_TIME: LazyLock<bool> = LazyLock::new(|| process::before_start(|| ()).is_some());

fn invalid() -> rankwire_mpi::Error {
    tool_error(abi::MPI_T_ERR_INVALID)
}

fn datatype_of(setting: &Setting) -> u32 {
    match setting.kind {
        Kind::Size { .. } | Kind::Count { .. } | Kind::Seconds => abi::MPI_COUNT,
        Kind::Switch | Kind::OneOf(_) => abi::MPI_INT,
        Kind::Text | Kind::Transports | Kind::Cliques | Kind::Topology => abi::MPI_CHAR,
    }
}

fn scope_of(setting: &Setting) -> i32 {
    match (*ASKED_IN_TIME, setting.scope) {
        (true, Scope::Rank) => abi::MPI_T_SCOPE_LOCAL,
        (true, Scope::Job) => abi::MPI_T_SCOPE_GROUP_EQ,
        (false, _) | (_, Scope::Tools) => abi::MPI_T_SCOPE_READONLY,
    }
}

pub(super) fn setting_of(handle: usize) -> Result<&'static Setting> {
    TABLE.get(handle.wrapping_sub(1)).ok_or_else(bad_handle)
}

/// A switch has an enumeration of its own, under the same handle.
pub(super) fn words_of(setting: &Setting) -> Option<&'static [&'static str]> {
    match setting.kind {
        Kind::Switch => Some(&["off", "on"]),
        Kind::OneOf(words) => Some(words),
        _ => None,
    }
}

/// The value as C holds it.
fn bytes_of(setting: &Setting) -> Result<Vec<u8>> {
    let settings = match process::running() {
        Some(runtime) => runtime.engine.settings().clone(),
        None => Settings::from_env().map_err(|_| invalid())?,
    };
    Ok(match setting.value(&settings) {
        Some(Value::Number(number)) => i64::try_from(number).unwrap_or(i64::MAX).to_ne_bytes().into(),
        Some(Value::Switch(is_on)) => i32::from(is_on).to_ne_bytes().into(),
        Some(Value::Word(index)) => (index as i32).to_ne_bytes().into(),
        Some(Value::Text(text)) => [text.as_bytes(), b"\0"].concat(),
        None if datatype_of(setting) == abi::MPI_CHAR => vec![0],
        None => UNSET.to_ne_bytes().into(),
    })
}

/// A value of C's, as a user would give it to the environment variable.
fn as_typed(setting: &Setting, buf: ConstAddress) -> Result<OsString> {
    if let Some(words) = words_of(setting) {
        return words.get(i32::from_ne_bytes(load(buf)?) as usize).map(Into::into).ok_or_else(invalid);
    }
    if datatype_of(setting) == abi::MPI_CHAR {
        return Some(buf.text()?).filter(|text| text.len() < TEXT_ROOM).map(Into::into).ok_or_else(invalid);
    }
    Ok(match i64::from_ne_bytes(load(buf)?) {
        UNSET if setting.value(&Settings::default()).is_none() => OsString::new(),
        number => number.to_string().into(),
    })
}

pub fn MPI_T_cvar_get_num(_tools: Tools, num_cvar: Out<Size>) -> Result {
    num_cvar.set(TABLE.len())
}

pub fn MPI_T_cvar_get_index(_tools: Tools, name: Text, cvar_index: Out<Size>) -> Result {
    give_index(TABLE.iter().position(|setting| name == setting.name), cvar_index)
}

pub fn MPI_T_cvar_get_info(
    _tools: Tools,
    cvar_index: Int,
    name: OutName,
    verbosity: Maybe<Int>,
    datatype: Maybe<Type>,
    enumtype: Maybe<ToolEnum>,
    desc: OutName,
    bind: Maybe<Int>,
    scope: Maybe<Int>,
) -> Result {
    let setting = entry(TABLE, cvar_index)?;
    datatype.0.map_or(Ok(()), |datatype| datatype.give(datatype_of(setting)))?;
    enumtype.set(words_of(setting).map_or(abi::MPI_T_ENUM_NULL as usize, |_| cvar_index as usize + 1))?;
    name.set(setting.name)?;
    let terms = match setting.scope {
        Scope::Rank => "It can be written before MPI starts.",
        Scope::Job => "It can be written before MPI starts, and must be the same on all ranks of the job.",
        Scope::Tools => "The library does not use it.",
    };
    desc.set(&format!("{} {terms}", setting.help()))?;
    verbosity.set(abi::MPI_T_VERBOSITY_TUNER_BASIC)?;
    bind.set(abi::MPI_T_BIND_NO_OBJECT)?;
    scope.set(scope_of(setting))
}

pub fn MPI_T_cvar_handle_alloc(
    _tools: Tools,
    cvar_index: Int,
    _obj_handle: Address,
    handle: Out<CvarHandle>,
    count: Out<Size>,
) -> Result {
    let setting = entry(TABLE, cvar_index)?;
    // The count must also hold for a text that is written later.
    let room = || process::before_start(|| TEXT_ROOM).filter(|_| setting.scope != Scope::Tools).unwrap_or(0);
    count.set(if datatype_of(setting) == abi::MPI_CHAR {
        room().max(bytes_of(setting)?.len())
    } else {
        1
    })?;
    handle.set(cvar_index as usize + 1)
}

pub fn MPI_T_cvar_handle_free(_tools: Tools, handle: InOut<CvarHandle>) -> Result {
    setting_of(handle.value)?;
    handle.set(abi::MPI_T_CVAR_HANDLE_NULL as usize)
}

pub fn MPI_T_cvar_read(_tools: Tools, handle: CvarHandle, buf: Address) -> Result {
    store(buf, &bytes_of(setting_of(handle)?)?)
}

pub fn MPI_T_cvar_write(_tools: Tools, handle: CvarHandle, buf: ConstAddress) -> Result {
    let setting = setting_of(handle)?;
    let write = || setting.override_with(as_typed(setting, buf)?).map_err(|_| invalid());
    let written = if setting.scope == Scope::Tools { None } else { process::before_start(write) };
    written.unwrap_or_else(|| Err(tool_error(abi::MPI_T_ERR_CVAR_SET_NEVER)))
}
