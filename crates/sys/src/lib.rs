//! Linux behind safe types. No other library crate makes a raw system call.

pub mod adapters;
pub mod barrier;
pub mod cpu;
pub mod doorbell;
pub mod file;
pub mod file_system;
mod futex;
pub mod handover;
pub mod host;
pub mod latest;
pub mod lifeline;
pub mod lock;
pub mod memory;
pub mod pinning;
pub mod process;
pub mod range_lock;
pub mod region;
pub mod remote;
pub mod socket;
pub mod sync;
pub mod topology;
