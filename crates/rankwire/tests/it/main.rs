//! The API as a program sees it. Each test is a job of real processes.

mod checkpoints;
mod collectives;
mod device;
mod exact_sums;
mod failures;
#[cfg(all(feature = "half", feature = "ndarray", feature = "num-complex", feature = "serde"))]
mod features;
mod files;
mod inter;
mod jobs;
mod mismatches;
mod nonblocking;
mod outside;
mod persistent;
mod point_to_point;
mod settings;
mod topologies;
mod views;
mod windows;

use std::alloc::{GlobalAlloc, Layout, System};
use std::process::Command;

use rankwire::{Data, ErrorKind, Result};

/// Fills fresh memory with ones, so that a byte which nobody has written cannot pass for a zero.
struct Dirty;

#[global_allocator]
static ALLOCATOR: Dirty = Dirty;

// SAFETY: the memory comes from the system's allocator, and goes back to it.
unsafe impl GlobalAlloc for Dirty {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the layout is passed on from the caller, and what is filled has just been allocated.
        unsafe {
            let start = System.alloc(layout);
            if !start.is_null() {
                start.write_bytes(0xff, layout.size());
            }
            start
        }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: passed on from the caller.
        unsafe { System.dealloc(start, layout) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Data)]
#[repr(u8)]
enum Color {
    #[default]
    Red = 3,
    Blue = 7,
}

/// It has padding and checked fields, which the compiler reorders. It travels as 10 bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Data)]
struct Cell {
    color: Color,
    mass: f64,
    is_alive: bool,
}

fn cell(number: usize) -> Cell {
    Cell { color: Color::Blue, mass: number as f64, is_alive: number.is_multiple_of(2) }
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.err().expect("the call should have failed");
    assert!(error.kind() == kind && error.to_string().contains(words), "{:?}: {error}", error.kind());
}

fn this_harness(arguments: &[&str]) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(arguments);
    command
}

/// Runs a command whose jobs have a time limit, and looks for these words in all that it prints.
#[track_caller]
fn assert_prints(command: &mut Command, status: i32, words: &[&str]) {
    let output = command.env("RANKWIRE_TIMEOUT", "60").output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let has_words = words.iter().all(|word| text.contains(word));
    assert!(output.status.code() == Some(status) && has_words, "{}: {text}", output.status);
}
