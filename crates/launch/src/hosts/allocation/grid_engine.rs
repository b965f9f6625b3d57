//! The hosts of a Grid Engine job in a parallel environment.

use std::env;

use crate::error::Error;
use crate::hosts::{Entry, file, list};

/// Each line has a host, its slots, a queue and a binding.
pub const FILE: &str = "PE_HOSTFILE";

pub fn hosts() -> Result<Vec<Entry>, Error> {
    file::read_by(env::var_os(FILE).unwrap_or_default().as_ref(), parse_line)
}

fn parse_line(words: &[String], entries: &mut Vec<Entry>) -> Result<(), String> {
    let [host, slots, ..] = words else { return Err("a line is HOST SLOTS QUEUE BINDING".into()) };
    list::append(host, Some(list::slot_count(slots)?), entries)
}
