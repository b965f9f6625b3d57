//! Names the layout of what a rank shares with its agent.

#[path = "../source_digest.rs"]
mod source_digest;

fn main() -> std::io::Result<()> {
    source_digest::set_from(&["sys", "job", "pmi"])
}
