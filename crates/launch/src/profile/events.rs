//! Events in Chrome's JSON trace format, which Perfetto reads. Each is written with a comma before it.

use std::fmt::{self, Display, Write};

use super::note::{End, Envelope};

/// Perfetto treats process and thread 0 as the kernel's idle task, so ours count from 1.
#[derive(Clone, Copy)]
pub struct Track {
    pub rank: u32,
    pub thread: u32,
}

impl Display for Track {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, r#""pid":{},"tid":{}"#, u64::from(self.rank) + 1, u64::from(self.thread) + 1)
    }
}

/// Nanoseconds, in the format's unit.
struct Micros(u64);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// Its names are [`quoted`].
pub struct Slice<'a> {
    pub track: Track,
    pub name: &'a str,
    pub communicator: Option<&'a str>,
    pub start: u64,
    pub end: u64,
    /// How many calls it stands for, or zero for one that never returned.
    pub returns: u64,
}

pub fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn event(text: &mut String, fields: fmt::Arguments) {
    // A string takes whatever is written to it.
    _ = write!(text, ",\n{{{fields}}}");
}

pub fn name_process(text: &mut String, rank: u32, name: &str) {
    let (track, name) = (Track { rank, thread: 0 }, quoted(name));
    event(text, format_args!(r#""ph":"M","name":"process_name",{track},"args":{{"name":{name}}}"#));
    event(
        text,
        format_args!(r#""ph":"M","name":"process_sort_index",{track},"args":{{"sort_index":{rank}}}"#),
    );
}

pub fn name_thread(text: &mut String, track: Track) {
    event(text, format_args!(r#""ph":"M","name":"thread_name",{track},"args":{{"name":"thread"}}"#));
}

pub fn call(text: &mut String, Slice { track, name, communicator, start, end, returns }: Slice) {
    let count = match returns {
        0 => Some(r#""unfinished":true"#.to_string()),
        1 => None,
        calls => Some(format!(r#""calls":{calls}"#)),
    };
    let arguments = match (communicator, count) {
        (Some(name), Some(count)) => format!(r#","args":{{"comm":{name},{count}}}"#),
        (Some(name), None) => format!(r#","args":{{"comm":{name}}}"#),
        (None, Some(count)) => format!(r#","args":{{{count}}}"#),
        (None, None) => String::new(),
    };
    let (start, length) = (Micros(start), Micros(end.saturating_sub(start)));
    event(text, format_args!(r#""ph":"X","name":{name},{track},"ts":{start},"dur":{length}{arguments}"#));
}

/// Perfetto points an arrow at the slice that starts later, and a receive often starts before its send.
/// So the arrow ends at a mark of its own, just before the receive returns.
pub fn arrow(text: &mut String, id: u64, send: End, receive: End) {
    let Envelope { from, to, tag, .. } = send.envelope;
    let (sender, receiver) =
        (Track { rank: from, thread: send.thread }, Track { rank: to, thread: receive.thread });
    let start = send.time.saturating_add(2);
    // What error is left between two hosts' clocks must not turn it around.
    let end = receive.time.saturating_sub(3).max(start.saturating_add(1));
    let (start, end, bytes) = (Micros(start), Micros(end), send.bytes);
    let flow = format_args!(r#""name":"message","cat":"mpi","id":{id}"#);
    let facts = format_args!(r#""args":{{"from":{from},"to":{to},"tag":{tag},"bytes":{bytes}}}"#);
    event(text, format_args!(r#""ph":"s",{flow},{sender},"ts":{start}"#));
    event(text, format_args!(r#""ph":"X","name":"message",{receiver},"ts":{end},"dur":0,{facts}"#));
    event(text, format_args!(r#""ph":"f","bp":"e",{flow},{receiver},"ts":{end}"#));
}
