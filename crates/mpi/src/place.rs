//! Reading the calling thread's stack, from which the agent tells which MPI call it is in. That costs the calls
//! themselves nothing. Symbols are left to the agent, for reading them needs more stack than a thread may have.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rankwire_job::answer::{Frames, Whereabouts};
use rankwire_sys::mutex::lock;
use rankwire_sys::process::{Maps, return_addresses, spawn_errand};
use rankwire_sys::{host, python};

/// Enough to reach the program from any call, also in a build without inlining.
const MOST_FRAMES: usize = 64;

/// Enough to reach it from the start or the end of a call.
const FRAMES_OF_A_PLACE: usize = 20;

/// Taking a place costs more than making a communicator, so a program that goes on making them pays only for so many,
/// unless it is recorded.
const PLACED_COMMUNICATORS: usize = 64;
static PLACES_ALL: AtomicBool = AtomicBool::new(false);

/// Where the program has made a call. Taking one is quick, and putting it into words is not.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Place {
    /// Return addresses, innermost first.
    Stack(Arc<[u64]>),
    /// In Python: the file, the line and the function.
    Script(Arc<(String, i32, String)>),
}

impl Place {
    /// That of this thread's present call. The caller must hold no lock.
    #[inline(never)]
    pub fn here() -> Place {
        python::line().map_or_else(
            || Place::Stack(return_addresses(FRAMES_OF_A_PLACE).into()),
            |it| Place::Script(it.into()),
        )
    }

    /// The same for a call that makes a communicator.
    pub fn of_new_communicator() -> Option<Place> {
        static MADE: AtomicUsize = AtomicUsize::new(0);
        (MADE.fetch_add(1, Ordering::Relaxed) < PLACED_COMMUNICATORS || PLACES_ALL.load(Ordering::Relaxed))
            .then(Place::here)
    }

    /// From now on, every communicator gets one.
    pub(crate) fn keep_for_all_communicators() {
        PLACES_ALL.store(true, Ordering::Relaxed);
    }

    /// For the agent, which reads a program's symbols once for all its ranks.
    pub(crate) fn whereabouts(&self) -> Option<Whereabouts> {
        match self {
            Place::Stack(addresses) => Some(Whereabouts::Stack(in_files(addresses))),
            Place::Script(_) => self.words().map(Whereabouts::Words),
        }
    }

    /// Such as "at app.c:12 in main". The tree's `rankwire` reads the symbols, so that the library need not carry that code.
    pub fn words(&self) -> Option<String> {
        let addresses = match self {
            Place::Stack(addresses) => addresses,
            Place::Script(line) => {
                let (file, line, function) = &**line;
                let file = Path::new(file).file_name()?.to_string_lossy();
                return Some(format!("at {}:{line} in {}", file.escape_debug(), function.escape_debug()));
            }
        };
        // The first file is this library, whose many symbols would take the longest to read.
        let frames = in_files(addresses).into_iter().skip(1).flat_map(|Frames { file, offsets }| {
            offsets.into_iter().flat_map(move |offset| [file.clone(), offset.to_string().into()])
        });
        static KNOWN: Mutex<BTreeMap<Vec<OsString>, Option<String>>> = Mutex::new(BTreeMap::new());
        lock(&KNOWN).entry(frames.collect()).or_insert_with_key(|frames| locate(frames)).clone()
    }
}

/// `frames` has a file and an offset for each.
fn locate(frames: &[OsString]) -> Option<String> {
    let mut command = Command::new(host::own_tool("rankwire")?);
    command.args(["locate", "--"]).args(frames).env_clear().stdin(Stdio::piped()).stderr(Stdio::null());
    // The status may be lost to a program that reaps all its children.
    let (mut child, mut words) = (spawn_errand(command.stdout(Stdio::piped())).ok()?, String::new());
    drop(child.stdin.take());
    let outcome = child.stdout.take()?.read_to_string(&mut words);
    let _ = child.wait();
    outcome.ok().filter(|&len| len > 0).map(|_| words)
}

/// Innermost first.
pub(crate) fn read() -> Vec<Frames> {
    in_files(&return_addresses(MOST_FRAMES))
}

fn in_files(return_addresses: &[u64]) -> Vec<Frames> {
    in_mapped_files(&Maps::read(), return_addresses)
}

/// The files and offsets of a stack, for the agent to put into words.
pub(crate) fn in_mapped_files(maps: &Maps, return_addresses: &[u64]) -> Vec<Frames> {
    // A return address may belong to the line after the call.
    let addresses = return_addresses.iter().map(|address| address.wrapping_sub(1));
    let mut stack = Vec::<Frames>::new();
    for (mapped, address) in addresses.map_while(|address| Some((maps.find(address)?, address))) {
        let offset = address - mapped.addresses.start + mapped.offset;
        match stack.last_mut() {
            Some(frames) if frames.file == mapped.path => frames.offsets.push(offset),
            _ => stack.push(Frames { file: mapped.path.clone().into(), offsets: vec![offset] }),
        }
    }
    stack
}
