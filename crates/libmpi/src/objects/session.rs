//! Sessions.

use rankwire_mpi::Session;

use super::extras::Extras;
use crate::table::Table;

pub struct SessionObject {
    pub core: Session,
    pub extras: Extras,
}

pub static SESSIONS: Table<SessionObject> = Table::new(0x28..0x2c);
