//! A rank's file in a checkpoint that the program has made: a line of JSON, and then the bytes that it lists.

use std::io::{self, BufRead, Write};

use serde::{Deserialize, Serialize};

/// The bytes of the regions follow in this order, and then those of the messages.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Index {
    pub regions: Vec<Region>,
    /// Those that this rank has yet to receive. Each sender's are in their order.
    pub messages: Vec<Message>,
    /// The kind of processor whose bytes the regions are, if it is known.
    #[serde(default)]
    pub processor: Option<String>,
    /// Whether the messages are those of a heterogeneous job.
    #[serde(default)]
    pub heterogeneous: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Region {
    pub name: String,
    pub len: usize,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub communicator: String,
    /// The sender's rank in the communicator, and in the world.
    pub source: usize,
    pub sender: u32,
    pub tag: i32,
    pub len: usize,
}

pub fn file_name(rank: usize) -> String {
    format!("rank-{rank}")
}

impl Index {
    pub fn write(&self, file: &mut impl Write) -> io::Result<()> {
        serde_json::to_writer(&mut *file, self)?;
        file.write_all(b"\n")
    }

    pub fn read(file: &mut impl BufRead) -> io::Result<Index> {
        let mut line = String::new();
        file.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}
