//! Error codes and their texts.
//!
//! One of our codes is its class, with a serial number above it under which its message is kept for
//! a while. Open MPI's ABI has no room for that number, so there a class has the message of its latest error.
//! The program's own classes and codes lie beyond `MPI_ERR_LASTCODE`.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::{OsStr, OsString};
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

use rankwire_mpi::{Class, Error, Result, ensure, error};

use crate::abi::{self, MPI_ERR_LASTCODE, MPI_SUCCESS};
use crate::table::lock;

const CLASS_BITS: u32 = 7;
const KEPT_MESSAGES: usize = 100;

static MESSAGES: Mutex<VecDeque<(i32, String)>> = Mutex::new(VecDeque::new());
static ADDED: Mutex<BTreeMap<i32, Added>> = Mutex::new(BTreeMap::new());
/// The value of the attribute `MPI_LASTUSEDCODE`.
pub static LAST_USED: AtomicI32 = AtomicI32::new(MPI_ERR_LASTCODE);

struct Added {
    class: i32,
    text: Option<OsString>,
}

pub fn number(class: Class) -> i32 {
    // The standard ABI has no classes for fault tolerance.
    let nearest = if class == Class::ProcFailed { abi::MPI_ERR_PROC_ABORTED } else { abi::MPI_ERR_OTHER };
    abi::constant(class.name()).map_or(nearest, |number| number as i32)
}

pub fn class_numbered(wanted: i32) -> Option<Class> {
    Class::ALL.iter().copied().find(|&class| number(class) == wanted)
}

/// The code to give the program for an error in that call.
pub fn register(error: &Error, call: &str) -> i32 {
    if let Some(code) = error.code {
        return code;
    }
    // Programs compare with this one directly.
    if error.class == Class::InStatus {
        return abi::MPI_ERR_IN_STATUS;
    }
    let mut messages = lock(&MESSAGES);
    let last = messages.back().map_or(0, |(code, _)| code >> CLASS_BITS);
    let serial = last.checked_rem(MPI_ERR_LASTCODE >> CLASS_BITS).map_or(0, |serial| serial + 1);
    let code = serial << CLASS_BITS | number(error.class);
    if messages.len() == KEPT_MESSAGES {
        messages.pop_front();
    }
    messages.push_back((code, format!("{}: {call}: {}", error.class.text(), error.message)));
    code
}

/// The error that a callback has reported, if any.
pub fn from_callback(code: i32, callback: &str) -> Result {
    if code == MPI_SUCCESS {
        return Ok(());
    }
    let class = class_of(code).ok().and_then(class_numbered).unwrap_or(Class::Other);
    Err(class.error(format_args!("the {callback} function returned {code}")).with_code(code))
}

/// The name of a class that is in the ABI, but that no [`Class`] stands for.
fn other_class_name(code: i32) -> Option<&'static str> {
    let is_it = |name: &str, value| value == i64::from(code) && name.contains("_ERR_");
    abi::BY_NAME.iter().find_map(|&(name, value)| is_it(name, value).then_some(name))
}

pub fn class_of(code: i32) -> Result<i32> {
    let class = match code {
        MPI_SUCCESS => Some(code),
        1..=MPI_ERR_LASTCODE if other_class_name(code).is_some() => Some(code),
        1..=MPI_ERR_LASTCODE => {
            Some(code % (1 << CLASS_BITS)).filter(|&class| other_class_name(class).is_some())
        }
        _ => lock(&ADDED).get(&code).map(|added| added.class),
    };
    class.ok_or_else(|| error!(Arg, "errorcode is {code}, which is not an error code"))
}

pub fn text_of(code: i32) -> Result<OsString> {
    let class = class_of(code)?;
    if let Some(added) = lock(&ADDED).get(&code) {
        return Ok(added.text.clone().unwrap_or_default());
    }
    if let Some((_, message)) = lock(&MESSAGES).iter().rev().find(|(known, _)| *known == code) {
        return Ok(message.into());
    }
    Ok(class_numbered(class).map(Class::text).or(other_class_name(class)).unwrap_or("No error").into())
}

/// Adds a code of that class, or else a class.
pub fn add(class: Option<i32>) -> Result<i32> {
    if let Some(class) = class {
        ensure!(
            class_of(class).ok() == Some(class),
            Arg,
            "errorclass is {class}, which is not an error class"
        );
    }
    let mut added = lock(&ADDED);
    let last = added.last_key_value().map_or(MPI_ERR_LASTCODE, |(&code, _)| code);
    let code = last.checked_add(1).ok_or_else(|| error!(NoMem, "all error codes are in use"))?;
    added.insert(code, Added { class: class.unwrap_or(code), text: None });
    publish_last_class(&added);
    Ok(code)
}

fn publish_last_class(added: &BTreeMap<i32, Added>) {
    let last = added.iter().rfind(|(code, added)| added.class == **code);
    LAST_USED.store(last.map_or(MPI_ERR_LASTCODE, |(&code, _)| code), Ordering::Relaxed);
}

fn not_added(code: i32) -> Error {
    error!(Arg, "{code} is not an error code or class that the program has added")
}

pub fn set_text(code: i32, text: Option<&OsStr>) -> Result {
    let mut added = lock(&ADDED);
    let entry = added.get_mut(&code).ok_or_else(|| not_added(code))?;
    ensure!(text.is_some() || entry.text.is_some(), Arg, "errorcode is {code}, which has no string");
    entry.text = text.map(OsStr::to_owned);
    Ok(())
}

pub fn remove(code: i32, is_class: bool) -> Result {
    let mut added = lock(&ADDED);
    let entry =
        added.get(&code).filter(|entry| (entry.class == code) == is_class).ok_or_else(|| not_added(code))?;
    ensure!(entry.text.is_none(), Arg, "{code} still has an error string");
    let members = added.values().filter(|entry| entry.class == code).count();
    ensure!(members <= 1, Arg, "errorclass is {code}, which still has error codes");
    added.remove(&code);
    publish_last_class(&added);
    Ok(())
}
