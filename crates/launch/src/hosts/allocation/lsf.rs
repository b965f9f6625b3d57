//! An LSF job's hosts.

use std::env;

use crate::environment::variable;
use crate::error::Error;
use crate::hosts::{Entry, file, list};

/// Each host, followed by its slots.
pub const HOSTS: &str = "LSB_MCPU_HOSTS";
/// It has a line for each slot.
pub const FILE: &str = "LSB_DJOB_HOSTFILE";

pub fn hosts() -> Result<Vec<Entry>, Error> {
    match variable(HOSTS) {
        Some(text) => parse(&text).map_err(|problem| Error::Usage(format!("{HOSTS}: {problem}"))),
        None => file::read(env::var_os(FILE).unwrap_or_default().as_ref()),
    }
}

fn parse(text: &str) -> Result<Vec<Entry>, String> {
    let (mut words, mut entries) = (text.split_whitespace(), Vec::new());
    while let Some(host) = words.next() {
        let slots = words.next().ok_or_else(|| format!("{host:?} has no number of slots"))?;
        list::append(host, Some(list::slot_count(slots)?), &mut entries)?;
    }
    list::with_slots(entries)
}
