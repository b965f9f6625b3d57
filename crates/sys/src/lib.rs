//! The operating system and the CPU behind safe types. No other library crate makes a raw system call.

pub mod completion;
pub mod doorbell;
pub mod float;
pub mod latest;
mod linux;
pub mod lock;
pub mod memory;
pub mod mutex;
pub mod pinning;
pub mod range_lock;
pub mod sequence_lock;
pub mod step_count;
pub mod sync;
pub mod ticket_lock;
pub mod topology;
mod view;
pub mod waiters;

pub use linux::{
    adapters, addresses, barrier, cpu, file, file_system, handover, host, libraries, lifeline, lustre, pages,
    process, python, region, remote, socket, timer,
};
