//! The process manager protocols.
//!
//! A rank learns its place in the job from its launcher, by PMI-1 as Flux's RFC 13 describes it:
//! lines of `cmd=NAME key=value` on an inherited socket, each request answered before the next.
//! Launchers that offer PMIx instead are reached through its library.

pub mod checkpoint;
mod client;
mod error;
mod launcher;
mod message;
mod names;
mod pmi1;
mod pmix;
mod seat;
mod server;

pub use client::Client;
pub use error::PmiError;
pub use launcher::is_launched;
pub use message::{Decoder, Message, ProtocolError};
pub use names::NameRequest;
pub use server::{Action, Server, Stage};

/// The environment variable that holds the number of a rank's socket.
pub const FD_VARIABLE: &str = "PMI_FD";
/// The environment variable that holds a process's rank.
pub const RANK_VARIABLE: &str = "PMI_RANK";
/// The environment variable that holds the number of ranks in the job.
pub const SIZE_VARIABLE: &str = "PMI_SIZE";

/// Tells the ranks of a spawned job how to reach their parents. It and those below are Rankwire's own.
pub const PARENT_VARIABLE: &str = "PMI_RANKWIRE_PARENT";
/// Tells mpiexec that it runs a spawned job, and names the process whose CPUs that job may use.
pub const SPAWNER_VARIABLE: &str = "PMI_RANKWIRE_SPAWNER";
/// Tells that mpiexec where to ask for free slots. Ranks find the value in the store, under the same name.
pub const UNIVERSE_VARIABLE: &str = "PMI_RANKWIRE_UNIVERSE";
