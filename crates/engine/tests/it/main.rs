//! The engine over real shared memory, with all ranks in this process.
//!
//! Most tests drive every rank from one thread, which lets them choose who makes progress and when.

mod cancel;
mod credits;
mod inline;
mod pause;
mod protocols;
mod rendezvous;
mod support;
mod tasks;
mod threads;
mod traffic;
