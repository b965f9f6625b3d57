//! Reading the calling thread's stack, from which the agent tells which MPI call it is in. That costs the calls
//! themselves nothing. Symbols are left to the agent, for reading them needs more stack than a thread may have.

use rankwire_job::answer::Frames;
use rankwire_sys::process::Maps;

/// Enough to reach the program from any call, also in a build without inlining.
const MOST_FRAMES: usize = 64;

/// Innermost first.
pub(super) fn read() -> Vec<Frames> {
    let mut addresses = Vec::with_capacity(MOST_FRAMES);
    backtrace::trace(|frame| {
        // A return address may belong to the line after the call.
        addresses.push((frame.ip() as u64).wrapping_sub(1));
        addresses.len() < MOST_FRAMES
    });
    let (maps, mut stack) = (Maps::read(), Vec::<Frames>::new());
    for (mapped, address) in addresses.into_iter().map_while(|address| Some((maps.find(address)?, address))) {
        let offset = address - mapped.addresses.start + mapped.offset;
        match stack.last_mut() {
            Some(frames) if frames.file == mapped.path => frames.offsets.push(offset),
            _ => stack.push(Frames { file: mapped.path.clone().into(), offsets: vec![offset] }),
        }
    }
    stack
}
