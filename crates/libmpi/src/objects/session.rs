//! Sessions.

use std::sync::Arc;

use rankwire_mpi::Session;

use super::extras::Extras;
use crate::table::Table;

pub struct SessionObject {
    pub core: Arc<Session>,
    pub extras: Extras,
}

pub static SESSIONS: Table<SessionObject> = Table::new(0x28..0x2c);

/// The extras of the session with that handle, if there is one.
pub fn extras(handle: u32) -> Option<&'static Extras> {
    SESSIONS.get(handle).map(|session| &session.object.extras)
}
