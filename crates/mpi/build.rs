//! Names the layout and the protocols that the ranks of a job share.

#[path = "../source_digest.rs"]
mod source_digest;

fn main() -> std::io::Result<()> {
    source_digest::set_from(&["sys", "settings", "tuning", "job", "datatype", "transport", "engine", "mpi"])
}
