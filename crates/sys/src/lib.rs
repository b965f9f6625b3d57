//! Linux behind safe types. No other library crate makes a raw system call.

pub mod barrier;
#[cfg(not(loom))]
pub mod bulletin;
#[cfg(not(loom))]
pub mod control;
pub mod cpu;
pub mod doorbell;
pub mod fabric;
pub mod file;
pub mod file_system;
mod futex;
pub mod handover;
pub mod host;
pub mod latest;
pub mod lifeline;
pub mod lock;
#[cfg(not(loom))]
pub mod logbook;
pub mod memory;
pub mod pmix;
pub mod process;
pub mod range_lock;
pub mod region;
pub mod remote;
pub mod socket;
pub mod sync;
