//! Info objects. They work at any time, before `MPI_Init` too.

use std::ffi::{OsStr, OsString};

use rankwire_mpi::{Result, ensure, error};

use crate::abi;
use crate::objects::{ENVIRONMENT, INFOS};
use crate::roles::*;
use crate::table::lock;

fn checked(key: Text) -> Result<Text> {
    let (len, most) = (key.len(), abi::MPI_MAX_INFO_KEY as usize - 1);
    ensure!((1..=most).contains(&len), InfoKey, "key has {len} bytes, but must have 1 to {most}");
    Ok(key)
}

fn ensure_changeable(info: &Info) -> Result {
    ensure!(info.handle != abi::MPI_INFO_ENV, Info, "info is MPI_INFO_ENV, which is predefined");
    Ok(())
}

fn value_of(info: Info, key: Text, flag: Out<Flag>) -> Result<Option<OsString>> {
    let value = lock(&info).get(checked(key)?).map(ToOwned::to_owned);
    flag.set(value.is_some())?;
    Ok(value)
}

pub fn MPI_Info_create(info: Out<Info>) -> Result {
    info.create(Hints::default())
}

pub fn MPI_Info_create_env(argc: Size, argv: Argv, info: Out<Info>) -> Result {
    let mut environment = lock(&ENVIRONMENT).clone();
    // The result must be the same before and after `MPI_Init`.
    environment.remove("thread_level".as_ref());
    if let Some((command, arguments)) = argv.read(argc).split_first() {
        environment.set("command", command);
        environment.remove("argv".as_ref());
        if !arguments.is_empty() {
            environment.set("argv", arguments.join(" ".as_ref()));
        }
    }
    info.create(environment)
}

pub fn MPI_Info_dup(info: Info, newinfo: Out<Info>) -> Result {
    newinfo.create(lock(&info).clone())
}

pub fn MPI_Info_free(info: InOut<Info>) -> Result {
    ensure_changeable(&info.value)?;
    INFOS.free(info.value.handle);
    info.give(abi::MPI_INFO_NULL)
}

pub fn MPI_Info_set(info: Info, key: Text, value: Text) -> Result {
    set_entry(info, key, value)
}

pub(super) fn set_entry(info: Info, key: Text, value: &OsStr) -> Result {
    let (len, most) = (value.len(), abi::MPI_MAX_INFO_VAL as usize);
    ensure!(len <= most, InfoValue, "value has {len} bytes, but may have at most {most}");
    ensure_changeable(&info)?;
    lock(&info).set(checked(key)?, value);
    Ok(())
}

pub fn MPI_Info_delete(info: Info, key: Text) -> Result {
    ensure_changeable(&info)?;
    ensure!(lock(&info).remove(checked(key)?), InfoNokey, "key is {key:?}, which has not been set");
    Ok(())
}

pub fn MPI_Info_get(info: Info, key: Text, valuelen: Size, value: OutText, flag: Out<Flag>) -> Result {
    value.ensure_room(valuelen + 1)?;
    value_of(info, key, flag)?.map_or(Ok(()), |found| value.set(found, valuelen + 1).map(drop))
}

pub fn MPI_Info_get_string(
    info: Info,
    key: Text,
    buflen: InOut<Size>,
    value: OutText,
    flag: Out<Flag>,
) -> Result {
    value.ensure_room(buflen.value)?;
    let Some(found) = value_of(info, key, flag)? else { return Ok(()) };
    value.set(&found, buflen.value)?;
    buflen.set(found.len() + 1)
}

pub fn MPI_Info_get_valuelen(info: Info, key: Text, valuelen: Out<Size>, flag: Out<Flag>) -> Result {
    value_of(info, key, flag)?.map_or(Ok(()), |found| valuelen.set(found.len()))
}

pub fn MPI_Info_get_nkeys(info: Info, nkeys: Out<Size>) -> Result {
    nkeys.set(lock(&info).iter().len())
}

pub fn MPI_Info_get_nthkey(info: Info, n: Size, key: OutText) -> Result {
    let info = lock(&info);
    let keys = info.iter().len();
    let (found, _) = info.iter().nth(n).ok_or_else(|| error!(Arg, "n is {n}, but there are {keys} keys"))?;
    key.set(found, abi::MPI_MAX_INFO_KEY as usize).map(drop)
}
