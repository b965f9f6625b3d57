//! Reading the calling thread's stack, from which the agent tells which MPI call it is in. That costs the calls
//! themselves nothing. Symbols are left to the agent, for reading them needs more stack than a thread may have.

use rankwire_job::answer::Frames;
use rankwire_sys::process::{Maps, return_addresses};

/// Enough to reach the program from any call, also in a build without inlining.
const MOST_FRAMES: usize = 64;

/// Innermost first.
pub(super) fn read() -> Vec<Frames> {
    // A return address may belong to the line after the call.
    let addresses = return_addresses(MOST_FRAMES).into_iter().map(|address| address.wrapping_sub(1));
    let (maps, mut stack) = (Maps::read(), Vec::<Frames>::new());
    for (mapped, address) in addresses.map_while(|address| Some((maps.find(address)?, address))) {
        let offset = address - mapped.addresses.start + mapped.offset;
        match stack.last_mut() {
            Some(frames) if frames.file == mapped.path => frames.offsets.push(offset),
            _ => stack.push(Frames { file: mapped.path.clone().into(), offsets: vec![offset] }),
        }
    }
    stack
}
