//! The file pointers, and the view that they count in.

use std::sync::Arc;

use rankwire_datatype::Datatype;

use super::view::View;
use super::{File, Mode};
use crate::coll::{Call, Team, agree, ensure_same};
use crate::{Result, ensure, error};

#[derive(Clone, Copy, Debug, Hash)]
pub enum Whence {
    Start,
    Current,
    End,
}

pub fn not_negative(offset: i64) -> Result<u64> {
    u64::try_from(offset).map_err(|_| error!(Arg, "offset is {offset}, but must not be negative"))
}

impl File {
    /// `types` are the etype and the filetype, with the extents that they have in the file. Without a
    /// displacement, the view starts at the shared pointer. If any rank fails, no view changes.
    pub fn set_view(&self, displacement: Option<i64>, types: Result<(Datatype, Datatype)>) -> Result {
        let is_sequential = self.mode.has(Mode::SEQUENTIAL);
        if is_sequential {
            // The shared pointer must have come to rest.
            self.barrier()?;
        }
        let view = types.and_then(|(etype, filetype)| {
            ensure!(
                displacement.is_none() == is_sequential,
                Arg,
                "disp must be MPI_DISPLACEMENT_CURRENT if, and only if, amode has MPI_MODE_SEQUENTIAL"
            );
            let displacement = match displacement {
                Some(given) => given,
                None => self.byte_offset(self.shared.advance(0)? as i64)? as i64,
            };
            View::new(displacement, &etype, filetype, !self.mode.has(Mode::READ_ONLY))
        });
        let view = Arc::new(agree(&self.comm, view)?);
        self.cursor.lock().view = view;
        self.set_pointer(0);
        self.on_first_rank(|| self.shared.set(0))
    }

    pub fn displacement(&self) -> u64 {
        self.view().displacement
    }

    /// Where in the file that etype of the view starts.
    pub fn byte_offset(&self, offset: i64) -> Result<u64> {
        let view = self.view();
        Ok(view.offset_of(view.locate(not_negative(offset)?, 1)?.start))
    }

    pub fn position(&self) -> Result<u64> {
        self.mode.ensure_seekable(self.path())?;
        Ok(self.cursor.lock().pointer)
    }

    pub fn shared_position(&self) -> Result<u64> {
        self.mode.ensure_seekable(self.path())?;
        self.shared.advance(0)
    }

    pub fn seek(&self, offset: i64, whence: Whence) -> Result {
        self.set_pointer(self.target(offset, whence, self.position()?)?);
        Ok(())
    }

    fn set_pointer(&self, etypes: u64) {
        let cursor = &mut *self.cursor.lock();
        (cursor.pointer, cursor.seeks) = (etypes, cursor.seeks + 1);
    }

    pub fn seek_shared(&self, offset: i64, whence: Whence) -> Result {
        ensure_same(&self.comm, "offset or whence", (offset, whence))?;
        self.on_first_rank(|| self.shared.set(self.target(offset, whence, self.shared_position()?)?))
    }

    fn target(&self, offset: i64, whence: Whence, current: u64) -> Result<u64> {
        let origin = match whence {
            Whence::Start => 0,
            Whence::Current => current,
            Whence::End => self.view().etypes_in(self.size()?),
        };
        let target = origin.checked_add_signed(offset).filter(|&target| target <= i64::MAX as u64);
        target.ok_or_else(|| error!(Arg, "offset is {offset}, which leads from {origin} out of the view"))
    }

    /// Moves the shared pointer past the etypes of all ranks, and returns where ours start.
    pub(super) fn advance_in_order(&self, etypes: u64) -> Result<u64> {
        let team = Team::new(&self.comm, self.comm.next_call(Call::Scan));
        let counts = self.comm.lane.block_on(team.allgather_words([etypes]));
        team.result()?;
        let sum = |counts: &[[u64; 1]]| counts.iter().fold(0u64, |sum, &[count]| sum.saturating_add(count));
        // The greatest of all is the first rank's, since the others give 0.
        let start = if team.rank() == 0 { self.shared.advance(sum(&counts)) } else { Ok(0) };
        let start = self.comm.lane.block_on(team.greatest(*start.as_ref().unwrap_or(&u64::MAX)));
        team.result()?;
        ensure!(start != u64::MAX, Io, "cannot move the shared pointer of {:?}", self.path());
        Ok(start.saturating_add(sum(&counts[..team.rank()])))
    }
}
