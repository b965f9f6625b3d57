//! Counting a job's own writers of a file, by which another one shows.

use std::path::Path;

use rankwire_sys::process::Descriptor;

use super::state::length;

/// Our own openings of a file for writing. The kernel tells of each close, but not whose it is.
#[derive(Default)]
pub struct Writers {
    /// Those that were there at the wave, and still are, each with its descriptors. Only the last of them closes it.
    held: Vec<Vec<Descriptor>>,
    /// At most this many others have yet to close.
    open: usize,
    /// The file's length when the last of all had closed.
    left: Option<u64>,
}

impl Writers {
    /// These two return whether the file is still ours alone.
    pub fn opens(&mut self, path: &Path) -> bool {
        self.open += 1;
        self.left.take().is_none_or(|left| length(path) == Some(left))
    }

    pub fn has_closed(&mut self, path: &Path) -> bool {
        let before = self.held.len();
        self.held.retain(|copies| copies.iter().any(|descriptor| descriptor.leads_to(path)));
        let Some(open) = (self.open + before - self.held.len()).checked_sub(1) else { return false };
        self.open = open;
        self.left = (open == 0 && self.held.is_empty()).then(|| length(path)).flatten();
        true
    }

    /// It is open at the wave, by that descriptor or else by a mapping.
    pub fn holds(&mut self, descriptor: Option<Descriptor>) {
        let Some(descriptor) = descriptor else { return self.open += 1 };
        match self.held.iter_mut().find(|copies| descriptor.is_copy_of(copies[0])) {
            Some(copies) => copies.push(descriptor),
            None => self.held.push(vec![descriptor]),
        }
    }

    /// Whether the file has come to that length while none of ours had it open.
    pub fn cannot_explain(&self, len: Option<u64>) -> bool {
        self.left.is_some() && self.left != len
    }
}
