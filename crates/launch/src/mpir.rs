//! The MPIR interface, by which a parallel debugger learns a job's processes from mpiexec's memory.

use std::collections::HashMap;
use std::ffi::{CString, c_char, c_int};
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering};

use serde::{Deserialize, Serialize};

/// The ranks that one agent has started.
#[derive(Serialize, Deserialize)]
pub struct Roster {
    pub host: String,
    /// Each rank's number, program and process.
    pub ranks: Vec<(usize, CString, i32)>,
}

#[repr(C)]
struct Descriptor {
    host_name: *const c_char,
    executable_name: *const c_char,
    pid: c_int,
}

const SPAWNED: c_int = 1;

macro_rules! variables {
    ($($(#[$note:meta])* $name:ident: $kind:ty = $value:expr;)+) => {$(
        $(#[$note])*
        #[used]
        // SAFETY: the interface reserves the name for a starter such as ours.
        #[unsafe(no_mangle)]
        static $name: $kind = <$kind>::new($value);
    )+};
}

variables! {
    /// A debugger that starts mpiexec sets this before `main`.
    MPIR_being_debugged: AtomicI32 = 0;
    MPIR_proctable: AtomicPtr<Descriptor> = std::ptr::null_mut();
    MPIR_proctable_size: AtomicI32 = 0;
    MPIR_debug_state: AtomicI32 = 0;
    /// These two say by their presence that mpiexec is no rank, and that the debugger need not attach to all ranks.
    MPIR_i_am_starter: AtomicI32 = 0;
    MPIR_partial_attach_ok: AtomicI32 = 0;
}

#[inline(never)]
// SAFETY: as for the variables.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Breakpoint() {
    // Or else the compiler may leave out the call, or merge this with another empty function.
    std::hint::black_box((&MPIR_proctable, &MPIR_proctable_size, &MPIR_debug_state));
}

/// Whether the ranks are to wait in `MPI_Init` until the debugger has seen them.
pub fn is_being_debugged() -> bool {
    std::hint::black_box(&MPIR_being_debugged).load(Ordering::SeqCst) != 0
}

/// Returns once a debugger, if there is one, has read the table.
pub fn publish(rosters: Vec<Roster>) {
    // Debuggers tell equal names by their addresses.
    let mut names = HashMap::new();
    let mut keep = |name: CString| *names.entry(name).or_insert_with_key(|name| name.clone().into_raw());
    let mut table = Vec::new();
    for Roster { host, ranks } in rosters {
        let host_name = keep(CString::new(host).unwrap_or_default());
        for (rank, program, pid) in ranks {
            table.push((rank, Descriptor { host_name, executable_name: keep(program), pid }));
        }
    }
    table.sort_by_key(|(rank, _)| *rank);
    let table = Vec::from_iter(table.into_iter().map(|(_, descriptor)| descriptor)).leak();
    MPIR_proctable.store(table.as_mut_ptr(), Ordering::SeqCst);
    MPIR_proctable_size.store(table.len() as c_int, Ordering::SeqCst);
    MPIR_debug_state.store(SPAWNED, Ordering::SeqCst);
    MPIR_Breakpoint();
}
