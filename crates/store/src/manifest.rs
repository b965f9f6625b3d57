//! What a wave holds: a line with the format and a checksum, and then JSON.

use serde::{Deserialize, Serialize};

use crate::Entry;

const MAGIC: &str = "rankwire-checkpoint";
const FORMAT: u32 = 1;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub wave: u64,
    pub ranks: usize,
    pub files: Vec<Entry>,
    #[serde(flatten)]
    pub contents: Contents,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Contents {
    /// One file for each rank, in their order. See [`crate::program`].
    Program,
    /// Images of processes. Only that launcher can resume them, and only it need understand `job`.
    Images { launcher: Entry, job: serde_json::Value },
}

pub enum Flaw {
    Format(u32),
    Garbled,
}

impl Manifest {
    pub(crate) fn encode(&self) -> Vec<u8> {
        let body = serde_json::to_string_pretty(self).expect("its keys are all text") + "\n";
        format!("{MAGIC} {FORMAT} {:08x}\n{body}", crc32fast::hash(body.as_bytes())).into_bytes()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Manifest, Flaw> {
        let (heading, body) =
            str::from_utf8(bytes).ok().and_then(|it| it.split_once('\n')).ok_or(Flaw::Garbled)?;
        let [MAGIC, format, checksum] = heading.split(' ').collect::<Vec<_>>()[..] else {
            return Err(Flaw::Garbled);
        };
        if checksum != format!("{:08x}", crc32fast::hash(body.as_bytes())) {
            return Err(Flaw::Garbled);
        }
        match format.parse() {
            Ok(FORMAT) => serde_json::from_str(body).map_err(|_| Flaw::Garbled),
            Ok(later) if later > FORMAT => Err(Flaw::Format(later)),
            _ => Err(Flaw::Garbled),
        }
    }
}
