//! Control variables: the settings. A handle is a setting's index plus one.

use std::os::unix::ffi::OsStrExt;

use rankwire_mpi::Result;
use rankwire_settings::{Kind, Setting, Settings, TABLE, Value};

use super::{bad_handle, entry, give_index};
use crate::roles::*;
use crate::{abi, process};

/// A number that is not set reads as -1.
const UNSET: i64 = -1;

fn setting_of(handle: usize) -> Result<&'static Setting> {
    TABLE.get(handle.wrapping_sub(1)).ok_or_else(bad_handle)
}

/// A switch has an enumeration of its own, under the same handle.
fn words_of(setting: &Setting) -> Option<&'static [&'static str]> {
    match setting.kind {
        Kind::Switch => Some(&["off", "on"]),
        Kind::OneOf(words) => Some(words),
        _ => None,
    }
}

/// The value as C holds it.
fn bytes_of(setting: &Setting) -> Result<Vec<u8>> {
    let settings = match process::runtime() {
        Ok(runtime) => runtime.engine.settings().clone(),
        Err(_) => Settings::from_env().map_err(|_| tool_error(abi::MPI_T_ERR_INVALID))?,
    };
    Ok(match setting.value(&settings) {
        Some(Value::Number(number)) => i64::try_from(number).unwrap_or(i64::MAX).to_ne_bytes().into(),
        Some(Value::Switch(is_on)) => i32::from(is_on).to_ne_bytes().into(),
        Some(Value::Word(index)) => (index as i32).to_ne_bytes().into(),
        Some(Value::Text(text)) => [text.as_bytes(), b"\0"].concat(),
        None => UNSET.to_ne_bytes().into(),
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
    let handle = match setting.kind {
        Kind::Size { .. } | Kind::Count { .. } | Kind::Seconds => abi::MPI_COUNT,
        Kind::Switch | Kind::OneOf(_) => abi::MPI_INT,
        Kind::Text | Kind::Transports | Kind::Cliques | Kind::Topology => abi::MPI_CHAR,
    };
    datatype.0.map_or(Ok(()), |datatype| datatype.give(handle))?;
    enumtype.set(words_of(setting).map_or(abi::MPI_T_ENUM_NULL as usize, |_| cvar_index as usize + 1))?;
    name.set(setting.name)?;
    desc.set(setting.help())?;
    verbosity.set(abi::MPI_T_VERBOSITY_TUNER_BASIC)?;
    bind.set(abi::MPI_T_BIND_NO_OBJECT)?;
    scope.set(abi::MPI_T_SCOPE_READONLY)
}

pub fn MPI_T_cvar_handle_alloc(
    _tools: Tools,
    cvar_index: Int,
    _obj_handle: Address,
    handle: Out<CvarHandle>,
    count: Out<Size>,
) -> Result {
    let setting = entry(TABLE, cvar_index)?;
    count.set(if matches!(setting.kind, Kind::Text | Kind::Transports | Kind::Cliques | Kind::Topology) {
        bytes_of(setting)?.len()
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
    let bytes = bytes_of(setting_of(handle)?)?;
    buf.bytes(bytes.len())?.unpack(0, &bytes);
    Ok(())
}

pub fn MPI_T_cvar_write(_tools: Tools, handle: CvarHandle, _buf: ConstAddress) -> Result {
    setting_of(handle).and(Err(tool_error(abi::MPI_T_ERR_CVAR_SET_NEVER)))
}

pub fn MPI_T_enum_get_info(_tools: Tools, enumtype: ToolEnum, num: Maybe<Size>, name: OutName) -> Result {
    let setting = setting_of(enumtype)?;
    num.set(words_of(setting).ok_or_else(bad_handle)?.len())?;
    name.set(setting.name)
}

pub fn MPI_T_enum_get_item(
    _tools: Tools,
    enumtype: ToolEnum,
    indx: Int,
    value: Maybe<Int>,
    name: OutName,
) -> Result {
    name.set(entry(words_of(setting_of(enumtype)?).ok_or_else(bad_handle)?, indx)?)?;
    value.set(indx)
}
