//! Access modes, and the direction of an access.

use std::ops::BitOr;
use std::path::Path;

use crate::{Result, ensure};

/// A set of flags. Their values are ours, and no ABI's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mode(u16);

impl Mode {
    pub const READ_ONLY: Mode = Mode(1 << 0);
    pub const WRITE_ONLY: Mode = Mode(1 << 1);
    pub const READ_WRITE: Mode = Mode(1 << 2);
    pub const CREATE: Mode = Mode(1 << 3);
    pub const EXCLUSIVE: Mode = Mode(1 << 4);
    pub const DELETE_ON_CLOSE: Mode = Mode(1 << 5);
    pub const UNIQUE_OPEN: Mode = Mode(1 << 6);
    pub const SEQUENTIAL: Mode = Mode(1 << 7);
    pub const APPEND: Mode = Mode(1 << 8);

    /// Whether any of these flags is set.
    pub fn has(self, flags: Mode) -> bool {
        self.0 & flags.0 != 0
    }

    pub(super) fn bits(self) -> u64 {
        self.0.into()
    }

    pub(super) fn without_creation(self) -> Mode {
        Mode(self.0 & !(Mode::CREATE | Mode::EXCLUSIVE).0)
    }

    pub(super) fn checked(self) -> Result<Mode> {
        ensure!(
            (self.0 & (Mode::READ_ONLY | Mode::WRITE_ONLY | Mode::READ_WRITE).0).count_ones() == 1,
            Amode,
            "amode must have exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
        );
        ensure!(
            !(self.has(Mode::READ_ONLY) && self.has(Mode::CREATE | Mode::EXCLUSIVE)),
            Amode,
            "amode has MPI_MODE_RDONLY together with MPI_MODE_CREATE or MPI_MODE_EXCL"
        );
        ensure!(
            !(self.has(Mode::READ_WRITE) && self.has(Mode::SEQUENTIAL)),
            Amode,
            "amode has MPI_MODE_RDWR together with MPI_MODE_SEQUENTIAL"
        );
        Ok(self)
    }

    pub(super) fn ensure_allows(self, direction: Direction, path: &Path) -> Result {
        match direction {
            Direction::Read => {
                ensure!(!self.has(Mode::WRITE_ONLY), Access, "{path:?} is open only for writing")
            }
            Direction::Write => {
                ensure!(!self.has(Mode::READ_ONLY), ReadOnly, "{path:?} is open only for reading")
            }
        }
        Ok(())
    }

    pub(super) fn ensure_seekable(self, path: &Path) -> Result {
        ensure!(
            !self.has(Mode::SEQUENTIAL),
            UnsupportedOperation,
            "{path:?} is open with MPI_MODE_SEQUENTIAL"
        );
        Ok(())
    }
}

impl BitOr for Mode {
    type Output = Mode;

    fn bitor(self, other: Mode) -> Mode {
        Mode(self.0 | other.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}
