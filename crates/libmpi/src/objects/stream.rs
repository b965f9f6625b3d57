//! MPICH's streams.

use std::sync::Arc;

use rankwire_mpi::stream::Queue;

use crate::table::Table;

pub struct StreamObject {
    /// Only one that stands for a GPU's stream has it.
    pub queue: Option<Arc<Queue>>,
}

pub static STREAMS: Table<StreamObject> = Table::new(0x88..0x8c);
