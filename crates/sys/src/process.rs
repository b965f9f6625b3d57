//! Processes: starting, watching and ending them.

mod family;
mod inherited;
mod signals;
mod spawn;
mod streams;

pub use family::{adopt_orphans, fork, has_children, kill_descendants, reap, signal_child, stand_apart};
pub use inherited::{adopt_socket, copy_descriptor};
pub use rustix::process::{Pid, Signal};
pub use signals::{Delivery, Signals, die_by, signal_name, without_signals};
pub use spawn::{Program, Spawner};
pub use streams::{pseudo_terminal, write_all};
