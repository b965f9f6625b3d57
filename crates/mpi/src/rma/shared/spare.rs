//! The memory of the last allocated window that was freed. Programs that make a window for each exchange ask for the
//! same again, and a new one costs a file, a socket, and a fault for each page.

use std::sync::{Mutex, MutexGuard};

use rankwire_sys::mutex::lock;
use rankwire_sys::region::Region;

use crate::Group;

/// What must be the same for a region to serve again.
#[derive(Clone, PartialEq)]
pub struct Purpose {
    pub group: Group,
    /// A digest of the parts' sizes and places.
    pub layout: u64,
}

pub struct Spare {
    pub region: Region,
    /// It tells this region from others with the same purpose. It is never 0.
    pub name: u64,
    pub purpose: Purpose,
}

static SPARE: Mutex<Option<Spare>> = Mutex::new(None);

fn spare() -> MutexGuard<'static, Option<Spare>> {
    lock(&SPARE)
}

impl Spare {
    pub fn take() -> Option<Spare> {
        spare().take()
    }

    pub fn keep(self) {
        let _replaced = spare().replace(self);
    }
}
