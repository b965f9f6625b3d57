//! All that is Linux's own: its system calls, `/proc` and `/sys`.

pub mod adapters;
pub mod addresses;
pub mod barrier;
pub mod cpu;
pub mod file;
pub mod file_system;
pub mod futex;
pub mod handover;
pub mod host;
pub mod libraries;
pub mod lifeline;
pub mod lustre;
pub mod mapping;
pub mod pages;
pub mod process;
pub mod python;
pub mod region;
pub mod remote;
pub mod socket;
mod sysfs;
pub mod timer;
