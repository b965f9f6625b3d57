//! Reads and writes that a rank does by itself.

use std::io;
use std::ops::Range;

use rankwire_datatype::Buffer;
use rankwire_tuning::fixed::file::{
    LONG_RUN, SHORTEST_LONE_RUN, SIEVE_BYTES, SIEVED_HOLE, SIEVED_HOLE_IF_MAPPED, SPARSEST_LONE_VIEW,
};

use super::storage::{Bytes, Storage};
use super::view::{Grain, Span};
use super::{Direction, memory};
use crate::Result;

/// Moves the span to or from the start of the buffer. Returns its length, unless a read meets the end.
pub fn transfer(storage: &Storage, direction: Direction, span: &Span, buffer: &Buffer) -> Result<usize> {
    if span.stream.is_empty() {
        return Ok(0);
    }
    storage.access(direction, |file| transfer_chunks(file, direction, span, buffer))
}

/// Whether a collective call's span, which has holes and that hull, moves faster this way than through aggregators.
pub fn beats_exchange(storage: &Storage, direction: Direction, grain: Grain, hull: Range<u64>) -> bool {
    let Grain { run, hole } = grain;
    // A page's first write through a mapping costs each rank a fault, which is more than the exchange.
    let suits_mapping = || match direction {
        Direction::Read => true,
        Direction::Write => run >= SHORTEST_LONE_RUN && storage.note_write(hull),
    };
    storage.can_map() && (run >= LONG_RUN || hole / SPARSEST_LONE_VIEW <= run && suits_mapping())
}

fn transfer_chunks(file: Bytes, direction: Direction, span: &Span, buffer: &Buffer) -> io::Result<usize> {
    let mut copy = Vec::new();
    for chunk in memory::chunks(buffer, span.stream.len()) {
        let part = Span { stream: span.stream.start + chunk.start..span.stream.start + chunk.end, ..*span };
        match direction {
            Direction::Write => write(file, &part, memory::look_at(buffer, chunk, &mut copy))?,
            Direction::Read => {
                let len = memory::fill(buffer, chunk.clone(), &mut copy, |into| read(file, part, into))?;
                if len < chunk.len() {
                    return Ok(chunk.start + len);
                }
            }
        }
    }
    Ok(span.stream.len())
}

/// There is no sieve, for writing a hole back could undo another rank's write to it.
fn write(file: Bytes, span: &Span, data: &[u8]) -> io::Result<()> {
    match span.view.grain {
        None => file.write(span.view.offset_of(span.stream.start), data),
        Some(_) => file.write_runs(span.runs(), data),
    }
}

fn read(file: Bytes, span: Span, into: &mut [u8]) -> io::Result<usize> {
    let Some(Grain { run, hole }) = span.view.grain else {
        return file.read(span.view.offset_of(span.stream.start), into);
    };
    let longest_hole = if file.can_map() { SIEVED_HOLE_IF_MAPPED } else { SIEVED_HOLE };
    if run < LONG_RUN && hole <= longest_hole && span.is_ascending() {
        file.with_room(|room| sieve(file, span, into, room))
    } else {
        file.read_runs(span.runs(), into)
    }
}

/// Reads the holes too, and picks the runs out.
fn sieve(file: Bytes, mut span: Span, into: &mut [u8], room: &mut Vec<u8>) -> io::Result<usize> {
    let mut done = 0;
    while let Some(rest) = span.hull() {
        let mut part = span.take_before(rest.start + SIEVE_BYTES);
        let wanted = part.hull().map_or(0, |hull| (hull.end - hull.start) as usize);
        room.resize(room.len().max(wanted), 0);
        let present = file.read(rest.start, &mut room[..wanted])?;
        if present < wanted {
            part = part.take_before(rest.start + present as u64);
        }
        part.pick(room, rest.start, &mut into[done..][..part.stream.len()]);
        done += part.stream.len();
        if present < wanted {
            break;
        }
    }
    Ok(done)
}
