//! Reads and writes that a rank does by itself.

use std::io;
use std::ops::Range;

use rankwire_datatype::Buffer;
use rankwire_tuning::fixed::file::{LONG_RUN, SIEVE_BYTES, SIEVE_RUNS, SIEVED_HOLE};

use super::storage::{Bytes, Storage};
use super::view::Span;
use super::{Direction, memory};
use crate::Result;

/// Moves the span to or from the start of the buffer. Returns its length, unless a read meets the end.
pub fn transfer(storage: &Storage, direction: Direction, span: &Span, buffer: &Buffer) -> Result<usize> {
    if span.stream.is_empty() {
        return Ok(0);
    }
    storage.access(direction, |file| transfer_chunks(file, direction, span, buffer))
}

fn transfer_chunks(file: Bytes, direction: Direction, span: &Span, buffer: &Buffer) -> io::Result<usize> {
    let mut copy = Vec::new();
    for chunk in memory::chunks(buffer, span.stream.len()) {
        let part = Span { stream: span.stream.start + chunk.start..span.stream.start + chunk.end, ..*span };
        match direction {
            Direction::Write => write(file, &part, memory::look_at(buffer, chunk, &mut copy))?,
            Direction::Read => {
                let len = memory::fill(buffer, chunk.clone(), &mut copy, |into| read(file, &part, into))?;
                if len < chunk.len() {
                    return Ok(chunk.start + len);
                }
            }
        }
    }
    Ok(span.stream.len())
}

/// Each run takes a call, for writing a hole back could undo another rank's write to it.
fn write(file: Bytes, span: &Span, mut data: &[u8]) -> io::Result<()> {
    for (offset, len) in span.runs() {
        file.write(offset, &data[..len])?;
        data = &data[len..];
    }
    Ok(())
}

/// Short runs that lie close together are read in one call.
fn read(file: Bytes, span: &Span, into: &mut [u8]) -> io::Result<usize> {
    let (mut runs, mut done) = (span.runs().peekable(), 0);
    let (mut batch, mut sieve) = (Vec::new(), Vec::new());
    while let Some((start, len)) = runs.next() {
        let (mut hull, mut wanted) = (start..start + len as u64, len);
        batch.clear();
        batch.push((start, len));
        while len < LONG_RUN
            && batch.len() < SIEVE_RUNS
            && let Some((offset, len)) = runs.next_if(|&run| is_close(&hull, run))
        {
            batch.push((offset, len));
            (hull.end, wanted) = (hull.end.max(offset + len as u64), wanted + len);
        }
        let into = &mut into[done..done + wanted];
        let found = if batch.len() == 1 {
            file.read(start, into)?
        } else {
            sieve.resize((hull.end - start) as usize, 0);
            let present = file.read(start, &mut sieve)?;
            pick(&sieve[..present], start, &batch, into)
        };
        done += found;
        if found < wanted {
            break;
        }
    }
    Ok(done)
}

fn is_close(hull: &Range<u64>, (offset, len): (u64, usize)) -> bool {
    len < LONG_RUN
        && (hull.start..=hull.end + SIEVED_HOLE as u64).contains(&offset)
        && offset - hull.start < SIEVE_BYTES
}

/// Copies runs out of the bytes read at `start`, up to the first byte that is not among them.
fn pick(sieve: &[u8], start: u64, runs: &[(u64, usize)], into: &mut [u8]) -> usize {
    let mut done = 0;
    for &(offset, len) in runs {
        let rest = sieve.get((offset - start) as usize..).unwrap_or_default();
        let present = len.min(rest.len());
        into[done..done + present].copy_from_slice(&rest[..present]);
        done += present;
        if present < len {
            break;
        }
    }
    done
}
