//! Windows.

use std::ops::Deref;

use rankwire_mpi::Info;
use rankwire_mpi::rma::{Flavor, Window};

use super::extras::Extras;
use crate::abi;
use crate::table::Table;

pub static WINDOWS: Table<WindowObject> = Table::new(0x30..0x38);

/// Only the last two change anything. The others are promises, which are accepted and reported.
const HINTS: [(&str, &str); 8] = [
    ("no_locks", "false"),
    ("accumulate_ordering", "rar,raw,war,waw"),
    ("accumulate_ops", "same_op_no_op"),
    ("mpi_accumulate_granularity", "0"),
    ("same_size", "false"),
    ("same_disp_unit", "false"),
    ("alloc_shared_noncontig", "false"),
    ("mpi_minimum_memory_alignment", "64"),
];

/// The values of the predefined attributes, which the program is given pointers to.
pub struct Facts {
    pub base: usize,
    pub size: isize,
    pub disp_unit: i32,
    pub flavor: i32,
}

pub struct WindowObject {
    core: Window,
    pub facts: Facts,
    pub extras: Extras,
}

impl WindowObject {
    pub fn new(core: Window, hints: &Info) -> WindowObject {
        let mut known: Info = HINTS.into_iter().collect();
        super::memory_kinds::update(&mut known, hints);
        let (base, shape) = core.own_part();
        let flavor = match core.flavor() {
            Flavor::Create => abi::MPI_WIN_FLAVOR_CREATE,
            Flavor::Allocate => abi::MPI_WIN_FLAVOR_ALLOCATE,
            Flavor::Shared => abi::MPI_WIN_FLAVOR_SHARED,
            Flavor::Dynamic => abi::MPI_WIN_FLAVOR_DYNAMIC,
        };
        let disp_unit = shape.unit.try_into().unwrap_or(abi::MPI_UNDEFINED);
        let facts = Facts { base, size: shape.size as isize, disp_unit, flavor };
        WindowObject { core, facts, extras: Extras::new(None, known) }
    }
}

impl Deref for WindowObject {
    type Target = Window;

    #[inline(always)]
    fn deref(&self) -> &Window {
        &self.core
    }
}
