//! The variables that tell a rank's script who it is, under each launcher's names.
//!
//! Scripts pick a GPU or a scratch disk by these, and take a missing one for 0.

use rankwire_pmi::{RANK_VARIABLE, SIZE_VARIABLE};

#[derive(Clone, Copy)]
pub struct Identity {
    pub rank: usize,
    pub size: usize,
    /// These two count within the host.
    pub local_rank: usize,
    pub local_size: usize,
    pub section: usize,
}

type Field = fn(Identity) -> usize;

/// With `OMPI_UNIVERSE_SIZE` among them, Open MPI's own launcher would refuse to run inside a rank.
const VARIABLES: [(&str, Field); 10] = [
    (RANK_VARIABLE, |it| it.rank),
    (SIZE_VARIABLE, |it| it.size),
    // Hydra's, which are Intel MPI's too.
    ("MPI_LOCALRANKID", |it| it.local_rank),
    ("MPI_LOCALNRANKS", |it| it.local_size),
    ("OMPI_COMM_WORLD_RANK", |it| it.rank),
    ("OMPI_COMM_WORLD_SIZE", |it| it.size),
    ("OMPI_COMM_WORLD_LOCAL_RANK", |it| it.local_rank),
    ("OMPI_COMM_WORLD_LOCAL_SIZE", |it| it.local_size),
    ("OMPI_COMM_WORLD_NODE_RANK", |it| it.local_rank),
    ("OMPI_MCA_orte_app_num", |it| it.section),
];

impl Identity {
    pub fn names() -> impl Iterator<Item = &'static str> {
        VARIABLES.into_iter().map(|(name, _)| name)
    }

    pub fn variables(self) -> impl Iterator<Item = (&'static str, usize)> {
        VARIABLES.into_iter().map(move |(name, field)| (name, field(self)))
    }
}
