//! Processes: starting, watching and ending them.

mod family;
mod freezing;
mod inherited;
mod isolation;
mod known_stacks;
mod maps;
mod open_files;
mod signals;
mod spawn;
mod stack;
mod state;
mod streams;
mod threads;

pub use family::{
    adopt_orphans, child_besides, fork, has_children, is_child, kill_descendants, kill_descendants_besides,
    reap, signal_child, signal_group, stand_apart, wait_for,
};
pub use freezing::{
    Change, Crash, Diverted, Sample, Stop, Tracer, divert, family_of, freeze, lead_back, spawn_errand, thaw,
    thaw_if_stopped, threads_of,
};
pub(crate) use inherited::adopt;
pub use inherited::{adopt_socket, copy_descriptor, take_inherited};
pub use isolation::{is_privileged, isolate, lend_capabilities, number_processes_after};
pub use known_stacks::{ADDRESS_BITS, KnownStacks};
pub use maps::{Mapped, Maps};
pub use open_files::{Descriptor, OpenFile, OpenFlags, mapped_data, open_files, open_pipes};
pub use rustix::process::{Pid, Signal};
pub use signals::{
    Delivery, Signals, die_by, ignore, ignore_broken_pipes, keeping_signals, signal_name, start_thread,
    suspend, without_signals,
};
pub use spawn::{Group, Program, Spawner};
pub use stack::return_addresses;
pub use state::{awaits_alarm, has_debugger, has_terminal, is_stopped, private_bytes, this_thread};
pub use streams::{
    ask_for_senders, pseudo_terminal, receive_with_sender, terminal_size, unread_bytes, write_all,
};
pub use threads::{Occupation, expects_signals, has_several_threads, threads_besides};
